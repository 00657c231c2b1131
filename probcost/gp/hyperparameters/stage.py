"""The moves of a hyperparameter search, on one subset of the rows."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import numpy as np

from ..._data.checks import Array
from ..._numerics.trust_region import Climb, Point
from ..inference.objective import Objective
from ..model.space import Space
from ..solvers.base import Evidence
from .starts import candidates, exchanges, finer, fundamentals, sharper, shorter

_MAX_EXCHANGES = 3
_MAX_REFRESHES = 20

# In nats:
_ROUGH = 0.05  # the tolerance of every climb but the last
_MARGIN = 0.3  # optima closer than this count as the same
_CLEAR = 10  # a lead this large on a subset will hold on more rows


class Stage:
    """The search's view of the evidence of one subset."""

    def __init__(self, space: Space, objective: Objective, tick: Callable[[], Any]) -> None:
        self.space, self.objective, self.tick = space, objective, tick
        self.start = np.clip(space.start.theta, *space.bounds)

    def screen(self, rng: np.random.Generator) -> tuple[Climb, list[Climb]]:
        """Climb from the start and the best candidates. Gives the best, and close runners-up."""
        count = min(max(len(self.space.groups) - 1, 2), 6)
        thetas = [self.start, *self._ranked(candidates(self.space, rng))[:count]]
        climbs: list[Climb] = []
        for climb in map(self._climb, thetas):
            while not (climb.is_done(_ROUGH) or any(map(climb.is_joining, climbs))):
                climb.step()
            if climb.is_done(_ROUGH) or climb.here.value > max(c.here.value for c in climbs):
                climbs.append(climb.run(_ROUGH))
        best = climbs[0]
        for climb in climbs[1:]:
            if climb.here.value > best.here.value + _MARGIN:
                best = climb
        others = [c for c in climbs if _MARGIN < best.here.value - c.here.value < _CLEAR]
        return best, sorted(others, key=lambda climb: -climb.here.value)[: count - 2]

    def follow(self, leaders: list[Array]) -> tuple[Climb, list[Climb]]:
        """Climb from a smaller subset's optima. Only the best goes on."""
        best = self._climb(leaders[0]).run(_ROUGH)
        return reduce(self.better, leaders[1:], best), []

    def look_closer(self, best: Climb) -> Climb:
        """Look for an optimum that explains some of this one's noise."""
        return self._challenge(best, shorter(self.space, best.here.theta, self.objective.data))

    def explore(self, best: Climb) -> Climb:
        """Look for better optima next to this one."""
        best = reduce(self.better, fundamentals(self.space, best.here.theta), best)
        best = reduce(self.better, finer(self.space, best.here.theta), best)
        best = self._challenge(best, sharper(self.space, best.here.theta))
        for _ in range(_MAX_EXCHANGES):
            before, best = best, self._challenge(best, exchanges(self.space, best.here))
            if best is before:
                break
        return best

    def better(self, best: Climb, theta: Array) -> Climb:
        """Climb from theta for as long as that may overtake the best."""
        rival, target = self._climb(theta), best.here.value + _MARGIN
        while not rival.is_done(_ROUGH) and rival.hope > target and not rival.is_joining(best):
            rival.step()
        return rival if rival.here.value > target else best

    def finish(self, best: Climb) -> tuple[Objective, bool]:
        """Climb to the top, with the solver's plan renewed until it suits the result."""
        rows = len(self.objective.data.X)
        tolerance = min(1e-6 * (rows / 40) ** 3, 1e-9 * rows**2, _ROUGH)  # more digits where cheap
        tolerance = max(tolerance, self.objective.resolution)
        for _ in range(_MAX_REFRESHES):
            self.objective = self.objective.moved(best.run(tolerance).here.theta)
            if not (refreshed := self.objective.refreshed()):
                break
            self.objective = refreshed
            best = self._climb(best.here.theta)
        return self.objective.moved(best.run(tolerance).here.theta).settled(), best.converged

    def shows_signal(self, climb: Climb) -> bool:
        """Whether a climb has clearly beaten white noise."""
        return climb.here.value >= self.objective.data.white_evidence() + _CLEAR

    def _challenge(self, best: Climb, thetas: list[Array]) -> Climb:
        """Try the most promising of some starts."""
        return reduce(self.better, self._ranked(thetas)[:1], best)

    def _climb(self, theta: Array) -> Climb:
        return Climb(self._evaluate, theta, self.space.bounds)

    def _ranked(self, thetas: Iterable[Array]) -> list[Array]:
        points = [self._evaluate(theta, order=0) for theta in thetas]
        return [point.theta for point in sorted(points, key=lambda point: -point.value)]

    def _evaluate(self, theta: Array, order: int = 2) -> Point:
        self.tick()
        try:
            evidence = self.objective(theta, order)
        except np.linalg.LinAlgError:
            return Point(theta, -np.inf)
        if self.space.scaling is not None and not (order and evidence.data_gradient is None):
            return self._rescaled(theta, evidence, self.space.scaling)
        point = Point(theta, evidence.value, evidence.gradient, evidence.information)
        return point.penalised(*self.space.restraint) if self.space.restraint else point

    def _rescaled(self, theta: Array, evidence: Evidence, direction: Array) -> Point:
        """The point at the best overall scale of the covariance, which needs no new evaluation."""
        rows, moved = len(self.objective.data.X), direction > 0
        lower, upper = ((end - theta)[moved] for end in self.space.bounds)
        shift = min(max(np.log(max(evidence.misfit, 1e-300) / rows), lower.max()), upper.min())
        shrink = np.exp(-shift)
        value = evidence.value + 0.5 * (evidence.misfit * (1 - shrink) - rows * shift)
        theta, information = theta + shift * direction, evidence.information
        if evidence.gradient is None or evidence.data_gradient is None:
            return Point(theta, value)
        gradient = evidence.gradient + (shrink - 1) * evidence.data_gradient
        return Point(theta, value, gradient, None if information is None else shrink * information)
