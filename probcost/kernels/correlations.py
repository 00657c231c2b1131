"""Correlation matrices from positive numbers, any values of which give a valid one.

Each pair of columns has a partial correlation c, given all columns before the pair's first: the
C-vine of Lewandowski, Kurowicka and Joe (2009). It is held as the *odds* (1 + c) / (1 - c), whose
log is twice Fisher's z. Pairs come in the order (0, 1), (0, 2), ..., (1, 2), ...
"""

from functools import lru_cache

import numpy as np

from .._data.checks import Array

_IMAGINARY_STEP = 1e-20  # gives derivatives that are exact to rounding (Squire and Trapp 1998)


def pair_count(columns: int) -> int:
    return columns * (columns - 1) // 2


def factor(odds: Array, size: int) -> Array:
    """The lower Cholesky factor of the matrix. One number in `odds` serves all pairs."""
    return _factor_and_slopes(odds.tobytes(), size)[0]


def odds_of(matrix: Array) -> Array:
    """The odds that give a correlation matrix."""
    lower, (first, second) = np.linalg.cholesky(matrix), np.triu_indices(len(matrix), 1)
    left = np.sqrt(np.cumsum(lower[:, ::-1] ** 2, axis=1))[:, ::-1]  # of each row, from there on
    return (left + lower)[second, first] / (left - lower)[second, first]


def slopes(odds: Array, size: int) -> Array:
    """The matrix's derivatives in the log of each of the `odds`, of shape (odds, size, size)."""
    return _factor_and_slopes(odds.tobytes(), size)[1]


@lru_cache(maxsize=16)  # a solver asks once for each tile of its matrix
def _factor_and_slopes(odds: bytes, size: int) -> tuple[Array, Array]:
    logs = np.log(np.frombuffer(odds))
    halves = np.zeros((len(logs), size, size), complex)
    first, second = np.triu_indices(size, 1)
    halves[:, second, first] = (logs + 1j * _IMAGINARY_STEP * np.eye(len(logs))) / 2
    left = np.ones_like(halves)  # of each row's length, after the columns before
    left[..., 1:] = np.cumprod(1 / np.cosh(halves[..., :-1]), axis=-1)
    factors = (np.tanh(halves) + np.eye(size)) * left
    return factors[0].real, (factors @ factors.mT).imag / _IMAGINARY_STEP
