"""What fitting and prediction ask of a likelihood.

Throughout, the latent function is Gaussian with some `mean` and `variance` at each row, and `noise`
is that row's noise parameter, which classes ignore.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ...._data.checks import Array
from ...._numerics.constants import SMALLEST
from ...._util.chunks import row_chunks

Cdf = Callable[[Array, np.ndarray], Array]  # of values at some of the rows


class Expectation(NamedTuple):
    """E log p(y | f) or a lower bound on it, and its derivatives, of shape (functions, rows)."""

    values: Array  # (rows,)
    slope: Array  # in the mean
    precision: Array  # -2 times that in the variance


class Likelihood(ABC):
    """p(y | f), as fitting sees it."""

    name: ClassVar[str]
    has_noise: ClassVar[bool] = False  # that adds to f
    is_concave: ClassVar[bool] = True  # its log, in f, so that the best q is unique

    def check(self, y: Array) -> None:  # noqa: B027  (most take any number)
        """Refuse observations that are impossible."""

    @abstractmethod
    def guess(self, y: Array) -> Array:
        """Rough, tame values of the latent functions, of shape (functions, rows), to start from."""

    def second_guess(self, X: Array, y: Array) -> Array | None:
        """Another reading of the data, of shape (rows,), if there is one worth its own search."""
        return None

    def doubt(self, y: Array) -> str:
        """Why it does not suit these observations, if it does not."""
        return ""

    @abstractmethod
    def expectation(self, y: Array, mean: Array, variance: Array, noise: Array) -> Expectation:
        """The data's part of the ELBO, for moments of shape (functions, rows)."""

    def white_evidence(self, y: Array) -> float:
        """The log likelihood of about the best constant function."""
        guess = self.guess(y)
        level, noise = np.full_like(guess, np.median(guess)), np.array(guess.var() / 2 + SMALLEST)
        return self.expectation(y, level, 0 * level, noise).values.sum()

    def informative_share(self, y: Array) -> float:
        """How much of a subset of the rows tells of the function; rare events tell little."""
        return 1.0


class Observable(Likelihood):
    """A likelihood of numbers, with the distribution of a new one. Arguments broadcast."""

    def having_seen(self, y: Array) -> Self:
        """The likelihood to predict with, after these observations."""
        return self

    def moments(self, mean: Array, variance: Array, noise: Array) -> tuple[Array, Array]:
        """The mean and variance of an observation."""
        return mean, variance + noise

    def joint_moments(self, mean: Array, covariance: Array, noise: Array) -> tuple[Array, Array]:
        """Their mean and covariance. The argument is overwritten."""
        np.fill_diagonal(covariance, self.moments(mean, covariance.diagonal(), noise)[1])
        return mean, covariance

    @abstractmethod
    def log_density(self, y: Array, mean: Array, variance: Array, noise: Array) -> Array: ...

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


def crossing(p: float, cdf: Cdf, low: Array, high: Array) -> Array:
    """For each row, the least value between `low` and `high` at which the cdf reaches p."""
    from scipy.optimize.elementwise import find_root

    def excess(share: Array, rows: np.ndarray) -> Array:
        return cdf(low[rows] + share * (high - low)[rows], rows) - p

    found = find_root(excess, (0.0, 1.0), args=(np.arange(len(low)),), tolerances={"xatol": 1e-12})
    at_an_end = np.where(found.f_bracket[0] >= 0, 0.0, 1.0)
    return low + np.where(found.success, found.x, at_an_end) * (high - low)


def in_chunks(function: Callable[..., Array], *arrays: Array) -> Array:
    """Apply a quadrature to broadcast arrays. It gets short columns, and puts nodes beside."""
    shaped = np.broadcast_arrays(*arrays)
    flat = [array.reshape(-1, 1) for array in shaped]
    parts = [function(*(x[rows] for x in flat)) for rows in row_chunks(len(flat[0]), size=256)]
    return np.concatenate(parts).reshape(shaped[0].shape)
