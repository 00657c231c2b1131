"""Follow mass that lies beyond a mixture's reach, such as the far ends of a curved ridge.

A sample cannot show such mass, but its largest terms lie at the border. The part of the integrand
that the mixture leaves uncovered is a hill of its own, so it can be climbed from there. Each hill
found joins the mixture, and its own points show where the border has moved to.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import log_expit

from .._data.checks import Array
from ..sampling.points import normal_points, power_of_two
from .climb import batch_size
from .logs import log_sum, units
from .mixture import MAX_PEAKS, Mixture
from .peak import Peak, nearest
from .search import Search

_BORDER = math.log(5)  # the log term, in mean terms, beyond which the mixture fits badly
_FEW = 200  # a term is far beyond it if this many of its like would outweigh the whole run
_LEEWAY = math.log(8)  # for mass to count as lost, where the base's own points reach everywhere
_WIDENING = 1.5  # of a look around a peak, times the root of the dimension
_LOOK = 128
_NEGLIGIBLE = 0.01  # of one point's share of the mass
_RECENT = 3  # the last hills found, which stand for those that were not


class _Points(NamedTuple):
    """Chart points, the log of the normalised target there, and the mass that each stands for."""

    y: Array
    heights: Array
    masses: Array


def extend(search: Search, mixture: Mixture, y: Array, log_terms: Array) -> tuple[Mixture, float]:
    """The mixture with peaks added at its border, and the share of mass that may lie beyond.

    `y` is a sample from the mixture, and `log_terms` are its terms, of shape (k, n).
    """
    return _Frontier(search, mixture, y, log_terms).advance()


class _Frontier:
    def __init__(self, search: Search, mixture: Mixture, y: Array, log_terms: Array) -> None:
        self._search, self._mixture = search, mixture
        self._size = batch_size(search.space.dim, search.limit)
        self._look = max(self._size, min(power_of_two(search.limit / 64), _LOOK))
        self._far = math.log(np.clip(search.limit / _FEW, 20, 1000))
        self._lost = self._far + (0 if search.space.unbounded else _LEEWAY)
        self._units = units(log_terms) + math.log(len(log_terms) / len(y))
        log_weights = log_sum(log_terms - self._units)
        self._seen = _Points(y, log_weights + mixture.log_density(y), np.exp(log_weights) / len(y))

    def advance(self) -> tuple[Mixture, float]:
        search, peaks = self._search, self._mixture.peaks
        for peak in peaks[: search.left // (3 * self._look)]:
            self._look_around(peak)
        found: list[float] = []
        for _ in range(MAX_PEAKS - len(peaks)):
            far = self._beyond(self._far, self._forget_covered())
            if (
                not far.sum() > _NEGLIGIBLE / search.limit
                or search.left < 3 * self._size + self._look
            ):
                break
            found.append(self._add_peak(int(far.argmax())))
        left = self._beyond(self._lost, self._seen).sum()
        return self._mixture, float(left + sum(found[-_RECENT:]))

    def _add_peak(self, i: int) -> float:
        """Add the hill above a point that was seen, and return how much of it a run would lose."""
        point, self._seen.masses[i] = self._seen.y[i], 0  # each point is a start only once
        start = Peak(point, nearest(point, self._mixture.peaks).root / 2)
        peak = self._search.summit(self._log_uncovered, start, self._size, reserve=self._look)
        new = self._look_around(peak)
        mass, lost = (self._beyond(level, new).sum() for level in (_BORDER, self._lost))
        self._mixture = self._mixture.with_peak(peak, np.clip(mass, 0.02, 0.3))
        return lost

    def _look_around(self, peak: Peak) -> _Points:
        dim = len(peak.mean)
        wide = Peak(peak.mean, peak.root * (1 + _WIDENING / math.sqrt(dim)))
        y = wide.place(normal_points(self._look, dim, self._search.rng))
        heights, log_density = self._heights(y), wide.log_height - wide.squared_distance(y) / 2
        new = _Points(y, heights, np.exp(heights - log_density) / self._look)
        self._seen = _Points(*map(np.concatenate, zip(self._seen, new, strict=True)))
        return new

    def _forget_covered(self) -> _Points:
        uncovered = self._seen.heights - self._mixture.log_density(self._seen.y) > _BORDER
        self._seen = _Points(*(field[uncovered] for field in self._seen))
        return self._seen

    def _heights(self, y: Array) -> Array:
        return log_sum(self._search.log_sizes(y) - self._units)

    def _log_uncovered(self, y: Array) -> Array:
        heights = self._heights(y)
        return heights + self._log_step(_BORDER, y, heights)

    def _beyond(self, level: float, points: _Points) -> Array:
        """The mass of each point, as far as its term is above a level."""
        return points.masses * np.exp(self._log_step(level, points.y, points.heights))

    def _log_step(self, level: float, y: Array, heights: Array) -> Array:
        return log_expit(3 * (heights - self._mixture.log_density(y) - level))
