"""The integral of the squared difference between two functions."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from .._data.checks import Array
from .._numerics.constants import EPSILON
from .._numerics.quadrature import Rays, integrate_rays, smooth_integral
from .._util.warnings import warn_accuracy
from ..integration import integrate
from ..sampling.estimate import Estimate
from .difference import ACCURACY, SCAN_SIZE, Difference


def squared_integral(difference: Difference) -> float | Estimate:
    if len(difference.bounds) > 1:
        return integrate(difference.squared, difference.bounds)
    value, error, rounding = _integral_on_line(difference)
    if math.isfinite(value) and not error <= ACCURACY * value + rounding:
        warn_accuracy(
            f"l2_error is {value:.9g} only to within about {error:.1g}: the difference between "
            "the functions is rough, noisy or singular. Split the domain where it is."
        )
    return value


@np.errstate(all="ignore")
def _integral_on_line(difference: Difference) -> tuple[float, float, float]:
    """The integral, its error, and the error that rounding in the functions would explain."""
    lower, upper = difference.bounds[0]
    if math.isfinite(upper - lower):  # Only a rough difference needs its peaks found.
        value = smooth_integral(difference.squared, lower, upper, SCAN_SIZE)
        if not math.isnan(value):
            return value, 0.0, 0.0
    x = difference.grid()
    sizes = difference.largest(x)
    # The quadrature's tolerance is set for integrals of order 1.
    scale = np.nan_to_num(sizes**2, posinf=0) @ np.gradient(x) or 1.0
    cuts = np.unique([*difference.bounds[0], *_landmarks(difference, x, sizes)])
    rays = Rays.covering(list(pairwise(cuts)))

    nearest = np.maximum(1e3 * EPSILON * np.abs(rays.origin), 1e-30 * np.minimum(rays.length, 1))
    nearest = np.minimum(nearest, rays.length / 1e4)
    # The quadrature extrapolates its first points to the origin, and would take a jump or rounding
    # noise there for a singularity. So unless there is one, the difference is held constant.
    highest = sizes[sizes < np.inf].max(initial=0)
    bounded = difference.largest(rays.origin + rays.direction * nearest) <= 2 * highest
    held = np.where(bounded, 10 * nearest, 0)

    def integrand(ray: Any, u: Array) -> Array:
        distance = np.maximum(np.exp(u), held[ray])
        squares = difference.squared(rays.origin[ray] + rays.direction[ray] * distance)
        return np.where(np.isnan(squares), 0, squares)[None] * np.exp(u) / scale

    start = np.log(nearest)
    (value,), (error,) = np.multiply(scale, integrate_rays(integrand, rays, start, controlled=1))
    noise = np.nansum(difference.rounding(x) ** 2 * np.gradient(x))
    return float(value), error, float(noise + 2 * np.sqrt(noise * value))


def _landmarks(difference: Difference, x: Array, sizes: Array) -> Array:
    """Peaks of the difference that are well apart, and apart from the ends."""
    peaks = np.sort(difference.peaks(x, sizes)[0])
    cells = np.searchsorted(x, peaks)
    peaks = peaks[(np.diff(cells, prepend=0) > 1) & (cells < len(x) - 1)]
    return peaks if len(peaks) else x[[len(x) // 2]]
