"""The scikit-learn estimators: arguments in, results out."""

from .classifier import GPClassifier
from .regressor import GPRegressor
from .saving import load

__all__ = ["GPClassifier", "GPRegressor", "load"]
