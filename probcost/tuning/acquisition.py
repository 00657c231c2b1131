"""The acquisition function: log expected improvement, plus the log chance of being feasible.

This is constrained expected improvement (Gardner et al. 2014), in which failing is one more
constraint, with a model of its own. With several objectives, what improves is their hypervolume.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._data.checks import Array
from ..gp.inference.process import Process
from ..gp.model.data import Data
from .history import History
from .hypervolume import HypervolumeGain, is_on_front
from .improvement import log_chance, log_improvement
from .learner import Learner, Warped
from .prediction import LEAST_VARIANCE, predict_with_pullback
from .prior import Prior
from .space import Space

# The objective's model never sees where trials fail, and so expects great improvements there. The
# std of the model of failures is scaled by this, or its own uncertainty would let those win.
_FAILURE_STD_SCALE = 0.25
_FAILURE_THRESHOLD = 0.3  # below one half, so that a failing region is neared from the safe side


class Term(NamedTuple):
    """log E[(threshold - f)+ ^ power]: the improvement for power 1, and its chance for power 0."""

    model: Process
    threshold: float
    power: int
    noise: float = LEAST_VARIANCE
    std_scale: float = 1.0  # multiplies the model's std; below 1, it favours exploitation

    def __call__(self, X: Array) -> Array:
        return self._of_moments(*self.model.predict(X))[0]

    def with_gradient(self, X: Array) -> tuple[Array, Array]:
        mean, variance, pull_back = predict_with_pullback(self.model, X)
        value, by_mean, by_variance = self._of_moments(mean, variance)
        return value, pull_back(by_mean, by_variance)

    def _of_moments(self, mean: Array, variance: Array) -> tuple[Array, Array, Array]:
        """The value, and its derivatives in the mean and in the variance."""
        variance = variance + self.noise
        std = self.std_scale * np.sqrt(variance)
        z = (self.threshold - mean) / std
        value, slope = (log_improvement if self.power else log_chance)(z)
        by_variance = (self.power - slope * z) / (2 * variance)
        return value + self.power * np.log(std), -slope / std, by_variance


@dataclass(frozen=True)
class Acquisition:
    terms: list[Term | HypervolumeGain]
    incumbents: Array  # the best point so far, or those of the Pareto front

    def __call__(self, X: Array) -> Array:
        return np.sum([term(X) for term in self.terms], axis=0)

    def with_gradient(self, X: Array) -> tuple[Array, Array]:
        values, gradients = zip(*(term.with_gradient(X) for term in self.terms), strict=True)
        return np.sum(values, axis=0), np.sum(gradients, axis=0)


class Modeller:
    """Turns histories into acquisitions. It remembers hyperparameters from one to the next."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._learners: dict[str, Learner] = {}

    def acquisition(self, history: History, std_scale: float = 1.0) -> Acquisition:
        X, running = self._space.filled(history.X), self._space.filled(history.running)
        terms: list = [self._constraint(name, X, c) for name, c in history.constraints.items()]
        if history.failed.any():
            terms.append(self._success(X, history.failed))
        if not history.feasible.any():
            return Acquisition(terms, X[[Acquisition(terms, X)(X).argmax()]])
        valued = ~history.failed
        columns = enumerate(history.values[valued].T)
        fits = [self._model(f"objective {j}", X[valued], column) for j, column in columns]
        models, warps = zip(*fits, strict=True)
        # What running trials are expected to achieve need not be achieved again.
        allowed = Acquisition(terms, X)(running) > np.log(0.5) if terms and len(running) else ...
        reached = np.vstack([feasible := X[history.feasible], running[allowed]])
        # With noise the least values are partly luck, so the models' means rank the trials.
        means = np.transpose([model.predict(reached, variance=False)[0] for model in models])
        unknown = np.vstack([running, X[history.failed]])
        believers = [_kriging_believer(model, unknown) for model in models]
        if len(models) == 1:
            terms.append(Term(believers[0], means.min(), 1, std_scale=std_scale))
        else:
            front = means[is_on_front(means)]
            terms.append(HypervolumeGain.over(front, believers, warps, std_scale))
        return Acquisition(terms, feasible[is_on_front(means[: len(feasible)])])

    def _constraint(self, name: str, X: Array, values: Array) -> Term:
        known = ~np.isnan(values)
        model, warped = self._model(f"constraint {name}", X[known], np.append(values[known], 0.0))
        return Term(model, warped.values[-1], 0)

    def _success(self, X: Array, failed: NDArray[np.bool_]) -> Term:
        """Failure is a quantity of 0 or 1. Its noise is the failures that no setting explains."""
        model, warped = self._model("failure", X, failed.astype(float), Prior.rough)
        threshold = warped.values.min() + _FAILURE_THRESHOLD * np.ptp(warped.values)
        return Term(model, threshold, 0, float(model.posterior.noise[0]), _FAILURE_STD_SCALE)

    def _model(
        self, key: str, X: Array, values: Array, make_prior: Callable = Prior.smooth
    ) -> tuple[Process, Warped]:
        if key not in self._learners:
            self._learners[key] = Learner.untrained(make_prior(self._space.is_categorical))
        learner = self._learners[key] = self._learners[key].updated(X, values)
        return learner.model(X, values)


def _kriging_believer(model: Process, X: Array) -> Process:
    """The model as if it had seen its own means at X (Ginsbourger, Le Riche and Carraro 2010).

    That leaves nothing to learn at X, so new trials go elsewhere.
    """
    if not len(X):
        return model
    believed = Data.of(model.mean, X, model.predict(X, variance=False)[0])
    noise = np.full(len(X), model.posterior.noise.min())
    return Process(model.mean, model.posterior.extended(X, believed.targets, noise))
