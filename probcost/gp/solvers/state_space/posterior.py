"""The smoother's answers, for rows and new times in any order."""

from typing import TYPE_CHECKING

import numpy as np

from ...._data.checks import Array
from ...._util.threads import blas_threads
from ..base import Posterior
from ..parts import Part
from . import joint
from .chain import Chain, Timeline
from .ordering import Order, time_order, unsorted
from .smoother import Brackets, KalmanSmoother
from .terms import noise_floor

if TYPE_CHECKING:
    from .plan import StateSpacePlan

_DENSE_ROWS = 3000  # the most new times that are drawn by factorising their covariance
_NOISE_FREE = 4  # times the noise floor: up to here the fit counts as an interpolant
_ROUNDING_SHARE = 0.1  # of the fit's degrees of freedom; if rounding adds more, the fit warns
_ROUNDING_WARNING = (
    "The data can hardly tell some terms of the kernel apart, and with so many rows and so little "
    "noise, rounding error makes the fit too rough and its intervals too wide. Drop a term that is "
    "nearly constant or straight over the data, and let mean='constant' or 'linear' stand for it."
)


class StateSpacePosterior(Posterior):
    plan: "StateSpacePlan"

    def __init__(self, plan: "StateSpacePlan", chain: Chain) -> None:
        self.plan, self.kernel, self.chain = plan, chain.system.kernel, chain
        with blas_threads(1):
            self.smoother = KalmanSmoother(chain)
        self.evidence, self.gram = self.smoother.evidence, self.smoother.gram
        self.solved = unsorted(self.smoother.solved, plan.order)
        self.noise = unsorted(chain.noise, plan.order)
        if self._is_spoilt_by_rounding():
            self.warning = _ROUNDING_WARNING

    def predict(
        self, X: Array, variance: bool, part: Part | None = None
    ) -> tuple[Array, Array | None]:
        new, order = self._sorted(X)
        means, variances = self.smoother.predict(new, variance, part)
        return unsorted(means, order), None if variances is None else unsorted(variances, order)

    def predict_part(self, X: Array, part: Part) -> tuple[Array, Array | None]:
        return self.predict(X, True, part)

    def covariance(self, X: Array) -> Array:
        new, order = self._sorted(X)
        return unsorted(unsorted(joint.covariance(self.smoother, new), order).T, order)

    def draw(self, X: Array, count: int, rng: np.random.Generator) -> Array:
        # The covariance takes one pass over the rows; Matheron's rule takes one for each draw.
        if len(X) <= _DENSE_ROWS and len(X) ** 2 <= len(self.solved) * count:
            return super().draw(X, count, rng)
        new, order = self._sorted(X)
        with blas_threads(1):
            return unsorted(joint.draw(self.chain, new, count, rng), order)

    def gradients(self, X: Array, first: Array, second: Array) -> tuple[Array, Array]:
        (new, order), gradients = self._sorted(X), np.zeros((2, *X.shape))
        for column in self.kernel.read_columns():
            means, variances = np.zeros((len(X), len(first))), np.zeros(len(X))
            # At a row's own time a rough kernel has a kink, which gets the mean of its two slopes.
            for early in (False, True):
                for at in self.smoother.brackets(new, early):
                    of_means, of_variance = self._slopes(at, column)
                    means[at.places] += of_means / 2
                    variances[at.places] += of_variance / 2
            means, variances = unsorted(means, order), unsorted(variances, order)
            gradients[:, :, column] = means @ first, variances + (means * second).sum(axis=1)
        return gradients[0], gradients[1]

    def inverse_diagonal(self) -> Array:
        return unsorted(self.smoother.diagonal, self.plan.order)

    def extended(self, X: Array, targets: Array, noise: Array) -> Posterior:
        """Every row's smoothed state changes, so this is a new pass over all of them."""
        plan = self.plan
        X = np.vstack([unsorted(plan.timeline.X, plan.order), X])
        longer = plan.of(X, np.vstack([unsorted(plan.targets.T, plan.order), targets]), self.kernel)
        return longer.posterior(self.kernel, np.append(self.noise, noise))

    def _is_spoilt_by_rounding(self) -> bool:
        """Whether rounding adds many degrees of freedom. An interpolant has all of them anyway."""
        noise, X = self.chain.noise, self.plan.timeline.X
        freedom = np.sum(1 - noise * self.smoother.diagonal)
        if self.smoother.rounding <= _ROUNDING_SHARE * max(freedom, 1.0):
            return False
        floor = noise_floor(len(X)) * self.kernel.diagonal(X).max()
        return bool(noise.max() > _NOISE_FREE * floor)

    def _sorted(self, X: Array) -> tuple[Timeline, Order]:
        times = self.plan.axis.times(X)
        order = time_order(times)
        return Timeline(X[order], times[order]), order

    def _slopes(self, at: Brackets, column: int) -> tuple[Array, Array]:
        """The derivatives in one column of the means and of the variance.

        With W = -(F + F'), the smoothed mean x moves by F x + W r, and its covariance V by
        F V + V F' + W - W N P - P N W.
        """
        system = self.chain.system
        P, m, N, r = self.smoother.moments(at)
        F = system.dense(system.drift())[0] * (column == self.plan.axis.column)
        h = system.loadings(at.X).T[:, None]
        slope, rough = system.loading_slopes(at.X, column).T[:, None] + h @ F, -h @ (F + F.T)
        of_means = slope @ m + (slope @ P + rough) @ r
        p = P @ h.mT
        of_variance = 2 * slope @ p + rough @ h.mT - 2 * (slope @ P + rough) @ (N @ p)
        return of_means[:, 0], of_variance[:, 0, 0]
