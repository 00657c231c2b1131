"""State-space forms of the basic kernels, each over one column, which is called time here.

Each form writes the process as a sum of *features*, known functions of time, times independent
copies of a latent process of variance 1. The latent process is a Matérn (Hartikainen and Särkkä
2010) or a damped trend, or does not change. A periodic kernel's features are its Fourier series
(Solin and Särkkä 2014). Features have shape (count, times), or (count, 1) if they never change.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ive

from .._data.checks import Array
from . import matern_sde

MAX_STATES = 1024  # in a whole kernel's state; each row costs the square of their number

APART = 1e30  # the gap between rows of different series, after which nothing is remembered

_NEGLIGIBLE = 1e-16  # the share of a periodic kernel's variance that its series may leave out


@dataclass(frozen=True)
class Form:
    """One constant feature, the standard deviation: the form of `Constant` and of `Matern`."""

    leaf: Any  # bound
    nu: float | None = None  # of the latent Matérn process; None if it does not change

    @property
    def column(self) -> int:
        """The one that its features read."""
        return int(self.leaf.positions[0]) if len(self.leaf.positions) else 0

    @property
    def changes(self) -> bool:
        """Whether the latent process does."""
        return self.nu is not None

    @property
    def order(self) -> int:
        """The number of states in one copy of the latent process."""
        return 1 if self.nu is None else round(self.nu + 0.5)

    def drift(self) -> Array:
        """F in dx = F x dt + dw, for one copy, whose stationary covariance is the identity."""
        return self._rate * matern_sde.drift(self.order)

    def transition(self, gaps: Array) -> Array:
        """exp(F gap), with shape (order, order, gaps)."""
        return matern_sde.transition(self.order, self._rate * gaps)

    def process_noise(self, gaps: Array) -> Array:
        """The covariance that each gap adds, with shape (order, order, gaps)."""
        return matern_sde.process_noise(self.order, self._rate * gaps)

    @property
    def _rate(self) -> float:
        return (2 * self.order - 1) ** 0.5 / self.leaf.lengthscale.item()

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
        return np.zeros((self.feature_count, 1))

    def log_derivative(self, name: str, times: Array, origin: float) -> Array:
        """The features' derivative in the log of a hyperparameter; by default, of the variance."""
        return 0.5 * self.features(times)


class LinearForm(Form):
    """One feature, the time since the centre."""

    def features(self, times: Array) -> Array:
        return self.std * (times[None] - self.leaf.center)

    def time_derivative(self, times: Array) -> Array:
        return np.full((1, 1), self.std)


class DampedForm(Form):
    """The level and the slope of a `DampedTrend`, which forget at a slow rate and a fast one."""

    changes = True
    order = 2

    def drift(self) -> Array:
        fast, slow = self._rates
        return np.array([[0, (fast * slow) ** 0.5], [-((fast * slow) ** 0.5), -fast - slow]])

    def transition(self, gaps: Array) -> Array:
        return np.eye(2)[..., None] + self._modes.T @ np.expm1(-np.outer(self._rates, gaps))

    def process_noise(self, gaps: Array) -> Array:
        """The integral of the response to a shock in the slope, times itself."""
        responses, rates = self._modes[:, 1], np.add.outer(self._rates, self._rates)[..., None]
        integrals = -np.expm1(-rates * gaps) * (2 * self._rates.sum() / rates)
        return np.einsum("aj,bk,abn->jkn", responses, responses, integrals)

    @property
    def _rates(self) -> Array:
        return 1 / np.array([self.leaf.damping, self.leaf.memory])

    @property
    def _modes(self) -> Array:
        """For each rate, the transpose of the matrix that decays at it in exp(F gap)."""
        (fast, slow), drift = self._rates, self.drift().T
        return np.array([-drift - slow * np.eye(2), drift + fast * np.eye(2)]) / (fast - slow)


class SeasonForm(Form):
    """The waves of a `Season`."""

    @property
    def feature_count(self) -> int:
        return len(self.leaf.shares)

    def features(self, times: Array) -> Array:
        return self._amplitudes * self._waves(times)

    def time_derivative(self, times: Array) -> Array:
        return self._amplitudes * self.leaf.wave_slopes(times)

    def log_derivative(self, name: str, times: Array, origin: float) -> Array:
        slopes = self.leaf.share_slopes[:, None] if name == "decay" else 1.0
        return 0.5 * slopes * self.features(times)

    def _waves(self, times: Array) -> Array:
        return self.leaf.waves(times)

    @property
    def _amplitudes(self) -> Array:
        return self.std * np.sqrt(self.leaf.shares)[:, None]


class SeriesForm(Form):
    """1 within a series and 0 between two: a state that is drawn anew for each."""

    changes = True

    def drift(self) -> Array:
        return np.zeros((1, 1))

    def transition(self, gaps: Array) -> Array:
        return (gaps < APART).astype(float)[None, None]

    def process_noise(self, gaps: Array) -> Array:
        return 1 - self.transition(gaps)


@dataclass(frozen=True)
class TableForm(Form):
    """A label's features, looked up by its code. The last two serve later and missing labels."""

    table: Any = None  # (features, labels + 2)

    @property
    def feature_count(self) -> int:
        return len(self.table)

    def features(self, times: Array) -> Array:
        return self.std * self.table[:, np.minimum(times, self.table.shape[1] - 2).astype(int)]


class EffectForm(SeasonForm):
    """The cosines of `MainEffects`."""

    def _waves(self, times: Array) -> Array:
        return self.leaf.features(times[None])

    def time_derivative(self, times: Array) -> Array:
        return self._amplitudes * self.leaf._slopes(times[None])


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
