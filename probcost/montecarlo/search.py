"""Find where an integrand's mass lies: scout for any, tell its hills apart, and climb each."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from .._checks import Array
from .climb import batch_size, climb
from .integrand import Integrand
from .mixture import MAX_PEAKS, Peak, log_sum
from .spaces import Space

_MAX_STEPS = 40
_TREE_DIM = 8  # beyond this, neighbours are slow to find and say little
_PROBES = np.array([0.1, 0.3, 0.6])  # where to look for a valley on the way to a higher point
_ENOUGH_HITS = 32


class Search:
    """Evaluates the integrand in the chart, until `limit` evaluations have been spent in all."""

    def __init__(
        self, integrand: Integrand, space: Space, limit: int, rng: np.random.Generator
    ) -> None:
        self.integrand, self.space, self.limit, self.rng = integrand, space, limit, rng
        self.complete = True  # whether every hill that was seen has been climbed
        self._units: Array | float = 0.0

    @property
    def left(self) -> int:
        return self.limit - self.integrand.n

    def log_sizes(self, y: Array) -> Array:
        """The log of |f| times the measure at chart points, of shape (k, n)."""
        return self.integrand(self.space.weigh(y, 0.0)).log_size

    def log_target(self, y: Array) -> Array:
        return log_sum(self.log_sizes(y) - self._units)

    def find_peaks(self, u: Array, log_terms: Array) -> list[Peak]:
        """The peaks that the base's sample leads to, given its uniform points and log terms."""
        y = self.space.quantile(u)
        y, log_sizes = self._scout(y, log_terms + self.space.log_base(y))
        self._units = units(log_sizes)
        heights = log_sum(log_sizes - self._units)
        if not np.isfinite(heights).any():
            return []
        count = min(max(self.left // 64, 8), 128 + 2 * self.space.dim)
        chosen = np.union1d(_highest(log_sizes, count), _local_maxima(u, heights, count))
        chosen = chosen[np.argsort(-heights[chosen], kind="stable")]
        hills = self._hills(y[chosen], heights[chosen])
        return self._climb_all([_first_guess(y[chosen[hill]], y) for hill in hills])

    def _scout(self, y: Array, log_sizes: Array) -> tuple[Array, Array]:
        """While an output is 0 nearly everywhere, add points from far and wide."""
        size, reserve = min(len(y) // 2, 2048), self.left // 2
        for attempt in range(64):
            hits = np.isfinite(log_sizes).sum(axis=1).min()
            if hits >= _ENOUGH_HITS or self.left - size < (reserve if hits else reserve // 2):
                break
            far = self.space.from_score(_scout_scores(attempt, size, self.space.dim, self.rng))
            found = self.log_sizes(far)
            new = np.isfinite(found[np.isfinite(log_sizes).sum(axis=1) < _ENOUGH_HITS]).any(axis=0)
            y, log_sizes = np.vstack([y, far[new]]), np.hstack([log_sizes, found[:, new]])
        return y, log_sizes

    def _hills(self, y: Array, heights: Array) -> list[NDArray[np.intp]]:
        """Group points, highest first: each joins a near, higher one if no valley lies between."""
        n = len(y)
        scaled = y / np.maximum(np.median(np.abs(y - np.median(y, axis=0)), axis=0), 1e-100)
        distances = np.where(np.tri(n, k=-1, dtype=bool), cdist(scaled, scaled), np.inf)
        parents = np.arange(n)
        for rank, nearest in enumerate(np.argsort(distances, axis=1).T[:4]):
            loose = np.flatnonzero((parents == np.arange(n)) & (np.arange(n) > rank))
            if not 0 < len(_PROBES) * len(loose) <= self.left // 2:
                break
            path = y[loose] + _PROBES[:, None, None] * (y[nearest[loose]] - y[loose])
            lowest = self.log_target(np.vstack(path)).reshape(len(_PROBES), -1).min(axis=0)
            joined = loose[lowest >= heights[loose] - 1e-9]
            parents[joined] = nearest[joined]
        for i in range(n):
            parents[i] = parents[parents[i]]
        return [np.flatnonzero(parents == top) for top in np.unique(parents)]

    def _climb_all(self, starts: list[Peak]) -> list[Peak]:
        size = batch_size(self.space.dim, self.left)
        reserve = self.left // 4
        peaks: list[Peak] = []
        for start in starts:
            if self.left - size < reserve or len(peaks) == MAX_PEAKS:
                self.complete = False
                break
            peaks += self.climb_from(start, peaks, size, reserve)
        return peaks

    def climb_from(self, start: Peak, known: list[Peak], size: int, reserve: int) -> list[Peak]:
        """The peak above `start`, or none if it is one of those known."""
        peak = start
        for step, peak in enumerate(climb(self.log_target, start, size, self.rng)):
            if any(_same(peak, other) for other in known):
                return []
            if self.left - size < reserve:
                self.complete = False
                break
            if step == _MAX_STEPS:
                break
        return [peak]


def units(log_sizes: Array) -> Array:
    """Log scales, of shape (k, 1), that give each output an equal say."""
    totals = log_sum(log_sizes.T)
    return np.where(np.isfinite(totals), totals, 0)[:, None]


def _same(peak: Peak, other: Peak) -> bool:
    dim = len(peak.mean)
    near = other.squared_distance(peak.mean[None])[0] < 1 + dim / 4
    return near and abs(peak.log_height - other.log_height) < 1 + dim / 2


def _scout_scores(attempt: int, n: int, dim: int, rng: np.random.Generator) -> Array:
    """Normal scores: mostly of a widening base, some near the diagonals, some near the centre."""
    e = rng.standard_normal((n, dim))
    widths = np.exp(rng.uniform(0.3, min(1 + 0.5 * attempt, 2.8), (n, 1)))
    z = e * widths
    if attempt:  # mass at a corner, or at a like distance along every axis
        m = n // 2
        signs = np.sign(e[:m] + rng.choice([-9, 0, 9], (m, 1)))
        jitter = rng.standard_normal((m, dim)) * 10 ** rng.uniform(-3, -0.5, (m, 1))
        z[:m] = signs * (rng.gamma(3, 1.2, (m, 1)) + jitter)
        z[-n // 16 :] = e[-n // 16 :] * 10 ** rng.uniform(-15, 0, (math.ceil(n / 16), 1))
    return z


def _highest(log_sizes: Array, count: int) -> NDArray[np.intp]:
    """The `count` points that rank highest for any output, leaving out zeros."""
    ranks = np.argsort(np.argsort(-log_sizes, axis=1), axis=1)
    best = np.where(np.isfinite(log_sizes), ranks, np.inf).min(axis=0)
    top = np.argsort(best)[:count]
    return top[np.isfinite(best[top])]


def _local_maxima(u: Array, heights: Array, count: int) -> NDArray[np.intp]:
    """Points above all their neighbours. A narrow peak's flank may rank low and yet be one."""
    n, dim = u.shape
    if dim > _TREE_DIM:
        return np.empty(0, dtype=np.intp)
    candidates = np.flatnonzero(np.isfinite(heights[:n]))
    tree = KDTree(u)
    for neighbours in (3, 4 * dim + 1):  # the first, cheap pass rules most of them out
        around = tree.query(u[candidates], neighbours)[1]
        candidates = candidates[heights[candidates] >= heights[around].max(axis=1)]
    return candidates[np.argsort(-heights[candidates])[:count]]


def _first_guess(members: Array, sample: Array) -> Peak:
    """A Gaussian within a hill, from its points (the highest first) and the sample around it."""
    dim = members.shape[1]
    if len(members) >= 8:
        best = members[: len(members) // 2]
        centre, spread = best.mean(axis=0), 0.7 * best.std(axis=0)
    else:
        centre = members[0]
        offsets = np.abs(sample - centre)
        nearest = np.argsort(offsets.max(axis=1))[1:5]
        spread = offsets[nearest].mean(axis=0) / 2
    floor = 1e-8 * np.abs(centre) + 1e-100
    return Peak(centre, np.eye(dim) * np.maximum(spread, floor))
