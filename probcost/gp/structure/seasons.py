"""Which periods are worth trying, and the structures in which to try them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._data.checks import Array
from ...kernels import Periodic, Radial
from ..model.periods import detrended, peaks
from .table import LEAST_CYCLES, Table, in_bulk
from .terms import Structure, head

_KEPT = 12  # peaks of one periodogram
_TRIED = 3
_HARMONICS = 12


class Lead(NamedTuple):
    """A peak of a periodogram."""

    prominence: float
    column: int
    period: float


def leads_in(table: Table, X: Array, values: Array, column: int) -> list[Lead]:
    """The most prominent peaks in one column."""
    rows = in_bulk(X[:, column])
    x = X[rows, column]
    if len(np.unique(x)) < 6:
        return []
    found = peaks(x, detrended(x, values[rows]))
    seen = np.flatnonzero(LEAST_CYCLES * found.periods <= table.spans[column])
    best = seen[np.argsort(-found.prominence[seen])[:_KEPT]]
    return [Lead(found.prominence[i], column, found.periods[i]) for i in best]


def leads_in_y(table: Table) -> list[Lead]:
    """Peaks of y itself, which show a season even if the default kernel has traced it."""
    X, y = table.data.X, table.data.residual
    return [lead for column in table.cycles for lead in leads_in(table, X, y, column)]


def worth_trying(table: Table, structure: Structure, leads: list[Lead], least: float) -> list[Lead]:
    """The best few distinct leads that are not overtones of the structure's seasons."""
    seasons = [  # each with the highest overtone that it may have
        (Lead(0, table.column(k), head(k).period), _HARMONICS / min(head(k).lengthscale, 1))
        for k in structure.of_kind(Periodic)
    ]
    distinct: list[Lead] = []
    for lead in sorted((lead for lead in leads if lead.prominence >= least), reverse=True):
        is_new = not any(0 < _multiple(table, lead, other) <= most for other, most in seasons)
        if is_new and not any(_multiple(table, lead, other) == 1 for other in distinct):
            distinct.append(lead)

    def count_overtones(lead: Lead) -> int:
        return sum(1 < _multiple(table, other, lead, 0.3) <= _HARMONICS for other in distinct)

    # A sharp pattern has many overtones, any of which may be more prominent than itself.
    fundamental = max(distinct, key=count_overtones, default=None)
    if fundamental in distinct[_TRIED:] and count_overtones(fundamental) > 1:
        return [*distinct[:_TRIED], fundamental]
    return distinct[:_TRIED]


def _multiple(table: Table, lead: Lead, base: Lead, within: float = 1.0) -> int:
    """Which multiple of a base's frequency a lead has, within so many cycles in all; or 0."""
    multiple = round(base.period / lead.period)
    apart = table.spans[lead.column] * abs(1 / lead.period - multiple / base.period)
    return multiple if lead.column == base.column and apart < within else 0


def with_season(
    table: Table, structure: Structure, lead: Lead, drifts: bool
) -> Iterator[Structure]:
    """Starts beside the present terms, and with the scales too long to trace the season."""
    rows = in_bulk(table.data.X[:, lead.column])
    x, y = table.data.X[rows, lead.column], table.data.residual[rows]
    wave = np.exp(2j * np.pi * (x - x[0]) / lead.period)
    power = abs(2 * np.mean(wave * detrended(x, y))) ** 2
    season = table.season(lead.column, lead.period, 1.5 * power)
    season = table.drifting(season, 10 * lead.period) if drifts else season
    yield structure.plus(season)
    relaxed = structure
    for place in structure.places(Radial):
        lengths = table.lengths(structure.terms[place])
        lengths[lead.column] = max(lengths[lead.column], 3 * lead.period)
        relaxed = relaxed.changing(place, lengthscale=lengths[table.numeric])
    yield relaxed.plus(season)
