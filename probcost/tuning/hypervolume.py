"""Expected hypervolume improvement (Emmerich et al. 2006). Smaller values are better.

What a Pareto front leaves undominated is cut into boxes. For independent objectives, the volume
that a new point is expected to gain in a box is a product of one expected length for each.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from .._data.checks import Array
from .._numerics.constants import LOG_2PI, SMALLEST
from ..gp.inference.process import Process
from .learner import Warped
from .prediction import LEAST_VARIANCE, predict_with_pullback

# The reference point lies this many sds of the warped values beyond the worst of them. One just
# beyond the front would give no reason to lengthen it, and a short front would stay short.
_MARGIN = 0.1
_MOST_BOXES = 1000  # with many objectives there would be millions, so the smallest are left out


def is_on_front(values: Array) -> NDArray[np.bool_]:
    """Which rows no other row dominates. Of equal rows, only the first counts."""
    left, on_front = np.lexsort(values.T), np.zeros(len(values), dtype=bool)
    while len(left):
        on_front[left[0]] = True
        left = left[(values[left] < values[left[0]]).any(axis=1)]
    return on_front


def open_boxes(front: Array, reference: Array) -> tuple[Array, Array]:
    """Disjoint boxes that make up all below `reference` that the `front` does not dominate.

    They come as lower and upper corners, each of shape (boxes, objectives). Each point in turn
    cuts the boxes that it reaches into, along one objective after another.
    """
    lower, upper = np.full((1, len(reference)), -np.inf), reference[None]
    floor = 2 * front.min(axis=0) - reference  # gives the unbounded boxes a size to be ranked by
    for point in front[front[:, -1].argsort()]:
        is_cut = (point < upper).all(axis=1)
        lows, highs, low, high = [lower[~is_cut]], [upper[~is_cut]], lower[is_cut], upper[is_cut]
        for axis in reversed(range(len(point))):
            has_room = low[:, axis] < point[axis]
            lows.append(low[has_room])
            highs.append(high[has_room])
            highs[-1][:, axis] = point[axis]
            low[has_room, axis] = point[axis]
        lower, upper = np.vstack(lows), np.vstack(highs)
        if len(lower) > _MOST_BOXES:
            largest = (upper - np.maximum(lower, floor)).prod(axis=1).argsort()[-_MOST_BOXES:]
            lower, upper = lower[largest], upper[largest]
    return lower, upper


class Sides(NamedTuple):
    """The boxes' sides along one objective. Each end is one of the `levels`, or minus infinity."""

    levels: Array  # warped, in rising order
    stretches: Array  # from warped lengths to the user's units, for the interval below each level
    starts: NDArray[np.intp]  # how many levels lie at or below the lower end of each side
    stops: NDArray[np.intp]  # the same for the upper end

    @classmethod
    def of(cls, lower: Array, upper: Array, warped: Warped) -> Self:
        levels, order = np.unique([lower, upper])[1:], warped.values.argsort()
        middles = (levels + np.append(levels[0], levels[:-1])) / 2
        log_slopes = np.interp(middles, warped.values[order], warped.log_slopes[order])
        ends = (levels.searchsorted(end, "right") for end in (lower, upper))
        return cls(levels, np.exp(log_slopes.min() - log_slopes), *ends)

    def expected(self, mean: Array, std: Array, with_slopes: bool = False) -> Array:
        """The length of each side that lies above a Gaussian value, of shape (1, boxes, rows).

        With slopes, its derivatives in the mean and in the std follow along the first axis.
        """
        z = (self.levels[:, None] - mean) / std
        chance, density = ndtr(z), np.exp(-0.5 * (z**2 + LOG_2PI))
        below = np.array([std * (z * chance + density), *((-chance, density) * with_slopes)])
        sums = np.zeros((len(below), len(z) + 1, len(mean)))
        np.cumsum(np.diff(below, axis=1, prepend=0) * self.stretches[:, None], 1, out=sums[:, 1:])
        return sums[:, self.stops] - sums[:, self.starts]


class HypervolumeGain(NamedTuple):
    """The log of the expected hypervolume improvement, up to a constant."""

    models: Sequence[Process]
    sides: Sequence[Sides]
    std_scale: float

    @classmethod
    def over(
        cls, front: Array, models: Sequence[Process], warps: Sequence[Warped], std_scale: float
    ) -> Self:
        worst: Array = np.maximum(front.max(axis=0), [each.values.max() for each in warps])
        lower, upper = open_boxes(front, worst + _MARGIN)
        return cls(models, list(map(Sides.of, lower.T, upper.T, warps)), std_scale)

    def __call__(self, X: Array) -> Array:
        volumes = np.ones(1)
        for model, sides in zip(self.models, self.sides, strict=True):
            mean, variance = model.predict(X)
            volumes = volumes * sides.expected(mean, self._std(variance))[0]
        return np.log(np.maximum(volumes.sum(axis=0), SMALLEST))

    def with_gradient(self, X: Array) -> tuple[Array, Array]:
        means, variances, pullbacks = zip(
            *(predict_with_pullback(model, X) for model in self.models), strict=True
        )
        stds = self._std(np.array(variances))
        parts = np.array([s.expected(means[j], stds[j], True) for j, s in enumerate(self.sides)])
        lengths, gradient = parts[:, 0], np.zeros_like(X)
        gain = np.maximum(lengths.prod(axis=0).sum(axis=0), SMALLEST)
        for j, pull_back in enumerate(pullbacks):
            others = np.delete(lengths, j, axis=0).prod(axis=0)
            by_mean, by_std = (others * parts[j, 1:]).sum(axis=1) / gain
            gradient += pull_back(by_mean, by_std * self.std_scale**2 / (2 * stds[j]))
        return np.log(gain), gradient

    def _std(self, variance: Array) -> Array:
        return self.std_scale * np.sqrt(variance + LEAST_VARIANCE)
