"""The steps of a joint fit. Each output has been fitted alone, which settled its transform."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._data.checks import as_rng
from ..._numerics.trust_region import Point
from ..._util.warnings import warn_accuracy
from ..hyperparameters import laplace
from ..hyperparameters.optimize import Optimiser
from ..hyperparameters.surface import Optimum, Tick
from ..inference import diagnostics
from ..inference.choice import Chooser
from ..inference.fit import Ensemble, Fit, Member
from ..model.hyperprior import AUTOMATIC
from ..model.inputs import InputTransform
from ..model.likelihoods.warped import Tails
from ..model.means import reads_columns
from ..model.settings import Settings
from ..model.space import Space
from ..prediction.output import Place
from ..structure.residuals import Residuals, tails_of, with_reach
from .correlated import Correlated, about
from .stack import Stack

_FEWEST_ROWS = 3  # with fewer, an output has no spread to be measured in
_MOST_OUTPUTS = 24  # the correlations to tune grow with the square of their number
# The joint model is tuned on at most so many observed values, and so many more for each output.
_TUNED_VALUES, _TUNED_EACH = 500, 40
_FEW_VALUES = 400  # up to here, a second tuning is cheap, and the outputs' own powers are unsure
_EXACT_VALUES = 5000  # up to here, exact solves beat planning an approximation for each output
_TAIL_ROWS = 500  # of each output, that its tails are judged from


def obstacle(settings: Settings, outputs: int) -> str:
    """Why outputs cannot be correlated under these settings, if they cannot."""
    if not settings.optimize:
        return "their correlations must be learnt, which needs optimize=True"
    if outputs > _MOST_OUTPUTS:
        return f"there are over {_MOST_OUTPUTS} of them"
    if settings.noise_form == "varying":
        return "a correlated output has one size of noise, and noise='varying' was asked for"
    if getattr(settings.solver, "name", settings.solver) == "state_space":
        return "the state-space solver takes one output at a time"
    if reads_columns(settings.mean) and not settings.likelihood.is_additive:
        return "the mean of correlated counts must be a constant"
    return ""


def correlate(
    settings: Settings, names: list, alone: Sequence[Fit], tick: Tick
) -> Correlated | None:
    """The joint model, or None if it helps no output."""
    outputs = [i for i, fit in enumerate(alone) if _can_join(fit)]
    if len(outputs) < 2:
        return None
    alone, names = [alone[i] for i in outputs], [names[i] for i in outputs]
    rng = as_rng(settings.random_state)
    stack, optimum = _tuned(settings, alone, names, Optimiser(AUTOMATIC, rng, tick))
    joint = _conditioned(stack, optimum)
    lost = 1 + laplace.effective_parameters(optimum.point, optimum.prior) / len(outputs)
    tails = [
        _tails(stack, joint, p, lost) if _helps(stack, joint, p) else None for p in stack.places
    ]
    if not any(tails):
        return None
    joint, scales = _averaged(settings, joint, optimum, rng, tick), [p.scale for p in stack.places]
    if warning := (
        diagnostics.about_tuning(joint, optimum.converged, True)
        or joint.warning
        or diagnostics.about_posterior(joint)
    ):
        warn_accuracy(warning)
    joint = replace(joint, warning=warning)
    return Correlated(joint, outputs, outputs[stack.leader], stack.keeps_powers, scales, tails)


def _can_join(fit: Fit) -> bool:
    reads = fit.hyperparameters.kernel.read_columns()
    return bool(len(fit.data) >= _FEWEST_ROWS and np.ptp(fit.data.y) and reads)


def _tuned(
    settings: Settings, alone: list, names: list, optimise: Optimiser
) -> tuple[Stack, Optimum]:
    """From the correlations that the values show; and if those are few, from near copies too.

    Copies must do without learnt powers, since powers that differ would bend one against another.
    """

    def tuned(keeps_powers: bool, as_copies: bool) -> tuple[float, Stack, Optimum]:
        stack = Stack(settings, alone, names, keeps_powers, as_copies)
        data = stack.some_rows(_TUNED_VALUES + _TUNED_EACH * len(alone), optimise.rng)
        space = Space(stack.kernel.bind(stack.schema), stack.noise(), data)
        optimum = optimise(space, Chooser("exact", space.start, data), space.start.theta, len(data))
        return optimum.point.value + sum(map(stack.log_jacobian, stack.places)), stack, optimum

    found = [tuned(keeps_powers=True, as_copies=False)]
    if sum(len(fit.data) for fit in alone) <= _FEW_VALUES:
        found.append(tuned(keeps_powers=settings.transform != "auto", as_copies=True))
    return max(found, key=lambda each: each[0])[1:]


def _conditioned(stack: Stack, optimum: Optimum) -> Fit:
    """On all values, with the outputs' noises fixed in their proportions."""
    values, data = optimum.objective.hyperparameters, stack.data
    values = replace(values, noise=replace(values.noise, tunes_pattern=False))
    choose = Chooser(stack.settings.solver, values, data)
    if not choose.requested and len(data) <= _EXACT_VALUES:
        choose = Chooser("exact", values, data)
        choose.reason = f"since there are at most {_EXACT_VALUES:,} values"
    member = Member.of(stack.mean, choose.objective(values, data).untuned().conditioned())
    inputs, places = InputTransform(stack.schema, data.X), np.arange(len(data))
    ensemble = Ensemble.single(values.theta)
    return Fit(member, ensemble, inputs, stack.kernel, True, places, choose.reason)


def _helps(stack: Stack, joint: Fit, place: Place) -> bool:
    """Whether an output's values are likelier given the others' than alone.

    They must be so by a nat for each output, which is about what tuning gains by chance.
    """
    objective, others = joint.objective, stack.data.take(stack.data.X[:, place.mark] == 0)
    others, values = about(stack.mean_of(others), others), objective.hyperparameters
    rest = objective.prepare(values, others, objective.solver)(values.theta).value
    given = joint.optimum.evidence - rest + stack.log_jacobian(place)
    return given > stack.alone[place.position].optimum.evidence + place.outputs


def _tails(stack: Stack, joint: Fit, place: Place, lost: float) -> Tails:
    """From an output's left-out errors, with `lost` degrees of freedom for the tuning."""
    rows, tails = place.rows_in(stack.data.X), Tails()
    if not joint.likelihood.is_conjugate:
        return tails
    if stack.alone[place.position].is_automatic:
        some = rows[:: len(rows) // _TAIL_ROWS + 1]
        residuals = Residuals.of(joint.optimum, some)  # type: ignore[arg-type]
        tails = with_reach(tails_of(residuals.standardised), place.scale**2 * residuals.variance)
    return tails.with_fewer_degrees(len(rows), lost) if stack.settings.average == "auto" else tails


def _averaged(
    settings: Settings, joint: Fit, optimum: Optimum, rng: np.random.Generator, tick: Tick
) -> Fit:
    if settings.average is True:
        from ..hyperparameters.average import averaged

        return averaged(joint, rng, tick)
    if not (settings.average and laplace.matters(joint)):
        return joint
    is_kept = np.ones(len(optimum.point.theta), dtype=bool)
    for block in optimum.objective.hyperparameters.blocks:
        is_kept[block.entries] = not block.role.is_signed
    theta, value, _, information = optimum.point
    mode = Point(theta[is_kept], value, None, information[np.ix_(is_kept, is_kept)])
    return laplace.linearised(joint, mode, 0.0, tick)
