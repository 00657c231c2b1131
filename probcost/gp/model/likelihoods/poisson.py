"""Counts, whose rate is the exponential of the function."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from ...._data.checks import Array, refuse
from ...._numerics.constants import LOG_2PI
from .base import Cdf, Expectation, Observable, first_reaching, in_chunks, log_integral

_LARGEST_LOG = 150.0  # of a rate, so that its square is finite
_LEAST_NOISE = 1e-100  # which stands for none
_CEILING = 30.0  # on rates in moments, relative to the largest count or the median rate
_EVEN_NODES = np.arange(-6.5, 6.6, 0.325)
_NODES, _WEIGHTS = special.roots_hermitenorm(24)
_WEIGHTS /= _WEIGHTS.sum()


@dataclass(frozen=True)
class Poisson(Observable):
    """y ~ Poisson(g exp(f)), where g is a Gamma variable of mean 1 and variance `noise`.

    So counts may vary more than a Poisson's, as a negative binomial, with the same mean.
    """

    largest: float = np.inf  # of the training counts

    name = "poisson"

    def read(self, y: Array, noise: Array) -> Array:
        rule = "With likelihood='poisson', y must hold whole numbers of 0 or more"
        refuse((y < 0) | (y != np.rint(y)), y, rule)
        return y

    def guess(self, y: Array) -> Array:
        return np.log(y + 0.5)[None]

    def informative_share(self, y: Array) -> float:
        return min(2 * max(int(np.count_nonzero(y)), 1) / len(y), 1.0)

    def null_evidence(self, y: Array, y_var: Array) -> float:
        level = y.mean() + 1e-50
        noise = np.array(max(y.var() - level, 0) / level**2)
        return (_peak(y, noise) + _off_peak(y, np.log(level), noise)).sum()

    def expectation(self, y: Array, mean: Array, variance: Array, noise: Array) -> Expectation:
        y = y if y.any() else y + 0.5 / len(y)  # Jeffreys's prior, or the rate would sink for ever
        std = np.sqrt(variance[0])
        f = mean + std * _NODES[:, None]
        rate = _exp(f)
        damping = 1 / (1 + noise * rate)
        slopes = (y - rate) * damping
        # The second form is the rule's own derivative, which matters where the rule is coarse.
        bends = _WEIGHTS @ (rate * damping**2) * (1 + noise * y)
        precision = np.where(std < 1, bends, -(_WEIGHTS * _NODES) @ slopes / np.maximum(std, 1))
        values = _peak(y, noise) + _WEIGHTS @ _off_peak(y, f, noise)
        return Expectation(values, (_WEIGHTS @ slopes)[None], np.maximum(precision, 0)[None])

    def having_seen(self, y: Array) -> Self:
        return type(self)(float(y.max()))

    def response(self, f: Array) -> Array:
        return _exp(f)

    def moments(self, mean: Array, variance: Array, noise: Array) -> tuple[Array, Array]:
        rate, spread = self._rate_moments(mean, variance)
        return rate, rate + spread + noise * (spread + rate**2)

    def joint_moments(self, mean: Array, covariance: Array, noise: Array) -> tuple[Array, Array]:
        variance = np.maximum(covariance.diagonal(), 1e-100)
        rate, total = self.moments(mean, variance, noise)
        # The correlations are expm1(covariance), scaled; in this form nothing overflows.
        scale = np.sqrt(self._rate_moments(mean, variance)[1] / -np.expm1(-variance))
        shrink = np.exp(np.maximum(covariance, 0) - (variance[:, None] + variance) / 2)
        result = np.sign(covariance) * -np.expm1(-np.abs(covariance)) * shrink
        result *= np.outer(scale, scale)
        np.fill_diagonal(result, total)
        return rate, result

    def log_density(self, y: Array, mean: Array, variance: Array, noise: Array) -> Array:
        return in_chunks(_log_density, y, mean, np.sqrt(np.maximum(variance, 1e-16)), noise)

    def mass(self, y: Array, mean: Array, variance: Array, noise: Array) -> Array:
        return np.exp(self.log_density(y, mean, variance, noise))

    def cdf(self, y: Array, mean: Array, variance: Array, noise: Array) -> Array:
        above = np.floor(np.maximum(y, 0)) + 1
        return (y >= 0) * in_chunks(_cdf, above, mean, np.sqrt(variance), noise)

    def quantile(self, p: float, cdf: Cdf, mean: Array, variance: Array, noise: Array) -> Array:
        # Bernstein's bounds for f, g and the count in turn, each with a third of the tail.
        t = -np.log(min(p, 1 - p) / 3)
        of_f, of_g = np.sqrt(2 * t * variance), np.sqrt(2 * t * noise)
        least = (_exp(mean - of_f) * np.maximum(1 - of_g, 0)).min(axis=0)
        most = (_exp(mean + of_f) * (1 + of_g + t * noise)).max(axis=0)
        short = np.maximum(np.floor(least - np.sqrt(2 * t * least)), 0) - 1
        enough = np.ceil(most + np.sqrt(2 * t * most) + t)
        return first_reaching(p, cdf, short, enough)

    def draw(self, f: Array, noise: Array, rng: np.random.Generator) -> Array:
        noise = np.maximum(noise, _LEAST_NOISE)
        rate = _exp(f) * rng.gamma(1 / noise, noise, f.shape)
        countable = np.minimum(rate, 1e18)  # NumPy's limit; beyond it a count is its rate
        return rng.poisson(countable) + (rate - countable)

    def in_pymc(self, pm: Any, f: Any, noise: Any, y: Array) -> Any:
        rate, counts = pm.math.exp(f), y.astype(np.int64)
        if isinstance(noise, np.ndarray) and not noise.any():
            return pm.Poisson("y", rate, observed=counts)
        return pm.NegativeBinomial("y", mu=rate, alpha=1 / noise, observed=counts)

    def _rate_moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The mean and variance of exp(f), with a ceiling on it.

        Where f is very uncertain, they would otherwise be set by absurd rates far out in its tail.
        """
        mean, std = np.minimum(mean, _LARGEST_LOG), np.sqrt(variance) + 1e-100
        ceiling = np.log(_CEILING) + np.maximum(mean, np.log(max(self.largest, 1.0)))
        room = np.minimum((ceiling - mean) / std, 1e6)
        first, second = (
            np.exp(k * (mean + k * variance / 2) + special.log_ndtr(room - k * std))
            + np.exp(k * (mean + room * std) + special.log_ndtr(-room))
            for k in (1, 2)
        )
        unbounded = first**2 * np.expm1(np.minimum(variance, 100))  # which keeps more digits
        return first, np.where(room - 2 * std > 8, unbounded, np.maximum(second - first**2, 0))


