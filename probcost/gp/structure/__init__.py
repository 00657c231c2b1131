"""kernel="auto": a greedy search for the sum of terms with the greatest penalised evidence."""

from .search import Tuned, choose_kernel

__all__ = ["Tuned", "choose_kernel"]
