"""Find where an integrand's mass lies: scout for any, tell its hills apart, and climb each."""

import math
from collections.abc import Callable
from itertools import islice

import numpy as np
import scipy  # its submodules load on first use
from numpy.typing import NDArray

from .._data.checks import Array
from .climb import batch_size, climb
from .integrand import Integrand
from .logs import combined, log_sum, units
from .mixture import MAX_PEAKS
from .peak import Peak, nearest
from .spaces import Space

_MAX_STEPS = 40
TREE_DIM = 6  # beyond this, neighbours are slow to find and say little
_PROBES = np.array([0.1, 0.3, 0.6])  # where to look for a valley on the way to a higher point
_ENOUGH_HITS = 24
_MAX_SCOUTINGS = 64
_MAX_SWEEP = 768
_OUTLIER = 50  # mean terms


class Search:
    """Evaluates the integrand in the chart, until `limit` evaluations have been spent in all."""

    def __init__(
        self, integrand: Integrand, space: Space, limit: int, rng: np.random.Generator
    ) -> None:
        self.integrand, self.space, self.limit, self.rng = integrand, space, limit, rng
        self.unclimbed: list[Peak] = []  # hills that the budget did not stretch to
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
        peaks = self._climb_all([_first_guess(y[chosen[hill]], y) for hill in hills])
        others = np.union1d(chosen, _highest(log_sizes, min(self.left // 24, _MAX_SWEEP)))
        others = others[np.argsort(-heights[others], kind="stable")]
        if peaks:
            peaks = self._sweep(y[others], heights[others], peaks, y)
        return peaks + self.chase(y[: len(u)], log_terms, peaks) if peaks else []

    def survey(self, n: int) -> tuple[Array | float, Array]:
        """The signs and log sizes of the base's terms, at points near and far."""
        y = self.space.from_score(_scout_scores(2, n, self.space.dim, self.rng))
        terms = self.integrand(self.space.weigh(y, self.space.log_base(y)))
        return terms.sign, terms.log_size

    def chase(self, y: Array, log_terms: Array, known: list[Peak]) -> list[Peak]:
        """A new peak at the largest term of a sample, if that term stands far above the rest."""
        shares = combined(log_terms)
        top = shares.argmax()
        size = batch_size(self.space.dim, self.limit)
        if shares[top] < math.log(_OUTLIER / len(y)) or self.left < 8 * size:
            return []
        if self.on_known_hill(y[top], known):
            return []
        return self._climb(_first_guess(y[[top]], y), known, size, self.left // 2)[0]

    def summit(
        self, log_target: Callable[[Array], Array], start: Peak, size: int, reserve: int
    ) -> Peak:
        """The peak above `start` on some other target, or as near as the budget allows."""
        steps = min((self.left - reserve) // size, _MAX_STEPS)
        return [start, *islice(climb(log_target, start, size, self.rng), steps)][-1]

    def on_known_hill(self, point: Array, known: list[Peak], rise: Array | float = np.inf) -> bool:
        """Whether a known peak, at most `rise` lower, has no valley between it and the point."""
        ends = np.array([point, *(peak.mean for peak in known)])
        heights = self.log_target(ends)
        joined = self._same_hill(ends[:1], ends[1:], heights[0], heights[1:])
        return bool(np.any(joined & ~(heights[0] > heights[1:] + rise)))

    def _scout(self, y: Array, log_sizes: Array) -> tuple[Array, Array]:
        """While an output is 0 nearly everywhere, add points from far and wide."""
        size, reserve = min(len(y) // 2, 2048), self.left // 2
        boldness = 0
        for _ in range(_MAX_SCOUTINGS):
            hits = np.isfinite(log_sizes).sum(axis=1)
            if hits.min() >= _ENOUGH_HITS or self.left - size < reserve / (1 if hits.all() else 2):
                break
            far = self.space.from_score(_scout_scores(boldness, size, self.space.dim, self.rng))
            found = self.log_sizes(far)
            new = np.isfinite(found[hits < _ENOUGH_HITS]).any(axis=0)
            y, log_sizes = np.vstack([y, far[new]]), np.hstack([log_sizes, found[:, new]])
            boldness += not new.any() and not hits.all()
        return y, log_sizes

    def _hills(self, y: Array, heights: Array) -> list[NDArray[np.intp]]:
        """Group points, highest first: each joins a near, higher one if no valley lies between."""
        n = len(y)
        scaled = y / np.maximum(np.median(np.abs(y - np.median(y, axis=0)), axis=0), 1e-100)
        distances = scipy.spatial.distance.cdist(scaled, scaled)
        distances[np.triu_indices(n)] = np.inf
        parents = np.arange(n)
        for rank, closest in enumerate(np.argsort(distances, axis=1).T[:4]):
            loose = np.flatnonzero((parents == np.arange(n)) & (np.arange(n) > rank))
            if not 0 < len(_PROBES) * len(loose) <= self.left // 2:
                break
            higher = closest[loose]
            joined = loose[self._same_hill(y[loose], y[higher], heights[loose], heights[higher])]
            parents[joined] = closest[joined]
        for i in range(n):
            parents[i] = parents[parents[i]]
        return [np.flatnonzero(parents == top) for top in np.unique(parents)]

    def _same_hill(self, start: Array, end: Array, first: Array, last: Array) -> NDArray[np.bool_]:
        """Whether each straight path has no valley, given the heights at its two ends."""
        paths = start + _PROBES[:, None, None] * (end - start)
        probes = self.log_target(np.vstack(list(paths))).reshape(len(_PROBES), -1)
        heights = np.array(np.broadcast_arrays(first, *probes, last))
        before, after = np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1]
        return np.logical_and.reduce(heights >= np.minimum(before, after) - 1e-9)

    def _sweep(self, y: Array, heights: Array, peaks: list[Peak], sample: Array) -> list[Peak]:
        """Add the peaks above any points that a valley parts from their nearest known peak."""
        size, reserve = batch_size(self.space.dim, self.limit), self.left // 3
        new, repeats = peaks, 0
        while len(y) and repeats < 3 and len(peaks) < MAX_PEAKS:
            if self.left - len(_PROBES) * len(y) - len(new) - 4 * size < reserve:
                break
            if new:
                tops = np.array([peak.mean for peak in new])
                closest = np.argmin([peak.squared_distance(y) for peak in new], axis=0)
                ends = self.log_target(tops)[closest]
                apart = ~self._same_hill(y, tops[closest], heights, ends)
                y, heights, new = y[apart], heights[apart], []
                continue
            new = self._climb(_first_guess(y[:1], sample), peaks, size, reserve)[0]
            y, heights, peaks, repeats = y[1:], heights[1:], peaks + new, repeats + (not new)
        return peaks

    def _climb_all(self, starts: list[Peak]) -> list[Peak]:
        size = batch_size(self.space.dim, self.left)
        reserve = self.left // (4 if len(starts) < MAX_PEAKS // 2 else 2)
        peaks: list[Peak] = []
        for i, start in enumerate(starts):
            if self.left - size < reserve or len(peaks) == MAX_PEAKS - 1:
                self.unclimbed += starts[i:]
                break
            if peaks and self.on_known_hill(start.mean, [nearest(start.mean, peaks)]):
                continue
            found, finished = self._climb(start, peaks, size, reserve)
            peaks += found
            if not finished and len(starts) > 1:  # a lone peak's misfit shows in its terms
                self.unclimbed.append(start)
        return peaks

    def _climb(
        self, start: Peak, known: list[Peak], size: int, reserve: int
    ) -> tuple[list[Peak], bool]:
        """The peak above `start`, unless it is a known one, and whether the budget sufficed."""
        peak = start
        for peak in islice(climb(self.log_target, start, size, self.rng), _MAX_STEPS):
            if any(_same(peak, other) for other in known):
                return [], True
            if self.left - size < reserve:
                return [peak], False
        return [peak], True


def _same(peak: Peak, other: Peak) -> bool:
    dim = len(peak.mean)
    near = other.squared_distance(peak.mean[None])[0] < 1 + dim / 4
    return near and abs(peak.log_height - other.log_height) < 1 + dim / 2


def _scout_scores(boldness: int, n: int, dim: int, rng: np.random.Generator) -> Array:
    """Normal scores of a widened base; when bold, also near the diagonals and near the centre."""
    e = rng.standard_normal((n, dim))
    z = e * np.exp(rng.uniform(0.4, min(1.3 + 0.6 * boldness, 3.0), (n, 1)))
    if boldness > 1:  # for mass at a corner, or at a like distance along every axis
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
    if dim > TREE_DIM:
        return np.empty(0, dtype=np.intp)
    candidates = np.flatnonzero(np.isfinite(heights[:n]))
    tree = scipy.spatial.KDTree(u)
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
        closest = np.argsort(offsets.max(axis=1))[1:5]
        spread = offsets[closest].mean(axis=0) / 6
    floor = 1e-8 * np.abs(centre) + 1e-100
    return Peak(centre, np.eye(dim) * np.maximum(spread, floor))
