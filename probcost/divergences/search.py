"""Minimising a cost that has no gradient, unknown units, and perhaps kinks and walls.

SciPy's solvers assume that parameters and cost are of order 1. So each round measures their
scales afresh, and runs BFGS in those units. Nelder-Mead takes over where BFGS stalls on a slope.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from .._checks import Array

Cost: TypeAlias = Callable[[Array], float]  # infinite wherever it is not defined

_ROUNDS = 40
_PROBE = 1e-3  # the change in the cost, in its own units, by which a scale is measured
_CEILING = 10.0  # a line search backs off better from this than from infinity


class Minimum(NamedTuple):
    theta: Array
    value: float
    problem: str  # empty if the search converged


def minimize(cost: Cost, theta: Array, least_unit: float) -> Minimum:
    """A local minimum. Changes in the cost are judged against its size, or `least_unit`."""
    start, value = theta, cost(theta)
    first, steps = value, np.where(theta == 0, 0.01, 0.01 * np.abs(theta))
    for _ in range(_ROUNDS):
        unit = max(abs(value), least_unit)
        probes = [_probe(cost, theta, value, unit, i, step) for i, step in enumerate(steps)]
        steps, changes = np.transpose(probes)
        if not changes.any():
            return Minimum(theta, value, "the cost does not change with the parameters")
        theta, gain, smooth = _descend(cost, theta, value, unit, steps / np.sqrt(_PROBE))
        value = cost(theta)
        if gain > (1e-3 if smooth else 1e-11):
            continue
        if (changes > 1).any():
            break
        if value < first - 1e-6 * unit and cost(2 * theta - start) <= value:
            break
        return Minimum(theta, value, "")
    return Minimum(theta, value, "the cost keeps falling as the model nears a limit")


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
    return step, size


def _descend(
    cost: Cost, theta: Array, value: float, unit: float, scales: Array
) -> tuple[Array, float, bool]:
    """A better theta, the gain in units, and whether the slope vanishes there."""
    from scipy import optimize

    def scaled(z: Array) -> float:
        return min((cost(theta + scales * z) - value) / unit, _CEILING)

    size = len(theta)
    options = {"gtol": 1e-9, "maxiter": 50 + 20 * size}
    best = optimize.minimize(scaled, np.zeros(size), method="BFGS", jac="3-point", options=options)
    smooth = np.abs(best.jac).max() < 1e-6
    if not smooth and best.fun > -1e-3:
        simplex = best.x + 0.05 * np.eye(size + 1, size, -1)
        limits = {"initial_simplex": simplex, "xatol": 1e-9, "fatol": 1e-13, "adaptive": size > 2}
        best = optimize.minimize(scaled, best.x, method="Nelder-Mead", options=limits)
    return (theta + scales * best.x, -best.fun, smooth) if best.fun < 0 else (theta, 0.0, smooth)
