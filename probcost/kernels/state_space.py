"""State-space forms of the basic kernels over one column, which is called time.

Each form writes the process as a sum of *features*, known functions of time, times independent
copies of a latent process of variance 1. The latent process is a Matérn (Hartikainen and Särkkä
2010), or does not change. A periodic kernel's features are its Fourier series (Solin and Särkkä
2014). Features have shape (count, times), or (count, 1) if they never change.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ive

from .._data.checks import Array

MAX_STATES = 1024  # in a whole kernel's state; each row costs the square of their number

_NEGLIGIBLE = 1e-16  # the share of a periodic kernel's variance that its series may leave out


@dataclass(frozen=True)
class Form:
    """One constant feature, the standard deviation: the form of `Constant` and of `Matern`."""

    leaf: Any  # bound
    nu: float | None = None  # of the latent Matérn process; None if it does not change

    @property
    def order(self) -> int:
        """The number of states in one copy of the latent process."""
        return 1 if self.nu is None else round(self.nu + 0.5)

    @property
    def rate(self) -> float:
        """How fast the latent process forgets, per unit of time."""
        return 0.0 if self.nu is None else (2 * self.nu) ** 0.5 / self.leaf.lengthscale.item()

    @property
    def feature_count(self) -> int:
        return 1

    @property
    def std(self) -> float:
        return np.sqrt(self.leaf.variance).item()

    def features(self, times: Array) -> Array:
        return np.full((1, 1), self.std)

    def level_features(self, times: Array) -> Array:
        """The features of the kernel's `Leaf.level`."""
        return self.features(times)

    def time_derivative(self, times: Array) -> Array:
        return np.zeros((1, 1))

    def log_derivative(self, name: str, times: Array, origin: float) -> Array:
        """The features' derivative in the log of a hyperparameter; by default, of the variance."""
        return 0.5 * self.features(times)


class LinearForm(Form):
    """One feature, the time since the centre."""

    def features(self, times: Array) -> Array:
        return self.std * (times[None] - self.leaf.center)

    def time_derivative(self, times: Array) -> Array:
        return np.full((1, 1), self.std)


class _Harmonics(NamedTuple):
    multiples: Array  # of the base frequency; negative for sines
    amplitudes: Array
    log_slopes: Array  # of the log amplitudes, in the log of the length scale


class FourierForm(Form):
    """Sines from the highest harmonic down, a constant, then cosines from the lowest up."""

    @property
    def harmonics(self) -> _Harmonics:
        return _harmonics(self.leaf.lengthscale.item())

    @property
    def feature_count(self) -> int:
        return len(self.harmonics.multiples)

    def features(self, times: Array) -> Array:
        period = self.leaf.period
        # The remainder is exact, so large offsets lose nothing.
        turn = np.exp(2j * np.pi / period * np.fmod(times, period))
        turns = np.cumprod(np.broadcast_to(turn, (self.feature_count // 2, len(times))), axis=0)
        waves = np.vstack([turns.imag[::-1], np.ones(len(times)), turns.real])
        return (self.std * self.harmonics.amplitudes)[:, None] * waves

    def level_features(self, times: Array) -> Array:
        return (self.std * self.harmonics.amplitudes * (self.harmonics.multiples == 0))[:, None]

    def time_derivative(self, times: Array) -> Array:
        # Each cosine's derivative is a multiple of its sine, which lies opposite, and vice versa.
        frequencies = -2 * np.pi / self.leaf.period * self.harmonics.multiples
        return frequencies[:, None] * self.features(times)[::-1]

    def log_derivative(self, name: str, times: Array, origin: float) -> Array:
        if name == "period":
            # The phase is held at `origin`. Any time would do, but a far one costs digits.
            return (origin - times) * self.time_derivative(times)
        if name == "lengthscale":
            return self.harmonics.log_slopes[:, None] * self.features(times)
        return super().log_derivative(name, times, origin)


@lru_cache(maxsize=64)
def _harmonics(lengthscale: float) -> _Harmonics:
    """With z = lengthscale^-2, the kernel is the sum over integers j of e^-z I_j(z) cos(j t)."""
    z = max(lengthscale, 1 / MAX_STATES) ** -2.0  # anything shorter needs too many states as well
    shares = ive(np.arange(int(10 * z**0.5) + 25), z)
    highest = np.count_nonzero(2 * np.cumsum(shares[::-1]) > _NEGLIGIBLE) - 1
    multiples = np.arange(-highest, highest + 1)
    j = np.abs(multiples)
    amplitudes = np.sqrt(np.where(j, 2, 1) * shares[j])
    return _Harmonics(multiples.astype(float), amplitudes, z * (1 - shares[j + 1] / shares[j]) - j)