def _exp(x: Array) -> Array:
    return np.exp(np.minimum(x, _LARGEST_LOG))


def _peak(y: Array, noise: Array) -> Array:
    """log p(y | rate = y). Taking densities about it keeps the digits of large counts."""
    size, shape = np.where(y > 0, y, 1.0), 1 / np.maximum(noise, _LEAST_NOISE)
    errors = _stirling(size + shape) - _stirling(shape) - _stirling(size)
    return np.where(y > 0, errors - 0.5 * (LOG_2PI + np.log(size) + np.log1p(size / shape)), 0.0)


def _stirling(x: Array) -> Array:
    """The error of Stirling's formula for log x!."""
    small, inverse = np.minimum(x, 30.0), 1 / np.maximum(x, 30.0)
    exact = special.gammaln(small) - (small - 0.5) * np.log(small) + small - LOG_2PI / 2
    return np.where(x < 30, exact, inverse * (1 / 12 - inverse**2 / 360))


def _off_peak(y: Array, f: Array, noise: Array) -> Array:
    """log p(y | f) - log p(y | rate = y)."""
    size, total = np.where(y > 0, y, 1.0), y + 1 / np.maximum(noise, _LEAST_NOISE)
    gap = np.minimum(f - np.log(size), _LARGEST_LOG)
    excess = size * np.expm1(gap) + (size - y)
    return y * gap - total * np.log1p(np.maximum(excess / total, 1e-16 - 1))


def _log_density(y: Array, mean: Array, std: Array, noise: Array) -> Array:
    def integrand(step: Array) -> Array:
        return _off_peak(y, mean + step, noise) - 0.5 * (step / std) ** 2

    pulled = np.where(y > 0, np.log(y + 1e-300), -np.log1p(std**2) - 1) - mean
    low, high = np.minimum(pulled, 0) - 8 * std, np.maximum(pulled, 0) + 8 * std
    return log_integral(integrand, low, high) + (_peak(y, noise) - np.log(std) - LOG_2PI / 2)[:, 0]


def _cdf(above: Array, mean: Array, std: Array, noise: Array) -> Array:
    """P(count < above), summed over f or, if that is the wider, over where the count crosses."""
    # A huge count is as good as certain beside f, and scaling it down saves it from rounding.
    shrink = np.maximum(above * np.minimum(1e-8 * std**2, 1e-8), 1.0)
    above, mean = above / shrink, mean - np.log(shrink)
    width = np.sqrt(1 / above + noise)
    result, sharp = np.empty(len(above)), (std < np.minimum(1.5 * width, 3))[:, 0]
    rates = _exp(mean[sharp] + std[sharp] * _EVEN_NODES)
    weights = special.softmax(-0.5 * _EVEN_NODES**2)
    result[sharp] = _below(above[sharp], rates, noise[sharp]) @ weights
    above, mean, std, noise, width = (x[~sharp] for x in (above, mean, std, noise, width))

    def integrand(f: Array) -> Array:
        return _off_peak(above, f, noise) + special.log_ndtr((f - mean) / std)

    low, high = np.log(above) - 25 * np.minimum(width, 1), np.log(above) + 8 * width + 25 * noise
    scale = np.log(above) + _peak(above, noise)
    result[~sharp] = np.exp(log_integral(integrand, low, high) + scale[:, 0])
    return result


def _below(above: Array, rates: Array, noise: Array) -> Array:
    result, plain = np.empty_like(rates), (noise * above < 1e-7)[:, 0]
    result[plain] = special.gammaincc(above[plain], rates[plain])
    odds = noise[~plain] * rates[~plain]
    result[~plain] = special.betainc(1 / noise[~plain], above[~plain], 1 / (1 + odds))
    return result
