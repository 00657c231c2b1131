"""Minimising a cost that has no gradient, unknown units, and perhaps kinks and walls.

Newton's method settles a smooth cost in the fewest evaluations. Any other goes to SciPy's solvers,
which assume that parameters and cost are of order 1. So each round measures their scales afresh,
and runs BFGS in those units. Where BFGS stalls, Nelder-Mead takes over at a kink, and differential
evolution at a wall.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._data.checks import Array
from .._numerics.differences import quadratic
from .newton import newton

Cost: TypeAlias = Callable[[Array], float]  # infinite wherever it is not defined

_ROUNDS = 40  # of rescaling; a cost that still falls after so many is taken to have no minimum
_PROBE = 1e-3  # the change in the cost, in its own units, by which a scale is measured
_STEP = 1e-4  # of Newton's finite differences, in those scales
_CEILING = 10.0  # in the cost's units; a line search backs off better from this than from infinity
_EVOLUTION: dict[str, Any] = {
    "maxiter": 150,
    "popsize": 10,
    "recombination": 0.9,
    "tol": 0,
    "atol": 1e-12,
    "polish": False,
    "rng": 0,
}
_UNBOUNDED = "the cost keeps falling as the model nears a limit"


class Minimum(NamedTuple):
    theta: Array
    value: float
    scales: Array  # steps in each parameter that would change the cost by about its unit
    problem: str = ""  # empty if the search converged


class _Tracked:
    """A cost that remembers the lowest point at which anyone has evaluated it."""

    def __init__(self, cost: Cost, theta: Array) -> None:
        self.cost, self.theta, self.value = cost, theta, cost(theta)

    def __call__(self, theta: Array) -> float:
        value = self.value if np.array_equal(theta, self.theta) else self.cost(theta)
        if value < self.value:
            self.theta, self.value = theta, value
        return value


def minimize(cost: Cost, start: Array, least_unit: float) -> Minimum:
    """A local minimum. Changes in the cost are judged against its size, or `least_unit`."""
    if best := _by_newton(cost, start, least_unit):
        return best
    best = _by_rounds(cost, start, least_unit)
    if best.problem:
        return best
    unit = max(abs(best.value), least_unit)
    best = _along_valleys(cost, best, unit)
    if best.value < cost(start) - 1e-6 * unit and cost(2 * best.theta - start) <= best.value:
        return best._replace(problem=_UNBOUNDED)
    return best


def _by_newton(cost: Cost, start: Array, least_unit: float) -> Minimum | None:
    """The minimum, if Newton's method ends where the cost is plainly a quadratic bowl."""
    record, scales, bowl = _Tracked(cost, start), np.where(start == 0, 1, np.abs(start)), False

    def derivatives(theta: Array) -> tuple[Array, Array]:
        nonlocal scales, bowl
        steps = theta + _STEP * scales - theta
        value, gradient, matrix = quadratic(record, theta, steps)
        sizes = np.sqrt(np.abs(matrix.diagonal()))
        scales = np.sqrt(max(abs(value), least_unit)) / sizes
        # Steps that the curvature does not bear out have met a kink, or only rounding.
        bowl = all(np.abs(np.log(_STEP * scales / steps)) < 0.5) and all(np.isfinite(matrix.flat))
        bowl = bowl and np.linalg.eigvalsh(matrix / sizes / sizes[:, None])[0] > 1e-5
        return gradient, matrix if sizes.all() else matrix * np.nan  # which ends the search

    end = newton(record, derivatives, start, tolerance=1e-8, least_unit=least_unit, max_steps=20)
    return Minimum(record.theta, record.value, scales) if end.settled and bowl else None


