"""kernel="auto": a greedy search for the sum of terms with the greatest penalised evidence."""

from .search import choose_kernel

__all__ = ["choose_kernel"]
