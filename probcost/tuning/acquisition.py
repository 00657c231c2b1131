"""How promising a point is: its log expected improvement, plus its log chance of being allowed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._data.checks import Array
from ..gp.inference.process import Process
from ..gp.model.data import Data
from .history import History
from .improvement import log_chance, log_improvement
from .learner import Learner
from .prediction import predict_with_pullback
from .prior import Prior
from .space import Space

_LEAST_VARIANCE = 1e-12
_FIRMNESS = 0.25  # the share of its own doubt that the model of failures is allowed
_CAUTION = 0.3  # below one half, so that the edge of a failing region is neared from the safe side


class Term(NamedTuple):
    """log E[(threshold - f)+ ^ power]: the improvement for power 1, and its chance for power 0."""

    model: Process
    threshold: float
    power: int
    noise: float = _LEAST_VARIANCE
    doubt: float = 1.0  # scales the model's standard deviation

    def __call__(self, X: Array) -> Array:
        return self._of_moments(*self.model.predict(X))[0]

    def with_gradient(self, X: Array) -> tuple[Array, Array]:
        mean, variance, pull_back = predict_with_pullback(self.model, X)
        value, by_mean, by_variance = self._of_moments(mean, variance)
        return value, pull_back(by_mean, by_variance)

    def _of_moments(self, mean: Array, variance: Array) -> tuple[Array, Array, Array]:
        """The value, and its derivatives in the mean and in the variance."""
        variance = variance + self.noise
        std = self.doubt * np.sqrt(variance)
        z = (self.threshold - mean) / std
        value, slope = (log_improvement if self.power else log_chance)(z)
        by_variance = (self.power - slope * z) / (2 * variance)
        return value + self.power * np.log(std), -slope / std, by_variance


@dataclass(frozen=True)
class Acquisition:
    terms: list[Term]
    leaders: Array  # the best points so far, the very best first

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

    def acquisition(self, history: History, doubt: float = 1.0) -> Acquisition:
        X, running = self._space.filled(history.X), self._space.filled(history.running)
        terms = [self._constraint(name, X, column) for name, column in history.constraints.items()]
        if history.failed.any():
            terms.append(self._success(X, history.failed))
        if not history.feasible.any():
            order = np.argsort(-Acquisition(terms, X)(X), kind="stable")
            return Acquisition(terms, X[order])
        valued = ~history.failed
        model = self._model("objective", X[valued], history.values[valued])[0]
        # With noise the least value is too hopeful, so the model's own estimates rank the trials.
        leaders = X[history.feasible]
        means = model.predict(leaders, variance=False)[0]
        best = means.min()
        if len(running):  # what they are expected to achieve need not be achieved again
            allowed = Acquisition(terms, X)(running) > np.log(0.5)
            hopes = model.predict(running, variance=False)[0]
            best = np.where(allowed, hopes, best).min(initial=best)
        model = _believing(model, np.vstack([running, X[history.failed]]))
        terms.append(Term(model, best, 1, doubt=doubt))
        return Acquisition(terms, leaders[means.argsort(kind="stable")])

    def _constraint(self, name: str, X: Array, values: Array) -> Term:
        known = ~np.isnan(values)
        model, warped = self._model(f"constraint {name}", X[known], np.append(values[known], 0.0))
        return Term(model, warped[-1], 0)

    def _success(self, X: Array, failed: NDArray[np.bool_]) -> Term:
        """Failure is a quantity of 0 or 1. Its noise is the failures that no setting explains."""
        model, warped = self._model("failure", X, failed.astype(float), Prior.rough)
        threshold = warped.min() + _CAUTION * np.ptp(warped)
        # The objective's model never sees failures and may promise much there, so be firm.
        return Term(model, threshold, 0, float(model.posterior.noise[0]), doubt=_FIRMNESS)

    def _model(
        self, key: str, X: Array, values: Array, make_prior: Callable = Prior.smooth
    ) -> tuple[Process, Array]:
        if key not in self._learners:
            prior = make_prior(self._space.is_categorical)
            self._learners[key] = Learner(prior, prior.hyperprior.mean)
        learner = self._learners[key] = self._learners[key].updated(X, values)
        return learner.model(X, values)


def _believing(model: Process, X: Array) -> Process:
    """The model as if it had seen its own predictions at X, which leaves nothing to learn there."""
    if not len(X):
        return model
    believed = Data.of(model.mean, X, model.predict(X, variance=False)[0])
    noise = np.full(len(X), model.posterior.noise[0])
    return Process(model.mean, model.posterior.extended(X, believed.targets, noise))
