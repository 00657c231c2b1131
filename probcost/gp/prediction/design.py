"""Which rows to measure next: those that leave the least variance over all the candidates.

That is the integrated mean square error of Sacks et al. (1989), lowered a row at a time as by Cohn
(1996). The variance left by a measurement does not depend on its value.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas

from ..._data.checks import Array
from ..._numerics.constants import SMALLEST
from ..inference.fit import Fit
from .query import Query

_POOL = 2000  # the most candidates whose joint covariance is formed, unless more are asked for
_LEAST_NOISE = 1e-8  # of the largest variance; with less, rounding would pass for information


def most_informative(fits: Sequence[Fit], X: Array, count: int) -> NDArray[np.intp]:
    """The positions of `count` distinct rows of X, from the most useful down."""
    pool, weights = _pool(fits, X, max(_POOL, 2 * count))
    outputs = [_Doubt(fit, X[pool], weights) for fit in fits]
    chosen: list[int] = []
    for _ in range(count):
        gains = np.sum([output.gains() for output in outputs], axis=0)
        gains[chosen] = -np.inf
        chosen.append(int(gains.argmax()))
        for output in outputs:
            output.measure(chosen[-1])
    return pool[chosen]


class _Doubt:
    """The covariance of one output's function at some rows, in units of its spread."""

    def __init__(self, fit: Fit, X: Array, weights: Array) -> None:
        scales = np.sqrt(weights / _unit(fit))
        mean, covariance = Query(fit, X, latent=True).joint()
        self._noise = scales**2 * _noise(fit, X, mean, covariance.diagonal())
        self._covariance = np.asfortranarray(covariance * scales * scales[:, None])
        self._noise += _LEAST_NOISE * self._covariance.max() + SMALLEST

    def gains(self) -> Array:
        """By how much a measurement of each row would lower the sum of the variances."""
        squares = np.einsum("ij,ij->j", self._covariance, self._covariance)
        return squares / (np.maximum(self._covariance.diagonal(), 0) + self._noise)

    def measure(self, row: int) -> None:
        shared = self._covariance[:, row].copy()
        share = -1 / (max(shared[row], 0) + self._noise[row])
        blas.dger(share, shared, shared, a=self._covariance, overwrite_a=1)


def _unit(fit: Fit) -> float:
    return float(fit.data.residual.var()) or 1.0


def _noise(fit: Fit, X: Array, mean: Array, variance: Array) -> Array:
    """That of one measurement of the function. For counts it is that of their Gaussian site."""
    if fit.likelihood.is_additive:
        return np.maximum(Query(fit, X).moments()[1] - variance, 0)
    noise = np.full(len(X), fit.hyperparameters.noise.level + np.median(fit.data.y_var))
    expected = fit.predictive_likelihood.response(mean)
    sites = fit.likelihood.expectation(expected, mean[None], 0 * mean[None], noise)
    return 1 / (sites.precision[0] + SMALLEST)


def _pool(fits: Sequence[Fit], X: Array, size: int) -> tuple[NDArray[np.intp], Array]:
    """Rows drawn in proportion to their variance, and the number of rows that each stands for."""
    if len(X) <= size:
        return np.arange(len(X)), np.ones(len(X))
    doubts = np.sum([Query(fit, X, True).moments()[1] / _unit(fit) for fit in fits], axis=0)
    chances = (doubts + SMALLEST) / (doubts + SMALLEST).sum()
    pool = np.random.default_rng(0).choice(len(X), size, replace=False, p=chances)
    return pool, 1 / -np.expm1(-size * chances[pool])
