"""Gaussian noise, for which everything has a closed form."""

from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from ...._data.checks import Array
from ...._numerics.constants import LOG_2PI, SMALLEST
from .base import Cdf, Expectation, Observable


class Normal(Observable):
    """y ~ N(f, noise)."""

    name = "gaussian"
    is_conjugate = is_additive = True

    def guess(self, y: Array) -> Array:
        return y[None].copy()

    def expectation(self, y: Array, mean: Array, variance: Array, noise: Array) -> Expectation:
        value = -0.5 * (((y - mean) ** 2 + variance) / noise + np.log(noise) + LOG_2PI)[0]
        return Expectation(value, (y - mean) / noise, np.ones_like(mean) / noise)

    def null_evidence(self, y: Array, y_var: Array) -> float:
        return -0.5 * len(y) * (1 + LOG_2PI + np.log(max(y.var(), SMALLEST)))

    def log_density(self, y: Array, mean: Array, variance: Array, noise: Array) -> Array:
        std = np.maximum(np.sqrt(variance + noise), SMALLEST)
        with np.errstate(over="ignore"):  # a miss where there is no doubt has density 0
            return -0.5 * (((y - mean) / std) ** 2 + LOG_2PI) - np.log(std)

    def cdf(self, y: Array, mean: Array, variance: Array, noise: Array) -> Array:
        with np.errstate(over="ignore"):
            return ndtr((y - mean) / np.maximum(np.sqrt(variance + noise), SMALLEST))

    def quantile(self, p: float, cdf: Cdf, mean: Array, variance: Array, noise: Array) -> Array:
        return self._crossing(p, cdf, mean + ndtri(p) * np.sqrt(variance + noise))

    def draw(self, f: Array, noise: Array, rng: np.random.Generator) -> Array:
        return f + np.sqrt(noise) * rng.normal(size=f.shape)

    def in_pymc(self, pm: Any, f: Any, noise: Any, y: Array) -> Any:
        return pm.Normal("y", f, noise**0.5, observed=y)


GAUSSIAN = Normal()
