"""The evidence as a function of the vector of log hyperparameters."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ..._data.checks import Array
from ..._data.table import Schema
from ..._util.memory import warm_allocator
from ...kernels import Kernel
from ...kernels.base import Leaf
from ...kernels.pairs import ByRow, Diagonal
from ..model.likelihoods import GAUSSIAN, Likelihood
from ..solvers.base import Evidence, Noise, Plan, Posterior, Solver


@dataclass(frozen=True)
class Data:
    """Training rows, as solvers take them. `LatentData` stands in for other likelihoods."""

    X: Array
    targets: Array  # the mean's basis functions, then y less the mean's known part
    y_var: Array
    likelihood: Likelihood = field(default=GAUSSIAN, kw_only=True)

    def take(self, rows: Any) -> Self:
        return replace(self, **{name: part[rows] for name, part in self._arrays().items()})

    def joined(self, other: Self) -> Self:
        pairs = {name: (part, getattr(other, name)) for name, part in self._arrays().items()}
        arrays: dict = {name: np.concatenate(pair) for name, pair in pairs.items()}
        return replace(self, **arrays)

    def observed(self, offset: Array) -> Array:
        """The observations, given the mean's known part."""
        return offset + self.targets[:, -1]

    def observer(self) -> Any:
        """The likelihood as a regressor predicts with it."""
        return self.likelihood

    def doubt(self) -> str:
        """Why the likelihood does not suit these rows, if it does not."""
        return ""

    def noise_floor(self, solver: Solver) -> float:
        return solver.noise_floor(len(self.X))

    def informative_share(self) -> float:
        return 1.0

    def white_evidence(self) -> float:
        """The evidence of a constant function, at its best."""
        y = self.targets[:, -1]
        return -0.5 * len(y) * (1 + np.log(2 * np.pi * max(y.var(), 1e-300)))

    def solved_noise(self, noise: Array) -> Array:
        """About the noise that a solver will be given, for rows with this noise of their own."""
        return noise

    def objective(self, template: "Hyperparameters", solver: Solver, plan: Plan) -> "Objective":
        return Objective(template, self, solver, plan)

    def _arrays(self) -> dict[str, Any]:
        return {name: part for name, part in vars(self).items() if isinstance(part, np.ndarray)}


@dataclass(frozen=True)
class Hyperparameters:
    """A bound kernel and a noise variance."""

    kernel: Kernel
    noise: float
    tunes_noise: bool
    headroom: float = 1.0  # a multiple of the solver's noise floor to keep above

    def slots(self) -> Iterator[tuple[Leaf, str]]:
        """The kernel's tunable hyperparameters, in the order of theta."""
        return ((leaf, name) for leaf in self.kernel.leaves() for name in leaf.tuned)

    @property
    def theta(self) -> Array:
        with np.errstate(divide="ignore"):  # an untuned noise may be 0
            return np.log(np.append(self.kernel.tuned_values(), [self.noise] * self.tunes_noise))

    def at(self, theta: Array) -> "Hyperparameters":
        values = np.exp(theta)
        noise = float(values[-1]) if self.tunes_noise else self.noise
        kernel = self.kernel.with_values(values)
        return Hyperparameters(kernel, noise, self.tunes_noise, self.headroom)

    def names(self, schema: Schema) -> list[str]:
        """A name for each entry of theta, such as ``Matern.lengthscale[age]``."""
        names = []
        for leaf, owner in zip(self.kernel.leaves(), self.kernel.leaf_names(), strict=True):
            for name in leaf.tuned:
                columns = [f"[{schema.names[position]}]" for position in leaf.positions]
                suffixes = columns if np.size(getattr(leaf, name)) > 1 else [""]
                names += [f"{owner}.{name}{suffix}" for suffix in suffixes]
        return names + ["noise"] * self.tunes_noise

    def row_noise(self, data: Data, solver: Solver) -> Noise:
        """Each row's noise variance, raised where needed to the least that the solver allows."""
        floor = self.headroom * data.noise_floor(solver)
        variance = self.noise + data.y_var
        jacobian = np.full((1, len(variance)), self.noise)
        pairs = Diagonal(data.X)
        prior, pullback = self.kernel.evaluate(pairs)
        least = floor * prior
        if (variance >= 2 * least).all():
            return Noise(variance, jacobian)
        # A parabola joins the two smoothly; a search would zigzag along a kink.
        slope = np.divide(variance, 2 * least, np.ones_like(variance), where=variance < 2 * least)
        jacobian = np.vstack([*pullback(floor * (1 - slope**2), ByRow(pairs)), jacobian * slope])
        return Noise(np.where(slope < 1, least * (1 + slope**2), variance), jacobian)

    def jitter(self, data: Data, solver: Solver) -> Array:
        """For each row, the variance that `row_noise` adds to keep rounding error in check."""
        return self.row_noise(data, solver).variance - (self.noise + data.y_var)


