"""Covariance functions. Combine them with ``+`` and ``*``, or subclass `Radial` for your own."""

from .base import Kernel, Product, Sum
from .hyperparameters import Fixed
from .radial import RBF, Matern, Radial, RationalQuadratic
from .structured import Categorical, Constant, Linear, Periodic

__all__ = [
    "RBF",
    "Categorical",
    "Constant",
    "Fixed",
    "Kernel",
    "Linear",
    "Matern",
    "Periodic",
    "Product",
    "Radial",
    "RationalQuadratic",
    "Sum",
]
