"""The automatic model along dates: a trend, the calendar's seasons, and short-term variation.

It is a structural time-series model (Harvey 1989) with fixed shapes and weak priors, after Corani,
Benavoli and Zaffalon (2021). Every value in the kernel is the median of its prior.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from operator import add, mul
from typing import Any, NamedTuple, Self

import numpy as np

from ..._data.calendar import DAYS, on_the_clock, through_the_year
from ..._data.checks import Array
from ..._data.table import Schema
from ...kernels import (
    Categorical,
    Constant,
    DampedTrend,
    Fixed,
    Kernel,
    LabelEffects,
    Linear,
    MainEffects,
    Matern,
    Season,
    Sizes,
)
from ..model import ties
from ..model.hyperprior import is_series
from ..model.inputs import InputTransform
from ..model.settings import Settings
from ..model.transform import Transform
from .automatic import automatic_model
from .panel import Panel

# The medians of variances, as shares of the series' mean square change over a `Calendar.unit`.
SHARES = {
    "short-term": 0.03,  # the noise's is tied to this one
    "smooth": 0.01,
    "level": 1.0,  # that a random walk adds in a unit
    "slope": 0.1,  # of the part that dies away, per unit
    "line": 0.1,  # of the slope that stays, per unit
    "season": 0.02,
    "effect": 0.1,  # of another column, in a long table
}
_DAMPING = 3  # units over which a slope dies away
_MEMORY = 5  # spans after which the level is forgotten: so long that it is a random walk in effect
_DRIFT = 60.0  # cycles over which a season's pattern changes, a priori
_DECAY = 0.7  # of a season's harmonics, a priori
LONG_ROWS = 2000  # with more, the model keeps to terms that have a state-space form
_MOST_CURVES = 8  # columns whose effects may bend in a long table; each takes eight states
_MOST_HARMONICS = {"day": 16, "week": 28, "year": 26}
_SMOOTH_YEAR = 6  # harmonics, beside a daily season, whose states leave room for no more


class Model(NamedTuple):
    """What is settled before any tuning."""

    inputs: InputTransform
    template: Kernel
    power: float | None = None  # of the transform of y, if the kernel depends on it


class Calendar(NamedTuple):
    """How the rows lie in time. Lengths are in the column's unit, which for dates is days."""

    column: int
    key: Any  # by which a kernel names the column
    step: float  # between neighbouring times
    span: float
    unit: float  # over which a trend's change is measured: whole cycles of the longest season
    harmonics: dict[str, list[int]]  # of each season that the rows can show
    zone: str | None

    @classmethod
    def of(cls, schema: Schema, X: Array, column: int, periods: Sequence[float] = ()) -> Self:
        """A column of numbers has no calendar, but may have `periods` that a search found."""
        times, kind = np.unique(X[:, column]), schema.columns[column]
        step, span = float(np.quantile(np.diff(times), 0.1)), float(np.ptp(times))
        harmonics = _harmonics(step, span) if kind.kind == "dates" else {}
        cycle = max([step, *periods, *(DAYS[name] for name in harmonics)])
        most = DAYS["year"] if kind.kind == "dates" else cycle if periods else span / 12
        unit = cycle * max(min(round(span / 6 / cycle), most / cycle), 1)
        return cls(column, schema.key(column), step, span, float(unit), harmonics, kind.zone)

    def short_term(self, change: float) -> Kernel:
        """For a series whose mean square `change` over the `unit` is given, as are the others."""
        near: Any = {"lengthscale": 1.7 * (self.step * self.unit) ** 0.5, "columns": [self.key]}
        rough = Matern(nu=0.5, variance=change * SHARES["short-term"], **near)
        return rough + Matern(variance=change * SHARES["smooth"], **near)

    def long_term(self, change: float) -> Kernel:
        seasons = (drifting(season, DAYS[season.period]) for season in self._seasons(change))
        return reduce(add, seasons, self.trend(change))

    def trend(self, change: float) -> Kernel:
        """A random walk, a slope that dies away, and one that stays."""
        unit, columns, damping = self.unit, [self.key], _DAMPING * self.unit
        memory = _MEMORY * max(self.span, damping)
        level = change * SHARES["level"] * memory / unit / 2
        slope = change * SHARES["slope"] * damping * memory / unit**2
        return (
            Matern(nu=0.5, lengthscale=Fixed(memory), variance=level, columns=columns)
            + DampedTrend(damping=damping, memory=memory, variance=slope, columns=columns)
            + Linear(variance=change * SHARES["line"] / unit**2, columns=columns)
        )

    def lasting_terms(self, change: float) -> Kernel:
        """Those that never change: the line, and the seasons' fixed patterns."""
        return reduce(add, self._seasons(change), self.trend(change).leaves()[-1])

    def _seasons(self, change: float) -> list[Any]:
        shape: Any = {"decay": _DECAY, "variance": change * SHARES["season"], "zone": self.zone}
        each = self.harmonics.items()
        return [Season(period=name, harmonics=j, columns=[self.key], **shape) for name, j in each]


def drifting(season: Any, period: float) -> Kernel:
    """The pattern as a random walk, which takes no more states than one that is fixed."""
    length, columns = _DRIFT * period, season.columns
    return season * Matern(nu=0.5, lengthscale=length, variance=Fixed(1.0), columns=columns)


