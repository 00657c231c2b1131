"""Entropies and divergences of tables, Gaussians, SciPy distributions and density callables."""

from .conditional import conditional_cross_entropy, conditional_entropy
from .empirical import empirical_cross_entropy
from .functions import (
    cross_entropy,
    entropy,
    jeffreys,
    jensen_shannon,
    kl,
    l1,
    squared_hellinger,
    squared_l2,
)

__all__ = [
    "conditional_cross_entropy",
    "conditional_entropy",
    "cross_entropy",
    "empirical_cross_entropy",
    "entropy",
    "jeffreys",
    "jensen_shannon",
    "kl",
    "l1",
    "squared_hellinger",
    "squared_l2",
]
