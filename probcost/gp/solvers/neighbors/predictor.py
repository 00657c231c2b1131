"""Running predictions over tasks, and choosing how many neighbours they are worth."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ...._data.checks import Array
from ..workers import Shared
from .blocks import tasks
from .kriging import Kriging

_MOST = 360  # neighbours in a prediction, whose cost grows as their cube
_MOST_IN_GAPS = 120  # what a point far from all rows gets, if others get fewer
_LEFT_OUT = 512  # rows on which a number of neighbours is judged
_PRICE = 1e-4  # nats that each neighbour must gain a left-out row, on 5,000 rows or more
_LATENT_WEIGHT = 0.03  # of a gain in predicting f, beside the same gain in predicting y


class Predictor:
    """Predicts new points, or training rows as if they were left out."""

    def __init__(self, training: Kriging, targets: Array) -> None:
        self.training, self.targets, self._shared = training, targets, Shared(training)
        rows = len(targets)
        self._sample = np.random.default_rng(0).choice(rows, min(rows, _LEFT_OUT), False)

    def run(
        self, method: str, X: Array, count: int, task: Callable[[Any], Any], *arguments: Any
    ) -> Array:
        """A method of the kriging over the points X; ``task(rows)`` gives its input for some."""
        function = getattr(type(self.training), method)
        parts, order = self._by_count(function, X, count, task, *arguments)
        return np.concatenate(parts)[order]

    def regression(self, X: Array, count: int) -> tuple[sparse.csr_array, Array]:
        parts, order = self._by_count(_regression, X, count, lambda rows: X[rows])
        weights, variances = zip(*parts, strict=True)
        return sparse.vstack(weights, format="csr")[order], np.concatenate(variances)[order]

    def left_out(self, rows: np.ndarray, count: int) -> tuple[Array, Array]:
        """The errors in the targets, and the latent variance, of rows predicted from the others."""
        chunks = [rows[task] for task in tasks(len(rows), count + 2)]
        moments = np.vstack(list(self._shared.map(type(self.training).left_out, chunks, count)))
        return self.targets[rows] - moments[:, :-1], np.maximum(moments[:, -1], 0)

    def log_scores(self, count: int, weights: Array) -> Array:
        """Leave-one-out log densities of some rows, up to a constant, with shape (3, rows).

        They are that of the observed y, and those that the model expects for y and for f.
        """
        noise = self.training.noise[self._sample]
        errors, latent = self.left_out(self._sample, count)
        observed = (errors @ weights) ** 2 / (latent + noise) + np.log(latent + noise)
        return -0.5 * np.array([observed, np.log(latent + noise), np.log(latent + 1e-6 * noise)])

    def log_width(self, count: int) -> float:
        """The mean log of the function's standard deviation, at rows that are left out."""
        rows = self._sample[: _LEFT_OUT // 4]  # variances differ far less between rows than errors
        return np.log(self.left_out(rows, count)[1] + 1e-6 * self.training.noise[rows]).mean() / 2

    def choose_count(self, count: int, weights: Array) -> tuple[int, float]:
        """Double the neighbours while left-out rows gain enough to pay for it.

        Also gives the share by which one more doubling would narrow the function's intervals.
        """
        total = len(self.training.X)
        if count >= total - 1:
            return total, 0.0
        current = self.log_scores(count, weights)
        while count < (most := min(total, _MOST)):
            more = min(max(2 * count, 30), most)
            gains = self.log_scores(more, weights) - current
            observed, expected, of_function = gains.mean(axis=1)
            if observed < -2 * gains[0].std() / len(self._sample) ** 0.5:
                break  # the model expects a gain, but the data are too rough for it
            price = _PRICE * more * min(total / 5000, 1)  # small problems can afford more
            if expected + _LATENT_WEIGHT * of_function < price:
                return count, -np.expm1(-of_function)
            count, current = more, current + gains
        return count, 0.0

    def _by_count(
        self, function: Callable, X: Array, count: int, task: Callable[[Any], Any], *arguments: Any
    ) -> tuple[list, np.ndarray]:
        """Results by task, in which points need equally many neighbours; and each point's place."""
        counts, parts = self._counts(X, count), []
        for size in np.unique(counts).tolist():
            rows = np.flatnonzero(counts == size)
            chunks = [task(rows[part]) for part in tasks(len(rows), size + 1)]
            parts += [*self._shared.map(function, chunks, size, *arguments)]
        return parts, np.argsort(np.argsort(counts, kind="stable"))

    def _counts(self, X: Array, count: int) -> np.ndarray:
        """More neighbours in gaps, where they all lie to one side and rows behind still matter."""
        in_gaps = min(_MOST_IN_GAPS, len(self.training.X))
        if count >= in_gaps:
            return np.full(len(X), count)
        distance = self.training.tree.query(
            self.training.embedding(X), eps=1, distance_upper_bound=self._reach
        )[0]
        return np.where(np.isinf(distance), in_gaps, count)

    @cached_property
    def _reach(self) -> float:
        """The radius of an ordinary neighbourhood. A point with nothing so near is in a gap."""
        tree = self.training.tree
        radii = tree.query(tree.data[self._sample], [min(30, tree.n)], eps=1)[0]
        return float(np.median(radii)) + 1e-30


def _regression(training: Kriging, X: Array, count: int) -> tuple[sparse.csr_array, Array]:
    return training.regression(X, training.neighbours(X, count))
