"""Heavy-tailed noise: a Gaussian whose precision is scaled by a Gamma variable for each row."""

import numpy as np
from scipy.special import gammaln, logsumexp, ndtri, stdtrit

from ..._checks import Array
from .base import TINY, Cdf, Expectation, Observable, crossing, in_chunks
from .gaussian import GAUSSIAN

DEGREES = 4.0  # tails heavy enough to discount any outlier, yet with a finite variance

_SHAPE = DEGREES / 2
_LOG_PEAK = gammaln(_SHAPE + 0.5) - gammaln(_SHAPE) - 0.5 * np.log(np.pi * DEGREES)
_STEP, _HIGHEST, _DEPTH = 0.4, 3.2, 12.0  # of the trapezoid rule in the log of the scaling


class StudentT(Observable):
    """y = f + sqrt(noise) t, with t from Student's distribution."""

    name = "student_t"
    has_noise = True

    def guess(self, y: Array) -> Array:
        low, high = np.quantile(y, [0.15, 0.85])
        reach = high - low or np.inf
        return np.clip(y, low - reach, high + reach)[None]

    def expectation(self, y: Array, mean: Array, variance: Array, noise: Array) -> Expectation:
        """The scale mixture's bound. The expectation itself has negative precisions at outliers."""
        error = y - mean
        excess = (error**2 + variance) / (DEGREES * noise)
        value = (_LOG_PEAK - 0.5 * np.log(noise) - (_SHAPE + 0.5) * np.log1p(excess)).sum()
        precision = (1 + 1 / DEGREES) / (noise * (1 + excess))
        return Expectation(value, precision * error, precision)

    def moments(self, mean: Array, variance: Array, noise: Array) -> tuple[Array, Array]:
        return mean, variance + noise * DEGREES / (DEGREES - 2)

    def log_density(self, y: Array, mean: Array, variance: Array, noise: Array) -> Array:
        def mixed(y: Array, mean: Array, variance: Array, noise: Array) -> Array:
            # A far outlier is explained by a scaling of about noise / error^2.
            far = 2 * np.log(np.abs(y - mean) + TINY) - np.log(noise)
            scaling, log_weights = _scalings(_DEPTH + np.clip(far.max(), 0, 600))
            terms = GAUSSIAN.log_density(y, mean, variance, noise / scaling)
            return logsumexp(terms + log_weights, axis=1)

        return in_chunks(mixed, y, mean, variance, noise)

    def cdf(self, y: Array, mean: Array, variance: Array, noise: Array) -> Array:
        scaling, log_weights = _scalings(_DEPTH)

        def mixed(y: Array, mean: Array, variance: Array, noise: Array) -> Array:
            return GAUSSIAN.cdf(y, mean, variance, noise / scaling) @ np.exp(log_weights)

        return in_chunks(mixed, y, mean, variance, noise)

    def quantile(self, p: float, cdf: Cdf, mean: Array, variance: Array, noise: Array) -> Array:
        tail = min(p, 1 - p) / 2
        reach = -ndtri(tail) * np.sqrt(variance) - stdtrit(DEGREES, tail) * np.sqrt(noise)
        return crossing(p, cdf, (mean - reach).min(axis=0), (mean + reach).max(axis=0))

    def draw(self, f: Array, noise: Array, rng: np.random.Generator) -> Array:
        return f + np.sqrt(noise) * rng.standard_t(DEGREES, f.shape)


def _scalings(depth: float) -> tuple[Array, Array]:
    """Nodes down to exp(-depth), and their log weights under the Gamma distribution."""
    logs = np.arange(_HIGHEST, -depth, -_STEP)
    log_weights = _SHAPE * (logs - np.exp(logs))
    return np.exp(logs), log_weights - logsumexp(log_weights)
