"""A Gaussian process for one quantity of a study, retuned a little as trials come in."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._data.checks import Array
from .._numerics.trust_region import Climb
from ..gp.inference.objective import Objective
from ..gp.inference.process import Process
from ..gp.model.data import Data
from ..gp.model.means import Trend
from ..gp.solvers import Exact
from .prior import Prior
from .warping import RUNGS, warp

_SOLVER = Exact()
_GROWTH = 1.05  # retune once the rows have grown by this factor
_TOLERANCE = 0.02  # nats
_STEPS, _FIRST_STEPS = 3, 15


@dataclass(frozen=True)
class Learner:
    """The hyperparameters and warp that suited the first `rows` rows."""

    prior: Prior
    theta: Array
    rung: int = RUNGS - 1
    rows: int = 0

    def updated(self, X: Array, values: Array) -> "Learner":
        """`values` may end with a threshold, which has no row but is warped with the rest."""
        if (
            self.rows / _GROWTH < len(X) < _GROWTH * self.rows
            or (values[: len(X)] == values[0]).all()
        ):
            return self
        if len(X) > 2 * self.rows:  # too much is new for a few steps to catch up with
            return self._tuned(X, values, _FIRST_STEPS, RUNGS)._tuned(
                X, values, _FIRST_STEPS, RUNGS
            )
        return self._tuned(X, values, _STEPS, reach=1)

    def model(self, X: Array, values: Array) -> tuple[Process, Array]:
        """The model of the warped values, and those values."""
        warped = warp(values, self.rung).values
        (posterior,) = self.objective(X, warped).conditioned().posteriors
        return Process(_constant_mean(X), posterior), warped

    def objective(self, X: Array, warped: Array) -> Objective:
        data = Data.of(_constant_mean(X), X, warped[: len(X)])
        return Objective.prepare(self.prior.template.at(self.theta), data, _SOLVER)

    def _tuned(self, X: Array, values: Array, steps: int, reach: int) -> "Learner":
        """The best warp within `reach` rungs, then some steps of the hyperparameters."""
        rungs = range(max(self.rung - reach, 0), min(self.rung + reach + 1, RUNGS))
        rung = max(rungs, key=lambda rung: self._evidence_for(rung, X, values))
        objective = self.objective(X, warp(values, rung).values)
        climb = Climb(partial(self.prior.log_posterior, objective), self.theta, self.prior.bounds)
        return replace(
            self, theta=climb.run(_TOLERANCE, steps=steps).here.theta, rung=rung, rows=len(X)
        )

    def _evidence_for(self, rung: int, X: Array, values: Array) -> float:
        """The log density of the values under a warp, with the overall variance at its best."""
        warped = warp(values, rung)
        misfit = self.objective(X, warped.values)(self.theta).misfit
        # The least value sits at the warp's steepest by construction, so its slope is no evidence.
        slopes = warped.log_slopes[: len(X)]
        return slopes.sum() - slopes.max() - (len(X) - 1) / 2 * np.log(misfit + 1e-300)


def _constant_mean(X: Array) -> Trend:
    return Trend(np.zeros(X.shape[1]), np.zeros((X.shape[1], 0)), np.zeros(1), has_slopes=False)
