"""Averaging over the hyperparameters by Laplace's method, at about the cost of a plain fit.

The spread of the predictive mean comes from a linearisation. Errors also get Student-t tails, with
a degree of freedom lost for each hyperparameter that the data settle, as in least squares.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._data.checks import Array
from ..._numerics.multistart import multistart
from ..._numerics.trust_region import Point
from ..inference.fit import Ensemble, Fit
from ..model.hyperprior import Hyperprior
from .surface import ROUGH, Surface, Tick

_MOST_ROWS = 3000  # with more, it changes little and would need a dense factor
_ROWS_EACH = 100  # with more rows for each hyperparameter, intervals change by under 1%
_NEGLIGIBLE = 0.02  # in the log of the noise; less is not worth another factorisation
_FOLDS = 5


def matters(fit: Fit) -> bool:
    return 1 < len(fit.data) <= min(_MOST_ROWS, _ROWS_EACH * len(fit.hyperparameters.theta))


def linearised(fit: Fit, mode: Point | None, fixed: float, tick: Tick) -> Fit:
    """The fit, averaged about a `mode` of the posterior, which is found if it is None.

    `fixed` is the effective number of the parameters that gave the noise its shape. Their errors
    make each row's variance uncertain, which makes the tails heavier.
    """
    surface = _surface(fit, tick)
    mode = mode or _mode(surface, fit)
    if mode.information is None:
        return fit
    values, vectors = np.linalg.eigh(mode.information)
    root = vectors / np.sqrt(np.maximum(values, 1e-12 * values.max()))
    ensemble = Ensemble(_at_mean_noise(fit, mode.theta, root)[None], np.ones(1), root)
    if not fit.likelihood.is_conjugate:
        return replace(fit, ensemble=ensemble)
    # Of the parameters of the mean and the kernel, one is the overall scale, which costs nothing.
    rows, coefficients = len(fit.data), fit.data.targets.shape[1] - 1
    lost = coefficients - 1 + fixed + effective_parameters(mode, surface.prior)
    tails = fit.tails.with_fewer_degrees(rows, lost, heavier=fixed / rows)
    return replace(fit, ensemble=ensemble, tails=tails)


def effective_parameters(mode: Point, prior: Hyperprior, among: Any = slice(None)) -> float:
    """How many of the hyperparameters the data settle, rather than the prior (MacKay 1992)."""
    if mode.information is None:
        return 0.0
    shares = np.linalg.lstsq(mode.information, prior.precision)[0].diagonal()
    return float(np.clip(1 - shares[among], 0, 1).sum())


def retuned(fit: Fit) -> tuple[np.ndarray, list]:
    """Each training row's fold, and for each fold the posterior's mode without its rows."""
    folds = np.random.default_rng(0).permutation(len(fit.data)) % min(_FOLDS, len(fit.data))
    whole, (theta,), objective = _surface(fit, int), fit.ensemble.thetas, fit.objective
    thetas = []
    for fold in range(folds.max() + 1):
        data = fit.data.subset(folds != fold)
        rest = objective.prepare(objective.hyperparameters, data, objective.solver)
        thetas.append(
            Surface(whole.space, rest, int, whole.prior).climb(theta).run(ROUGH).here.theta
        )
    return folds, thetas


def _at_mean_noise(fit: Fit, theta: Array, root: Array) -> Array:
    """A noise that the data leave uncertain is log-normal, and on average above its mode."""
    shift = fit.hyperparameters.noise.is_tuned * min(root[-1] @ root[-1] / 2, 1.0)
    return np.append(theta[:-1], theta[-1] + shift) if shift > _NEGLIGIBLE else theta


def _surface(fit: Fit, tick: Tick) -> Surface:
    space = fit.space()
    return Surface(space, fit.objective.within(2e-3), tick, Hyperprior.of(space, fit.preset))


def _mode(surface: Surface, fit: Fit) -> Point:
    """The evidence alone often peaks where the noise or a column is switched off."""
    starts = [fit.hyperparameters.theta, surface.prior.mean][: 1 + (len(fit.data) <= 300)]
    return multistart(map(surface.climb, starts), ROUGH / 10)[0].here
