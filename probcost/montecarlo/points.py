"""Random and scrambled Sobol points, strictly inside the unit cube."""

import numpy as np

from .._checks import Array

MAX_SOBOL_DIM = 21201
_BITS = 52


def random_points(n: int, dim: int, rng: np.random.Generator) -> Array:
    """Independent uniform points, of shape (n, dim)."""
    return (rng.integers(2**_BITS, size=(n, dim)) + 0.5) / 2**_BITS


def sobol_points(n: int, dim: int, rng: np.random.Generator) -> Array:
    """The first `n` points of a freshly scrambled Sobol sequence, of shape (n, dim).

    Each point is uniform, so any `n` is unbiased; a power of two is the most even.
    """
    from scipy.stats import qmc

    if dim > MAX_SOBOL_DIM:
        return random_points(n, dim, rng)
    points = qmc.Sobol(dim, rng=rng).random_base2((n - 1).bit_length())[:n]
    return points + 2.0**-31
