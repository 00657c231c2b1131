"""From an estimator's settings and one column of observations to a `Fit`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._checks import Array
from .._warnings import warn_accuracy
from .fit import Fit, parts
from .latent import LatentData
from .likelihoods import GAUSSIAN, Classes, Likelihood, Normal
from .means import Mean, read_mean
from .objective import Data, Objective
from .repeats import refuse_contradictions, without_copies
from .search import search
from .settings import Settings, complete_kernel
from .solvers.choice import Chooser
from .space import Space

_FEW_HYPERPARAMETERS = 12


def fit_output(
    settings: Settings, X: Array, y: Array, y_var: Array, tick: Callable[[], Any]
) -> Fit:
    """Tune if the settings ask for it, and condition on the data."""
    likelihood, rng = settings.likelihood, np.random.default_rng(settings.random_state)
    likelihood.check(y)
    guess = likelihood.guess(y)[0]
    mean = read_mean(settings.mean, settings.inputs, X, guess)
    fit = _tuned(settings, mean, _rows(likelihood, mean, X, y, y_var, guess), rng, tick)
    if (other := likelihood.second_guess(X, y)) is not None:
        # Gaussian noise cannot explain this reading away, so it leads to the optimum that fits it.
        data = _rows(likelihood, mean, X, y, y_var, other)
        plain = Data(X, data.targets, y_var)
        pilot = _tuned(settings._replace(likelihood=GAUSSIAN), mean, plain, rng, tick)
        start = settings._replace(kernel=pilot.kernel, noise=pilot.hyperparameters.noise)
        rival = replace(_tuned(start, mean, data, rng, tick), notes=pilot.notes)
        fit = rival if rival.evidence > fit.evidence else fit
    if settings.average and len(fit.hyperparameters.theta):
        from .bayes.average import averaged

        fit = averaged(fit, settings.inputs, rng, tick)
    return _checked(fit)


def _tuned(
    settings: Settings, mean: Mean, data: Data, rng: np.random.Generator, tick: Callable[[], Any]
) -> Fit:
    inputs, likelihood, noise = settings.inputs, settings.likelihood, settings.noise
    template, stands_for = settings.kernel or complete_kernel(None, inputs), np.arange(len(data.X))
    if settings.optimize and settings.tunes_noise and likelihood.has_noise:
        data, stands_for = without_copies(template.bind(inputs), data)
    elif noise == 0 and likelihood.has_noise:
        refuse_contradictions(template.bind(inputs), data)
    notes: tuple[str, ...] = ()
    y_size = float(mean.offset(data.X[:1])[0])
    space = Space(template.bind(inputs), noise, settings.tunes_noise, data, y_size)
    choose = Chooser(settings.solver, space.start, data)
    if settings.optimize and len(space.start.theta) and len(data.X) > 1:
        objective, converged = search(space, choose, rng, tick)
        if settings.kernel is None:
            from .structure import Tuned, choose_kernel

            default = Tuned(template, objective, converged, choose.reason)
            found = choose_kernel(settings, default, rng, tick)
            template, objective, converged, choose.reason, notes = found
        doubt = "" if settings.average else _doubt_about_tuning(objective, converged)
    else:
        objective = Objective.prepare(space.start, data, choose(len(data.X), space.start))
        objective, doubt = objective.refined(), ""
    story: dict = {
        "stands_for": stands_for,
        "reason": choose.reason,
        "notes": notes,
        "doubt": doubt,
    }
    return Fit(template, likelihood, **parts(mean, objective.conditioned()), **story)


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
    if doubt := _doubt_about_posterior(extended):
        return _checked(replace(extended, doubt=doubt))
    return extended


def _rows(
    likelihood: Likelihood, mean: Mean, X: Array, y: Array, y_var: Array, guess: Array | None = None
) -> Data:
    if isinstance(likelihood, Normal):
        return Data(X, mean.targets(X, y), y_var)
    targets = mean.targets(X, likelihood.guess(y)[0] if guess is None else guess)
    return LatentData(X, targets, y_var, y, np.array(mean.offset(X)), likelihood=likelihood)


def _checked(fit: Fit) -> Fit:
    """The fit, flagged with a warning if its predictions cannot be trusted."""
    if doubt := fit.doubt or _doubt_about_posterior(fit):
        warn_accuracy(doubt)
        return replace(fit, doubt=doubt)
    return fit


def _doubt_about_tuning(objective: Objective, converged: bool) -> str:
    tuned, rows = len(objective.template.theta), len(objective.data.X)
    is_restrained = isinstance(objective.data.likelihood, Classes)
    if tuned > max(rows / 2, _FEW_HYPERPARAMETERS) and not is_restrained:
        return (
            f"{rows} rows cannot settle {tuned} hyperparameters, so intervals will be too narrow. "
            "Use average=True, fewer columns, or one shared length scale, as in "
            "Matern(lengthscale=1.0)."
        )
    if not converged:
        return (
            "The search for hyperparameters ended before it reached an optimum. "
            "Try a simpler kernel, or fix the hyperparameters that you know."
        )
    return ""


def _doubt_about_posterior(fit: Fit) -> str:
    doubts = (model.posterior.doubt for model in fit.models)
    doubt = next(filter(None, doubts), "") or _doubt_about_jitter(fit)
    if isinstance(fit.data, LatentData):
        return doubt or fit.likelihood.doubt(fit.y) or _doubt_about_mean(fit)
    return doubt


def _doubt_about_mean(fit: Fit) -> str:
    """A slope that alone separates classes, or zeros from other counts, grows without bound."""
    if fit.likelihood.has_noise or fit.data.targets.shape[1] <= 2:
        return ""
    prior = fit.hyperparameters.kernel.diagonal(fit.data.X).max()
    if all(
        np.linalg.inv(model.posterior.gram[:-1, :-1]).max() < 1e3 * (1 + prior)
        for model in fit.models
    ):
        return ""
    return (
        "The data leave the slopes of mean='linear' unbounded, so predictions are far too vague. "
        "Use mean='constant' with a Linear term in the kernel."
    )


def _doubt_about_jitter(fit: Fit) -> str:
    """If jitter, not the noise, is what explains the data, intervals are too narrow."""
    if not fit.jitter.any():
        return ""
    model, y = fit.models[0], fit.data.targets[:, -1]
    missed = np.abs(fit.jitter * (model.posterior.solved @ model.weights)).max()
    if missed <= 1e-3 * np.abs(y).max():
        return ""
    return (
        f"With so little noise this kernel cannot pass through the data: it misses by up to "
        f"{missed:.3g}, and its intervals are too narrow. Use noise=None, or a rougher kernel."
    )
