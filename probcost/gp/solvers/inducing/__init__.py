"""The inducing-point solver: the collapsed variational bound of Titsias (2009)."""

from .greedy import points_needed
from .solver import Inducing

__all__ = ["Inducing", "points_needed"]
