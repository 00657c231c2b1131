"""Counts, whose rate is the exponential of the function."""

import numpy as np
from scipy import special

from ..._checks import Array, refuse
from ..._constants import LOG_2PI
from .base import Cdf, Expectation, Observable, crossing, in_chunks

_LARGEST_LOG = 300.0  # of a rate, so that its square is finite
_DROP = 25.0  # nats below its peak at which an integrand is cut off
_SHARES = np.linspace(0, 1, 96)
_NORMAL_NODES = np.arange(-6.5, 6.6, 0.325)
_GAMMA_NODES = np.arange(-16, 7, 0.325)  # in standard deviations; a log Gamma has a long left tail


class Poisson(Observable):
    """y ~ Poisson(exp(f + e)), where e ~ N(0, noise) lets counts vary more than their rate does.

    A fit treats e as part of the function, so `expectation` leaves it out.
    """

    name = "poisson"

    def check(self, y: Array) -> None:
        rule = "With likelihood='poisson', y must hold whole numbers of 0 or more"
        refuse((y < 0) | (y != np.rint(y)), y, rule)

    def guess(self, y: Array) -> Array:
        return np.log(y + 0.5)[None]

    def informative_share(self, y: Array) -> float:
        return min(2 * np.count_nonzero(y) / len(y), 1.0)

    def white_evidence(self, y: Array) -> float:
        return _log_mass(y, np.log(y.mean() + 1e-300)).sum()

    def expectation(self, y: Array, mean: Array, variance: Array, noise: Array) -> Expectation:
        y = y if y.any() else y + 0.5 / len(y)  # Jeffreys's prior, or the rate would sink for ever
        rate = _exp(mean + variance / 2)
        value = _log_mass(y, mean + variance / 2) - y * variance / 2
        return Expectation(value.sum(), y - rate, rate)

    def moments(self, mean: Array, variance: Array, noise: Array) -> tuple[Array, Array]:
        variance = variance + noise
        rate = _exp(mean + variance / 2)
        return rate, rate + _exp(2 * (mean + variance), 700.0) * -np.expm1(-variance)

    def joint_moments(self, mean: Array, covariance: Array, noise: Array) -> tuple[Array, Array]:
        rate = self.moments(mean, covariance.diagonal(), noise)[0]
        return rate, np.outer(rate, rate) * np.expm1(covariance + np.diag(noise)) + np.diag(rate)

    def moment_slopes(
        self, observed: Array, total: Array, d_mean: Array, d_variance: Array
    ) -> tuple[Array, Array]:
        rate, spread = observed[:, None], (total - observed)[:, None]
        d_log_rate = d_mean + d_variance / 2
        return rate * d_log_rate, (rate + 2 * spread) * d_log_rate + (spread + rate**2) * d_variance

    def log_density(self, y: Array, mean: Array, variance: Array, noise: Array) -> Array:
        return in_chunks(_log_density, y, mean, np.maximum(variance + noise, 1e-20))

    def mass(self, y: Array, mean: Array, variance: Array, noise: Array) -> Array:
        return np.exp(self.log_density(y, mean, variance, noise))

    def cdf(self, y: Array, mean: Array, variance: Array, noise: Array) -> Array:
        """It is smooth between whole numbers, so that quantiles can be found as roots."""
        return in_chunks(_cdf, y + 1, mean, np.sqrt(variance + noise))

    def quantile(self, p: float, cdf: Cdf, mean: Array, variance: Array, noise: Array) -> Array:
        z = -special.ndtri(min(p, 1 - p) / 2)
        reach = z * np.sqrt(variance + noise)
        least, most = _exp((mean - reach).min(axis=0)), _exp((mean + reach).max(axis=0))
        low, high = np.maximum(least - z * np.sqrt(least) - 1, 0), most + z * np.sqrt(most) + z**2
        logs = crossing(p, lambda t, rows: cdf(np.expm1(t), rows), np.log1p(low), np.log1p(high))
        return np.ceil(np.expm1(logs))

    def draw(self, f: Array, noise: Array, rng: np.random.Generator) -> Array:
        rate = _exp(f + np.sqrt(noise) * rng.normal(size=f.shape))
        countable = np.minimum(rate, 1e18)  # NumPy's limit; beyond it a count is its rate
        return rng.poisson(countable) + (rate - countable)


def _exp(x: Array, most: float = _LARGEST_LOG) -> Array:
    return np.exp(np.minimum(x, most))


def _log_mass(y: Array, f: Array) -> Array:
    """log p(y | f), taken about its peak so that large counts lose no digits."""
    size = np.where(y > 0, y, 1.0)
    stirling = -0.5 * (LOG_2PI + np.log(size)) - 1 / (12 * size)
    peak = np.where(y < 1e3, special.xlogy(y, y) - y - special.gammaln(y + 1), stirling)
    gap = np.minimum(f - np.log(size), _LARGEST_LOG)
    return np.where(y > 0, peak + y * (gap - np.expm1(gap)), -_exp(f))


def _log_density(y: Array, mean: Array, variance: Array) -> Array:
    """The trapezoid rule, between the points where the integrand has dropped from its mode."""
    pull = special.wrightomega(mean + variance * y + np.log(variance))  # variance times the rate
    mode = np.where(pull > 1, np.log(np.maximum(pull, 1) / variance), mean + variance * y - pull)
    rate = _exp(mode)
    reach = np.sqrt(2 * _DROP / (rate + 1 / variance))
    ends = np.hstack([-reach, np.minimum(reach, np.log1p(_DROP / (rate + 1e-300)) + 1)])
    for _ in range(4):  # Newton's method
        drop = ends**2 / (2 * variance) + rate * (np.expm1(ends) - ends)
        ends -= (drop - _DROP) / (ends / variance + rate * np.expm1(ends))
    width = ends[:, 1:] - ends[:, :1]
    steps = ends[:, :1] + width * _SHARES
    terms = _log_mass(y, mode + steps) - (mode - mean + steps) ** 2 / (2 * variance)
    scale = np.log(width * _SHARES[1]) - 0.5 * (LOG_2PI + np.log(variance))
    return special.logsumexp(terms + scale, axis=1)


def _cdf(shape: Array, mean: Array, std: Array) -> Array:
    """P(log G > f) for G ~ Gamma(shape), as a sum over the narrower of the two variables."""
    width = np.sqrt(1 / shape + 0.6 / shape**2)
    result, sharp = np.empty(len(shape)), (std < width)[:, 0]
    rates = _exp(mean[sharp] + std[sharp] * _NORMAL_NODES)
    weights = special.softmax(-0.5 * _NORMAL_NODES**2)
    result[sharp] = special.gammaincc(shape[sharp], rates) @ weights
    shape, mean, std, gaps = shape[~sharp], mean[~sharp], std[~sharp], width[~sharp] * _GAMMA_NODES
    weights = special.softmax(shape * (gaps - np.expm1(gaps)), axis=1)
    result[~sharp] = (special.ndtr((np.log(shape) + gaps - mean) / std) * weights).sum(axis=1)
    return result
