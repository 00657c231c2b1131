"""What fitting and prediction ask of a likelihood.

Throughout, the latent function is Gaussian with some `mean` and `variance` at each row, and `noise`
is that row's noise parameter, which classes ignore.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import special

from ...._data.checks import Array
from ...._numerics.constants import SMALLEST
from ...._util.chunks import row_chunks

Cdf = Callable[[Array, np.ndarray], Array]  # of values at some of the rows

_DROP = 25.0  # nats below its peak at which an integrand is cut off
_SHARES = np.linspace(0, 1, 128)


class Expectation(NamedTuple):
    """E log p(y | f) or a lower bound on it, and its derivatives, of shape (functions, rows)."""

    values: Array  # (rows,)
    slope: Array  # in the mean
    precision: Array  # -2 times that in the variance


class Likelihood(ABC):
    """p(y | f). It answers all that the rest of the package needs to know about it."""

    name: ClassVar[str]
    is_conjugate: ClassVar[bool] = False  # the posterior is Gaussian, so it needs no sites
    is_additive: ClassVar[bool] = False  # y is f plus noise
    is_categorical: ClassVar[bool] = False  # y is a label
    is_concave: ClassVar[bool] = True  # its log, in f, so that the best q is unique
    takes_noise: ClassVar[bool] = True  # it has a noise level to tune
    needs_noise: ClassVar[bool] = False  # that level must be above 0

    def known_noise(self, y_var: Array | None, trials: Array | None) -> Array | None:
        """The known part of each row's noise, from what the user gave. None stands for none."""
        if trials is not None:
            raise ValueError("trials needs likelihood='binomial'.")
        if y_var is not None and not self.is_additive:
            raise ValueError(
                f"With likelihood={self.name!r} the rate sets the variance; omit y_var."
            )
        return y_var

    def read(self, y: Array, noise: Array) -> Array:
        """The user's observations as the other methods take them. Impossible ones are refused."""
        return y

    @abstractmethod
    def guess(self, y: Array) -> Array:
        """Rough, tame values of the latent functions, of shape (functions, rows), to start from."""

    def second_guess(self, X: Array, y: Array) -> Array | None:
        """Another reading of the data, of shape (rows,), if there is one worth its own search."""
        return None

    def warning(self, y: Array) -> str:
        """Why it does not suit these observations, if it does not."""
        return ""

    @abstractmethod
    def expectation(self, y: Array, mean: Array, variance: Array, noise: Array) -> Expectation:
        """The data's part of the ELBO, for moments of shape (functions, rows)."""

    def null_evidence(self, y: Array, y_var: Array) -> float:
        """The log likelihood of about the best constant function."""
        guess = self.guess(y)
        level = np.full_like(guess, np.median(guess))
        noise = y_var + self.takes_noise * (guess.var() / 2 + SMALLEST)
        return self.expectation(y, level, 0 * level, noise).values.sum()

    def informative_share(self, y: Array) -> float:
        """How much of a subset of the rows tells of the function; rare events tell little."""
        return 1.0

    def having_seen(self, y: Array) -> Self:
        """The likelihood to predict with, after these observations."""
        return self

    @abstractmethod
    def log_density(self, y: Array, mean: Array, variance: Array, noise: Array) -> Array:
        """log E p(y | f)."""

    @abstractmethod
    def in_pymc(self, pm: Any, f: Any, noise: Any, y: Array) -> Any:
        """The observed variable "y", in the current model of the module `pm`."""


