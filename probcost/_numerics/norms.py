"""Euclidean norms that neither overflow nor underflow, and inner products."""

import math

import numpy as np
from scipy import linalg

from .._data.checks import Array


def norm(vector: Array) -> float:
    """BLAS's own norm takes several times as long, so it serves only where squares cannot."""
    squares = np.vdot(vector, vector)
    if 1e-280 < squares < np.inf:
        return math.sqrt(squares)
    return float(linalg.norm(vector, check_finite=False))


def column_norms(matrix: Array) -> Array:
    """Each column's norm, or 1 for a column of zeros."""
    return np.array([norm(column) or 1.0 for column in matrix.T])


@np.errstate(all="ignore")
def gram(rows: Array) -> Array:
    """``rows @ rows.T``, which may overflow. On a few long rows, BLAS's own product is slow."""
    return np.vecdot(rows[:, None], rows) if len(rows) < 8 else rows @ rows.T
