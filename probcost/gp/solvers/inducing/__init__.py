"""The inducing-point solver: Titsias's variational bound."""

from .greedy import points_needed
from .solver import Inducing

__all__ = ["Inducing", "points_needed"]
