"""One fitted output, and what the pictures ask of it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from .._data.checks import Array
from .._data.table import Schema
from ..gp.estimators.base import GPEstimator
from ..gp.inference.fit import Fit
from ..gp.model.likelihoods import GAUSSIAN
from ..gp.prediction.predictive import Predictive
from ..gp.prediction.query import Query


class Curve(NamedTuple):
    """Predictions along some rows, with their band if they have one."""

    name: str
    centre: Array
    band: tuple[Array, Array] | None = None


@dataclass(frozen=True)
class Subject:
    """`classes` is empty for a regressor."""

    fit: Fit
    name: str
    classes: tuple[str, ...]
    position: int  # among the outputs

    @classmethod
    def of(cls, gp: Any, output: Any) -> "Subject":
        if not isinstance(gp, GPEstimator):
            raise TypeError(f"gp must be a GPRegressor or a GPClassifier, not {type(gp).__name__}.")
        fits = gp._fitted()
        try:
            position = gp._outputs.position(output)
        except ValueError:
            raise ValueError(f"There is no output {output!r}, only {gp._outputs.names}.") from None
        classes = tuple(map(str, getattr(gp, "classes_", ())))
        return cls(fits[position], column_name(gp._outputs, position, "y"), classes, position)

    @property
    def quantity(self) -> str:
        """What the predictions measure."""
        if len(self.classes) == 2:
            return f"P({self.name} = {self.classes[1]})"
        return f"P({self.name})" if self.classes else self.name

    def means(self, X: Array) -> Array:
        """Of shape (rows, 1); with more than two classes, the probability of each."""
        if not self.classes:
            return Query(self.fit, X).mean()[:, None]
        return self._chances(Query(self.fit, X).marginals())

    def std(self, X: Array, latent: bool) -> Array:
        return np.sqrt(Query(self.fit, X, latent).moments()[1])

    def curves(self, X: Array, level: float, latent: bool) -> list[Curve]:
        if self.classes:
            return self._class_curves(X, level)
        predictive = Query(self.fit, X, latent).marginals()
        lower, upper = predictive.interval(level)
        if latent and not self.fit.likelihood.is_additive:  # such as rates, beside the counts
            response = self.fit.predictive_likelihood.response
            return [Curve("mean", self.means(X)[:, 0], (response(lower), response(upper)))]
        return [Curve("mean", predictive.moments()[0], (lower, upper))]

    def _class_curves(self, X: Array, level: float) -> list[Curve]:
        logits = Query(self.fit, X).marginals()
        chances = self._chances(logits)
        if len(self.classes) > 2:
            return list(map(Curve, self.classes, chances.T))
        means, variances = logits.means[0], logits.variances[0]
        log_odds = Predictive(GAUSSIAN, logits.weights, means, variances, 0 * means)
        lower, upper = expit(log_odds.interval(level))
        return [Curve("probability", chances[:, 0], (lower, upper))]

    def _chances(self, logits: Predictive) -> Array:
        chances = logits.probabilities()
        return chances[:, 1:] if len(self.classes) == 2 else chances


def column_name(schema: Schema, position: int, table: str) -> str:
    name = schema.names[position]
    if schema.is_named:
        return str(name)
    return table if len(schema.columns) == 1 else f"{table}[{name}]"


def some_of(rows: NDArray[np.intp], most: int) -> NDArray[np.intp]:
    """All the rows, or a random subset that is the same each time."""
    if len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
