"""Other likelihoods on the Gaussian solvers: the ELBO stands in for the evidence.

At the best sites, the ELBO has the same gradient in the hyperparameters as the Gaussian evidence of
those sites (Adam, Chang, Khan and Solin 2021). So the same plans and the same search serve.
"""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from ..._data.checks import Array
from ..._numerics.differences import derivative
from ..model.data import Data
from ..model.likelihoods import Expectation
from ..model.parameters import Hyperparameters
from ..solvers.base import Evidence, Marginals, Noise, Plan, Posterior, Solver
from .objective import Conditioned, Objective
from .sites import Ascent, Round, Sites

_WEAKEST = 1e8  # a site's noise, in prior variances; beyond it, rounding would hide the variance
_STEP = 1e-3  # in the log of the noise
# The nats that the sites may still gain: when ranking starts, when climbing, and at the end.
_RANKING, _CLIMBING, _FINAL = 0.2, 2e-3, 1e-9
_HOPELESS = 10  # nats a row; sites that are further from their optimum may be worse than new ones


def objective_type(data: Data) -> type[Objective]:
    return Objective if data.likelihood.is_conjugate else LatentObjective


@dataclass(frozen=True)
class LatentObjective(Objective):
    """The ELBO, maximised over q. Until it is final, each call starts where the last ended."""

    latest: list[Sites] = field(default_factory=list)  # of one entry
    is_final: bool = False
    tolerance: float = _FINAL  # of a call, once it is final

    resolution: ClassVar[float] = 2 * _CLIMBING

    def __post_init__(self) -> None:
        if not self.latest:
            self.latest.append(_first_sites(self.data, self._noise()))

    @property
    def sites(self) -> Sites:
        return self.latest[0]

    @staticmethod
    def expected_noise(hyperparameters: Hyperparameters, data: Data, solver: Solver) -> Array:
        sites = _first_sites(data, hyperparameters.row_noise(data, solver).variance)
        return sites.noise.min(axis=0) / max(data.likelihood.informative_share(data.y), 1e-6)

    def __call__(self, theta: Array, order: int = 0) -> Evidence:
        point = self.hyperparameters.at(theta)
        noise = point.row_noise(self.data, self.solver)
        tolerance = self.tolerance if self.is_final else _CLIMBING if order else _RANKING
        best = self._ascend(point, noise.variance, tolerance)
        if not self.is_final:
            self.latest[0] = best.sites
        if order == 0:
            return Evidence(best.elbo, np.nan)
        parts: list[Any] = [
            self._plan_for(values).evidence(point.kernel, self._site_noise(noise, variances), order)
            for values, variances in zip(*best.sites, strict=True)
        ]
        gradient: Any = sum(part.gradient for part in parts)
        information: Any = sum(part.information for part in parts) if order == 2 else None
        if point.noise.is_tuned and not self.data.likelihood.is_additive:
            scores = self._noise_scores(best, noise.variance)
            gradient[-1] = scores.sum()
            if order == 2:
                information[-1, -1] = scores @ scores
        return Evidence(best.elbo, np.nan, gradient, information).leading(len(theta))

    def solver_noises(self, point: Hyperparameters) -> list[Noise]:
        """Sites stay as they are, but for following a noise that adds to the function."""
        noise = point.row_noise(self.data, self.solver)
        growth = noise.variance / self._noise() if self.data.likelihood.is_additive else 1.0
        return [self._site_noise(noise, growth * variances) for variances in self.sites.noise]

    def residuals(self) -> list[Array]:
        return list(self.sites.values)

    def within(self, tolerance: float) -> Self:
        return replace(self, tolerance=tolerance)

    def replanned(self) -> Self | None:
        values, noise = self.sites
        plan = self._plan_for(values[0]).refreshed(self.hyperparameters.kernel, noise.min(axis=0))
        return replace(self, plan=plan) if plan else None

    def untuned(self) -> Self:
        """The plan was made for a guess at the sites, so it is made again for the real ones."""
        self(self.hyperparameters.theta)
        replanned = self.replanned()
        return replanned.untuned() if replanned else self

    def nearby(self, theta: Array, posterior: Posterior) -> Conditioned:
        return self.moved(theta).conditioned()

    def extended(self, new: Data, posterior: Posterior) -> Conditioned:
        """Every site changes, but the present ones are a good start."""
        longer = self.prepare(self.hyperparameters, self.data.joined(new), self.solver)
        for part, old in zip(longer.sites, self.sites, strict=True):
            part[:, : old.shape[1]] = old
        return longer.untuned().conditioned()

    def conditioned(self) -> Conditioned:
        tolerance = _CLIMBING if self.solver.evidence_is == "an approximation" else _FINAL
        best = self._ascend(self.hyperparameters, self._noise(), tolerance)
        final = replace(self, latest=[best.sites], is_final=True)
        return Conditioned(final, final.posteriors(), best.elbo)

    def posteriors(self) -> list[Posterior]:
        """Of each function, given the sites as they are."""
        kernel = self.hyperparameters.kernel
        return [self._plan_for(y).posterior(kernel, v) for y, v in zip(*self.sites, strict=True)]

    def _ascend(self, point: Hyperparameters, noise: Array, tolerance: float) -> Round:
        data, smooth = self.data, self.plan.smoother(point.kernel)

        def solve(values: Array, variances: Array) -> Marginals:
            return smooth(data.targets_for(values), variances)

        def expect(mean: Array, variance: Array) -> Expectation:
            return _expectation(data, mean + data.offset, variance, noise)

        prior = point.kernel.diagonal(data.X) + noise
        least = self.solver.noise_floor(len(prior)) * prior
        ascent = Ascent(solve, expect, least, _WEAKEST * (prior.max() or 1.0))
        with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows is rejected
            start = ascent.visit(self.sites)
            # The last kernel may have been far off, or have taken real rows for outliers.
            is_safe = data.likelihood.is_concave or self.is_final
            if not (is_safe and start.predicted_increase < _HOPELESS * len(prior)):
                start = max(ascent.visit(_first_sites(data, noise)), start, key=lambda r: r.elbo)
            best = ascent.run(start, tolerance)
        if not np.isfinite(best.elbo):
            raise np.linalg.LinAlgError("The ELBO is not finite at these hyperparameters.")
        return best

    def _plan_for(self, values: Array) -> Plan:
        return self.plan.with_targets(self.data.targets_for(values))

    def _site_noise(self, noise: Noise, variances: Array) -> Noise:
        """A site's noise is proportional to the likelihood's own, if that adds to the function."""
        if self.data.likelihood.is_additive:
            return Noise(variances, noise.jacobian * (variances / noise.variance))
        return Noise(variances, 0 * noise.jacobian)

    def _noise_scores(self, best: Round, noise: Array) -> Array:
        """Each row's derivative in the log of a noise that the solver never sees."""
        data, mean = self.data, best.mean + self.data.offset

        def values(shift: float) -> Array:
            scaled = noise * np.exp(shift)
            return _expectation(data, mean, best.variance, scaled).values

        return derivative(values, _STEP)


def _expectation(data: Data, mean: Array, variance: Array, noise: Array) -> Expectation:
    """A row of weight w counts w times."""
    parts = data.likelihood.expectation(data.y, mean, variance, noise)
    return Expectation(*(data.weights * part for part in parts))


def _first_sites(data: Data, noise: Array) -> Sites:
    guess = data.likelihood.guess(data.y)
    guess[0] = data.offset + data.residual
    precision = _expectation(data, guess, 0 * guess, noise).precision
    return Sites(guess - data.offset, 1 / np.maximum(precision, 1e-300))
