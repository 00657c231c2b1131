"""Kernels for particular structure: repetition, trends, offsets and categories."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import i0e

from .._data.checks import Array
from .._data.columns import Kind
from .._data.table import Schema
from .base import Constant, Leaf, Partial, per_entry, proportional
from .hyperparameters import Role, read_vector, unwrap
from .metric import Metric, Sinusoids
from .pairs import Contraction, Pairs, Weights, times
from .state_space import Form, FourierForm, LinearForm, SeriesForm

_HASH = np.array([1009.0, 7919.0, 104729.0])  # frequencies so high that they scatter whole numbers
_APART = 0.025  # a length scale at which labels share less than rounding error
_UNRELATED = 4  # 1 / lengthscale at which labels share under 2%, and can be no farther apart


@dataclass(kw_only=True, eq=False, repr=False)
class Periodic(Leaf):
    r"""Exact repetition, :math:`v \prod_c \exp(-2 \sin^2(\pi (x_c - z_c) / p_c) / l_c^2)`.

    This is the kernel of MacKay (1998). Multiply it by an `RBF` to let the pattern drift.

    Parameters
    ----------
    period : None, float, timedelta, sequence or Fixed
        With None, a fit tries the strongest periods in the data.
    lengthscale : None, float, sequence or Fixed
        A pure number. The smaller it is, the more detail one period has.
    variance, columns
        As for `Radial`.

    Examples
    --------
    >>> from probcost.kernels import Periodic
    >>> Periodic(period=4.0)([0], [2, 4]).round(4)
    array([[0.1353, 1.    ]])
    """

    period: Any = None
    lengthscale: Any = None
    variance: Any = None
    columns: Any = None

    roles: ClassVar[dict[str, Role]] = {
        "period": Role.PERIOD,
        "lengthscale": Role.RELATIVE_LENGTH,
        "variance": Role.VARIANCE,
    }

    def formula(self, pairs: Pairs) -> tuple[Array, dict[str, Partial]]:
        terms = list(np.broadcast(self.positions, self.period, 2 / self.lengthscale**2))
        values = self.variance * np.exp(sum(-s * _sine(pairs, c, p) ** 2 for c, p, s in terms))

        def lengthscale(weights: Weights, over: Contraction) -> list:
            weighted = times(weights, values)
            totals = [2 * s * over.total(weighted, _sine(pairs, c, p) ** 2) for c, p, s in terms]
            return per_entry(totals, self.lengthscale)

        def log_slopes() -> Iterator[tuple[int, Array]]:
            """The derivative of log k in each column of x."""
            return ((c, -np.pi * s / p * _sine(pairs, c, p, 2)) for c, p, s in terms)

        def period(weights: Weights, over: Contraction) -> list:
            weighted = times(weights, values)
            totals = [-over.total(weighted, x * pairs.difference(c)) for c, x in log_slopes()]
            return per_entry(totals, self.period)

        def inputs(weights: Weights, over: Contraction) -> list:
            weighted = times(weights, values)
            return [over.total(weighted, slope) for _, slope in log_slopes()]

        return values, {
            "period": period,
            "lengthscale": lengthscale,
            "variance": proportional(values),
            "inputs": inputs,
        }

    def metric(self, X: Array, weight: float) -> Metric:
        """Each column is wound round a circle."""
        std, phases = (weight * self.variance) ** 0.5, np.array([0, np.pi / 2])
        terms = np.broadcast(self.positions, self.period, self.lengthscale)
        circles = (Sinusoids(c, std / length, 2 * np.pi / p, phases) for c, p, length in terms)
        return Metric(np.zeros(X.shape[1]), tuple(circles))

    def state_space(self) -> Form | None:
        return FourierForm(self)

    def level(self) -> Leaf:
        """The mean of exp(-2 sin^2 / l^2) over a period is e^-z I_0(z), for z = 1 / l^2."""
        shares = np.broadcast_to(i0e(self.lengthscale**-2.0), self.positions.shape)
        constant = Constant(variance=self.variance * shares.prod())
        return constant.replacing(positions=self.positions[:0], tuned=())


def _sine(pairs: Pairs, column: int, period: float, multiple: int = 1) -> Array:
    """sin(multiple pi (x - z) / period), up to its sign when the multiple is odd.

    The angle-difference formula needs a sine only for each point, not for each pair. The remainder
    is exact, so large offsets lose nothing.
    """

    def on_circle(x: Array) -> Array:
        angle = np.fmod(x, period) * (multiple * np.pi / period)
        return np.array([np.sin(angle), np.cos(angle)])

    (sin_x, cos_x), (sin_z, cos_z) = pairs.sides(column, on_circle)
    return sin_x * cos_z - cos_x * sin_z


@dataclass(kw_only=True, eq=False, repr=False)
class Linear(Leaf):
    r"""A straight line or plane through a centre, :math:`v\,(x - c) \cdot (z - c)`.

    Parameters
    ----------
    variance : None, float, sequence or Fixed
        The variance of the slope. None gives one for each column, since their units may differ.
    center : None, float, date or sequence
        Never tuned. By default the mean of the training inputs, or 0 outside a fit.
    columns
        As for `Radial`.

    Examples
    --------
    >>> from probcost.kernels import Linear
    >>> Linear(variance=2.0, center=1.0)([3], [0, 4])
    array([[-4., 12.]])
    """

    variance: Any = None
    center: Any = None
    columns: Any = None

    roles: ClassVar[dict[str, Role]] = {"variance": Role.SLOPE_VARIANCE}

    def bound_to(self, schema: Schema) -> Self:
        bound = super().bound_to(schema)
        if self.center is not None:
            kinds: list[Kind] = [schema.columns[position].kind for position in bound.positions]
            bound.center = read_vector(unwrap(self.center), "center of Linear", kinds)
        return bound

    def unbound(self, template: Leaf) -> Leaf:
        center = self.center.item() if self.center.size == 1 else self.center.copy()
        return super().unbound(template).set_params(center=center)

    def placed(self, X: Array) -> Self:
        center = X[:, self.positions].mean(axis=0) if self.center is None else self.center
        return self.replacing(center=center)

    def with_defaults(self) -> Self:
        center = np.zeros(1) if self.center is None else self.center
        return super().with_defaults().replacing(center=center)

    def formula(self, pairs: Pairs) -> tuple[Array, dict[str, Partial]]:
        sizes = np.broadcast_to(self.variance, len(self.positions))
        key = (self.positions.tobytes(), self.center.tobytes())
        left, right = pairs.features(self.positions, lambda x: (x.T - self.center).T, key)

        def by_column(weights: Weights, over: Contraction, left: Array = left) -> Array:
            return (over.products(weights, left, right).T * sizes).T

        return pairs.dot(left, right, sizes), {
            "variance": lambda *at: per_entry(by_column(*at), self.variance),
            "inputs": lambda weights, over: by_column(weights, over, np.ones_like(left)),
        }

    def terms(self) -> list[Leaf]:
        return self.by_column("variance", "center")

    def metric(self, X: Array, weight: float) -> Metric:
        return Metric.along(X, self.positions, weight * self.variance)

    def state_space(self) -> Form | None:
        return LinearForm(self)


@dataclass(kw_only=True, eq=False, repr=False)
class Categorical(Leaf):
    r"""Labels that are equal or not, :math:`v \exp(-\sum_c [x_c \ne z_c] / l_c)`.

    Parameters
    ----------
    lengthscale : None, float, sequence or Fixed
        A pure number. The larger it is, the more alike the categories are.
    variance : None, float or Fixed
    columns : sequence of positions or names, optional
        By default the text, boolean and categorical columns, or all if there are none.

    Examples
    --------
    >>> from probcost.kernels import Categorical
    >>> Categorical()(["red"], ["red", "blue"]).round(4)
    array([[1.    , 0.3679]])
    """

    lengthscale: Any = None
    variance: Any = None
    columns: Any = None

    roles: ClassVar[dict[str, Role]] = {
        "lengthscale": Role.RELATIVE_LENGTH,
        "variance": Role.VARIANCE,
    }

    def select_columns(self, schema: Schema) -> list[int]:
        labelled = [i for i, column in enumerate(schema.columns) if column.is_categorical]
        return self._chosen_columns(schema) or labelled or list(range(len(schema.columns)))

    def formula(self, pairs: Pairs) -> tuple[Array, dict[str, Partial]]:
        rates = np.broadcast_to(1 / self.lengthscale, len(self.positions))
        differs = 1 - pairs.matches(self.positions)

        def lengthscale(weights: Weights, over: Contraction) -> list:
            totals = over.totals(times(weights, values), differs)
            return per_entry((totals.T * rates).T, self.lengthscale)

        values = self.variance * np.exp(np.tensordot(-rates, differs, 1))
        return values, {"lengthscale": lengthscale, "variance": proportional(values)}

    def metric(self, X: Array, weight: float) -> Metric:
        """Labels are scattered in a cube, since their codes have no order."""
        variances = weight * self.variance * np.minimum(1 / self.lengthscale, _UNRELATED)
        terms = np.broadcast(self.positions, variances**0.5)
        return Metric(np.zeros(X.shape[1]), tuple(Sinusoids(c, s, _HASH, _HASH) for c, s in terms))

    def state_space(self) -> Form | None:
        """Only labels that are known to be unrelated have one."""
        are_apart = "lengthscale" not in self.tuned and self.lengthscale.max() <= _APART
        return SeriesForm(self) if are_apart and len(self.positions) <= 3 else None
