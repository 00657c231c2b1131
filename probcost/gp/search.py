"""Finding the hyperparameters with the greatest evidence.

Many candidates are scored and a few are climbed, on a subset of the rows where that is cheap.
The best results are then climbed on ever larger subsets, so that few evaluations use all rows.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._checks import Array
from ..kernels.hyperparameters import Role
from .objective import Data, Hyperparameters, Objective
from .solvers.base import Evidence, Solver
from .space import Space
from .starts import candidates, subset_order
from .trust_region import Optimum, maximise

_SMALLEST_SUBSET = 100
_GROWTH = 3
_CLIMBS = 2
_ROUGH = 0.05
_CLIP = 1.5


def search(
    space: Space, solver: Solver, rng: np.random.Generator, tick: Callable[[], Any]
) -> tuple[Hyperparameters, bool]:
    """The best hyperparameters found, and whether they are an optimum."""
    rows = len(space.data.X)
    sizes = _subset_sizes(rows, len(space.start.theta))
    order = subset_order(space, sizes[0], rng) if len(sizes) > 1 else None
    optima: list[Optimum] = []
    for size in sizes:
        data = space.data if size == rows else _subset(space.data, order[:size])
        template = space.start.at(optima[0].theta) if optima else space.start
        evaluate = partial(_evaluate, Objective(template, data, solver), tick)
        if optima:
            starts = [_reopened(space, optima[0].theta)]
        else:
            starts = _screened(space, evaluate, size, rng)
        tolerance = min(1e-9 * rows**2, 1e-2) if size == rows else _ROUGH
        climbs = [maximise(evaluate, theta, space.bounds, tolerance) for theta in starts]
        optima = sorted(climbs, key=lambda optimum: -optimum.value)
    return space.start.at(optima[0].theta), optima[0].converged


def _subset_sizes(rows: int, parameters: int) -> list[int]:
    sizes = [rows]
    while sizes[0] // _GROWTH >= max(_SMALLEST_SUBSET, 8 * parameters):
        sizes.insert(0, sizes[0] // _GROWTH)
    return sizes


def _subset(data: Data, rows: np.ndarray) -> Data:
    """Slopes of the mean stay at their least-squares values: few rows may not determine them."""
    X, targets, y_var = data.take(rows)
    return Data(X, targets[:, [0, -1]] if targets.shape[1] > 2 else targets, y_var)


def _evaluate(
    objective: Objective, tick: Callable[[], Any], theta: Array, order: int = 2
) -> Evidence | None:
    tick()
    try:
        return objective(theta, order)
    except np.linalg.LinAlgError:
        return None


def _screened(space: Space, evaluate: Callable, rows: int, rng: np.random.Generator) -> list[Array]:
    thetas = [np.clip(space.start.theta, *space.bounds), *candidates(space, rng)]
    scored = [_rescaled(space, theta, evaluate(theta, 0), rows) for theta in thetas]
    best = sorted(scored[1:], key=lambda pair: -pair[0])[:_CLIMBS]
    return [theta for _, theta in [scored[0], *best]]


def _rescaled(
    space: Space, theta: Array, evidence: Evidence | None, rows: int
) -> tuple[float, Array]:
    """The evidence and theta at the best overall scale, which has a closed form."""
    if evidence is None:
        return -np.inf, theta
    if space.scaling is None or evidence.misfit <= 0:
        return evidence.value, theta
    shift = np.log(evidence.misfit / rows)
    value = evidence.value + 0.5 * (evidence.misfit - rows - rows * shift)
    return value, np.clip(theta + shift * space.scaling, *space.bounds)


def _reopened(space: Space, theta: Array) -> Array:
    """Bring back what a subset switched off: out there the gradient is too faint to do it."""
    theta = theta.copy()
    for group in space.groups:
        if group.role in (Role.LENGTH, Role.RELATIVE_LENGTH):
            value = theta[group.entries]
            excess = value - group.range.high
            theta[group.entries] = np.minimum(
                value, group.range.high + _CLIP + max(excess.min(), 0)
            )
    return theta
