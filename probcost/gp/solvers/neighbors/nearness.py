"""Which points are near each other, as the kernel sees it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ...._data.checks import Array
from ...._util.chunks import row_chunks
from ....kernels import Kernel
from ....kernels.metric import Metric
from ..workers import job_count

Indices = NDArray[np.int32]

ABSENT = -1  # in place of a neighbour that does not exist
_LEVEL_GROWTH = 1.4  # times as many points in each search tree as in the one before
_NOTICEABLE = 0.15  # the relative change in coordinates at which neighbours are chosen again


@dataclass(frozen=True)
class Embedding:
    """Coordinates in which squared distance is about Var[f(x) - f(z)] / Var[f(x)]."""

    metric: Metric
    origin: Array

    @classmethod
    def of(cls, kernel: Kernel, X: Array) -> "Embedding":
        sample = _sample(X)
        variance = kernel.diagonal(sample).mean() or 1
        return cls(kernel.metric(sample, 1 / variance), sample.mean(axis=0))

    def __call__(self, X: Array) -> Array:
        coordinates = self.metric.coordinates(X, self.origin)
        if not coordinates.shape[1]:
            return np.zeros((len(X), 1))
        # Rounding settles ties, as on a grid, in the same way whatever the units.
        return np.clip(coordinates, -1e30, 1e30).astype(np.float32).astype(float)

    def differs_from(self, other: "Embedding", X: Array) -> bool:
        """Whether the two would choose noticeably different neighbours."""
        ours, theirs = (embed(_sample(X)) for embed in (self, other))
        ours, theirs = (x - x.mean(axis=0) for x in (ours, theirs))
        ours, theirs = (x / (np.linalg.norm(x) or 1) for x in (ours, theirs))
        return bool(np.linalg.norm(ours - theirs) > _NOTICEABLE)


def _sample(X: Array) -> Array:
    """A few thousand rows at most, which is enough for means."""
    return X[:: max(len(X) // 2000, 1)]


def tree_of(coordinates: Array) -> KDTree:
    return KDTree(coordinates, leafsize=24, balanced_tree=False, compact_nodes=False)


def nearest(tree: KDTree, coordinates: Array, count: int, jobs: int = 1) -> Indices:
    """The nearest `count` points to each, of shape (points, count), the nearest first.

    In many dimensions the search may settle for points a little farther off. That is several
    times faster, and any set of neighbours gives a valid model.
    """
    slack = 0.0 if tree.m <= 3 else 0.7
    found = tree.query(coordinates, count, eps=slack, workers=jobs)[1]
    return found.reshape(len(coordinates), count).astype(np.int32)


def ordering(points: int) -> Indices:
    """A random order (Guinness 2018): its first points lie far apart, and carry the long range."""
    return np.random.default_rng(0).permutation(points).astype(np.int32)


def earlier_neighbours(coordinates: Array, count: int) -> Indices:
    """Blocks of shape (count + 1, points): each point last, after its nearest earlier ones.

    Each level of the `ordering` is looked up in a tree of itself and all earlier levels.
    """
    order = ordering(len(coordinates))
    shuffled = coordinates[order]
    blocks = np.empty((count + 1, len(order)), dtype=np.int32)
    start = 0
    while start < len(order):
        stop = min(int(start * _LEVEL_GROWTH) if start else 2 * count + 3, len(order))
        tree = tree_of(shuffled[:stop])
        # The tree's own order keeps consecutive blocks close, and so their data in cache.
        level = tree.indices[tree.indices >= start]
        asked = min(int(_LEVEL_GROWTH * count) + 2, stop) if start else stop
        for part in row_chunks(len(level), size=2**14):
            own = level[part]
            found = nearest(tree, shuffled[own], asked, job_count())
            is_later = found >= own[:, None]
            first = np.argsort(is_later, axis=1, kind="stable")[:, :count]
            chosen = np.take_along_axis(np.where(is_later, ABSENT, order[found]), first, axis=1)
            place = slice(start + part.start, start + part.start + len(own))
            blocks[:-1, place], blocks[-1, place] = chosen.T, order[own]
        start = stop
    return blocks
