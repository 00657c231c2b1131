"""Telling a density's true zeros from those that floating point has made.

KL is infinite if q is zero where p has any mass at all. But a formula also gives zero where it
underflows, overflows or cancels, and there the divergence only lacks a term. Each of those leaves
a trace at the edge of the zeros, which a support that simply ends does not.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._data.callables import overflows
from .._data.checks import Array
from .._numerics.constants import EPSILON, SMALLEST

LogDensity: TypeAlias = Callable[[Array], Array]  # of points along the first axis

UNDERFLOW = (
    "The result may be wrong: one density underflows to zero where the other has mass. Pass log "
    "densities, as callables with logits=True."
)
ZOOM = np.linspace(0, 1, 33)
ZOOM_ROUNDS = 15  # Each narrows an interval by 16 or more, so this many reach neighbouring floats.

_FADED = 25.0  # in nats below a peak: higher up, a density has not lost its digits to rounding
_SMALLEST_LOGS = (-746.0, -695.0)  # of floats: the least, and where special functions give up
_MAX_ROUNDS = 100  # enough to come in from the farthest point that quadrature visits
_WITNESSES = 8  # how many of the zeros that were met are examined


class Edge(NamedTuple):
    point: Any  # the first at which the density is zero
    is_true: bool


def find_edge(log_density: LogDensity, peak: Any, inside: Any, outside: Any) -> Edge:
    """Where the density falls to zero between two points. `peak` is one at which it is high."""
    for turn in range(_MAX_ROUNDS):
        points = np.linspace(inside, outside, len(ZOOM))
        logs = log_density(points[:-1])
        last = np.flatnonzero(logs > -np.inf).max(initial=0)
        inside, outside = points[last : last + 2]
        if all(map(_is_near_underflow, logs[[last - 1, last]])):  # No need to look closer.
            break
        if turn >= ZOOM_ROUNDS and _distance(inside, outside) <= _resolution(inside, peak):
            break
    # Overflow makes zeros in 1 / cosh(x)**2, for one.
    rounded = (
        _is_near_underflow(logs[last])
        or overflows(log_density, outside) > overflows(log_density, inside)
        or _flickers(log_density, peak, outside)
        or _falls_by_stairs(log_density, peak, inside)
    )
    return Edge(outside, not rounded)


def _is_near_underflow(log: float) -> bool:
    """Whether a density is about the smallest float, or its log about the largest."""
    return _SMALLEST_LOGS[0] < log < _SMALLEST_LOGS[1] or log < -1e300


def _flickers(log_density: LogDensity, peak: Any, edge: Any) -> bool:
    """Whether it revives just past the edge, as when x / (1 + x) only sometimes rounds to 1."""
    beyond = edge + np.multiply.outer(np.geomspace(1e-12, 1e-7, 256), edge - peak)
    return bool((log_density(beyond) > -np.inf).any())


def _falls_by_stairs(log_density: LogDensity, peak: Any, edge: Any) -> bool:
    """Whether it ends on 3, 2 and 1 units of rounding, as 1 - tanh(x)**2 does."""
    nearest = 1e4 * _resolution(edge, peak) / max(_distance(edge, peak), SMALLEST)
    if nearest >= 1:
        return False
    logs = log_density(edge + np.multiply.outer(np.geomspace(nearest, 1, 4096), peak - edge))
    # On so fine a ladder the lowest 50 nats are smooth, even if they fall to zero like 1 - x**2.
    faded = np.argmax(logs > min(logs[0] + 50, logs[-1] - _FADED))
    return not (np.abs(np.diff(logs[: faded + 1], 2)) < 0.3).all() or logs[0] == -np.inf


def _distance(a: Any, b: Any) -> float:
    return float(np.abs(a - b).max())


def _resolution(point: Any, peak: Any) -> float:
    """The rounding error of a point, or of its distance from the peak."""
    return 4 * EPSILON * max(_distance(point, 0), _distance(point, peak))


class Density(Protocol):
    def log_density(self, x: Array) -> Array: ...


class Zeros:
    """Notes the points at which a zero of p or of q made a term infinite, to judge them later."""

    def __init__(self, densities: Sequence[Density]) -> None:
        self._densities = densities
        self._met: list[list[Array]] = [[] for _ in densities]
        self._lowest = [np.inf for _ in densities]
        self.highest = [-np.inf for _ in densities]
        self.peaks: list[Any] = [None for _ in densities]

    def note(self, x: Array, logs: Any, terms: Array) -> NDArray[np.bool_]:
        """Take in the log densities and the terms at x. Returns which terms a zero has spoilt."""
        spoilt = np.zeros(len(x), dtype=bool)
        for i, log in enumerate(logs):
            finite = np.isfinite(log)
            self._lowest[i] = log.min(where=finite, initial=self._lowest[i])
            if (top := log.max(where=finite, initial=-np.inf)) > self.highest[i]:
                self.highest[i], self.peaks[i] = top, x[np.argmax(log == top)]
            if (zero := np.isinf(terms) & np.isneginf(log)).any():
                self._met[i].append(x[zero])
                spoilt |= zero
        return spoilt

    def any_true(self, i: int, discrete: bool) -> bool:
        """Whether density i is truly zero at some of those points."""
        if not self._met[i]:
            return False
        if discrete:  # There is no edge to look at, but masses get tiny before they underflow.
            return not _is_near_underflow(self._lowest[i])
        log_density, peak = self._densities[i].log_density, self.peaks[i]
        if peak is None:
            return True
        points = np.unique(np.concatenate(self._met[i]), axis=0)
        for point in points[np.unique(np.linspace(0, len(points) - 1, _WITNESSES, dtype=int))]:
            edge = find_edge(log_density, peak, peak, point)
            # A lone zero, or supports that differ by rounding, leave no room for any mass.
            if edge.is_true and _distance(point, edge.point) > 64 * _resolution(point, peak):
                return True
        return False
