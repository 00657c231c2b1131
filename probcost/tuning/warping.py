"""Increasing maps that make skewed values look more like a Gaussian process's."""

from typing import NamedTuple

import numpy as np

from .._data.checks import Array

RUNGS = 7  # maps to choose from, from nearly a logarithm to nearly straight
# Results are rounded to this, so that scaling or shifting the objective changes no trial.
_GRAIN = 2.0**-20


class Warped(NamedTuple):
    values: Array  # with mean 0 and, unless they are all equal, variance 1
    log_slopes: Array  # of the map, at each value


def warp(values: Array, rung: int) -> Warped:
    """log(values - least + shift), standardised.

    The shift runs from a fraction of the median's distance from the least value, at rung 0, to so
    much that the map is straight, at the last rung.
    """
    gaps = values / 2 - values.min() / 2  # halves cannot overflow
    if not gaps.any():
        return Warped(gaps, gaps)
    gaps /= gaps.max()
    typical = max(float(np.median(gaps[gaps > 0])), 1e-100)
    shift = (0.3 * typical) ** (1 - rung / (RUNGS - 1)) * 10 ** (rung / (RUNGS - 1))
    logs = np.log1p(gaps / shift)
    spread = logs.std()
    standard = np.round((logs - logs.mean()) / spread / _GRAIN) * _GRAIN
    return Warped(standard, -logs - np.log(shift * spread))
