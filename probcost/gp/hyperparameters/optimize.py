"""Finding the hyperparameters with the greatest evidence: type II maximum likelihood.

The rule is to climb from the likeliest of many starts on a small subset of the rows, and then on
ever larger subsets from the best so far and from the likeliest of its alternatives. So few
evaluations use all rows.
"""

from dataclasses import dataclass

import numpy as np

from ..._data.checks import Array
from ..._numerics.multistart import multistart
from ..._numerics.trust_region import Climb
from ..._util.threads import blas_threads
from ..inference.choice import QUICK_ROWS, Chooser
from ..inference.objective import Objective
from ..model.data import Data
from ..model.hyperprior import AUTOMATIC, SUBSETS, Hyperprior, Preset
from ..model.space import Space
from . import starts
from .surface import ROUGH, Optimum, Surface, Tick

_SMALLEST_SUBSET = 90  # rows; fewer show too little
_GROWTH = 3
_EXPLORED_ROWS = 1200  # the largest subset on which rival optima are sought
_TRUSTED_ROWS = 1800  # on a larger subset, what looks irrelevant or like noise really is
_EXACT_SUBSET = 2000
_CLEAR = 10  # nats; a lead this large on a subset will hold on more rows


@dataclass(frozen=True)
class Optimiser:
    """Maximises the evidence times the hyperprior of a `preset`."""

    preset: Preset
    rng: np.random.Generator
    tick: Tick
    tolerance: float = ROUGH  # in nats, of all climbs but a last one that must be exact

    def __call__(
        self, space: Space, choose: Chooser, start: Array | None = None, seen: int = 0
    ) -> Optimum:
        """From nothing, or from a `start` that is an optimum for `seen` of the rows."""
        optimum = self._maximised(space, choose, start, seen)
        if not self._is_tame or space.is_noise_free:
            return optimum
        found, data = optimum.objective.hyperparameters, optimum.objective.data
        space = Space(found.kernel, found.noise, data)
        if not space.is_noise_free:
            return optimum
        return self._maximised(space, choose, found.theta, len(data))  # under a looser prior

    def subset(self, space: Space) -> np.ndarray:
        """Rows that are few enough to solve exactly many times, and that show every scale."""
        if len(space.data) <= _EXACT_SUBSET:
            return np.arange(len(space.data))
        return starts.subset_order(space, _EXACT_SUBSET, self.rng)[:_EXACT_SUBSET]

    def _maximised(self, space: Space, choose: Chooser, start: Array | None, seen: int) -> Optimum:
        prior, rows = Hyperprior.of(space, self.preset), len(space.data)
        *sizes, _ = self._subset_sizes(space.data, len(space.start.theta))
        sizes = [*(size for size in sizes if size > 2 * seen), rows]
        explored = max(size for size in sizes if size <= max(_EXPLORED_ROWS, sizes[0]))
        order = starts.subset_order(space, sizes[0], self.rng) if sizes[1:] else np.zeros(0, int)
        first = start if start is not None else prior.mean if self._is_tame else space.start.theta
        values, leaders = space.start.at(first).with_headroom(), [first] if seen else []
        for size in sizes:
            is_small_subset = size < rows and size <= _TRUSTED_ROWS
            data = space.data if size == rows else space.data.subset(order[:size])
            # A few rows would switch off a column or the noise, and far out there the gradient is
            # too faint for more rows to bring it back.
            is_guided = is_small_subset and data.likelihood.is_additive and not self._is_tame
            guide = Hyperprior.of(space, SUBSETS) if is_guided else prior
            surface = self._surface(space, choose.objective(values, data), guide)
            # Threads gain little on subsets this small, and would make rounding depend on n_jobs.
            with blas_threads(1 if size < rows and size <= QUICK_ROWS else None):
                best, *others = (
                    _follow(surface, leaders) if leaders else self._screen(surface, first)
                )
                if size > seen:
                    best = _challenge(surface, best, size == explored and not self._is_tame)
            values, leaders = values.at(best.here.theta), [c.here.theta for c in (best, *others)]
            if is_small_subset and best.here.value < _CLEAR + data.null_evidence():
                leaders = []  # these rows showed only noise, so the next subset starts afresh
        if type(choose(rows, values)) is not type(surface.objective.solver):
            surface = self._surface(space, choose.objective(values, data), prior)
            (best,) = _follow(surface, [best.here.theta])
        if sizes[1:] and space.given and not seen:  # a subset may have led the user's start astray
            best = _best(surface, best, [space.start.theta])
        return surface.finish(best, is_rough=self._is_tame)

    def _surface(self, space: Space, objective: Objective, prior: Hyperprior) -> Surface:
        return Surface(space, objective, self.tick, prior, self.tolerance)

    @property
    def _is_tame(self) -> bool:
        """Whether every hyperparameter has a prior, which leaves few optima to find."""
        return AUTOMATIC.items() <= self.preset.items()

    def _screen(self, surface: Surface, first: Array) -> list[Climb]:
        """The best optimum from the likeliest starts, then close runners-up."""
        space = surface.space
        if self._is_tame:
            thetas = [first, *starts.one_short_column(space, first), *starts.scaled(space, first)]
            likeliest = surface.ranked(thetas)[:1]
            is_given = space.given and self.preset == AUTOMATIC
            return _follow(surface, [space.start.theta, *likeliest] if is_given else likeliest)
        count = min(max(len(space.ranges) - 1, 2), 6)
        candidates = [*starts.scattered(space, self.rng), *starts.one_short_column(space, first)]
        thetas = [first, *surface.ranked(candidates)[:count]]
        return multistart(map(surface.climb, thetas), self.tolerance, within=_CLEAR)[: count - 1]

    def _subset_sizes(self, data: Data, parameters: int) -> list[int]:
        least = max(_SMALLEST_SUBSET, (2 if self._is_tame else 8) * parameters)
        sizes, share = [len(data)], data.likelihood.informative_share(data.y)
        while sizes[0] // _GROWTH * share >= least:
            sizes.insert(0, sizes[0] // _GROWTH)
        return sizes


def _follow(surface: Surface, leaders: list[Array]) -> list[Climb]:
    """The best optimum from those of a smaller subset."""
    return multistart(map(surface.climb, leaders), surface.tolerance)


def _challenge(surface: Surface, best: Climb, explores: bool) -> Climb:
    """Try the likeliest start of each kind that explains the data in another way."""
    space = surface.space
    best = _best(surface, best, surface.ranked(starts.shorter(surface, best.here))[:1])
    if explores and not space.data.likelihood.is_categorical:  # labels make few optima
        best = _best(surface, best, starts.longer_periods(space, best.here.theta))
        best = _best(surface, best, starts.all_columns(space, best.here.theta))
        best = _best(surface, best, surface.ranked(starts.exchanges(space, best.here))[:1])
    return best


def _best(surface: Surface, best: Climb, thetas: list[Array]) -> Climb:
    return multistart([best, *map(surface.climb, thetas)], surface.tolerance)[0]
