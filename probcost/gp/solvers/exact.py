"""The exact solver: one Cholesky factorisation (Rasmussen and Williams 2006, algorithm 2.1).

One triangle of one n x n array holds in turn the covariance, its factor and its inverse. The
kernel is evaluated and pulled back a tile at a time, so everything else stays in cache.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from itertools import combinations_with_replacement, pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from ..._data.checks import Array
from ..._util.chunks import row_chunks
from ..._util.memory import refuse_if_too_large
from ..._util.threads import blas_threads
from ...kernels import Kernel
from ...kernels.base import Pullback, input_gradient
from ...kernels.pairs import Diagonal, Grid, Points, RepeatedGrid, TimesBoth, TimesRight, Total
from .base import (
    NEGLIGIBLE,
    NOT_POSITIVE_DEFINITE,
    Choices,
    Evidence,
    Further,
    Marginals,
    Noise,
    Plan,
    Posterior,
    Smoother,
    Solver,
    batch_rows,
    residual_weights,
    with_products,
)
from .parts import Part

_TILE_ROWS = 200
_KEEP_TILES_ROWS = 600  # up to here, keeping the tiles' intermediates beats computing them twice
_THREADED_ROWS = 500  # below this, a second BLAS thread costs more than it gains
_HALF = np.triu(np.ones((_TILE_ROWS, _TILE_ROWS))) - np.eye(_TILE_ROWS) / 2
_CROSS_PAIRS = 2**20  # in the cross-covariance of one chunk of predictions
# After this many extensions, or one for every 100 rows, the factor is made afresh. That costs less
# than they did together, and loading a saved model has to repeat only those since.
_EXTENSIONS = 32


class Exact(Solver):
    """Cholesky factorisation: O(n^3) time and n^2 numbers of memory, for any kernel.

    Examples
    --------
    >>> import probcost as pc
    >>> pc.GPRegressor(solver=pc.solvers.Exact()).fit([0, 1, 2], [1, 3, 2]).solver_
    'exact'
    """

    name = "exact"
    evidence_is = "exact"

    def check(self, rows: int, kernel: Kernel) -> None:
        what = f"An exact fit to {rows:,} rows"
        refuse_if_too_large(1.2 * rows**2, what, "Use solver='auto', which scales to more.")

    def prepare(self, X: Array, targets: Array, kernel: Kernel, noise: Array) -> Plan:
        return _ExactPlan(X, targets)

    def resumed(self, X: Array, targets: Array, kernel: Kernel, choices: Choices) -> Plan:
        return _ExactPlan(X, targets)

    def noise_floor(self, rows: int) -> float:
        # Rounding moves eigenvalues by about 1e-15 sqrt(n); this keeps the evidence smooth.
        return 1e-12 * rows**0.5


class _Tile(NamedTuple):
    rows: slice
    columns: slice
    pairs: Grid

    @property
    def on_diagonal(self) -> bool:
        return self.rows == self.columns


class _ExactPlan(Plan):
    def __init__(self, X: Array, targets: Array) -> None:
        self.X, self.targets = X, np.asfortranarray(targets)

    @cached_property
    def tiles(self) -> list[_Tile]:
        X = self.X
        edges = np.linspace(0, len(X), -(-len(X) // _TILE_ROWS) + 1).astype(int).tolist()
        origin = X.mean(axis=0)
        blocks = [(slice(a, b), Points(X[a:b], origin)) for a, b in pairwise(edges)]
        return [
            _Tile(rows, columns, RepeatedGrid(left, right))
            for (rows, left), (columns, right) in combinations_with_replacement(blocks, 2)
        ]

    def evidence(
        self, kernel: Kernel, noise: Noise, order: int, further: Further | None = None
    ) -> Evidence:
        kept: list[Pullback] | None = [] if order and len(self.X) <= _KEEP_TILES_ROWS else None
        with _threads_for(len(self.X)):
            factor = self._factor(kernel, noise.variance, kept)
            evidence, gram, solved, alpha = _solve(factor, self.targets)
            if order == 0:
                return evidence
            inverse = lapack.dlauum(_invert_triangle(factor), lower=1, overwrite_c=1)[0]
            noise_weights = 0.5 * (alpha**2 - inverse.diagonal())
            pullbacks = kept or (kernel.evaluate(tile.pairs)[1] for tile in self.tiles)
            with blas_threads(1):
                gradient, products = self._pull_back(pullbacks, inverse.T, alpha, order)
            evidence.gradient = noise.complete(gradient, noise.jacobian @ noise_weights)
            if further:
                slopes = further.variance @ noise_weights - further.residual @ alpha
                evidence.gradient = np.insert(evidence.gradient, -1, slopes)
            if order == 2:
                products = noise.complete(products, noise.jacobian * alpha)
                if (
                    further
                ):  # in the information, a change d in the residual acts as dC alpha = -2 d
                    changes = further.variance * alpha - 2 * further.residual
                    products = np.insert(products, -1, changes, axis=0)
                evidence.information = _average_information(products, inverse, solved, gram)
                evidence.data_gradient = 0.5 * products @ alpha
        return evidence

    def posterior(self, kernel: Kernel, noise: Array) -> "ExactPosterior":
        with _threads_for(len(self.X)):
            factor = self._factor(kernel, noise, None, clean=True)
            return ExactPosterior(self, kernel, noise, factor, [len(noise)])

    def replayed(self, kernel: Kernel, noise: Array, choices: Choices) -> Posterior:
        first, *later = batch_rows(choices["batches"], len(noise))
        plan = _ExactPlan(self.X[first], self.targets[first])
        posterior: Posterior = plan.posterior(kernel, noise[first])
        for rows in later:
            posterior = posterior.extended(self.X[rows], self.targets[rows], noise[rows])
        return posterior

    def with_targets(self, targets: Array) -> Plan:
        plan = _ExactPlan(self.X, targets)
        plan.tiles = self.tiles
        return plan

    def smoother(self, kernel: Kernel) -> Smoother:
        prior = self._upper(kernel, NEGLIGIBLE * kernel.diagonal(self.X[:1])[0], None)

        def smooth(targets: Array, noise: Array) -> Marginals:
            with _threads_for(len(noise)):
                factor = _noisy_cholesky(prior.copy(), noise, clean=True)
                evidence, _, _, alpha = _solve(factor, targets)
                return Marginals.of(evidence, noise, alpha, _inverse_diagonal(factor))

        return smooth

    def _factor(
        self, kernel: Kernel, noise: Array, kept: list[Pullback] | None, clean: bool = False
    ) -> Array:
        """The lower Cholesky factor, in Fortran order. Pullbacks are added to `kept`."""
        return _noisy_cholesky(self._upper(kernel, NEGLIGIBLE * noise[0], kept), noise, clean)

    def _upper(self, kernel: Kernel, tiny: float, kept: list[Pullback] | None) -> Array:
        """The kernel's matrix, in the upper triangle only."""
        upper = np.empty((len(self.X), len(self.X)))
        with blas_threads(1):  # NumPy's threads would fight with SciPy's
            for tile in self.tiles:
                values, pullback = kernel.evaluate(tile.pairs)
                np.add(values, tiny, out=upper[tile.rows, tile.columns])
                if kept is not None:
                    kept.append(pullback)
        return upper

    def _pull_back(
        self, pullbacks: list[Pullback] | Iterator[Pullback], upper: Array, alpha: Array, order: int
    ) -> tuple[Array, Array]:
        """The gradient through the kernel and, at order 2, each derivative of K times alpha."""
        gradient, products = np.zeros(0), np.zeros(0)
        for tile, pullback in zip(self.tiles, pullbacks, strict=True):
            left, right = alpha[tile.rows], alpha[tile.columns]
            weights = np.einsum("i,j->ij", left, right)
            weights -= upper[tile.rows, tile.columns]
            if tile.on_diagonal:
                weights *= _HALF[: len(left), : len(left)]
            part = pullback(weights, Total(tile.pairs))
            if tile is self.tiles[0]:
                gradient, products = np.zeros(len(part)), np.zeros((len(part), len(alpha)))
            gradient += part
            if order == 2 and part:
                over = (
                    TimesRight(tile.pairs, right)
                    if tile.on_diagonal
                    else TimesBoth(tile.pairs, left, right)
                )
                both = np.array(pullback(None, over))
                products[:, tile.rows] += both[:, : len(left)]
                if not tile.on_diagonal:
                    products[:, tile.columns] += both[:, len(left) :]
        return gradient, products


