"""Which periods are worth trying, and the structures in which to try them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._checks import Array
from ...kernels import Periodic, Radial
from ..periods import detrended, peaks
from .table import LEAST_CYCLES, Table
from .terms import Structure, head

_KEPT = 12  # peaks of one periodogram
_TRIED = 3
_HARMONICS = 8


class Lead(NamedTuple):
    """A peak of a periodogram."""

    prominence: float
    column: int
    period: float


def leads_in(table: Table, X: Array, values: Array, column: int) -> list[Lead]:
    """The most prominent peaks in one column."""
    if len(np.unique(X[:, column])) < 6:
        return []
    found = peaks(X[:, column], values)
    seen = np.flatnonzero(LEAST_CYCLES * found.periods <= table.spans[column])
    best = seen[np.argsort(-found.prominence[seen])[:_KEPT]]
    return [Lead(found.prominence[i], column, found.periods[i]) for i in best]


def leads_in_y(table: Table) -> list[Lead]:
    """Peaks of y itself, which show a season even if the default kernel has traced it."""
    X, leads = table.data.X, []
    for column in table.cycles:
        leads += leads_in(table, X, detrended(X[:, column], table.data.targets[:, -1]), column)
    return leads


def worth_trying(table: Table, structure: Structure, leads: list[Lead], least: float) -> list[Lead]:
    """The best few distinct leads that are not overtones of the structure's seasons."""
    seasons = [structure.terms[place] for place in structure.places(Periodic)]
    known = [(table.column(season), head(season).period, _HARMONICS) for season in seasons]
    chosen: list[Lead] = []
    for lead in sorted(leads, reverse=True):
        if lead.prominence < least or len(chosen) == _TRIED:
            break
        if not any(_is_overtone(table, lead, *other) for other in known):
            chosen.append(lead)
            known.append((lead.column, lead.period, 1))
    return chosen


def _is_overtone(table: Table, lead: Lead, column: int, period: float, harmonics: int) -> bool:
    """Whether, over the whole column, they differ by less than a cycle."""
    multiple = np.clip(np.round(period / lead.period), 1, harmonics)
    return (
        column == lead.column and table.spans[column] * abs(1 / lead.period - multiple / period) < 1
    )


def with_season(
    table: Table, structure: Structure, lead: Lead, drifts: bool
) -> Iterator[Structure]:
    """Starts beside the present terms, and with the scales too long to trace the season."""
    x = table.data.X[:, lead.column]
    wave = np.exp(2j * np.pi * (x - x[0]) / lead.period)
    power = abs(2 * np.mean(wave * detrended(x, table.data.targets[:, -1]))) ** 2
    season = table.season(lead.column, lead.period, 1.5 * power)
    season = table.drifting(season, 10 * lead.period) if drifts else season
    yield structure.plus(season)
    relaxed = structure
    for place in structure.places(Radial):
        lengths = table.lengths(structure.terms[place])
        lengths[lead.column] = max(lengths[lead.column], 3 * lead.period)
        relaxed = relaxed.changing(place, lengthscale=lengths[table.numeric])
    yield relaxed.plus(season)
