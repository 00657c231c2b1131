"""Fitting a function's parameters to data under a cost."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .._data.checks import Array, as_finite
from .._util.memory import warm_allocator
from .._util.warnings import warn_accuracy
from ..costs.classification import softmax_loss
from ..costs.errors import half_mse, l2_error, mse, sup_error
from ..costs.labels import as_targets
from ..costs.rows import as_weights, shape_mismatch
from .least_squares import least_squares
from .minimax import minimax
from .model import Model, Solution
from .softmax_regression import softmax_regression

_COSTS: dict[str, Callable[..., float]] = {
    "l2": l2_error,
    "mse": mse,
    "half_mse": half_mse,
    "sup": sup_error,
    "softmax": softmax_loss,
}


@dataclass(frozen=True, eq=False)
class FunctionFit:
    """The result of `fit_function`.

    Attributes
    ----------
    params : array like `w0`
    cost : float
        The cost at `params`.
    converged : bool
        Whether `params` is a minimum: the global one if `linear`, else a local one.
    linear : bool
        Whether f is linear in w, apart from a term without w.
    rank : int
        How many combinations of the parameters the data determine. If it is less than their
        number, other parameters fit just as well.
    normal_residual : float or None
        For least squares, the largest cosine between the residual and a derivative df/dw_k. The
        normal equations say that it is 0.
    """

    params: Array
    cost: float
    converged: bool
    linear: bool
    rank: int
    normal_residual: float | None


def fit_function(
    f: Callable[[Any, Any], ArrayLike],
    x: Any,
    z: ArrayLike,
    w0: ArrayLike,
    cost: Literal["l2", "mse", "half_mse", "sup", "softmax"] = "l2",
    *,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
) -> FunctionFit:
    """The parameters w that minimise the cost of predicting z by ``f(w, x)``.

    If f proves linear in w, the minimum is the global one, and least squares is solved in closed
    form. Otherwise it is the one that a descent from `w0` reaches. Parameters may be in any units.

    Parameters
    ----------
    f : callable
        ``f(w, x)``, with w in the shape of `w0`, predicts every row at once: an array like `z`
        or one number for all, or for "softmax" logits of shape (n, k).
    x : array, or anything else that f takes
        Lists and arrays of numbers reach f as float64; frames, tuples and dicts as they are.
    z : array of shape (n,) or (n, outputs)
        The targets. For "softmax", class labels or soft targets.
    w0 : float or array
        Where to start.
    cost : {"l2", "mse", "half_mse", "sup", "softmax"}
        The first three are least squares, "sup" is minimax, and "softmax" is softmax regression.
    sample_weight : array of shape (n,), optional
        Not for "sup".
    classes : array of shape (k,), optional
        For "softmax", the label of each column of logits.

    Returns
    -------
    FunctionFit

    Warns
    -----
    AccuracyWarning
        If no minimum was reached, with the reason.

    Examples
    --------
    >>> import probcost as pc
    >>> def line(w, x):
    ...     return w[0] + w[1] * x
    >>> pc.fit_function(line, [0, 1, 2], [1, 2, 6], w0=[0, 0]).params
    array([0.5, 2.5])
    >>> pc.fit_function(line, [0, 1, 2], [1, 2, 6], w0=[0, 0], cost="sup").params
    array([0.25, 2.5 ])
    """
    if cost not in _COSTS:
        raise ValueError(f"cost must be one of {', '.join(map(repr, _COSTS))}, not {cost!r}.")
    if cost == "sup" and sample_weight is not None:
        raise ValueError('The "sup" cost takes no sample_weight: scale f and z instead.')
    start = as_finite(w0, "w0")
    if not start.size:
        raise ValueError("w0 is empty: there is nothing to fit.")
    warm_allocator()
    with np.errstate(all="ignore"):  # The search may try parameters that overflow.
        model = Model(f, x, start, () if cost == "softmax" else np.shape(z))
        targets = _as_targets(z, model.first, cost, classes)
        weights = None if sample_weight is None else as_weights(sample_weight, len(targets))
        solution = _solve(cost, model, targets, weights)
        if model.design is not None and not model.confirm_linear(solution.w):
            solution = _solve(cost, model, targets, weights)
        predictions = model(solution.w).reshape(model.first.shape)
    if solution.problem:
        warn_accuracy(f"fit_function did not converge: {solution.problem}.")
    options = {} if weights is None else {"sample_weight": weights}
    return FunctionFit(
        params=solution.w.reshape(start.shape).copy(),
        cost=_COSTS[cost](targets, predictions, **options),
        converged=not solution.problem,
        linear=model.design is not None,
        rank=solution.rank,
        normal_residual=solution.normal_residual,
    )


def _as_targets(z: ArrayLike, predictions: Array, cost: str, classes: ArrayLike | None) -> Array:
    if not np.size(z):
        raise ValueError("z is empty.")
    if cost == "softmax":
        if predictions.ndim != 2:
            raise ValueError(f"f must return logits of shape (n, k), not {predictions.shape}.")
        return as_targets(z, None, predictions.shape, classes)
    if classes is not None:
        raise ValueError('classes applies only to the "softmax" cost.')
    targets = np.atleast_1d(as_finite(z, "z"))
    if targets.shape != predictions.shape:
        raise shape_mismatch("z", targets, "f(w0, x)", predictions)
    return targets


def _solve(cost: str, model: Model, targets: Array, weights: Array | None) -> Solution:
    if cost == "sup":
        return minimax(model, targets.ravel())
    weights = np.ones(len(targets)) if weights is None else weights
    if cost == "softmax":
        return softmax_regression(model, targets, weights / weights.sum())
    each = np.repeat(weights, targets.size // len(targets))
    return least_squares(model, targets.ravel(), each)
