"""Triangular square roots of covariances that may be singular or in mixed units.

Rank is never judged against the largest entry of a matrix, which would depend on the units.
Each coordinate has its own *blur*: the standard deviation that rounding error could account for.
A coordinate that the others determine to within its blur adds nothing to the rank.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.linalg import blas, lapack

from .._data.checks import Array
from .._numerics.constants import EPSILON


class Root(NamedTuple):
    """``cov[order][:, order] = lower @ lower.T``, with a positive diagonal in `lower`."""

    lower: Array  # (dim, rank)
    order: NDArray[np.intp] | None = None  # None at full rank, where nothing is reordered.
    blur: Array | None = None  # Likewise.


class NotSemidefiniteError(ValueError):
    """A matrix has a negative eigenvalue that rounding does not explain."""


def rounding(dim: int) -> float:
    """A generous bound on the relative error that a factorisation of this size commits."""
    return 16 * dim * EPSILON


def root_of_matrix(matrix: Array, scale: Array, allowance: float) -> Root:
    """Factorise a matrix whose entry (i, j) is accurate to rounding in ``scale[i] * scale[j]``.

    On that scale, negative eigenvalues no larger than `allowance` count as zero.
    """
    divisor = np.where(scale > 0, scale, np.inf)
    scaled = matrix / divisor
    scaled /= divisor[:, None]
    tolerance = rounding(len(matrix))
    lower, failed = lapack.dpotrf(scaled.T, lower=True)
    # Without pivoting, a singular matrix can have large pivots; the norm of the inverse tells.
    if not failed and lapack.dpocon(lower, 1.0, "L")[0] > tolerance:
        lower *= scale[:, None]
        return Root(lower)
    factor = _pivoted_factor(scaled, tolerance)
    if factor is None:
        factor, tolerance = _clipped_factor(scaled, tolerance, allowance)
    return root_of_factor(factor * scale[:, None], np.sqrt(tolerance) * scale)


def _pivoted_factor(matrix: Array, tolerance: float) -> Array | None:
    """A factor with as few columns as the rank, or None if it does not reproduce the matrix."""
    packed, pivots, rank, _ = lapack.dpstrf(matrix.T, tol=tolerance, lower=True)
    factor = np.tril(packed[:, :rank])[np.argsort(pivots)]
    rest = pivots[rank:] - 1
    error = matrix[np.ix_(rest, rest)] - factor[rest] @ factor[rest].T
    return factor if np.abs(error).max(initial=0) <= 2 * tolerance else None


def _clipped_factor(matrix: Array, tolerance: float, allowance: float) -> tuple[Array, float]:
    """A factor of the nearest semidefinite matrix, and the size of the eigenvalues left out."""
    values, vectors = linalg.eigh(matrix, driver="evd", check_finite=False)
    if values[0] < -allowance:
        raise NotSemidefiniteError(f"its correlation matrix has the eigenvalue {values[0]:.3g}")
    # Errors that made one eigenvalue this negative will have made others as positive.
    tolerance = max(tolerance, -2 * values[0])
    kept = values > tolerance
    return vectors[:, kept] * np.sqrt(values[kept]), tolerance


def root_of_factor(factor: Array, blur: Array) -> Root:
    """Factorise ``factor @ factor.T`` without forming it, which would square its condition."""
    scaled = factor / np.where(blur > 0, blur, np.inf)[:, None]
    scaled[np.linalg.norm(scaled, axis=1) <= 1] = 0
    (_, _), upper, order = linalg.qr(scaled.T, mode="raw", pivoting=True, check_finite=False)
    rank = np.count_nonzero(np.abs(upper.diagonal()) > 1)
    if rank == len(factor):
        return Root(triangularise(factor))
    return Root(_transpose(upper[:rank]) * blur[order, None], order, blur)


def triangularise(factor: Array) -> Array:
    """The lower-trapezoidal L for which ``L @ L.T = factor @ factor.T``."""
    return _transpose(linalg.qr(factor.T, mode="raw", check_finite=False)[1])


def _transpose(upper: Array) -> Array:
    """The transpose, with columns negated where that makes the diagonal positive."""
    return np.asfortranarray(upper.T * np.where(upper.diagonal() < 0, -1.0, 1.0))


def multiply_rows(lower: Array, rows: Array) -> Array:
    """``lower @ row`` for each row, in the rows' own memory order."""
    if rows.flags.f_contiguous:
        return blas.dtrmm(1.0, lower, rows, side=1, lower=True, trans_a=True)
    return blas.dtrmm(1.0, lower, rows.T, lower=True).T


def solve_rows(lower: Array, rows: Array) -> Array:
    """``inv(lower) @ row`` for each row."""
    return blas.dtrsm(1.0, lower, rows.T, lower=True).T if rows.size else rows


def regression(lower: Array, rank: int) -> Array:
    """The coefficients of the later coordinates on the first `rank`."""
    later = lower[rank:, :rank]
    return blas.dtrsm(1.0, lower[:rank, :rank], later, side=1, lower=True) if later.size else later
