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
from ..model.hyperprior import WEAK, Preset, tuning_preset
from ..model.inputs import InputTransform
from ..model.likelihoods import GAUSSIAN, Likelihood
from ..model.likelihoods.warped import GAUSSIAN_TAILS, Tails, Warped
from ..model.means import Mean
from ..model.parameters import Hyperparameters
from ..model.space import Space
from ..model.transform import Transform
from ..solvers.exact import exactly
from .linearisation import Linearisation
from .objective import Conditioned, Objective
from .process import Process

_KEPT_NUMBERS = 3e7  # the members of an ensemble stay in memory while their factors are this small


class Ensemble(NamedTuple):
    """The values of theta that predictions mix. A plain fit has one, its own."""

    thetas: Array  # (members, len(theta))
    weights: Array  # (members,), which sum to 1
    root: Array | None = None  # of the covariance of a Gaussian about each, which is linearised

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
        if np.allclose(theta, self.hyperparameters.theta, rtol=0, atol=1e-12):
            return self
        first = self.processes[0]
        return Member.of(first.mean, self.objective.nearby(theta, first.posterior))

    def linearised(self, root: Array | None) -> "Member":
        if root is None:
            return self
        objective, processes = self.objective, []
        noises = objective.solver_noises(self.hyperparameters)
        for process, y, noise in zip(self.processes, objective.residuals(), noises, strict=True):
            exact = exactly(process.posterior, objective.data.X, objective.data.targets_for(y))
            linearisation = Linearisation(exact, process.mean, noise, root)
            processes.append(replace(process, linearisation=linearisation))
        return replace(self, processes=tuple(processes))

    def extended(self, new: Data) -> "Member":
        first = self.processes[0]
        return Member.of(first.mean, self.objective.extended(new, first.posterior))

    def left_out(self, rows: Any = slice(None)) -> tuple[Array, Array, Array]:
        """Each function's mean and variance at each training row, given the others; and the noise.

        The first two have shape (functions, rows). With sites they are the cavity distribution's.
        """
        objective, data = self.objective, self.objective.data
        errors, variances = np.swapaxes([each.left_out(rows) for each in self.processes], 0, 1)
        ordinary = replace(data, inflation=np.ones(len(data)))  # none is yet known for an outlier
        noise = self.hyperparameters.row_noise(ordinary, objective.solver).variance
        return (data.offset + objective.residuals())[:, rows] - errors, variances, noise[rows]


@dataclass(frozen=True)
class Fit:
    """A fitted model, and how it came about. It never changes."""

    optimum: Member
    ensemble: Ensemble
    inputs: InputTransform
    template: Kernel  # as the user gave it or it was chosen, completed for the table
    is_automatic: bool
    places: NDArray[np.intp]  # for each of the user's rows, its row in `data`
    reason: str  # why that solver
    notes: tuple[str, ...] = ()  # for the summary
    warning: str = ""  # why it cannot be trusted, if it cannot
    tails: Tails = GAUSSIAN_TAILS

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
    def rows(self) -> Array:
        """The rows of `data`, in the user's columns."""
        return self.inputs.X[np.unique(self.places, return_index=True)[1]]

    @property
    def mean(self) -> Mean:
        return self.optimum.processes[0].mean

    @property
    def fitted_mean(self) -> object:
        means = [process.fitted_mean for process in self.optimum.processes]
        return means[0] if len(means) == 1 or callable(means[0]) else np.array(means)

    @property
    def names(self) -> list[str]:
        """Of the entries of theta."""
        return self.hyperparameters.names(self.inputs.schema)

    @property
    def kernel(self) -> Kernel:
        """The template with the fitted values filled in."""
        fitted = iter(self.hyperparameters.kernel.leaves())
        return self.template.map(lambda leaf: next(fitted).unbound(leaf))

    @cached_property
    def predictive_likelihood(self) -> Any:
        transform = self.hyperparameters.transform
        if transform.is_identity and self.tails == GAUSSIAN_TAILS:
            return self.likelihood.having_seen(self.data.y)
        return Warped(transform, self.tails)

    @property
    def latent_likelihood(self) -> Any:
        """With no noise, it describes the function: in y's units, if y is a noisy value of that."""
        return self.predictive_likelihood if self.likelihood.is_conjugate else GAUSSIAN

    @property
    def is_plain(self) -> bool:
        """Whether a prediction is the optimum's at the user's own rows, plus one noise."""
        is_one = len(self.ensemble.weights) == 1 and self.ensemble.root is None
        is_shaped = self.is_automatic or len(self.hyperparameters.noise.pattern)
        return is_one and not is_shaped and self.predictive_likelihood.is_additive

    @property
    def preset(self) -> Preset:
        """Of the hyperprior that it averages under."""
        return tuning_preset(self.likelihood, self.template if self.is_automatic else None) or WEAK

    def space(self) -> Space:
        values = self.hyperparameters
        return Space(values.kernel, values.noise, self.data)

    @cached_property
    def jitter(self) -> Array:
        return self.hyperparameters.jitter(self.data, self.objective.solver)

    def with_transform(self, transform: Transform) -> "Fit":
        """With other bounds on y, which leave the training rows' values as they are."""
        objective = replace(
            self.objective,
            hyperparameters=replace(self.hyperparameters, transform=transform),
            data=replace(self.data, transform=transform),
        )
        return replace(self, optimum=replace(self.optimum, objective=objective))

    def noting(self, *notes: str) -> "Fit":
        return replace(self, notes=(*self.notes, *notes))

    def members(self) -> Iterator[Member]:
        """Those of the ensemble. Many large ones are made one at a time, and not kept."""
        return iter(self._members or map(self.optimum.at, self.ensemble.thetas))

    @cached_property
    def _members(self) -> list[Member]:
        size = len(self.optimum.processes) * len(self.data) ** 2
        if (len(self.ensemble.thetas) - 1) * size > _KEPT_NUMBERS:
            return []
        return [self.optimum.at(t).linearised(self.ensemble.root) for t in self.ensemble.thetas]
