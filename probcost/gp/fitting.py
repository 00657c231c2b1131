"""From an estimator's settings and one column of observations to a `Fit`."""

from dataclasses import replace

import numpy as np

from .._data.checks import Array, as_rng
from .._util.warnings import warn_accuracy
from .hyperparameters.optimize import Tuned, maximise
from .hyperparameters.surface import Tick
from .inference import diagnostics
from .inference.choice import Chooser
from .inference.fit import Ensemble, Fit, Member
from .model.data import Data
from .model.hyperprior import tuning_prior
from .model.likelihoods import GAUSSIAN
from .model.means import Mean, read_mean
from .model.noise import NoiseModel
from .model.repeats import refuse_contradictions, without_copies
from .model.settings import Settings, complete_kernel
from .model.space import Space


def fit_output(settings: Settings, X: Array, y: Array, y_var: Array, tick: Tick) -> Fit:
    """Tune if the settings ask for it, and condition on the data."""
    likelihood, rng = settings.likelihood, as_rng(settings.random_state)
    y = likelihood.read(y, y_var)
    mean = read_mean(settings.mean, settings.inputs, X, likelihood.guess(y)[0])
    data = Data.of(mean, X, y, y_var, likelihood)
    fit = _fitted(settings, mean, data, rng, tick)
    if (guess := likelihood.second_guess(X, y)) is not None:
        rival = _fitted_from_guess(settings, mean, data, guess, rng, tick)
        fit = max(fit, rival, key=lambda fit: fit.optimum.evidence)
    if settings.average and len(fit.hyperparameters.theta):
        from .hyperparameters.average import averaged

        fit = averaged(fit, settings.inputs, rng, tick)
    return _flagged(fit, fit.warning or diagnostics.about_posterior(fit))


def extend_fit(fit: Fit, X: Array, y: Array, y_var: Array) -> Fit:
    """The fit given more rows, with the same hyperparameters."""
    values, rows = fit.hyperparameters, len(fit.data)
    fit.objective.solver.check(rows + len(X), values.kernel)
    new = Data.of(fit.mean, X, fit.likelihood.read(y, y_var), y_var, fit.likelihood)
    optimum = fit.optimum.extended(new)
    refuse_contradictions(values.kernel, values.noise, optimum.objective.data)
    fit = replace(fit, optimum=optimum, places=np.append(fit.places, rows + np.arange(len(X))))
    return _flagged(fit, diagnostics.about_posterior(fit))


def _fitted(
    settings: Settings, mean: Mean, data: Data, rng: np.random.Generator, tick: Tick
) -> Fit:
    template = settings.kernel or complete_kernel(None, settings.inputs)
    kernel, places = template.bind(settings.inputs), np.arange(len(data))
    if settings.optimize and settings.tunes_noise:
        data, places = without_copies(kernel, data)
    elif settings.noise:
        refuse_contradictions(kernel, settings.noise, data)
    space = Space(kernel, settings.noise, data)
    choose, warning = Chooser(settings.solver, space.start, data), ""
    if settings.optimize and len(space.start.theta) and len(data) > 1:
        top = maximise(space, choose, tuning_prior(space), rng, tick)
        tuned = Tuned(template, *top, choose.reason)
        if settings.kernel is None:
            from .structure.search import choose_kernel

            tuned = choose_kernel(settings, tuned, rng, tick)
        if not settings.average:
            warning = diagnostics.about_tuning(tuned.objective, tuned.converged)
    else:
        tuned = Tuned(template, choose.objective(space.start, data).untuned(), True, choose.reason)
    warning = diagnostics.about_periods(kernel, settings.inputs, data.X) or warning
    optimum = Member.of(mean, tuned.objective.conditioned())
    ensemble = Ensemble.single(optimum.hyperparameters.theta)
    return Fit(optimum, ensemble, tuned.template, places, tuned.reason, tuned.notes, warning)


def _fitted_from_guess(
    settings: Settings, mean: Mean, data: Data, guess: Array, rng: np.random.Generator, tick: Tick
) -> Fit:
    """Started from a Gaussian fit to a guess at the function, which cannot explain it away."""
    plain = Data.of(mean, data.X, guess, data.y_var)
    pilot = _fitted(settings._replace(likelihood=GAUSSIAN), mean, plain, rng, tick)
    noise = NoiseModel(pilot.hyperparameters.noise.level, settings.tunes_noise)
    start = settings._replace(kernel=pilot.kernel, noise=noise)
    fit = _fitted(start, mean, replace(data, targets=plain.targets), rng, tick)
    return replace(fit, notes=pilot.notes)


def _flagged(fit: Fit, warning: str) -> Fit:
    if not warning:
        return fit
    warn_accuracy(warning)
    return replace(fit, warning=warning)
