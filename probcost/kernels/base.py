"""What all kernels share: their algebra, their binding to a table, and the pullback.

Users build kernels whose arguments are None, numbers, timedeltas or `Fixed`. `Kernel.bind` checks
those against a table and gives a *bound* copy, with plain floats and column positions. Solvers
see only bound kernels. A pullback is the vector-Jacobian product of reverse-mode differentiation.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Protocol, Self, TypeAlias

import numpy as np

from .._data.checks import Array
from .._data.table import Schema
from .._util.chunks import row_chunks
from .arguments import Arguments, LeafArguments
from .hyperparameters import Fixed, Role
from .metric import Metric, measured_rate
from .pairs import ByRow, Contraction, Diagonal, Grid, Pairs, Points, Positions, Weights, times
from .state_space import Form
from .subclassing import forget_shortcuts, refuse_overrides

# Sums of weights times the derivatives of a formula in one argument: one for each of its entries.
Partial: TypeAlias = Callable[[Weights, Contraction], Any]

_STRIP_PAIRS = 2**15  # evaluated at once; a few arrays of this size stay in a core's cache


class Pullback(Protocol):
    """Contracts weights with a kernel's derivatives.

    The result has an entry for the log of each tunable number. With ``inputs=True`` it has pairs
    (column, derivative in that column of the left point), which add up where columns repeat.
    """

    def __call__(self, weights: Weights, over: Contraction, inputs: bool = False) -> list: ...


class Kernel(Arguments, ABC):
    """A covariance function k(x, z). Kernels add and multiply to give other kernels.

    Examples
    --------
    >>> from probcost.kernels import RBF, Constant
    >>> kernel = RBF(lengthscale=2.0) + Constant(variance=3.0)
    >>> kernel([0, 2]).round(3)
    array([[4.   , 3.607],
           [3.607, 4.   ]])
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        refuse_overrides(cls, ["__call__", "matrix", "diagonal"], Kernel)

    @abstractmethod
    def evaluate(self, pairs: Pairs) -> tuple[Array, Pullback]:
        """A bound kernel's values, broadcastable to the pairs' shape, and their pullback."""

    @abstractmethod
    def leaves(self) -> list["Leaf"]:
        """The basic kernels in this one, from left to right."""

    @abstractmethod
    def map(self, function: Callable[["Leaf"], "Leaf"]) -> "Kernel":
        """The same sums and products of ``function(leaf)``, called from left to right."""

    @abstractmethod
    def products(self, first: int = 0) -> list[dict[int, "Leaf"]]:
        """The kernel multiplied out: each term's factors, by their place counted from `first`."""

    @abstractmethod
    def metric(self, X: Array, weight: float) -> Metric:
        """How a bound kernel, times `weight`, measures distance among rows like X."""

    def __call__(self, X: Any, Z: Any = None) -> Array:
        """The matrix of k(x, z), with any hyperparameter that is None taken as 1.

        Parameters
        ----------
        X : table of shape (n, d) or (n,)
        Z : table of shape (m, d) or (m,), optional
            By default X.

        Returns
        -------
        ndarray of shape (n, m)
        """
        schema, left = Schema.read(X)
        right = left if Z is None else schema.encode(Z, "the kernel", "Z")[1]
        return self.bind(schema).with_defaults().matrix(left, right)

    def bind(self, schema: Schema) -> "Kernel":
        """A checked copy for a table with these columns. Arguments that are None stay so."""
        return self.map(lambda leaf: leaf.bound_to(schema))

    def read_columns(self) -> list[int]:
        """The positions of the columns that a bound kernel depends on."""
        return sorted({int(position) for leaf in self.leaves() for position in leaf.positions})

    def with_defaults(self) -> "Kernel":
        """A bound kernel with what None means outside a fit."""
        return self.map(lambda leaf: leaf.with_defaults())

    def leaf_names(self) -> list[str]:
        """The class of each leaf, numbered where several share it."""
        kinds = [type(leaf).__name__ for leaf in self.leaves()]
        return [
            kind if kinds.count(kind) == 1 else f"{kind}{kinds[: i + 1].count(kind)}"
            for i, kind in enumerate(kinds)
        ]

    def tuned_values(self) -> Array:
        """A bound kernel's tunable numbers, in the order of the pullback."""
        return np.hstack([[], *(getattr(k, name) for k in self.leaves() for name in k.tuned)])

    def with_values(self, values: Array) -> "Kernel":
        """A bound kernel with new `tuned_values`."""
        remaining = iter(values.tolist())
        return self.map(lambda leaf: leaf.taking(remaining))

    def matrix(self, X: Array, Z: Array | Points) -> Array:
        """A bound kernel's matrix, built in strips so that no temporary is as large as it."""
        result = np.empty((len(X), len(Z)))
        right = Z if isinstance(Z, Points) else Points(Z, Z[0])
        for rows in row_chunks(len(X), len(Z), max(_STRIP_PAIRS, 16 * len(Z))):
            first = rows.start if X is Z else 0  # what lies left of the diagonal is known
            later = Points(X[first:], right.origin) if first else right
            pairs = Grid(Points(X[rows], right.origin), later)
            result[rows, first:] = self.evaluate(pairs)[0]
            if first:
                result[rows, :first] = result[:first, rows].T
        return result

    def diagonal(self, X: Array) -> Array:
        """A bound kernel's k(x, x) for each row."""
        return np.full(len(X), self.evaluate(Diagonal(X))[0])

    def diagonal_gradient(self, X: Array) -> Array:
        """The gradient of k(x, x) in x, in which both arguments move."""
        pairs = Diagonal(X)
        return 2 * input_gradient(self.evaluate(pairs)[1], None, pairs, X.shape[1])

    def __add__(self, other: "Kernel | float") -> "Sum":
        return Sum(self, _as_kernel(other))

    def __radd__(self, other: float) -> "Kernel":
        return self if other == 0 else Sum(_as_kernel(other), self)  # sum() starts from 0

    def __mul__(self, other: "Kernel | float") -> "Product":
        return Product(self, _as_kernel(other))

    def __rmul__(self, other: float) -> "Product":
        return Product(_as_kernel(other), self)


