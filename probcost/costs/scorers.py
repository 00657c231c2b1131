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

    That is the `log_predictive_density` of the estimator, or of a pipeline's last step, if it has
    one. Otherwise it is minus the `nll` of ``estimator.predict(X, return_std=True)``.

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
    *earlier, last = estimator if hasattr(estimator, "steps") else [estimator]
    if not hasattr(last, "log_predictive_density"):
        return -nll(*_forecast(estimator, X, y), sample_weight=sample_weight)
    logs = last.log_predictive_density(estimator[:-1].transform(X) if earlier else X, y)
    return mean_over_rows(lambda rows, _: (rows,), (logs,), sample_weight, grad=False)[0]


def crps_scorer(
    estimator: Any, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """Minus the `crps` of ``estimator.predict(X, return_std=True)``. Use it like `nll_scorer`."""
    return -crps(*_forecast(estimator, X, y), sample_weight=sample_weight)


def _forecast(estimator: Any, X: Any, y: ArrayLike) -> list[Array]:
    """The truth, mean and std, with a single output as a vector: estimators differ on that."""
    if hasattr(estimator, "classes_"):
        raise TypeError("This scorer is for regressors. For classes, use scoring='neg_log_loss'.")
    arrays = map(np.asanyarray, (y, *estimator.predict(X, return_std=True)))
    return [array[:, 0] if array.shape[1:] == (1,) else array for array in arrays]
