"""Several series in one table: which labels name them, and the size of each."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from ..._data.checks import Array
from ..._data.table import Schema
from ...kernels import Kernel, Sizes
from ..model.noise import Pattern
from ..model.repeats import first_equal
from ..model.transform import Transform

_LEAST_ROWS = 3  # of a series, on average; with fewer, its label is a column like any other
_RESOLVES = 1.1  # the factor by which a label must add to the distinct dates of all series
_FOLLOWS = 0.7  # or else the factor by which it must shrink the jumps from one row to the next
_POWERS = np.linspace(0, 1.5, 7)
_ROWS_A_CHANGE = 3  # changes overlap, and about so many tell as much as one that is independent


class Panel(NamedTuple):
    """The rows, sorted by series and then by time. Without `keys` there is one series."""

    keys: list[int]  # the label columns that name a series
    order: np.ndarray
    series: np.ndarray  # counted from 0
    times: Array

    @classmethod
    def of(cls, schema: Schema, X: Array, y: Array, column: int) -> Self:
        keys = _keys(schema, X, y, column)
        series = np.zeros(len(X), dtype=int)
        if keys:
            series = np.unique(first_equal(X[:, keys]), return_inverse=True)[1]
        order = np.lexsort([X[:, column], series])
        return cls(keys, order, series[order], X[order, column])

    def changes(self, y: Array, lag: float) -> tuple[Array, np.ndarray]:
        """For each series, the mean square change of y over `lag`, and the number of changes.

        In a series that is too short for that, they are the changes since its first row.
        """
        y, rows = y[self.order], np.arange(len(y))
        places = self.times - self.times.min() + self.series * (np.ptp(self.times) + 2 * lag)
        first = np.searchsorted(self.series, self.series)
        earlier = np.searchsorted(places, places - 0.98 * lag, "right") - 1  # months differ
        is_long = np.bincount(self.series, earlier >= first) >= _LEAST_ROWS
        is_used = np.where(is_long[self.series], earlier >= first, rows > first)
        squares = is_used * (y - y[np.maximum(earlier, first)]) ** 2
        counts = np.bincount(self.series, is_used)
        return np.bincount(self.series, squares) / np.maximum(counts, 1), counts

    def power(self, y: Array, lag: float) -> float:
        """The posterior mean of the power that makes each series' changes alike in size.

        It cannot be tuned with the kernel, since the sizes depend on it.
        """
        start, logs = Transform.to_learn(y), []
        rows, (mean, sd) = np.bincount(self.series), start.prior
        for power in _POWERS:
            transform = replace(start, power=power)
            squares = self.changes(transform(y), lag)[0]
            slopes = np.bincount(self.series, transform.log_slope(y)[self.order])
            varies = squares > 0
            logs.append(np.sum(slopes[varies] - rows[varies] / 2 * np.log(squares[varies])))
        chances = softmax(np.array(logs) / _ROWS_A_CHANGE - 0.5 * ((_POWERS - mean) / sd) ** 2)
        return float(chances @ _POWERS)

    def sizes(self, X: Array, y: Array, lag: float) -> tuple[float, list[Array]]:
        """The typical mean square change, and for each key a factor on its root for each label.

        Each series' own is shrunk towards the typical one, by empirical Bayes on its log.
        """
        squares, counts = self.changes(y, lag)
        if not (known := squares > 0).any():
            return float(y.var() or 1.0), [np.ones(1) for _ in self.keys]
        logs, errors = np.log(squares[known]), 2 * _ROWS_A_CHANGE / counts[known]
        between, rest = max(logs.var() - errors.mean(), 0.1), np.zeros(len(known))
        rest[known] = (logs - logs.mean()) * between / (between + errors)
        labels, factors = X[self.order[np.searchsorted(self.series, np.arange(len(known)))]], []
        for codes in labels[:, self.keys].T.astype(int) + 1:  # a missing label's code is -1
            effects = np.bincount(codes, rest) / np.maximum(np.bincount(codes), 1)
            effects[0] = 0.0
            rest -= effects[codes]
            factors.append(np.exp(effects[1:] / 2))
        return float(np.exp(logs.mean())), factors


def noise_sizes(kernel: Kernel) -> Pattern:
    """The noise's pattern that gives each series its size in a bound kernel."""
    pattern = Pattern()
    for leaf in kernel.leaves():
        if isinstance(leaf, Sizes):
            own = Pattern.of(leaf.positions[0], 0.0, np.arange(len(leaf.sizes)), 0.0, 1.0)
            pattern += replace(own, weights=2 * np.log(leaf.sizes))
    return pattern


def _keys(schema: Schema, X: Array, y: Array, column: int) -> list[int]:
    """The labels that tell apart the rows of one date; or one whose rows follow on each other."""

    def count(columns: list[int]) -> int:
        return len(np.unique(first_equal(X[:, columns])))

    def jumps(columns: list[int]) -> float:
        return float(np.median(np.abs(np.diff(y[np.lexsort(X[:, [column, *columns]].T)]))))

    labels = [c for c, each in enumerate(schema.columns) if each.kind == "labels"]
    keys: list[int] = []
    while options := [c for c in labels if 1 < count([*keys, c]) <= len(X) / _LEAST_ROWS]:
        best = max(options, key=lambda c: (count([column, *keys, c]), -jumps([*keys, c])))
        resolves = count([column, *keys, best]) > _RESOLVES * count([column, *keys])
        if not (resolves or jumps([*keys, best]) < _FOLLOWS * jumps(keys)):
            break
        keys.append(best)
        labels.remove(best)
    return keys
