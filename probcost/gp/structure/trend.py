"""Giving a trend along a column of numbers the terms that it would have along dates.

A record shows its slowest change only once, so the evidence cannot tell a trend that will hold
from one whose slope wanders, and its maximum often puts the wandering at zero. Priors do not.
"""

from dataclasses import replace

import numpy as np

from ...kernels import Fixed, Linear, Periodic
from ..hyperparameters.surface import ROUGH, Surface
from ..model.hyperprior import Hyperprior, about_values, tuning_preset
from .judge import Judge, Scored
from .panel import Panel
from .series import Calendar
from .table import Table
from .terms import Structure, head

_HELD = 1e-4  # the prior sd of a log period that is known already
_MATERIAL = 0.1  # of the variance of y


def with_wandering_slope(judge: Judge, best: Scored) -> Structure:
    """A series' structure with the automatic model's trend, if it has one to extrapolate."""
    table, structure = judge.table, best.structure
    if len(table.varying) > 1 or len(structure.terms) == 1 or not _has_trend(table, structure):
        return structure
    (column,), X, y = table.varying, table.data.X, table.data.residual
    periods = [head(season).period for season in structure.of_kind(Periodic)]
    calendar = Calendar.of(table.inputs, X, column, periods)
    change = Panel.of(table.inputs, X, y, column).sizes(X, y, calendar.unit, calendar.step).change
    terms = (term for term in structure.terms if not isinstance(head(term), Linear))
    start = replace(structure, terms=tuple(terms), wandering=calendar.trend(change))
    tuned = _tuned(judge, start)
    return replace(tuned, forgone=max(best.evidence - judge.score(tuned).evidence, 0.0))


def _tuned(judge: Judge, start: Structure) -> Structure:
    """Tuned under the trend's priors, with its variances then fixed."""
    surface, theta = judge.surface(start)
    assert start.wandering
    count, space = len(start.wandering.leaves()), surface.space
    known = about_values(start.kernel)
    beliefs = dict([*known.items()][-count:])  # each of the trend's leaves tunes only its variance
    # The first steps are long, and would throw a period onto another peak.
    beliefs |= {n: b._replace(own=_HELD) for n, b in known.items() if str(n).endswith(".period")}
    prior = Hyperprior.of(space, {**tuning_preset(judge.data.likelihood), **beliefs})
    climb = Surface(space, surface.objective, judge.tick, prior).climb(theta).run(ROUGH)
    values = surface.objective.hyperparameters.at(climb.here.theta)
    found = (Fixed(np.ravel(leaf.variance)[0]) for leaf in values.kernel.leaves()[-count:])
    trend = start.wandering.map(lambda leaf: leaf.replacing(variance=next(found)))
    return replace(start.at(values), wandering=trend)


def _has_trend(table: Table, structure: Structure) -> bool:
    least = _MATERIAL * table.variance
    slow = (table.change(scale) > least for scale in table.slow_scales(structure))
    return bool(structure.places(Linear)) or any(slow)