def _by_rounds(cost: Cost, start: Array, least_unit: float) -> Minimum:
    record, steps = _Tracked(cost, start), np.where(start == 0, 0.01, 0.01 * np.abs(start))
    for attempt in range(_ROUNDS):
        theta, value = record.theta, record.value
        unit = max(abs(value), least_unit)
        probes = [_probe(record, theta, value, unit, i, step) for i, step in enumerate(steps)]
        steps, changes = np.transpose(probes)
        scales = steps / np.sqrt(_PROBE)
        if not changes.any():
            return Minimum(theta, value, scales, "the cost does not change with the parameters")
        # Parameters that matter down to their last digits mean a model collapsing to a point.
        if attempt and ((changes > 1) | (steps < 64 * np.spacing(np.abs(theta)))).any():
            break
        smooth = _descend(record, unit, scales)
        if value - record.value <= (1e-3 if smooth else 1e-11) * unit:
            return Minimum(record.theta, record.value, scales)
    return Minimum(record.theta, record.value, scales, _UNBOUNDED)


def _along_valleys(cost: Cost, best: Minimum, unit: float) -> Minimum:
    """Search again along the Hessian's axes, if a valley is too narrow for BFGS to have seen.

    An intercept beside the slope on a timestamp makes one.
    """
    origin = np.zeros(len(best.theta))
    matrix = quadratic(lambda z: cost(best.theta + best.scales * z), origin, origin + 1e-3)[2]
    if not np.isfinite(matrix).all():
        return best
    curvatures, axes = np.linalg.eigh(matrix)
    if curvatures[0] > 1e-6 * curvatures[-1]:
        return best

    def turned(z: Array) -> Array:
        return best.theta + best.scales * (axes @ z)

    # Far along a valley that is truly flat, rounding would pass for a gain.
    def fenced(z: Array) -> float:
        return cost(turned(z)) if np.abs(z).max() < 1e11 else np.inf

    trial = _by_rounds(fenced, origin, unit)
    return (
        trial._replace(theta=turned(trial.theta))
        if trial.value < best.value - 1e-4 * unit
        else best
    )


def _probe(
    cost: Cost, theta: Array, value: float, unit: float, i: int, step: float
) -> tuple[float, float]:
    """A step in one parameter that changes the cost by about `_PROBE`, and that change."""

    def change(step: float) -> float:
        move = step * (np.arange(len(theta)) == i)
        sides = np.abs([cost(theta + move) - value, cost(theta - move) - value]) / unit
        return float(sides.min() if np.isinf(sides).any() else sides.max())

    first, size = step, change(step)
    finest = max(np.spacing(abs(theta[i])), 1e-100)
    while size < _PROBE / 10:
        if step > 1e30 * first:
            return first, 0.0
        step *= 4 if size > 1e-10 else 1000
        size = change(step)
    while size > _PROBE * 10 and step > 4 * finest:
        step /= 4
        size = change(step)
    hemmed_in = not _PROBE / 1e4 < size < np.inf  # walls on both sides hide the scale
    return (first, _PROBE) if hemmed_in else (step, size)


def _descend(record: _Tracked, unit: float, scales: Array) -> bool:
    """Lower the record. Returns whether the slope vanishes where the search ends."""
    from scipy import optimize

    theta, value, size = record.theta, record.value, len(scales)

    def scaled(z: Array) -> float:
        return min((record(theta + scales * z) - value) / unit, _CEILING)

    # A smaller slope promises less than rounding, and each line search would fail at length.
    options = {"gtol": 1e-7, "maxiter": 50 + 20 * size}
    end = optimize.minimize(scaled, np.zeros(size), method="BFGS", jac="3-point", options=options)
    smooth = np.abs(end.jac).max() < 1e-6
    if smooth or end.fun < -1e-3:
        return smooth
    simplex = end.x + 0.05 * np.eye(size + 1, size, -1)
    limits = {"initial_simplex": simplex, "xatol": 1e-9, "fatol": 1e-13, "adaptive": size > 2}
    z = optimize.minimize(scaled, end.x, method="Nelder-Mead", options=limits).x
    # A simplex jams against a slanting wall, where a population slides along it.
    if any(
        scaled(z + move) == _CEILING for move in 1e-4 * np.vstack([np.eye(size), -np.eye(size)])
    ):
        optimize.differential_evolution(scaled, np.column_stack([z - 1, z + 1]), x0=z, **_EVOLUTION)
    return False
