"""The covariance C = R + F F' + Z Z', and solves with it: Henderson's mixed-model equations.

F holds the features of the inducing points and of the curves, and Z those of the labels. R is the
noise plus what the points miss, within blocks of nearby rows. The coefficients of F and Z are w and
b. Their posterior mean is exact. Their covariance is exact for w given b, and diagonal for b, which
gives a lower bound on the evidence: the partial factorisation of Goplerud, Papaspiliopoulos and
Zanella (2025). So the cost is linear in the number of labels, however their columns cross.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from ...._data.checks import Array
from ...._util.chunks import row_chunks
from ....kernels import Kernel
from ....kernels.pairs import Points, RepeatedGrid
from ..base import NOT_POSITIVE_DEFINITE, Evidence, residual_weights
from ..inducing.basis import Basis, column_squares, inverse_of_lower
from ..inducing.greedy import Indices
from ..workers import Shared
from .terms import Levels, Terms

_TASK_ROWS = 1500  # in one thread's task; with fewer, adding up the results would take as long
_TOLERANCE, _MOST_STEPS = 1e-9, 2000  # of conjugate gradients; the first is a relative residual


class Layout:
    """The rows in their blocks, and their labels."""

    def __init__(self, X: Array, blocks: list[Indices], terms: Terms) -> None:
        self.X, self.blocks, self.levels = X, blocks, Levels(X, terms.label_columns)
        self.codes = self.levels.codes(X)
        count = len(blocks)
        self.tasks = [range(count)[part] for part in row_chunks(count, len(blocks[0]), _TASK_ROWS)]

    def rows(self, task: range) -> Indices:
        return np.concatenate([self.blocks[i] for i in task])


class Loadings(NamedTuple):
    """Linear functions of the coefficients, one a row."""

    dense: Array  # on w
    labels: sparse.csr_array  # on b

    def less(self, weights: sparse.csr_array, other: "Loadings") -> "Loadings":
        return Loadings(self.dense - weights @ other.dense, self.labels - weights @ other.labels)

    def at(self, w: Array, b: Array) -> Array:
        return self.dense @ w + self.labels @ b


class Prior:
    """A kernel at the rows: F and Z, and the blocks of R without the noise."""

    def __init__(self, layout: Shared[Layout], points: Array, kernel: Kernel) -> None:
        self.layout, self.terms = layout.value, Terms(kernel)
        self.basis = Basis(self.terms.rest, points)
        X, tasks, self.missed = self.layout.X, self.layout.tasks, []
        dense = np.empty((len(X), len(self.basis) + self.terms.curve_count))
        results = layout.map(_evaluated, tasks, self.terms, self.basis)
        for task, (features, missed) in zip(tasks, results, strict=True):
            dense[self.layout.rows(task)] = features
            self.missed += missed
        labels = self.layout.levels.features(self.layout.codes, self.terms.label_sds)
        self.loadings = Loadings(dense, labels)


def block_pairs(X: Array, basis: Basis) -> RepeatedGrid:
    """A block's rows, with the points and then with themselves."""
    points, origin = basis.points.values, basis.points.origin
    return RepeatedGrid(Points(X, origin), Points(np.vstack([points, X]), origin))


def _evaluated(layout: Layout, task: range, terms: Terms, basis: Basis) -> tuple[Array, list]:
    features, missed = [], []
    for i in task:
        pairs = block_pairs(layout.X[layout.blocks[i]], basis)
        values = np.broadcast_to(terms.rest.evaluate(pairs)[0] + basis.tiny, pairs.shape)
        features.append(own := values[:, : len(basis)] @ basis.inverse.T)
        missed.append(values[:, len(basis) :] - own @ own.T)
    return np.hstack([np.vstack(features), terms.features(layout.X[layout.rows(task)])]), missed


class Solution(NamedTuple):
    """For each column of some targets T."""

    w: Array
    b: Array
    residuals: Array  # T - F w - Z b
    solved: Array  # C^-1 T
    gram: Array  # T' C^-1 T


