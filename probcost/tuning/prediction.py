"""Predictions with their input gradients, in one pass over the kernel.

`Process.predict` and `Process.gradients` together evaluate the kernel five times and pull it back
three. On a few points that overhead is nearly all of the time, and a search pays it every round.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import lapack

from .._data.checks import Array
from ..gp.inference.process import Process
from ..kernels.base import input_gradient
from ..kernels.pairs import Grid, Points

LEAST_VARIANCE = 1e-12  # of standardised values; without it z is infinite at a known point


def predict_with_pullback(
    model: Process, X: Array
) -> tuple[Array, Array, Callable[[Array, Array], Array]]:
    """The latent mean and variance, and a map from derivatives in them to the gradient in X.

    The model must be exact, with an estimated constant mean and no offset.
    """
    posterior: Any = model.posterior
    rows, of_ones = len(posterior.X), posterior.solved[:, 0]
    # The points are paired with themselves too, which gives their prior variances.
    pairs = Grid(Points(X, X[0]), Points(np.concatenate([posterior.X, X]), X[0]))
    values, pullback = posterior.kernel.evaluate(pairs)
    cross, prior = values[:, :rows], values.diagonal(rows)
    alpha = posterior.solved @ model.weights
    solved = lapack.dpotrs(posterior.factor, cross.T, lower=1)[0].T
    unexplained = 1 - cross @ of_ones
    loading = unexplained / posterior.gram[0, 0]
    variance = prior - (cross * solved).sum(axis=1) + unexplained * loading

    def pull_back(by_mean: Array, by_variance: Array) -> Array:
        through_variance = 2 * by_variance[:, None] * (solved + loading[:, None] * of_ones)
        weights = [by_mean[:, None] * alpha - through_variance, np.diag(2 * by_variance)]
        return input_gradient(pullback, np.concatenate(weights, axis=1), pairs, X.shape[1])

    return cross @ alpha - model.weights[0], np.maximum(variance, 0.0), pull_back
