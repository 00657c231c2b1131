"""Covariance functions. Combine them with ``+`` and ``*``, or subclass `Radial` for your own."""

from .base import Constant, Kernel, Product, Sum
from .coregion import Coregion
from .effects import LabelEffects, MainEffects
from .hyperparameters import Fixed
from .profiles import RBF, Matern, RationalQuadratic
from .radial import Radial
from .series import DampedTrend, Season, Sizes
from .structured import Categorical, Linear, Periodic

__all__ = [
    "RBF",
    "Categorical",
    "Constant",
    "Coregion",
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
