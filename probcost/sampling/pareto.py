"""How heavy the tail of a sample is, and Pareto-smoothed importance weights.

The largest values are fitted by a generalised Pareto distribution. Its shape k says that moments
of order below 1/k exist: the variance for k < 0.5, the mean for k < 1. The fit is Zhang and
Stephens's (2009); the smoothing is that of Vehtari, Simpson, Gelman, Yao and Gabry (2024).
"""

import math

import numpy as np
from scipy.special import exprel, softmax

from .._data.checks import Array

_SHORTEST_TAIL = 5  # values; fewer cannot be fitted
# Log weights that differ by less than this differ by rounding, and cannot move an estimate.
_FLAT = 1e-8


def tail_length(n: int) -> int:
    """How many of `n` values count as their tail."""
    return math.ceil(min(n / 5, 3 * math.sqrt(n)))


def k_limit(n: int) -> float:
    """The largest Pareto k at which `n` smoothed weights can be trusted."""
    return min(1 - 1 / math.log10(max(n, 10)), 0.7)


def fit_generalized_pareto(excess: Array) -> tuple[float, float]:
    """The shape k and the scale of positive, ascending excesses over a threshold."""
    n = len(excess)
    unit = excess[int(n / 4 + 0.5) - 1]
    x = excess / unit
    # Average theta = -k / scale over a grid of its prior, weighted by the profile likelihood.
    size = 30 + math.isqrt(n)
    thetas = 1 / x[-1] + (1 - np.sqrt(size / (np.arange(size) + 0.5))) / 3
    thetas = thetas[thetas != 0]
    shapes = np.log1p(-np.outer(thetas, x)).mean(axis=1)
    theta = softmax(n * (np.log(-thetas / shapes) - shapes - 1)) @ thetas
    k = np.log1p(-theta * x).mean()
    # Ten pseudo-observations at 0.5 steady short tails.
    return float((n * k + 5) / (n + 10)), float(-k / theta * unit)


def pareto_k(log_weights: Array, n: int | None = None) -> float:
    """The shape of the upper tail of the weights, given as logs of shape (m,).

    It is -inf for weights with no tail (the largest are equal), and inf when too few weights are
    positive to tell, or any is NaN or infinite. Pass `n` when these are only the largest of `n`.
    """
    return _fit_tail(log_weights, n or len(log_weights))[0]


def smooth_log_weights(log_weights: Array) -> tuple[Array, float]:
    """Pareto-smoothed log weights of shape (n,), and their Pareto k.

    The largest weights are replaced by the quantiles of their fitted tail. The scale is kept, so
    the mean weight still estimates the normalising constant; nothing is normalised.
    """
    smoothed = np.array(log_weights, dtype=float)
    k, scale, tail, cutoff = _fit_tail(smoothed, len(smoothed))
    if math.isfinite(k):
        largest = smoothed[tail[-1]]
        depth = -np.log1p(-(np.arange(len(tail)) + 0.5) / len(tail))
        with np.errstate(over="ignore"):
            quantiles = scale * depth * exprel(k * depth) + math.exp(cutoff - largest)
        smoothed[tail] = largest + np.minimum(np.log(quantiles), 0)
    return smoothed, k


def _fit_tail(log_weights: Array, n: int) -> tuple[float, float, np.ndarray, float]:
    """Shape, scale (in units of the largest weight), ascending tail indices and log threshold."""
    length = min(tail_length(n), len(log_weights) - 1)
    top = np.argpartition(log_weights, -length - 1)[-length - 1 :]
    top = top[np.argsort(log_weights[top])]
    largest = log_weights[top[-1]]
    if not np.isfinite(largest):
        return math.inf, math.nan, top, math.nan
    if length and largest - log_weights[top[0]] < _FLAT:
        return -math.inf, math.nan, top, math.nan
    cutoff = max(log_weights[top[0]], largest - 600)  # keeps ratios of excesses finite
    excess = np.exp(log_weights[top] - largest) - math.exp(cutoff - largest)
    above = (log_weights[top] > cutoff) & (excess > 0)
    if above.sum() < _SHORTEST_TAIL:
        return math.inf, math.nan, top, math.nan
    return *fit_generalized_pareto(excess[above]), top[above], cutoff
