"""Uncertain hyperparameters at the cost of about one prediction, by the delta method.

Near its mode, theta moves the predictive mean along the mean's gradient. So a Gaussian posterior on
theta adds a term of low rank to the function's covariance (Kass and Steffey 1989).
"""

from functools import cached_property

import numpy as np

from ..._data.checks import Array
from ..._util.chunks import row_chunks
from ...kernels.pairs import Grid, Points, TimesRight
from ..model.means import Mean
from ..solvers.base import Noise, residual_weights
from ..solvers.exact import ExactPosterior

_STRIP_PAIRS = 2**16  # evaluated at once, so that the pullback's arrays stay in the cache


class Linearisation:
    """The gradient in theta of a posterior's mean, times a `root` of theta's covariance."""

    def __init__(self, posterior: ExactPosterior, mean: Mean, noise: Noise, root: Array) -> None:
        self._posterior, self._mean, self._noise = posterior, mean, noise
        # With a row for the noise even if that is fixed, as the solvers' derivatives have.
        self._root = np.zeros((len(posterior.kernel.tuned_values()) + 1, root.shape[1]))
        self._root[: len(root)] = root
        self._alpha = posterior.solved @ residual_weights(posterior.gram)

    def __call__(self, X: Array) -> Array:
        """Of shape (rows, rank): dk alpha, less the kriging of dC alpha at X."""
        solved, coefficients = self._kriging
        products, kriged = self._products(X, solved)
        return products @ self._root[:-1] - kriged - self._mean.basis(X) @ coefficients

    @cached_property
    def _kriging(self) -> tuple[Array, Array]:
        """The weights and the mean's coefficients, were the columns of dC alpha observations."""
        posterior = self._posterior
        products = self._products(posterior.X, posterior.solved)[0].T
        changes = self._noise.complete(products, self._noise.jacobian * self._alpha).T @ self._root
        basis = posterior.solved[:, :-1]
        coefficients = np.linalg.solve(posterior.gram[:-1, :-1], basis.T @ changes)
        return posterior.solve(changes) - basis @ coefficients, coefficients

    def _products(self, X: Array, weights: Array) -> tuple[Array, Array]:
        """Each of the kernel's derivatives times alpha, and the kernel itself times `weights`."""
        training, kernel = self._posterior.points, self._posterior.kernel
        products, kriged = (
            np.empty((len(X), len(self._root) - 1)),
            np.empty((len(X), weights.shape[1])),
        )
        for rows in row_chunks(len(X), len(training), max(_STRIP_PAIRS, 32 * len(training))):
            pairs = Grid(Points(X[rows], training.origin), training)
            values, pullback = kernel.evaluate(pairs)
            derivatives = pullback(None, TimesRight(pairs, self._alpha))
            products[rows] = np.reshape(derivatives, (-1, pairs.shape[0])).T
            kriged[rows] = np.broadcast_to(values, pairs.shape) @ weights
        return products, kriged
