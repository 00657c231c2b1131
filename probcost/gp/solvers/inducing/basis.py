"""The part of a process that its values at some points determine.

With K(Z, Z) = L L', the features phi(x) = L^-1 K(Z, x) have independent standard normal
coefficients, and explain Q(x, z) = phi(x)' phi(z) of the covariance: the Nyström approximation.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from ...._data.checks import Array
from ...._util.chunks import row_chunks
from ....kernels import Kernel
from ....kernels.pairs import Grid, Points
from ..base import NEGLIGIBLE, NOT_POSITIVE_DEFINITE
from ..parts import Part

# Noise on each inducing value, as a share of its prior variance. Without it K(Z, Z) is singular
# where points coincide. With it the bound is still a lower bound.
JITTER = 2e-13

_BLOCK = 96  # rows of the triangular matrix in one product
_CHUNK_PAIRS = 2**18  # of a point and a row, in one thread's task
_STRIP_PAIRS, _STRIP_ROWS = 2**15, 192  # pairs that fit in cache; the fewest rows that suit BLAS


class Basis:
    """The features of some points under a kernel."""

    def __init__(self, kernel: Kernel, Z: Array) -> None:
        matrix = kernel.matrix(Z, Z)
        prior = matrix.diagonal().copy()
        self.tiny = NEGLIGIBLE * prior.max()
        matrix += self.tiny
        np.fill_diagonal(matrix, prior * (1 + JITTER))
        # In pivot order, multiplying by L^-1 is as accurate as solving, and it frees the GIL.
        factor, self.order = pivoted_cholesky(matrix, 0.0)
        if len(self.order) < np.count_nonzero(prior) or not np.isfinite(factor).all():
            raise np.linalg.LinAlgError(NOT_POSITIVE_DEFINITE)
        if not len(self.order):  # the kernel vanishes at every point, and so does any feature
            factor, self.order = np.ones((1, 1)), np.zeros(1, dtype=np.intp)
        self.kernel = kernel
        self.points = Points(Z[self.order], Z.mean(axis=0))
        self.inverse = inverse_of_lower(factor)

    def __len__(self) -> int:
        return len(self.points)

    def cross(self, X: Array, of: Kernel | Part | None = None) -> Array:
        """K(Z, X), of the whole process unless a part is given."""
        cross = (of or self.kernel).matrix(self.points.values, X)
        cross += self.tiny
        return cross

    def features(self, X: Array) -> Array:
        """phi(X), of shape (points, rows)."""
        return lower_times(self.inverse, self.cross(X))

    def chunks(self, rows: int) -> list[slice]:
        """Pieces of work, long enough that handling a points x points result costs little."""
        return _cut(slice(0, rows), max(_CHUNK_PAIRS // len(self), 2 * len(self)))

    def strips(self, chunk: slice) -> list[slice]:
        """Pieces of a chunk, short enough to keep all that a pullback holds on to."""
        return _cut(chunk, max(_STRIP_PAIRS // len(self), _STRIP_ROWS))


def _cut(rows: slice, step: int) -> list[slice]:
    return [slice(a, min(a + step, rows.stop)) for a in range(rows.start, rows.stop, step)]


class Resolution(NamedTuple):
    """How much of the prior variance of some rows the points miss, in units of the noise."""

    missed: float  # summed over rows
    worst: float  # in any one row
    resolved: float  # the posterior variance of the features, summed over rows

    @property
    def share(self) -> float:
        """Missed over resolved variance. Under one degree of freedom counts as one."""
        return self.missed / max(self.resolved, 1.0)

    @property
    def coarseness(self) -> float:
        """Roughly the relative error of the posterior variance: on the whole, or at a lone row."""
        return max(self.share, self.worst / 2)


def beyond_jitter(residual: Array, prior: Array) -> Array:
    """The part of a residual variance that more points could remove."""
    return np.maximum(residual - 4 * JITTER * prior, 0.0)


def label_columns(kernel: Kernel, X: Array) -> list[int]:
    """The columns in which the kernel has no derivative."""
    pairs = Grid(Points(X[:1], X[0]), Points(X[:1], X[0]))
    discrete = (leaf for leaf in kernel.leaves() if "inputs" not in leaf.formula(pairs)[1])
    return sorted({int(column) for leaf in discrete for column in leaf.positions})


def pivoted_cholesky(matrix: Array, least: float) -> tuple[Array, NDArray[np.intp]]:
    """The lower factor of the rows whose pivots exceed `least`, and those rows. It overwrites."""
    factor, pivots, rank, _ = lapack.dpstrf(matrix.T, tol=least, lower=1, overwrite_a=1)
    return np.tril(factor[:rank, :rank]), pivots[:rank].astype(np.intp) - 1


def inverse_of_lower(factor: Array) -> Array:
    return lapack.dtrtri(factor.T, lower=0)[0].T


def lower_times(lower: Array, matrix: Array) -> Array:
    """lower @ matrix, skipping most of the zeros."""
    product = np.empty(matrix.shape)
    for rows in row_chunks(len(lower), 1, _BLOCK):
        np.matmul(lower[rows, : rows.stop], matrix[: rows.stop], out=product[rows])
    return product


def column_squares(matrix: Array) -> Array:
    return np.einsum("ij,ij->j", matrix, matrix)