class System:
    """C for one noise, factorised. With A = I + F' R^-1 F, w given b has precision A."""

    def __init__(self, prior: Shared[Prior], noise: Array) -> None:
        own = prior.value
        self.layout, self.terms, self.basis = own.layout, own.terms, own.basis
        self.loadings, self.noise, self.whiteners = own.loadings, noise, []
        size, levels = (part.shape[1] for part in self.loadings)
        precision, crossed, diagonal = np.eye(size), np.zeros((levels, size)), np.ones(levels)
        for whiteners, products, used, *sums in prior.map(_factorised, self.layout.tasks, noise):
            self.whiteners += whiteners
            precision += products
            crossed[used] += sums[0]
            diagonal[used] += sums[1]
        self.root = _whitener(precision)  # A^-1 = root' root
        self._crossed = crossed @ self.root.T
        self._shift = self._crossed @ self.root  # w falls by b @ shift
        self.label_variances = 1 / np.maximum(diagonal - column_squares(self._crossed.T), 1.0)
        pivots = np.concatenate([each.diagonal() for each in (*self.whiteners, self.root)])
        self._log_determinant = -2 * np.log(pivots).sum() - np.log(self.label_variances).sum()

    def evidence(self, solution: Solution) -> Evidence:
        weights = residual_weights(solution.gram)
        misfit = max(float(weights @ solution.gram @ weights), 0.0)
        return Evidence.of_gaussian(len(self.noise), self._log_determinant, misfit)

    def solve(self, targets: Array, tolerance: float = _TOLERANCE) -> Solution:
        (F, Z), within = self.loadings, self._within_blocks(targets)
        projected = self.root @ (F.T @ within)
        b = self._label_means(Z.T @ within - self._crossed @ projected, tolerance)
        w = self.root.T @ projected - self._shift.T @ b
        residuals = targets - self.loadings.at(w, b)
        solved = self._within_blocks(residuals)
        # As a sum of squares, the Gram matrix keeps its digits at low noise.
        return Solution(w, b, residuals, solved, residuals.T @ solved + w.T @ w + b.T @ b)

    @cached_property
    def coupling(self) -> Array:
        """The posterior covariance of b with w."""
        return -self.label_variances[:, None] * self._shift

    @cached_property
    def covariance(self) -> Array:
        """The posterior covariance of w."""
        return self.root.T @ self.root - self._shift.T @ self.coupling

    def covariances(self, left: Loadings, *rights: Loadings) -> list[Array]:
        """For each of the `rights`, the posterior covariance of its rows with the left one's."""
        with_w = left.dense @ self.covariance + left.labels @ self.coupling
        return [
            np.vecdot(with_w, right.dense)
            + np.vecdot(left.dense, right.labels @ self.coupling)
            + (left.labels * right.labels) @ self.label_variances
            for right in rights
        ]

    def joint(self, loadings: Loadings) -> Array:
        """The posterior covariance of some functions."""
        (F, Z), coupled = loadings, loadings.labels @ self.coupling
        through_b = F @ coupled.T + (Z * self.label_variances @ Z.T).toarray()
        return (F @ self.covariance + coupled) @ F.T + through_b

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Of w and b, less their means."""
        b = np.sqrt(self.label_variances)[:, None] * rng.normal(size=(len(self._shift), count))
        return self.root.T @ rng.normal(size=(len(self.root), count)) - self._shift.T @ b, b

    def block(self, i: int) -> tuple[Array, Array, Array]:
        """A block's R^-1, the posterior covariance of F w + Z b there with w, and R^-1 V.

        V is their `joint`, here without sparse matrices, which are slow on so few rows. Within the
        block, C^-1 is R^-1 - R^-1 V R^-1.
        """
        rows, whitener = self.layout.blocks[i], self.whiteners[i]
        F, coupled, among = self.loadings.dense[rows], 0.0, 0.0
        for codes, sd in zip(self.layout.codes[rows].T, self.terms.label_sds, strict=True):
            coupled += sd * self.coupling[codes]
            among += (codes == codes[:, None]) * (sd**2 * self.label_variances[codes])
        with_w, inverse = F @ self.covariance + coupled, whitener.T @ whitener
        half = (with_w + coupled) @ F.T
        return inverse, with_w, inverse @ (among + (half + half.T) / 2)

    def inverse_rows(self, rows: np.ndarray) -> sparse.csr_array:
        """Some rows of R^-1."""
        blocks, places = self._places[:, rows]
        pairs = zip(blocks, places, strict=True)
        values = [self.whiteners[i][:, place] @ self.whiteners[i] for i, place in pairs]
        columns = np.concatenate([self.layout.blocks[i] for i in blocks])
        starts, shape = np.cumsum([0, *map(len, values)]), (len(rows), len(self.noise))
        return sparse.csr_array((np.concatenate(values), columns, starts), shape=shape)

    def inverse_diagonal(self) -> Array:
        diagonal, tasks = np.empty(len(self.noise)), self.layout.tasks
        for task, part in zip(tasks, Shared(self).map(_inverse_diagonal, tasks), strict=True):
            diagonal[self.layout.rows(task)] = part
        return diagonal

    @cached_property
    def _places(self) -> np.ndarray:
        """Each row's block, and its place in that."""
        places = np.empty((2, len(self.noise)), dtype=np.intp)
        for i, rows in enumerate(self.layout.blocks):
            places[0, rows], places[1, rows] = i, np.arange(len(rows))
        return places

    def _within_blocks(self, columns: Array) -> Array:
        """R^-1 columns."""
        solved = np.empty_like(columns)
        for rows, whitener in zip(self.layout.blocks, self.whiteners, strict=True):
            solved[rows] = whitener.T @ (whitener @ columns[rows])
        return solved

    def _label_means(self, pulls: Array, tolerance: float) -> Array:
        """Solve for b, with w integrated out, in units that give its precision a unit diagonal."""
        if not pulls.size:
            return pulls
        Z, sds = self.loadings.labels, np.sqrt(self.label_variances)[:, None]
        sizes = np.linalg.norm(sds * pulls, axis=0) + 1e-300

        def times(flat: Array) -> Array:
            b = sds * flat.reshape(pulls.shape)
            through_w = self._crossed @ (self._crossed.T @ b)
            return (sds * (b + Z.T @ self._within_blocks(Z @ b) - through_w)).ravel()

        precision = LinearOperator((pulls.size, pulls.size), times, dtype=float)
        flat = cg(precision, (sds * pulls / sizes).ravel(), rtol=tolerance, maxiter=_MOST_STEPS)[0]
        return sds * flat.reshape(pulls.shape) * sizes


