"""Pictures of a fit, its components and its calibration, and of the ELBO. They need Matplotlib."""

from .coverage import calibration
from .predictions import fit
from .progress import elbo
from .terms import components

__all__ = ["calibration", "components", "elbo", "fit"]
