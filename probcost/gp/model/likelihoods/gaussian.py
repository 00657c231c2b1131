"""Gaussian noise, for which everything has a closed form."""

import numpy as np
from scipy.special import ndtr, ndtri

from ...._data.checks import Array
from ...._numerics.constants import LOG_2PI, SMALLEST
from .base import Cdf, Expectation, Observable, crossing


class Normal(Observable):
    """y ~ N(f, noise)."""

    name = "gaussian"
    has_noise = True

    def guess(self, y: Array) -> Array:
        return y[None].copy()

    def expectation(self, y: Array, mean: Array, variance: Array, noise: Array) -> Expectation:
        value = -0.5 * (((y - mean) ** 2 + variance) / noise + np.log(noise) + LOG_2PI)[0]
        return Expectation(value, (y - mean) / noise, np.ones_like(mean) / noise)

    def log_density(self, y: Array, mean: Array, variance: Array, noise: Array) -> Array:
        std = np.maximum(np.sqrt(variance + noise), SMALLEST)
        with np.errstate(over="ignore"):  # a miss where there is no doubt has density 0
            return -0.5 * (((y - mean) / std) ** 2 + LOG_2PI) - np.log(std)

    def cdf(self, y: Array, mean: Array, variance: Array, noise: Array) -> Array:
        with np.errstate(over="ignore"):
            return ndtr((y - mean) / np.maximum(np.sqrt(variance + noise), SMALLEST))

    def quantile(self, p: float, cdf: Cdf, mean: Array, variance: Array, noise: Array) -> Array:
        each = mean + ndtri(p) * np.sqrt(variance + noise)
        return each[0] if len(each) == 1 else crossing(p, cdf, each.min(axis=0), each.max(axis=0))

    def draw(self, f: Array, noise: Array, rng: np.random.Generator) -> Array:
        return f + np.sqrt(noise) * rng.normal(size=f.shape)


GAUSSIAN = Normal()
