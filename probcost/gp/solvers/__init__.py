"""Ways to do a Gaussian process's linear algebra. Pass one as ``GPRegressor(solver=...)``."""

from .base import Solver
from .exact import Exact

__all__ = ["Exact", "Solver"]
