"""Scorers for scikit-learn's model selection, which takes greater to be better."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.checks import Array
from .rows import mean_over_rows
from .scores import crps, nll


def nll_scorer(
    estimator: Any, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """The mean log predictive density of y. Pass it as ``scoring=``.

    That is the estimator's `log_predictive_density`, if it has one. Otherwise it is minus the `nll`
    of ``estimator.predict(X, return_std=True)``. Pipelines and searches, nested in any way, stand
    for the estimator that makes their predictions.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import BayesianRidge
    >>> from sklearn.model_selection import cross_val_score
    >>> from probcost import costs
    >>> X = np.arange(20.0)[:, None]
    >>> cross_val_score(BayesianRidge(), X, np.sin(X[:, 0]), scoring=costs.nll_scorer).shape
    (5,)
    """
    estimator, X = _unwrapped(estimator, X)
    if not hasattr(estimator, "log_predictive_density"):
        return -nll(*_forecast(estimator, X, y), sample_weight=sample_weight)
    logs = estimator.log_predictive_density(X, y)
    return mean_over_rows(lambda rows, _: (rows,), (logs,), sample_weight, grad=False)[0]


def crps_scorer(
    estimator: Any, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """Minus the `crps` of ``estimator.predict(X, return_std=True)``. Use it like `nll_scorer`."""
    return -crps(*_forecast(*_unwrapped(estimator, X), y), sample_weight=sample_weight)


def _unwrapped(estimator: Any, X: Any) -> tuple[Any, Any]:
    """The estimator inside any pipelines and searches, and X as it reaches that estimator."""
    if hasattr(estimator, "best_estimator_"):
        return _unwrapped(estimator.best_estimator_, X)
    if not hasattr(estimator, "steps"):
        return estimator, X
    *earlier, last = (step for _, step in estimator.steps)
    for step in earlier:
        if hasattr(step, "transform"):  # A step may also be None or "passthrough".
            X = step.transform(X)
    return _unwrapped(last, X)


def _forecast(estimator: Any, X: Any, y: ArrayLike) -> list[Array]:
    """The truth, mean and std, with a single output as a vector: estimators differ on that."""
    if hasattr(estimator, "classes_"):
        raise TypeError("This scorer is for regressors. For classes, use scoring='neg_log_loss'.")
    arrays = map(np.asanyarray, (y, *estimator.predict(X, return_std=True)))
    return [array[:, 0] if array.shape[1:] == (1,) else array for array in arrays]
