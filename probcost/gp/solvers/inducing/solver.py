"""The solver's settings, and when its points are chosen again."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from ...._data.checks import Array, as_count, as_finite
from ...._util.memory import refuse_if_too_large
from ...._util.threads import blas_threads
from ....kernels import Kernel
from ..base import Choices, Evidence, Noise, Plan, Posterior, Solver, batch_rows
from ..workers import Shared, job_count
from .basis import Basis
from .bound import Bound, Rows, Sums
from .derivatives import hyperparameter_derivatives
from .greedy import FINE
from .placement import GROWTH, choose, most_points, move
from .posterior import InducingPosterior
from .smoothing import InducingSmoother

# Amounts of work in one evaluation, as rows x points^2:
_SPARE_WORK = 3e7  # spent on points even if fewer would do, since the search may need them
_CHEAP_WORK = 1e7  # up to here, a given number of points is optimised by default

_MATRICES, _MATRICES_PER_THREAD = 14, 6  # of points x points, alive at once
_WORTHWHILE = 0.0005  # of the trace term: what new points must gain, to be worth a new search
_NEGLIGIBLE_NATS = 1e-5  # what they must gain in any case


class Inducing(Solver):
    r"""The variational bound of Titsias (2009): O(n m^2) time and O(m^2 + n) memory for m points.

    It serves any kernel, and suits smooth functions of few columns. With :math:`D` the noise and
    :math:`Q = K_{xz} K_{zz}^{-1} K_{zx}`, the evidence is at least

    .. math:: \log N(y; m, Q + D) - \operatorname{tr}(D^{-1} (K - Q)) / 2.

    If the points miss too much of the posterior variance, the fit warns and `converged_` is False.

    Parameters
    ----------
    points : None, int or array of shape (m, d) or (m,), default None
        With None, as many rows as are needed are chosen by greedy variance: up to 2,000, and
        fewer beyond 62,500 rows, down to 1,000. A number chooses that many. An array gives the
        locations, which may repeat. Dates are days since 1970, and labels are numbered from 0 in
        the order in which they first appear.
    optimize : bool, optional
        Whether to move the points to raise the bound. By default they move only if a number is
        given, and n m^2 is at most 1e7.

    Examples
    --------
    >>> import numpy as np
    >>> import probcost as pc
    >>> x = np.linspace(0, 10, 2000)
    >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, 2000)
    >>> gp = pc.GPRegressor(pc.kernels.RBF(), solver=pc.solvers.Inducing(15)).fit(x, y)
    >>> gp.predict([1.57, 4.71]).round(1)
    array([ 1., -1.])
    """

    name = "inducing"
    evidence_is = "a lower bound"

    def __init__(self, points: Any = None, optimize: bool | None = None) -> None:
        self.points = points
        self.optimize = optimize

    def check(self, rows: int, kernel: Kernel) -> None:
        if not isinstance(self.optimize, bool | np.bool_ | None):
            raise ValueError(f"optimize must be None, True or False, not {self.optimize!r}.")
        given = self._given()
        count = self._counts(rows)[1] if given is None else len(given)
        doubles = (_MATRICES + _MATRICES_PER_THREAD * min(job_count(), rows / count)) * count**2
        advice = "Use fewer points, a smaller n_jobs, or solver='neighbors'."
        refuse_if_too_large(doubles, f"A fit with {count:,} inducing points", advice)

    @blas_threads(1)
    def prepare(self, X: Array, targets: Array, kernel: Kernel, noise: Array) -> Plan:
        rows, Z = Shared(Rows(X, targets)), self._given()
        if Z is None:
            Z = choose(rows, kernel, noise, *self._counts(len(X)))
        elif Z.shape[1] != X.shape[1]:
            raise ValueError(f"points has {Z.shape[1]} columns, but X has {X.shape[1]}.")
        return InducingPlan(self, rows, Z).with_moved_points(kernel, noise)

    def resumed(self, X: Array, targets: Array, kernel: Kernel, choices: Choices) -> Plan:
        return InducingPlan(self, Shared(Rows(X, targets)), choices["points"])

    def noise_floor(self, rows: int) -> float:
        # As for the exact solver, until the rounding of sums over the rows takes over.
        return max(1e-12 * rows**0.5, 1e-14 * rows)

    def _given(self) -> Array | None:
        """The locations, if `points` holds them."""
        if np.ndim(self.points) == 0:
            return None
        Z = as_finite(self.points, "points")
        if Z.ndim > 2 or not Z.size:
            raise ValueError(f"points must have shape (m,) or (m, columns), not {Z.shape}.")
        return Z.reshape(len(Z), -1)

    def _counts(self, rows: int) -> tuple[int, int]:
        """The fewest and the most points to choose."""
        if self.points is None:
            return min(rows, int((_SPARE_WORK / rows) ** 0.5) + 1), most_points(rows)
        count = min(rows, as_count(self.points, "points"))
        return count, count

    def _moves(self, rows: int, points: int) -> bool:
        if self.optimize is not None:
            return self.optimize
        is_count = self.points is not None and np.ndim(self.points) == 0
        return is_count and points < rows and rows * points**2 <= _CHEAP_WORK


@dataclass(frozen=True)
class InducingPlan(Plan):
    """Rows and points. Plans that differ only in their points share the rows.

    Threads come from chunks alone: those of BLAS would make the rounding depend on their number.
    """

    solver: Inducing
    rows: Shared[Rows]
    Z: Array

    @blas_threads(1)
    def evidence(self, kernel: Kernel, noise: Noise, order: int) -> Evidence:
        bound = self._bound(kernel, noise.variance)
        if order == 0:
            return bound.evidence
        return hyperparameter_derivatives(self.rows, bound, noise, order)

    @blas_threads(1)
    def posterior(self, kernel: Kernel, noise: Array) -> Posterior:
        return InducingPosterior(self, self._bound(kernel, noise), [len(noise)])

    @blas_threads(1)
    def replayed(self, kernel: Kernel, noise: Array, choices: Choices) -> Posterior:
        (X, targets), basis, batches = self.rows.value, Basis(kernel, self.Z), choices["batches"]
        each = (
            Sums.over(Shared(Rows(X[rows], targets[rows])), basis, noise[rows])
            for rows in batch_rows(batches, len(X))
        )
        return InducingPosterior(self, Bound(basis, noise, reduce(Sums.joined, each)), batches)

    @blas_threads(1)
    def smoother(self, kernel: Kernel) -> InducingSmoother:
        return InducingSmoother(self.rows, Basis(kernel, self.Z))

    def with_targets(self, targets: Array) -> Plan:
        return replace(self, rows=Shared(Rows(self.rows.value.X, targets)))

    @blas_threads(1)
    def refreshed(self, kernel: Kernel, noise: Array) -> Plan | None:
        if not (self._chooses or self._moves):
            return None
        bound = self._bound(kernel, noise)
        plan = self._rechosen(bound).with_moved_points(kernel, noise)
        if plan is self:
            return None
        gain = plan._bound(kernel, noise).evidence.value - bound.evidence.value
        is_worthwhile = gain > _NEGLIGIBLE_NATS + _WORTHWHILE * bound.sums.trace
        return plan if is_worthwhile or len(plan.Z) > len(self.Z) else None

    def with_moved_points(self, kernel: Kernel, noise: Array) -> "InducingPlan":
        """With the points optimised, if the settings ask for that."""
        return replace(self, Z=move(self.rows, kernel, noise, self.Z)) if self._moves else self

    @blas_threads(1)
    def extended(self, old: InducingPosterior, new: Rows, noise: Array) -> Posterior:
        """The posterior given further rows, with other points only if these no longer do."""
        rows = Rows(*map(np.vstack, zip(self.rows.value, new, strict=True)))
        plan = replace(self, rows=Shared(rows))
        sums = old.bound.sums.joined(Sums.over(Shared(new), old.basis, noise))
        bound = Bound(old.basis, np.append(old.noise, noise), sums)
        if (other := plan._rechosen(bound)) is plan:
            return InducingPosterior(plan, bound, [*old.batches, len(noise)])
        kernel, noise = bound.basis.kernel, bound.noise
        return other.with_moved_points(kernel, noise).posterior(kernel, noise)

    def _rechosen(self, bound: Bound) -> "InducingPlan":
        """With greedy points for this bound's hyperparameters, if they are needed and better."""
        if not self._chooses:
            return self
        kernel, noise = bound.basis.kernel, bound.noise
        least, most = self.solver._counts(len(noise))
        is_fine = bound.resolution.coarseness <= FINE
        if is_fine and self.solver.points is None and len(self.Z) >= least:
            return self
        if not is_fine:
            least = min(max(least, int(GROWTH * len(self.Z)) + 1), most)
        other = replace(self, Z=choose(self.rows, kernel, noise, least, most))
        if len(other.Z) > len(self.Z):
            return other
        return other if other._bound(kernel, noise).evidence.value > bound.evidence.value else self

    def _bound(self, kernel: Kernel, noise: Array) -> Bound:
        return Bound.of(self.rows, kernel, self.Z, noise)

    @property
    def _chooses(self) -> bool:
        return np.ndim(self.solver.points) == 0

    @property
    def _moves(self) -> bool:
        return self.solver._moves(len(self.rows.value.X), len(self.Z))
