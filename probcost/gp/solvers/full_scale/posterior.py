"""The posterior of the full-scale solver."""

from typing import TYPE_CHECKING, Self, cast

import numpy as np

from ...._data.checks import Array
from ...._util.threads import blas_threads
from ....kernels import Kernel
from ..base import Choices, Evidence, Posterior, residual_weights
from ..neighbors.posterior import KrigingPosterior
from ..neighbors.predictor import Predictor
from ..parts import Part
from .kriging import FullScaleKriging
from .system import Loadings

if TYPE_CHECKING:
    from .solver import FullScalePlan

_FEWEST_NEIGHBOURS = 30  # in a prediction
_WORTHWHILE = 0.025  # the share by which more points must narrow the function's intervals


class FullScalePosterior(KrigingPosterior):
    """Blocks would leave seams, so each new point gets its own nearest rows in their place."""

    plan: "FullScalePlan"

    def __init__(
        self,
        plan: "FullScalePlan",
        evidence: Evidence,
        predictor: Predictor,
        count: int,
        narrowing: float,
    ) -> None:
        self.plan, self.evidence, self.predictor = plan, evidence, predictor
        self.count, self.narrowing = count, narrowing
        self.kriging = kriging = _kriging(predictor)
        self.kernel, self.noise, self.system = kriging.whole, kriging.noise, kriging.system
        self.gram = kriging.solution.gram
        self._describe(
            f"The evidence uses {len(plan.points):,} inducing points and blocks of "
            f"{len(self.system.layout.blocks[-1]):,} rows. Predictions use {kriging.points:,} "
            f"points and {count} neighbours or more, as many as left-out rows gain from."
        )

    @classmethod
    def refined(cls, plan: "FullScalePlan", kernel: Kernel, noise: Array) -> Self:
        """Take more points, and then more neighbours, while left-out rows gain enough."""
        first = len(plan.points)
        finer = [points for points in plan.solver.point_counts(len(noise)) if points > 1.5 * first]
        predictor, count = plan.predictor(kernel, noise, first), min(_FEWEST_NEIGHBOURS, len(noise))
        is_own = np.array_equal(kernel.tuned_values(), plan.kernel.tuned_values())
        evidence = _kriging(predictor).evidence if is_own else plan.value(kernel, noise)
        for points in finer:
            rival = plan.predictor(kernel, noise, points)
            if predictor.log_width(count) - rival.log_width(count) < _WORTHWHILE:
                break
            predictor = rival
        weights = residual_weights(_kriging(predictor).solution.gram)
        return cls(plan, evidence, predictor, *predictor.choose_count(count, weights))

    def predict_part(self, X: Array, part: Part) -> tuple[Array, Array | None]:
        moments = self.predictor.run("part", X, self.count, lambda rows: X[rows], part)
        return moments[:, :-1], moments[:, -1]

    def covariance(self, X: Array) -> Array:
        (loadings, variance), unseen = self._spread(X), self.kriging.unseen(X)
        shared = self.system.joint(loadings) + (unseen @ unseen.T).toarray()
        return self._local_covariance(X, variance) + (shared + shared.T) / 2

    def draw(self, X: Array, count: int, rng: np.random.Generator) -> Array:
        unseen = self.kriging.unseen(X)
        draws = super().draw(X, count, rng) + unseen @ rng.normal(size=(unseen.shape[1], count))
        return draws + self._spread(X)[0].at(*self.system.draw(count, rng))

    @blas_threads(1)
    def at(self, kernel: Kernel, noise: Array) -> Posterior:
        evidence = self.plan.value(kernel, noise)
        predictor = self.plan.predictor(kernel, noise, self.kriging.points)
        return type(self)(self.plan, evidence, predictor, self.count, self.narrowing)

    def extended(self, X: Array, targets: Array, noise: Array) -> Posterior:
        old, noise = self.plan, np.append(self.noise, noise)
        X, targets = np.vstack([old.X, X]), np.vstack([old.targets, targets])
        return old.solver.prepare(X, targets, self.kernel, noise).posterior(self.kernel, noise)

    def choices(self) -> Choices:
        return {
            "points": self.kriging.points,
            "chosen_at": self.plan.kernel.tuned_values().tolist(),
            "prediction_neighbors": self.count,
            "narrowing": float(self.narrowing),
            "evidence": self.evidence.value,
            "misfit": self.evidence.misfit,
        }

    def _spread(self, X: Array) -> tuple[Loadings, Array]:
        weights, variance = self.predictor.regression(X, self.count)
        return self.kriging.loadings(X).less(weights, self.system.loadings), variance


def _kriging(predictor: Predictor) -> FullScaleKriging:
    return cast(FullScaleKriging, predictor.training)
