"""Sums and summaries of terms that are held as logs, with one row for each output."""

import numpy as np

from .._data.checks import Array

EVEN = 0.6  # the evenness at which importance sampling has little left to gain


def log_sum(logs: Array) -> Array:
    """log(sum(exp(logs))) over the first axis; SciPy's logsumexp is too slow for inner loops."""
    top = np.maximum(logs.max(axis=0), -np.finfo(float).max)
    return np.log(np.exp(logs - top).sum(axis=0)) + top


def units(logs: Array) -> Array:
    """Each output's log total, of shape (k, 1). In these units, all outputs have an equal say."""
    totals = log_sum(logs.T)
    return np.where(np.isfinite(totals), totals, 0)[:, None]


def combined(logs: Array) -> Array:
    """One log size for each point: the sum of its shares of every output's total."""
    return log_sum(logs - units(logs))


def evenness(logs: Array) -> float:
    """The effective sample size over the number of points, for the output where it is least."""
    squares = np.exp(2 * (logs - units(logs))).sum(axis=1)
    return float(1 / squares.max() / logs.shape[1]) if squares.all() else 0.0
