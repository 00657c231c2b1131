"""A Gaussian process for one quantity of a study, retuned a little as trials come in.

Values go through a Box-Cox power, and their noise may grow with their rank, as it does with a
value's distance from the mean in the robust conjugate GP of Altamirano, Briol and Knoblauch (2024).
So a run that failed to train says little about its neighbours, if those contradict it.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from .._data.checks import Array
from .._numerics.trust_region import Climb
from .._util.threads import blas_threads
from ..gp.inference.objective import Objective
from ..gp.inference.process import Process
from ..gp.model.data import Data
from ..gp.model.means import Trend
from ..gp.model.transform import Transform
from ..gp.solvers import Exact
from .prior import Prior

_SOLVER = Exact()
_GROWTH = 1.05  # retune once the rows have grown by this factor
_TOLERANCE = 0.02  # nats
_STEPS, _FIRST_STEPS = 3, 15
_POWERS = np.linspace(-2, 1, 7)  # below 0, even the wildest value ends up a bounded way off
# Values are rounded to this many sds, so that scaling or shifting the objective changes no trial.
_GRAIN = 2.0**-20


class Warped(NamedTuple):
    values: Array  # with mean 0 and, unless they are all equal, variance 1
    log_slopes: Array  # of the map, at each value


def warp(values: Array, *powers: float) -> list[Warped]:
    """The values under each of some powers, standardised."""
    gaps = values / 2 - values.min() / 2  # halves cannot overflow
    if not gaps.any():
        return [Warped(gaps, gaps)] * len(powers)
    gaps /= gaps.max()
    family, results = Transform.to_learn(gaps), []
    for power in powers:
        transform = replace(family, power=power)
        z = transform(gaps)
        z /= (size := np.ptp(z))  # or its squares could underflow
        standard = np.round((z - z.mean()) / (spread := z.std()) / _GRAIN) * _GRAIN
        results.append(Warped(standard, transform.log_slope(gaps) - np.log(size * spread)))
    return results


@dataclass(frozen=True)
class Learner:
    """The hyperparameters and power that suited the first `rows` rows."""

    prior: Prior
    theta: Array
    power: float = 1.0
    rows: int = 0

    @classmethod
    def untrained(cls, prior: Prior) -> Self:
        return cls(prior, prior.hyperprior.mean)

    def updated(self, X: Array, values: Array) -> Self:
        """`values` may end with a threshold, which has no row but is warped with the rest."""
        if (
            self.rows / _GROWTH < len(X) < _GROWTH * self.rows
            or (values[: len(X)] == values[0]).all()
        ):
            return self
        if len(X) > 2 * self.rows:  # too much is new for a few steps to catch up with
            return self._tuned(X, values, _FIRST_STEPS)._tuned(X, values, _FIRST_STEPS)
        return self._tuned(X, values, _STEPS)

    def model(self, X: Array, values: Array) -> tuple[Process, Warped]:
        """The model of the warped values, and those values."""
        (warped,) = warp(values, self.power)
        objective = self.objective(X, warped.values)
        point, data = objective.hyperparameters, objective.data
        noise = point.row_noise(data, _SOLVER).variance
        plan = _SOLVER.prepare(X, data.targets, point.kernel, noise)
        return Process(_constant_mean(X), plan.posterior(point.kernel, noise)), warped

    def objective(self, X: Array, warped: Array) -> Objective:
        """Its rows have one more column, the normal score of their value, for the noise to read."""
        y = warped[: len(X)]
        X = np.column_stack([X, _normal_scores(y)])
        data = Data.of(_constant_mean(X), X, y)
        return Objective.prepare(self.prior.template.at(self.theta), data, _SOLVER)

    def _tuned(self, X: Array, values: Array, steps: int) -> Self:
        """The best power, then some steps of the hyperparameters."""
        warps = warp(values, *_POWERS)
        best = _evidences(self.model(X, values)[0].posterior, warps).argmax()
        objective = self.objective(X, warps[best].values)
        climb = Climb(partial(self.prior.log_posterior, objective), self.theta, self.prior.bounds)
        theta = climb.run(_TOLERANCE, steps=steps).here.theta
        return replace(self, theta=theta, power=_POWERS[best], rows=len(X))


def fit_once(is_categorical: NDArray[np.bool_], X: Array, values: Array) -> tuple[Process, Warped]:
    """The model that the sampler would make of an objective, from scratch."""
    with blas_threads(1):
        return Learner.untrained(Prior.smooth(is_categorical)).updated(X, values).model(X, values)


def _evidences(posterior: Any, warps: list[Warped]) -> Array:
    """The log density of the values under each warp, with the mean and variance at their best."""
    rows = len(posterior.X)
    Z, log_slopes = (np.array(part)[:, :rows] for part in zip(*warps, strict=True))
    misfits = np.vecdot(Z, posterior.solve(Z.T).T)
    misfits -= (Z @ posterior.solved[:, 0]) ** 2 / posterior.gram[0, 0]
    # The least value sits at the warp's steepest by construction, so its slope is no evidence.
    jacobians = log_slopes.sum(axis=1) - log_slopes.max(axis=1)
    return jacobians - (rows - 1) / 2 * np.log(np.maximum(misfits, 1e-300))


def _normal_scores(y: Array) -> Array:
    """Ties share their mean rank. SciPy's `rankdata` would take as long as the whole solve."""
    ordered = np.sort(y)
    return ndtri((ordered.searchsorted(y) + ordered.searchsorted(y, "right")) / (2 * len(y)))


def _constant_mean(X: Array) -> Trend:
    return Trend(np.zeros(X.shape[1]), np.zeros((X.shape[1], 0)), np.zeros(1), has_slopes=False)
