"""Maximising the acquisition: score many candidates, climb from a few, take the best new one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from .._data.checks import Array
from .acquisition import Acquisition
from .ascent import ascend
from .conditions import Condition, find_conditions, without_unused
from .history import History
from .space import Space

_CANDIDATES = 256  # anywhere, and as many again near the incumbents
_STARTS = 3  # of local searches, from each of those two pools
_WALK = 4  # steps at most; beside a climb, which has moved the numbers already, one is enough
_WARY_TRIALS = 3  # after a failure, so many trials stay nearer to successes
# Largest differences in any coordinate, at which points count as the same and as too close.
_SAME, _CROWDED = 1e-6, 1e-2


@dataclass(frozen=True)
class Proposer:
    """Proposes the coordinates of one trial."""

    space: Space
    history: History
    fixed: Array  # the coordinates that are already decided, and NaN for the rest
    rng: np.random.Generator
    needed: str | None = None  # a parameter that the trial is known to use

    @property
    def needs_unseen(self) -> bool:
        """Whether no finished trial has had the needed parameter, so that no model can help."""
        column = [name == self.needed for name in self.space.names]
        return any(column) and bool(np.isnan(self.history.X[:, column]).all())

    def first_new(self, preferred: Array) -> Array:
        """A preferred point if it is new, or else a random one that is."""
        X = self._used(np.vstack([preferred, self._anywhere()]))
        return X[self._penalties(X).argmin()]

    def any_new(self) -> Array:
        return self.first_new(np.empty((0, len(self.space))))

    def maximise(self, acquisition: Acquisition, radius: float) -> Array:
        """The best point whose continuous coordinates are within `radius` of the incumbents'."""
        incumbents, limited = acquisition.incumbents, self.space.is_continuous
        reach = np.where(limited, radius, np.inf)
        box = np.clip([incumbents.min(axis=0) - reach, incumbents.max(axis=0) + reach], 0, 1)
        pools = self._anywhere(), self._around(incumbents)
        boxed = [np.where(limited, np.clip(X, *box), X) for X in pools]
        X = np.vstack([self._best(X, acquisition, _STARTS) for X in boxed])
        if not self.space.is_coarse.all():
            X = np.vstack([X, self._climb(X, acquisition, box)])
        if self.space.is_coarse.any():
            X = self._walk(self._best(X, acquisition, _STARTS), acquisition)
        return self._used(self._best(X, acquisition, 1))[0]

    def _anywhere(self) -> Array:
        """Random points, or all points if random ones might miss the last that are new."""
        grid = self.space.grid(limit=2 * _CANDIDATES + 4 * len(self.history.X))
        return self._random() if grid is None else self.rng.permutation(grid)

    def _random(self) -> Array:
        return self.space.from_uniform(self.rng.random((_CANDIDATES, len(self.space))))

    def _around(self, points: Array) -> Array:
        """Copies of some points, with some parameters moved by steps of every size."""
        rng, shape = self.rng, (_CANDIDATES, len(self.space))
        x = np.resize(rng.permutation(points), shape)
        # Steps much shorter than a level would be rounded away.
        sizes = np.maximum(10 ** rng.uniform(-3, -0.3, (_CANDIDATES, 1)), self.space.cells)
        moved = rng.random(shape) < max(0.5, 2 / len(self.space))
        X = np.clip(x + moved * sizes * rng.normal(size=shape), 0, 1)
        if self.space.is_categorical.any():
            redrawn = (rng.random(shape) < 0.2) | (x < 0)  # a negative code marks an absent one
            X = np.where(self.space.is_categorical, np.where(redrawn, self._random(), x), X)
        return self.space.snap(X)

    def _climb(self, X: Array, acquisition: Acquisition, box: Array) -> Array:
        """Local maxima in the numeric coordinates, with integers rounded afterwards."""
        used = self._used(X)
        start = self.space.filled(used)
        free = ~self.space.is_categorical & np.isnan(self.fixed) & ~np.isnan(used)
        if not free.any():
            return X
        bounds = np.where(free, box[0], start), np.where(free, box[1], start)
        # The acquisition's peaks are about as narrow as the gaps between trials.
        gaps = cdist(start, self.space.filled(self.history.X)).min(axis=1)
        peaks = ascend(acquisition.with_gradient, start, bounds, 0.3 * np.clip(gaps, 1e-4, 0.5))
        return self.space.snap(np.where(free, peaks, X))

    def _walk(self, X: Array, acquisition: Acquisition) -> Array:
        """A beam search over the coarse parameters, which changes one of them at each step."""
        for _ in range(_WALK if self.space.is_coarse.all() else 1):
            before, X = X, self._best(self.space.with_neighbours(X), acquisition, _STARTS)
            if np.array_equal(X[0], before[0]):
                break
        return X

    def _best(self, X: Array, acquisition: Acquisition, count: int) -> Array:
        """The rows of least penalty, and among those, of the highest acquisition."""
        used = self._used(X)
        order = np.lexsort([-acquisition(self.space.filled(used)), self._penalties(used)])
        return X[order[:count]]

    def _used(self, X: Array) -> Array:
        """Rows as trials would record them."""
        return without_unused(np.where(np.isnan(self.fixed), X, self.fixed), self._conditions)

    @cached_property
    def _conditions(self) -> list[Condition]:
        # A trial that stopped early may have lacked a parameter only because it stopped.
        conditions = find_conditions(self.space, self.history.X[self.history.is_complete])
        return [each for each in conditions if self.space.names[each.child] != self.needed]

    def _penalties(self, X: Array) -> NDArray[np.intp]:
        """4 for repeating a trial, plus 2 for crowding a running one, plus 1 for a risky point."""
        X = self.space.filled(X)
        return 2 * clashes(X, self.history) + self._is_risky(X)

    def _is_risky(self, X: Array) -> NDArray[np.bool_]:
        """Just after a failure, whether a point is not clearly nearer to a success than to one.

        Once the safe region has nothing more to give, any chance of success elsewhere wins the
        acquisition. This keeps such tries from taking the rest of the budget.
        """
        failed = self.history.failed
        if not failed[-_WARY_TRIALS:].any() or not self.history.has_varied_values:
            return np.zeros(len(X), dtype=bool)
        gaps = cdist(X, self.space.filled(self.history.X))
        return 2 * gaps[:, ~failed].min(axis=1) > gaps[:, failed].min(axis=1)


def clashes(X: Array, history: History) -> NDArray[np.intp]:
    """For each row, 1 if it crowds a running trial, plus 2 if it repeats any trial."""
    to_running = _distance(X, history.running)
    return 2 * (np.minimum(_distance(X, history.X), to_running) < _SAME) + (to_running < _CROWDED)


def _distance(X: Array, trials: Array) -> Array:
    """From each row to the nearest trial, in just the parameters that the trial asked for."""
    nearest, asked = np.full(len(X), np.inf), ~np.isnan(trials)
    while len(trials):
        columns, alike = asked[0], (asked == asked[0]).all(axis=1)
        if columns.any():
            gaps = cdist(X[:, columns], trials[alike][:, columns], "chebyshev")
            nearest = np.minimum(nearest, gaps.min(axis=1))
        trials, asked = trials[~alike], asked[~alike]
    return nearest
