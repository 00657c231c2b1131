"""Other likelihoods on the Gaussian solvers: the ELBO stands in for the evidence.

At the best sites, the ELBO has the same gradient in the hyperparameters as the Gaussian evidence of
those sites. So the same plans and the same search serve.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from ..._data.checks import Array
from ..model.likelihoods import Expectation
from ..solvers.base import Evidence, Marginals, Noise, Plan, Posterior, Solver
from .objective import Conditioned, Data, Hyperparameters, Objective
from .sites import Ascent, Round, Sites

_WEAKEST = 1e8  # a site's noise, in prior variances; beyond it, rounding would hide the variance
_STEP = 1e-3  # in the log of the noise
_ROUGH, _SEARCHING, _SETTLED = 0.2, 2e-3, 1e-9  # nats still to gain


@dataclass(frozen=True)
class LatentData(Data):
    """Rows whose targets hold only the likelihood's guess at the function, to scale the search."""

    y: Array
    offset: Array  # the mean's known part

    def observed(self, offset: Array) -> Array:
        return self.y

    def observer(self) -> Any:
        likelihood: Any = self.likelihood
        return likelihood.having_seen(self.y)

    def doubt(self) -> str:
        return self.likelihood.doubt(self.y)

    def noise_floor(self, solver: Solver) -> float:
        return super().noise_floor(solver) * self.likelihood.has_noise

    def informative_share(self) -> float:
        return self.likelihood.informative_share(self.y)

    def white_evidence(self) -> float:
        return self.likelihood.white_evidence(self.y)

    def solved_noise(self, noise: Array) -> Array:
        return self.first_sites(noise).noise.min(axis=0) / max(self.informative_share(), 1e-6)

    def objective(self, template: Hyperparameters, solver: Solver, plan: Plan) -> Objective:
        sites = self.first_sites(template.row_noise(self, solver).variance)
        return LatentObjective(template, self, solver, plan, [sites])

    def first_sites(self, noise: Array) -> Sites:
        guess = self.likelihood.guess(self.y)
        guess[0] = self.offset + self.targets[:, -1]
        precision = self.likelihood.expectation(self.y, guess, 0 * guess, noise).precision
        return Sites(guess - self.offset, 1 / np.maximum(precision, 1e-300))

    def targets_for(self, values: Array) -> Array:
        return np.column_stack([self.targets[:, :-1], values])


@dataclass(frozen=True)
class LatentObjective(Objective):
    """The ELBO, maximised over q. Until it is settled, each call starts where the last ended."""

    data: LatentData
    latest: list[Sites]  # of one entry
    is_settled: bool = False
    tolerance: float = _SETTLED  # of a call, once it is settled

    resolution: ClassVar[float] = 2 * _SEARCHING

    def __call__(self, theta: Array, order: int = 0) -> Evidence:
        point = self.template.at(theta)
        noise = point.row_noise(self.data, self.solver)
        tolerance = self.tolerance if self.is_settled else _SEARCHING if order else _ROUGH
        best = self._ascend(point, noise.variance, tolerance)
        if not self.is_settled:
            self.latest[0] = best.sites
        if order == 0:
            return Evidence(best.elbo, np.nan)
        parts: list[Any] = [
            self._plan_for(values).evidence(point.kernel, self.site_noise(noise, variances), order)
            for values, variances in zip(*best.sites, strict=True)
        ]
        gradient: Any = sum(part.gradient for part in parts)
        information: Any = sum(part.information for part in parts) if order == 2 else None
        if point.tunes_noise and not self.data.likelihood.has_noise:
            scores = self._noise_scores(best, noise.variance)
            gradient[-1] = scores.sum()
            if order == 2:
                information[-1, -1] = scores @ scores
        return Evidence(best.elbo, np.nan, gradient, information).restricted(len(theta))

    def refreshed(self) -> Self | None:
        values, noise = self.latest[0]
        plan = self._plan_for(values[0]).refreshed(self.template.kernel, noise.min(axis=0))
        return replace(self, plan=plan) if plan else None

    def refined(self) -> Objective:
        """The plan was made for a guess at the sites, so it is made again for the real ones."""
        self(self.template.theta)
        refreshed = self.refreshed()
        return refreshed.refined() if refreshed else self

    def nearby(self, theta: Array, posterior: Posterior) -> Conditioned:
        return self.moved(theta).conditioned()

    def extended(self, new: LatentData, posterior: Posterior) -> Conditioned:
        """Every site changes, but the present ones are a good start."""
        longer: Any = Objective.prepare(self.template, self.data.joined(new), self.solver)
        for part, old in zip(longer.latest[0], self.latest[0], strict=True):
            part[:, : old.shape[1]] = old
        return longer.refined().conditioned()

    def conditioned(self) -> Conditioned:
        best = self._ascend(self.template, self._noise(), _SETTLED)
        settled = replace(self, latest=[best.sites], is_settled=True)
        return Conditioned(settled, settled.posteriors(), best.elbo)

    def posteriors(self) -> list[tuple[Data, Posterior]]:
        """Each function's Gaussian problem and its solution, with the sites as they are."""
        X, kernel = self.data.X, self.template.kernel
        return [
            (Data(X, self.data.targets_for(y), v), self._plan_for(y).posterior(kernel, v))
            for y, v in zip(*self.latest[0], strict=True)
        ]

    def _ascend(self, point: Hyperparameters, noise: Array, tolerance: float) -> Round:
        data, smooth = self.data, self.plan.smoother(point.kernel)

        def solve(values: Array, variances: Array) -> Marginals:
            return smooth(data.targets_for(values), variances)

        def expect(mean: Array, variance: Array) -> Expectation:
            return data.likelihood.expectation(data.y, mean + data.offset, variance, noise)

        prior = point.kernel.diagonal(data.X) + noise
        least = self.solver.noise_floor(len(prior)) * prior
        ascent = Ascent(solve, expect, least, _WEAKEST * (prior.max() or 1.0))
        with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows is rejected
            start = ascent.visit(self.latest[0])
            # The last kernel may have been far off, or have taken real rows for outliers.
            is_safe = data.likelihood.is_concave or self.is_settled
            if not (is_safe and start.promise < 10 * len(prior)):
                start = max(ascent.visit(data.first_sites(noise)), start, key=lambda r: r.elbo)
            best = ascent.run(start, tolerance)
        if not np.isfinite(best.elbo):
            raise np.linalg.LinAlgError("The ELBO is not finite at these hyperparameters.")
        return best

    def _plan_for(self, values: Array) -> Plan:
        return self.plan.with_targets(self.data.targets_for(values))

    def site_noise(self, noise: Noise, variances: Array) -> Noise:
        """A site's noise is proportional to the likelihood's own, if that has any."""
        if self.data.likelihood.has_noise:
            return Noise(variances, noise.jacobian * (variances / noise.variance))
        return Noise(variances, 0 * noise.jacobian)

    def _noise_scores(self, best: Round, noise: Array) -> Array:
        """Each row's derivative in the log of a noise that the solver never sees."""
        data, mean = self.data, best.mean + self.data.offset
        above, below = (
            data.likelihood.expectation(data.y, mean, best.variance, noise * np.exp(step)).values
            for step in (_STEP, -_STEP)
        )
        return (above - below) / (2 * _STEP)
