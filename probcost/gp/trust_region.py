"""Maximising the evidence in few evaluations, within bounds.

Each step maximises a quadratic model. Its curvature is the solver's information matrix, corrected
by the latest changes in the gradient; that takes about a third of the evaluations of L-BFGS-B.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from .._checks import Array
from .solvers.base import Evidence

_MAX_EVALUATIONS = 200
_FIRST_RADIUS, _MAX_RADIUS, _MIN_RADIUS = 1.0, 3.0, 1e-6  # largest change of any logarithm
_SECANTS = 2  # kept beside an information matrix; without one, all are kept
_ROUNDING = 0.05  # nats; the evidence of a nearly noise-free model is about this uncertain


class Optimum(NamedTuple):
    theta: Array
    value: float
    converged: bool


def maximise(
    evaluate: Callable[[Array], Evidence | None],
    theta: Array,
    bounds: tuple[Array, Array],
    tolerance: float,
) -> Optimum:
    """Climb until a step promises less than `tolerance`. `evaluate` gives None where it fails."""
    lower, upper = bounds
    here = evaluate(theta)
    if here is None:
        return Optimum(theta, -np.inf, False)
    radius = _FIRST_RADIUS
    secants: list[tuple[Array, Array]] = []
    for _ in range(_MAX_EVALUATIONS):
        gradient, curvature = here.gradient, _curvature(here, secants)
        low, high = np.maximum(lower - theta, -radius), np.minimum(upper - theta, radius)
        step = _best_step(gradient, curvature, low, high)
        promise = float(step @ (gradient - 0.5 * curvature @ step))
        length = float(np.abs(step).max())
        if promise < tolerance or radius < _MIN_RADIUS:
            return Optimum(theta, here.value, promise < _ROUNDING)
        there = evaluate(theta + step)
        if there is None:
            radius = length / 4
            continue
        ratio = (there.value - here.value) / promise
        if ratio < 0.25:
            radius = length / (2 if ratio > 0 else 4)
        elif ratio > 0.6:
            radius = min(max(radius, 2 * length), _MAX_RADIUS)
        if ratio > 0:
            secants.append((step, gradient - there.gradient))
            theta, here = theta + step, there
    return Optimum(theta, here.value, False)


def _curvature(here: Evidence, secants: list[tuple[Array, Array]]) -> Array:
    """The information, or else the identity, after BFGS updates."""
    size = len(here.gradient)
    if here.information is None:
        curvature = np.eye(size)
    else:
        curvature, secants = here.information.copy(), secants[-_SECANTS:]
    for step, change in secants:
        image = curvature @ step
        modelled, seen = step @ image, step @ change
        if modelled <= 0:
            continue
        if seen < 0.2 * modelled:  # Powell's damping keeps the matrix positive definite
            share = 0.8 * modelled / (modelled - seen)
            change, seen = share * change + (1 - share) * image, 0.2 * modelled
        curvature += np.outer(change, change / seen) - np.outer(image, image / modelled)
    # Two variances in one product have a flat direction, along which rounding must not push.
    curvature.flat[:: size + 1] += 1e-9 * np.abs(curvature.diagonal()) + 1e-7
    return curvature


def _best_step(gradient: Array, curvature: Array, low: Array, high: Array) -> Array:
    """The maximum of the quadratic model in a box, by an active-set method.

    SciPy's bounded least squares would take longer than the evidence of a small problem.
    """
    step, held = np.zeros(len(gradient)), np.zeros(len(gradient), dtype=bool)
    for _ in range(4 * len(gradient)):
        slope = gradient - curvature @ step
        free = np.flatnonzero(~held)
        if len(free):
            *_, move, failed = lapack.dposv(curvature[free][:, free], slope[free])
            if failed:
                move = slope[free] / np.abs(curvature[free]).sum(axis=1)
            room = np.where(move > 0, high[free], low[free]) - step[free]
            shares = np.divide(
                room, move, out=np.ones_like(move), where=np.abs(move) > np.abs(room)
            )
            first = shares.argmin()
            step[free] += shares[first] * move
            if shares[first] < 1:
                held[free[first]] = True
                continue
            slope = gradient - curvature @ step
        inward = held * np.where(high - step < step - low, -slope, slope)
        if inward.max() <= 0:
            break
        held[inward.argmax()] = False
    return step
