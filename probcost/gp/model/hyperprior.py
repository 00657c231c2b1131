"""The prior on theta: a Gaussian that scales with the data, from one of a few presets."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from ..._data.checks import Array
from ..._numerics.trust_region import Point
from ...kernels import Coregion, DampedTrend, Kernel
from ...kernels.hyperparameters import Role
from .likelihoods import Likelihood
from .space import Space


class Belief(NamedTuple):
    """The prior of one block. Its entries vary by `own` about a level that varies by `shared`.

    Their median is the `Space`'s start, times `factor`, times d to the power `growth` for a block
    of d columns; or else `median`. Both spreads are standard deviations of logs.
    """

    own: float
    shared: float = 0.0
    factor: float = 1.0
    growth: float = 0.0
    median: float | None = None


Preset = Mapping[Role | str, Belief]  # by a block's name or else its role; the rest is flat

_DEGREES = 6  # about those of the noise's lower tail
# The automatic prior is for measurements. A simulator's smooth output asks for lengths and
# variances far beyond it, and has no noise to be fooled by, so it gets sds this many times larger.
_LOOSER = 3.0
_HALF = 0.5**0.5  # of an sd, both own and shared, makes a correlation of one half

# For averaging. Of many columns a few will draw short lengths, and those must leave rows related.
WEAK: Preset = {
    Role.LENGTH: Belief(1.5 * _HALF, 1.5 * _HALF, growth=0.5),
    Role.RELATIVE_LENGTH: Belief(1.5 * _HALF, 1.5 * _HALF, growth=0.5),
    Role.SHAPE: Belief(1.5),
    Role.VARIANCE: Belief(2.0),
    Role.SLOPE_VARIANCE: Belief(2.0 * _HALF, 2.0 * _HALF),
    Role.EFFECT_VARIANCE: Belief(2.0 * _HALF, 2.0 * _HALF),
    Role.PERIOD: Belief(0.1),
    Role.CORRELATION: Belief(2.0),
    Role.NOISE: Belief(2.5),
}

# For tuning on labels and counts. One of them tells so little that a kernel tuned freely fits the
# training rows with a few lucky columns and a huge variance, and is then sure where it is wrong.
DISCRETE: Preset = {
    Role.LENGTH: Belief(1.0, 1.5, factor=3.0),
    Role.RELATIVE_LENGTH: Belief(1.0, 1.5, factor=2.0),
    Role.VARIANCE: Belief(2.5),
    Role.SLOPE_VARIANCE: Belief(2.5),
    Role.EFFECT_VARIANCE: Belief(2.5),
    Role.CORRELATION: Belief(2.0),
}

# For the automatic model, which is tuned under it. Columns are held close to each other, or a few
# rows would find lucky ones among many. Straight lines are likelier than curves, which are smooth.
AUTOMATIC: Preset = {
    Role.LENGTH: Belief(0.7, 0.85),
    Role.RELATIVE_LENGTH: Belief(0.7, 0.85),
    Role.SHAPE: Belief(0.3, factor=2.2),
    Role.VARIANCE: Belief(1.5, factor=0.6),
    Role.SLOPE_VARIANCE: Belief(1.3, 1.5, factor=5.0),
    Role.EFFECT_VARIANCE: Belief(1.0, 1.2),
    Role.CORRELATION: Belief(2.0),
    Role.NOISE: Belief(2.0, factor=5.0),
}

# For the terms of a series, whose medians come with the kernel. Variances have an sd of 2.
SERIES_SDS = {Role.LENGTH: 1.0, Role.SHAPE: 0.5, Role.PERIOD: 0.1, Role.RELATIVE_LENGTH: 0.7}

# A series' level and its noise both change over time, often by chance together. The evidence takes
# that for proof of a power, and a forecast on too curved a scale runs away. So its prior is
# narrow, and one sd below that of tables.
SERIES_POWER = Belief(0.15)

# For the subsets that a search goes through.
SUBSETS: Preset = {role: belief for role, belief in WEAK.items() if role is not Role.PERIOD}


class Hyperprior(NamedTuple):
    """A Gaussian on theta. Its precision is 0 for entries whose prior is flat."""

    mean: Array
    precision: Array
    # If so, climbs give the last entry, the noise, the lower tail of a Student-t. A Gaussian one
    # would keep the noise of a simulator many powers of ten too high.
    may_be_noise_free: bool = False

    @classmethod
    def of(cls, space: Space, preset: Preset) -> Self:
        """Starts that the user gave have no effect on it."""
        size = len(space.start.theta)
        if not (preset or space.start.tunes_shape):
            return cls(np.zeros(size), np.zeros((size, size)))
        looseness = _LOOSER if preset == AUTOMATIC and space.is_noise_free else 1.0
        mean, precision, blank = np.zeros(size), np.zeros((size, size)), cache(space.blank)
        for place, block in enumerate(space.start.blocks):
            entries, belief = block.entries, preset.get(block.name) or preset.get(block.role)
            if block.role.is_signed:
                values = space.start
                own = values.transform if block.role is Role.POWER else values.noise.pattern
                mean[entries], sds = own.prior
                if belief:  # of a series' power
                    mean[entries], sds = mean[entries] - belief.own, np.array([belief.own])
                precision[entries, entries] = np.diag(sds**-2.0)
            elif belief and belief.median:
                mean[entries] = np.log(belief.median)
                precision[entries, entries] = belief.own**-2
            else:
                mean[entries] = _median(blank(), place, block.size, belief or Belief(np.inf))
                if belief:
                    covariance = pooled(block.size, belief.own, belief.shared) * looseness**2
                    if block.role is Role.CORRELATION:  # among many, each is likely to be small
                        covariance /= len(block.columns) - 1
                    precision[entries, entries] = np.linalg.inv(covariance)
        return cls(mean, precision, space.start.noise.is_tuned and Role.NOISE in preset)

    def flat_along(self, direction: Array | None) -> Self:
        """The prior of all that does not change along a direction."""
        if direction is None or not (pull := self.precision @ direction).any():
            return self
        return self._replace(precision=self.precision - np.outer(pull, pull) / (pull @ direction))

    def added_to(self, point: Point) -> Point:
        """The log evidence plus the log prior, up to a constant."""
        gap, precision = self.mean - point.theta, self.precision
        value = -0.5 * float(gap @ precision @ gap)
        if self.may_be_noise_free and precision[-1] @ gap > 0:
            row = precision[-1] / precision[-1, -1] ** 0.5
            excess = float(row @ gap) ** 2  # squared sds below the noise that the rest suggest
            value += (excess - _DEGREES * np.log1p(excess / _DEGREES)) / 2
            precision = precision - np.outer(row, row) * (excess / (excess + _DEGREES))
        return Point(
            point.theta,
            point.value + value,
            None if point.gradient is None else point.gradient + precision @ gap,
            None if point.information is None else point.information + precision,
        )


def _median(blank: Space, place: int, size: int, belief: Belief) -> Array:
    """The log median of the block at this place, from a space in which no value is given."""
    block, limits = blank.ranges[place]
    centres = blank.start.theta[block.entries]
    if size < block.size:  # the user's one value serves all columns
        centres = centres[limits.varies if limits.varies.any() else slice(1)].mean(keepdims=True)
    return centres + np.log(belief.factor * max(limits.varies.sum(), 1) ** belief.growth)


def tuning_preset(likelihood: Likelihood, automatic: Kernel | None = None) -> Preset:
    """What a search adds to the evidence, given the template of any `automatic` kernel.

    With a kernel that the user gave, noisy numbers tell enough alone.
    """
    if automatic is None:
        return {} if likelihood.is_additive else DISCRETE
    is_joint = any(isinstance(leaf, Coregion) for leaf in automatic.leaves())  # it holds no medians
    if is_joint or not is_series(automatic):
        return AUTOMATIC
    first = next(k.variance for k in automatic.leaves() if isinstance(k.variance, float))
    noise = Belief(2.0, median=3 * first)  # the first is that of the short-term variation
    return {**AUTOMATIC, **about_values(automatic), "power": SERIES_POWER, "noise": noise}


def is_series(automatic: Kernel) -> bool:
    return any(isinstance(leaf, DampedTrend) for leaf in automatic.leaves())


def about_values(template: Kernel) -> dict[Role | str, Belief]:
    """A series' template holds the medians of its priors."""
    return {
        f"{owner}.{name}": Belief(SERIES_SDS.get(role, 2.0), median=median)
        for leaf, owner in zip(template.leaves(), template.leaf_names(), strict=True)
        for name, role in leaf.roles.items()
        if isinstance(median := getattr(leaf, name), float)
    }


def pooled(size: int, own: float, shared: float) -> Array:
    """The covariance of values that vary by `own` about a level that varies by `shared`."""
    return own**2 * np.eye(size) + shared**2
