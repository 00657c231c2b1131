"""The collapsed variational bound (Titsias 2009), from one pass over the rows.

With D the diagonal matrix of noise, it is log N(y; 0, Q + D) - trace(D^-1 (K - Q)) / 2. All that it
needs of the rows are sums, the largest of which is A = Phi D^-1 Phi'. The features' coefficients
then have posterior precision B = I + A.
"""

from functools import cached_property, reduce
from operator import add
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky

from ...._data.checks import Array
from ....kernels import Kernel
from ..base import NOT_POSITIVE_DEFINITE, Evidence, residual_weights
from ..workers import Shared
from .basis import Basis, Resolution, beyond_jitter, column_squares, inverse_of_lower


class Rows(NamedTuple):
    X: Array
    targets: Array


class Sums(NamedTuple):
    """What the bound needs of some rows, with T their targets."""

    precision: Array  # A
    projected: Array  # Phi D^-1 T
    squares: Array  # T' D^-1 T
    trace: float
    missed: list[Array]  # each row's term of the trace less the jitter's part, in pieces

    def joined(self, other: "Sums") -> "Sums":
        return Sums._make(map(add, self, other))

    @classmethod
    def of(cls, features: Array, prior: Array, targets: Array, noise: Array) -> "Sums":
        """For one chunk. It overwrites the features."""
        scale, prior = noise**-0.5, prior / noise
        features *= scale
        targets, residual = targets * scale[:, None], prior - column_squares(features)
        products = features @ features.T, features @ targets, targets.T @ targets
        return cls(*products, float(residual.sum()), [beyond_jitter(residual, prior)])

    @classmethod
    def over(cls, rows: Shared[Rows], basis: Basis, noise: Array) -> "Sums":
        return reduce(cls.joined, rows.map(_chunk_sums, basis.chunks(len(noise)), basis, noise))


def _chunk_sums(rows: Rows, chunk: slice, basis: Basis, noise: Array) -> Sums:
    X = rows.X[chunk]
    return Sums.of(basis.features(X), basis.kernel.diagonal(X), rows.targets[chunk], noise[chunk])


class Bound:
    """The bound for some points and hyperparameters, and the coefficients' posterior."""

    def __init__(self, basis: Basis, noise: Array, sums: Sums) -> None:
        self.basis, self.noise, self.sums = basis, noise, sums
        self._factor = cholesky(sums.precision + np.eye(len(basis)), lower=True, check_finite=False)
        self.coefficients = cho_solve((self._factor, True), sums.projected, check_finite=False)
        self.gram = sums.squares - sums.projected.T @ self.coefficients
        self.weights = residual_weights(self.gram)
        misfit = max(float(self.weights @ self.gram @ self.weights), 0.0)
        log_determinant = np.log(noise).sum() + 2 * np.log(self._factor.diagonal()).sum()
        self.evidence = Evidence.of_gaussian(len(noise), log_determinant, misfit)
        # The trace does not change with the overall scale, so it is no part of the misfit.
        self.evidence.value -= sums.trace / 2
        if not np.isfinite(self.evidence.value):
            raise np.linalg.LinAlgError(NOT_POSITIVE_DEFINITE)

    @classmethod
    def of(cls, rows: Shared[Rows], kernel: Kernel, Z: Array, noise: Array) -> "Bound":
        basis = Basis(kernel, Z)
        return cls(basis, noise, Sums.over(rows, basis, noise))

    @cached_property
    def root(self) -> Array:
        """The lower triangular R with R' R = B^-1."""
        return inverse_of_lower(self._factor)

    @cached_property
    def learnt(self) -> Array:
        """I - B^-1: the coefficients' prior covariance less their posterior one."""
        return np.eye(len(self.basis)) - self.root.T @ self.root

    @cached_property
    def missed(self) -> Array:
        """For each row, the prior variance that the points miss, in units of its noise."""
        return np.concatenate(self.sums.missed)

    @cached_property
    def resolution(self) -> Resolution:
        resolved = len(self.basis) - column_squares(self.root).sum()
        return Resolution(self.missed.sum(), self.missed.max(), resolved)
