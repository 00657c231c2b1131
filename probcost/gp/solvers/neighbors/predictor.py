"""Running predictions over tasks, and choosing how many neighbours they are worth."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ...._data.checks import Array
from ....kernels import Kernel
from ..workers import Shared
from . import kriging
from .blocks import tasks
from .nearness import Embedding, tree_of

_MOST = 360  # neighbours in a prediction, whose cost grows as their cube
_MOST_IN_GAPS = 120  # what a point far from all rows gets, if others get fewer
_LEFT_OUT = 512  # rows on which a number of neighbours is judged
_PRICE = 1e-4  # nats that each neighbour must gain a left-out row, on 5,000 rows or more
_LATENT_WEIGHT = 0.03  # of a gain in predicting f, beside the same gain in predicting y


class Predictor:
    """Predicts new points, or training rows as if they were left out."""

    def __init__(self, kernel: Kernel, X: Array, targets: Array, noise: Array) -> None:
        embedding = Embedding.of(kernel, X)
        self.training = kriging.Training(
            kernel, X, targets, noise, embedding, tree_of(embedding(X))
        )
        self._shared = Shared(self.training)
        self._sample = np.random.default_rng(0).choice(len(X), min(len(X), _LEFT_OUT), False)

    def run(
        self, function: Callable, X: Array, count: int, task: Callable[[Any], Any], *arguments: Any
    ) -> Array:
        """A function of `kriging` over the points X; ``task(rows)`` gives its input for some."""
        counts = self._counts(X, count)
        parts: list[Array] = []
        for size in np.unique(counts).tolist():
            rows = np.flatnonzero(counts == size)
            chunks = [task(rows[part]) for part in tasks(len(rows), size + 1)]
            parts += self._shared.map(function, chunks, size, *arguments)
        result = np.empty((len(X), *parts[0].shape[1:]))
        result[np.argsort(counts, kind="stable")] = np.concatenate(parts)
        return result

    def left_out(self, rows: np.ndarray, count: int) -> tuple[Array, Array]:
        """The errors in the targets, and the latent variance, of rows predicted from the others."""
        chunks = [rows[task] for task in tasks(len(rows), count + 2)]
        moments = np.vstack(list(self._shared.map(kriging.predict_left_out, chunks, count)))
        return self.training.targets[rows] - moments[:, :-1], np.maximum(moments[:, -1], 0)

    def log_scores(self, count: int, weights: Array) -> Array:
        """Leave-one-out log densities of some rows, up to a constant, with shape (3, rows).

        They are that of the observed y, and those that the model expects for y and for f.
        """
        noise = self.training.noise[self._sample]
        errors, latent = self.left_out(self._sample, count)
        observed = (errors @ weights) ** 2 / (latent + noise) + np.log(latent + noise)
        return -0.5 * np.array([observed, np.log(latent + noise), np.log(latent + 1e-6 * noise)])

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
