"""The other reading of a few rows: that what a fit took for noise is detail of the function.

A simulator has no noise, but a few scattered runs cannot show that. The two readings lie too far
apart for an average about either optimum to reach the other.
"""

from dataclasses import replace

import numpy as np

from ..hyperparameters.optimize import Optimiser
from ..inference.choice import Chooser
from ..inference.fit import Ensemble, Fit, Member
from ..model.data import Data
from ..model.hyperprior import AUTOMATIC
from ..model.likelihoods.warped import Tails
from ..model.noise import NoiseModel
from ..model.space import Space
from .output import OutputFit

_MOST_ROWS = 200  # more tell noise from detail well enough
# In nats. It is generous, as the evidence of a few rows gains much from the shape of their noise.
_RULED_OUT = 15.0


def noise_free_rival(fit: Fit) -> Fit | None:
    """An automatic fit tuned again without noise, unless it has none or the rows rule that out."""
    is_open = fit.likelihood.is_conjugate and fit.hyperparameters.noise.is_tuned
    if isinstance(fit, OutputFit) or not (is_open and fit.preset == AUTOMATIC):
        return None
    if not 2 < len(fit.data) <= _MOST_ROWS or fit.space().is_noise_free:
        return None
    data = Data.of(fit.mean, fit.data.X, fit.data.y, fit.data.y_var)
    space = Space(fit.hyperparameters.kernel, NoiseModel(0.0), data).blank()
    optimise = Optimiser(AUTOMATIC, np.random.default_rng(0), int)
    optimum = optimise(space, Chooser("exact", space.start, data))
    member = Member.of(fit.mean, optimum.objective.conditioned())
    if member.evidence < fit.optimum.evidence - _RULED_OUT:
        return None
    ensemble = Ensemble.single(member.hyperparameters.theta)
    return replace(fit, optimum=member, ensemble=ensemble, tails=Tails())
