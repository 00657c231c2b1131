"""What y's own values show before any fit: piles, coarse steps, and values far from all the rest.

A density rewards ties without limit, so a model that may shape its noise must be told of them.
"""

import numpy as np

from ..._data.checks import Array

_PILE = 0.03  # the share of the rows that must lie on an extreme value to make it a bound
_COARSE = 0.25  # the share of the rows on one value from which y has no density to speak of
_PILE_VARIANCE = 0.01  # of that of y: a row in a pile is only known to lie at or beyond the bound
_WILD_SHARE = 0.05  # of the rows at each end, at most
_GAP, _KEPT = 10.0, 2.0  # in ranges of the rest: the gap that makes a value wild, and that is left


def piles(y: Array) -> tuple[float, float]:
    """The least and the largest value where each is far more common than its neighbours.

    Otherwise infinity.
    """
    values, counts = np.unique(y, return_counts=True)

    def is_piled(counts: np.ndarray) -> bool:
        return len(counts) > 1 and counts[0] >= max(_PILE * len(y), 3, 2 * counts[1:4].mean())

    floor = float(values[0]) if is_piled(counts) else -np.inf
    return floor, float(values[-1]) if is_piled(counts[::-1]) else np.inf


def is_coarse(y: Array) -> bool:
    return bool(np.unique(y, return_counts=True)[1].max() > max(_COARSE * len(y), 3))


def rounding_variance(y: Array) -> float:
    """The least noise that ratings can have: that of rounding to their step (Sheppard 1898).

    Two values are classes and no scale, and a step that is wide beside y's spread is none either.
    """
    steps = np.diff(np.unique(y))
    return float(min(steps.min() ** 2 / 12, y.var() / 4)) if len(steps) > 1 else 0.0


def pile_variance(y: Array) -> Array:
    return np.isin(y, piles(y)) * (_PILE_VARIANCE * y.var())


def tamed(y: Array) -> Array:
    """y with wild values, such as a sensor's error code, brought in to be mere outliers."""
    ordered, count = np.sort(y), max(int(_WILD_SHARE * len(y)), int(len(y) >= 10))
    low, high = ordered[count], ordered[-1 - count]
    if low == high:
        return y
    for value in ordered[len(y) - count :]:
        high = value if value - high <= _GAP * (high - low) else high
    for value in ordered[:count][::-1]:
        low = value if low - value <= _GAP * (high - low) else low
    return np.clip(y, low - _KEPT * (high - low), high + _KEPT * (high - low))
