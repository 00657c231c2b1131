"""From an estimator's settings and one column of observations to a `Fit`."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from .._data.checks import Array, as_rng
from .._util.warnings import warn_accuracy
from ..kernels import Kernel
from .hyperparameters import laplace
from .hyperparameters.optimize import Optimiser
from .hyperparameters.series import SeriesOptimiser
from .hyperparameters.surface import Optimum, Tick
from .inference import diagnostics
from .inference.choice import Chooser, has_short_state
from .inference.fit import Ensemble, Fit, Member
from .model.data import Data
from .model.hyperprior import tuning_preset
from .model.inputs import InputTransform
from .model.likelihoods import GAUSSIAN
from .model.means import Mean, read_mean
from .model.repeats import refuse_contradictions, without_copies
from .model.settings import Settings
from .model.space import Space
from .prediction.query import Query
from .prediction.rows import Rows, unknown_inputs
from .structure import many_rows
from .structure.automatic import automatic_model, smoother_rival
from .structure.cycles import with_cycles
from .structure.panel import Panel
from .structure.residuals import with_tails
from .structure.search import Found, choose_kernel
from .structure.series import (
    Model,
    has_only_dates,
    is_long,
    series_model,
    tamed_out_of_season,
    time_column,
)
from .structure.shape import Shape, given_shape, learn_shape
from .structure.wording import TOO_LITTLE, UNBEATEN

_CLEAR = 3.0  # nats by which a smoother kernel must win, since it is the bolder one
_FEW_COLUMNS = 12  # too few for any to fit by luck
_PILOT_ROWS = 600  # of the back-test that decides whether a long table is a series
_TABLE_MARGIN = 0.1  # nats a row by which it must do better as none; so few rows show no trend


class Observed(NamedTuple):
    """The user's rows for one output."""

    X: Array
    y: Array
    y_var: Array
    weights: Array


def fit_output(settings: Settings, observed: Observed, tick: Tick) -> Fit:
    """Choose what the settings leave open, tune, and condition on the data."""
    # New rows have weight 1. Beside far heavier ones they are so noisy that a transform would bend
    # their mean out of all proportion.
    if settings.transform_form == "auto" and observed.weights.mean() > 2:
        settings = settings._replace(transform_form=None)
    if settings.average == "auto" and _is_too_wide_for_laplace(settings, observed.X):
        settings = settings._replace(average=True)
    likelihood, rng = settings.likelihood, as_rng(settings.random_state)
    y = likelihood.read(observed.y, observed.y_var)
    if settings.transform == "auto":
        y = tamed_out_of_season(settings.inputs, observed.X, y)
    tame = observed._replace(y=y)
    fit = _fit_series(settings, tame, rng, tick) or _fit(
        settings, tame, _table_model(settings, tame), rng, tick
    )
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


def _is_too_wide_for_laplace(settings: Settings, X: Array) -> bool:
    """With more columns than rows, a named kernel's mode is a lucky fit by a few of them."""
    is_named = settings.kernel and settings.optimize and not settings.searches
    return bool(is_named) and X.shape[1] > max(len(X), _FEW_COLUMNS)


def _table_model(settings: Settings, observed: Observed) -> Model:
    if settings.kernel:
        return Model(InputTransform(settings.inputs, observed.X), settings.kernel)
    return Model(*automatic_model(settings, observed.X, observed.y))


def _fit_series(settings: Settings, observed: Observed, rng: Generator, tick: Tick) -> Fit | None:
    """The forecasting model's fit; or None if it is not asked for, or does not suit the table."""
    is_open = (settings.searches or not settings.kernel) and not settings.likelihood.is_categorical
    if not is_open or (time := time_column(settings.inputs, observed.X)) is None:
        return None
    (X, y, *_), automatic = observed, settings._replace(kernel=None, searches=False)
    model = series_model(automatic, X, y, time, is_long(X))
    if is_long(X) and not _suits_series(automatic, observed, model, time, rng, tick):
        return None

    def fitted(template: Kernel) -> Fit:
        return _fit(automatic, observed, model._replace(template=template), rng, tick)

    fit = fitted(model.template)
    return with_cycles(fit, fitted) if settings.searches else fit


def _suits_series(
    settings: Settings, observed: Observed, model: Model, time: int, rng: Generator, tick: Tick
) -> bool:
    """Whether a long table is better off with seasons than with an interaction of its columns.

    It cannot have both in linear time. A back-test on some of the latest rows decides.
    """
    if not has_short_state(model.template.bind(settings.inputs)):
        return False
    X = model.inputs(observed.X)
    panel = Panel.of(settings.inputs, X, observed.y, time)
    if X.shape[1] - len(model.inputs.constant) == 1 + len(panel.keys) or len(X) < _PILOT_ROWS:
        return True
    rows = panel.order[-_PILOT_ROWS:]
    past, ahead = np.split(rows[np.argsort(X[rows, time], kind="stable")], [-_PILOT_ROWS // 6])
    pilot = Observed(X[past], *(part[past] for part in observed[1:]))
    if time_column(settings.inputs, pilot.X) is None:
        return False
    models = series_model(settings, *pilot[:2], time, True), _table_model(settings, pilot)
    fits = (_fit(settings._replace(solver="exact"), pilot, each, rng, tick) for each in models)
    as_series, as_table = (Query(fit, X[ahead]).log_density(observed.y[ahead]) for fit in fits)
    return bool(np.mean(np.clip(np.nan_to_num(as_table - as_series), -5, 5)) < _TABLE_MARGIN)


def _fit(settings: Settings, observed: Observed, model: Model, rng: Generator, tick: Tick) -> Fit:
    (X, y, y_var, weights), (inputs, template, power) = observed, model
    rows, likelihood = inputs(X), settings.likelihood
    mean = read_mean(settings.mean, inputs.schema, rows, likelihood.guess(y)[0])
    data = Data.of(mean, rows, y, y_var, likelihood, weights)
    preset = tuning_preset(likelihood, None if settings.kernel else template)
    kind = SeriesOptimiser if not settings.kernel and has_only_dates(template) else Optimiser
    fitter = _Fitter(settings, inputs, template, power, mean, kind(preset, rng, tick))
    fit = fitter.fitted(data)
    if likelihood.is_additive and not Rows.of(fit, X).are_known:
        return fitter.fitted(replace(data, unexplained=unknown_inputs(fit, X)))
    return fit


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
