"""What a fit says of some new rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._data.checks import Array
from ..._numerics.differences import STEP, jacobian
from ...gaussian import Gaussian
from ..inference.fit import Fit, Member
from ..inference.process import Process
from ..model.likelihoods.warped import Warped
from .predictive import Predictive
from .rows import Rows


class Query:
    """The user's rows, and whether the function is wanted there or noisy observations."""

    def __init__(self, fit: Fit, X: Array, latent: bool = False, y_var: Any = 0.0) -> None:
        self.fit, self.X, self.latent, self.y_var = fit, X, latent, y_var
        self._rows, self._weights = Rows.of(fit, X), fit.ensemble.weights
        self._likelihood = fit.latent_likelihood if latent else fit.predictive_likelihood

    def marginals(self) -> Predictive:
        members = (
            (*zip(*map(self._rows.predict, member.processes), strict=True), self._noise(member))
            for member in self.fit.members()
        )
        return Predictive.of(self._likelihood, self._weights, members)

    def mean(self) -> Array:
        if not self._likelihood.is_additive:
            return self.moments()[0]
        means = [self._rows.predict(each.processes[0], False)[0] for each in self.fit.members()]
        return means[0] if len(means) == 1 else self._weights @ np.array(means)

    def moments(self) -> tuple[Array, Array]:
        """The mean and the variance."""
        if len(self._weights) > 1:
            return self.marginals().moments()
        (member,) = self.fit.members()  # the same, in half the time for one row
        latent = self._rows.predict(member.processes[0])
        return self._likelihood.moments(*latent, self._noise(member))

    def log_density(self, y: Array) -> Array:
        return self.marginals().log_density(self.fit.likelihood.read(y, np.asarray(self.y_var)))

    def joint(self) -> tuple[Array, Array]:
        """The mean and the covariance."""
        joints = ((*self._rows.joint(process), noise) for process, noise in self._processes())
        each = (self._likelihood.joint_moments(*joint) for joint in joints)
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
        mean, covariance = self.joint()
        prior = self.fit.hyperparameters.kernel.diagonal(self._rows.X)
        slopes = np.exp(-2 * self.fit.hyperparameters.transform.log_slope(mean))
        return Gaussian.from_rounded(mean, covariance, prior * slopes + covariance.diagonal())

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Joint draws, of shape (rows, count)."""
        pairs = zip(rng.multinomial(count, self._weights), self._processes(), strict=True)
        draws = [self._draws(*member, share, rng) for share, member in pairs if share]
        return draws[0] if len(draws) == 1 else rng.permutation(np.hstack(draws), axis=1)

    def gradients(self) -> tuple[Array, Array]:
        """Of the mean and of the variance in X."""
        if self.fit.is_plain and self._rows.are_known:
            return self.fit.optimum.processes[0].gradients(self._rows.X)

        def moments(X: Array) -> Array:
            return np.array(Query(self.fit, X).moments())

        of_mean, of_variance = np.nan_to_num(
            jacobian(moments, self.X, STEP * self.fit.inputs.spreads)
        )
        return of_mean, of_variance

    def _draws(self, process: Process, noise: Array, count: int, rng: np.random.Generator) -> Array:
        draws = self._likelihood.draw(self._rows.sample(process, count, rng), noise[:, None], rng)
        if not isinstance(self._likelihood, Warped):
            return draws
        mean, variance = self._rows.predict(process)
        return self._likelihood.reshaped(draws, mean[:, None], variance[:, None], noise[:, None])

    def _noise(self, member: Member) -> Array:
        """Of the new rows, on the transformed scale."""
        if self.latent:
            return np.zeros(len(self.X))
        known, values = self.y_var, member.hyperparameters
        if not values.transform.is_identity and np.any(known):  # by the slope at each row's median
            median = values.transform.inverse(self._rows.predict(member.processes[0], False)[0])
            known = known * np.exp(2 * values.transform.log_slope(median))
        return values.noise.variance(self._rows.X) + known

    def _processes(self) -> Iterator[tuple[Process, Array]]:
        return ((member.processes[0], self._noise(member)) for member in self.fit.members())
