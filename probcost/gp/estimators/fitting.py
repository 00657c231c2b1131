"""From an estimator's settings and one column of observations to a `Fit`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..._data.checks import Array, as_rng
from ..._util.warnings import warn_accuracy
from ..hyperparameters.optimize import Tuned, search
from ..inference import diagnostics as doubts
from ..inference.choice import Chooser
from ..inference.elbo import LatentData
from ..inference.fit import Fit, parts
from ..inference.objective import Data, Objective
from ..inference.settings import Settings, complete_kernel
from ..model.likelihoods import GAUSSIAN, Likelihood, Normal
from ..model.means import Mean, read_mean
from ..model.repeats import refuse_contradictions, without_copies
from ..model.space import Space

Tick = Callable[[], Any]  # advances the progress bar


def fit_output(settings: Settings, X: Array, y: Array, y_var: Array, tick: Tick) -> Fit:
    """Tune if the settings ask for it, and condition on the data."""
    likelihood, rng = settings.likelihood, as_rng(settings.random_state)
    likelihood.check(y)
    mean = read_mean(settings.mean, settings.inputs, X, likelihood.guess(y)[0])
    data = _rows(likelihood, mean, X, y, y_var)
    fit = _fitted(settings, mean, data, rng, tick)
    if (other := likelihood.second_guess(X, y)) is not None:
        data = replace(data, targets=mean.targets(X, other))
        fit = max(fit, _fitted_trusting(settings, mean, data, rng, tick), key=lambda f: f.evidence)
    if settings.average and len(fit.hyperparameters.theta):
        from ..hyperparameters.average import averaged

        fit = averaged(fit, settings.inputs, rng, tick)
    return _flagged(fit, fit.doubt or doubts.about_posterior(fit))


def extend_fit(fit: Fit, X: Array, y: Array, y_var: Array) -> Fit:
    """The fit given more rows, with the same hyperparameters."""
    fit.likelihood.check(y)
    kernel, rows = fit.hyperparameters.kernel, len(fit.data.X)
    fit.objective.solver.check(rows + len(X), kernel)
    new = _rows(fit.likelihood, fit.mean, X, y, y_var)
    conditioned = fit.objective.extended(new, fit.models[0].posterior)
    if fit.hyperparameters.noise == 0 and fit.likelihood.has_noise:
        refuse_contradictions(kernel, conditioned.objective.data)
    stands_for = np.concatenate([fit.stands_for, rows + np.arange(len(X))])
    extended = replace(fit, stands_for=stands_for, **parts(fit.mean, conditioned))
    return _flagged(extended, doubts.about_posterior(extended))


def _rows(likelihood: Likelihood, mean: Mean, X: Array, y: Array, y_var: Array) -> Data:
    targets = mean.targets(X, likelihood.guess(y)[0])
    if isinstance(likelihood, Normal):
        return Data(X, targets, y_var)
    return LatentData(X, targets, y_var, y, np.array(mean.offset(X)), likelihood=likelihood)


def _fitted(
    settings: Settings, mean: Mean, data: Data, rng: np.random.Generator, tick: Tick
) -> Fit:
    template = settings.kernel or complete_kernel(None, settings.inputs)
    kernel, stands_for = template.bind(settings.inputs), np.arange(len(data.X))
    if settings.likelihood.has_noise and settings.optimize and settings.tunes_noise:
        data, stands_for = without_copies(kernel, data)
    elif settings.likelihood.has_noise and settings.noise == 0:
        refuse_contradictions(kernel, data)
    y_size = float(mean.offset(data.X[:1])[0])
    space = Space(kernel, settings.noise, settings.tunes_noise, data, y_size)
    choose, doubt = Chooser(settings.solver, space.start, data), ""
    if settings.optimize and len(space.start.theta) and len(data.X) > 1:
        tuned = Tuned(template, *search(space, choose, rng, tick), choose.reason)
        if settings.kernel is None:
            from ..structure import choose_kernel

            tuned = choose_kernel(settings, tuned, rng, tick)
        doubt = "" if settings.average else doubts.about_tuning(tuned.objective, tuned.converged)
    else:
        objective = Objective.prepare(space.start, data, choose(len(data.X), space.start))
        tuned = Tuned(template, objective.refined(), True, choose.reason)
    doubt = doubts.about_periods(kernel, settings.inputs, data.X) or doubt
    solved = parts(mean, tuned.objective.conditioned())
    return Fit(tuned.template, stands_for, tuned.reason, tuned.notes, doubt, **solved)


def _fitted_trusting(
    settings: Settings, mean: Mean, data: Data, rng: np.random.Generator, tick: Tick
) -> Fit:
    """Started from a Gaussian fit to the data's guess, which cannot explain that guess away."""
    plain = Data(data.X, data.targets, data.y_var)
    pilot = _fitted(settings._replace(likelihood=GAUSSIAN), mean, plain, rng, tick)
    start = settings._replace(kernel=pilot.kernel, noise=pilot.hyperparameters.noise)
    return replace(_fitted(start, mean, data, rng, tick), notes=pilot.notes)


def _flagged(fit: Fit, doubt: str) -> Fit:
    if not doubt:
        return fit
    warn_accuracy(doubt)
    return replace(fit, doubt=doubt)
