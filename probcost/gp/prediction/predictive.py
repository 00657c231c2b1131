"""What a fit predicts of new observations: through its likelihood, and mixed over its members."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from ..._data.checks import Array
from ...gaussian import Gaussian
from ..inference.fit import Fit
from ..model.likelihoods import GAUSSIAN, Observable

_STEP = 1e-5  # in the mean and the variance of a log rate


@dataclass(frozen=True)
class Predictive:
    """Each row's distribution. Arrays have shape (members, rows), or broadcast to it."""

    likelihood: Observable
    weights: Array
    means: Array  # of the function
    variances: Array
    noises: Array

    def moments(self) -> tuple[Array, Array]:
        """The mean and the variance."""
        return mixed_moments(self.weights, *self.likelihood.moments(*self._parts))

    def log_density(self, y: Array) -> Array:
        each = self.likelihood.log_density(y, *self._parts)
        return each[0] if len(each) == 1 else logsumexp(each, axis=0, b=self.weights)

    def cdf(self, y: Array, rows: Any = slice(None)) -> Array:
        parts = np.broadcast_arrays(self.weights, *self._parts)
        weights, *others = (part[:, rows] for part in parts)
        return (weights * self.likelihood.cdf(y, *others)).sum(axis=0)

    def mass(self, y: Array) -> Array:
        """The probability of exactly y, which is 0 but for counts."""
        return (self.weights * self.likelihood.mass(y, *self._parts)).sum(axis=0)

    def interval(self, level: float) -> tuple[Array, Array]:
        tails = (1 - level) / 2, (1 + level) / 2
        lower, upper = (self.likelihood.quantile(p, self.cdf, *self._parts) for p in tails)
        return lower, upper

    @property
    def _parts(self) -> tuple[Array, Array, Array]:
        return self.means, self.variances, self.noises


@dataclass(frozen=True)
class Query:
    """Some new rows, and whether the function is wanted there or observations with known noise."""

    fit: Fit
    X: Array
    latent: bool = False
    y_var: Any = 0.0

    def mean(self) -> Array:
        if self._likelihood.has_noise:  # which only adds, so the costly variances are not needed
            means = [m.models[0].predict(self.X, variance=False)[0] for m in self.fit.members()]
            return means[0] if len(means) == 1 else self.fit.weights @ np.array(means)
        return self.moments()[0]

    def moments(self) -> tuple[Array, Array]:
        """The mean and the variance."""
        if self.fit.average is not None:
            return self.marginals().moments()
        return self._likelihood.moments(*self.fit.models[0].predict(self.X), self._noise(self.fit))

    def marginals(self) -> Predictive:
        each = [(*model.predict(self.X), noise) for model, noise in self._members()]
        parts = (np.array(part) for part in zip(*each, strict=True))
        return Predictive(self._likelihood, self.fit.weights[:, None], *parts)

    def joint(self) -> tuple[Array, Array]:
        """The mean and the covariance."""
        each = (self._likelihood.joint_moments(*m.joint(self.X), n) for m, n in self._members())
        if self.fit.average is None:
            return next(each)
        means, within = [], np.zeros((len(self.X), len(self.X)))
        for weight, (mean, covariance) in zip(self.fit.weights, each, strict=True):
            means.append(mean)
            within += weight * covariance
        centre = self.fit.weights @ np.array(means)
        gaps = (np.array(means) - centre) * np.sqrt(self.fit.weights)[:, None]
        return centre, within + gaps.T @ gaps

    def gaussian(self) -> Gaussian:
        mean, covariance = self.joint()
        return Gaussian.from_rounded(
            mean, covariance, self.fit.hyperparameters.kernel.diagonal(self.X)
        )

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Joint draws, of shape (rows, count)."""
        counts = [count] if self.fit.average is None else rng.multinomial(count, self.fit.weights)
        draws = [
            self._likelihood.draw(model.sample(self.X, share, rng), noise[:, None], rng)
            for share, (model, noise) in zip(counts, self._members(), strict=True)
            if share
        ]
        return draws[0] if len(draws) == 1 else rng.permutation(np.hstack(draws), axis=1)

    def gradients(self) -> tuple[Array, Array]:
        """Of the mean and of the variance, in X."""
        if self.fit.average is None and self._likelihood.has_noise:
            return self.fit.models[0].gradients(self.X)
        means, slopes = [], []
        for model, noise in self._members():
            latent = np.array(model.predict(self.X))
            means.append(self._likelihood.moments(*latent, noise)[0])
            slopes.append(self._through_likelihood(latent, model.gradients(self.X), noise))
        weights, (d_means, d_variances) = self.fit.weights, np.swapaxes(slopes, 0, 1)
        gaps = (np.array(means) - weights @ np.array(means))[..., None]
        return np.tensordot(weights, d_means, 1), np.tensordot(
            weights, d_variances + 2 * gaps * d_means, 1
        )

    def _through_likelihood(self, latent: Array, gradients: tuple, noise: Array) -> Any:
        """The gradients of an observation's moments, from those of the function's."""
        if self._likelihood.has_noise:
            return gradients
        result = np.zeros((2, *self.X.shape))
        for step, gradient in zip(_STEP * np.eye(2)[..., None], gradients, strict=True):
            ends = latent + step, np.maximum(latent - step, [[-np.inf], [0.0]])
            rise = np.subtract(*(self._likelihood.moments(*end, noise) for end in ends))
            result += (rise / np.subtract(*ends).sum(axis=0))[..., None] * gradient
        return result

    @property
    def _likelihood(self) -> Any:
        return GAUSSIAN if self.latent else self.fit.observer

    def _members(self) -> Iterator[tuple[Any, Array]]:
        """Each member's model, and the noise of the new rows under it."""
        for member in self.fit.members():
            yield member.models[0], np.full(len(self.X), self._noise(member))

    def _noise(self, member: Fit) -> Any:
        return 0.0 if self.latent else member.hyperparameters.noise + self.y_var


def left_out(fit: Fit) -> Predictive:
    """Each of the user's rows, predicted from the others."""
    likelihood = fit.observer
    each = [member.left_out() for member in fit.members()]
    parts = [np.array(part)[:, 0] for part in zip(*each, strict=True)]
    weights = fit.weights[:, None]
    if fit.average is not None:  # a row's own say in the hyperparameters is taken back
        densities = np.nan_to_num(likelihood.log_density(fit.y, *parts), neginf=-1e300)
        weights = softmax(np.log(weights) - densities, axis=0)[:, fit.stands_for]
    return Predictive(likelihood, weights, *(part[:, fit.stands_for] for part in parts))


def mixed_moments(weights: Array, means: Array, variances: Array) -> tuple[Array, Array]:
    """The mean and variance of a mixture whose members lie along the first axis."""
    if len(means) == 1:
        return means[0], variances[0]
    mean = (weights * means).sum(axis=0)
    return mean, (weights * (variances + (means - mean) ** 2)).sum(axis=0)
