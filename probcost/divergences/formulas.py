"""What each divergence adds up, point by point.

Tables, sums, quadrature and Monte Carlo all add up these terms. No term of a divergence is
negative, and none loses digits as p nears q. Callers silence floating-point warnings.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from .._data.checks import Array

# Below this |r|, the first 7 terms of the series for exp(-r) - 1 + r reach full precision.
_SERIES_REACH = 0.02
_SERIES = [(-1) ** k / math.factorial(k) for k in range(8, 1, -1)]


class FromProbabilities:
    """p and q at the same points, given as they are."""

    def __init__(self, p: Array, q: Array | None = None) -> None:
        self.p, self.q = p, p if q is None else q
        self.gap = p - self.q

    @cached_property
    def log_p(self) -> Array:
        return np.log(self.p)

    @cached_property
    def log_q(self) -> Array:
        return np.log(self.q)

    @cached_property
    def log_ratio(self) -> Array:
        excess = np.where(self.gap == 0, 0.0, self.gap / self.q)
        close = np.abs(excess) < 0.5
        near = np.log1p(excess)
        return near if close.all() else np.where(close, near, self.log_p - self.log_q)


class FromLogs:
    """p and q at the same points, given as logs.

    `log_weight` scales `p`, `q` and `gap` but not the logs, so that a huge Jacobian or importance
    weight meets a tiny density before either leaves the range of floats.
    """

    def __init__(self, log_p: Array, log_q: Array | None = None, *, log_weight: Any = 0.0) -> None:
        self.log_p, self.log_q = log_p, log_p if log_q is None else log_q
        self.log_weight = log_weight

    @cached_property
    def p(self) -> Array:
        return np.exp(self.log_p + self.log_weight)

    @cached_property
    def q(self) -> Array:
        return np.exp(self.log_q + self.log_weight)

    @cached_property
    def gap(self) -> Array:
        share = np.copysign(np.expm1(-np.abs(self.log_ratio)), self.log_ratio)
        return np.where(share == 0, 0.0, np.maximum(self.p, self.q) * share)

    @cached_property
    def log_ratio(self) -> Array:
        return np.where(self.log_p == self.log_q, 0.0, self.log_p - self.log_q)


Points: TypeAlias = FromProbabilities | FromLogs


@dataclass(frozen=True, eq=False)
class Formula:
    """A divergence as a sum or an integral.

    Attributes
    ----------
    name : str
    terms : callable
        The summand or integrand.
    degree : int
        The power of a weight on p and q that comes out of `terms`.
    divides_by : tuple of int
        The sides, 0 for p and 1 for q, whose zeros make it infinite if the other has mass there.
    """

    name: str
    terms: Callable[[Points], Array]
    degree: int = 1
    divides_by: tuple[int, ...] = ()

    def weighted(self, log_weight: Any, *logs: Array) -> Array:
        """The terms times a weight, from log p and log q."""
        return self.terms(FromLogs(*logs, log_weight=log_weight / self.degree))


def _times_p(at: Points, values: Array) -> Array:
    """p times `values`. An infinity counts wherever p is truly positive, however small."""
    product = at.p * values
    if not np.isnan(product).any():
        return product
    return np.where(at.log_p == -np.inf, 0.0, np.where(np.isinf(values), values, product))


def exp_remainder(r: Array) -> Array:
    """exp(-r) - 1 + r, to full precision."""
    return np.where(np.abs(r) < _SERIES_REACH, _series(r), np.expm1(-r) + r)


def _series(r: Array) -> Array:
    return np.polyval(_SERIES, r) * r * r


def _kl(at: Points) -> Array:
    """p log(p / q) - p + q. The last two sum to 0, and cancel the first-order part."""
    r = at.log_ratio
    close = np.abs(r) < _SERIES_REACH
    if close.all():
        return at.p * _series(r)
    terms = _times_p(at, r) - at.gap
    terms[close] = at.p[close] * _series(r[close])
    return terms


def _hellinger(at: Points) -> Array:
    """(sqrt p - sqrt q)^2."""
    return np.maximum(at.p, at.q) * np.square(np.expm1(-0.5 * np.abs(at.log_ratio)))


def _jeffreys(at: Points) -> Array:
    return np.where(np.isinf(at.log_ratio), np.inf, at.gap * at.log_ratio)


def _jensen_shannon(at: Points) -> Array:
    """(p log(p / m) + q log(q / m)) / 2, with m the mean of p and q."""
    r = np.minimum(np.abs(at.log_ratio), 700.0)
    contrast = np.tanh(r / 2)  # |p - q| / (p + q)
    shape = contrast * r + np.log1p(-np.square(contrast))
    if not (close := r < 2).all():
        odds = np.exp(-r)
        shape = np.where(close, shape, 2 * (math.log(2) - np.log1p(odds) - r * odds / (1 + odds)))
    return (at.p + at.q) * shape / 4


ENTROPY = Formula("entropy", lambda at: _times_p(at, -at.log_p))
CROSS_ENTROPY = Formula("cross_entropy", lambda at: _times_p(at, -at.log_q), divides_by=(1,))
KL = Formula("kl", _kl, divides_by=(1,))
L1 = Formula("l1", lambda at: np.abs(at.gap))
SQUARED_L2 = Formula("squared_l2", lambda at: np.square(at.gap), degree=2)
HELLINGER = Formula("squared_hellinger", _hellinger)
JEFFREYS = Formula("jeffreys", _jeffreys, divides_by=(0, 1))
JENSEN_SHANNON = Formula("jensen_shannon", _jensen_shannon)
