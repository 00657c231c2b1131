"""Keeping a trend's forecast no surer than the data allow.

A record shows its slowest change only once, so the evidence cannot tell a trend that will hold
from one whose slope wanders, and its maximum often puts the wandering at zero. An average over
hyperparameters would not. Its effect is had here from one more term, as large as the evidence bears.
"""

from dataclasses import replace

import numpy as np

from ...kernels import Fixed, Linear, Matern, Radial
from .judge import Judge, Scored
from .table import CAUTION
from .terms import Structure, head

_SLOW = 0.25  # of the span: a longer length scale is seen too few times to be known
_MATERIAL = 0.1  # of the variance of y
_HALVINGS = 7


def with_wandering_slope(judge: Judge, best: Scored) -> Structure:
    """A series' structure with a term for changes of slope, if it has a trend to extrapolate."""
    table, structure = judge.table, best.structure
    if len(table.varying) > 1 or len(structure.terms) == 1 or not _has_trend(judge, structure):
        return structure
    (column,) = table.varying

    def widened(log_variance: float) -> Structure:
        length, variance = Fixed(float(table.spans[column])), Fixed(float(np.exp(log_variance)))
        keys = [table.inputs.key(column)]
        term = Matern(nu=1.5, lengthscale=length, variance=variance, columns=keys)
        return replace(structure, wandering=term)

    low, high = np.log(table.data.targets[:, -1].var() * np.array([1e-10, 1e2]))
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_borne = judge.glance(widened(middle)).evidence > best.evidence - CAUTION
        low, high = (middle, high) if is_borne else (low, middle)
    return widened(low)


def _has_trend(judge: Judge, structure: Structure) -> bool:
    table = judge.table
    span, least = table.spans[table.varying[0]], _MATERIAL * table.data.targets[:, -1].var()
    for scale in (structure.terms[place] for place in structure.places(Radial)):
        spans = table.lengths(scale)[table.varying[0]] / span
        if spans > _SLOW and head(scale).variance * min(spans**-2, 1) > least:
            return True
    return bool(structure.places(Linear))
