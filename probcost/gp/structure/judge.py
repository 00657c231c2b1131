"""Scoring structures against each other, on the same rows and by the same kind of evidence."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._data.checks import Array
from ..._numerics.trust_region import Climb
from ..hyperparameters.stage import Stage
from ..inference.objective import Data, Hyperparameters, Objective
from ..inference.settings import Settings
from ..model.space import Space
from ..solvers.base import Solver, residual_weights
from .table import Table
from .terms import Structure

_TOLERANCE = 0.1  # nats
_MAX_STEPS = 30


class Scored(NamedTuple):
    structure: Structure
    evidence: float
    score: float  # the evidence less the structure's penalty


class _Ascent(Stage):
    """The evidence of one structure, about the values that it holds."""

    def glance(self) -> float:
        return self._evaluate(self.start, order=0).value

    def begin(self) -> Climb:
        return self._climb(self.start)


class Judge:
    def __init__(
        self,
        settings: Settings,
        table: Table,
        data: Data,
        solver_for: Callable[[Hyperparameters], Solver],
        allows: Callable[[Structure], bool],
        tick: Callable[[], Any],
    ) -> None:
        self.settings, self.table, self.data = settings, table, data
        self.solver_for, self.allows, self.tick = solver_for, allows, tick

    def tuning_noise(self) -> "Judge":
        """The same judge, but free to tune the noise."""
        judge = copy(self)
        judge.settings = self.settings._replace(tunes_noise=True)
        return judge

    def tune(self, structure: Structure) -> Scored:
        return self._climbed(structure, -np.inf)

    def finish(self, structure: Structure) -> tuple[Scored, Objective, bool]:
        """Climb to the very top. Also gives the objective there, and whether it is an optimum."""
        ascent = self._ascent(structure)
        objective, converged = ascent.finish(ascent.begin())
        structure = structure.at(objective.template)
        return self.glance(structure), objective, converged

    def challenge(self, best: Scored, starts: Iterable[Structure], reach: float = np.inf) -> Scored:
        """The better of `best` and a climb from the likeliest start within `reach` nats of it."""
        allowed = list(filter(self.allows, starts))
        if len(allowed) > 1 or reach < np.inf:
            scores = [self.glance(start).score for start in allowed]
            is_near = max(scores, default=-np.inf) > best.score - reach
            allowed = [allowed[np.argmax(scores)]] if is_near else []
        if not allowed:
            return best
        rival = self._climbed(allowed[0], best.score)
        wins = rival.score > best.score + _TOLERANCE and self.allows(rival.structure)
        return rival if wins else best

    def glance(self, structure: Structure) -> Scored:
        """The score at the values that a structure holds."""
        evidence = self._ascent(structure).glance()
        return Scored(structure, evidence, evidence - self.table.penalty(structure))

    def restricted(self, scored: Scored) -> float:
        """The evidence with the mean integrated out, which an uncertain level does not lower."""
        if not np.isfinite(scored.evidence):
            return -np.inf
        posteriors = self._ascent(scored.structure).objective.conditioned().posteriors
        return (
            scored.evidence - sum(np.linalg.slogdet(p.gram[:-1, :-1])[1] for _, p in posteriors) / 2
        )

    def surprises(self, structure: Structure) -> list[Array]:
        """For each latent function, C^-1 residual: its periodogram is the score test for a wave."""
        posteriors = self._ascent(structure).objective.conditioned().posteriors
        return [p.solved @ residual_weights(p.gram) for _, p in posteriors]

    def _ascent(self, structure: Structure) -> _Ascent:
        inputs, tunes_noise = self.settings.inputs, self.settings.tunes_noise
        space = Space(structure.template.bind(inputs), structure.noise, tunes_noise, self.data)
        given = Hyperparameters(structure.kernel.bind(inputs), structure.noise, tunes_noise)
        theta = np.clip(given.theta, *space.bounds)
        start = replace(space.start.at(theta), headroom=2.0 if tunes_noise else 1.0)
        ascent = _Ascent(
            space, Objective.prepare(start, self.data, self.solver_for(start)), self.tick
        )
        ascent.start = theta
        return ascent

    def _climbed(self, structure: Structure, target: float) -> Scored:
        """Climb for as long as the score may pass the target."""
        ascent, penalty = self._ascent(structure), self.table.penalty(structure)
        climb = ascent.begin()
        for _ in range(_MAX_STEPS):
            if climb.is_done(_TOLERANCE) or climb.hope - penalty < target:
                break
            climb.step()
        theta, value = climb.here[:2]
        structure = structure.at(ascent.objective.template.at(theta))
        return Scored(structure, value, value - self.table.penalty(structure))
