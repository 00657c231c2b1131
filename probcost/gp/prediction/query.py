"""What a fit says of some new rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._data.checks import Array
from ..._numerics.differences import STEP, jacobian
from ...gaussian import Gaussian
from ..inference.fit import Fit, Member
from ..inference.process import Process
from ..model.likelihoods import GAUSSIAN
from ..model.means import spread
from .predictive import Predictive


@dataclass(frozen=True)
class Query:
    """Some new rows, and whether the function is wanted there or observations with known noise."""

    fit: Fit
    X: Array
    latent: bool = False
    y_var: Any = 0.0

    def marginals(self) -> Predictive:
        members = (
            (*zip(*(each.predict(self.X) for each in member.processes), strict=True), noise)
            for member, noise in self._members()
        )
        return Predictive.of(self._likelihood, self._weights, members)

    def mean(self) -> Array:
        if not self._likelihood.is_additive:
            return self.moments()[0]
        means = [each.predict(self.X, variance=False)[0] for each, _ in self._processes()]
        return means[0] if len(means) == 1 else self._weights @ np.array(means)

    def moments(self) -> tuple[Array, Array]:
        """The mean and the variance."""
        return self.marginals().moments()

    def log_density(self, y: Array) -> Array:
        return self.marginals().log_density(self.fit.likelihood.read(y, np.asarray(self.y_var)))

    def joint(self) -> tuple[Array, Array]:
        """The mean and the covariance."""
        each = (self._likelihood.joint_moments(*f.joint(self.X), n) for f, n in self._processes())
        if len(self._weights) == 1:
            return next(each)
        means, within = [], np.zeros((len(self.X), len(self.X)))
        for weight, (mean, covariance) in zip(self._weights, each, strict=True):
            means.append(mean)
            within += weight * covariance
        centre = self._weights @ np.array(means)
        gaps = (np.array(means) - centre) * np.sqrt(self._weights)[:, None]
        return centre, within + gaps.T @ gaps

    def gaussian(self) -> Gaussian:
        prior = self.fit.hyperparameters.kernel.diagonal(self.X)
        return Gaussian.from_rounded(*self.joint(), prior)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Joint draws, of shape (rows, count)."""
        shares = rng.multinomial(count, self._weights)
        draws = [
            self._likelihood.draw(process.sample(self.X, share, rng), noise[:, None], rng)
            for share, (process, noise) in zip(shares, self._processes(), strict=True)
            if share
        ]
        return draws[0] if len(draws) == 1 else rng.permutation(np.hstack(draws), axis=1)

    def gradients(self, columns: np.ndarray) -> tuple[Array, Array]:
        """Of the mean and of the variance in X. They are 0 outside the mask `columns`."""
        if len(self._weights) == 1 and self._likelihood.is_additive:
            return next(self._processes())[0].gradients(self.X)
        steps = STEP * spread(self.fit.data.X) * columns
        of_mean, of_variance = jacobian(
            lambda X: np.array(replace(self, X=X).moments()), self.X, steps
        )
        return of_mean, of_variance

    @property
    def _likelihood(self) -> Any:
        return GAUSSIAN if self.latent else self.fit.predictive_likelihood

    @property
    def _weights(self) -> Array:
        return self.fit.ensemble.weights

    def _members(self) -> Iterator[tuple[Member, Array]]:
        """Each member, and the noise of the new rows under it."""
        for member in self.fit.members():
            noise = member.hyperparameters.noise.variance(self.X) + self.y_var
            yield member, 0 * noise if self.latent else noise

    def _processes(self) -> Iterator[tuple[Process, Array]]:
        return ((member.processes[0], noise) for member, noise in self._members())