class Observable(Likelihood):
    """A likelihood of numbers, with the distribution of a new one. Arguments broadcast."""

    def response(self, f: Array) -> Array:
        """The mean of an observation, given the function: the inverse of the link."""
        return f

    def moments(self, mean: Array, variance: Array, noise: Array) -> tuple[Array, Array]:
        """The mean and variance of an observation."""
        return mean, variance + noise

    def joint_moments(self, mean: Array, covariance: Array, noise: Array) -> tuple[Array, Array]:
        """Their mean and covariance, with the function's correlations. It overwrites those."""
        variance = covariance.diagonal().copy()
        if not self.is_additive:
            signal = self.moments(mean, variance, 0 * noise)[1]
            slopes = np.sqrt(signal / np.maximum(variance, SMALLEST))
            covariance *= np.outer(slopes, slopes)
        mean, total = self.moments(mean, variance, noise)
        np.fill_diagonal(covariance, total)
        return mean, covariance

    @abstractmethod
    def cdf(self, y: Array, mean: Array, variance: Array, noise: Array) -> Array: ...

    def mass(self, y: Array, mean: Array, variance: Array, noise: Array) -> Array:
        """The probability of exactly y."""
        return np.zeros(np.broadcast(y, mean).shape)

    @abstractmethod
    def quantile(self, p: float, cdf: Cdf, mean: Array, variance: Array, noise: Array) -> Array:
        """Where the `cdf` of a mixture reaches p. Its parts have shape (members, rows)."""

    @abstractmethod
    def draw(self, f: Array, noise: Array, rng: np.random.Generator) -> Array:
        """An observation for each value of the function."""

    @staticmethod
    def _crossing(p: float, cdf: Cdf, each: Array) -> Array:
        """A mixture's quantile, which lies among those of its members."""
        return each[0] if len(each) == 1 else crossing(p, cdf, each.min(axis=0), each.max(axis=0))


def crossing(p: float, cdf: Cdf, low: Array, high: Array) -> Array:
    """For each row, the least value between `low` and `high` at which the cdf reaches p."""
    from scipy.optimize.elementwise import find_root

    def excess(share: Array, rows: np.ndarray) -> Array:
        return cdf(low[rows] + share * (high - low)[rows], rows) - p

    found = find_root(excess, (0.0, 1.0), args=(np.arange(len(low)),), tolerances={"xatol": 1e-12})
    at_an_end = np.where(found.f_bracket[0] >= 0, 0.0, 1.0)
    return low + np.where(found.success, found.x, at_an_end) * (high - low)


def first_reaching(p: float, cdf: Cdf, short: Array, enough: Array) -> Array:
    """The same among whole numbers, by bisection. The cdf is below p at `short`, from -1 up."""
    while len(rows := np.flatnonzero(enough - short > 1 + 1e-12 * enough)):
        middle = np.sqrt((short[rows] + 2) * (enough[rows] + 2)) - 2  # it may span many powers
        middle = np.maximum(np.floor(middle), short[rows] + 1)
        reaches = cdf(middle, rows) >= p
        enough[rows[reaches]], short[rows[~reaches]] = middle[reaches], middle[~reaches]
    return enough


def in_chunks(function: Callable[..., Array], *arrays: Array) -> Array:
    """Apply a quadrature to broadcast arrays. It gets short columns, and puts nodes beside."""
    shaped = np.broadcast_arrays(*arrays)
    flat = [array.reshape(-1, 1) for array in shaped]
    parts = [function(*(x[rows] for x in flat)) for rows in row_chunks(len(flat[0]), size=256)]
    return np.concatenate(parts).reshape(shaped[0].shape)


def log_integral(concave: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """The log integral of exp(concave), by the trapezoid rule once it has closed in on the mass."""
    for _ in range(12):
        step = (high - low) * _SHARES[1]
        logs = concave(low + (high - low) * _SHARES)
        counts = logs > logs.max(axis=1, keepdims=True) - _DROP
        before, after = (
            np.maximum(x.argmax(axis=1)[:, None] - 1, 0) for x in (counts, counts[:, ::-1])
        )
        loose = before + after > len(_SHARES) / 2
        if not loose.any():
            break
        low, high = low + loose * before * step, high - loose * after * step
    return special.logsumexp(logs, axis=1) + np.log(step[:, 0])
