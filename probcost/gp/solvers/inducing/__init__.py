"""The inducing-point solver: Titsias's variational bound."""

from .greedy import points_needed

__all__ = ["points_needed"]
