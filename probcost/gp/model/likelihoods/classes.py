"""Class labels, coded 0, 1, ...: two by the logistic function, and more by the softmax."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.special import entr, ndtr, ndtri

from ...._data.checks import Array
from ...._util.chunks import row_chunks
from .base import Expectation, Likelihood

# The logistic function is within 1e-6 of sum(weight * Phi(f / scale)), a least-squares fit. So its
# Gaussian expectations have closed forms, which hold however wide the Gaussian is.
_WEIGHTS = np.array([0.0427800272, 0.2671248727, 0.3967324477, 0.2352471539, 0.0551448348])
_WEIGHTS = np.append(_WEIGHTS, 1 - _WEIGHTS.sum())
_SCALES = np.array([0.88955717, 1.22668272, 1.67035455, 2.25660417, 3.01452099, 4.02312770])

_GUESS = 2.0  # the log odds that a label suggests
_DRAWS = 512
_NEWTON_STEPS = 50


def logistic_moments(mean: Array, variance: Array) -> tuple[Array, Array, Array]:
    """E log(1 + exp(f)), and its first two derivatives in the mean, for moments (1, rows)."""
    spread = np.sqrt(variance + _SCALES[:, None] ** 2)
    z = mean / spread
    chance, density = _WEIGHTS @ ndtr(z), np.exp(-0.5 * z**2) / np.sqrt(2 * np.pi)
    return mean[0] * chance + _WEIGHTS @ (spread * density), chance, _WEIGHTS @ (density / spread)


class Classes(Likelihood):
    is_categorical = True
    takes_noise = False

    def log_density(self, y: Array, mean: Array, variance: Array, noise: Array) -> Array:
        """For moments of shape (functions, members, rows)."""
        each = np.array(list(map(self.probabilities, mean.swapaxes(0, 1), variance.swapaxes(0, 1))))
        return np.log(np.maximum(each[:, np.arange(len(y)), y.astype(int)], 1e-300))

    def informative_share(self, y: Array) -> float:
        others = len(y) - int(np.bincount(y.astype(int)).max())  # than the commonest class
        return min(2 * max(others, 1) / len(y), 1.0)

    def null_evidence(self, y: Array, y_var: Array) -> float:
        return -len(y) * entr(np.bincount(y.astype(int)) / len(y)).sum()

    @abstractmethod
    def probabilities(self, mean: Array, variance: Array) -> Array:
        """E p(class | f), of shape (rows, classes), for moments of shape (functions, rows)."""


class Bernoulli(Classes):
    """P(y = 1) = 1 / (1 + exp(-f))."""

    name = "bernoulli"

    def guess(self, y: Array) -> Array:
        return _GUESS * (2 * y[None] - 1)

    def expectation(self, y: Array, mean: Array, variance: Array, noise: Array) -> Expectation:
        sign = 2 * y - 1
        loss, wrong, bend = logistic_moments(-sign * mean, variance)
        return Expectation(-loss, (sign * wrong)[None], bend[None])

    def in_pymc(self, pm: Any, f: Any, noise: Any, y: Array) -> Any:
        return pm.Bernoulli("y", logit_p=f, observed=y.astype(np.int64))

    def probabilities(self, mean: Array, variance: Array) -> Array:
        z = mean / np.sqrt(variance + _SCALES[:, None] ** 2)
        return np.column_stack([_WEIGHTS @ ndtr(-z), _WEIGHTS @ ndtr(z)])


@dataclass(frozen=True)
class Softmax(Classes):
    """P(y = k) = exp(f_k) / sum(exp(f)), with a function for each class."""

    count: int

    name = "softmax"

    def guess(self, y: Array) -> Array:
        return _GUESS * (2 * self._indicators(y) - 1)

    def expectation(self, y: Array, mean: Array, variance: Array, noise: Array) -> Expectation:
        """The tilted bound of Knowles and Minka (2011).

        For any a, E log sum exp(f) <= sum(a^2 v) / 2 + log sum exp(m + (1 - 2 a) v / 2).
        """
        shifted, chosen = mean + variance / 2, self._indicators(y)
        tilt = _best_tilt(shifted, variance)
        normaliser, shares = _softmax(shifted - tilt * variance)
        value = (chosen * mean - tilt**2 * variance / 2).sum(axis=0) - normaliser
        return Expectation(value, chosen - shares, shares * (1 - shares))

    def probabilities(self, mean: Array, variance: Array) -> Array:
        """In single precision, whose error is far below that of the draws."""
        normals = _normals(self.count)[:, None]
        centred, std = np.array([mean - mean.max(axis=0), np.sqrt(variance)], np.float32)[..., None]
        chunks = row_chunks(mean.shape[1], normals.size, 2**16)
        draws = (centred[:, rows] + std[:, rows] * normals for rows in chunks)
        return np.hstack([_softmax(f)[1].mean(axis=2) for f in draws]).T + np.float64(1e-40)

    def in_pymc(self, pm: Any, f: Any, noise: Any, y: Array) -> Any:
        return pm.Categorical("y", logit_p=f, observed=y.astype(np.int64))

    def _indicators(self, y: Array) -> Array:
        return (y == np.arange(self.count)[:, None]).astype(float)


def _softmax(logits: Array) -> tuple[Array, Array]:
    """The log normaliser and the probabilities, along the first axis."""
    top = logits.max(axis=0)
    shares = np.exp(logits - top)
    total = shares.sum(axis=0)
    shares /= total
    return top + np.log(total), shares


def _best_tilt(shifted: Array, variance: Array) -> Array:
    """The a with a = softmax(shifted - a variance), by Newton's method on its logarithm."""
    logs = shifted / (1 + variance / 4)
    for _ in range(_NEWTON_STEPS):
        tilt = _softmax(logs)[1]
        gap, damping = shifted - tilt * variance - logs, 1 / (1 + tilt * variance)
        level = (tilt * damping * gap).sum(axis=0) / (tilt * damping).sum(axis=0)
        step = damping * (gap - level)
        # A rising share must not leap to where its own variance would have held it back.
        logs += np.minimum(step, 1 + np.maximum(np.log(1 / (tilt * variance + 1e-300)), 0))
        if np.abs(step).max() < 1e-6:
            break
    return _softmax(logs)[1]


@cache
def _normals(count: int) -> np.ndarray:
    """The same evenly spread draws for every row, of shape (count, draws)."""
    from scipy.stats import qmc

    half = ndtri(qmc.Sobol(count, rng=0).random(_DRAWS // 2)).T
    return np.ascontiguousarray(np.hstack([half, -half]), np.float32)
