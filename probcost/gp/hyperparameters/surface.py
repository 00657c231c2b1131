"""The evidence as a search sees it: with bounds, a hyperprior, and its scale profiled out."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..._data.checks import Array
from ..._numerics.trust_region import Climb, Point
from ..inference.objective import Objective
from ..model.hyperprior import Hyperprior
from ..model.space import Space
from ..solvers.base import Evidence

Tick: TypeAlias = Callable[[], Any]  # advances the progress bar

ROUGH = 0.05  # nats; the tolerance of every climb but the last
_MOST_PLANS = 20


class Optimum(NamedTuple):
    """Where a search ended."""

    objective: Objective
    converged: bool = True
    point: Any = None  # the last that was evaluated
    prior: Any = None  # as it entered that point


class Surface:
    """The evidence of some rows, plus the log of a hyperprior."""

    def __init__(
        self,
        space: Space,
        objective: Objective,
        tick: Tick,
        prior: Hyperprior,
        tolerance: float = ROUGH,
    ) -> None:
        self.space, self.objective, self.tick, self.tolerance = space, objective, tick, tolerance
        # The data alone set a scale that is profiled out, so the prior is then on ratios only.
        self.prior = prior.flat_along(space.scaling)
        self._has_prior = prior.precision.any()

    def __call__(self, theta: Array, order: int = 2) -> Point:
        self.tick()
        try:
            evidence = self.objective(theta, order)
        except np.linalg.LinAlgError:
            return Point(theta, -np.inf)
        point = Point(theta, evidence.value, evidence.gradient, evidence.information)
        if self.space.scaling is not None and not (order and evidence.data_gradient is None):
            point = self._rescaled(theta, evidence, self.space.scaling)
        return self.prior.added_to(point) if self._has_prior else point

    def climb(self, theta: Array) -> Climb:
        return Climb(self, np.clip(theta, *self.space.bounds), self.space.bounds)

    def ranked(self, thetas: Iterable[Array]) -> list[Array]:
        """Starts, each at its best scale, from the highest down."""
        points = [self(np.clip(theta, *self.space.bounds), order=0) for theta in thetas]
        return [point.theta for point in sorted(points, key=lambda point: -point.value)]

    def finish(self, best: Climb, is_rough: bool = False) -> Optimum:
        """Climb to the top, renewing the solver's plan until it suits the result."""
        rows = len(self.objective.data)
        tolerance = min(1e-6 * (rows / 40) ** 3, 1e-9 * rows**2, ROUGH)  # more digits where cheap
        tolerance = self.tolerance if is_rough else max(tolerance, self.objective.resolution)
        for _ in range(_MOST_PLANS):
            self.objective = self.objective.moved(best.run(tolerance).here.theta)
            if not (replanned := self.objective.replanned()):
                break
            self.objective = replanned
            best = self.climb(best.here.theta)
        top = self.objective.moved(best.run(tolerance).here.theta)
        values = top.hyperparameters.without_headroom(top.data, top.solver)
        point = best.here._replace(theta=values.theta)
        converged = best.converged or best.predicted_increase < tolerance
        return Optimum(replace(top, hyperparameters=values), converged, point, self.prior)

    def _rescaled(self, theta: Array, evidence: Evidence, direction: Array) -> Point:
        """The point at the best overall scale of the covariance, which needs no new evaluation."""
        rows, moved = len(self.objective.data), direction > 0
        lower, upper = ((end - theta)[moved] for end in self.space.bounds)
        shift = min(max(np.log(max(evidence.misfit, 1e-300) / rows), lower.max()), upper.min())
        shrink = np.exp(-shift)
        value = evidence.value + 0.5 * (evidence.misfit * (1 - shrink) - rows * shift)
        theta, information = theta + shift * direction, evidence.information
        if evidence.gradient is None or evidence.data_gradient is None:
            return Point(theta, value)
        gradient = evidence.gradient + (shrink - 1) * evidence.data_gradient
        return Point(theta, value, gradient, None if information is None else shrink * information)
