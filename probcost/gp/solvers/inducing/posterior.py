"""Predictions from the bound's Gaussian over the features' coefficients.

What the features miss of the process keeps its prior, so the covariance is
K - Phi' Phi + Phi' B^-1 Phi.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...._data.checks import Array
from ...._util.threads import blas_threads
from ....kernels import Kernel
from ....kernels.base import input_gradient
from ....kernels.pairs import Grid, Points
from ..base import Choices, Posterior
from ..parts import Part
from ..workers import Shared
from .basis import JITTER, Basis, beyond_jitter, column_squares, lower_times
from .bound import Bound, Rows
from .greedy import TOO_COARSE, Sample, greedy
from .placement import most_points, select

if TYPE_CHECKING:
    from .solver import InducingPlan

_NO_SIGNAL = 0.5  # effective degrees of freedom, below which the fit is all noise
_DENSE_ROWS = 2500  # up to here, draws come from the joint covariance
# Larger draws have low rank, and add the rest of each row's variance as independent noise.
# The share of its posterior variance to aim for, and the share above which draws are refused:
_INDEPENDENT_AIM, _INDEPENDENT_LIMIT = 1e-5, 1e-2


class _Predictor(NamedTuple):
    basis: Basis
    root: Array  # R' R = B^-1
    mean_weights: Array  # the means are K(X, Z) times this


class InducingPosterior(Posterior):
    plan: "InducingPlan"

    def __init__(self, plan: "InducingPlan", bound: Bound, batches: list[int]) -> None:
        self.plan, self.bound, self.basis = plan, bound, bound.basis
        self.kernel, self.noise, self.evidence = bound.basis.kernel, bound.noise, bound.evidence
        self.batches = batches  # the numbers of rows whose sums were taken together
        weights = self.basis.inverse.T @ bound.coefficients
        self._predictor = Shared(_Predictor(self.basis, bound.root, weights))
        chunks = self.basis.chunks(len(bound.noise))
        errors = np.vstack(list(plan.rows.map(_chunk_errors, chunks, self.basis, weights)))
        self.solved = errors / bound.noise[:, None]
        # The same as the bound's, but as a sum of squares it keeps its digits at low noise.
        self.gram = errors.T @ self.solved + bound.coefficients.T @ bound.coefficients
        self.note, self.warning = self._describe(), self._warning()

    def predict(self, X: Array, variance: bool) -> tuple[Array, Array | None]:
        return self._predict(X, self.kernel, variance)

    def predict_part(self, X: Array, part: Part) -> tuple[Array, Array | None]:
        return self._predict(X, part, variance=True)

    def covariance(self, X: Array) -> Array:
        features = self.basis.features(X)
        uncertain = lower_times(self.bound.root, features)
        covariance = self.kernel.matrix(X, X)
        covariance -= features.T @ features
        covariance += uncertain.T @ uncertain
        return covariance

    @blas_threads(1)
    def draw(self, X: Array, count: int, rng: np.random.Generator) -> Array:
        """For many rows, a low-rank prior draw, updated by Matheron's rule (Wilson et al. 2020)."""
        if len(X) <= _DENSE_ROWS:
            return super().draw(X, count, rng)
        basis, prior = self.basis, self.kernel.diagonal(X)
        finer, left_out = self._finer_basis(X, prior)
        normals = rng.normal(size=(len(finer), count))
        drawn = basis.inverse @ (finer.features(basis.points.values).T @ normals)
        change = self.bound.root.T @ rng.normal(size=drawn.shape) - drawn
        of_prior, of_change = finer.inverse.T @ normals, basis.inverse.T @ change
        draws = np.sqrt(left_out)[:, None] * rng.normal(size=(len(X), count))
        for rows in finer.chunks(len(X)):
            draws[rows] += finer.cross(X[rows]).T @ of_prior + basis.cross(X[rows]).T @ of_change
        return draws

    def gradients(self, X: Array, first: Array, second: Array) -> tuple[Array, Array]:
        pieces = [(X[rows], second[rows]) for rows in self.basis.strips(slice(0, len(X)))]
        of_mean, of_variance = zip(*self._predictor.map(_gradients, pieces, first), strict=True)
        return np.vstack(of_mean), np.vstack(of_variance)

    def inverse_diagonal(self) -> Array:
        noise, root = self.noise, self.bound.root
        parts = self.plan.rows.map(_chunk_resolved, self.basis.chunks(len(noise)), self.basis, root)
        return (1 - np.concatenate(list(parts)) / noise) / noise

    def extended(self, X: Array, targets: Array, noise: Array) -> Posterior:
        return self.plan.extended(self, Rows(X, targets), noise)

    def choices(self) -> Choices:
        return {"points": self.plan.Z, "batches": self.batches}

    def _predict(self, X: Array, of: Kernel | Part, variance: bool) -> tuple[Array, Array | None]:
        pieces = [X[rows] for rows in self.basis.chunks(len(X))]
        means, variances = zip(*self._predictor.map(_predict, pieces, of, variance), strict=True)
        return np.vstack(means), np.concatenate(variances) if variance else None

    def _finer_basis(self, X: Array, prior: Array) -> tuple[Basis, Array]:
        """The points and enough rows of X to carry the prior there, and the variance left out."""
        variance = np.maximum(np.asarray(self.predict(X, True)[1]), JITTER * (prior.max() or 1.0))
        most = most_points(len(X))
        steps = greedy(self.kernel, X, variance, Sample.of(self.kernel, X, variance, most), most)
        chosen = select(steps, 1, lambda found: found.worst <= _INDEPENDENT_AIM)[0]
        finer = Basis(self.kernel, np.vstack([self.basis.points.values, X[chosen]]))
        pieces = [X[rows] for rows in finer.chunks(len(X))]
        carried = np.concatenate(list(Shared(finer).map(_carried, pieces)))
        left_out = beyond_jitter(prior - carried, prior)
        if np.mean(left_out / variance) > _INDEPENDENT_LIMIT:
            raise ValueError(
                f"This kernel is too rough for the inducing solver to draw {len(X):,} rows "
                f"jointly. Draw up to {_DENSE_ROWS:,} rows, or use solver='neighbors'."
            )
        return finer, left_out

    def _describe(self) -> str:
        missed, _, resolved = self.bound.resolution
        share = missed / (missed + resolved) if missed else 0.0
        return (
            f"{len(self.plan.Z):,} inducing points carry all but {share:.2%} of the posterior "
            "variance at the training rows."
        )

    def _warning(self) -> str:
        resolution, count = self.bound.resolution, len(self.plan.Z)
        is_limited = self.plan.solver.points is not None and count < len(self.solved)
        if resolution.coarseness > TOO_COARSE:
            fault = (
                "are too few for this kernel and these rows, so predictions may be too smooth "
                "and intervals too wide"
            )
        elif is_limited and resolution.resolved < _NO_SIGNAL:
            # The bound escapes its trace term by calling noise all that the points cannot follow.
            fault = "found nothing but noise, which may hide a signal too fine for them"
        else:
            return ""
        return f"{count:,} inducing points {fault}. Use more points, or solver='full_scale'."


