"""How much each column matters to a fit's predictions."""

import numpy as np

from ..._data.checks import Array
from ..inference.fit import Fit

_ROWS = 256


def total_effects(fit: Fit) -> Array:
    """For each of the user's columns, the share of the variance of y that it takes part in.

    It is the total Sobol index by the estimator of Jansen (1999), over the training rows, on the
    scale of the latent function. The shares of columns that act together add up to more than all.
    """
    X, rng = fit.inputs.X, np.random.default_rng(0)
    first, second = X[rng.integers(len(X), size=(2, _ROWS))]

    def means(X: Array) -> Array:
        rows = fit.inputs(X)
        return np.array([each.predict(rows, False)[0] for each in fit.optimum.processes])

    base, swaps = means(first), np.eye(X.shape[1], dtype=bool)
    changes = [np.mean((means(np.where(swap, second, first)) - base) ** 2) / 2 for swap in swaps]
    whole = max(fit.data.residual.var(), base.var(axis=1).mean())
    return np.array(changes) / (whole or 1.0)
