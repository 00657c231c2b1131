"""The noise of the observations: one level, times a pattern that may vary with the inputs."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ..._data.checks import Array
from ...kernels.effects import cosines
from ..solvers.base import Noise
from .data import Data

_FEW_LABELS = 20


def _none() -> Array:
    return np.zeros(0)


@dataclass(frozen=True)
class Pattern:
    """The log of the noise over its level: a weighted sum of features of single columns.

    That is the log-linear variance model of Harvey (1976). A feature of order 1 or more is one of
    the `cosines` of (x - center) / scale. One of order 0 is [x = center] - scale, for a label.
    """

    columns: np.ndarray = field(default_factory=lambda: np.zeros(0, np.intp))
    orders: Array = field(default_factory=_none)
    centers: Array = field(default_factory=_none)
    scales: Array = field(default_factory=_none)
    prior_sds: Array = field(default_factory=_none)
    weights: Array = field(default_factory=_none)

    @classmethod
    def of(cls, column: int, *arrays: Array | float) -> Self:
        """From the orders, centres, scales and prior sds of one column's features."""
        return cls(*map(np.array, np.broadcast_arrays(np.array([column]), *arrays, 0.0)))

    def __len__(self) -> int:
        return len(self.columns)

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(np.append, vars(self).values(), vars(other).values()))

    @property
    def prior(self) -> tuple[Array, Array]:
        """The means and sds of the weights."""
        return 0 * self.prior_sds, self.prior_sds

    def features(self, X: Array) -> Array:
        """Of shape (rows, features)."""
        x = X[:, self.columns]
        waves = cosines((x - self.centers) / np.where(self.orders, self.scales, 1), self.orders)
        return np.where(self.orders, waves, (x == self.centers) - self.scales)

    def take(self, features: np.ndarray) -> Self:
        return type(self)(*(array[features] for array in vars(self).values()))

    def logs(self, X: Array) -> Array:
        """The weighted sum of the features. Of many labels, each row looks up its own."""
        is_label = self.orders == 0
        if is_label.sum() <= _FEW_LABELS:
            return self.features(X) @ self.weights
        logs = self.take(~is_label).logs(X)
        for column in np.unique(self.columns[is_label]):
            own, x = self.take(is_label & (self.columns == column)), X[:, column]
            places = np.searchsorted(own.centers, x).clip(max=len(own) - 1)
            logs += own.weights[places] * (own.centers[places] == x) - own.weights @ own.scales
        return logs


@dataclass(frozen=True)
class NoiseModel:
    """A row's variance is the level times the pattern, over its weight, plus its known variance."""

    level: float
    is_tuned: bool = False
    pattern: Pattern = field(default_factory=Pattern)
    tunes_pattern: bool = False
    least: float = 0.0  # to which the level may be tuned

    @property
    def theta(self) -> Array:
        with np.errstate(divide="ignore"):  # the user's start may be 0
            level = np.log([self.level] * self.is_tuned)
        return np.append(self.pattern.weights, level) if self.tunes_pattern else level

    @property
    def size(self) -> int:
        return self.is_tuned + self.tunes_pattern * len(self.pattern)

    def at(self, theta: Array) -> Self:
        pattern = self.pattern
        if self.tunes_pattern:
            pattern = replace(pattern, weights=theta[: len(pattern)])
        level = float(np.exp(theta[-1])) if self.is_tuned else self.level
        return type(self)(level, self.is_tuned, pattern, self.tunes_pattern, self.least)

    def variance(self, X: Array) -> Array:
        """Of new rows."""
        if not len(self.pattern):
            return np.full(len(X), self.level)
        return self.level * np.exp(self.pattern.logs(X))

    def of_rows(self, data: Data) -> Noise:
        """Of the training rows, with its derivative in the log of the level."""
        own = self.variance(data.X) * data.inflation
        if data.likelihood.is_conjugate:  # in other likelihoods a row counts so many times instead
            own /= data.weights
        return Noise(own + data.known_noise, own[None])


UNKNOWN = NoiseModel(np.nan, is_tuned=True)  # a search takes its start from the data
