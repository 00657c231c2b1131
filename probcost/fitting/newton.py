"""Newton's method in a trust region, with the damping of Levenberg and Marquardt (Moré 1978).

SciPy's solvers spend more on each step than a small model does, and take many more steps.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._data.checks import Array
from .._numerics.norms import norm

_RIDGE = 1e-14  # of the largest curvature, so that rounding cannot push along a flat direction
_ROUNDING = 1e-13  # the relative error to expect in a cost
_DAMPINGS = np.append(0, 0.5 ** np.arange(50)[::-1])[:, None]  # in slopes over the radius


class End(NamedTuple):
    w: Array
    step: Array  # the last one, as it would be with no trust region
    settled: bool  # whether that step was negligible, and gained what it was predicted to


def newton(
    cost: Callable[[Array], float],
    derivatives: Callable[[Array], tuple[Array, Array]],
    w: Array,
    *,
    tolerance: float,
    least_unit: float,
    max_steps: int,
    reach: Array | float = np.inf,
) -> End:
    """Descend until a step predicts less than `tolerance` times the cost's size, or `least_unit`.

    `derivatives` gives the gradient and the Hessian. The first step changes the cost by about its
    size at most, and no parameter by more than its `reach`.
    """
    value, radius, scales, full = cost(w), 1.0, None, np.full(len(w), np.inf)
    for _ in range(max_steps):
        (gradient, hessian), unit = derivatives(w), max(abs(value), least_unit)
        if scales is None:
            scales = np.minimum(np.sqrt(2 * unit / np.abs(hessian.diagonal())), reach)
            scales[np.isinf(scales)] = 1.0
        hessian = scales * hessian * scales[:, None]
        if not (np.isfinite(hessian + gradient).all() and hessian.any()):
            break
        curvatures, axes = np.linalg.eigh(hessian)
        curvatures = np.abs(curvatures) + _RIDGE * np.abs(curvatures).max()
        axes *= scales[:, None]
        slopes, gain = -gradient @ axes, 0.0
        full = axes @ (slopes / curvatures)
        while not gain > 0:
            step = _damped(slopes, curvatures, radius)
            predicted, trial = step @ (slopes - curvatures * step / 2), w + axes @ step
            gain = value - (lower := cost(trial))
            if not predicted > tolerance * unit:
                error = abs(gain - slopes @ (slopes / curvatures) / 2)
                # The cost is flat to rounding near its minimum, but its gradient points the way.
                w = trial if gain > -_ROUNDING * unit else w
                return End(w, full, error <= predicted / 10 + _ROUNDING * unit)
            if not gain > predicted / 4:
                radius = norm(step) / 4
            elif gain > predicted * 3 / 4:
                radius = max(radius, 2 * norm(step))
        w, value = trial, lower
    return End(w, full, False)


def _damped(slopes: Array, curvatures: Array, radius: float) -> Array:
    """The least damped step, along the Hessian's axes, that stays within the radius."""
    steps = slopes / (curvatures + _DAMPINGS * (norm(slopes) / radius))
    return steps[min(np.count_nonzero(np.vecdot(steps, steps) > radius**2), len(steps) - 1)]
