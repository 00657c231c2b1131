"""Scoring structures against each other, on the same rows and by the same kind of evidence."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._data.checks import Array
from ..hyperparameters.surface import Optimum, Surface, Tick
from ..inference.elbo import objective_type
from ..model.data import Data
from ..model.hyperprior import Hyperprior, tuning_preset
from ..model.noise import NoiseModel, Pattern
from ..model.parameters import Hyperparameters
from ..model.space import Space
from ..solvers.base import Posterior, Solver, residual_weights
from .table import Table
from .terms import Structure

_TOLERANCE = 0.1  # nats
_MAX_STEPS = 30


class Scored(NamedTuple):
    structure: Structure
    evidence: float
    score: float  # the evidence less the structure's penalty


@dataclass(frozen=True)
class Judge:
    """Scores and tunes structures on some rows."""

    table: Table
    data: Data
    tunes_noise: bool
    pattern: Pattern
    solver_for: Callable[[Hyperparameters], Solver]
    allows: Callable[[Structure], bool]
    tick: Tick

    def tune(self, structure: Structure) -> Scored:
        return self._climbed(structure, -np.inf)

    def finish(self, structure: Structure) -> tuple[Scored, Optimum]:
        """Climb to the very top."""
        surface, theta = self.surface(structure)
        optimum = surface.finish(surface.climb(theta))
        return self.score(structure.at(optimum.objective.hyperparameters)), optimum

    def challenge(self, best: Scored, starts: Iterable[Structure], reach: float = np.inf) -> Scored:
        """The better of `best` and a climb from the likeliest start within `reach` nats of it."""
        allowed = list(filter(self.allows, starts))
        if len(allowed) > 1 or reach < np.inf:
            scores = [self.score(start).score for start in allowed]
            is_near = max(scores, default=-np.inf) > best.score - reach
            allowed = [allowed[np.argmax(scores)]] if is_near else []
        if not allowed:
            return best
        rival = self._climbed(allowed[0], best.score)
        wins = rival.score > best.score + _TOLERANCE and self.allows(rival.structure)
        return rival if wins else best

    def score(self, structure: Structure) -> Scored:
        """At the values that a structure holds."""
        surface, theta = self.surface(structure)
        evidence = surface(theta, order=0).value
        return Scored(structure, evidence, evidence - self.table.penalty(structure))

    def solved_residuals(self, structure: Structure) -> list[Array]:
        """For each latent function, C^-1 residual: its periodogram is the score test for a wave."""
        return [each.solved @ residual_weights(each.gram) for each in self._posteriors(structure)]

    def _posteriors(self, structure: Structure) -> list[Posterior]:
        return self.surface(structure)[0].objective.conditioned().posteriors

    def surface(self, structure: Structure) -> tuple[Surface, Array]:
        """The evidence of a structure, and the values that it holds."""
        inputs, noise = (
            self.table.inputs,
            NoiseModel(structure.noise, self.tunes_noise, self.pattern),
        )
        space = Space(structure.template.bind(inputs), noise, self.data)
        theta = np.clip(Hyperparameters(structure.kernel.bind(inputs), noise).theta, *space.bounds)
        start = space.start.at(theta).with_headroom()
        objective = objective_type(self.data).prepare(start, self.data, self.solver_for(start))
        return Surface(
            space,
            objective,
            self.tick,
            Hyperprior.of(space, tuning_preset(self.data.likelihood)),
        ), theta

    def _climbed(self, structure: Structure, target: float) -> Scored:
        """Climb for as long as the score may pass the target."""
        surface, theta = self.surface(structure)
        needed = target + self.table.penalty(structure)
        theta, value = surface.climb(theta).run(_TOLERANCE, needed, steps=_MAX_STEPS).here[:2]
        structure = structure.at(surface.objective.hyperparameters.at(theta))
        return Scored(structure, value, value - self.table.penalty(structure))
