"""Costs of predictions: errors, classification losses, and scores of probabilistic forecasts.

Lower is better for all but `coverage`. The truth is the first argument, rows are cases, and shapes
are never broadcast against each other. Results are computed in float64 whatever the input type.
"""

from .classification import log_loss, softmax, softmax_loss
from .errors import half_mse, l2_error, mse, sup_error
from .scorers import crps_scorer, nll_scorer
from .scores import coverage, crps, interval_score, nll

__all__ = [
    "coverage",
    "crps",
    "crps_scorer",
    "half_mse",
    "interval_score",
    "l2_error",
    "log_loss",
    "mse",
    "nll",
    "nll_scorer",
    "softmax",
    "softmax_loss",
    "sup_error",
]
