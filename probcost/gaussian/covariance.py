"""Ways to hold a covariance, each with the operations that its structure makes cheap."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.linalg import lapack

from .._data.checks import Array
from .._numerics.constants import EPSILON, LOG_2PI
from .._numerics.norms import gram
from .._util.chunks import CHUNK_SIZE, row_chunks
from .cholesky import (
    Root,
    multiply_rows,
    regression,
    root_of_factor,
    root_of_matrix,
    rounding,
    solve_rows,
    triangularise,
)

Indices: TypeAlias = NDArray[np.intp]

_MANY_POINTS = 512  # Enough to pay for a pass over a dense factor.


class Covariance(ABC):
    """A positive semidefinite matrix with a square root F of shape (dim, rank).

    Points are rows throughout. No method changes its arguments.
    """

    dim: int

    @cached_property
    def variances(self) -> Array:
        factor = self.factor()
        return np.vecdot(factor, factor)

    @property
    def rank(self) -> int:
        return self.dim

    @property
    @abstractmethod
    def log_det(self) -> float:
        """The log of the product of the non-zero eigenvalues."""

    @abstractmethod
    def unwhiten(self, z: Array) -> Array:
        """F z."""

    @abstractmethod
    def whiten(self, residuals: Array) -> Array:
        """The z for which F z is the residual, if there is one."""

    @abstractmethod
    def take(self, indices: Indices) -> "Covariance":
        """The covariance of some distinct coordinates."""

    def factor(self) -> Array:
        return self.unwhiten(np.eye(self.rank)).T

    def matrix(self) -> Array:
        factor = self.factor()
        return factor @ factor.T

    def project(self, A: Array) -> Array:
        """A F."""
        return A @ self.factor()

    def precision(self) -> Array:
        inverse = self.whiten(np.eye(self.dim))
        return inverse @ inverse.T

    def blur(self) -> Array:
        """For each coordinate, the standard deviation that rounding error could account for."""
        return rounding(self.dim) * np.sqrt(self.variances)

    def with_factor(self, factor: Array) -> "Covariance":
        """The covariance of a (dim, rank) factor that is known to span the same subspace."""
        return Dense(Root(triangularise(factor)))

    def off_support(self, residuals: Array, magnitudes: Array) -> NDArray[np.bool_]:
        """Which residuals are impossible, given the size of the numbers that were subtracted."""
        return np.zeros(len(residuals), dtype=bool)

    def log_density(self, residuals: Array) -> Array:
        """The log density at residuals that lie on the support."""
        z = self.whiten(residuals)
        return self.log_peak - 0.5 * np.einsum("ij,ij->i", z, z)

    @np.errstate(all="ignore")
    def log_densities(self, points: Array, mean: Array) -> Array:
        """The log density at any points; NaN or -inf at those that are not finite."""
        values = np.empty(len(points))
        for rows in self.chunks(len(points)):
            # NumPy's loops are slow along a short axis, so a short one is not made contiguous.
            residuals = np.subtract(points[rows], mean, order="F" if self.dim < 16 else "C")
            values[rows] = self.log_density(residuals)
            if self.rank < self.dim:
                off = self.off_support(residuals, np.abs(points[rows]) + np.abs(mean))
                values[rows][off] = -np.inf
                values[rows][~np.isfinite(residuals).all(axis=1)] = np.nan
        return values

    def chunks(self, n_points: int) -> list[slice]:
        return row_chunks(n_points, self.dim)

    @cached_property
    def log_peak(self) -> float:
        return -0.5 * (self.rank * LOG_2PI + self.log_det)


class Diagonal(Covariance):
    """Independent coordinates."""

    def __init__(self, variances: Array) -> None:
        self.dim = len(variances)
        self.variances = variances
        self._free = slice(None) if variances.all() else np.flatnonzero(variances)
        self._std = np.sqrt(variances[self._free])

    @property
    def rank(self) -> int:
        return len(self._std)

    @cached_property
    def log_det(self) -> float:
        return 2 * float(np.log(self._std).sum())

    def matrix(self) -> Array:
        return np.diag(self.variances)

    def precision(self) -> Array:
        return np.diag(1 / self.variances)

    def unwhiten(self, z: Array) -> Array:
        if self.rank == self.dim:
            return z * self._std
        residuals = np.zeros((len(z), self.dim))
        residuals[:, self._free] = z * self._std
        return residuals

    def whiten(self, residuals: Array) -> Array:
        return residuals[:, self._free] / self._std

    def project(self, A: Array) -> Array:
        return A[:, self._free] * self._std

    def take(self, indices: Indices) -> Covariance:
        return Diagonal(self.variances[indices])

    def with_factor(self, factor: Array) -> Covariance:
        order = np.argsort(self.variances == 0, kind="stable")
        lower = triangularise(factor[order])
        return Dense(Root(lower) if self.rank == self.dim else Root(lower, order, self.blur()))

    def off_support(self, residuals: Array, magnitudes: Array) -> NDArray[np.bool_]:
        fixed = self.variances == 0
        return np.any(np.abs(residuals[:, fixed]) > rounding(1) * magnitudes[:, fixed], axis=1)


class LowRank(Covariance):
    """``diag(diagonal) + loadings @ loadings.T``, with a positive diagonal.

    With U S V' the SVD of the loadings in units of sqrt(diagonal), the square root is
    ``sqrt(diagonal) (I + U (sqrt(1 + S^2) - 1) U')``, which is as cheap to invert as to apply.
    """

    def __init__(self, diagonal: Array, loadings: Array) -> None:
        self.dim = len(diagonal)
        self.diagonal, self.loadings = diagonal, loadings
        self._std = np.sqrt(diagonal)

    @cached_property
    def _axes(self) -> tuple[Array, Array, Array]:
        """U as a product of two matrices, and the factor by which each column is stretched."""
        scaled = self.loadings / self._std[:, None]
        # Far from singular, the Gram matrix gives the SVD several times as fast.
        squares, rotation = np.linalg.eigh(np.nan_to_num(gram(scaled.T)))
        if 1e-2 * squares[-1] < squares[0] and 1e-200 < squares[-1] < 1e200:
            return scaled, rotation / np.sqrt(squares), np.sqrt(1 + squares)
        axes, lengths, _ = np.linalg.svd(scaled, full_matrices=False)
        return axes, np.eye(len(lengths)), np.hypot(1, lengths)

    @cached_property
    def variances(self) -> Array:
        return self.diagonal + np.vecdot(self.loadings, self.loadings)

    @cached_property
    def log_det(self) -> float:
        return 2 * float(np.log(self._std).sum() + np.log(self._axes[2]).sum())

    def matrix(self) -> Array:
        matrix = self.loadings @ self.loadings.T
        np.fill_diagonal(matrix, self.variances)
        return matrix

    def _stretch(self, z: Array, power: int) -> Array:
        basis, mix, stretches = self._axes
        return z + z @ basis @ (mix * (stretches**power - 1) @ mix.T) @ basis.T

    def unwhiten(self, z: Array) -> Array:
        return self._stretch(z, 1) * self._std

    def whiten(self, residuals: Array) -> Array:
        return self._stretch(residuals / self._std, -1)

    def project(self, A: Array) -> Array:
        return self._stretch(A * self._std, 1)

    def take(self, indices: Indices) -> Covariance:
        return diagonal_plus_factor(self.diagonal[indices], self.loadings[indices])


class Dense(Covariance):
    """A covariance held as its triangular square root."""

    def __init__(self, root: Root) -> None:
        self.dim = len(root.lower)
        self.root = root

    @cached_property
    def rank(self) -> int:
        return self.root.lower.shape[1]

    @cached_property
    def log_det(self) -> float:
        lower = self.root.lower
        if 0 < self.rank < self.dim:
            # Largest rows first, with pivoting, keeps the QR accurate in mixed units.
            rows = np.argsort(-np.abs(lower).max(axis=1))
            lower = linalg.qr(lower[rows], mode="raw", pivoting=True, check_finite=False)[1]
        return 2 * float(np.log(np.abs(lower.diagonal())).sum())

    def factor(self) -> Array:
        lower, order, _ = self.root
        return lower if order is None else lower[np.argsort(order)]

    def blur(self) -> Array:
        return super().blur() if self.root.blur is None else self.root.blur

    def unwhiten(self, z: Array) -> Array:
        if self.root.order is None and z.size:
            return multiply_rows(self.root.lower, z)
        return z @ self.factor().T

    def whiten(self, residuals: Array) -> Array:
        lower, order, _ = self.root
        if order is not None:
            return solve_rows(lower[: self.rank], residuals[:, order[: self.rank]])
        if len(residuals) < _MANY_POINTS:
            return solve_rows(lower, residuals)
        return multiply_rows(self._inverse, residuals)

    @cached_property
    def _inverse(self) -> Array:
        """Multiplying by a triangle is quicker than solving with one."""
        return lapack.dtrtri(self.root.lower, lower=True)[0]

    def chunks(self, n_points: int) -> list[slice]:
        # Each call of BLAS may have to wake its threads, so the pieces are long.
        return row_chunks(n_points, self.dim, max(8 * CHUNK_SIZE, _MANY_POINTS * self.dim))

    def take(self, indices: Indices) -> Covariance:
        factor = self.factor()[indices]
        if self.rank == self.dim:
            return Dense(Root(triangularise(factor)))
        return Dense(root_of_factor(factor, self.blur()[indices]))

    def with_factor(self, factor: Array) -> Covariance:
        _, order, blur = self.root
        return Dense(Root(triangularise(factor if order is None else factor[order]), order, blur))

    @cached_property
    def _regression(self) -> Array:
        return regression(self.root.lower, self.rank)

    def off_support(self, residuals: Array, magnitudes: Array) -> NDArray[np.bool_]:
        if self.root.order is None:
            return super().off_support(residuals, magnitudes)
        free, fixed = np.split(self.root.order, [self.rank])
        error = residuals[:, fixed] - residuals[:, free] @ self._regression.T
        rounded = rounding(1) * magnitudes
        slack = rounded[:, fixed] + rounded[:, free] @ np.abs(self._regression.T)
        # A direction that was dropped as rounding error may have had a blur's spread.
        slack += np.maximum(8 * self.blur(), np.sqrt(EPSILON * self.variances))[fixed]
        return np.any(np.abs(error) > slack, axis=1)


class Matrix(Dense):
    """A covariance given entry by entry, and factorised when first needed.

    Entry (i, j) is accurate to rounding in ``scale[i] * scale[j]``.
    """

    def __init__(self, matrix: Array, scale: Array, root: Root | None = None) -> None:
        self.dim = len(matrix)
        self._matrix, self._scale, self.variances = matrix, scale, matrix.diagonal()
        if root is not None:
            self.root = root

    @cached_property
    def root(self) -> Root:  # type: ignore[override]
        return root_of_matrix(self._matrix, self._scale, allowance=np.inf)

    def matrix(self) -> Array:
        return self._matrix

    def take(self, indices: Indices) -> Covariance:
        return Matrix(self._matrix[np.ix_(indices, indices)], self._scale[indices])


def diagonal_plus_factor(diagonal: Array, factor: Array, blur: Array | None = None) -> Covariance:
    """``diag(diagonal) + factor @ factor.T``, in the cheapest form that holds it."""
    dim, width = factor.shape
    if width == 0:
        return Diagonal(diagonal)
    if diagonal.all() and 2 * width < dim:
        return LowRank(diagonal, factor)
    return plus_factor(Diagonal(diagonal), factor, blur)


def plus_factor(base: Covariance, factor: Array, blur: Array | None = None) -> Covariance:
    """``base + factor @ factor.T``, densely. `blur` is that of the factor's rows."""
    joint = np.hstack([factor, base.factor()])
    if base.rank == base.dim:
        return Dense(Root(triangularise(joint)))
    if blur is None:
        blur = rounding(max(factor.shape)) * np.linalg.norm(factor, axis=1)
    return Dense(root_of_factor(joint, blur + base.blur()))
