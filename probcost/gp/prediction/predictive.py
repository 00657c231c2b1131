"""The distribution of each of some rows: through the likelihood, and mixed over the ensemble."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp

from ..._data.checks import Array


@dataclass(frozen=True)
class Predictive:
    """A mixture for each row. Arrays have shape (members, rows), or broadcast to it.

    For classes, `means` and `variances` have a first axis for the latent functions as well.
    """

    likelihood: Any
    weights: Array
    means: Array  # of the latent function
    variances: Array
    noises: Array

    @classmethod
    def of(cls, likelihood: Any, weights: Array, members: Iterable[tuple]) -> Self:
        """From each member's means and variances, of shape (functions, rows), and its noise."""
        means, variances, noises = map(np.array, zip(*members, strict=True))
        if likelihood.is_categorical:
            means, variances = means.swapaxes(0, 1), variances.swapaxes(0, 1)
        else:
            means, variances = means[:, 0], variances[:, 0]
        return cls(likelihood, weights[:, None], means, variances, noises)

    def take(self, rows: Any) -> Self:
        weights = np.broadcast_to(self.weights, self.means.shape[-2:])
        parts = weights, self.means, self.variances, np.broadcast_to(self.noises, weights.shape)
        return type(self)(self.likelihood, *(part[..., rows] for part in parts))

    def latent_moments(self) -> tuple[Array, Array]:
        return mixed_moments(self.weights, self.means, self.variances)

    def moments(self) -> tuple[Array, Array]:
        """The mean and the variance of an observation."""
        return mixed_moments(self.weights, *self.likelihood.moments(*self._parts))

    def probabilities(self) -> Array:
        """Of the classes, with shape (rows, classes)."""
        each = map(self.likelihood.probabilities, *np.swapaxes([self.means, self.variances], 1, 2))
        mixed = (self.weights[..., None] * np.array(list(each))).sum(axis=0)
        return mixed / mixed.sum(axis=1, keepdims=True)

    def member_log_densities(self, y: Array) -> Array:
        return self.likelihood.log_density(y, *self._parts)

    def log_density(self, y: Array) -> Array:
        each = self.member_log_densities(y)
        return each[0] if len(each) == 1 else logsumexp(each, axis=0, b=self.weights)

    def cdf(self, y: Array) -> Array:
        return (self.weights * self.likelihood.cdf(y, *self._parts)).sum(axis=0)

    def mass(self, y: Array) -> Array:
        """The probability of exactly y."""
        return (self.weights * self.likelihood.mass(y, *self._parts)).sum(axis=0)

    def quantile(self, p: float) -> Array:
        return self.likelihood.quantile(p, lambda y, rows: self.take(rows).cdf(y), *self._parts)

    def interval(self, level: float) -> tuple[Array, Array]:
        return self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)

    @property
    def _parts(self) -> tuple[Array, Array, Array]:
        return self.means, self.variances, self.noises


def mixed_moments(weights: Array, means: Array, variances: Array) -> tuple[Array, Array]:
    """The mean and variance of a mixture whose members lie along the last axis but one."""
    if len(weights) == 1:
        return means[..., 0, :], variances[..., 0, :]
    mean = (weights * means).sum(axis=-2, keepdims=True)
    return mean[..., 0, :], (weights * (variances + (means - mean) ** 2)).sum(axis=-2)
