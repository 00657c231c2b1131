"""Finding where a density on the line has its mass, before integrating it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.checks import Array
from .tails import continue_tail
from .zeros import ZOOM, ZOOM_ROUNDS, LogDensity, find_edge

_REACH = 1e30  # Scans cover the distances from 1 / _REACH to _REACH,
_WIDE_SIZE = 8192  # with up to this many points each way.
_USUAL_SCALES = (1e-6, 1e13)  # the distances on which finer scans spend their further points
_MAX_PEAKS = 256  # A noisy density has a peak at every other point, and each costs two rays.
_DEAD = 80.0  # in nats below the peak: further down, NaN is taken for overflow, not for a mistake
_PRECISE = -650.0  # Below this log, a density may be subnormal, with too few digits to extrapolate.


@dataclass(frozen=True)
class Univariate:
    """A density or mass function on the line.

    Attributes
    ----------
    name : str
        The argument it came from.
    formula : callable
        (n,) -> (n,). Its log, inside `support`. It may be NaN where it overflows.
    support : (float, float)
    landmarks : tuple of float
        Points at which mass gathers. The first is its centre.
    known : bool
        True for a distribution, whose support and total mass are known; False for a callable.
    positive : bool
        Whether it is known to be positive throughout `support`, so that any zero is rounding.
    """

    name: str
    formula: LogDensity
    support: tuple[float, float]
    landmarks: tuple[float, ...]
    known: bool
    positive: bool = False

    def covers(self, x: Array) -> NDArray[np.bool_]:
        return (self.support[0] <= x) & (x <= self.support[1])

    def log_density(self, x: Array) -> Array:
        logs, inside = np.full(x.shape, -np.inf), self.covers(x)
        if inside.any():
            logs[inside] = np.fmax(self.formula(x[inside]), -np.inf)  # NaN counts as no mass
        return logs

    def divided(self, log_mass: float) -> "Univariate":
        return replace(self, formula=lambda x: self.formula(x) - log_mass)


def survey(density: Univariate, size: int) -> tuple[Univariate, float]:
    """Scan about `size` points each way. Returns the density and the highest log met.

    The density comes back with its peaks as landmarks, its support trimmed to where it is
    positive, and its tails carried on past underflow where their form is plain.
    """
    x = _grid(density, size)
    logs = density.formula(x)
    if not density.known:
        _refuse_nan(density.name, x, logs)
    logs = np.fmax(logs, -np.inf)
    if not np.isfinite(logs).any():
        return density, -np.inf
    peaks, top = _peaks(density, x, logs)
    density = replace(density, landmarks=(*density.landmarks, *peaks))
    for side in (0, 1):
        outward = slice(None, None, 1 if side else -1)
        density = _settle_end(density, side, x[outward], logs[outward])
    return density, top


def _grid(density: Univariate, size: int) -> Array:
    """Points at all scales around the centre and the ends, and evenly between the ends."""
    lower, upper = density.support
    steps = np.geomspace(1 / _REACH, _REACH, min(size, _WIDE_SIZE))
    if size > _WIDE_SIZE:
        steps = np.append(steps, np.geomspace(*_USUAL_SCALES, size))
    centre = density.landmarks[0]
    parts = [np.array([centre]), centre - steps, centre + steps, lower + steps, upper - steps]
    if np.isfinite(upper - lower):
        parts.append(np.linspace(lower, upper, size))
    x = np.unique(np.concatenate(parts))
    return x[(lower < x) & (x < upper)]


def _refuse_nan(name: str, x: Array, logs: Array) -> None:
    """Allow NaN only where the density has died out, as when x**9 * exp(-x) overflows."""
    missing = np.isnan(logs)
    if not missing.any():
        return
    alive = logs > np.max(logs, where=np.isfinite(logs), initial=-np.inf) - _DEAD
    beside_mass = np.convolve(alive, [1, 0, 1], mode="same") > 0
    lone = np.convolve(missing, [1, 0, 1], mode="same") == 0  # such as sin(x) / x at 0
    wrong = missing & ((beside_mass & ~lone) | missing.all())
    if wrong.any():
        raise ValueError(
            f"{name} returns NaN at x = {x[wrong][0]:.6g}. Return 0 where there is no mass, or "
            "narrow the domain."
        )


def _peaks(density: Univariate, x: Array, logs: Array) -> tuple[list[float], float]:
    """The local maxima that stand above rounding, located by zooming, and the highest log."""
    left, middle, right = logs[:-2], logs[1:-1], logs[2:]
    stands_out = middle - np.minimum(left, right) > 1e-9 * np.minimum(1 + np.abs(middle), 1e9)
    found = 1 + np.flatnonzero((middle > left) & (middle >= right) & stands_out)
    mass = logs[found] + np.log(x[found + 1] - x[found - 1])
    found = found[np.argsort(-mass)[:_MAX_PEAKS]]
    lower, best, upper = x[found - 1], x[found], x[found + 1]
    top = logs[np.isfinite(logs)].max()
    active = np.flatnonzero(logs[found] < np.inf)
    for _ in range(ZOOM_ROUNDS):
        if not active.size:
            break
        # The best point so far stays among the next, or a narrow peak could slip between them.
        ends = np.column_stack([lower, best, upper])[active]
        points = np.array([np.interp(2 * ZOOM, [0, 1, 2], row) for row in ends])
        heights = density.log_density(points.ravel()).reshape(points.shape)
        row = np.arange(len(active))[:, None]
        around: NDArray[Any] = np.clip(
            heights.argmax(axis=1)[:, None] + [-1, 0, 1], 0, len(ZOOM) - 1
        )
        lower[active], best[active], upper[active] = points[row, around].T
        top = np.max(heights, where=np.isfinite(heights), initial=top)
        active = active[np.ptp(heights[row, around], axis=1) > 1e-3]
    return best.tolist(), float(top)


def _settle_end(density: Univariate, side: int, x: Array, logs: Array) -> Univariate:
    """Explain the zeros at the end of `x`: either the support stops, or the formula underflows."""
    last = np.flatnonzero(logs > -np.inf)[-1]
    if last == len(x) - 1:
        return density
    peak = x[np.where(logs < np.inf, logs, -np.inf).argmax()]
    if not density.positive:
        edge = find_edge(density.log_density, peak, x[last], x[last + 1])
        if edge.is_true:
            return _ending_at(density, side, float(edge.point))
    precise = np.flatnonzero(logs > _PRECISE)
    centres = [point for point in (*density.support, density.landmarks[0]) if np.isfinite(point)]
    tail = (
        continue_tail(density.log_density, peak, x[precise[-1]], centres) if precise.size else None
    )
    # The last value before the zeros has few digits, but enough to show a tail that turns aside.
    if tail is None or not abs(tail.log_density(x[last : last + 2])[0] - logs[last]) < 2:
        return density
    density = replace(density, formula=tail.log_density)
    return density if tail.end is None else _ending_at(density, side, tail.end)


def _ending_at(density: Univariate, side: int, end: float) -> Univariate:
    lower, upper = density.support
    return replace(density, support=(lower, end) if side else (end, upper))
