"""Local kriging: predicting points from their nearest training rows, one task at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ...._data.checks import Array
from ....kernels import Kernel
from ....kernels.base import input_gradient
from ....kernels.pairs import Pairs, Points, Positions, RepeatedGrid
from ..base import NEGLIGIBLE, NOT_POSITIVE_DEFINITE
from ..parts import Part
from .blocks import Blocks, batches
from .nearness import ABSENT, Embedding, Indices, nearest, tree_of

_BATCHED = 150  # with more neighbours a batch overflows the cache, and LAPACK is faster
_KNOWN = 1e-10  # the noise, relative to the prior variance, of a function value drawn earlier


class Kriging:
    """Training rows, under a kernel less the products of some `features`. By itself it has none."""

    def __init__(self, kernel: Kernel, X: Array, targets: Array, noise: Array) -> None:
        self.kernel, self.X, self.targets, self.noise = kernel, X, targets, noise
        self.embedding = Embedding.of(kernel, X)
        self.tree, self.features = tree_of(self.embedding(X)), X[:, :0]

    def features_at(self, X: Array, of: Kernel | Part | None = None) -> Array:
        return X[:, :0]

    def neighbours(self, X: Array, count: int) -> Indices:
        """Row numbers of shape (count, points)."""
        return nearest(self.tree, self.embedding(X), count).T

    def others(self, rows: Indices, count: int) -> Indices:
        """The neighbours of training rows, without themselves."""
        members = self.neighbours(self.X[rows], min(count + 1, len(self.X)))
        is_own = members == rows
        is_own[-1] |= ~is_own.any(axis=0)  # among many repeats, a row may not find itself
        return np.where(is_own, ABSENT, members)

    def regression(
        self, X: Array, members: Indices, part: Part | None = None
    ) -> tuple[sparse.csr_array, Array]:
        """The weights of the training rows, of shape (points, rows), and the variance left."""
        if part or len(members) > _BATCHED:
            of = part or self.kernel
            each = zip(X, self.features_at(X, of), members.T, strict=True)
            both = np.array([self._alone(*point, of) for point in each]).T
        else:
            both = np.hstack([[*b.weights(), b.variance] for _, b in self._batches(X, members)])
        starts = np.arange(0, members.size + 1, len(members))
        entries = np.where(members == ABSENT, 0, both[:-1]).T.ravel(), members.T.ravel().clip(0)
        return sparse.csr_array((*entries, starts), shape=(len(X), len(self.X))), both[-1]

    def moments(self, X: Array, members: Indices) -> Array:
        """The means of the targets, then the latent variance, with shape (points, q + 2)."""
        weights, variance = self.regression(X, members)
        return np.column_stack([weights @ self.targets, variance])

    def predict(self, X: Array, count: int) -> Array:
        return self.moments(X, self.neighbours(X, count))

    def left_out(self, rows: Indices, count: int) -> Array:
        return self.moments(self.X[rows], self.others(rows, count))

    def gradients(self, task: tuple[Array, Array], count: int, first: Array) -> Array:
        """As `Posterior.gradients`, with shape (points, 2, d)."""
        X, second = task
        result = np.empty((len(X), 2, X.shape[1]))
        for part, batch in self._batches(X, self.neighbours(X, count)):
            targets, vectors = self.targets[batch.members], np.zeros((2, count + 1, len(batch.X)))
            vectors[:, :-1] = targets @ first, (targets * second[part]).sum(axis=2)
            solved = batch.blocks.solve_neighbours(batch.blocks.solve(vectors))[:, :-1]
            solved[1] -= 2 * batch.weights()
            pairs = _Stars(batch.X, self.X[batch.members.T])
            pullback = self.kernel.evaluate(pairs)[1]
            for i, weights in enumerate(solved):
                result[part, i] = input_gradient(pullback, weights.T, pairs, X.shape[1])
        result[:, 1] += self.kernel.diagonal_gradient(X)
        return result

    def autoregression(self, task: tuple[Array, np.ndarray], count: int) -> Array:
        """How blocks of new points depend on their earlier ones, given the training rows.

        The task has the blocks' points and which are absent. The result, of shape (blocks, size),
        has the weights of the earlier points and then the standard deviation that remains.
        """
        points, absent = task
        results = []
        for part in batches(points.shape[1], count + len(points)):
            X, known = points[-1, part], (points[:-1, part], absent[:-1, part])
            batch = _Batch(self, X, self.neighbours(X, count), known)
            remaining = np.sqrt(np.maximum(batch.variance, 0))
            results.append(np.vstack([batch.weights()[count:], remaining]).T)
        return np.vstack(results)

    def _batches(self, X: Array, members: Indices) -> Iterator[tuple[slice, "_Batch"]]:
        for part in batches(len(X), len(members) + 1):
            yield part, _Batch(self, X[part], members[:, part])

    def _alone(self, x: Array, own: Array, members: Indices, of: Kernel | Part) -> Array:
        """One point's weights and then its variance. `own` are its features."""
        is_there = members != ABSENT
        rows, result = members[is_there], np.zeros(len(members) + 1)
        points, features, noise = Points(self.X[rows], x), self.features[rows], self.noise[rows]
        matrix = self.kernel.evaluate(RepeatedGrid(points, points))[0] - features @ features.T
        matrix += NEGLIGIBLE * noise[0]
        matrix.flat[:: len(rows) + 1] += noise
        cross = of.matrix(x[None], points)[0] - features @ own
        _, weights, failed = lapack.dposv(matrix.T, cross, lower=1, overwrite_a=1)
        if failed:
            raise np.linalg.LinAlgError(NOT_POSITIVE_DEFINITE)
        result[:-1][is_there] = weights
        result[-1] = of.diagonal(x[None])[0] - own @ own - weights @ cross
        return result


