"""Kernels for time series: the trend and the season of a structural model (Harvey 1989)."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from .._data import calendar
from .._data.checks import Array
from .._data.table import Schema
from .base import Leaf, Partial, proportional
from .hyperparameters import Role, read_vector, unwrap
from .metric import Metric, Sinusoids
from .pairs import Contraction, Diagonal, Pairs, Weights
from .state_space import DampedForm, Form, SeasonForm, TableForm


class _OverTime(Leaf):
    """A kernel over one column, with lengths of time among its arguments that are never tuned."""

    def bound_to(self, schema: Schema) -> Self:
        bound = super().bound_to(schema)
        if len(bound.positions) != 1:
            raise ValueError(f"{type(self).__name__} takes one column; name it in columns.")
        return bound

    def _duration(self, name: str) -> float:
        label = f"{name} of {type(self).__name__}"
        value = read_vector(unwrap(getattr(self, name)), label, ["durations"]).item()
        if value <= 0:
            raise ValueError(f"{label} must be positive, not {value:g}.")
        return value


@dataclass(kw_only=True, eq=False, repr=False)
class DampedTrend(_OverTime):
    r"""A curve whose slope wanders and dies away, :math:`v (b e^{-r/b} - a e^{-r/a}) / (b - a)`.

    Here r = |x - z|. With b far longer than the data, it is the integral of a `Matern` 1/2 of
    length scale a and variance v / (a b): the damped trend of exponential smoothing.

    Parameters
    ----------
    damping : float or timedelta
        a, the time over which a slope lasts. It is never tuned.
    memory : float or timedelta
        b, the longer time over which the level returns to the mean. It is never tuned.
    variance : None, float or Fixed
    columns : position or name, optional

    Examples
    --------
    >>> from probcost.kernels import DampedTrend
    >>> DampedTrend(damping=1.0, memory=10.0)([0], [0, 1, 10]).round(3)
    array([[1.   , 0.964, 0.409]])
    """

    damping: Any
    memory: Any
    variance: Any = None
    columns: Any = None

    roles: ClassVar[dict[str, Role]] = {"variance": Role.VARIANCE}

    def bound_to(self, schema: Schema) -> Self:
        damping, memory = self._duration("damping"), self._duration("memory")
        if memory < 1.1 * damping:
            raise ValueError("DampedTrend needs a memory longer than its damping; or use Matern.")
        return super().bound_to(schema).replacing(damping=damping, memory=memory)

    def formula(self, pairs: Pairs) -> tuple[Array, dict[str, Partial]]:
        a, b, gaps = self.damping, self.memory, pairs.difference(self.positions[0])
        distances, size = np.abs(gaps), self.variance / (b - a)
        fast, slow = np.exp(distances * (-1 / a)), np.exp(distances * (-1 / b))
        values = size * b * slow - size * a * fast

        def inputs(weights: Weights, over: Contraction) -> list:
            return [over.total(weights, size * np.sign(gaps) * (fast - slow))]

        return values, {"variance": proportional(values), "inputs": inputs}

    def state_space(self) -> Form | None:
        return DampedForm(self)


@dataclass(kw_only=True, eq=False, repr=False)
class Season(_OverTime):
    r"""A pattern with a known period and mean 0, :math:`v \sum_j w_j \cos(2 \pi j (x - z) / p)`.

    The weights are proportional to :math:`j^{-2 a}`, and sum to 1. Multiply it by a `Matern` 1/2
    to let the pattern drift.

    Parameters
    ----------
    period : "day", "week", "year", float or timedelta
        It is never tuned. In a "year" every month counts as a twelfth.
    harmonics : int or sequence of int
        The highest j, or each j. Half the rows in a period allow any pattern.
    decay : None, float or Fixed
        The exponent a. The larger it is, the smoother the pattern.
    variance : None, float or Fixed
    zone : str, optional
        The time zone, such as "Europe/Paris", whose clocks the pattern follows.
    columns : position or name, optional

    Examples
    --------
    >>> from probcost.kernels import Season
    >>> Season(period=4.0, harmonics=2, decay=0.5)([0], [0, 1, 2]).round(3)
    array([[ 1.   , -0.333, -0.333]])
    """

    period: Any
    harmonics: Any = 6
    decay: Any = None
    variance: Any = None
    zone: str | None = None
    columns: Any = None

    roles: ClassVar[dict[str, Role]] = {"decay": Role.SHAPE, "variance": Role.VARIANCE}

    def bound_to(self, schema: Schema) -> Self:
        bound, given = super().bound_to(schema), np.asarray(self.harmonics)
        if given.dtype.kind not in "iu" or given.ndim > 1 or not given.size or given.min() < 1:
            raise ValueError(f"harmonics of Season must be 1 or more, not {self.harmonics!r}.")
        if self.zone and not calendar.zone_name(self.zone):
            raise ValueError(f"zone must be a name such as 'Europe/Paris', not {self.zone!r}.")
        is_named = isinstance(self.period, str)
        has_dates = schema.columns[bound.positions[0]].kind == "dates"
        if is_named and not (self.period in calendar.DAYS and has_dates):
            raise ValueError(
                f"period of Season must be a number or, for dates, one of {[*calendar.DAYS]}, "
                f"not {self.period!r}."
            )
        days = calendar.DAYS[self.period] if is_named else self._duration("period")
        orders = np.unique(given) if given.ndim else np.arange(1, given.item() + 1)
        return bound.replacing(cycle=days, orders=orders)

    cycle: ClassVar[float]  # once bound, the period in the column's unit
    orders: ClassVar[np.ndarray]  # once bound, each j

    @property
    def shares(self) -> Array:
        """The weight of each of the `waves`."""
        weights = (self.orders / self.orders[0]) ** (-2 * self.decay)
        return np.tile(weights / weights.sum(), 2)

    @property
    def share_slopes(self) -> Array:
        """Of the `shares`' logs, in the log of the decay."""
        logs = np.tile(np.log(self.orders), 2)
        return -2 * self.decay * (logs - self.shares @ logs / 2)

    def waves(self, x: Array) -> Array:
        """The cosines and then the sines, along a new first axis."""
        turn = np.exp(2j * np.pi * self._phases(x)[0])
        turns = np.cumprod(np.broadcast_to(turn, (self.orders[-1], *x.shape)), axis=0)
        turns = turns[self.orders - 1]
        return np.concatenate([turns.real, turns.imag])

    def wave_slopes(self, x: Array) -> Array:
        cosines, sines = np.split(self.waves(x), 2)
        rates = np.multiply.outer(2 * np.pi * self.orders, self._phases(x)[1])
        return np.concatenate([-rates * sines, rates * cosines])

    def formula(self, pairs: Pairs) -> tuple[Array, dict[str, Partial]]:
        if isinstance(pairs, Diagonal):  # the same everywhere, so spare the waves
            values = np.full(1, self.variance)
            return values, {"decay": proportional(0 * values), "variance": proportional(values)}
        key = (self.positions.tobytes(), self.period, self.zone, self.orders.tobytes())
        left, right = pairs.features(self.positions, lambda x: self.waves(x[0]), key)
        sizes = self.variance * self.shares
        values = pairs.dot(left, right, sizes)

        def decay(weights: Weights, over: Contraction) -> list:
            return [over.total(weights, pairs.dot(left, right, sizes * self.share_slopes))]

        def inputs(weights: Weights, over: Contraction) -> list:
            slopes = pairs.features(self.positions, lambda x: self.wave_slopes(x[0]))[0]
            return [over.total(weights, pairs.dot(slopes, right, sizes))]

        return values, {"decay": decay, "variance": proportional(values), "inputs": inputs}

    def metric(self, X: Array, weight: float) -> Metric:
        """The column is wound round a circle for the lowest harmonic."""
        size = (weight * self.variance * self.shares @ np.tile(self.orders, 2) ** 2 / 2) ** 0.5
        rate, phases = 2 * np.pi * self.orders[0] / self.cycle, np.array([0, np.pi / 2])
        circle = Sinusoids(self.positions[0], size / self.orders[0], rate, phases)
        return Metric(np.zeros(X.shape[1]), (circle,))

    def state_space(self) -> Form | None:
        return SeasonForm(self)

    def _phases(self, x: Array) -> tuple[Array, Array]:
        """The share of its cycle that has passed at each x, and that share's rate of change."""
        x = calendar.on_the_clock(x, self.zone)
        if self.period == "year":
            return calendar.through_the_year(x)
        # The remainder is exact, so large offsets lose nothing.
        return np.fmod(x, self.cycle) / self.cycle, np.full(x.shape, 1 / self.cycle)


