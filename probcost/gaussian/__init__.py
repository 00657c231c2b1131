"""The multivariate normal distribution and its closed-form identities."""

from .distribution import Gaussian

__all__ = ["Gaussian"]
