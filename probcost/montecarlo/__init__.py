"""Monte Carlo integrals and expectations, each with its error and a verdict."""

from .estimate import Estimate
from .integration import expectation, integrate

__all__ = ["Estimate", "expectation", "integrate"]
