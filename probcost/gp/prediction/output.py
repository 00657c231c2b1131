"""One output of a joint model of several, which answers as a fit of that output alone would.

The joint model has a row for each observed value. Its columns are the model's, and then one that
marks each output. Each output enters on its transformed scale, less its mean and over its spread.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ..._data.checks import Array
from ...kernels import Constant, Coregion
from ...kernels.base import Leaf
from ..inference.fit import Fit, Member
from ..inference.process import Process
from ..model.data import Data
from ..model.inputs import InputTransform
from ..model.likelihoods.warped import Tails
from ..model.means import Level, Mean
from ..model.noise import NoiseModel
from ..model.parameters import Hyperparameters
from ..model.transform import Transform


class Place(NamedTuple):
    """How one output enters the joint model."""

    position: int
    outputs: int
    transform: Transform
    mean: Mean
    scale: float

    @classmethod
    def of_each(cls, alone: Sequence[Fit], keeps_powers: bool) -> list["Place"]:
        """Counts are on the scale of their link already, and enter as they are."""
        places = []
        for position, fit in enumerate(alone):
            transform, mean, scale = fit.data.transform, fit.mean, 1.0
            transform = transform if keeps_powers else replace(transform, power=1.0)
            if fit.likelihood.is_additive:
                scale = float(np.mean((transform(fit.data.y) - fit.data.offset) ** 2) ** 0.5)
            else:
                mean = Level(0.0)
            places.append(cls(position, len(alone), transform, mean, scale or 1.0))
        return places

    @property
    def mark(self) -> int:
        """Its column in the joint model, from the end."""
        return self.position - self.outputs

    def marked(self, X: Array) -> Array:
        return np.hstack([X, np.tile(np.eye(self.outputs)[self.position], (len(X), 1))])

    def rows_in(self, X: Array) -> np.ndarray:
        return np.flatnonzero(X[:, self.mark])

    def data(self, alone: Fit, inputs: InputTransform) -> Data:
        """Its rows of the joint model. No outlier is discounted, since others may share it."""
        data, X = replace(alone.data, transform=self.transform), self.marked(inputs(alone.rows))
        y, known = data.y, data.y_var
        if data.likelihood.is_additive:
            y, known = (
                (self.transform(y) - data.offset) / self.scale,
                data.known_noise / self.scale**2,
            )
        return Data.of(Level(0.0), X, y, known, data.likelihood, data.weights)

    def log_jacobian(self, y: Array) -> float:
        """What takes the evidence of its values in the joint model to that of its y."""
        return float(self.transform.log_slope(y).sum() - len(y) * np.log(self.scale))

    def restored(self, X: Array, values: Array) -> Array:
        """The joint model's values at some rows, on the output's own scale."""
        return (self.mean.offset(X) + self.scale * values.T).T


class OutputProcess(NamedTuple):
    """What predictions ask of a `Process`."""

    joint_process: Process
    place: Place

    def predict(self, X: Array, variance: bool = True) -> tuple[Array, Array]:
        mean, variances = self.joint_process.predict(self.place.marked(X), variance)
        return self.place.restored(X, mean), self.place.scale**2 * variances

    def joint(self, X: Array) -> tuple[Array, Array]:
        mean, covariance = self.joint_process.joint(self.place.marked(X))
        return self.place.restored(X, mean), self.place.scale**2 * covariance

    def predict_part(self, *_: Any) -> NoReturn:
        raise ValueError(
            "A correlated output has no components of its own, since the outputs share their "
            "terms. Fit with outputs='independent' to see them."
        )


@dataclass(frozen=True, kw_only=True)
class OutputMember(Member):
    joint: Member
    place: Place

    def left_out(self, rows: Any = slice(None)) -> tuple[Array, Array, Array]:
        """Given all other values, those of the other outputs in the same row too."""
        X, square = self.objective.data.X[rows], self.place.scale**2
        own = self.place.rows_in(self.joint.objective.data.X)
        means, variances, noise = self.joint.left_out(own[rows])
        return self.place.restored(X, means[0])[None], square * variances, square * noise


@dataclass(frozen=True, kw_only=True)
class OutputFit(Fit):
    """Its observations are those of the fit `alone`; all else comes from the `joint`."""

    alone: Fit
    joint: Fit
    place: Place

    @classmethod
    def of(
        cls, alone: Fit, joint: Fit, place: Place, inputs: InputTransform, tails: Tails
    ) -> "OutputFit":
        changes: dict[str, Any] = {
            "optimum": _member(alone, joint.optimum, place),
            "ensemble": joint.ensemble._replace(root=None),  # its members are linearised already
            "inputs": inputs,
            "tails": tails,
            "warning": joint.warning,
        }
        kept = {each.name: getattr(alone, each.name) for each in fields(Fit)}
        return cls(**kept | changes, alone=alone, joint=joint, place=place)

    @property
    def rows(self) -> Array:
        return self.alone.rows

    @property
    def fitted_mean(self) -> object:
        """The output's own, moved by any level that the joint model estimated."""
        (process,), X = self.joint.optimum.processes, self.joint.data.X[:1, : -self.place.outputs]
        marked, own = self.place.marked(X), self.alone.optimum.processes[0]
        level = process.mean.offset(marked) - process.mean.basis(marked) @ process.weights[:-1]
        shift = self.place.restored(X, level) - own.mean.offset(X)
        return own.mean.report(shift * np.eye(1, len(own.weights) - 1)[0])

    @property
    def is_plain(self) -> bool:
        return False

    def members(self) -> Iterator[Member]:
        return (_member(self.alone, member, self.place) for member in self.joint.members())


def _member(alone: Fit, joint: Member, place: Place) -> OutputMember:
    values, X = joint.hyperparameters, joint.objective.data.X
    rows = X[place.rows_in(X)]

    def own(leaf: Leaf) -> Leaf:
        if not isinstance(leaf, Coregion):
            return leaf
        variance = place.scale**2 * leaf.diagonal(rows[:1])[0]
        return Constant(variance=variance).replacing(positions=leaf.positions[:0], tuned=())

    noise = NoiseModel(place.scale**2 * values.noise.variance(rows[:1])[0])
    objective = replace(
        alone.objective,
        hyperparameters=Hyperparameters(values.kernel.map(own), noise, place.transform),
        data=replace(alone.data, X=rows[:, : -place.outputs], transform=place.transform),
        solver=joint.objective.solver,
    )
    process: Any = OutputProcess(joint.processes[0], place)
    return OutputMember(objective, (process,), joint.evidence, joint=joint, place=place)
