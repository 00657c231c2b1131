"""Pictures of a fit, of its calibration, and of the ELBO's progress. They need Matplotlib."""

from .coverage import calibration
from .predictions import fit
from .progress import elbo

__all__ = ["calibration", "elbo", "fit"]
