"""The solvers that ``GPRegressor(solver=...)`` takes. Each loads on first use."""

from .gp.solvers import __all__, __dir__, __getattr__  # noqa: F401
