"""Random and scrambled Sobol points, strictly inside the unit cube.

The direction numbers are Joe and Kuo's (2008), and the linear scramble is Matousek's (1998).
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from .._data.checks import Array

_MAX_SOBOL_DIM = 21201  # axes in SciPy's table
_BITS = 52  # in the mantissa of a float
_ONE = np.float64(1).view(np.uint64)


class Sobol:
    """A scrambled Sobol sequence, any aligned block of which can be had at once.

    The scramble is SciPy's, a random linear map of the digits and a digital shift, and so are the
    direction numbers. Setting up one of SciPy's engines takes longer than drawing thousands of
    points from it, and an integral needs dozens of independent sequences.
    """

    def __init__(self, dim: int, length: int, rng: np.random.Generator) -> None:
        places = np.arange(_BITS - 1, _BITS - 1 - (length - 1).bit_length(), -1)
        leading = np.uint64(1) << places.astype(np.uint64)
        # Each digit keeps its place, and flips a random choice of the digits after it.
        self._flips = leading | (_random_digits((dim, len(places)), rng) & (leading - np.uint64(1)))
        self._shift = _random_digits((dim,), rng)
        self._directions = np.empty((dim, 0), dtype=np.uint64)

    def block(self, start: int, size: int) -> Array:
        """Points `start` to `start + size`, of shape (size, dim), with contiguous columns.

        `size` is a power of two that divides `start`.
        """
        dim, depth = len(self._shift), (start + size - 1).bit_length()
        if depth > self._directions.shape[1]:
            flipped = _digits(dim, depth) * self._flips[:, None, :depth]
            self._directions = np.bitwise_xor.reduce(flipped, axis=2)
        digits = np.empty((dim, size), dtype=np.uint64)
        used = [k for k in range(start.bit_length()) if start >> k & 1]
        digits[:, 0] = self._shift ^ np.bitwise_xor.reduce(self._directions[:, used], axis=1)
        for k in range(size.bit_length() - 1):
            half = 1 << k
            direction = self._directions[:, k, None]
            np.bitwise_xor(digits[:, :half], direction, out=digits[:, half : 2 * half])
        return _as_fractions(digits).T


def sobol_points(n: int, dim: int, rng: np.random.Generator) -> Array:
    """The first `n` points of a freshly scrambled Sobol sequence, of shape (n, dim).

    Each point is uniform, so any `n` is unbiased; a power of two is the most even.
    """
    size = 1 << (n - 1).bit_length()
    return Sobol(dim, size, rng).block(0, size)[:n]


def normal_points(n: int, dim: int, rng: np.random.Generator) -> Array:
    """Evenly spread standard normal points, of shape (n, dim)."""
    return ndtri(sobol_points(n, dim, rng))


def random_points(n: int, dim: int, rng: np.random.Generator) -> Array:
    """Independent uniform points, of shape (n, dim)."""
    return _as_fractions(_random_digits((dim, n), rng)).T


def power_of_two(limit: float) -> int:
    """The largest power of two up to `limit`, and at least 1."""
    return 1 << max(int(limit).bit_length() - 1, 0)


@lru_cache(maxsize=64)
def _digits(dim: int, depth: int) -> NDArray[np.bool_]:
    """Binary digit j of direction number k of each axis, indexed [axis, k, j]."""
    from scipy.stats import qmc

    engine = qmc.Sobol(min(dim, _MAX_SOBOL_DIM), scramble=False)
    directions = np.empty((engine.d, depth))
    for k in range(depth):  # in SciPy's Gray-code order, direction k is point 2^(k+1) - 1
        engine.fast_forward(2 ** (k + 1) - 1 - engine.num_generated)
        directions[:, k] = engine.random(1)[0]
    # Axes beyond SciPy's table start over. Their own scrambles keep every point uniform.
    directions = directions[np.arange(dim) % engine.d]
    return directions[:, :, None] * 2.0 ** np.arange(1, depth + 1) % 2 >= 1


def _random_digits(shape: tuple[int, ...], rng: np.random.Generator) -> NDArray[np.uint64]:
    return rng.integers(2**_BITS, size=shape, dtype=np.uint64)


def _as_fractions(digits: NDArray[np.uint64]) -> Array:
    """Read digits, in place, as the midpoints of cells of width 2^-52."""
    digits |= _ONE
    points = digits.view(np.float64)
    points -= 1 - 2.0 ** -(_BITS + 1)
    return points
