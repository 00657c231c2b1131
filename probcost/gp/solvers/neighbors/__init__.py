"""The nearest-neighbour (Vecchia) solver."""

from .solver import Neighbors

__all__ = ["Neighbors"]