class ExactPosterior(Posterior):
    def __init__(
        self, plan: _ExactPlan, kernel: Kernel, noise: Array, factor: Array, batches: list[int]
    ) -> None:
        self.plan, self.kernel, self.noise, self.factor = plan, kernel, noise, factor
        self.X, self.targets, self.batches = plan.X, plan.targets, batches
        self.points = Points(self.X, self.X[0])
        self.evidence, self.gram, self.solved, _ = _solve(factor, self.targets)

    def predict(self, X: Array, variance: bool) -> tuple[Array, Array | None]:
        return self._predict(X, self.kernel, variance)

    def predict_part(self, X: Array, part: Part) -> tuple[Array, Array | None]:
        return self._predict(X, part, variance=True)

    def covariance(self, X: Array) -> Array:
        return self.joint(X)[1]

    def joint(self, X: Array) -> tuple[Array, Array]:
        cross = self.kernel.matrix(X, self.points).T
        means = blas.dgemm(1.0, cross, self.solved, trans_a=1)
        return means, with_products(self.kernel.matrix(X, X), self._whiten(cross), -1.0)

    def gradients(self, X: Array, first: Array, second: Array) -> tuple[Array, Array]:
        of_mean, of_variance = np.empty_like(X), self.kernel.diagonal_gradient(X)
        for rows in row_chunks(len(X), len(self.X), _CROSS_PAIRS // 8):
            pairs = Grid(Points(X[rows], self.points.origin), self.points)
            cross, pullback = self.kernel.evaluate(pairs)
            solved = self.solve(np.broadcast_to(cross, pairs.shape).T)
            weights = blas.dgemm(1.0, self.solved, second[rows].T, beta=-2.0, c=solved).T
            with blas_threads(1):  # NumPy's threads would fight with SciPy's
                of_mean[rows] = input_gradient(pullback, self.solved @ first, pairs, X.shape[1])
                of_variance[rows] += input_gradient(pullback, weights, pairs, X.shape[1])
        return of_mean, of_variance

    def solve(self, columns: Array) -> Array:
        """C^-1 columns."""
        return lapack.dpotrs(self.factor, columns, lower=1)[0]

    def inverse_diagonal(self) -> Array:
        return _inverse_diagonal(self.factor.copy(order="F"))

    def extended(self, X: Array, targets: Array, noise: Array) -> Posterior:
        plan = _ExactPlan(np.vstack([self.X, X]), np.vstack([self.targets, targets]))
        noises, batches = np.append(self.noise, noise), [*self.batches, len(X)]
        if len(self.batches) > max(_EXTENSIONS, len(noises) // 100):
            return plan.posterior(self.kernel, noises)
        return ExactPosterior(plan, self.kernel, noises, self._bordered(X, noise), batches)

    def choices(self) -> Choices:
        return {"batches": self.batches}

    def _bordered(self, X: Array, noise: Array) -> Array:
        """The factor with further rows."""
        old, total = len(self.X), len(self.X) + len(X)
        whitened = self._whiten(self.kernel.matrix(X, self.points).T)
        corner = with_products(self.kernel.matrix(X, X) + np.diag(noise), whitened, -1.0)
        factor = np.zeros((total, total), order="F")
        factor[:old, :old] = self.factor
        factor[old:, :old] = whitened.T
        factor[old:, old:] = _cholesky(corner.T, clean=True)
        return factor

    def _predict(self, X: Array, of: Kernel | Part, variance: bool) -> tuple[Array, Array | None]:
        means = np.empty((len(X), self.solved.shape[1]))
        variances = self._prior_variance(X, of) if variance else None
        # At least 256 rows, so that each pass over the factor does enough work.
        for rows in row_chunks(len(X), len(self.X), max(_CROSS_PAIRS, 256 * len(self.X))):
            cross = of.matrix(X[rows], self.points).T
            means[rows] = blas.dgemm(1.0, cross, self.solved, trans_a=1)
            if variances is not None:
                whitened = self._whiten(cross)
                variances[rows] -= np.einsum("ij,ij->j", whitened, whitened)
        return means, variances

    def _prior_variance(self, X: Array, of: Kernel | Part) -> Array:
        level = self._level if of is self.kernel else None
        return of.diagonal(X) if level is None else level.repeat(len(X))

    @cached_property
    def _level(self) -> Array | None:
        """The prior variance, if it is the same everywhere."""
        values = np.ravel(self.kernel.evaluate(Diagonal(self.X[[0, 0]]))[0])
        return values if len(values) == 1 else None

    def _whiten(self, columns: Array) -> Array:
        """L^-1 columns, in place."""
        with _threads_for(len(self.X)) if columns.shape[1] > 1 else nullcontext():
            return lapack.dtrtrs(self.factor, columns, lower=1, overwrite_b=1)[0]


def exactly(posterior: Posterior, X: Array, targets: Array) -> ExactPosterior:
    """Any solver's posterior for these rows, solved exactly."""
    if isinstance(posterior, ExactPosterior):
        return posterior
    return _ExactPlan(X, targets).posterior(posterior.kernel, posterior.noise)


def _threads_for(rows: int) -> AbstractContextManager:
    return blas_threads(1 if rows < _THREADED_ROWS else None)


def _noisy_cholesky(upper: Array, noise: Array, clean: bool) -> Array:
    upper.flat[:: len(noise) + 1] += noise
    return _cholesky(upper.T, clean)


def _inverse_diagonal(factor: Array) -> Array:
    """It overwrites the factor."""
    inverse_factor = _invert_triangle(factor)
    return np.einsum("ij,ij->j", inverse_factor, inverse_factor)


def _cholesky(matrix: Array, clean: bool) -> Array:
    factor, failed = lapack.dpotrf(matrix, lower=1, overwrite_a=1, clean=clean)
    if failed or not np.isfinite(factor[-1, -1]):
        raise np.linalg.LinAlgError(NOT_POSITIVE_DEFINITE)
    return factor


def _solve(factor: Array, targets: Array) -> tuple[Evidence, Array, Array, Array]:
    """The evidence, targets' C^-1 targets, C^-1 targets, and C^-1 residual."""
    whitened = lapack.dtrtrs(factor, targets, lower=1)[0]
    gram = whitened.T @ whitened
    weights = residual_weights(gram)
    residual = whitened @ weights
    log_determinant = 2 * np.log(factor.diagonal()).sum()
    evidence = Evidence.of_gaussian(len(factor), log_determinant, float(residual @ residual))
    solved = lapack.dtrtrs(factor, whitened, lower=1, trans=1)[0]
    return evidence, gram, solved, solved @ weights


def _invert_triangle(lower: Array) -> Array:
    """In place. On moderate sizes, halving is two or three times faster than OpenBLAS's trtri."""
    if not 72 < len(lower) <= 1500:
        return lapack.dtrtri(lower, lower=1, overwrite_c=1)[0]
    half = len(lower) // 2
    top = lower[:half, :half] = _invert_triangle(lower[:half, :half].copy(order="F"))
    bottom = lower[half:, half:] = _invert_triangle(lower[half:, half:].copy(order="F"))
    corner = blas.dtrmm(-1.0, top, lower[half:, :half], side=1, lower=1)
    lower[half:, :half] = blas.dtrmm(1.0, bottom, corner, lower=1, overwrite_b=1)
    return lower


def _average_information(products: Array, inverse: Array, solved: Array, gram: Array) -> Array:
    """(K_i a)' C^-1 (K_j a) / 2, less what the mean would absorb (Gilmour et al. 1995)."""
    absorbed = products @ solved[:, :-1]
    information = products @ blas.dsymm(1.0, inverse, products.T, lower=1)
    return 0.5 * (information - absorbed @ np.linalg.solve(gram[:-1, :-1], absorbed.T))
