"""From an estimator's settings and one column of observations to a `Fit`."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data.checks import Array, as_rng
from .._util.warnings import warn_accuracy
from ..kernels import Kernel
from .hyperparameters import laplace
from .hyperparameters.optimize import Optimiser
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
from .model.transform import Transform
from .prediction.rows import Rows, unknown_inputs
from .structure.automatic import automatic_model, smoother_rival
from .structure.residuals import with_tails
from .structure.search import Found, choose_kernel
from .structure.shape import Shape, learn_shape, tune_shaped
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
    inputs, template = InputTransform(settings.inputs, X), settings.kernel
    if template is None:
        inputs, template = automatic_model(settings, X, y)
    rows = inputs(X)
    mean = read_mean(settings.mean, inputs.schema, rows, likelihood.guess(y)[0])
    data = Data.of(mean, rows, y, y_var, likelihood, weights)
    optimise = Optimiser(tuning_preset(likelihood, settings.kernel is None), rng, tick)
    fitter = _Fitter(settings, inputs, template, mean, optimise)
    fit = fitter.fitted(data)
    if likelihood.is_additive and not Rows.of(fit, X).are_known:
        fit = fitter.fitted(replace(data, unexplained=unknown_inputs(fit, X)))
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


class _Fitter(NamedTuple):
    settings: Settings
    inputs: InputTransform
    template: Kernel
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
        settings, noise = self.settings, self.settings.noise
        can_learn = len(data) > 2 and np.ptp(data.y) > 0
        varies_noise, learns_power = settings.varies_noise, settings.transform in ("auto", "power")
        if can_learn and (varies_noise or learns_power):
            data = replace(data, unexplained=data.unexplained + ties.pile_variance(data.y))
            if ties.is_coarse(data.y):
                # On a few distinct values, learn only what was asked for by name.
                varies_noise = settings.noise_form == "varying"
                learns_power = settings.transform == "power"
                if noise.is_tuned and not (learns_power or settings.transform == "log"):
                    noise = replace(noise, least=ties.rounding_variance(data.y))
        if settings.transform == "log":
            data = data.transformed(Transform.log(data.y))
        elif settings.transform and can_learn:
            data = data.transformed(replace(Transform.to_learn(data.y), is_tuned=learns_power))
        if not (can_learn and (learns_power or varies_noise)):
            return Shape(data, noise)
        Chooser(settings.solver, Space(kernel, noise, data).start, data)  # it may refuse
        given = Shape(data, replace(noise, tunes_pattern=varies_noise))
        return learn_shape(kernel, given, self.mean, self.inputs, self.optimise)

    def _tuned(self, kernel: Kernel, space: Space, shape: Shape) -> Found:
        settings, choose = self.settings, Chooser(self.settings.solver, space.start, space.data)
        if not (settings.optimize and len(space.start.theta) and len(space.data) > 1):
            objective = choose.objective(space.start, space.data).untuned()
            return Found(self.template, Optimum(objective), choose.reason)
        if shape.point and shape.rows == len(space.data) and isinstance(self.settings.mean, str):
            objective = choose.objective(space.start.at(shape.point.theta), space.data)
            optimum = Optimum(objective, shape.converged, shape.point)  # it is exact already
        else:
            optimum = tune_shaped(kernel, space, shape, choose, self.optimise)
        found = Found(self.template, optimum, choose.reason)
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
