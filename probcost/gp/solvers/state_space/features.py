"""Each basic kernel's features: the functions of time that its states are multiplied by.

A Constant, Linear or Periodic kernel is the dot product of its features. A Matern has one, its
standard deviation. Features have shape (count, times), or (count, 1) if they never change.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import ive

from ...._data.checks import Array
from ....kernels import Linear, Periodic
from ....kernels.base import Leaf

MAX_STATES = 1024

_NEGLIGIBLE = 1e-16  # the share of a periodic kernel's variance that its series may leave out


def feature_count(leaf: Leaf) -> int:
    return len(_harmonics(leaf.lengthscale.item())[0]) if isinstance(leaf, Periodic) else 1


def features(leaf: Leaf, times: Array) -> Array:
    if isinstance(leaf, Periodic):
        return _waves(leaf, times)
    return _scale(leaf) * (
        times[None] - leaf.center if isinstance(leaf, Linear) else np.ones((1, 1))
    )


def level_features(leaf: Leaf, times: Array) -> Array:
    """The features averaged over any period, which leaves only the constant wave."""
    if not isinstance(leaf, Periodic):
        return features(leaf, times)
    multiples, amplitudes, _ = _harmonics(leaf.lengthscale.item())
    return (_scale(leaf) * amplitudes * (multiples == 0))[:, None]


def time_derivative(leaf: Leaf, times: Array) -> Array:
    if isinstance(leaf, Periodic):
        multiples = _harmonics(leaf.lengthscale.item())[0]
        # Each cosine's derivative is a multiple of its sine, which lies opposite, and vice versa.
        return (-2 * np.pi / leaf.period * multiples)[:, None] * _waves(leaf, times)[::-1]
    return np.full((1, 1), _scale(leaf) if isinstance(leaf, Linear) else 0.0)


def log_derivative(leaf: Leaf, name: str, times: Array, origin: float) -> Array:
    """The derivative in the log of a hyperparameter, other than a Matern's length scale.

    A change of period leaves the phase at `origin` alone. Any would do, but a far one costs digits.
    """
    if name == "period":
        return (origin - times) * time_derivative(leaf, times)
    if name == "lengthscale":
        assert isinstance(leaf, Periodic)
        return _harmonics(leaf.lengthscale.item())[2][:, None] * features(leaf, times)
    return 0.5 * features(leaf, times)


def _scale(leaf: Any) -> float:
    return np.sqrt(leaf.variance).item()


def _waves(leaf: Periodic, times: Array) -> Array:
    """Sines from the highest harmonic down, a constant, then cosines from the lowest up."""
    amplitudes = _harmonics(leaf.lengthscale.item())[1]
    # The remainder is exact, so large offsets lose nothing.
    turn = np.exp(2j * np.pi / leaf.period * np.fmod(times, leaf.period))
    turns = np.cumprod(np.broadcast_to(turn, (len(amplitudes) // 2, len(times))), axis=0)
    waves = np.vstack([turns.imag[::-1], np.ones(len(times)), turns.real])
    return (_scale(leaf) * amplitudes)[:, None] * waves


@lru_cache(maxsize=64)
def _harmonics(lengthscale: float) -> tuple[Array, Array, Array]:
    """Each wave's multiple (negative for sines), amplitude, and the latter's log-log slope.

    With z = lengthscale^-2, the kernel is the sum over all integers j of e^-z I_j(z) cos(j angle).
    """
    z = max(lengthscale, 1 / MAX_STATES) ** -2.0  # anything shorter needs too many states as well
    shares = ive(np.arange(int(10 * z**0.5) + 25), z)
    highest = np.count_nonzero(2 * np.cumsum(shares[::-1]) > _NEGLIGIBLE) - 1
    multiples = np.arange(-highest, highest + 1)
    j = np.abs(multiples)
    amplitudes = np.sqrt(np.where(j, 2, 1) * shares[j])
    return multiples.astype(float), amplitudes, z * (1 - shares[j + 1] / shares[j]) - j
