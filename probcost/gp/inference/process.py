"""One latent function given Gaussian data: a solver's posterior joined with the mean."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..._data.checks import Array
from ..model.means import Mean
from ..solvers.base import Posterior, check_joint, residual_weights, with_products
from ..solvers.parts import Part


@dataclass(frozen=True)
class Process:
    """A Gaussian process given its data. An estimated mean's uncertainty is in every prediction.

    That is universal kriging: section 2.7 of Rasmussen and Williams (2006), with a flat prior.
    """

    mean: Mean
    posterior: Posterior
    # For uncertain hyperparameters: from rows to a factor of the covariance that those add.
    linearisation: Callable[[Array], Array] | None = None

    @cached_property
    def weights(self) -> Array:
        return residual_weights(self.posterior.gram)

    @cached_property
    def mean_covariance(self) -> Array:
        """The covariance of the mean's coefficients."""
        return np.linalg.inv(self.posterior.gram[:-1, :-1])

    @cached_property
    def _mean_root(self) -> Array:
        return np.linalg.cholesky(self.mean_covariance)

    @property
    def fitted_mean(self) -> object:
        return self.mean.report(-self.weights[:-1])

    def predict(self, X: Array, variance: bool = True) -> tuple[Array, Array]:
        """The latent mean and variance. Unless asked for, the variance is empty."""
        mean, variances, unexplained = self._condition(X, variance)
        if variances is None:
            return mean, np.empty(0)
        if self.linearisation:
            loadings = self.linearisation(X)
            variances += np.vecdot(loadings, loadings)
        return mean, self._widened(variances, unexplained)

    def predict_part(self, X: Array, part: Part, with_mean: bool) -> tuple[Array, Array]:
        """The mean and variance of one part of the function, with the prior mean or without."""
        means, variances = self.posterior.predict_part(X, part)
        assert variances is not None
        if with_mean:
            mean, unexplained = self._with_prior_mean(X, means)
        else:
            mean, unexplained = means @ self.weights, -means[:, :-1]
        return mean, self._widened(variances, unexplained)

    def joint(self, X: Array) -> tuple[Array, Array]:
        """The latent mean and covariance."""
        check_joint(len(X))
        means, covariance = self.posterior.joint(X)
        mean, unexplained = self._with_prior_mean(X, means)
        covariance = with_products(covariance, self._loadings(X, unexplained).T, 1.0)
        np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), 0.0))
        return mean, covariance

    def sample(self, X: Array, count: int, rng: np.random.Generator) -> Array:
        """Joint draws of the function, of shape (rows, count)."""
        mean, _, unexplained = self._condition(X, False)
        draws = self.posterior.draw(X, count, rng) + mean[:, None]
        loadings = self._loadings(X, unexplained)
        return draws + loadings @ rng.normal(size=(loadings.shape[1], count))

    def gradients(self, X: Array) -> tuple[Array, Array]:
        """Gradients of the mean and of the variance in X."""
        pull = 2 * self._condition(X, False)[2] @ self.mean_covariance
        of_offset, of_basis = self.mean.gradients(X)
        through_means = np.column_stack([-pull, np.zeros(len(X))])
        of_mean, of_variance = self.posterior.gradients(X, self.weights, through_means)
        return of_mean + of_offset - self.weights[:-1] @ of_basis, of_variance + pull @ of_basis

    def left_out(self, rows: Any) -> tuple[Array, Array]:
        """Each row's error and latent variance given the others, the mean estimated anew.

        The formula is that of Dubrule (1983).
        """
        solved, diagonal = self.posterior.solved_at(rows)
        basis = solved[:, :-1]
        precision = diagonal - np.einsum("ij,ij->i", basis @ self.mean_covariance, basis)
        # A row that alone determines part of the mean cannot be predicted without itself.
        known = precision > 1e-12 * diagonal
        error = np.divide(
            solved @ self.weights, precision, np.full_like(precision, np.nan), where=known
        )
        variance = np.divide(1, precision, np.full_like(precision, np.inf), where=known)
        return error, np.maximum(variance - self.posterior.noise[rows], 0.0)

    def _widened(self, variances: Array, unexplained: Array) -> Array:
        """With the variance that estimating the mean adds."""
        variances += np.vecdot(unexplained @ self.mean_covariance, unexplained)
        return np.maximum(variances, 0.0)

    def _loadings(self, X: Array, unexplained: Array) -> Array:
        """A factor of the covariance that estimating the mean and the hyperparameters adds."""
        loadings = unexplained @ self._mean_root
        return np.hstack([loadings, self.linearisation(X)]) if self.linearisation else loadings

    def _condition(self, X: Array, variance: bool) -> tuple[Array, Array | None, Array]:
        """The mean, the variance were the prior mean known, and the basis left unexplained."""
        means, variances = self.posterior.predict(X, variance)
        mean, unexplained = self._with_prior_mean(X, means)
        return mean, variances, unexplained

    def _with_prior_mean(self, X: Array, means: Array) -> tuple[Array, Array]:
        """From the conditional means of the targets, the mean and the basis left unexplained."""
        basis = self.mean.basis(X)
        unexplained = basis - means[:, :-1]
        mean = self.mean.offset(X) + (means[:, -1] - unexplained @ self.weights[:-1])
        return mean, unexplained
