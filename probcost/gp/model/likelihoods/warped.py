"""New observations of a Gaussian fit, given Student-t tails and taken back through a transform."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ...._data.checks import Array
from ...._numerics.constants import SMALLEST
from ..transform import Transform
from .base import Cdf, in_chunks
from .gaussian import Normal

MOST_HEAVINESS = 0.4  # one over the degrees of freedom; from 0.5, errors would have no variance

_SCORES = np.arange(-6, 6.01, 0.25)  # even steps cope with the bends at the knots
_WEIGHTS = special.softmax(-0.5 * _SCORES**2)


class Tails(NamedTuple):
    """The distribution of a prediction's error over its Gaussian sd: `scale` times Student's t.

    Tails that narrow intervals were only seen to do so up to some variance of the function, their
    `reach`. Left-out rows lie beside others, and vouch for nothing in a wide gap.
    """

    scale: Any = 1.0
    degrees: Any = np.inf
    reach: float = np.inf

    @property
    def width(self) -> float:
        """Of the 95% interval, over that of a Gaussian."""
        return float(self.quantile(0.975) / special.ndtri(0.975))

    def allowed(self, variance: Array) -> Array:
        """The function's variance, raised so that the part beyond reach is not narrowed."""
        if self.reach == np.inf:
            return variance
        return variance + max(self.width**-2 - 1, 0) * np.maximum(variance - self.reach, 0)

    def with_fewer_degrees(self, rows: int, lost: float, heavier: float = 0.0) -> "Tails":
        """Allowing for a tuning that used up `lost` degrees of freedom, as in least squares."""
        freedom = np.clip(rows - lost, rows / 3, rows)
        heaviness = min(1 / self.degrees + 1 / freedom + heavier, MOST_HEAVINESS)
        scale = self.scale * (rows / freedom) ** 0.5
        return self._replace(scale=float(scale), degrees=float(1 / heaviness))

    @property
    def variance(self) -> float:
        return self.scale**2 / (1 - 2 / self.degrees)

    def cdf(self, e: Array) -> Array:
        return special.stdtr(self.degrees, e / self.scale)

    def quantile(self, p: Array | float) -> Array:
        return self.scale * special.stdtrit(self.degrees, p)

    def at_scores(self, scores: Array) -> Array:
        """The quantiles at the places of some standard normal values."""
        return -np.sign(scores) * self.quantile(special.ndtr(-np.abs(scores)))

    def log_density(self, e: Array) -> Array:
        degrees = np.minimum(self.degrees, 1e12)
        peak = -special.betaln(0.5, degrees / 2) - np.log(self.scale * degrees**0.5)
        return peak - (degrees + 1) * np.log(np.hypot(1, e / (self.scale * degrees**0.5)))


GAUSSIAN_TAILS = Tails()


@dataclass(frozen=True)
class Warped(Normal):
    """y = transform^-1(mean + sd e), where e has the `tails` and the sd takes in the noise."""

    transform: Transform
    tails: Tails

    @property
    def is_additive(self) -> bool:  # type: ignore[override]
        return self.transform.is_identity

    def moments(self, mean: Array, variance: Array, noise: Array) -> tuple[Array, Array]:
        """The process was fitted to any piled values as they are, so its moments allow for them.

        Cutting its distribution off at a pile would push the mean away from the pile once more.
        """
        transform, variance = self.transform.without_piles, self.tails.allowed(variance)

        def both(mean: Array, std: Array) -> Array:
            y = transform.inverse(mean + std * self._nodes)
            center = y[:, [len(_SCORES) // 2]]
            first = (y - center) @ _WEIGHTS
            second = np.maximum((y - center) ** 2 @ _WEIGHTS - first**2, 0)
            return center[:, 0] + first + 1j * second

        if transform.is_identity:
            total = (variance + noise) * self.tails.variance
        else:
            result = in_chunks(both, mean, np.sqrt(variance + noise))
            mean, total = result.real, result.imag
        return np.minimum(np.maximum(mean, self.transform.floor), self.transform.ceiling), total

    def joint_moments(self, mean: Array, covariance: Array, noise: Array) -> tuple[Array, Array]:
        """The marginal moments, with the correlations that the rows have before the transform."""
        variance = covariance.diagonal() + noise
        mean, total = self.moments(mean, covariance.diagonal(), noise)
        slopes = np.sqrt(total / np.maximum(variance, SMALLEST))
        covariance *= np.outer(slopes, slopes)
        np.fill_diagonal(covariance, total)
        return mean, covariance

    def log_density(self, y: Array, mean: Array, variance: Array, noise: Array) -> Array:
        errors, std = self._errors(y, mean, variance, noise)
        return self.tails.log_density(errors) - np.log(std) + self.transform.log_slope(y)

    def cdf(self, y: Array, mean: Array, variance: Array, noise: Array) -> Array:
        inside = self.tails.cdf(self._errors(y, mean, variance, noise)[0])
        floor = self.transform.floor
        is_below = (y < floor) | ((y == floor) & (floor < self.transform.knots[0]))
        return np.where(is_below, 0.0, np.where(y >= self.transform.ceiling, 1.0, inside))

    def mass(self, y: Array, mean: Array, variance: Array, noise: Array) -> Array:
        below = self.tails.cdf(self._errors(y, mean, variance, noise)[0])
        at_floor = (y == self.transform.floor) & (y == self.transform.knots[0])
        return at_floor * below + (y == self.transform.ceiling) * (1 - below)

    def quantile(self, p: float, cdf: Cdf, mean: Array, variance: Array, noise: Array) -> Array:
        z = mean + self.tails.quantile(p) * self._std(variance, noise)
        return self._crossing(p, cdf, self.transform.inverse(z))

    def reshaped(self, draws: Array, mean: Array, variance: Array, noise: Array) -> Array:
        """Draws of y from Gaussian ones with these moments, whose dependence they keep."""
        std = np.maximum(np.sqrt(variance + noise), SMALLEST)
        scores = np.clip((draws - mean) / std, -8, 8)  # where the sd is 0, rounding could be vast
        errors = self._std(variance, noise) * self.tails.at_scores(scores)
        return self.transform.inverse(mean + errors)

    def _std(self, variance: Array, noise: Array) -> Array:
        return np.sqrt(self.tails.allowed(variance) + noise)

    def _errors(self, y: Array, mean: Array, variance: Array, noise: Array) -> tuple[Array, Array]:
        std = np.maximum(self._std(variance, noise), SMALLEST)
        with np.errstate(over="ignore"):  # a miss where there is no doubt has density 0
            return (self.transform(y) - mean) / std, std

    @cached_property
    def _nodes(self) -> Array:
        return self.tails.at_scores(_SCORES)
