"""Predictions from nearest neighbours, and the choice of how many to use."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve_triangular

from ...._checks import Array
from ....kernels import Kernel
from ..base import Posterior, residual_weights
from ..workers import Shared
from . import kriging
from .blocks import tasks
from .nearness import ABSENT, Metric, earlier_neighbours, ordering, tree_of

if TYPE_CHECKING:
    from .solver import NeighborsPlan

_MOST_NEIGHBOURS = 360
_HELD_OUT = 512
_DRAWN_NEIGHBOURS = 40  # earlier new points that a drawn value depends on, at least


class NeighborsPosterior(Posterior):
    """Each new point is conditioned on its own neighbours, whatever else is predicted with it.

    Its variance is that of its actual error, so too few neighbours make intervals wider, not wrong.
    """

    plan: "NeighborsPlan"

    def __init__(self, plan: "NeighborsPlan", kernel: Kernel, noise: Array) -> None:
        self.plan, self.kernel, self.noise = plan, kernel, noise
        self.evidence, self.gram = plan.value(kernel, noise)
        metric = Metric.of(kernel, plan.X)
        tree = tree_of(metric(plan.X))
        self.training = Shared(kriging.Training(kernel, plan.X, plan.targets, noise, metric, tree))
        self.count, narrowing = self._rewarded_count()
        self.note = (
            f"The evidence uses {min(plan.neighbors, len(noise) - 1)} neighbours, "
            f"and predictions {self.count}."
        )
        if narrowing > 0.05:
            self.note += f" More would narrow the function's intervals by {narrowing:.0%} or more."

    def predict(self, X: Array, variance: bool) -> tuple[Array, Array | None]:
        chunks = [X[task] for task in tasks(len(X), self.count + 1)]
        moments = np.vstack(list(self.training.map(kriging.predict, chunks, self.count)))
        return moments[:, :-1], moments[:, -1] if variance else None

    def covariance(self, X: Array) -> Array:
        factor = self._colouring(X)(np.eye(len(X)))
        # The correlations come from the joint model, and the variances from `predict`.
        variance = np.maximum(self.predict(X, True)[1], 0)  # type: ignore[arg-type]
        factor *= (np.sqrt(variance) / (np.linalg.norm(factor, axis=1) + 1e-300))[:, None]
        return factor @ factor.T

    def draw(self, X: Array, count: int, rng: np.random.Generator) -> Array:
        return self._colouring(X)(rng.normal(size=(len(X), count)))

    def gradients(self, X: Array, first: Array, second: Array) -> tuple[Array, Array]:
        chunks = [(X[task], second[task]) for task in tasks(len(X), self.count + 1)]
        both = np.vstack(list(self.training.map(kriging.gradients, chunks, self.count, first)))
        return both[:, 0], both[:, 1] + self.kernel.diagonal_gradient(X)

    @property
    def solved(self) -> Array:  # type: ignore[override]
        errors, variance = self._all_left_out
        return errors / variance[:, None]

    def inverse_diagonal(self) -> Array:
        return 1 / self._all_left_out[1]

    def extended(self, X: Array, targets: Array, noise: Array) -> Posterior:
        old = self.plan
        X, targets = np.vstack([old.X, X]), np.vstack([old.targets, targets])
        plan = type(old)(X, targets, self.kernel, old.neighbors)
        return plan.posterior(self.kernel, np.concatenate([self.noise, noise]))

    @cached_property
    def _all_left_out(self) -> tuple[Array, Array]:
        errors, variance = self._left_out(np.arange(len(self.noise)), self.count)
        return errors, variance + self.noise

    def _left_out(self, rows: np.ndarray, count: int) -> tuple[Array, Array]:
        """The errors in the targets, and the latent variance, of rows predicted from the others."""
        chunks = [rows[task] for task in tasks(len(rows), count + 2)]
        moments = np.vstack(list(self.training.map(kriging.predict_left_out, chunks, count)))
        return self.plan.targets[rows] - moments[:, :-1], np.maximum(moments[:, -1], 0)

    def _rewarded_count(self) -> tuple[int, float]:
        """Double the neighbours while left-out rows gain enough to pay for it.

        Also gives the share by which the last doubling tried would narrow latent intervals.
        """
        total, weights = len(self.noise), residual_weights(self.gram)
        rows = np.random.default_rng(0).permutation(total)[:_HELD_OUT]
        noise = self.noise[rows]

        def scores(count: int) -> Array:
            """By row, the log density that is met, that is expected, and expected of f itself."""
            errors, latent = self._left_out(rows, count)
            met = (errors @ weights) ** 2 / (latent + noise) + np.log(latent + noise)
            return -0.5 * np.array([met, np.log(latent + noise), np.log(latent + 1e-6 * noise)])

        if self.plan.neighbors >= total - 1:
            return total, 0.0
        count, latent_gain = self.plan.neighbors, 0.0
        current = scores(count)
        while count < (most := min(total, _MOST_NEIGHBOURS)):
            more = min(max(2 * count, 30), most)
            gains = scores(more) - current
            met, expected, latent_gain = gains.mean(axis=1)
            price = 1e-4 * more * min(total / 5000, 1)  # in nats; small problems can afford more
            contradicted = met < -2 * gains[0].std() / len(rows) ** 0.5
            if contradicted or expected + 0.03 * latent_gain < price:
                return count, 0.0 if contradicted else -np.expm1(-latent_gain)
            count, current = more, current + gains
        return count, 0.0

    def _colouring(self, X: Array) -> Callable[[Array], Array]:
        """A map from standard normals to draws: each new point depends on earlier ones near it."""
        earlier = min(max(self.plan.neighbors, _DRAWN_NEIGHBOURS), len(X) - 1)
        blocks = earlier_neighbours(self.training.value.metric(X), earlier)
        members = (blocks[:, task] for task in tasks(len(X), self.count + len(blocks)))
        chunks = [(X[part], part == ABSENT) for part in members]
        fitted = np.vstack(list(self.training.map(kriging.autoregression, chunks, self.count)))
        rank = np.argsort(ordering(len(X)))
        present = blocks[:-1].T != ABSENT
        row = np.broadcast_to(rank[blocks[-1], None], present.shape)[present]
        column = rank[blocks[:-1].T[present]]
        lower = sparse.csr_array((-fitted[:, :-1][present], (row, column)), shape=(len(X),) * 2)
        std = fitted[np.argsort(rank[blocks[-1]]), -1:]
        return lambda z: spsolve_triangular(lower, std * z, unit_diagonal=True)[rank]
