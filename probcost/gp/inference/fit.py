"""All that is known of one fitted output."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..._data.checks import Array
from ...kernels import Kernel
from ..model.data import Data
from ..model.likelihoods import Likelihood
from ..model.means import Mean
from ..model.parameters import Hyperparameters
from .objective import Conditioned, Objective
from .process import Process

_KEPT_NUMBERS = 3e7  # the members of an ensemble stay in memory while their factors are this small


class Ensemble(NamedTuple):
    """The values of theta that predictions mix. A plain fit has one, its own."""

    thetas: Array  # (members, len(theta))
    weights: Array  # (members,), which sum to 1

    @classmethod
    def single(cls, theta: Array) -> Self:
        return cls(theta[None], np.ones(1))


@dataclass(frozen=True)
class Member:
    """The posterior at one value of the hyperparameters."""

    objective: Objective
    processes: tuple[Process, ...]  # the latent functions; the softmax has one for each class
    evidence: float

    @classmethod
    def of(cls, mean: Mean, conditioned: Conditioned) -> Self:
        objective, posteriors, evidence = conditioned
        return cls(objective, tuple(Process(mean, each) for each in posteriors), evidence)

    @property
    def hyperparameters(self) -> Hyperparameters:
        return self.objective.hyperparameters

    def at(self, theta: Array) -> "Member":
        if np.array_equal(theta, self.hyperparameters.theta):
            return self
        first = self.processes[0]
        return Member.of(first.mean, self.objective.nearby(theta, first.posterior))

    def extended(self, new: Data) -> "Member":
        first = self.processes[0]
        return Member.of(first.mean, self.objective.extended(new, first.posterior))

    def left_out(self) -> tuple[Array, Array, Array]:
        """Each function's mean and variance at each training row, given the others; and the noise.

        The first two have shape (functions, rows). With sites they are the cavity distribution's.
        """
        objective, data = self.objective, self.objective.data
        errors, variances = np.swapaxes([each.left_out() for each in self.processes], 0, 1)
        noise = self.hyperparameters.row_noise(data, objective.solver).variance
        return data.offset + objective.residuals() - errors, variances, noise


@dataclass(frozen=True)
class Fit:
    """A fitted model, and how it came about. It never changes."""

    optimum: Member
    ensemble: Ensemble
    template: Kernel  # as the user gave it or the search found it, completed for the table
    places: NDArray[np.intp]  # for each of the user's rows, its row in `data`
    reason: str  # why that solver
    notes: tuple[str, ...] = ()  # for the summary
    warning: str = ""  # why it cannot be trusted, if it cannot

    @property
    def objective(self) -> Objective:
        return self.optimum.objective

    @property
    def hyperparameters(self) -> Hyperparameters:
        return self.objective.hyperparameters

    @property
    def data(self) -> Data:
        return self.objective.data

    @property
    def likelihood(self) -> Likelihood:
        return self.data.likelihood

    @property
    def mean(self) -> Mean:
        return self.optimum.processes[0].mean

    @property
    def fitted_mean(self) -> object:
        means = [process.fitted_mean for process in self.optimum.processes]
        return means[0] if len(means) == 1 or callable(means[0]) else np.array(means)

    @property
    def kernel(self) -> Kernel:
        """The template with the fitted values filled in."""
        fitted = iter(self.hyperparameters.kernel.leaves())
        return self.template.map(lambda leaf: next(fitted).unbound(leaf))

    @cached_property
    def predictive_likelihood(self) -> Any:
        return self.likelihood.having_seen(self.data.y)

    @cached_property
    def jitter(self) -> Array:
        return self.hyperparameters.jitter(self.data, self.objective.solver)

    def noting(self, *notes: str) -> "Fit":
        return replace(self, notes=(*self.notes, *notes))

    def members(self) -> Iterator[Member]:
        """Those of the ensemble. Many large ones are made one at a time, and not kept."""
        thetas = self.ensemble.thetas
        size = (len(thetas) - 1) * len(self.optimum.processes) * len(self.data) ** 2
        return iter(self._members) if size <= _KEPT_NUMBERS else map(self.optimum.at, thetas)

    @cached_property
    def _members(self) -> list[Member]:
        return [self.optimum.at(theta) for theta in self.ensemble.thetas]
