"""Tuning on a large table, which need not be seen in full, and can show more than one scale."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._data.checks import Array
from ...kernels import Fixed, Kernel, Matern
from ..hyperparameters.optimize import Optimiser
from ..hyperparameters.starts import subset_order, without_repeats
from ..hyperparameters.surface import Optimum, Surface
from ..inference.choice import EXACT_ROWS, Chooser, rows_worth
from ..inference.objective import Objective
from ..model.data import Data
from ..model.hyperprior import AUTOMATIC, Hyperprior
from ..model.noise import Pattern
from ..model.parameters import Hyperparameters
from ..model.space import Space
from .shape import Shape, tune_shaped

_PILOT_ROWS, _TRIAL_ROWS = 1500, 6000  # on which optima are sought; and a rough term is tried
_TRIAL_VARIANCES = np.array([0.5, 5.0, 50.0])  # of that term, in variances of the noise
_CLEAR = 10.0  # nats that a signal must gain over noise alone
_REFUTED = 3.0  # nats that a rough term must lose to be left out
_PATCH = 64  # neighbouring rows, about as many as a prediction draws on
_TOLERANCE = 5e-4  # nats a row; what a climb gains below that does not show in predictions


def tune(
    template: Kernel,
    kernel: Kernel,
    space: Space,
    shape: Shape,
    choose: Chooser,
    optimise: Optimiser,
) -> tuple[Kernel, Optimum]:
    """The template of a bound `kernel`, perhaps with more scales, and its optimum for all rows."""
    data, rows = space.data, choose.tuning_rows(space.start)
    is_brisk = optimise.preset == AUTOMATIC and rows > EXACT_ROWS
    first = rows_worth(data, _TRIAL_ROWS) if is_brisk else rows
    if is_brisk:
        optimise = _Brisk(optimise.preset, optimise.rng, optimise.tick)
    if first < len(data):
        order = _order(space, rows, optimise.rng)
        space = Space(kernel, shape.noise, data.subset(order[:first]))
    optimum = tune_shaped(kernel, space, shape, choose, optimise)
    has_scales = is_brisk and data.likelihood.is_conjugate and type(kernel.leaves()[0]) is Matern
    if has_scales and (rougher := _with_rough_term(optimum, optimise)):
        template, optimum = _plus_matern(template, nu=0.5), rougher
    if first < rows:
        subset = data if rows == len(data) else data.subset(order[:rows])
        values = _borne_out(optimum.objective.hyperparameters, subset, choose)
        optimum = optimise(Space(values.kernel, values.noise, subset), choose, values.theta, first)
    values = optimum.objective.hyperparameters
    if broad := has_scales and _broad_term(values.kernel, space.robust_spreads):
        lengths, variance = Fixed(broad.lengthscale.tolist()), Fixed(broad.variance)
        template = _plus_matern(template, lengthscale=lengths, variance=variance)
        values = replace(values, kernel=values.kernel + broad)
    return template, _on_all_rows(optimum, values, choose) if broad or rows < len(data) else optimum


def _order(space: Space, rows: int, rng: np.random.Generator) -> np.ndarray:
    """First rows from all over the table; then whole patches, up to so many `rows`.

    Patches are as dense as the table is, and so show detail that a thinner sample takes for noise.
    """
    order = subset_order(space, _TRIAL_ROWS // 2, rng)
    if rows == len(space.data):
        return order
    spread_out = order[: rows_worth(space.data, _TRIAL_ROWS)]
    return without_repeats(np.r_[spread_out, subset_order(space, rows, rng, _PATCH)])


def _plus_matern(template: Kernel, **arguments: Any) -> Kernel:
    """With one more, over the columns of the interaction."""
    return template + Matern(columns=template.leaves()[0].get_params()["columns"], **arguments)


def _borne_out(values: Hyperparameters, data: Data, choose: Chooser) -> Hyperparameters:
    """Without the noise's pattern, if these further rows are likelier under its average."""
    if not len(values.noise.pattern):
        return values
    level = values.noise.variance(data.X).mean()
    constant = replace(values, noise=replace(values.noise, level=level, pattern=Pattern()))
    objective = choose.objective(values, data)
    return max(values, constant, key=lambda x: replace(objective, hyperparameters=x)(x.theta).value)


