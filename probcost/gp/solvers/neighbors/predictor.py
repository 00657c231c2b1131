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

_MOST = 360
_MOST_IN_GAPS = 120
_LEFT_OUT = 512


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

    def scores(self, count: int, weights: Array) -> Array:
        """For some left-out rows, the log density that is met, expected, and expected of f."""
        noise = self.training.noise[self._sample]
        errors, latent = self.left_out(self._sample, count)
        met = (errors @ weights) ** 2 / (latent + noise) + np.log(latent + noise)
        return -0.5 * np.array([met, np.log(latent + noise), np.log(latent + 1e-6 * noise)])

    def rewarded_count(self, count: int, weights: Array) -> tuple[int, float]:
        """Double the neighbours while left-out rows gain enough to pay for it.

        Also gives the share by which one more doubling would narrow the function's intervals.
        """
        total = len(self.training.X)
        if count >= total - 1:
            return total, 0.0
        current = self.scores(count, weights)
        while count < (most := min(total, _MOST)):
            more = min(max(2 * count, 30), most)
            gains = self.scores(more, weights) - current
            met, expected, of_function = gains.mean(axis=1)
            if met < -2 * gains[0].std() / len(self._sample) ** 0.5:
                break  # the model expects a gain, but the data are too rough for it
            price = 1e-4 * more * min(total / 5000, 1)  # in nats; small problems can afford more
            if expected + 0.03 * of_function < price:
                return count, -np.expm1(-of_function)
            count, current = more, current + gains
        return count, 0.0

    def _counts(self, X: Array, count: int) -> np.ndarray:
        """More neighbours in gaps: there they lie to one side, and screen little behind them."""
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
