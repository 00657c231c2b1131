"""Kalman filtering and smoothing, for kernels over one column (Hartikainen and Särkkä 2010).

Only a fit loads Numba.
"""

from .solver import StateSpace
from .terms import state_size

__all__ = ["StateSpace", "state_size"]
