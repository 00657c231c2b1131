"""From an estimator's settings and one column of observations to a `Fit`."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data.checks import Array, as_rng
from .._util.warnings import warn_accuracy
from ..kernels import Kernel
from .hyperparameters import laplace
from .hyperparameters.optimize import Optimiser
from .hyperparameters.series import SeriesOptimiser
from .hyperparameters.surface import Optimum, Tick
from .inference import diagnostics
from .inference.choice import Chooser
from .inference.fit import Ensemble, Fit, Member
from .model import ties
from .model.data import Data
from .model.hyperprior import tuning_preset
from .model.inputs import InputTransform
from .model.likelihoods import GAUSSIAN
from .model.means import Mean, read_mean
from .model.repeats import refuse_contradictions, without_copies
from .model.settings import Settings
from .model.space import Space
from .prediction.rows import Rows, unknown_inputs
from .structure import many_rows
from .structure.automatic import automatic_model, smoother_rival
from .structure.cycles import with_cycles
from .structure.residuals import with_tails
from .structure.search import Found, choose_kernel
from .structure.series import Model, has_only_dates, series_model, time_column
from .structure.shape import Shape, given_shape, learn_shape
from .structure.wording import TOO_LITTLE, UNBEATEN

_CLEAR = 3.0  # nats by which a smoother kernel must win, since it is the bolder one


class Observed(NamedTuple):
    """The user's rows for one output."""

    X: Array
    y: Array
    y_var: Array
    weights: Array


def fit_output(settings: Settings, observed: Observed, tick: Tick) -> Fit:
    """Choose what the settings leave open, tune, and condition on the data."""
    X, y, y_var, weights = observed
    # New rows have weight 1. Beside far heavier ones they are so noisy that a transform would bend
    # their mean out of all proportion.
    if settings.transform_form == "auto" and weights.mean() > 2:
        settings = settings._replace(transform_form=None)
    likelihood, rng = settings.likelihood, as_rng(settings.random_state)
    y = likelihood.read(y, y_var)
    if settings.transform == "auto":
        y = ties.tamed(y)
    time = None if likelihood.is_categorical else time_column(settings.inputs, X)
    if finds_cycles := settings.searches and time is not None:
        settings = settings._replace(kernel=None, searches=False)
    inputs, template, power = _model(settings, X, y, time)
    rows = inputs(X)
    mean = read_mean(settings.mean, inputs.schema, rows, likelihood.guess(y)[0])
    data = Data.of(mean, rows, y, y_var, likelihood, weights)

    def fitter_of(template: Kernel) -> _Fitter:
        preset = tuning_preset(likelihood, None if settings.kernel else template)
        kind = SeriesOptimiser if not settings.kernel and has_only_dates(template) else Optimiser
        return _Fitter(settings, inputs, template, power, mean, kind(preset, rng, tick))

    fit = (fitter := fitter_of(template)).fitted(data)
    if likelihood.is_additive and not Rows.of(fit, X).are_known:
        fit = fitter.fitted(replace(data, unexplained=unknown_inputs(fit, X)))
    if finds_cycles:
        fit = with_cycles(fit, lambda template: fitter_of(template).fitted(data))
    if wild := np.count_nonzero((y != observed.y) & likelihood.is_conjugate):
        fit = fit.noting(f"Wild values of y, far from all the rest, were brought in: {wild:,}.")
    if fit.notes in ((UNBEATEN,), (TOO_LITTLE,)):  # the search found nothing to add to the default
        default = settings._replace(kernel=None, searches=False)
        return fit_output(default, observed, tick).noting(*fit.notes)
    if settings.average is True and len(fit.hyperparameters.theta):
        from .hyperparameters.average import averaged

        fit = averaged(fit, rng, tick)
    return _flagged(fit, fit.warning or diagnostics.about_posterior(fit))


def extend_fit(fit: Fit, observed: Observed) -> Fit:
    """The fit given more rows, with the same hyperparameters."""
    (X, y, y_var, weights), values, rows = observed, fit.hyperparameters, len(fit.data)
    fit.objective.solver.check(rows + len(X), values.kernel)
    y = fit.likelihood.read(y, y_var)
    new = Data.of(fit.mean, fit.inputs(X), y, y_var, fit.likelihood, weights)
    if fit.likelihood.is_additive:
        fit = fit.with_transform(values.transform.admitting(y))
        new = replace(new.transformed(fit.data.transform), unexplained=unknown_inputs(fit, X))
    if fit.inputs.is_novel(X).any():
        warn_accuracy(
            "A column that was constant in the fit has new values, and update cannot learn their "
            "effect. Call fit with all the rows."
        )
    optimum = fit.optimum.extended(new)
    refuse_contradictions(values.kernel, values.noise, optimum.objective.data)
    places = np.append(fit.places, rows + np.arange(len(X)))
    fit = replace(fit, optimum=optimum, inputs=fit.inputs.extended(X), places=places)
    return _flagged(fit, diagnostics.about_posterior(fit))


