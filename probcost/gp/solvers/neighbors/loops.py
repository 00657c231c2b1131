"""Linear algebra on many small symmetric matrices at once.

Every array has the batch as its last axis, so the innermost loops vectorise across matrices. A
matrix is its lower triangle packed by rows: entry (i, j) is at i (i + 1) / 2 + j.
"""

import numpy as np

from ...._data.checks import Array
from ....kernels.pairs import Positions
from ..compiled import compiled


@compiled
def squared_distances(points: Array, columns: Positions, scale: Array, out: Array) -> None:
    """Add to `out` those of all pairs of `points`, which has shape (columns, size, batch)."""
    for i in range(points.shape[1]):
        for j in range(i):
            total = out[i * (i + 1) // 2 + j]
            for c in range(len(columns)):
                x, z, s = points[columns[c], i], points[columns[c], j], scale[c]
                for b in range(len(total)):
                    total[b] += s * (x[b] - z[b]) * (x[b] - z[b])


@compiled
def weighted_squares(points: Array, columns: Positions, weights: Array, out: Array) -> None:
    """Add to `out`, for each column and matrix, the sum over pairs of weight * (x - z)^2."""
    for i in range(points.shape[1]):
        for j in range(i):
            weight = weights[i * (i + 1) // 2 + j]
            for c in range(len(columns)):
                x, z, total = points[columns[c], i], points[columns[c], j], out[c]
                for b in range(len(total)):
                    total[b] += weight[b] * (x[b] - z[b]) * (x[b] - z[b])


@compiled
def cholesky(matrix: Array, noise: Array, factor: Array) -> None:
    """Factorise matrix + diag(noise). The factor's diagonal holds reciprocals, NaN on failure."""
    for i in range(len(noise)):
        row = i * (i + 1) // 2
        for j in range(i + 1):
            other = j * (j + 1) // 2
            entry, given = factor[row + j], matrix[row + j]
            for b in range(len(entry)):
                entry[b] = given[b]
            whole = j - j % 4  # four terms a pass save loading and storing the entry
            for k in range(0, whole, 4):
                p, q = factor[row + k : row + k + 4], factor[other + k : other + k + 4]
                for b in range(len(entry)):
                    first = p[0, b] * q[0, b] + p[1, b] * q[1, b]
                    entry[b] -= first + p[2, b] * q[2, b] + p[3, b] * q[3, b]
            for k in range(whole, j):
                for b in range(len(entry)):
                    entry[b] -= factor[row + k, b] * factor[other + k, b]
            if j < i:
                for b in range(len(entry)):
                    entry[b] *= factor[other + j, b]
            else:
                for b in range(len(entry)):
                    entry[b] = 1 / np.sqrt(entry[b] + noise[i, b])


@compiled
def solve(factor: Array, vectors: Array, transposed: bool) -> None:
    """L^-1 or L^-T times `vectors`, of shape (count, size, batch), in place."""
    size = vectors.shape[1]
    for v in range(len(vectors)):
        for step in range(size):
            i = size - 1 - step if transposed else step
            x = vectors[v, i]
            for known in range(step):
                j = size - 1 - known if transposed else known
                entry = factor[j * (j + 1) // 2 + i if transposed else i * (i + 1) // 2 + j]
                z = vectors[v, j]
                for b in range(len(x)):
                    x[b] -= entry[b] * z[b]
            for b in range(len(x)):
                x[b] *= factor[i * (i + 3) // 2, b]


@compiled
def bilinear_weights(p: Array, q: Array, out: Array) -> None:
    """The weights whose products with a packed matrix M add up to p' M q."""
    for i in range(len(p)):
        for j in range(i + 1):
            weight, share = out[i * (i + 1) // 2 + j], 0.5 if i == j else 1.0
            for b in range(len(weight)):
                weight[b] = share * (p[i, b] * q[j, b] + p[j, b] * q[i, b])
