"""Least squares: a projection for a linear model, and Gauss-Newton steps for any other.

Those are SciPy's: a trust region first, and if that fails Levenberg-Marquardt (Moré 1978).
"""

import numpy as np
from scipy import optimize

from .._data.checks import Array
from .._numerics.norms import column_norms, norm
from .model import STALLED, Model, Solution, idle_parameters, tangent


def least_squares(model: Model, z: Array, weights: Array) -> Solution:
    """Minimise ``sum weights (model(w) - z)^2``."""
    root = np.sqrt(weights / weights.max())
    if model.design is not None:
        plane, w = tangent(root[:, None] * model.design), np.zeros(len(model.start))
        for _ in range(2):  # The second pass removes the first's rounding error.
            w = w + plane.steps @ (root * (z - model(w)) @ plane.basis)
        return _judge(model, w, z, root)
    attempts = []
    for cautious in (True, False):
        w = model.start
        for _ in range(2):  # A restart measures the scales anew.
            w = _descend(model, w, z, root, cautious)
            attempts.append(_judge(model, w, z, root))
            best = min(reversed(attempts), key=lambda each: norm(root * (model(each.w) - z)))
            if not best.problem:
                return best
    return best


def _descend(model: Model, start: Array, z: Array, root: Array, cautious: bool) -> Array:
    """Search in units in which SciPy's absolute tolerances mean the same for any problem.

    A cautious search at first moves no parameter by more than its own size, so that one with little
    effect yet cannot leap onto a plateau. A bold one can get out of a long curved valley.
    """
    size = norm(root * (model(start) - z))
    if not size:
        return start
    units = size / column_norms(root[:, None] * model.jacobian(start))
    if cautious:
        units = np.where(start == 0, units, np.minimum(units, np.abs(start)))
    origin = start if cautious else 0.0  # SciPy sizes its first step by the distance from here.
    result = optimize.least_squares(
        lambda u: root * (model(origin + units * u) - z) / size,
        (start - origin) / units,
        lambda u: root[:, None] * model.jacobian(origin + units * u) * (units / size),
        method="trf" if cautious or len(z) < len(start) else "lm",
        x_scale=1.0 if cautious else "jac",
        ftol=1e-15,
        xtol=1e-15,
        gtol=1e-15,
        max_nfev=1000,
    )
    return origin + units * result.x


def _judge(model: Model, w: Array, z: Array, root: Array) -> Solution:
    """At a minimum, the residual is orthogonal to the derivative in every parameter."""
    values, jacobian = root * model(w), root[:, None] * model.jacobian(w)
    residual, rounding = values - root * z, model.rounding(w, values, jacobian)
    plane = tangent(jacobian)
    rank = model.rank(plane)
    removable = norm(residual @ plane.basis[:, :rank])
    problem = None if removable <= 1e-4 * norm(residual) + 100 * rounding else STALLED
    if model.design is None and norm(residual) > 100 * rounding:
        problem = idle_parameters(jacobian) or problem
    along = float(np.abs(residual @ jacobian / column_norms(jacobian)).max())
    # The direction of a residual that is only rounding error means nothing.
    cosine = along / norm(residual) if norm(residual) > 100 * rounding else 0.0
    return Solution(w, rank, problem, cosine)
