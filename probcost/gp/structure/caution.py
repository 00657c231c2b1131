"""Keeping a trend's forecast no surer than the data allow.

A record shows its slowest change only once, so the evidence cannot tell a trend that will hold
from one whose slope wanders, and its maximum often puts the wandering at zero. An average over
hyperparameters would not. Here one more term stands in for it, as large as the evidence bears.
"""

from dataclasses import replace

import numpy as np

from ...kernels import Fixed, Linear, Matern
from .judge import Judge, Scored
from .table import Table
from .terms import Structure

_MATERIAL = 0.1  # of the variance of y
_SPANS = 10  # its length scale; so long that the slope is not drawn back within a forecast
_HALVINGS = 8
_GROWTHS = np.geomspace(2**0.5, 16, 8)
_BORNE = 1.0  # nats; with this, 95% intervals cover 95% of a range of trends
_IDLE = 0.1  # nats; a term worth less has been replaced by the new one


def with_wandering_slope(judge: Judge, best: Scored) -> Structure:
    """A series' structure with a term for changes of slope, if it has a trend to extrapolate."""
    table, structure = judge.table, best.structure
    if len(table.varying) > 1 or len(structure.terms) == 1 or not _has_trend(table, structure):
        return structure
    least = judge.reml(best) - _BORNE
    low, high = np.log(table.variance * np.array([1e-10, 1e2 * _SPANS**3]))
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        wider = judge.score(_widened(table, structure, np.exp(middle)))
        is_borne = judge.reml(wider) > least
        low, high = (middle, high) if is_borne else (low, middle)
    # The other terms make room when they are tuned again, so it may grow further.
    kept = judge.tune(_widened(table, structure, np.exp(low)))
    for growth in _GROWTHS:
        wider = judge.tune(_widened(table, kept.structure, np.exp(low) * growth))
        if judge.reml(wider) < least:
            break
        kept = wider
    leaner = map(judge.score, kept.structure.reductions())
    kept = next((other for other in leaner if other.evidence > kept.evidence - _IDLE), kept)
    return replace(kept.structure, forgone=max(best.evidence - kept.evidence, 0.0))


def _widened(table: Table, structure: Structure, variance: float) -> Structure:
    """Over less than its length scale, a Matern 3/2 is a line whose slope is a random walk."""
    (column,) = table.varying
    length, keys = Fixed(_SPANS * float(table.spans[column])), [table.inputs.key(column)]
    term = Matern(nu=1.5, lengthscale=length, variance=Fixed(float(variance)), columns=keys)
    return replace(structure, wandering=term)


def _has_trend(table: Table, structure: Structure) -> bool:
    least = _MATERIAL * table.variance
    slow = (table.change(scale) > least for scale in table.slow_scales(structure))
    return bool(structure.places(Linear)) or any(slow)
