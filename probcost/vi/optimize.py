"""Deterministic ADVI (Giordano, Ingram and Broderick 2024).

Maximise the ELBO on fixed draws, and add draws until they no longer matter. Natural-gradient steps
find the scales, and L-BFGS (Nocedal and Wright 2006, chapter 7) finishes.
"""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from typing import Any

import numpy as np

from .._data.checks import Array
from .._numerics.constants import LOG_2PI
from .evaluator import Evaluator
from .families import Family, FullRank
from .time_limit import unless_slow

_MOST_NATURAL_STEPS = 200
_MOST_HALVINGS = 30
_STEPS_PER_RUN = 40  # of L-BFGS; then it restarts, as its coordinates suit only a nearby q
_MOST_RUNS = 25
_MEMORY = 20  # pairs that L-BFGS keeps
_LARGEST_SCALE = 1e60  # an sd above it, or below its inverse, is taken for an improper posterior
_RESOLUTION = 1e-14  # relative differences below it are rounding error
_FAR = 10  # in sds of the present q; a trial that reaches further gets a time limit


class Outcome(Enum):
    """How a search ended. The value is what to tell the user."""

    CONVERGED = ""
    UNFINISHED = (
        "The ELBO was still rising when the search ran out of steps. The posterior may be "
        "improper, or badly scaled: try proper priors and centred predictors."
    )
    STALLED = (
        "The search stalled before the ELBO's gradient vanished. The log density may be "
        "discontinuous, noisy or improper, or not finite nearby."
    )
    DIVERGED = (
        "The approximation spread or collapsed without limit, so the posterior looks improper. "
        "Give every parameter a proper prior."
    )
    NOISY = (
        "The optimum kept moving as draws were added, as it does when the posterior is far from "
        "Gaussian. Try another parameterisation."
    )


