"""The multivariate normal distribution and its closed-form identities."""

from ._distribution import Gaussian

__all__ = ["Gaussian"]