def _model(settings: Settings, X: Array, y: Array, time: int | None) -> Model:
    if settings.kernel:
        return Model(InputTransform(settings.inputs, X), settings.kernel)
    if time is None:
        return Model(*automatic_model(settings, X, y))
    return series_model(settings, X, y, time)


class _Fitter(NamedTuple):
    settings: Settings
    inputs: InputTransform
    template: Kernel
    power: float | None
    mean: Mean
    optimise: Optimiser

    def fitted(self, data: Data) -> Fit:
        """The better of the fits from each reading of the data, if there are two."""
        fit = self._fitted(data)
        if smoother := smoother_rival(fit):
            rival = self._started(*smoother)._fitted(data)
            return rival if rival.optimum.evidence > fit.optimum.evidence + _CLEAR else fit
        if (guess := data.likelihood.second_guess(data.X, data.y)) is None:
            return fit
        # A Gaussian fit to the guess cannot explain it away, so the search starts from that.
        plain = replace(data, y=guess, targets=data.targets_for(guess - data.offset))
        pilot = self._fitted(replace(plain, likelihood=GAUSSIAN))
        started = self._started(pilot.kernel, pilot.hyperparameters.noise.level)
        rival = started._fitted(replace(data, targets=plain.targets))
        return max(fit, replace(rival, notes=pilot.notes), key=lambda fit: fit.optimum.evidence)

    def _started(self, kernel: Kernel, level: float) -> "_Fitter":
        noise = self.settings.noise
        noise = replace(noise, level=level) if noise.is_tuned else noise
        return self._replace(
            settings=self.settings._replace(noise=noise, searches=False), template=kernel
        )

    def _fitted(self, data: Data) -> Fit:
        settings, kernel = self.settings, self.template.bind(self.inputs.schema)
        places = np.arange(len(data))
        if settings.optimize and settings.noise.is_tuned:
            data, places = without_copies(kernel, data)
        else:
            refuse_contradictions(kernel, settings.noise, data)
        shape = self._shape(kernel, data)
        mean = self.mean.transformed(shape.data.transform)
        space = Space(
            kernel, shape.noise, shape.data.about(mean) if mean is not self.mean else shape.data
        )
        found = self._tuned(kernel, space, shape)
        member = Member.of(mean, found.optimum.objective.conditioned())
        ensemble, is_automatic = Ensemble.single(member.hyperparameters.theta), not settings.kernel
        fit = Fit(member, ensemble, self.inputs, found.template, is_automatic, places, *found[2:])
        warning = diagnostics.about_periods(kernel, self.inputs.schema, data.X)
        if found.optimum.point is not None:
            fit = self._widened(fit, found.optimum, shape)
            warning = warning or diagnostics.about_tuning(
                fit, found.optimum.converged, bool(settings.average)
            )
        return replace(fit, warning=warning)

    def _shape(self, kernel: Kernel, data: Data) -> Shape:
        """The transform of y and the pattern of the noise, learnt where the settings ask for it."""
        given = given_shape(self.settings, kernel, data, self.power)
        data, noise = given.data, given.noise
        if not (data.transform.is_tuned or noise.tunes_pattern):
            return given
        Chooser(self.settings.solver, Space(kernel, noise, data).start, data)  # it may refuse
        return learn_shape(kernel, given, self.mean, self.inputs, self.optimise)

    def _tuned(self, kernel: Kernel, space: Space, shape: Shape) -> Found:
        settings, choose = self.settings, Chooser(self.settings.solver, space.start, space.data)
        if not (settings.optimize and len(space.start.theta) and len(space.data) > 1):
            objective = choose.objective(space.start, space.data).untuned()
            return Found(self.template, Optimum(objective), choose.reason)
        if shape.point and shape.rows == len(space.data) and isinstance(self.settings.mean, str):
            objective = choose.objective(space.start.at(shape.point.theta), space.data)
            tuned = self.template, Optimum(objective, shape.converged, shape.point)  # it is exact
        else:
            tuned = many_rows.tune(self.template, kernel, space, shape, choose, self.optimise)
        found = Found(*tuned, choose.reason)
        return choose_kernel(settings, found, self.optimise) if settings.searches else found

    def _widened(self, fit: Fit, optimum: Optimum, shape: Shape) -> Fit:
        """With the tails that its errors show, and with its hyperparameters' uncertainty."""
        if fit.is_automatic and fit.likelihood.is_conjugate:
            fit = with_tails(fit, finds_bounds=self.settings.transform == "auto")
        if self.settings.average != "auto" or not laplace.matters(fit):
            return fit
        mode = optimum.point if self.optimise.preset else None
        return laplace.linearised(fit, mode, shape.parameters, self.optimise.tick)


def _flagged(fit: Fit, warning: str) -> Fit:
    if not warning:
        return fit
    warn_accuracy(warning)
    return replace(fit, warning=warning)
