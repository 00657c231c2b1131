"""Finding the hyperparameters with the greatest evidence: type II maximum likelihood.

The rule is to climb from the likeliest of many starts on a small subset of the rows, and then on
ever larger subsets from the best so far and from the likeliest of its alternatives. So few
evaluations use all rows.
"""

from typing import NamedTuple

import numpy as np

from ..._data.checks import Array
from ..._numerics.multistart import multistart
from ..._numerics.trust_region import Climb
from ..._util.threads import blas_threads
from ...kernels import Kernel
from ..inference.choice import QUICK_ROWS, Chooser
from ..inference.objective import Objective
from ..model.data import Data
from ..model.hyperprior import SUBSETS, Hyperprior
from ..model.space import Space
from . import starts
from .surface import ROUGH, Surface, Tick

_SMALLEST_SUBSET = 90  # rows; fewer show too little, as do fewer than 8 for each hyperparameter
_GROWTH = 3
_EXPLORED_ROWS = 1200  # the largest subset on which rival optima are sought
_TRUSTED_ROWS = 1800  # on a larger subset, what looks irrelevant or like noise really is
_CLEAR = 10  # nats; a lead this large on a subset will hold on more rows


class Tuned(NamedTuple):
    """A kernel at its best hyperparameters."""

    template: Kernel
    objective: Objective
    converged: bool
    reason: str  # why that solver
    notes: tuple[str, ...] = ()


def maximise(
    space: Space, choose: Chooser, prior: Hyperprior | None, rng: np.random.Generator, tick: Tick
) -> tuple[Objective, bool]:
    """The objective at the best hyperparameters found, and whether they are an optimum."""
    sizes = _subset_sizes(space.data, len(space.start.theta))
    explored = max(size for size in sizes if size <= max(_EXPLORED_ROWS, sizes[0]))
    order = starts.subset_order(space, sizes[0], rng) if len(sizes) > 1 else np.zeros(0, int)
    values = space.start.with_headroom()
    leaders: list[Array] = []
    for size in sizes:
        is_small_subset = size < sizes[-1] and size <= _TRUSTED_ROWS
        data = space.data if size == sizes[-1] else space.data.subset(order[:size])
        # A few rows would switch off a column or the noise, and far out there the gradient is too
        # faint for more rows to bring it back.
        guide = prior or (Hyperprior.of(space, SUBSETS) if is_small_subset else None)
        surface = Surface(space, choose.objective(values, data), tick, guide)
        # Threads gain little on subsets this small, and would make rounding depend on n_jobs.
        with blas_threads(1 if size < sizes[-1] and size <= QUICK_ROWS else None):
            best, *others = _follow(surface, leaders) if leaders else _screen(surface, rng)
            best = _challenge(surface, best, size == explored)
        values, leaders = values.at(best.here.theta), [c.here.theta for c in (best, *others)]
        if is_small_subset and best.here.value < _CLEAR + data.null_evidence():
            leaders = []  # these rows showed only noise, so the next subset starts afresh
    if type(choose(len(data), values)) is not type(surface.objective.solver):
        surface = Surface(space, choose.objective(values, data), tick, prior)
        (best,) = _follow(surface, [best.here.theta])
    if len(sizes) > 1 and space.given:  # a subset may have led the user's start astray
        best = _best(surface, best, [space.start.theta])
    return surface.finish(best)


def _screen(surface: Surface, rng: np.random.Generator) -> list[Climb]:
    """The best optimum from the start and the likeliest candidates, then close runners-up."""
    count = min(max(len(surface.space.ranges) - 1, 2), 6)
    likeliest = surface.ranked(starts.candidates(surface.space, rng))[:count]
    thetas = [surface.space.start.theta, *likeliest]
    return multistart(map(surface.climb, thetas), ROUGH, within=_CLEAR)[: count - 1]


def _follow(surface: Surface, leaders: list[Array]) -> list[Climb]:
    """The best optimum from those of a smaller subset."""
    return multistart(map(surface.climb, leaders), ROUGH)


def _challenge(surface: Surface, best: Climb, explores: bool) -> Climb:
    """Try the likeliest start of each kind that explains the data in another way."""
    space = surface.space
    best = _best(surface, best, surface.ranked(starts.shorter(surface, best.here.theta))[:1])
    if explores and not space.data.likelihood.is_categorical:  # labels make few optima
        best = _best(surface, best, starts.longer_periods(space, best.here.theta))
        best = _best(surface, best, starts.all_columns(space, best.here.theta))
        best = _best(surface, best, surface.ranked(starts.exchanges(space, best.here))[:1])
    return best


def _best(surface: Surface, best: Climb, thetas: list[Array]) -> Climb:
    return multistart([best, *map(surface.climb, thetas)], ROUGH)[0]


def _subset_sizes(data: Data, parameters: int) -> list[int]:
    sizes, share = [len(data)], data.likelihood.informative_share(data.y)
    while sizes[0] // _GROWTH * share >= max(_SMALLEST_SUBSET, 8 * parameters):
        sizes.insert(0, sizes[0] // _GROWTH)
    return sizes
