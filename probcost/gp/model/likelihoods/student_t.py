"""Heavy-tailed noise: a Gaussian whose precision is scaled by a Gamma variable for each row."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.special import gammaln, logsumexp, ndtri, stdtrit

from ...._data.checks import Array
from ...._numerics.constants import SMALLEST
from .base import Cdf, Expectation, Observable, crossing, in_chunks
from .gaussian import GAUSSIAN

DEGREES = 4.0  # tails heavy enough to discount any outlier, yet with a finite variance

_NEIGHBOURS = 5  # whose median tells a peak of the function from an outlier
_SUSPECTS = 2000  # the most extreme rows that are looked into, which bounds the time
_SHAPE = DEGREES / 2
_LOG_PEAK = gammaln(_SHAPE + 0.5) - gammaln(_SHAPE) - 0.5 * np.log(np.pi * DEGREES)
_STEP, _HIGHEST, _DEPTH = 0.4, 3.2, 12.0  # of the trapezoid rule in the log of the scaling


class StudentT(Observable):
    """y = f + sqrt(noise) t, with t from Student's distribution."""

    name = "student_t"
    is_additive = needs_noise = True
    is_concave = False

    def guess(self, y: Array) -> Array:
        low, high = np.quantile(y, [0.15, 0.85])
        reach = high - low or np.inf
        return np.clip(y, low - reach, high + reach)[None]

    def second_guess(self, X: Array, y: Array) -> Array | None:
        """Extreme rows whose neighbours are extreme too may be a peak of the function."""
        tame = self.guess(y)[0]
        rows = np.flatnonzero(tame != y)
        points = X / np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1.0)
        if len(y) < _NEIGHBOURS or not len(rows):
            return None
        rows = rows[np.argsort(-np.abs(y - tame)[rows])[:_SUSPECTS]]
        near = KDTree(points, balanced_tree=False).query(points[rows], _NEIGHBOURS, eps=0.5)[1]
        low, middle, high = np.quantile(y[near], [0.25, 0.5, 0.75], axis=1)
        is_peak = (middle < tame.min()) | (middle > tame.max())
        is_like_them = np.abs(y[rows] - middle) <= 2 * (high - low)
        tame[rows] = np.where(is_peak & is_like_them, y[rows], middle)
        return tame if is_peak.sum() >= 2 else None

    def warning(self, y: Array) -> str:
        share = np.mean(y == np.median(y))
        if not DEGREES / (DEGREES + 1) <= share < 1:
            return ""
        return (
            f"{share:.0%} of y has one value, so the Student-t likelihood takes all the rest for "
            "outliers, and intervals may be far too narrow. Use another likelihood."
        )

    def expectation(self, y: Array, mean: Array, variance: Array, noise: Array) -> Expectation:
        """The scale mixture's bound. The expectation itself has negative precisions at outliers."""
        error = y - mean
        excess = (error**2 + variance) / (DEGREES * noise)
        value = (_LOG_PEAK - 0.5 * np.log(noise) - (_SHAPE + 0.5) * np.log1p(excess))[0]
        precision = (1 + 1 / DEGREES) / (noise * (1 + excess))
        return Expectation(value, precision * error, precision)

    def moments(self, mean: Array, variance: Array, noise: Array) -> tuple[Array, Array]:
        return mean, variance + noise * DEGREES / (DEGREES - 2)

    def log_density(self, y: Array, mean: Array, variance: Array, noise: Array) -> Array:
        def mixed(y: Array, mean: Array, variance: Array, noise: Array) -> Array:
            # A far outlier is explained by a scaling of about noise / error^2.
            far = 2 * np.log(np.abs(y - mean) + SMALLEST) - np.log(noise)
            scaling, log_weights = _scalings(_DEPTH + min(np.nan_to_num(far).max(initial=0), 600))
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

    def in_pymc(self, pm: Any, f: Any, noise: Any, y: Array) -> Any:
        return pm.StudentT("y", DEGREES, mu=f, sigma=noise**0.5, observed=y)


def _scalings(depth: float) -> tuple[Array, Array]:
    """Nodes down to exp(-depth), and their log weights under the Gamma distribution."""
    logs = np.arange(_HIGHEST, -depth, -_STEP)
    log_weights = _SHAPE * (logs - np.exp(logs))
    return np.exp(logs), log_weights - logsumexp(log_weights)
