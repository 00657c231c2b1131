"""Least squares: a projection for a linear model, and Gauss-Newton steps for any other.

Cheap steps on the normal equations come first. Where they fail, SciPy's take over: a trust region,
and then Levenberg-Marquardt (Moré 1978).
"""

import numpy as np
from scipy import optimize

from .._data.checks import Array
from .._numerics.norms import column_norms, gram, norm
from .model import STALLED, Model, Solution, idle_parameters, tangent
from .newton import newton


def least_squares(model: Model, z: Array, weights: Array) -> Solution:
    """Minimise ``sum weights (model(w) - z)^2``."""
    root = np.sqrt(weights / weights.max())
    if model.design is not None:
        return _judge(model, projection(model, z, root), z, root)
    quick = _judge(model, _gauss_newton(model, z, root), z, root, tolerance=1e-7)
    if not quick.problem and quick.rank == len(quick.w):  # A lower rank may be a plateau.
        return quick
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


def projection(model: Model, z: Array, root: Array) -> Array:
    """The solution for a linear model. `root` holds the square roots of the weights."""
    plane, w = tangent(root[:, None] * model.jacobian(model.start)), np.zeros(len(model.start))
    for _ in range(2):  # The second pass removes the first's rounding error.
        w = w + plane.steps @ (root * (z - model(w)) @ plane.basis)
    return w


def _gauss_newton(model: Model, z: Array, root: Array) -> Array:
    """A cautious search on forward differences, which suit most parameters."""
    sizes, even = np.abs(model.start), root.min() == 1
    rows = np.empty((len(sizes) + 1, len(z)))  # what each step changes, and then the residual

    def cost(w: Array) -> float:
        return float(np.square(norm(root * (model(w) - z)))) / 2

    def derivatives(w: Array) -> tuple[Array, Array]:
        values, steps = model(w), w + 1e-8 * np.where(w == 0, 1, np.maximum(np.abs(w), sizes)) - w
        np.subtract(values, z, out=rows[-1])
        for row, move in zip(rows, np.diag(steps), strict=False):
            np.subtract(model(w + move), values, out=row)
        products = gram(rows if even else rows * root)[:-1] / steps[:, None]
        return products[:, -1], products[:, :-1] / steps

    reach = np.where(sizes == 0, np.inf, sizes)
    return newton(
        cost, derivatives, model.start, tolerance=1e-13, least_unit=0, max_steps=50, reach=reach
    ).w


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


def _judge(model: Model, w: Array, z: Array, root: Array, tolerance: float = 1e-4) -> Solution:
    """At a minimum, the residual is orthogonal to the derivative in every parameter."""
    values, jacobian = root * model(w), root[:, None] * model.jacobian(w)
    residual, rounding = values - root * z, model.rounding(w, values, jacobian)
    plane, size = tangent(jacobian), norm(residual)
    rank = model.rank(plane)
    removable = norm(residual @ plane.basis[:, :rank])
    problem = None if removable <= tolerance * size + 100 * rounding else STALLED
    if size <= 100 * rounding:  # The direction of such a residual means nothing.
        return Solution(w, rank, problem, 0.0)
    if model.design is None:
        problem = idle_parameters(jacobian) or problem
    cosine = float(np.abs(residual @ jacobian / column_norms(jacobian)).max()) / size
    return Solution(w, rank, problem, cosine)
