"""Derivatives by finite differences (Nocedal and Wright 2006, section 8.1).

`derivative`, `jacobian` and `quadratic` take central differences over the caller's steps.
`AdaptiveJacobian` finds its own steps, for parameters of which not even the units are known.
"""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.checks import Array
from .constants import EPSILON
from .norms import norm

# In units over which the function changes appreciably. It is near the cube root of the machine's
# epsilon, where a central difference loses as much to rounding as to curvature.
STEP = 1e-5


def derivative(f: Callable[[Any], Any], step: float | Array = STEP) -> Array:
    """The derivative of ``f(shift)`` at a shift of 0. Any arrays broadcast."""
    return (f(step) - f(-step)) / (2 * step)


def jacobian(
    f: Callable[[Array], Any], x: Array, steps: ArrayLike = STEP, lower: ArrayLike = -np.inf
) -> Array:
    """The derivatives of ``f(x)`` in each of the d coordinates on the last axis of x.

    x is one point (d,), or n points (n, d) for an f whose last axis runs over them. The result has
    the shape of ``f(x)``, and then d. `steps` and `lower`, a bound below which f is not called,
    broadcast to (d,). A coordinate whose step is 0 is not moved, and gets derivatives of 0.
    """
    steps, lower = (np.broadcast_to(each, x.shape[-1]) for each in (steps, lower))
    slopes = {}
    for j in np.flatnonzero(steps).tolist():
        ahead, behind, span = either_side(x, (..., j), steps[j], lower[j])
        slopes[j] = (f(ahead) - f(behind)) / span
    zero = np.zeros(np.shape(next(iter(slopes.values())) if slopes else f(x)))
    return np.stack([slopes.get(j, zero) for j in range(len(steps))], axis=-1)


def either_side(
    x: Array, index: Any, steps: ArrayLike, lower: float = -np.inf
) -> tuple[Array, Array, Array]:
    """Copies of x with ``x[index]`` a step ahead and a step behind, and the span between the two.

    This is for callers that evaluate many differences in one batch. No step is lost to rounding,
    and the span is the one that the floats really have.
    """
    steps = np.maximum(steps, 4 * EPSILON * np.abs(x[index]))
    ahead, behind = x.astype(np.float64), x.astype(np.float64)
    ahead[index] += steps
    behind[index] = np.maximum(behind[index] - steps, lower)
    return ahead, behind, ahead[index] - behind[index]


def quadratic(f: Callable[[Array], float], x: Array, steps: Array) -> tuple[float, Array, Array]:
    """The value, the gradient (d,) and the Hessian (d, d) of a scalar function at the point x."""
    value, moves = f(x), np.diag(steps)
    ahead, behind = np.array([[f(x + move), f(x - move)] for move in moves]).T - value
    bends = np.diag(ahead + behind)
    for i, j in combinations(range(len(x)), 2):
        across = (f(x + moves[i] + moves[j]) - value) + (f(x - moves[i] - moves[j]) - value)
        bends[i, j] = bends[j, i] = (across - bends[i, i] - bends[j, j]) / 2
    return value, (ahead - behind) / (2 * steps), bends / steps / steps[:, None]


class AdaptiveJacobian:
    """The Jacobian (m, p) of f, over steps that balance rounding against curvature.

    Steps in proportion to max(1, |w|), which SciPy takes, fail for a rate of 1e-9 a second, and
    for the time of a peak some seconds wide, counted from 1970. So each step is searched for, from
    the one that served last time. Outside its domain, f should give NaN.
    """

    def __init__(self, f: Callable[[Array], Array], start: Array) -> None:
        self._f, self._steps = f, STEP * np.where(start == 0, 1, np.abs(start))

    def __call__(self, w: Array) -> Array:
        values = self._f(w)
        return np.array([self._column(w, j, values) for j in range(len(w))]).T

    def _column(self, w: Array, j: int, values: Array) -> Array:
        step, least, best = self._steps[j], np.inf, np.zeros(len(values))
        for _ in range(10):
            step = max(step, 4 * EPSILON * abs(w[j]))
            slope, truncation, rounding = self._difference(w, j, values, step)
            if truncation + rounding < least:
                least, best, self._steps[j] = truncation + rounding, slope, step
            # Truncation grows as step^2 and rounding as 1 / step: this factor minimises their sum.
            change = np.clip(np.cbrt(rounding / (2 * truncation + 1e-300)), 1e-3, 1e3)
            if least < 1e-9 or 1 / 3 < change < 3:
                break
            step *= change
        return best

    def _difference(
        self, w: Array, j: int, values: Array, step: float
    ) -> tuple[Array, float, float]:
        """A second-order slope, with its relative errors from truncation and from rounding."""
        slopes = []
        for move in (-step, 2 * step):  # Uneven, so that an odd function shows its curvature.
            moved = w.copy()
            moved[j] += move
            slopes.append((self._f(moved) - values) / (moved[j] - w[j]))
        finite = [slope for slope in slopes if np.isfinite(slope).all()]
        if len(finite) < 2:  # The edge of the function's domain: one side will have to do.
            return (finite[0], 1e6, 0.0) if finite else (values, np.inf, 0.0)
        slope = (2 * slopes[0] + slopes[1]) / 3
        size = norm(slope)
        if not size:
            return slope, 0.0, 1.0
        bend = norm(slopes[1] - slopes[0]) / size
        rounding = EPSILON * (norm(values) / size + abs(w[j])) / step
        return slope, bend**2, rounding
