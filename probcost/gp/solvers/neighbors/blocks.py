"""Batches of blocks. A block is one point, which comes last, and the neighbours it depends on."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ...._data.checks import Array
from ...._util.chunks import row_chunks
from ....kernels import Kernel
from ....kernels.pairs import Contraction, Pairs, Positions, Weights, times
from ..base import NOT_POSITIVE_DEFINITE
from . import loops

_BATCH_PAIRS = 2**17  # covariances in one batch; more would not stay in cache
_VECTOR = 32  # blocks; batches are multiples of this, which vectorised loops serve best
_TASK_BATCHES = 4  # in one thread's task


def batches(count: int, size: int) -> list[slice]:
    """Slices of `count` blocks of `size` points, each few enough to stay in cache."""
    return row_chunks(count, size=_batch_length(size))


def tasks(count: int, size: int) -> list[slice]:
    """Slices of several batches, each worth handing to a thread."""
    batch = _batch_length(size)
    return row_chunks(count, size=batch * (_TASK_BATCHES if batch > _VECTOR else 1))


def _batch_length(size: int) -> int:
    return max(_BATCH_PAIRS // (size * (size + 1) // 2) // _VECTOR, 1) * _VECTOR


@cache
def _triangle(size: int) -> tuple[np.ndarray, ...]:
    return np.tril_indices(size)


class _Triangles(Pairs, Contraction):
    """All pairs within each block, packed as in `loops`; and sums over them by block."""

    def __init__(self, points: Array) -> None:
        super().__init__(self)
        self.points = np.ascontiguousarray(points.transpose(2, 0, 1))
        size, batch = points.shape[:2]
        self.shape = (size * (size + 1) // 2, batch)

    def sides(self, column: int, transform: Callable[[Array], Any] = np.asarray) -> tuple[Any, Any]:
        values = transform(self.points[column])
        left, right = _triangle(self.points.shape[1])
        return values[..., left, :], values[..., right, :]

    def squared_distance(self, columns: Positions, scale: Array) -> Array:
        distances = np.zeros(self.shape)
        loops.squared_distances(self.points, columns, scale, distances)
        return distances

    def total(self, weights: Weights, factor: Array) -> Array:
        if weights is not None and weights.shape == factor.shape:
            return np.einsum("ij,ij->j", weights, factor)
        return np.broadcast_to(times(weights, factor), self.shape).sum(axis=0)

    def squares(self, weights: Array, columns: Positions, scale: Array) -> Array:
        sums = np.zeros((len(columns), self.shape[1]))
        loops.weighted_squares(self.points, columns, weights, sums)
        return sums * scale[:, None]


class Blocks:
    """The factorised covariances of a batch of blocks.

    `points` has shape (size, batch, columns) and `noise` (size, batch). Places that are `absent`
    get so much noise that their weight is 0, which lets blocks of any size share a batch. The
    products of any `features`, of shape (batch, size, features), are taken off the kernel.
    """

    def __init__(
        self,
        kernel: Kernel,
        points: Array,
        noise: Array,
        absent: np.ndarray,
        features: Array | None = None,
    ) -> None:
        self.pairs = _Triangles(points)
        values, self._pullback = kernel.evaluate(self.pairs)
        if values.shape != self.pairs.shape:
            values = np.full(self.pairs.shape, values)
        noise = np.where(absent, 1e40 * (values[-1] + noise[-1]), noise)
        if features is not None and features.size:
            left, right = _triangle(len(points))
            values = values - (features @ features.swapaxes(1, 2))[:, left, right].T
        self.factor = np.empty(values.shape)
        loops.cholesky(np.ascontiguousarray(values), np.ascontiguousarray(noise), self.factor)
        if not np.isfinite(self.factor[-1]).all():
            raise np.linalg.LinAlgError(NOT_POSITIVE_DEFINITE)
        self.std = 1 / self.factor[-1]  # of the last point given the others

    def solve(self, vectors: Array, transposed: bool = False) -> Array:
        """L^-1 or L^-T times vectors of shape (count, size, batch)."""
        vectors = np.array(vectors, order="C")
        loops.solve(self.factor, vectors, transposed)
        return vectors

    def last_row(self) -> Array:
        """The last row of L^-1: (-regression weights, 1) / std, with shape (size, batch)."""
        unit = np.zeros((1, *self.pairs.points.shape[1:]))
        unit[0, -1] = 1
        return self.solve(unit, transposed=True)[0]

    def solve_neighbours(self, whitened: Array) -> Array:
        """Given L^-1 v, the neighbours' covariance solved against their part of v, then 0."""
        whitened = whitened.copy()
        whitened[:, -1] = 0
        return self.solve(whitened, transposed=True)

    def derivatives(self, p: Array, q: Array) -> Array:
        """p' K_i q for each of the kernel's hyperparameters, with shape (parameters, batch)."""
        weights = np.empty(self.pairs.shape)
        loops.bilinear_weights(p, q, weights)
        return np.reshape(self._pullback(weights, self.pairs), (-1, len(self.std)))