def _as_kernel(term: Any) -> Kernel:
    if isinstance(term, Real | Fixed):
        return Constant(variance=term)
    if not isinstance(term, Kernel):
        raise TypeError(f"A kernel combines with kernels and numbers, not with {term!r}.")
    return term


def input_gradient(pullback: Pullback, weights: Weights, pairs: Pairs, width: int) -> Array:
    """The gradient of sum(weights * values) in each left point, with shape (points, width)."""
    gradient = np.zeros((pairs.shape[0], width))
    for column, derivative in pullback(weights, ByRow(pairs), inputs=True):
        gradient[:, column] += derivative
    return gradient


@dataclass(eq=False, repr=False)
class _Pair(Kernel):
    left: Kernel
    right: Kernel

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for parent in cls.__mro__:
            if _Pair in parent.__bases__:  # solvers take sums and products apart
                refuse_overrides(cls, ["evaluate"], parent)

    def leaves(self) -> list["Leaf"]:
        return self.left.leaves() + self.right.leaves()

    def map(self, function: Callable[["Leaf"], "Leaf"]) -> Kernel:
        return type(self)(self.left.map(function), self.right.map(function))


class Sum(_Pair):
    """left(x, z) + right(x, z): independent effects that add. Written ``left + right``.

    Examples
    --------
    >>> from probcost.kernels import RBF, Linear
    >>> (Linear() + RBF()).right
    RBF()
    """

    def evaluate(self, pairs: Pairs) -> tuple[Array, Pullback]:
        a, pull_a = self.left.evaluate(pairs)
        b, pull_b = self.right.evaluate(pairs)

        def pullback(weights: Weights, over: Contraction, inputs: bool = False) -> list:
            return pull_a(weights, over, inputs) + pull_b(weights, over, inputs)

        return a + b, pullback

    def products(self, first: int = 0) -> list[dict[int, "Leaf"]]:
        return self.left.products(first) + self.right.products(first + len(self.left.leaves()))

    def metric(self, X: Array, weight: float) -> Metric:
        return self.left.metric(X, weight) + self.right.metric(X, weight)

    def __repr__(self) -> str:
        return f"{self.left!r} + {self.right!r}"


class Product(_Pair):
    """left(x, z) right(x, z): one effect that modulates another. Written ``left * right``.

    Examples
    --------
    >>> from probcost.kernels import RBF, Linear, Periodic
    >>> (Linear() + RBF()) * Periodic()
    (Linear() + RBF()) * Periodic()
    """

    def evaluate(self, pairs: Pairs) -> tuple[Array, Pullback]:
        a, pull_a = self.left.evaluate(pairs)
        b, pull_b = self.right.evaluate(pairs)

        def pullback(weights: Weights, over: Contraction, inputs: bool = False) -> list:
            return pull_a(times(weights, b), over, inputs) + pull_b(times(weights, a), over, inputs)

        return a * b, pullback

    def products(self, first: int = 0) -> list[dict[int, "Leaf"]]:
        rights = self.right.products(first + len(self.left.leaves()))
        return [left | right for left in self.left.products(first) for right in rights]

    def metric(self, X: Array, weight: float) -> Metric:
        """By the product rule, each factor's metric counts by the other's variance."""
        left, right = (weight * factor.diagonal(X).mean() for factor in (self.left, self.right))
        return self.left.metric(X, right) + self.right.metric(X, left)

    def __repr__(self) -> str:
        factors = (self.left, self.right)
        return " * ".join(f"({k!r})" if isinstance(k, Sum) else repr(k) for k in factors)


