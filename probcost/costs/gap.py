"""The sup and L2 errors between two functions."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize
from scipy.stats import qmc

from .._data.callables import evaluate
from .._data.checks import Array, as_box
from .._numerics.constants import EPSILON
from .._numerics.quadrature import Rays, integrate_rays
from .._util.warnings import warn_accuracy
from ..integration import integrate
from ..sampling.estimate import Estimate

_SCAN_SIZE = 65536
_PEAKS = 64
_FAR = 1e15  # An infinite interval is scanned this far out.


class Gap:
    """The differences between two functions on a box."""

    def __init__(self, true: Any, pred: Any, domain: ArrayLike | None, on_points: bool) -> None:
        if not (callable(true) and callable(pred)) or domain is None:
            raise ValueError("Give either two arrays, or two functions and a domain.")
        if on_points:
            raise ValueError("grad and sample_weight apply to arrays, not to functions.")
        self.bounds = as_box(domain, "domain")
        self._functions = {"y_true": true, "y_pred": pred}
        self._columns = np.ndim(domain) == 2

    def __call__(self, x: Array) -> Array:
        """The differences at n points, of shape (n, outputs)."""
        true, pred = self._values("y_true", x), self._values("y_pred", x)
        if true.ndim and pred.ndim and true.shape != pred.shape:
            raise ValueError(f"y_true gives {true.shape[1]} outputs, but y_pred {pred.shape[1]}.")
        return pred - true + np.zeros((len(x), 1))

    def largest(self, x: Array) -> Array:
        """The largest difference at each point. A lone NaN, like sin(x) / x at 0, counts as 0."""
        sizes = np.abs(self(x)).max(axis=1)
        missing = np.isnan(sizes)
        if len(x) >= _SCAN_SIZE and (missing[1:] & missing[:-1]).any():
            raise ValueError(f"y_pred - y_true is NaN at x = {x[missing][0]}. Narrow the domain.")
        return np.where(missing, 0, sizes)

    def squared(self, x: Array) -> Array:
        return np.square(self(x)).sum(axis=1)

    def rounding(self, grid: Array, integral: float) -> float:
        """How far rounding in the functions could move the integral of the squared difference."""
        squares = np.square(np.atleast_2d(self._values("y_true", grid))).sum(axis=1)
        noise = np.nansum(squares * np.gradient(grid)) * (100 * EPSILON) ** 2
        return float(noise + 2 * np.sqrt(noise * integral))

    def _values(self, name: str, x: Array) -> Array:
        return _as_outputs(
            self._functions[name], x.reshape(len(x), -1) if self._columns else x, name
        )


def _as_outputs(function: Any, x: Array, name: str) -> Array:
    """Values of shape (n, outputs), or a constant."""
    values = evaluate(function, x, name)
    if values.ndim and len(values) != len(x):
        raise ValueError(
            f"{name} must return a row for each point, but gave shape {values.shape} for points "
            f"of shape {x.shape}."
        )
    return values.reshape(len(x), -1) if values.ndim else values


@np.errstate(all="ignore")
def supremum(gap: Gap) -> float:
    if len(gap.bounds) > 1:
        return _supremum_in_box(gap)
    x = _grid(*gap.bounds[0])
    sizes = gap.largest(x)
    for end, outward in zip(gap.bounds[0], (sizes[::-1], sizes), strict=True):
        if math.isinf(end) and outward[-1] == sizes.max() > 1.001 * outward[-_SCAN_SIZE // 24]:
            return math.inf  # Still growing over the last decade.
    return float(_peaks(gap, x, sizes)[1].max())


def _grid(lower: float, upper: float) -> Array:
    """Even points on a finite interval; points at every scale on an infinite one."""
    if math.isfinite(upper - lower):
        return np.linspace(lower, upper, _SCAN_SIZE + 1)
    steps = np.concatenate([[0], np.geomspace(1e-9, _FAR, _SCAN_SIZE)])
    centres = [point for point in (lower, 0.0, upper) if math.isfinite(point)]
    x = np.unique(np.add.outer(centres, [-steps, steps]))
    return x[(lower <= x) & (x <= upper)]


def _peaks(gap: Gap, x: Array, sizes: Array) -> tuple[Array, Array]:
    """The places and heights of the highest local maxima, found by halving steps from the grid."""
    padded = np.pad(sizes, 1, constant_values=-1)
    found = np.flatnonzero((sizes > padded[:-2]) & (sizes >= padded[2:]))
    found = found[np.argsort(-sizes[found])[:_PEAKS]]
    best, step = x[found], np.gradient(x)[found]
    for _ in range(45):
        step /= 2
        trials = np.clip(best + np.multiply.outer([0, -1, 1], step), x[0], x[-1])
        heights = gap.largest(trials.ravel()).reshape(trials.shape)
        best = np.choose(heights.argmax(axis=0), trials)
    return best, heights.max(axis=0)


def _supremum_in_box(gap: Gap) -> float:
    lower, upper = gap.bounds.T
    if np.isinf(gap.bounds).any():
        raise ValueError("In several dimensions, sup_error needs a finite domain.")

    def sizes(u: Array) -> Array:
        # A sine folds all of space onto the box, so the search meets no walls, and corners,
        # where the worst error often is, are as easy to reach as anywhere.
        return gap.largest(np.clip(lower + (upper - lower) * np.sin(u) ** 2, lower, upper))

    points = qmc.Sobol(len(lower), rng=0).random(_SCAN_SIZE) * (np.pi / 2)
    scanned = sizes(points)
    top = float(scanned.max())
    if not 0 < top < math.inf:
        return top
    climbs = [
        optimize.minimize(
            lambda u: -sizes(u[None])[0] / top,
            start,
            method="Nelder-Mead",
            options={"xatol": 1e-8, "fatol": 1e-12, "adaptive": True},
        )
        for start in points[np.argsort(-scanned)[:8]]
    ]
    return top * max(-float(climb.fun) for climb in climbs)


def squared_integral(gap: Gap) -> float | Estimate:
    if len(gap.bounds) > 1:
        return integrate(gap.squared, gap.bounds)
    value, error, rounding = _integral_on_line(gap)
    if math.isfinite(value) and not error <= 1e-6 * value + rounding:
        warn_accuracy(
            f"l2_error is {value:.9g} only to within about {error:.1g}: the difference between "
            "the functions is rough, noisy or singular. Split the domain where it is."
        )
    return value


@np.errstate(all="ignore")
def _integral_on_line(gap: Gap) -> tuple[float, float, float]:
    """The integral, its error, and the error that rounding in the functions would explain."""
    x = _grid(*gap.bounds[0])
    sizes = gap.largest(x)
    # The quadrature's tolerance is set for integrals of order 1.
    scale = np.nan_to_num(sizes**2, posinf=0) @ np.gradient(x) or 1.0
    cuts = np.unique([*gap.bounds[0], *_landmarks(gap, x, sizes)])
    rays = Rays.covering(list(pairwise(cuts)))

    nearest = np.maximum(1e3 * EPSILON * np.abs(rays.origin), 1e-30 * np.minimum(rays.length, 1))
    nearest = np.minimum(nearest, rays.length / 1e4)
    # The quadrature extrapolates its first points to the origin, and would take a jump or rounding
    # noise there for a singularity. So unless there is one, the difference is held constant.
    highest = sizes[sizes < np.inf].max(initial=0)
    bounded = gap.largest(rays.origin + rays.direction * nearest) <= 2 * highest
    held = np.where(bounded, 10 * nearest, 0)

    def integrand(ray: Any, u: Array) -> Array:
        distance = np.maximum(np.exp(u), held[ray])
        squares = gap.squared(rays.origin[ray] + rays.direction[ray] * distance)
        return np.where(np.isnan(squares), 0, squares)[None] * np.exp(u) / scale

    start = np.log(nearest)
    (value,), (error,) = np.multiply(scale, integrate_rays(integrand, rays, start, controlled=1))
    return float(value), error, gap.rounding(x, value)


def _landmarks(gap: Gap, x: Array, sizes: Array) -> Array:
    """Peaks of the difference that are well apart, and apart from the ends."""
    peaks = np.sort(_peaks(gap, x, sizes)[0])
    cells = np.searchsorted(x, peaks)
    peaks = peaks[(np.diff(cells, prepend=0) > 1) & (cells < len(x) - 1)]
    return peaks if len(peaks) else x[[len(x) // 2]]
