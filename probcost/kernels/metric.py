"""Coordinates in which a kernel's nearest points are the nearest in Euclidean distance."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._data.checks import Array

_PROBED_ROWS = 16  # enough, since a scale that is off by half still finds good neighbours
_PROBED_SHARES = 0.5 ** np.arange(20.0, -1, -1)  # of the way from one row to another


@dataclass(frozen=True)
class Sinusoids:
    """The coordinates amplitude * sin(frequencies * x + phases) of one column."""

    column: int
    amplitude: float
    frequencies: Array
    phases: Array

    def __call__(self, X: Array) -> Array:
        return self.amplitude * np.sin(X[:, [self.column]] * self.frequencies + self.phases)


@dataclass(frozen=True)
class Metric:
    """A squared distance that is about the variogram, Var[f(x) - f(z)], where x is near z.

    It is the sum over columns of ``rates * (x - z)^2``, plus the squared distances between the
    images of x and z under each of `embeddings`. The metric of a sum is the sum of the metrics.
    """

    rates: Array
    embeddings: tuple[Callable[[Array], Array], ...] = ()

    @classmethod
    def along(cls, X: Array, columns: np.ndarray, rates: Array) -> "Metric":
        """The metric with these rates in some of X's columns, and none in the rest."""
        everywhere = np.zeros(X.shape[1])
        everywhere[columns] = rates
        return cls(everywhere)

    def __add__(self, other: "Metric") -> "Metric":
        return Metric(self.rates + other.rates, self.embeddings + other.embeddings)

    def coordinates(self, X: Array, origin: Array) -> Array:
        """Points whose Euclidean distances are this metric's. `origin` only saves digits."""
        used = self.rates > 0
        scaled = (X[:, used] - origin[used]) * np.sqrt(self.rates[used])
        return np.hstack([scaled, *(embed(X) for embed in self.embeddings)])


def measured_rate(matrix: Callable[[Array, Array], Array], X: Array, column: int) -> float:
    """A column's rate, from the values of a kernel whose formula is unknown.

    It is the variogram over the squared step, at the shortest step along the column that takes the
    variogram to half of its highest. For a radial kernel that is about variance / lengthscale^2.
    """
    rows = X[np.argsort(X[:, column])[np.linspace(0, len(X) - 1, _PROBED_ROWS).astype(int)]]
    gaps = np.roll(rows[:, column], _PROBED_ROWS // 2) - rows[:, column]

    def variogram(share: float) -> float:
        moved = rows.copy()
        moved[:, column] += share * gaps
        pairs = np.trace(matrix(rows, rows) + matrix(moved, moved) - 2 * matrix(rows, moved))
        return pairs / len(rows)

    values = np.array([variogram(share) for share in _PROBED_SHARES])
    if not gaps.any() or values.max() <= 0:
        return 0.0
    first = np.argmax(values >= values.max() / 2)
    return float(values[first] / np.mean((_PROBED_SHARES[first] * gaps) ** 2))
