"""The evidence, or marginal likelihood, as a function of theta."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self, cast

import numpy as np

from ..._data.checks import Array
from ..._util.memory import warm_allocator
from ..model.data import Data
from ..model.parameters import Hyperparameters
from ..solvers.base import Evidence, Further, Noise, Plan, Posterior, Solver


class Conditioned(NamedTuple):
    """The posterior at an objective's own hyperparameters."""

    objective: "Objective"
    posteriors: list[Posterior]  # one for each latent function
    evidence: float


@dataclass(frozen=True)
class Objective:
    """The evidence of rows with Gaussian noise, under a plan that suits the `hyperparameters`."""

    hyperparameters: Hyperparameters
    data: Data
    solver: Solver
    plan: Plan

    resolution: ClassVar[float] = 0.0  # nats; smaller differences in its values mean nothing

    @classmethod
    def prepare(cls, hyperparameters: Hyperparameters, data: Data, solver: Solver) -> Self:
        warm_allocator()
        noise = cls.expected_noise(hyperparameters, data, solver)
        plan = solver.prepare(data.X, data.targets, hyperparameters.kernel, noise)
        return cls(hyperparameters, data, solver, plan)

    @staticmethod
    def expected_noise(hyperparameters: Hyperparameters, data: Data, solver: Solver) -> Array:
        """About the noise that the solver will be given, for it to plan by."""
        return hyperparameters.row_noise(data, solver).variance

    def __call__(self, theta: Array, order: int = 0) -> Evidence:
        """The value; from order 1 the gradient; from order 2 the information, if there is any."""
        if self.hyperparameters.tunes_shape:
            return self.moved(theta)._with_shape(order).leading(len(theta))
        point = self.hyperparameters.at(theta)
        evidence = self.plan.evidence(point.kernel, point.row_noise(self.data, self.solver), order)
        return evidence.plus(self.data.log_jacobian).leading(len(theta))

    def _with_shape(self, order: int) -> Evidence:
        """With derivatives in the power of the transform and in the noise's pattern too."""
        point, data, plan = self.hyperparameters, self.data, cast(Any, self.plan)
        noise, first = point.row_noise(data, self.solver), int(point.transform.is_tuned)
        further = Further(
            *np.zeros((2, first + point.noise.size - point.noise.is_tuned, len(data)))
        )
        if order and point.noise.tunes_pattern:
            further.variance[first:] = point.noise.pattern.features(data.X).T * noise.jacobian[-1]
        if order and first:
            further.residual[0], slopes = point.transform.derivatives(data.y)
            further.variance[0] = 2 * slopes * (data.known_noise - data.unexplained)
        evidence = plan.evidence(point.kernel, noise, order, further)
        if order and first:
            evidence.gradient[-1 - len(further.residual)] += slopes.sum()
        return evidence.plus(data.log_jacobian)

    def solver_noises(self, point: Hyperparameters) -> list[Noise]:
        """For each latent function, the noise that the solver sees at nearby hyperparameters."""
        return [point.row_noise(self.data, self.solver)]

    def residuals(self) -> list[Array]:
        """For each latent function, the observations that the solver sees."""
        return [self.data.residual]

    def within(self, tolerance: float) -> Self:
        """The same objective, with its values found only to within so many nats."""
        return self

    def moved(self, theta: Array) -> Self:
        """The same plan about other values."""
        point = self.hyperparameters.at(theta)
        if not point.transform.is_tuned:
            return replace(self, hyperparameters=point)
        data = self.data.transformed(point.transform)
        return type(self)(point, data, self.solver, self.plan.with_targets(data.targets))

    def replanned(self) -> Self | None:
        """With a plan that suits the hyperparameters better, or None if this one will do."""
        plan = self.plan.refreshed(self.hyperparameters.kernel, self._noise())
        return replace(self, plan=plan) if plan else None

    def untuned(self) -> Self:
        """With a plan fit to condition on, where no search has renewed it."""
        return self

    def conditioned(self) -> Conditioned:
        return self.given(self.plan.posterior(self.hyperparameters.kernel, self._noise()))

    def nearby(self, theta: Array, posterior: Posterior) -> Conditioned:
        """At other hyperparameters, building on the posterior at the present ones."""
        moved = self.moved(theta)
        return moved.given(posterior.at(moved.hyperparameters.kernel, moved._noise()))

    def extended(self, new: Data, posterior: Posterior) -> Conditioned:
        """Given more rows, building on the posterior given the present ones."""
        longer = replace(self, data=self.data.joined(new))
        return longer.given(posterior.extended(new.X, new.targets, longer._noise()[-len(new) :]))

    def given(self, posterior: Posterior) -> Conditioned:
        objective = replace(self, plan=posterior.plan)
        return Conditioned(
            objective, [posterior], posterior.evidence.value + self.data.log_jacobian
        )

    def _noise(self) -> Array:
        return self.hyperparameters.row_noise(self.data, self.solver).variance
