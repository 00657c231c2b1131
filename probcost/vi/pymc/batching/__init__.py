"""PyTensor graphs as NumPy functions of whole batches of points."""

from . import axes, linear_algebra  # noqa: F401  (importing them registers their rules)
from .elementwise import zero_absorbs
from .program import batched_function
from .rules import NotBatchable

__all__ = ["NotBatchable", "batched_function", "zero_absorbs"]