@dataclass(kw_only=True, eq=False, repr=False)
class Sizes(Leaf):
    r"""A known size for each label, :math:`v\,s(x)\,s(z)`, by which to multiply another kernel.

    Parameters
    ----------
    sizes : sequence of float
        In the order in which the labels first appear in the training rows. Later labels have 1.
    variance : None, float or Fixed
    columns : position or name, optional

    Examples
    --------
    >>> from probcost.kernels import Sizes
    >>> Sizes(sizes=[2.0, 3.0])(["a", "b", "c"])[0]
    array([4., 6., 2.])
    """

    sizes: Any
    variance: Any = None
    columns: Any = None

    roles: ClassVar[dict[str, Role]] = {"variance": Role.VARIANCE}

    def select_columns(self, schema: Schema) -> list[int]:
        chosen = self._chosen_columns(schema) or list(range(len(schema.columns)))
        if len(chosen) != 1 or not schema.columns[chosen[0]].is_categorical:
            raise ValueError("Sizes takes one column of labels; name it in columns.")
        return chosen

    def formula(self, pairs: Pairs) -> tuple[Array, dict[str, Partial]]:
        sizes = np.append(self.sizes, 1.0)  # the last serves new labels, and missing ones at -1

        def lookup(codes: Array) -> Array:
            return sizes[np.minimum(codes, len(sizes) - 1).astype(int)]

        left, right = pairs.sides(self.positions[0], lookup)
        values = self.variance * left * right
        return values, {"variance": proportional(values)}

    def metric(self, X: Array, weight: float) -> Metric:
        return Metric(np.zeros(X.shape[1]))

    def state_space(self) -> Form | None:
        return TableForm(self, table=np.append(self.sizes, [1.0, 1.0])[None])