def time_column(schema: Schema, X: Array) -> int | None:
    """The column of dates with the most distinct ones, if it has at least three."""
    dated = [c for c, column in enumerate(schema.columns) if column.kind == "dates"]
    counts = {c: len(np.unique(X[~np.isnan(X[:, c]), c])) for c in dated}
    return max((c for c in dated if counts[c] >= 3), key=counts.__getitem__, default=None)


def tamed_out_of_season(schema: Schema, X: Array, y: Array) -> Array:
    """y with its wild values brought in, unless they come back by the calendar."""
    tame = ties.tamed(y)
    if not (is_wild := tame != y).any() or (column := time_column(schema, X)) is None:
        return tame
    days = on_the_clock(np.nan_to_num(X[:, column]), schema.columns[column].zone)
    hours, years = np.floor(days * 24 + 1e-6), through_the_year(days)[0] + 1e-9
    for phases in (hours % 24, hours % 168, years * 12 // 1, years * 52 // 1, years * 372 // 1):
        is_then = np.isin(phases, phases[is_wild])
        if is_wild[is_then].mean() > 0.7 and is_wild.sum() >= 2 * len(np.unique(phases[is_wild])):
            return y if np.ptp(days[is_wild]) > 0.2 * np.ptp(days) else tame
    return tame


def is_long(X: Array) -> bool:
    return len(X) > LONG_ROWS


def series_model(settings: Settings, X: Array, y: Array, column: int, long: bool) -> Model:
    """The automatic model of a table whose rows are dated by this column.

    In a long one, columns do not interact, and series share only the terms that never change.
    """
    table, filled = settings.inputs, InputTransform(settings.inputs, X)(X)
    z, power = settings.likelihood.guess(y)[0], None
    calendar, panel = Calendar.of(table, filled, column), Panel.of(table, filled, z, column)
    if settings.transform == "log":
        z = Transform.log(y)(y)
    elif settings.transform and panel.keys and np.ptp(y):
        power = panel.power(y, calendar.unit, calendar.step)
        z = replace(Transform.to_learn(y), power=power)(y)
    change, slow, fast = panel.sizes(filled, z, calendar.unit, calendar.step)
    inputs = InputTransform.automatic(table, X, may_change=False, has_effects=False)
    others = sorted({*range(len(table.columns))} - {column, *panel.keys, *inputs.constant})
    first: list[Kernel] = []
    last: list[Kernel] = []
    if others and long:
        last += _effects(table, filled, others, change * SHARES["effect"])
    elif others:
        inputs, *first = automatic_model(settings, X, y, column)
    if not panel.keys:
        terms = [*first, calendar.short_term(change), calendar.long_term(change), *last]
        return Model(inputs, reduce(add, terms), power)

    def sized(terms: list[Kernel], factors: list[Array]) -> Kernel:
        pairs = zip(keys, factors, strict=True)
        leaves = (Sizes(sizes=x, variance=Fixed(1.0), columns=[key]) for key, x in pairs)
        return reduce(mul, leaves, reduce(add, terms))

    keys, half = [table.key(key) for key in panel.keys], change / 2
    same = Categorical(lengthscale=Fixed(0.01), variance=Fixed(1.0), columns=keys)
    shared = [calendar.short_term(half), calendar.long_term(half)]
    shared = [calendar.lasting_terms(half)] if long else shared
    kernel = sized([*first, calendar.short_term(half) * same], fast)
    kernel += sized([calendar.long_term(half) * same, *shared, *last], slow)
    return Model(inputs, kernel + Constant(variance=float(z.var() or 1.0)) * same, power)


def _effects(table: Schema, X: Array, columns: list[int], variance: float) -> Iterator[Kernel]:
    """A leaf for each column's line and for its curve, or for its labels."""
    for column in columns:
        x, key = X[:, column], [table.key(column)]
        if table.columns[column].kind == "labels":
            yield LabelEffects(variance=variance, columns=key)
            continue
        yield Linear(variance=float(variance / x.var()), columns=key)
        if len(columns) <= _MOST_CURVES and len(np.unique(x)) > 2:
            # Wide, since no interaction term is there to follow the extremes, such as heat waves.
            yield MainEffects(variance=variance, decay=2.0, scale=2 * x.std(), columns=key)


def has_only_dates(automatic: Kernel) -> bool:
    """Whether it is a series' kernel with no interaction of columns, which would come first."""
    return is_series(automatic) and getattr(automatic.leaves()[0], "nu", None) == 0.5


def _harmonics(step: float, span: float) -> dict[str, list[int]]:
    """A season must be seen in full, and have at least two rows in each cycle."""
    highest = {
        name: min(round(days / step) // 2, _MOST_HARMONICS[name])
        for name, days in DAYS.items()
        if span + step >= days
    }
    found = {name: [*range(1, count + 1)] for name, count in highest.items() if count}
    if "day" in found and "week" in found:
        found["week"] = [j for j in found["week"] if j % 7]  # the others are the day's
    if "day" in found and "year" in found:
        found["year"] = found["year"][:_SMOOTH_YEAR]
    return found