class Conditioned(NamedTuple):
    """The posterior at an objective's own hyperparameters."""

    objective: "Objective"
    posteriors: list[tuple[Data, Posterior]]  # for each latent function, with what it is given
    evidence: float


@dataclass(frozen=True)
class Objective:
    """The evidence of some rows under one plan, made for the `template`'s values."""

    template: Hyperparameters
    data: Data
    solver: Solver
    plan: Plan

    resolution: ClassVar[float] = 0.0  # nats, below which its values are not to be trusted

    @staticmethod
    def prepare(template: Hyperparameters, data: Data, solver: Solver) -> "Objective":
        warm_allocator()
        noise = data.solved_noise(template.row_noise(data, solver).variance)
        plan = solver.prepare(data.X, data.targets, template.kernel, noise)
        return data.objective(template, solver, plan)

    def __call__(self, theta: Array, order: int = 0) -> Evidence:
        """The value; from order 1 the gradient; from order 2 the information, if there is any."""
        point = self.template.at(theta)
        evidence = self.plan.evidence(point.kernel, point.row_noise(self.data, self.solver), order)
        return evidence.restricted(len(theta))

    def moved(self, theta: Array) -> "Objective":
        """The same plan about other values."""
        return replace(self, template=self.template.at(theta))

    def settled(self) -> "Objective":
        """With the noise raised to what was in effect, and the headroom given up.

        With a headroom of 2 that leaves no jitter, so a tuned noise is reported as it acted.
        """
        if self.template.headroom == 1:
            return self
        noise = self.template.noise + float(self.template.jitter(self.data, self.solver).max())
        return replace(self, template=replace(self.template, noise=noise, headroom=1.0))

    def refreshed(self) -> "Objective | None":
        plan = self.plan.refreshed(self.template.kernel, self._noise())
        return replace(self, plan=plan) if plan else None

    def refined(self) -> "Objective":
        """With a plan fit to condition on, where no search has renewed it."""
        return self

    def posterior(self) -> Posterior:
        return self.plan.posterior(self.template.kernel, self._noise())

    def conditioned(self) -> Conditioned:
        return self.given(self.posterior())

    def nearby(self, theta: Array, posterior: Posterior) -> Conditioned:
        """At other hyperparameters, building on the posterior at the present ones."""
        moved = self.moved(theta)
        return moved.given(posterior.at(moved.template.kernel, moved._noise()))

    def extended(self, new: Any, posterior: Posterior) -> Conditioned:
        """Given more rows, building on the posterior given the present ones."""
        longer = replace(self, data=self.data.joined(new))
        return longer.given(posterior.extended(new.X, new.targets, longer._noise()[-len(new.X) :]))

    def given(self, posterior: Posterior) -> Conditioned:
        objective = replace(self, plan=posterior.plan)
        return Conditioned(objective, [(self.data, posterior)], posterior.evidence.value)

    def _noise(self) -> Array:
        return self.template.row_noise(self.data, self.solver).variance
