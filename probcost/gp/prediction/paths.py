"""Posterior draws that are functions, by pathwise conditioning (Wilson et al. 2020).

A draw from the prior, plus the kriging of what it misses at the training rows, is a draw from the
posterior. That is Matheron's rule.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..._data.checks import Array
from ..._util.chunks import row_chunks
from ...kernels.random_features import PriorDraws
from ..inference.process import Process
from ..solvers.base import Posterior
from ..solvers.exact import ExactPosterior, exactly

WAVES = 512  # random frequencies, which make a variance wrong by a few percent
# Draws that share their waves. More draws get new ones, so that error averages out like their own.
_GROUP = 256
_CHUNK = 2**15  # rows times waves at once, which then stay in the cache


class Paths:
    """Draws of one latent function, given the rows `X` and the `targets` that its solver saw."""

    def __init__(
        self,
        process: Process,
        X: Array,
        targets: Array,
        count: int,
        rng: np.random.Generator,
        waves: int = WAVES,
    ) -> None:
        posterior, self._process, self._waves = process.posterior, process, waves
        root = np.linalg.cholesky(process.mean_covariance)
        self._coefficients = root @ rng.normal(size=(len(root), count)) - process.weights[:-1, None]
        self._groups = []
        for group in row_chunks(count, size=_GROUP):
            missed = targets[:, -1:] - targets[:, :-1] @ self._coefficients[:, group]
            missed -= np.sqrt(posterior.noise)[:, None] * rng.normal(size=missed.shape)
            prior = PriorDraws(posterior.kernel, X, missed.shape[1], waves, rng)
            self._subtract(prior, X, missed)
            self._groups.append((group, prior, _kriging(posterior, X, missed)))
        rank = process.linearisation(X[:1]).shape[1] if process.linearisation else 0
        self._normals = rng.normal(size=(rank, count))

    def __call__(self, X: Array) -> Array:
        """Of shape (rows, count)."""
        mean, linearisation = self._process.mean, self._process.linearisation
        draws = mean.offset(X)[:, None] + mean.basis(X) @ self._coefficients
        if linearisation:
            draws += linearisation(X) @ self._normals
        for group, prior, kriging in self._groups:
            draws[:, group] += kriging(X)
            for rows in row_chunks(len(X), self._waves, _CHUNK):
                draws[rows, group] += prior(X[rows])
        return draws

    def _subtract(self, prior: PriorDraws, X: Array, values: Array) -> None:
        for rows in row_chunks(len(X), self._waves, _CHUNK):
            values[rows] -= prior(X[rows])


def _kriging(posterior: Posterior, X: Array, values: Array) -> Callable[[Array], Array]:
    """From new rows to the posterior means, had each column of `values` been observed."""
    # The other solvers regress the last column on the rest, which takes more rows than columns.
    if isinstance(posterior, ExactPosterior) or len(X) <= _GROUP:
        exact = exactly(posterior, X, values[:, :1])
        return partial(_weighted, exact, exact.solve(values))
    plan = posterior.plan.with_targets(values)
    return partial(_means, plan.replayed(posterior.kernel, posterior.noise, posterior.choices()))


def _weighted(exact: ExactPosterior, weights: Array, X: Array) -> Array:
    chunks = row_chunks(len(X), len(weights), max(_CHUNK, 256 * len(weights)))
    return np.vstack([exact.kernel.matrix(X[rows], exact.points) @ weights for rows in chunks])


def _means(posterior: Posterior, X: Array) -> Array:
    return posterior.predict(X, False)[0]