def _chunk_errors(rows: Rows, chunk: slice, basis: Basis, mean_weights: Array) -> Array:
    return rows.targets[chunk] - basis.cross(rows.X[chunk]).T @ mean_weights


def _chunk_resolved(rows: Rows, chunk: slice, basis: Basis, root: Array) -> Array:
    return column_squares(lower_times(root, basis.features(rows.X[chunk])))


def _carried(basis: Basis, X: Array) -> Array:
    return column_squares(basis.features(X))


def _predict(
    predictor: _Predictor, X: Array, of: Kernel | Part, variance: bool
) -> tuple[Array, Array | None]:
    basis, root, mean_weights = predictor
    cross = basis.cross(X, of)
    means = cross.T @ mean_weights
    if not variance:
        return means, None
    features = lower_times(basis.inverse, cross)
    missed = np.maximum(of.diagonal(X) - column_squares(features), 0.0)
    return means, missed + column_squares(lower_times(root, features))


def _gradients(
    predictor: _Predictor, piece: tuple[Array, Array], first: Array
) -> tuple[Array, Array]:
    (basis, root, mean_weights), (X, second) = predictor, piece
    pairs = Grid(Points(X, basis.points.origin), basis.points)
    cross, pullback = basis.kernel.evaluate(pairs)
    features = np.broadcast_to(cross + basis.tiny, pairs.shape) @ basis.inverse.T
    weights = second @ mean_weights.T - 2 * (features - features @ root.T @ root) @ basis.inverse
    of_mean = input_gradient(pullback, mean_weights @ first, pairs, X.shape[1])
    of_variance = input_gradient(pullback, weights, pairs, X.shape[1])
    return of_mean, of_variance + basis.kernel.diagonal_gradient(X)
