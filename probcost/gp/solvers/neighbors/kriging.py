"""Local kriging: predicting points from their nearest training rows, one task at a time."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ...._data.checks import Array
from ....kernels import Kernel
from ....kernels.base import input_gradient
from ....kernels.pairs import Pairs, Positions
from ..exact import Exact
from .blocks import Blocks, batches
from .nearness import ABSENT, Embedding, Indices, nearest

_BATCHED = 150  # with more neighbours a batch overflows the cache, and LAPACK is faster
_KNOWN = 1e-10  # the noise, relative to the prior variance, of a function value drawn earlier


class Training(NamedTuple):
    kernel: Kernel
    X: Array
    targets: Array
    noise: Array
    embedding: Embedding
    tree: KDTree

    def neighbours(self, X: Array, count: int) -> Indices:
        """Row numbers of shape (count, points)."""
        return nearest(self.tree, self.embedding(X), count).T


class _Batch:
    """New points, each conditioned on the training rows `members` and on any `known` values."""

    def __init__(
        self,
        training: Training,
        X: Array,
        members: Indices,
        known: tuple[Array, np.ndarray] | None = None,
    ) -> None:
        self.training, self.X, self.members = training, X, members
        # Noise on the new point keeps its pivot clear of zero, and is taken off afterwards.
        self.nugget = training.kernel.diagonal(X) + training.noise[members[0]]
        points, absent = known or (np.empty((0, *X.shape)), np.empty((0, len(X)), dtype=bool))
        self.blocks = Blocks(
            training.kernel,
            np.concatenate([training.X.take(members, axis=0), points, X[None]]),
            np.vstack(
                [training.noise[members], *[_KNOWN * self.nugget] * len(points), self.nugget]
            ),
            np.vstack([members == ABSENT, absent, np.zeros(len(X), dtype=bool)]),
        )
        self.variance = self.blocks.std**2 - self.nugget

    def weights(self) -> Array:
        """The regression weights of the other points, of shape (size - 1, batch)."""
        return -self.blocks.last_row()[:-1] * self.blocks.std

    def targets(self) -> Array:
        """The neighbours' targets, of shape (neighbours, batch, q + 1)."""
        return self.training.targets.take(self.members, axis=0)

    def means(self) -> Array:
        return np.einsum("mb,mbk->bk", self.weights(), self.targets())


def _batches(training: Training, X: Array, members: Indices) -> Iterator[tuple[slice, _Batch]]:
    for part in batches(len(X), len(members) + 1):
        yield part, _Batch(training, X[part], members[:, part])


def _moments(training: Training, X: Array, members: Indices) -> Array:
    """The means of the targets, then the latent variance, with shape (points, q + 2)."""
    if len(members) > _BATCHED:
        rows = (column[column != ABSENT] for column in members.T)
        return np.array([_alone(training, x, own) for x, own in zip(X, rows, strict=True)])
    parts = [np.column_stack([b.means(), b.variance]) for _, b in _batches(training, X, members)]
    return np.vstack(parts)


def _alone(training: Training, x: Array, rows: Indices) -> Array:
    """The moments of one point, by the exact solver on its neighbours."""
    kernel, noise = training.kernel, training.noise[rows]
    plan = Exact().prepare(training.X[rows], training.targets[rows], kernel, noise)
    means, variance = plan.posterior(kernel, noise).predict(x[None], variance=True)
    return np.append(means, variance)  # type: ignore[arg-type]


def predict(training: Training, X: Array, count: int) -> Array:
    return _moments(training, X, training.neighbours(X, count))


def predict_left_out(training: Training, rows: Indices, count: int) -> Array:
    members = training.neighbours(training.X[rows], min(count + 1, len(training.X)))
    is_own = members == rows
    is_own[-1] |= ~is_own.any(axis=0)  # among many repeats, a row may not find itself
    return _moments(training, training.X[rows], np.where(is_own, ABSENT, members))


class _Stars(Pairs):
    """Each new point with each of its own neighbours, of shape (points, neighbours)."""

    def __init__(self, X: Array, neighbours: Array) -> None:
        self.X, self.neighbours = X[:, None], neighbours
        self.shape = neighbours.shape[:2]

    def sides(self, column: int, transform: Callable[[Array], Any] = np.asarray) -> tuple[Any, Any]:
        return transform(self.X[..., column]), transform(self.neighbours[..., column])

    def squared_distance(self, columns: Positions, scale: Array) -> Array:
        return (self.X[..., columns] - self.neighbours[..., columns]) ** 2 @ scale


def gradients(training: Training, task: tuple[Array, Array], count: int, first: Array) -> Array:
    """As `Posterior.gradients`, less the prior variance's part, with shape (points, 2, d)."""
    X, second = task
    result = np.empty((len(X), 2, X.shape[1]))
    for part, batch in _batches(training, X, training.neighbours(X, count)):
        targets, vectors = batch.targets(), np.zeros((2, count + 1, len(batch.X)))
        vectors[:, :-1] = targets @ first, (targets * second[part]).sum(axis=2)
        solved = batch.blocks.solve_neighbours(batch.blocks.solve(vectors))[:, :-1]
        solved[1] -= 2 * batch.weights()
        pairs = _Stars(batch.X, training.X[batch.members.T])
        pullback = training.kernel.evaluate(pairs)[1]
        for i, weights in enumerate(solved):
            result[part, i] = input_gradient(pullback, weights.T, pairs, X.shape[1])
    return result


def autoregression(training: Training, task: tuple[Array, np.ndarray], count: int) -> Array:
    """How blocks of new points depend on their earlier ones, given the training rows.

    The task has the blocks' points and which are absent. The result, of shape (blocks, size), has
    the weights of the earlier points and then the standard deviation that remains.
    """
    points, absent = task
    results = []
    for part in batches(points.shape[1], count + len(points)):
        X, known = points[-1, part], (points[:-1, part], absent[:-1, part])
        batch = _Batch(training, X, training.neighbours(X, count), known)
        remaining = np.sqrt(np.maximum(batch.variance, 0))
        results.append(np.vstack([batch.weights()[count:], remaining]).T)
    return np.vstack(results)
