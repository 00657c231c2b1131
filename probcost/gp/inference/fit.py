"""All that is known of one fitted output."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._data.checks import Array
from ...kernels import Kernel
from ..model.likelihoods import Likelihood
from ..model.means import Mean
from .objective import Conditioned, Data, Hyperparameters, Objective
from .process import Model

_KEPT_NUMBERS = 3e7  # the members of an average stay in memory while their factors are this small


class Average(NamedTuple):
    """Values of the log hyperparameters that stand for their posterior."""

    thetas: Array  # (members, len(theta))
    weights: Array  # (members,), which sum to 1


@dataclass(frozen=True)
class Fit:
    """The posterior at the fitted hyperparameters, and how it came about. It never changes."""

    template: Kernel  # as the user gave it or the search found it, completed for the table
    stands_for: NDArray[np.intp]  # for each of the user's rows, its row in `data`
    reason: str  # why that solver
    notes: tuple[str, ...]  # for the summary
    doubt: str  # why it cannot be trusted, if it cannot
    objective: Objective  # about the fitted hyperparameters
    models: tuple[Model, ...]  # of the latent function; the softmax has one for each class
    evidence: float
    average: Average | None = None

    @property
    def likelihood(self) -> Likelihood:
        return self.data.likelihood

    @property
    def hyperparameters(self) -> Hyperparameters:
        return self.objective.template

    @property
    def data(self) -> Data:
        return self.objective.data

    @property
    def mean(self) -> Mean:
        return self.models[0].mean

    @property
    def fitted_mean(self) -> object:
        means = [model.fitted_mean for model in self.models]
        return means[0] if len(means) == 1 or callable(means[0]) else np.array(means)

    @property
    def y(self) -> Array:
        """The observation in each row of `data`; for classes, its code."""
        return self.data.observed(self.mean.offset(self.data.X))

    @property
    def kernel(self) -> Kernel:
        """The template with the fitted values filled in."""
        fitted = iter(self.hyperparameters.kernel.leaves())
        return self.template.map(lambda leaf: next(fitted).unbound(leaf))

    @cached_property
    def observer(self) -> Any:
        return self.data.observer()

    @cached_property
    def jitter(self) -> Array:
        return self.hyperparameters.jitter(self.data, self.objective.solver)

    def left_out(self) -> tuple[Array, Array, Array]:
        """Each function's mean and variance at each row of `data`, given the others; and the noise.

        All have shape (functions, rows). A site stands in for its row, as in a cavity distribution.
        """
        means, totals = map(np.array, zip(*(m.leave_one_out() for m in self.models), strict=True))
        own = self.hyperparameters.row_noise(self.data, self.objective.solver).variance
        solved = [own if m.data is self.data else m.data.y_var for m in self.models]
        return means, np.maximum(totals - solved, 0.0), np.broadcast_to(own, means.shape)

    def at(self, theta: Array) -> "Fit":
        """The posterior at other hyperparameters."""
        conditioned = self.objective.nearby(theta, self.models[0].posterior)
        return replace(self, average=None, **parts(self.mean, conditioned))

    @property
    def weights(self) -> Array:
        """Of the `members`."""
        return np.ones(1) if self.average is None else self.average.weights

    def members(self) -> Iterator["Fit"]:
        """The fits that predictions mix. Large ones are made one at a time, and not kept."""
        if self.average is None:
            return iter([self])
        size = len(self.weights) * len(self.models) * len(self.data.X) ** 2
        return iter(self._members) if size <= _KEPT_NUMBERS else map(self.at, self.average.thetas)

    @cached_property
    def _members(self) -> list["Fit"]:
        return [self.at(theta) for theta in self.average.thetas] if self.average else []


def parts(mean: Mean, conditioned: Conditioned) -> dict:
    """The fields of a `Fit` that depend on the hyperparameters."""
    objective, posteriors, evidence = conditioned
    models = (Model(mean, objective.template, data, objective.solver, p) for data, p in posteriors)
    return {"objective": objective, "models": tuple(models), "evidence": evidence}
