"""The log density: all that the ELBO and variational inference need to know about a model."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.checks import Array, as_count, as_finite, as_real
from ..gaussian import Gaussian

# Users' functions often build (rows, data) arrays, so they never see more rows than this at once.
_ROWS_PER_CALL = 1024


class ShapeError(ValueError):
    """A user's function returned the wrong shape."""


class LogDensity:
    """An unnormalised log density on all of R^dim, evaluated on batches of points.

    Parameters
    ----------
    logp : callable
        Maps points of shape (n, dim) to log densities of shape (n,). Keep its constants if you
        want the evidence; -inf marks points outside the support.
    grad : callable or True, optional
        Maps points of shape (n, dim) to gradients of shape (n, dim). True says that `logp` returns
        the pair (values, gradients). Without it, `fit_vi` takes finite differences, at 2 dim
        evaluations a gradient.
    dim : int
        The number of parameters. Optional when `start` is given.
    start : array_like of shape (dim,), optional
        Where the search begins; the density must be finite there. By default it begins at zero,
        or near it if the density is not finite at zero.
    to_variables : callable, optional
        Maps points of shape (n, dim) to a dict of named arrays of shape (n, ...), which is what
        a fit's `sample`, `summary` and `to_arviz` show. By default, ``{"x": points}``.
    costly : bool
        Set it when an evaluation takes milliseconds or more. A fit then spends several times
        fewer, and its Monte Carlo errors are two to three times larger.

    Examples
    --------
    A Gamma(3, 1) variable, on the log scale and so with the Jacobian of that change:

    >>> import numpy as np
    >>> import probcost as pc
    >>> target = pc.LogDensity(
    ...     lambda x: 3 * x[:, 0] - np.exp(x[:, 0]),
    ...     grad=lambda x: 3 - np.exp(x),
    ...     dim=1,
    ...     to_variables=lambda x: {"rate": np.exp(x[:, 0])},
    ... )
    >>> target.logp([[0.0], [1.0]]).round(3)
    array([-1.   ,  0.282])
    >>> print(pc.fit_vi(target).sample(4000)["rate"].mean().round(1))
    3.0
    """

    def __init__(
        self,
        logp: Callable[[Array], Any],
        grad: Callable[[Array], ArrayLike] | bool | None = None,
        dim: int | None = None,
        *,
        start: ArrayLike | None = None,
        to_variables: Callable[[Array], Mapping[str, ArrayLike]] | None = None,
        costly: bool = False,
    ) -> None:
        if not callable(logp):
            raise TypeError(f"logp must be a function, not {type(logp).__name__}.")
        if not (grad is None or isinstance(grad, bool) or callable(grad)):
            raise TypeError(
                f"grad must be a function, True or None, not {type(grad).__name__}. "
                "Give the number of parameters by name, as in dim=3."
            )
        self.start = None if start is None else np.array(as_finite(start, "start"), ndmin=1)
        if dim is None:
            if self.start is None:
                raise TypeError("A log density needs its number of parameters, as in dim=3.")
            dim = self.start.size
        self.dim = as_count(dim, "dim")
        if self.start is not None and self.start.shape != (self.dim,):
            raise ValueError(f"start must have shape ({self.dim},), not {self.start.shape}.")
        self.costly = bool(costly)
        self._logp, self._grad, self._to_variables = logp, grad, to_variables

    @property
    def has_grad(self) -> bool:
        """Whether a gradient was given."""
        return self._grad is True or callable(self._grad)

    def logp(self, x: ArrayLike) -> Array:
        """The log density, of shape (n,), at points of shape (n, dim)."""
        return np.concatenate([self._values(batch) for batch in self._batches(x)])

    def value_and_grad(self, x: ArrayLike) -> tuple[Array, Array]:
        """The log density (n,) and its gradient (n, dim), at points of shape (n, dim)."""
        if not self.has_grad:
            raise TypeError("This log density has no gradient.")
        values, gradients = zip(*map(self._pair, self._batches(x)), strict=True)
        return np.concatenate(values), np.concatenate(gradients)

    def to_variables(self, x: ArrayLike) -> dict[str, Any]:
        """Named arrays of shape (n, ...), from points of shape (n, dim)."""
        points = self._points(x).copy()
        if self._to_variables is None:
            return {"x": points}
        named = self._to_variables(points)
        if not isinstance(named, Mapping):
            raise TypeError(f"to_variables must return a dict, not {type(named).__name__}.")
        for name, values in named.items():
            if np.shape(values)[:1] != (len(points),):
                raise ValueError(
                    f"to_variables must return one row a point, but for {len(points)} points "
                    f"{name!r} has shape {np.shape(values)}."
                )
        return {name: np.asarray(values) for name, values in named.items()}

    def __repr__(self) -> str:
        return f"{type(self).__name__}(dim={self.dim}, has_grad={self.has_grad})"

    # What a fit asks of its target. A PyMC model has more to say than plain functions.

    @property
    def guess(self) -> Array:
        """The point at which, or around which, the search begins."""
        return np.zeros(self.dim) if self.start is None else self.start

    @property
    def checks_grad(self) -> bool:
        """Whether the gradient is the user's own, and so worth checking."""
        return self.has_grad

    @property
    def guides(self) -> list[Gaussian]:
        """More components for the importance proposal, such as a prior that bounds the tails."""
        return []

    @property
    def patience(self) -> int:
        """How many more times a fit may double its draws, if they are too few to be accurate."""
        return 0

    @property
    def batch_size(self) -> int:
        """About how many points it takes for a call's fixed cost not to matter."""
        return _ROWS_PER_CALL

    def revise(self, draws: Array) -> bool:
        """Take note of draws from q. True if that changed the density, so q must be refitted."""
        return False

    def describe_nonfinite(self, x: Array) -> str:
        """A sentence on why the density is not finite at the point `x`, if that can be told."""
        return ""

    def select(self, x: Array, names: Sequence[str] | None) -> dict[str, Any]:
        """`to_variables`, for only these names if any are given."""
        variables = self.to_variables(x)
        return variables if names is None else picked(variables, names)

    def transformed(self, x: Array) -> dict[str, Array]:
        """The parameters that users see on another scale than the fit does, on that scale."""
        named = self.to_variables(x) if self._to_variables else {}
        return {name: values for name, values in named.items() if values.dtype.kind == "f"}

    def coordinate_names(self) -> list[str]:
        """The name of the parameter to which each coordinate belongs."""
        return [f"x[{j}]" for j in range(self.dim)]

    def name_worst(self, scores: Array) -> str:
        """The few parameters that have the highest of these scores, one for each coordinate."""
        return worst_names(self.coordinate_names(), scores)

    def log_likelihood(self, x: Array) -> dict[str, Array]:
        """For each observed variable, the log density of each observation, of shape (n, ...)."""
        return {}

    def data_and_labels(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """ArviZ's groups of fixed data, and its ``coords`` and ``dims`` arguments."""
        return {}, {}

    def _points(self, x: ArrayLike) -> Array:
        points = as_real(x, "x")
        if points.ndim != 2 or points.shape[1] != self.dim or not len(points):
            raise ValueError(f"x must have shape (n, {self.dim}) with n > 0, not {points.shape}.")
        return points

    def _batches(self, x: ArrayLike) -> list[Array]:
        points = self._points(x)
        return [points[i : i + _ROWS_PER_CALL] for i in range(0, len(points), _ROWS_PER_CALL)]

    def _values(self, x: Array) -> Array:
        if self._grad is True:
            return self._pair(x)[0]
        return _checked(_call(self._logp, x), "logp", x, (len(x),))

    def _pair(self, x: Array) -> tuple[Array, Array]:
        if callable(self._grad):
            return self._values(x), _checked(_call(self._grad, x), "grad", x, x.shape)
        pair = _call(self._logp, x)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError("With grad=True, logp must return the pair (values, gradients).")
        return _checked(pair[0], "logp", x, (len(x),)), _checked(pair[1], "grad", x, x.shape)


def worst_names(names: Sequence[str], scores: Array) -> str:
    """Up to four different names, whose scores are the highest or come near it."""
    scores = np.nan_to_num(scores)
    worst = (names[j] for j in np.argsort(-scores) if scores[j] >= 0.7 * scores.max())
    return ", ".join(list(dict.fromkeys(worst))[:4])


def picked(variables: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """The entries that the user's `var_names` asks for."""
    names = [names] if isinstance(names, str) else list(names)
    if not names or not variables.keys() >= set(names):
        raise ValueError(f"var_names must be some of {list(variables)}, not {names}.")
    return {name: variables[name] for name in names}


def _call(function: Callable[[Array], Any], x: Array) -> Any:
    """Call it on a copy, which it may overwrite, with no warnings of overflow in far tails."""
    with np.errstate(all="ignore"):
        return function(x.copy())


def _checked(result: Any, name: str, x: Array, shape: tuple[int, ...]) -> Array:
    array = np.array(as_real(result, f"What {name} returns"))
    if array.shape != shape:
        raise ShapeError(
            f"{name} must return shape {shape} for points of shape {x.shape}, but returned shape "
            f"{array.shape}. It is called on a batch, one point a row: take parameter j as "
            "x[:, j], and sum with axis=1."
        )
    return array
