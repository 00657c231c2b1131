"""A study's parameters as columns: numbers on [0, 1], categories as codes, NaN where absent."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product
from math import inf, prod
from typing import Any, Self

import numpy as np

from .._data.checks import Array
from ._optuna import Distribution, Trial, optuna

_RECENT = 10  # a range that none of this many uses of a parameter had is forgotten
_FEW_LEVELS = 12  # of a number that is better searched level by level than by its gradient


def recent_distributions(trials: Sequence[Trial]) -> dict[str, list[Distribution]]:
    """The latest distributions of each parameter, in the order in which they first appeared."""
    seen = defaultdict(list)
    for trial in trials:
        for name, distribution in trial.distributions.copy().items():  # a thread may be adding
            seen[name].append(distribution)
    return {name: distributions[-_RECENT:] for name, distributions in seen.items()}


def widest(distributions: Sequence[Distribution]) -> Distribution:
    if is_categorical(distributions[-1]):
        return distributions[-1]
    return max(distributions, key=lambda d: d.high - d.low)


def widest_distributions(trials: Sequence[Trial]) -> dict[str, Distribution]:
    return {name: widest(each) for name, each in recent_distributions(trials).items()}


def is_categorical(distribution: Distribution) -> bool:
    return isinstance(distribution, optuna.distributions.CategoricalDistribution)


class Categories:
    """A categorical parameter. Its coordinate is the position of the choice."""

    stand_in = -1.0  # what a model sees where the parameter is absent

    def __init__(self, distribution: Distribution) -> None:
        self.distribution = distribution
        self.count: float = len(distribution.choices)

    def encode(self, values: Array) -> Array:
        return values

    def decode(self, x: Array) -> Array:
        return x

    def levels(self) -> Array:
        return np.arange(self.count, dtype=float)

    def from_uniform(self, u: Array) -> Array:
        return np.floor(u * self.count)

    def snap(self, x: Array) -> Array:
        return x


class Interval:
    """A numeric parameter. Its coordinate runs from 0 to 1, in the logarithm if it has one."""

    stand_in = 0.5

    def __init__(self, distribution: Distribution) -> None:
        self.distribution = distribution
        self.low, self.high, self.step = distribution.low, distribution.high, distribution.step
        self.count: float = round((self.high - self.low) / self.step) + 1 if self.step else inf
        self._to: Any = np.log if distribution.log else np.asarray
        self._from: Any = np.exp if distribution.log else np.asarray
        margin = (self.step or 0) / 2  # so that the end values get cells as wide as the others'
        self._start = self._to(self.low - margin)
        self._width = self._to(self.high + margin) - self._start

    @property
    def middle(self) -> float:
        return float(self.decode(np.array(0.5)))

    def encode(self, values: Array) -> Array:
        return (self._to(values) - self._start) / self._width

    def decode(self, x: Array) -> Array:
        values = self._from(self._start + x * self._width)
        if self.step:
            values = self.low + np.round((values - self.low) / self.step) * self.step
        # Rounding must neither pass a bound nor stop just short of it.
        values = np.where(x <= 0, self.low, np.where(x >= 1, self.high, values))
        return np.clip(values, self.low, self.high)

    def levels(self) -> Array:
        return self.encode(np.linspace(self.low, self.high, int(self.count)))

    def from_uniform(self, u: Array) -> Array:
        return self.snap(u)

    def snap(self, x: Array) -> Array:
        """The nearest allowed coordinates."""
        return self.encode(self.decode(x)) if self.step else x


class Space:
    """Maps settings, as trials hold them, to rows of coordinates and back."""

    def __init__(self, distributions: Mapping[str, Distribution]) -> None:
        self.names = list(distributions)
        self.axes = [
            (Categories if is_categorical(d) else Interval)(d) for d in distributions.values()
        ]
        self.is_categorical = np.array([isinstance(axis, Categories) for axis in self.axes], bool)
        counts = np.array([axis.count for axis in self.axes], float)
        self.is_continuous = counts == inf
        self.is_coarse = self.is_categorical | (counts <= _FEW_LEVELS)
        self.cells = 1 / counts  # the mean width of a level
        self._stand_ins = np.array([axis.stand_in for axis in self.axes])

    @classmethod
    def of(cls, trials: Sequence[Trial]) -> Self:
        """Of the parameters that can vary."""
        return cls({name: d for name, d in widest_distributions(trials).items() if not d.single()})

    def __len__(self) -> int:
        return len(self.axes)

    def can_encode(self, name: str, value: Any) -> bool:
        try:
            distribution = self.axes[self.names.index(name)].distribution
            return bool(np.isfinite(distribution.to_internal_repr(value)))
        except (TypeError, ValueError):
            return False

    def encode(self, settings: Sequence[Mapping[str, Any]]) -> Array:
        X = np.empty((len(settings), len(self)))
        for column, name, axis in zip(X.T, self.names, self.axes, strict=True):
            read = axis.distribution.to_internal_repr
            values = [read(each[name]) if name in each else np.nan for each in settings]
            column[:] = axis.encode(np.array(values, dtype=float))
        return X

    def decode(self, x: Array) -> dict[str, Any]:
        return {
            name: axis.distribution.to_external_repr(float(axis.decode(coordinate)))
            for name, axis, coordinate in zip(self.names, self.axes, x, strict=True)
            if not np.isnan(coordinate)
        }

    def filled(self, X: Array) -> Array:
        """Rows as a model sees them."""
        return np.where(np.isnan(X), self._stand_ins, X)

    def from_uniform(self, U: Array) -> Array:
        return np.column_stack([a.from_uniform(u) for a, u in zip(self.axes, U.T, strict=True)])

    def snap(self, X: Array) -> Array:
        X = X.copy()
        for column in np.flatnonzero(~self.is_continuous):
            X[:, column] = self.axes[column].snap(X[:, column])
        return X

    def with_neighbours(self, X: Array) -> Array:
        """The rows, and copies with one coarse parameter at a time set to each other level."""
        blocks = [X]
        for column in np.flatnonzero(self.is_coarse):
            levels = self.axes[column].levels()
            copies = np.tile(X, (len(levels), 1))
            copies[:, column] = levels.repeat(len(X))
            blocks.append(copies)
        return np.unique(np.vstack(blocks), axis=0)

    def grid(self, limit: int) -> Array | None:
        """Every point, unless there are more than `limit`."""
        if prod(float(axis.count) for axis in self.axes) > limit:
            return None
        return np.array(list(product(*(axis.levels() for axis in self.axes))))
