"""Tuning a series' model with no interaction term, whose prior leaves one optimum that matters."""

import numpy as np

from ..._data.checks import Array
from ...kernels import DampedTrend, Sizes
from ..inference.choice import Chooser
from ..model.hyperprior import Hyperprior
from ..model.repeats import first_equal
from ..model.space import Space
from .optimize import Optimiser
from .surface import Optimum, Surface

ROWS = 800  # that are tuned on; more change forecasts little, and cost their cube
_RECENT = 0.6  # the share of those that are the latest rows
_RUN = 4  # rows that are taken together from the earlier ones
_ROWS_A_SERIES = 80  # that are worth more than another series is


class SeriesOptimiser(Optimiser):
    """One climb from the prior's median, on the latest rows and a sample of the earlier ones."""

    def __call__(
        self, space: Space, choose: Chooser, start: Array | None = None, seen: int = 0
    ) -> Optimum:
        prior, data = Hyperprior.of(space, self.preset), space.data
        first = prior.mean if start is None else start
        window = data if len(data) <= ROWS else data.subset(self.subset(space))
        objective = choose.objective(space.start.at(first).with_headroom(), window)
        surface = Surface(space, objective, self.tick, prior)
        optimum = surface.finish(surface.climb(first), is_rough=True)
        if window is data:
            return optimum
        values = optimum.objective.hyperparameters
        return optimum._replace(objective=choose.objective(values, data).untuned())

    def subset(self, space: Space) -> np.ndarray:
        kernel, X = space.start.kernel, space.data.X
        if len(X) <= ROWS:
            return np.arange(len(X))
        (column,) = next(k for k in kernel.leaves() if isinstance(k, DampedTrend)).positions
        keys = sorted({leaf.positions[0] for leaf in kernel.leaves() if isinstance(leaf, Sizes)})
        series = first_equal(X[:, keys]) if keys else np.zeros(len(X), dtype=int)
        # Of many series take some, evenly spread in the order of their mean y.
        firsts, which, counts = np.unique(series, return_inverse=True, return_counts=True)
        wanted = min(len(firsts), int(np.ceil(ROWS / min(counts.mean(), _ROWS_A_SERIES))))
        ranking = np.argsort(np.bincount(which, space.data.y) / counts, kind="stable")
        chosen = ranking[np.linspace(0, len(firsts) - 1, wanted).round().astype(int)]
        rows = np.flatnonzero(np.isin(which, chosen))
        rows = rows[np.argsort(-X[rows, column], kind="stable")]
        recent, run = int(_RECENT * ROWS), _RUN * wanted
        if len(rows) <= ROWS:
            return rows
        starts = np.geomspace(recent, len(rows) - run, (ROWS - recent) // run).astype(int)
        return np.unique([*rows[:recent], *rows[(starts[:, None] + np.arange(run)).ravel()]])
