"""Importance weights: their sums, their effective sample size, truncation and resampling."""

import numpy as np
from numpy.typing import NDArray

from .._data.checks import Array


def log_sum(logs: Array) -> Array:
    """log(sum(exp(logs))) over the first axis; SciPy's logsumexp is too slow for inner loops."""
    top = np.maximum(logs.max(axis=0), -np.finfo(float).max)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(logs - top).sum(axis=0)) + top


def normalized(log_weights: Array) -> Array:
    """Weights that sum to 1 along the first axis, or are all 0 if every log is -inf."""
    total = log_sum(log_weights)
    return np.exp(log_weights - np.where(total == -np.inf, 0, total))


def effective_size(weights: Array) -> float:
    """Kish's effective sample size, (sum w)^2 / sum w^2. It is 0 if every weight is."""
    squares = weights @ weights
    return float(weights.sum() ** 2 / squares) if squares else 0.0


def clipped(weights: Array, count: int) -> Array:
    """The weights with the `count` largest made equal, so that no few draws dominate a fit.

    This is the clipping of nonlinear population Monte Carlo (Koblents and Miguez 2015).
    """
    positive = np.sort(weights[weights > 0])
    return np.minimum(weights, positive[-min(count, len(positive))])


def resample(
    weights: Array, n: int, rng: np.random.Generator, order: NDArray[np.intp] | None = None
) -> NDArray[np.intp]:
    """`n` shuffled indices by systematic resampling, which repeats as few points as it can.

    The picks are spread evenly along `order`, a permutation of the points. It is random by
    default, since a regular stride would alias with Sobol points.
    """
    order = rng.permutation(len(weights)) if order is None else order
    edges = np.cumsum(weights[order])
    picks = np.searchsorted(edges, (np.arange(n) + rng.random()) / n * edges[-1], side="right")
    return rng.permutation(order[np.minimum(picks, len(order) - 1)])
