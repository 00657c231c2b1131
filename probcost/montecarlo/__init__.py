"""Monte Carlo integrals and expectations, each with its error and a verdict."""

from .estimate import Estimate

__all__ = ["Estimate"]
