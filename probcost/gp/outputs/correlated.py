"""A fitted joint model, and how the outputs enter it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ..._data.checks import Array
from ..inference.fit import Fit
from ..model.data import Data
from ..model.likelihoods.warped import Tails
from ..model.means import Mean
from ..prediction.output import OutputFit, Place

_PROBED_ROWS = 50  # over which the covariance between outputs is averaged


class Correlated(NamedTuple):
    """All that the outputs' own fits, `alone`, do not hold. Lists run over its `outputs`."""

    joint: Fit
    outputs: list[int]  # their positions in y
    leader: int  # the position in y of the output whose kernel and columns it takes
    keeps_powers: bool  # of the outputs' own transforms
    scales: list[float]
    tails: list[Tails | None]  # None for an output that is better predicted alone

    def fits(self, alone: Sequence[Fit]) -> list[Fit]:
        """For each output of y, the fit to predict it by."""
        fits, inputs = list(alone), alone[self.leader].inputs
        for output, place, tails in zip(self.outputs, self._places(alone), self.tails, strict=True):
            if tails:
                fits[output] = OutputFit.of(alone[output], self.joint, place, inputs, tails)
        return fits

    def extended(self, alone: Sequence[Fit]) -> "Correlated":
        """Given the rows that these fits have beyond those that it has seen."""
        joint, inputs, parts = self.joint, alone[self.leader].inputs, []
        for output, place in zip(self.outputs, self._places(alone), strict=True):
            seen = len(place.rows_in(joint.data.X))
            parts.append(place.data(alone[output], inputs).take(slice(seen, None)))
        if not len(new := reduce(Data.joined, parts)):
            return self
        places = np.arange(len(joint.data) + len(new))
        joint.objective.solver.check(len(places), joint.hyperparameters.kernel)
        optimum, marked = (
            joint.optimum.extended(about(joint.mean, new)),
            joint.inputs.extended(new.X),
        )
        return self._replace(joint=replace(joint, optimum=optimum, inputs=marked, places=places))

    def correlation(self, count: int) -> Array:
        """Under the prior, of the functions of all `count` outputs at one row."""
        X, size = self.joint.data.X, len(self.outputs)
        rows = X[:: len(X) // _PROBED_ROWS + 1, :-size]
        each = (np.hstack([np.tile(row, (size, 1)), np.eye(size)]) for row in rows)
        covariance: Any = sum(self.joint.hyperparameters.kernel.matrix(x, x) for x in each)
        matrix, stds = np.eye(count), np.sqrt(covariance.diagonal())
        matrix[np.ix_(self.outputs, self.outputs)] = covariance / np.outer(stds, stds)
        return matrix

    def log_jacobian(self, alone: Sequence[Fit]) -> float:
        pairs = zip(self.outputs, self._places(alone), strict=True)
        return sum(place.log_jacobian(alone[output].data.y) for output, place in pairs)

    def _places(self, alone: Sequence[Fit]) -> list[Place]:
        places = Place.of_each([alone[output] for output in self.outputs], self.keeps_powers)
        return [p._replace(scale=scale) for p, scale in zip(places, self.scales, strict=True)]


def about(mean: Mean, data: Data) -> Data:
    """The same rows, with the targets of another mean."""
    return Data.of(mean, data.X, data.y, data.y_var, data.likelihood, data.weights)
