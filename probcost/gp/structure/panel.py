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

    def differenced(self, y: Array, lag: float) -> Array:
        """Each row's y less that of `lag` earlier in its series; NaN if there is no such row."""
        places = self.times - self.times.min() + self.series * (np.ptp(self.times) + 2 * lag)
        earlier = np.searchsorted(places, places - 0.98 * lag, "right") - 1  # months differ
        has_one = earlier >= np.searchsorted(self.series, self.series)
        differences = np.empty(len(y))
        differences[self.order] = y[self.order] - np.where(has_one, y[self.order[earlier]], np.nan)
        return differences

    def changes(self, y: Array, lag: float, step: float) -> tuple[Array, np.ndarray]:
        """For each series, the mean square change of y over `lag`, and the number of changes.

        In a series that is too short for that, they are the changes over a `step`.
        """
        far, near = (self.differenced(y, gap)[self.order] for gap in (lag, step))
        is_long = np.bincount(self.series, ~np.isnan(far)) >= _LEAST_ROWS
        squares = np.where(is_long[self.series], far, near) ** 2
        counts = np.bincount(self.series, ~np.isnan(squares))
        return np.bincount(self.series, np.nan_to_num(squares)) / np.maximum(counts, 1), counts

    def power(self, y: Array, lag: float, step: float) -> float:
        """The posterior mean of the power that makes each series' changes alike in size.

        It cannot be tuned with the kernel, since the sizes depend on it.
        """
        start, logs = Transform.to_learn(y), []
        rows, (mean, sd) = np.bincount(self.series), start.prior
        for power in _POWERS:
            transform = replace(start, power=power)
            squares = self.changes(transform(y), lag, step)[0]
            slopes = np.bincount(self.series, transform.log_slope(y)[self.order])
            varies = squares > 0
            logs.append(np.sum(slopes[varies] - rows[varies] / 2 * np.log(squares[varies])))
        chances = softmax(np.array(logs) / _ROWS_A_CHANGE - 0.5 * ((_POWERS - mean) / sd) ** 2)
        return float(chances @ _POWERS)

    def sizes(self, X: Array, y: Array, lag: float, step: float) -> "Scales":
        """From each series' changes over `lag`, and from how those change over a `step`."""
        squares, counts = self.changes(y, lag, step)
        if not (squares > 0).any():
            ones = [np.ones(1) for _ in self.keys]
            return Scales(float(y.var() or 1.0), ones, ones)
        typical = float(np.exp(np.log(squares[squares > 0]).mean()))
        if not self.keys:
            return Scales(typical, [], [])
        jitter, pairs = self.changes(self.differenced(y, lag), step, step)
        logs = _shrunk_logs(squares, counts)
        ratios = _shrunk_logs(jitter / np.where(squares > 0, squares, 1), pairs)
        return Scales(typical, self._by_label(X, logs), self._by_label(X, logs + ratios))

    def _by_label(self, X: Array, logs: Array) -> list[Array]:
        """For each key, a factor for each label. Their product is about a series' exp(log / 2)."""
        labels, factors = X[self.order[np.searchsorted(self.series, np.arange(len(logs)))]], []
        for codes in labels[:, self.keys].T.astype(int) + 1:  # a missing label's code is -1
            effects = np.bincount(codes, logs) / np.maximum(np.bincount(codes), 1)
            effects[0] = 0.0
            logs = logs - effects[codes]
            factors.append(np.exp(effects[1:] / 2))
        return factors


class Scales(NamedTuple):
    """How large the changes of a panel's series are."""

    change: float  # the typical mean square
    slow: list[Array]  # for each key and label, the factor on the root of that
    fast: list[Array]  # the same for noise and short-term variation


def _shrunk_logs(squares: Array, counts: Array) -> Array:
    """The logs of mean squares less their mean, shrunk towards 0 by empirical Bayes."""
    shrunk, known = np.zeros(len(squares)), squares > 0
    if known.any():
        logs, errors = np.log(squares[known]), 2 * _ROWS_A_CHANGE / counts[known]
        between = max(logs.var() - errors.mean(), 0.1)
        shrunk[known] = (logs - logs.mean()) * between / (between + errors)
    return shrunk


def noise_sizes(kernel: Kernel) -> Pattern:
    """The noise's pattern that gives each series the size of a bound kernel's first term."""
    pattern = Pattern()
    for leaf in kernel.products()[0].values():
        if isinstance(leaf, Sizes):
            own = Pattern.of(leaf.positions[0], 0.0, np.arange(float(len(leaf.sizes))), 0.0, 1.0)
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
