"""Covariance functions. Combine them with ``+`` and ``*``, or subclass `Radial` for your own."""

from .base import Constant, Kernel, Product, Sum
from .effects import LabelEffects, MainEffects
from .hyperparameters import Fixed
from .radial import RBF, Matern, Radial, RationalQuadratic
from .series import DampedTrend, Season, Sizes
from .structured import Categorical, Linear, Periodic

__all__ = [
    "RBF",
    "Categorical",
    "Constant",
    "DampedTrend",
    "Fixed",
    "Kernel",
    "LabelEffects",
    "Linear",
    "MainEffects",
    "Matern",
    "Periodic",
    "Product",
    "Radial",
    "RationalQuadratic",
    "Season",
    "Sizes",
    "Sum",
]