class Leaf(LeafArguments, Kernel):
    """A basic kernel: one formula over some columns.

    Once bound, a hyperparameter whose role is per column is an array, with one entry if it is
    shared, and any other is a float.

    Only `formula` is required. `metric`, `state_space` and `level` tell solvers what follows from
    it, so a subclass that changes the formula does not inherit them.
    """

    variance: Any
    positions: Positions  # once bound, the columns that it reads
    tuned: tuple[str, ...]  # once bound, the hyperparameters that are not fixed

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for formula in ("formula", "evaluate"):
            forget_shortcuts(cls, formula, ["metric", "state_space", "level"], Leaf)

    @abstractmethod
    def formula(self, pairs: Pairs) -> tuple[Array, dict[str, Partial]]:
        """The values, and partials for the log of each hyperparameter and for "inputs"."""

    def metric(self, X: Array, weight: float) -> Metric:
        rates = np.array([measured_rate(self.matrix, X, column) for column in self.positions])
        return Metric.along(X, self.positions, weight * rates)

    def state_space(self) -> Form | None:
        """The form that a Kalman filter takes over one column, or None if there is none."""
        return None

    def terms(self) -> list["Leaf"]:
        """The bound kernels, each over one column, that add up to this one; or else itself."""
        return [self]

    def level(self) -> "Leaf":
        """The kernel of the function's average over a period; without a period, this kernel."""
        return self

    def evaluate(self, pairs: Pairs) -> tuple[Array, Pullback]:
        values, partials = self.formula(pairs)

        def pullback(weights: Weights, over: Contraction, inputs: bool = False) -> list:
            if not inputs:
                return [entry for name in self.tuned for entry in partials[name](weights, over)]
            if "inputs" not in partials:
                return []
            return list(zip(self.positions, partials["inputs"](weights, over), strict=True))

        return values, pullback

    def leaves(self) -> list["Leaf"]:
        return [self]

    def map(self, function: Callable[["Leaf"], "Leaf"]) -> Kernel:
        return function(self)

    def products(self, first: int = 0) -> list[dict[int, "Leaf"]]:
        return [{first: self}]

    def bound_to(self, schema: Schema) -> Self:
        bound = self.replacing(positions=np.array(self.select_columns(schema), dtype=np.intp))
        bound.tuned = tuple(n for n in self.roles if not isinstance(getattr(self, n), Fixed))
        kinds = [schema.columns[position].kind for position in bound.measured_columns]
        return bound.replacing(**{name: self._read(name, kinds) for name in self.roles})

    @property
    def measured_columns(self) -> Positions:
        """The columns that its hyperparameters have an entry for."""
        return self.positions

    def measured(self, X: Array) -> Array:
        """The rows, with those columns in the units of its length scales."""
        return X

    def unbound(self, template: "Leaf") -> "Leaf":
        """The user's `template` of this bound kernel, with the tuned values filled in."""
        values = {name: np.array(getattr(self, name)) for name in self.tuned}
        plain = {name: x.item() if x.size == 1 else x for name, x in values.items()}
        return deepcopy(template).set_params(**plain)

    def with_defaults(self) -> Self:
        unset = [name for name in self.roles if getattr(self, name) is None]
        ones = {name: np.ones(1) if self.roles[name].is_per_column else 1.0 for name in unset}
        return self.replacing(**ones)

    def placed(self, X: Array) -> Self:
        """A bound kernel with what the training rows decide, such as a centre, filled in."""
        return self

    def taking(self, numbers: Iterator[float]) -> Self:
        """A copy whose tunable numbers are the next ones of an iterator."""
        changes: dict[str, Any] = {}
        for name in self.tuned:
            old = getattr(self, name)
            is_vector = isinstance(old, np.ndarray)
            changes[name] = np.fromiter(numbers, float, len(old)) if is_vector else next(numbers)
        return self.replacing(**changes)

    def by_column(self, *names: str) -> list["Leaf"]:
        """A copy for each column, with that column's entry of the named arrays."""
        shape = self.positions.shape
        arrays = {
            name: np.broadcast_to(getattr(self, name), shape) for name in ("positions", *names)
        }
        return [self.replacing(**{n: x[[i]] for n, x in arrays.items()}) for i in range(*shape)]

    def replacing(self, **changes: Any) -> Self:
        copy = object.__new__(type(self))  # copy.copy would take longer than a small evaluation
        copy.__dict__ = vars(self) | changes
        return copy


@dataclass(kw_only=True, eq=False, repr=False)
class Constant(Leaf):
    """An offset that all points share: k(x, z) = v.

    Parameters
    ----------
    variance : None, float or Fixed

    Examples
    --------
    >>> from probcost.kernels import Constant
    >>> Constant(variance=2.0)([0], [5, 7])
    array([[2., 2.]])
    """

    variance: Any = None

    roles: ClassVar[dict[str, Role]] = {"variance": Role.VARIANCE}

    def select_columns(self, schema: Schema) -> list[int]:
        return []

    def formula(self, pairs: Pairs) -> tuple[Array, dict[str, Partial]]:
        values = np.full(1, self.variance)
        return values, {"variance": proportional(values)}

    def state_space(self) -> Form | None:
        return Form(self)


def per_entry(by_column: Any, hyperparameter: Array) -> Any:
    """Derivatives by column, added up if the columns share the hyperparameter."""
    return by_column if len(hyperparameter) > 1 else [sum(by_column)]


def proportional(values: Array) -> Partial:
    """The partial in the log of a hyperparameter that merely scales the values."""
    return lambda weights, over: [over.total(weights, values)]
