"""Finding the hyperparameters with the greatest evidence.

Many candidates are scored and a few are climbed, on a subset of the rows where that is cheap.
The best results are then climbed on ever larger subsets, so that few evaluations use all rows.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._data.checks import Array
from ..._numerics.trust_region import Climb
from ..._util.threads import blas_threads
from ...kernels import Kernel
from ..inference.choice import QUICK_ROWS, Chooser
from ..inference.objective import Data, Objective
from ..model.likelihoods import Classes
from ..model.space import Space
from .stage import Stage
from .starts import reopened, subset_order

_SMALLEST_SUBSET = 90
_GROWTH = 3
_EXPLORED_ROWS = 1200  # the largest subset on which other optima are sought
_TRUSTED_ROWS = 1800  # what a larger subset finds to be irrelevant is believed


class Tuned(NamedTuple):
    """A kernel at its best hyperparameters."""

    template: Kernel
    objective: Objective
    converged: bool
    reason: str  # why that solver
    notes: tuple[str, ...] = ()


def search(
    space: Space, choose: Chooser, rng: np.random.Generator, tick: Callable[[], Any]
) -> tuple[Objective, bool]:
    """The objective at the best hyperparameters found, and whether they are an optimum."""
    rows = len(space.data.X)
    sizes = _subset_sizes(space.data, len(space.start.theta))
    order = subset_order(space, sizes[0], rng) if len(sizes) > 1 else np.arange(rows)
    explored = max(size for size in sizes if size <= max(_EXPLORED_ROWS, sizes[0]))
    leaders: list[Array] = []
    template = replace(space.start, headroom=2.0 if space.start.tunes_noise else 1.0)
    for size in sizes:
        data = space.data if size == rows else subset(space.data, order[:size])
        stage = Stage(space, Objective.prepare(template, data, choose(size, template)), tick)
        # Threads gain little on subsets this small, and would make rounding depend on n_jobs.
        with blas_threads(1 if size < rows and size <= QUICK_ROWS else None):
            best, others = stage.follow(leaders) if leaders else stage.screen(rng)
            best = stage.look_closer(best)
            if size == explored and not isinstance(data.likelihood, Classes):  # few optima there
                best = stage.explore(best)
        template, leaders = template.at(best.here.theta), _handed_on(stage, [best, *others])
    solver = choose(rows, template)  # all rows may show what the subsets did not
    if solver.name != stage.objective.solver.name:
        stage = Stage(space, Objective.prepare(template, data, solver), tick)
        best = stage.follow([best.here.theta])[0]
    if len(sizes) > 1 and any(group.given for group in space.groups):
        best = stage.better(best, stage.start)  # a subset may have led the user's start astray
    return stage.finish(best)


def _handed_on(stage: Stage, climbs: list[Climb]) -> list[Array]:
    """The next stage's starts. It gets none, and starts afresh, if few rows showed only noise."""
    thetas = [climb.here.theta for climb in climbs]
    if len(stage.objective.data.X) > _TRUSTED_ROWS:
        return thetas
    return [reopened(stage.space, t) for t in thetas] if stage.shows_signal(climbs[0]) else []


def _subset_sizes(data: Data, parameters: int) -> list[int]:
    sizes, share = [len(data.X)], data.informative_share()
    while sizes[0] // _GROWTH * share >= max(_SMALLEST_SUBSET, 8 * parameters):
        sizes.insert(0, sizes[0] // _GROWTH)
    return sizes


def subset(data: Data, rows: np.ndarray) -> Data:
    """Slopes of the mean stay at their least-squares values: few rows may not determine them."""
    part = data.take(rows)
    return replace(part, targets=part.targets[:, [0, -1]]) if part.targets.shape[1] > 2 else part
