"""The noise of the observations."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._data.checks import Array
from ..solvers.base import Noise
from .data import Data


@dataclass(frozen=True)
class NoiseModel:
    """One variance for all rows, to which each row's known variance adds."""

    level: float
    is_tuned: bool = False

    @property
    def theta(self) -> Array:
        with np.errstate(divide="ignore"):  # the user's start may be 0
            return np.log([self.level] * self.is_tuned)

    def at(self, theta: Array) -> Self:
        return replace(self, level=float(np.exp(theta[-1]))) if self.is_tuned else self

    def variance(self, X: Array) -> Array:
        """Of new rows."""
        return np.full(len(X), self.level)

    def of_rows(self, data: Data) -> Noise:
        """Of the training rows, with its derivative in the log of the level."""
        own = self.variance(data.X)
        return Noise(own + data.y_var, own[None])
