"""The evidence lower bound, and variational inference that needs no tuning."""

from .bound import elbo
from .fit import fit_vi
from .result import VIResult
from .target import LogDensity

__all__ = ["LogDensity", "VIResult", "elbo", "fit_vi"]
