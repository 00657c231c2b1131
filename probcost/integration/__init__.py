"""Monte Carlo integrals and expectations, each with its error and a verdict."""

from .functions import expectation, integrate

__all__ = ["expectation", "integrate"]