@dataclass
class Optimizer:
    """The state of one maximisation.

    `z` is the fixed standard noise, and `value` the ELBO of q on it. `log_densities` and
    `gradients` are the target's at ``q.points(z)``, and took `seconds` to evaluate.
    """

    evaluator: Evaluator
    q: Family
    history: list[float] = field(default_factory=list)
    outcome: Outcome = Outcome.UNFINISHED
    z: Array = field(init=False)
    value: float = field(init=False)
    log_densities: Array = field(init=False)
    gradients: Array = field(init=False)
    seconds: float = 0.0
    shrinks: int = 0  # how often q had to shrink, because new draws had no finite density

    @property
    def tolerance(self) -> float:
        """A gain in nats that is not worth more work."""
        return max(0.01, 0.002 * len(self.q.mean))

    @property
    def fits_closely(self) -> bool:
        """Whether q's log weights are fairly even. They are not if q straddles several modes."""
        log_weights = self.log_densities + np.square(self.z).sum(axis=1) / 2
        return bool(log_weights.std() < 1 + np.sqrt(len(self.q.mean)))

    def use_noise(self, z: Array) -> bool:
        """Take new draws, shrinking q until they all have a finite density. False if none do."""
        self.z = z
        for ratio in [1, *np.cumprod(np.geomspace(0.8, 0.001, 16))]:
            if self._accept(self.q.scaled(ratio), -np.inf):
                self.shrinks += ratio < 1
                return True
        self.value, self.outcome = -np.inf, Outcome.STALLED
        return False

    def climb(self, stop: Callable[[Family], bool] = lambda q: False) -> None:
        """Natural-gradient steps while each gains over the tolerance, then quasi-Newton ones."""
        for _ in range(_MOST_NATURAL_STEPS):
            before = self.value
            path, slope = self.q.natural_path(self.z, self.gradients)
            if slope < 1e-9 + self._rounding() or not self._line_search(
                path, 0, newton_slope=slope
            ):
                break
            if stop(self.q) or self._diverged():
                return
            # A diagonal Hessian sets the scales well, but is slow along correlated directions.
            creeping = not isinstance(self.q, FullRank) and len(self.history) > 10
            if creeping or self.value - before < self.tolerance:
                break
        self.polish(stop)

    def polish(self, stop: Callable[[Family], bool] = lambda q: False) -> None:
        """Find the optimum for the present draws."""
        for _ in range(_MOST_RUNS):
            self.outcome = self._quasi_newton()
            if self._diverged() or stop(self.q) or self.outcome is not Outcome.UNFINISHED:
                return

    def refine(self, most_draws: int, rng: np.random.Generator) -> None:
        """Double the draws, and refit, until that gains next to nothing."""
        # Against an edge of the support, more draws would only push q further and further back.
        while self.outcome is not Outcome.DIVERGED and self.shrinks < 2:
            troubled = self.outcome is not Outcome.CONVERGED
            if not self.use_noise(self.q.noise(2 * len(self.z), rng)):
                return
            before = self.value
            self.polish()
            gain = self.value - before
            if gain < self.tolerance or (troubled and self.outcome is not Outcome.CONVERGED):
                return
            if 2 * len(self.z) > most_draws:
                if self.outcome is Outcome.CONVERGED and gain > 20 * self.tolerance:
                    self.outcome = Outcome.NOISY
                return

    def _quasi_newton(self) -> Outcome:
        """L-BFGS in the coordinates around the present q.

        SciPy's cannot back away from points where the density is not finite, nor stop in nats.
        """
        frame, theta = self.q, np.zeros(self.q.n_coordinates)
        gradient = frame.pullback(theta, self.z, self.gradients)
        pairs: deque[tuple[Array, Array]] = deque(maxlen=_MEMORY)
        # Without a full covariance as preconditioner, slow progress can be a plateau, not the top.
        preconditioned = isinstance(frame, FullRank) or frame.preconditioner is not None
        enough = self.tolerance / (10 if preconditioned else 1000)
        for _ in range(_STEPS_PER_RUN):
            direction = _inverse_hessian_times(gradient, pairs)
            slope = gradient @ direction
            if max(slope, gradient @ gradient / 10) < enough + self._rounding():
                return Outcome.CONVERGED
            direction /= max(1, np.abs(direction).max()) if not pairs else 1
            t = self._line_search(_ray(frame, theta, direction), float(gradient @ direction))
            if not t:
                return Outcome.CONVERGED if slope < 10 * self.tolerance else Outcome.STALLED
            theta = theta + t * direction
            previous, gradient = gradient, frame.pullback(theta, self.z, self.gradients)
            if direction @ (previous - gradient) > 1e-10 * slope:
                pairs.append((t * direction, previous - gradient))
            if self._diverged():
                return Outcome.DIVERGED
        return Outcome.UNFINISHED

    def _line_search(
        self, path: Callable[[float], Family], slope: float, newton_slope: float = np.inf
    ) -> float:
        """Move along the path; returns the step length, or 0 if no step gains.

        It backtracks until Armijo's condition holds for `slope`. On a quadratic, a Newton step
        gains half of `newton_slope`. If it gains more, the log density falls off exponentially
        here, and Newton's steps would take a unit at a time; so longer ones are tried.
        """
        start = self.value
        if self._accept(path(1), start + 1e-4 * slope):
            t = 1.0
            if self.value - start > max(0.55 * newton_slope, 10):
                while t < 1000 and self._improves(path(2 * t), self.value):
                    t *= 2
            return t
        for t in 0.5 ** np.arange(1, _MOST_HALVINGS):
            if self._improves(path(t), start + 1e-4 * t * slope):
                return t
        return 0

    def _improves(self, q: Family, floor: float) -> bool:
        """`_accept`, for a step that may well fail: it spends no gradients on that."""
        values = self._evaluate(self.evaluator.logp, q)
        return values is not None and _elbo(values, q) > floor and self._accept(q, floor)

    def _accept(self, q: Family, floor: float) -> bool:
        """Move to q if its ELBO is above `floor` and everything about it is finite."""
        began = time.perf_counter()
        function = partial(self.evaluator.value_and_grad, scale=lambda: q.conditional_std)
        if (result := self._evaluate(function, q)) is None:
            return False
        values, gradients = result
        value = _elbo(values, q)
        if not (value > floor and np.abs(gradients * q.std).max() < 1e150):
            return False
        self.q, self.value, self.log_densities, self.gradients = q, value, values, gradients
        self.seconds = time.perf_counter() - began
        self.history.append(value)
        return True

    def _evaluate(self, function: Callable[[Array], Any], q: Family) -> Any:
        """The function at q's draws. None if they are so far out that it would overflow or hang."""
        x = q.points(self.z)
        if not (np.abs(x).max() < 1e140 and q.std.min() > 1e-140):
            return None
        if (np.abs(x - self.q.mean) > _FAR * self.q.std).any():
            return unless_slow(partial(function, x), self.seconds)
        return function(x)

    def _rounding(self) -> float:
        return _RESOLUTION * abs(self.value)

    def _diverged(self) -> bool:
        std = self.q.std
        flattened = (
            self.q.conditional_std < _RESOLUTION * np.maximum(std, np.abs(self.q.mean)) / 10
        ).any()
        if std.max() > _LARGEST_SCALE or std.min() < 1 / _LARGEST_SCALE or flattened:
            self.outcome = Outcome.DIVERGED
        return self.outcome is Outcome.DIVERGED


def _ray(frame: Family, theta: Array, direction: Array) -> Callable[[float], Family]:
    return lambda t: frame.moved(theta + t * direction)


def _elbo(values: Array, q: Family) -> float:
    """-inf unless every draw has a finite density."""
    value = values.mean() + q.log_scale + len(q.mean) * (1 + LOG_2PI) / 2
    return float(value) if np.isfinite(value) else -np.inf


def _inverse_hessian_times(gradient: Array, pairs: deque[tuple[Array, Array]]) -> Array:
    """The two-loop recursion, over pairs of a step and the fall in gradient that it caused."""
    direction, weights = gradient.copy(), []
    for step, fall in reversed(pairs):
        weights.append(step @ direction / (step @ fall))
        direction -= weights[-1] * fall
    if pairs:
        step, fall = pairs[-1]
        direction *= step @ fall / (fall @ fall)
    for (step, fall), weight in zip(pairs, reversed(weights), strict=True):
        direction += (weight - fall @ direction / (step @ fall)) * step
    return direction
