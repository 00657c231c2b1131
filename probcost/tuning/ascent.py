"""Many local searches in a box, in step, so that each round costs one batched evaluation."""

from collections.abc import Callable

import numpy as np

from .._data.checks import Array

_ROUNDS = 10  # at most; the next trial's model will move the peak anyway
_TOLERANCE = 3e-3  # a gain in the log acquisition that is not worth another round


def ascend(
    function: Callable[[Array], tuple[Array, Array]],
    X: Array,
    bounds: tuple[Array, Array],
    first_steps: Array,
) -> Array:
    """Projected BFGS from each row of X. SciPy's would share one step length among them all.

    The bounds have the shape of X, and hold a coordinate still where they are equal.
    """
    low, high = bounds
    values, gradients = function(X)
    gradients = gradients * (low < high)
    scales = first_steps / (np.linalg.norm(gradients, axis=1) + 1e-12)
    inverses = scales[:, None, None] * np.eye(X.shape[1])
    step_sizes = np.ones((len(X), 1))
    for _ in range(_ROUNDS):
        free = np.where(gradients > 0, high > X, low < X)
        moves = step_sizes * free * np.einsum("kij,kj->ki", inverses, free * gradients)
        predicted = (moves * gradients).sum(axis=1)
        # Stop once no search would pass the highest, even with ten times its predicted increase.
        if (values + 10 * (predicted - _TOLERANCE)).max() < values.max():
            break
        tried = np.clip(X + moves, low, high)
        new_values, new_gradients = function(tried)
        new_gradients = new_gradients * (low < high)
        rose = (new_values > values)[:, None]
        inverses = _updated(inverses, rose * (tried - X), free * (gradients - new_gradients))
        X, gradients = np.where(rose, tried, X), np.where(rose, new_gradients, gradients)
        values, step_sizes = np.maximum(values, new_values), np.where(rose, 1.0, step_sizes / 4)
    return X


def _updated(inverses: Array, steps: Array, changes: Array) -> Array:
    """Inverse Hessians after BFGS updates. Where a step met no curvature, the next is longer."""
    curvature = (steps * changes).sum(axis=1)[:, None, None]
    curved = curvature > 1e-12
    curvature = np.where(curved, curvature, 1.0)
    shear = np.eye(steps.shape[1]) - steps[:, :, None] * changes[:, None, :] / curvature
    updated = shear @ inverses @ shear.mT + steps[:, :, None] * steps[:, None, :] / curvature
    return np.where(curved, updated, inverses * np.where(steps.any(axis=1), 3, 1)[:, None, None])
