"""Bayes' rule for a linear observation of a Gaussian.

The textbook formulas subtract covariances or add precisions, so they lose every digit when the
prior is vague or the noise tiny. These write x = mean + F z, with z standard normal, and update
z by orthogonal transformations, which keeps the result accurate and positive semidefinite.
That is the square-root form of the Kalman update (Bierman 1977).
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from .._data.checks import Array
from .._numerics.constants import EPSILON
from .cholesky import regression, root_of_factor, solve_rows, triangularise
from .covariance import (
    Covariance,
    Dense,
    Diagonal,
    Indices,
    LowRank,
    diagonal_plus_factor,
)


class Update(NamedTuple):
    mean: Array
    covariance: Covariance
    log_evidence: float


class Innovation(NamedTuple):
    """What was observed less what was expected, and the size of the terms in that difference."""

    residual: Array
    magnitude: Array

    def log_density(self, covariance: Covariance) -> float:
        """Its log density, provided that it can occur."""
        if covariance.off_support(self.residual[None], self.magnitude[None])[0]:
            raise ImpossibleError
        return float(covariance.log_density(self.residual[None])[0])


class ImpossibleError(ValueError):
    """An observation lies outside the support of its distribution."""


def condition(mean: Array, prior: Covariance, given: Indices, values: Array) -> Update:
    """The other coordinates, once those in `given` are seen exactly."""
    rest = np.delete(np.arange(prior.dim), given)
    innovation = Innovation(values - mean[given], np.abs(values) + np.abs(mean[given]))
    if isinstance(prior, Diagonal):
        return Update(mean[rest], prior.take(rest), innovation.log_density(prior.take(given)))
    if isinstance(prior, LowRank):
        # The given coordinates are noisy observations of the few latent factors.
        noise = Diagonal(prior.diagonal[given])
        shift, factor, evidence = _regress(
            prior.loadings[rest], prior.loadings[given], noise, innovation.residual
        )
        covariance = diagonal_plus_factor(prior.diagonal[rest], factor)
        return Update(mean[rest] + shift, covariance, evidence)
    factor, blur = prior.factor(), prior.blur()
    return _constrain(mean[rest], factor[rest], blur[rest], factor[given], blur[given], innovation)


def observe(
    mean: Array, prior: Covariance, y: Array, A: Array, b: Array, noise: Covariance
) -> Update:
    """x, once ``y = A x + b + noise`` is seen. A is a matrix, or the diagonal of one."""
    magnitude = np.abs(y) + np.abs(b) + apply(np.abs(A), np.abs(mean))
    innovation = Innovation(y - b - apply(A, mean), magnitude)
    if A.ndim == 1 and isinstance(prior, Diagonal) and isinstance(noise, Diagonal):
        total = A**2 * prior.variances + noise.variances
        gain = np.divide(A * prior.variances, total, out=np.zeros(len(A)), where=total > 0)
        kept = np.divide(noise.variances, total, out=np.ones(len(A)), where=total > 0)
        evidence = innovation.log_density(Diagonal(total))
        return Update(kept * mean + gain * (y - b), Diagonal(kept * prior.variances), evidence)
    factor = prior.factor()
    seen, blur = image(prior, A)
    if noise.rank == noise.dim:
        shift, factor, evidence = _regress(factor, seen, noise, innovation.residual)
        return Update(mean + shift, prior.with_factor(factor), evidence)
    # With the noise counted among the unknowns, the observation is exact.
    factor = np.pad(factor, [(0, 0), (0, noise.rank)])
    seen = np.hstack([seen, noise.factor()])
    return _constrain(mean, factor, prior.blur(), seen, blur + noise.blur(), innovation)


def image(covariance: Covariance, A: Array) -> tuple[Array, Array]:
    """A factor of the covariance of A x, and the blur of its rows."""
    factor = covariance.project(A) if A.ndim == 2 else A[:, None] * covariance.factor()
    return factor, apply(np.abs(A), covariance.blur())


def apply(A: Array, x: Array) -> Array:
    return A @ x if A.ndim == 2 else A * x


def _regress(
    factor: Array, seen: Array, noise: Covariance, residual: Array
) -> tuple[Array, Array, float]:
    """The mean and a factor of ``factor @ z`` given ``seen @ z + noise``, and the log evidence.

    This is least squares, with the prior on z as extra rows, so it is linear in the number of
    observations when their noise is diagonal.
    """
    rank = factor.shape[1]
    if rank == 0:
        return np.zeros(len(factor)), factor, float(noise.log_density(residual[None])[0])
    design = np.vstack([noise.whiten(seen.T).T, np.eye(rank)])
    target = np.concatenate([noise.whiten(residual[None])[0], np.zeros(rank)])
    # Heaviest rows first, with pivoting, keeps the light rows' information.
    rows = np.argsort(-np.abs(design).max(axis=1))
    reflectors, upper, columns = linalg.qr(design[rows], mode="raw", pivoting=True)
    rotated = lapack.dormqr("L", "T", *reflectors, target[rows, None], lwork=1)[0][:, 0]
    fitted, misfit = rotated[:rank], rotated[rank:]
    factor = solve_rows(upper.T, factor[:, columns])
    evidence = noise.log_peak - np.log(np.abs(upper.diagonal())).sum() - 0.5 * misfit @ misfit
    return factor @ fitted, factor, float(evidence)


def _constrain(
    mean: Array, factor: Array, blur: Array, seen: Array, seen_blur: Array, innovation: Innovation
) -> Update:
    """``mean + factor @ z``, once ``seen @ z`` is known exactly."""
    observed = Dense(root_of_factor(seen, seen_blur))
    evidence = innovation.log_density(observed)
    rank, order = observed.rank, observed.root.order
    free = slice(None) if order is None else order[:rank]  # The others only repeat these.
    lower = triangularise(np.vstack([seen[free], factor]))
    gain = regression(lower, rank)
    root = root_of_factor(lower[rank:, rank:], blur + np.abs(gain) @ seen_blur[free])
    if root.blur is not None:  # The support is no sharper than the mean that it passes through.
        root = root._replace(blur=root.blur + EPSILON * np.abs(gain) @ innovation.magnitude[free])
    return Update(mean + gain @ innovation.residual[free], Dense(root), evidence)
