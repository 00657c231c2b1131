"""The posterior of the nearest-neighbour solver."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve_triangular

from ...._data.checks import Array
from ....kernels import Kernel
from ..base import Choices, Evidence, Posterior, residual_weights
from ..parts import Part
from .kriging import Kriging
from .nearness import ABSENT, earlier_neighbours, ordering
from .predictor import Predictor

if TYPE_CHECKING:
    from .solver import NeighborsPlan

_DRAWN_NEIGHBOURS = 40  # earlier new points that a drawn value depends on, at least
_NOTABLE = 0.05  # the narrowing of intervals by more neighbours that the summary mentions


class KrigingPosterior(Posterior):
    """Each new point is conditioned on its own neighbours, whatever else is predicted with it.

    Its variance is that of its actual error, so too few neighbours make intervals wider, not wrong.
    """

    predictor: Predictor
    count: int  # of neighbours
    narrowing: float  # the share by which twice as many would narrow the function's intervals

    def predict(self, X: Array, variance: bool) -> tuple[Array, Array | None]:
        moments = self._moments(X)
        return moments[:, :-1], moments[:, -1] if variance else None

    def draw(self, X: Array, count: int, rng: np.random.Generator) -> Array:
        return self._colouring(X)(rng.normal(size=(len(X), count)))

    def gradients(self, X: Array, first: Array, second: Array) -> tuple[Array, Array]:
        both = self.predictor.run(
            "gradients", X, self.count, lambda rows: (X[rows], second[rows]), first
        )
        return both[:, 0], both[:, 1]

    @property
    def solved(self) -> Array:  # type: ignore[override]
        return self._left_out[0] * self.inverse_diagonal()[:, None]

    def inverse_diagonal(self) -> Array:
        return 1 / (self._left_out[1] + self.noise)

    def solved_at(self, rows: Any) -> tuple[Array, Array]:
        errors, variances = self.predictor.left_out(np.arange(len(self.noise))[rows], self.count)
        diagonal = 1 / (variances + self.noise[rows])
        return errors * diagonal[:, None], diagonal

    @cached_property
    def _left_out(self) -> tuple[Array, Array]:
        return self.predictor.left_out(np.arange(len(self.noise)), self.count)

    def _moments(self, X: Array) -> Array:
        return self.predictor.run("predict", X, self.count, lambda rows: X[rows])

    @property
    def _drawn_neighbours(self) -> int:
        return _DRAWN_NEIGHBOURS

    def _describe(self, note: str) -> None:
        self.note = note
        if (share := self.narrowing) > _NOTABLE:
            self.note += f" Twice as many would narrow the function's intervals by {share:.0%}."

    def _local_covariance(self, X: Array, variance: Array) -> Array:
        """The correlations come from the joint model, and the variances are those given."""
        factor, std = self._colouring(X)(np.eye(len(X))), np.sqrt(np.maximum(variance, 0))
        factor *= (std / (np.linalg.norm(factor, axis=1) + 1e-300))[:, None]
        return factor @ factor.T

    def _colouring(self, X: Array) -> Callable[[Array], Array]:
        """A map from standard normals to draws: each new point depends on earlier ones near it."""
        earlier = min(self._drawn_neighbours, len(X) - 1)
        blocks = earlier_neighbours(self.predictor.training.embedding(X), earlier)
        rank = np.argsort(ordering(len(X)))
        blocks = blocks[:, np.argsort(rank[blocks[-1]])]
        fitted = self.predictor.run(
            "autoregression",
            X[blocks[-1]],
            self.count,
            lambda rows: (X[blocks[:, rows]], blocks[:, rows] == ABSENT),
        )
        row, place = np.nonzero(blocks[:-1].T != ABSENT)
        where = np.array([row, rank[blocks[place, row]]], np.intc)  # SciPy before 1.17.1 needs intc
        lower = sparse.csr_array((-fitted[row, place], where), shape=(len(X), len(X)))
        return lambda z: spsolve_triangular(lower, fitted[:, -1:] * z, unit_diagonal=True)[rank]


class NeighborsPosterior(KrigingPosterior):
    plan: "NeighborsPlan"

    def __init__(
        self,
        plan: "NeighborsPlan",
        kernel: Kernel,
        noise: Array,
        chosen: tuple[int, float] | None = None,
        value: tuple[Evidence, Array] | None = None,
    ) -> None:
        self.plan, self.kernel, self.noise = plan, kernel, noise
        self.evidence, self.gram = value or plan.value(kernel, noise)
        self.predictor = Predictor(Kriging(kernel, plan.X, plan.targets, noise), plan.targets)
        self.count, self.narrowing = chosen or self.predictor.choose_count(
            plan.count, residual_weights(self.gram)
        )
        self._describe(
            f"The evidence uses {min(plan.count, len(noise) - 1)} neighbours, "
            f"and predictions {self.count} or more."
        )

    def predict_part(self, X: Array, part: Part) -> tuple[Array, Array | None]:
        raise ValueError(
            "The neighbors solver cannot predict components: nearby rows tell the sum of the "
            "terms, but not each one's share. Fit with solver='inducing', 'full_scale' or 'auto'."
        )

    def covariance(self, X: Array) -> Array:
        return self._local_covariance(X, self._moments(X)[:, -1])

    def at(self, kernel: Kernel, noise: Array) -> Posterior:
        return NeighborsPosterior(self.plan, kernel, noise, (self.count, self.narrowing))

    def extended(self, X: Array, targets: Array, noise: Array) -> Posterior:
        old = self.plan
        X, targets = np.vstack([old.X, X]), np.vstack([old.targets, targets])
        plan = type(old)(X, targets, self.kernel, old.count)
        return plan.posterior(self.kernel, np.concatenate([self.noise, noise]))

    def choices(self) -> Choices:
        return {
            "neighbors": self.plan.count,
            "chosen_at": self.plan.kernel.tuned_values().tolist(),
            "prediction_neighbors": self.count,
            "narrowing": float(self.narrowing),
            "evidence": self.evidence.value,
            "misfit": self.evidence.misfit,
            "gram": self.gram.tolist(),
        }

    @property
    def _drawn_neighbours(self) -> int:
        return max(self.plan.count, _DRAWN_NEIGHBOURS)