def _on_all_rows(optimum: Optimum, values: Hyperparameters, choose: Chooser) -> Optimum:
    values = values.with_headroom()
    objective = choose.objective(values, choose.data)
    values = values.without_headroom(choose.data, objective.solver)  # more rows raise the floor
    return optimum._replace(objective=replace(objective, hyperparameters=values).untuned())


class _Brisk(Optimiser):
    """For the automatic model, whose priors leave few optima: one climb from that of fewer rows."""

    def __call__(
        self, space: Space, choose: Chooser, start: Array | None = None, seen: int = 0
    ) -> Optimum:
        if start is None:
            data, size = space.data, rows_worth(space.data, _PILOT_ROWS)
            data = data.subset(subset_order(space, size, self.rng)[:size])
            blank = space.blank().start
            pilot = super().__call__(Space(blank.kernel, blank.noise, data), choose)
            if pilot.point.value < data.null_evidence() + _CLEAR:
                return super().__call__(space, choose)  # the pilot showed only noise
            start = pilot.point.theta
        values = space.start.at(start)
        surface = _surface(values, choose.objective(values, space.data), self)
        return surface.finish(surface.climb(start), is_rough=True)


def _surface(values: Hyperparameters, objective: Objective, optimise: Optimiser) -> Surface:
    space = Space(values.kernel, values.noise, objective.data)
    objective = replace(objective, hyperparameters=values.with_headroom())
    prior, tolerance = Hyperprior.of(space, optimise.preset), _TOLERANCE * len(objective.data)
    return Surface(space, objective, optimise.tick, prior, tolerance)


def _with_rough_term(smooth: Optimum, optimise: Optimiser) -> Optimum | None:
    """The optimum with a Matern 1/2 as the last term, unless the rows speak against one.

    It has detail at every scale. Without it the interaction takes fine detail for noise, or
    shortens until it forgets the long range; either way intervals are too narrow. The rows tell
    such detail from noise only faintly, so it has the benefit of the doubt.
    """
    objective, found = smooth.objective, smooth.objective.hyperparameters
    interaction, data = found.kernel.leaves()[0], objective.data
    lengths = Space(found.kernel, found.noise, data).robust_spreads[interaction.positions]
    rough = interaction.replacing(nu=0.5, lengthscale=lengths)
    starts = [
        replace(found, kernel=found.kernel + rough.replacing(variance=variance))
        for variance in _TRIAL_VARIANCES * found.noise.level
    ]
    if objective.solver.is_sequential:  # the others keep their plan, or they could not be compared
        objective = objective.prepare(starts[0], data, objective.solver)
    surface, target = _surface(starts[0], objective, optimise), smooth.point.value - _REFUTED
    climb = surface.climb(surface.ranked(start.theta for start in starts)[0])
    climb.run(surface.tolerance, target)
    return surface.finish(climb, is_rough=True) if climb.here.value > target else None


def _broad_term(kernel: Kernel, spreads: Array) -> Any:
    """A Matern as long as the table is wide, if the interaction is short in two columns or more.

    Slopes and curves would otherwise be the whole long range, and be trusted far into a gap. The
    table holds about one draw of this term, so it is not tuned.
    """
    scales: list[Any] = [leaf for leaf in kernel.leaves() if isinstance(leaf, Matern)]
    lengths, spreads = scales[0].lengthscale, spreads[scales[0].positions]
    if np.count_nonzero(lengths < spreads / 2) < 2:
        return None
    variance = float(sum(leaf.variance for leaf in scales)) / 2
    return scales[0].replacing(
        lengthscale=np.maximum(lengths, spreads), variance=variance, tuned=()
    )
