"""The prior on theta: a Gaussian that scales with the data, from one of a few presets."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from ..._data.checks import Array
from ..._numerics.trust_region import Point
from ...kernels.hyperparameters import Role
from .space import Space


class Belief(NamedTuple):
    """The prior of one block. Its entries vary by `own` about a level that varies by `shared`.

    Their median is the `Space`'s start, times `factor`, times d to the power `growth` for a block
    of d columns. Both spreads are standard deviations of logs.
    """

    own: float
    shared: float = 0.0
    factor: float = 1.0
    growth: float = 0.0


Preset = Mapping[Role, Belief]  # a role that is left out has a flat prior

_HALF = 0.5**0.5  # of an sd, both own and shared, makes a correlation of one half

# For averaging. Of many columns a few will draw short lengths, and those must leave rows related.
WEAK: Preset = {
    Role.LENGTH: Belief(1.5 * _HALF, 1.5 * _HALF, growth=0.5),
    Role.RELATIVE_LENGTH: Belief(1.5 * _HALF, 1.5 * _HALF, growth=0.5),
    Role.SHAPE: Belief(1.5),
    Role.VARIANCE: Belief(2.0),
    Role.SLOPE_VARIANCE: Belief(2.0 * _HALF, 2.0 * _HALF),
    Role.PERIOD: Belief(0.1),
    Role.NOISE: Belief(2.5),
}

# For tuning on labels and counts. One of them tells so little that a kernel tuned freely fits the
# training rows with a few lucky columns and a huge variance, and is then sure where it is wrong.
DISCRETE: Preset = {
    Role.LENGTH: Belief(1.0, 1.5, factor=3.0),
    Role.RELATIVE_LENGTH: Belief(1.0, 1.5, factor=2.0),
    Role.VARIANCE: Belief(2.5),
    Role.SLOPE_VARIANCE: Belief(2.5),
}

# For the subsets that a search goes through.
SUBSETS: Preset = {role: belief for role, belief in WEAK.items() if role is not Role.PERIOD}


class Hyperprior(NamedTuple):
    """A Gaussian on theta. Its precision is 0 for entries whose prior is flat."""

    mean: Array
    precision: Array

    @classmethod
    def of(cls, space: Space, preset: Preset) -> Self:
        """Starts that the user gave have no effect on it."""
        blank, size = space.blank(), len(space.start.theta)
        starts, mean, precision = blank.start.theta, np.zeros(size), np.zeros((size, size))
        for (block, _), (whole, limits) in zip(space.ranges, blank.ranges, strict=True):
            centres = starts[whole.entries]
            if block.size < whole.size:  # the user's one value serves all columns
                centres = centres[limits.varies if limits.varies.any() else slice(1)]
                centres = centres.mean(keepdims=True)
            mean[block.entries] = centres
            if belief := preset.get(block.role):
                columns = max(limits.varies.sum(), 1)
                mean[block.entries] += np.log(belief.factor * columns**belief.growth)
                covariance = pooled(block.size, belief.own, belief.shared)
                precision[block.entries, block.entries] = np.linalg.inv(covariance)
        return cls(mean, precision)

    def flat_along(self, direction: Array | None) -> Self:
        """The prior of all that does not change along a direction."""
        if direction is None or not (pull := self.precision @ direction).any():
            return self
        return self._replace(precision=self.precision - np.outer(pull, pull) / (pull @ direction))

    def added_to(self, point: Point) -> Point:
        """The log evidence plus the log prior, up to a constant."""
        pull = self.precision @ (self.mean - point.theta)
        return Point(
            point.theta,
            point.value - 0.5 * float(pull @ (self.mean - point.theta)),
            None if point.gradient is None else point.gradient + pull,
            None if point.information is None else point.information + self.precision,
        )


def tuning_prior(space: Space) -> Hyperprior | None:
    """What a search adds to the evidence. Noisy values of the function tell enough without."""
    return None if space.data.likelihood.is_additive else Hyperprior.of(space, DISCRETE)


def pooled(size: int, own: float, shared: float) -> Array:
    """The covariance of values that vary by `own` about a level that varies by `shared`."""
    return own**2 * np.eye(size) + shared**2