def _whitener(matrix: Array) -> Array:
    """The inverse of the lower Cholesky factor."""
    try:
        factor = np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise np.linalg.LinAlgError(NOT_POSITIVE_DEFINITE) from None
    if not np.isfinite(factor[-1, -1]):
        raise np.linalg.LinAlgError(NOT_POSITIVE_DEFINITE)
    return inverse_of_lower(factor)


def _factorised(prior: Prior, task: range, noise: Array) -> tuple:
    """The blocks' whiteners, and their share of F' R^-1 F; the labels in them; and for those, their
    share of Z' R^-1 F and of the diagonal of Z' R^-1 Z.
    """
    layout, (F, Z), sds = prior.layout, prior.loadings, prior.terms.label_sds
    blocks = [layout.blocks[i] for i in task]
    whiteners = [_whitener(prior.missed[i] + np.diag(noise[layout.blocks[i]])) for i in task]
    whitened = [whitener @ F[rows] for whitener, rows in zip(whiteners, blocks, strict=True)]
    stacked, rows = np.vstack(whitened), layout.rows(task)
    used, codes = np.unique(layout.codes[rows], return_inverse=True)
    if not len(used):
        return whiteners, stacked.T @ stacked, used, 0.0, 0.0

    def alike() -> Iterator[Array]:
        """For each row and column, the sum of R^-1 over the rows that have its label."""
        for whitener, block in zip(whiteners, blocks, strict=True):
            inverse = whitener.T @ whitener
            yield np.array([np.vecdot(inverse, x == x[:, None]) for x in layout.codes[block].T]).T

    solved = np.vstack([u.T @ part for u, part in zip(whiteners, whitened, strict=True)])
    diagonal = np.bincount(codes.ravel(), (np.vstack(list(alike())) * sds**2).ravel())
    return whiteners, stacked.T @ stacked, used, Z[rows][:, used].T @ solved, diagonal


def _inverse_diagonal(system: System, task: range) -> Array:
    blocks = map(system.block, task)
    return np.concatenate([inverse.diagonal() - np.vecdot(v, inverse) for inverse, _, v in blocks])
