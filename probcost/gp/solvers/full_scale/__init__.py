"""The full-scale solver: inducing points, nearby rows, and effects that are solved for."""

from .solver import FullScale

__all__ = ["FullScale"]
