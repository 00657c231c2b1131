"""Maximising a log density in few evaluations, within bounds, by a trust region.

Each step maximises a quadratic model in a box (Nocedal and Wright 2006, chapter 4). Its curvature
is an information matrix, as in Fisher scoring, corrected by a damped BFGS update.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import lapack

from .._data.checks import Array

_MAX_STEPS = 300
_FIRST_RADIUS, _MAX_RADIUS, _MIN_RADIUS = 1.0, 3.0, 1e-6  # largest change of any logarithm
_JOINED, _CLOSER = 4.0, 0.25  # squared standard deviations apart; the share of them left by a move
_ROUNDING = 0.05  # nats; the evidence of a nearly noise-free model is about this uncertain


class Point(NamedTuple):
    theta: Array
    value: float  # -inf where the covariance cannot be factorised
    gradient: Array | None = None
    information: Array | None = None


# It may answer with a better point than the one asked for, if it gets one for free.
Evaluate: TypeAlias = Callable[[Array], Point]


class Climb:
    """An ascent from one start, which can be stopped and taken further."""

    def __init__(self, evaluate: Evaluate, theta: Array, bounds: tuple[Array, Array]) -> None:
        self._evaluate, self._bounds = evaluate, bounds
        self._radius = _FIRST_RADIUS
        self._secants: list[tuple[Array, Array]] = []
        self._steps = 0
        self._gain, self._stretch = 0.0, 1.0
        self.here = evaluate(theta)
        self._plan()

    @property
    def converged(self) -> bool:
        return self.predicted_increase < _ROUNDING

    @property
    def optimistic_bound(self) -> float:
        """A generous guess at the value where the climb will end."""
        return self.here.value + 3 * self.predicted_increase + self._gain

    def _is_joining(self, other: "Climb") -> bool:
        """Whether the next move leads nearly to where another climb is, so would find no more."""
        if self.here.information is None or other.here.information is None:
            return False
        # By both metrics, since each is blind to the columns that its own climb has switched off.
        metric, apart = (
            self.here.information + other.here.information,
            self.here.theta - other.here.theta,
        )
        after = apart + self._move
        return bool(after @ metric @ after < _JOINED + _CLOSER * (apart @ metric @ apart))

    def is_done(self, tolerance: float) -> bool:
        stuck = self._radius < _MIN_RADIUS or self._steps >= _MAX_STEPS
        return stuck or self.predicted_increase < tolerance or self.here.gradient is None

    def run(
        self,
        tolerance: float,
        target: float | None = None,
        rivals: Sequence["Climb"] = (),
        steps: int = _MAX_STEPS,
    ) -> "Climb":
        """Go on until a step predicts less than `tolerance`, or for so many `steps`.

        It stops sooner if it cannot reach the `target`, or is heading for one of the `rivals`.
        """
        for _ in range(steps):
            is_behind = target is not None and self.optimistic_bound < target
            if self.is_done(tolerance) or is_behind or any(map(self._is_joining, rivals)):
                break
            self._step()
        return self

    def _step(self) -> None:
        here, there = self.here, self._evaluate(self.here.theta + self._move)
        ratio = (there.value - here.value) / self.predicted_increase
        length = float(np.abs(self._move).max())
        if ratio < 0.25:
            self._radius = length / (2 if ratio > 0 else 4)
        elif ratio > 0.6:
            self._radius = min(max(self._radius, 2 * length), _MAX_RADIUS)
        if ratio > 0 and here.gradient is not None and there.gradient is not None:
            self._secants.append((there.theta - here.theta, here.gradient - there.gradient))
            self.here, self._gain = there, there.value - here.value
        # A ratio near 2 means that the evidence did not bend at all, as beside a saddle.
        self._stretch = 2.5 * self._stretch if ratio > 1.5 else 1.0
        self._steps += 1
        self._plan()

    def _plan(self) -> None:
        """Choose the next move, and note the increase that the model predicts."""
        theta, _, gradient, information = self.here
        if gradient is None:
            self.predicted_increase = np.inf
            return
        curvature = _curvature(gradient, information, self._secants) / self._stretch
        low, high = (np.clip(end - theta, -self._radius, self._radius) for end in self._bounds)
        self._move = _best_step(gradient, curvature, low, high)
        self.predicted_increase = float(self._move @ (gradient - 0.5 * curvature @ self._move))


def _curvature(
    gradient: Array, information: Array | None, secants: list[tuple[Array, Array]]
) -> Array:
    """The information, or else the identity, after BFGS updates."""
    size = len(gradient)
    if information is None:
        curvature = np.eye(size)
    else:
        curvature, secants = information.copy(), secants[-1:]
        # Taking logs bends the evidence by about its gradient, which the information leaves out.
        curvature.flat[:: size + 1] += 0.5 * np.abs(gradient)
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