class _Batch:
    """New points, each conditioned on the training rows `members` and on any `known` values."""

    def __init__(
        self,
        training: Kriging,
        X: Array,
        members: Indices,
        known: tuple[Array, np.ndarray] | None = None,
    ) -> None:
        self.X, self.members = X, members
        # Noise on the new point keeps its pivot clear of zero, and is taken off afterwards.
        self.nugget = training.kernel.diagonal(X) + training.noise[members[0]]
        points, absent = known or (np.empty((0, *X.shape)), np.empty((0, len(X)), dtype=bool))
        new = np.concatenate([points, X[None]])
        features = training.features_at(new.reshape(-1, X.shape[1]))
        features = features.reshape(*new.shape[:2], features.shape[1])
        self.blocks = Blocks(
            training.kernel,
            np.concatenate([training.X.take(members, axis=0), new]),
            np.vstack(
                [training.noise[members], *[_KNOWN * self.nugget] * len(points), self.nugget]
            ),
            np.vstack([members == ABSENT, absent, np.zeros(len(X), dtype=bool)]),
            np.concatenate([training.features[members.T], features.swapaxes(0, 1)], axis=1),
        )
        self.variance = self.blocks.std**2 - self.nugget

    def weights(self) -> Array:
        """The regression weights of the other points, of shape (size - 1, batch)."""
        return -self.blocks.last_row()[:-1] * self.blocks.std


class _Stars(Pairs):
    """Each new point with each of its own neighbours, of shape (points, neighbours)."""

    def __init__(self, X: Array, neighbours: Array) -> None:
        self.X, self.neighbours = X[:, None], neighbours
        self.shape = neighbours.shape[:2]

    def sides(self, column: int, transform: Callable[[Array], Any] = np.asarray) -> tuple[Any, Any]:
        return transform(self.X[..., column]), transform(self.neighbours[..., column])

    def squared_distance(self, columns: Positions, scale: Array) -> Array:
        return (self.X[..., columns] - self.neighbours[..., columns]) ** 2 @ scale
