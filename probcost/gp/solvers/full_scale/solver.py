"""The solver's settings, and how it lays out the rows."""

from dataclasses import dataclass, replace

import numpy as np

from ...._data.checks import Array, as_count
from ...._util.memory import refuse_if_too_large
from ...._util.threads import blas_threads
from ....kernels import Kernel
from ..base import (
    Choices,
    Evidence,
    Marginals,
    Noise,
    Plan,
    Posterior,
    Smoother,
    Solver,
    residual_weights,
)
from ..inducing.greedy import Indices
from ..neighbors.nearness import Embedding
from ..neighbors.predictor import Predictor
from ..workers import Shared
from .derivatives import with_derivatives
from .kriging import FullScaleKriging
from .posterior import FullScalePosterior
from .system import Layout, Prior, System
from .terms import Terms

_POINTS = (128, 384, 1024)  # the last only for predictions; the cost grows as their square
_BLOCK = 128  # rows; smaller blocks would save no time
_SPARE_PAIRS = 10**6  # rows times the block; few rows can afford blocks this large
_KEPT_NUMBERS = 10**8  # at most, in the points' features and in the blocks, to keep under 4 GB
_FEWEST = 32  # points, and rows in a block, however many rows there are


class FullScale(Solver):
    r"""The full-scale approximation: O(n) time and memory, for any kernel and any likelihood.

    Inducing points carry the long range of the kernel, and what they miss is kept within blocks of
    nearby rows (Snelson and Ghahramani 2007; Sang, Jun and Huang 2011). With :math:`D` the noise
    and :math:`Q = K_{xz} K_{zz}^{-1} K_{zx}`, the evidence is that of the covariance

    .. math:: Q + \operatorname{blockdiag}(K - Q) + D.

    Terms of a sum that are `Linear`, `MainEffects` or `LabelEffects` need neither: they are solved
    for as the random effects of a mixed model, however many labels there are. A prediction uses the
    points, the effects and its own nearest rows.

    Parameters
    ----------
    points : int, optional
        By default 128 for the evidence, or up to 384 if many columns matter; and for predictions up
        to 1,024, while left-out rows gain.
    block : int, optional
        The most rows in a block. By default 128, and more for tables of under 8,000 rows.

    Examples
    --------
    >>> import numpy as np
    >>> import probcost as pc
    >>> X = np.random.default_rng(0).random((300, 2))
    >>> solver = pc.solvers.FullScale(points=20, block=50)
    >>> gp = pc.GPRegressor(solver=solver).fit(X, np.sin(6 * X[:, 0]) * X[:, 1])
    >>> gp.predict([[0.26, 0.5]]).round(2)
    array([0.5])
    """

    name = "full_scale"
    evidence_is = "an approximation"

    def __init__(self, points: int | None = None, block: int | None = None) -> None:
        self.points = points
        self.block = block

    def check(self, rows: int, kernel: Kernel) -> None:
        points, block = self.point_counts(rows)[-1], self.block_rows(rows)
        features = points + Terms(kernel).curve_count
        doubles = rows * (features + 2 * block) + 20 * (features + block) ** 2
        what = f"A fit to {rows:,} rows with {points:,} inducing points and blocks of {block:,}"
        refuse_if_too_large(doubles, what, "Use fewer points, smaller blocks or fewer columns.")

    def prepare(self, X: Array, targets: Array, kernel: Kernel, noise: Array) -> Plan:
        return FullScalePlan.of(self, X, targets, kernel)

    def resumed(self, X: Array, targets: Array, kernel: Kernel, choices: Choices) -> Plan:
        return FullScalePlan.of(
            self, X, targets, kernel.with_values(np.array(choices["chosen_at"]))
        )

    def point_counts(self, rows: int) -> list[int]:
        """The numbers of points that may be tried, from the fewest."""
        if self.points is not None:
            return [min(rows, as_count(self.points, "points"))]
        most = min(rows, max(_KEPT_NUMBERS // rows, _FEWEST))
        return sorted({min(points, most) for points in _POINTS})

    def evidence_points(self, coordinates: Array, columns: int) -> int:
        """Enough for the interactions of all pairs of the columns that matter.

        With fewer, the evidence would gain by switching columns off until the points suffice.
        """
        variances = coordinates.var(axis=0)
        effective = float(variances.sum() ** 2 / (variances @ variances or 1.0))
        dimensions = min(effective, columns)  # a column of labels has several coordinates
        counts = self.point_counts(len(coordinates))[:2]
        return int(np.clip(round(dimensions**2), counts[0], counts[-1]))

    def block_rows(self, rows: int) -> int:
        if self.block is not None:
            return min(rows, as_count(self.block, "block"))
        most = max(_KEPT_NUMBERS // (2 * rows), _FEWEST)
        return min(rows, most, max(_BLOCK, _SPARE_PAIRS // rows))

    def noise_floor(self, rows: int) -> float:
        # As for the exact solver, until the rounding of sums over the rows takes over.
        return max(1e-12 * rows**0.5, 1e-14 * rows)


@dataclass(frozen=True)
class FullScalePlan(Plan):
    """Threads come from tasks alone: those of BLAS would make rounding depend on their number."""

    solver: FullScale
    layout: Shared[Layout]
    points: Array
    targets: Array
    kernel: Kernel  # that it was laid out for

    @classmethod
    def of(
        cls, solver: FullScale, X: Array, targets: Array, kernel: Kernel, points: int = 0
    ) -> "FullScalePlan":
        terms = Terms(kernel)
        coordinates = Embedding.of(terms.rest, X)(X)
        points = points or solver.evidence_points(coordinates, X.shape[1])
        layout = Layout(X, _cells(coordinates, -(-len(X) // solver.block_rows(len(X)))), terms)
        return cls(solver, Shared(layout), X[_central_rows(coordinates, points)], targets, kernel)

    @property
    def X(self) -> Array:
        return self.layout.value.X

    @blas_threads(1)
    def evidence(self, kernel: Kernel, noise: Noise, order: int) -> Evidence:
        if order == 0:
            return self.value(kernel, noise.variance)
        return with_derivatives(self._system(kernel, noise.variance), self.targets, noise, order)

    def value(self, kernel: Kernel, noise: Array) -> Evidence:
        system = self._system(kernel, noise)
        return system.evidence(system.solve(self.targets))

    @blas_threads(1)
    def posterior(self, kernel: Kernel, noise: Array) -> Posterior:
        return FullScalePosterior.refined(self, kernel, noise)

    @blas_threads(1)
    def replayed(self, kernel: Kernel, noise: Array, choices: Choices) -> Posterior:
        predictor = self.predictor(kernel, noise, choices["points"])
        evidence = Evidence(choices["evidence"], choices["misfit"])
        chosen = choices["prediction_neighbors"], choices["narrowing"]
        return FullScalePosterior(self, evidence, predictor, *chosen)

    def with_targets(self, targets: Array) -> Plan:
        return replace(self, targets=targets)

    @blas_threads(1)
    def smoother(self, kernel: Kernel) -> Smoother:
        prior = Shared(Prior(self.layout, self.points, kernel))

        @blas_threads(1)
        def smooth(targets: Array, noise: Array) -> Marginals:
            system = System(prior, noise)
            solution = system.solve(targets)
            alpha = solution.solved @ residual_weights(solution.gram)
            return Marginals.of(system.evidence(solution), noise, alpha, system.inverse_diagonal())

        return smooth

    def _system(self, kernel: Kernel, noise: Array) -> System:
        return System(Shared(Prior(self.layout, self.points, kernel)), noise)

    def predictor(self, kernel: Kernel, noise: Array, points: int) -> Predictor:
        """With so many points, and with the rows laid out for this kernel."""
        system = self.of(self.solver, self.X, self.targets, kernel, points)._system(kernel, noise)
        return Predictor(FullScaleKriging(system, self.targets, kernel, points), self.targets)


def _cells(coordinates: Array, count: int) -> list[Indices]:
    """So many equal groups of nearby rows: each group is halved along its widest coordinate."""

    def halved(rows: Indices, count: int) -> list[Indices]:
        if count == 1:
            return [rows]
        own, first = coordinates[rows], count // 2
        # Rounding settles ties between columns in the same way whatever the units.
        rows = rows[np.argsort(own[:, own.var(axis=0).astype(np.float32).argmax()], kind="stable")]
        cut = len(rows) * first // count
        return halved(rows[:cut], first) + halved(rows[cut:], count - first)

    return halved(np.arange(len(coordinates)), count)


def _central_rows(coordinates: Array, count: int) -> list[int]:
    """The middle row of each of so many cells. Greedy points would go to the outliers."""

    def middle(rows: Indices) -> int:
        offsets = coordinates[rows] - coordinates[rows].mean(axis=0)
        return rows[np.vecdot(offsets, offsets).astype(np.float32).argmin()]

    return [middle(rows) for rows in _cells(coordinates, count)]
