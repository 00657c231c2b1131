"""A kernel taken apart: the effects, which are linear in known features, and the rest.

Every effect's features are scaled so that their coefficients are standard normal.
"""

from collections.abc import Iterator
from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from ...._data.checks import Array
from ....kernels import Constant, Kernel, LabelEffects, Linear, MainEffects, Sum
from ....kernels.base import per_entry
from ....kernels.effects import ORDERS
from ..parts import Part

_NOTHING = Constant(variance=0.0).replacing(positions=np.zeros(0, np.intp), tuned=())


class Terms:
    """The `rest` of a bound kernel, its `curves` (slopes among them), and its `labels`."""

    def __init__(self, kernel: Kernel) -> None:
        terms = list(_summands(kernel))
        kinds = np.array([_kind(term) for term in terms])
        groups: list[Any] = [[terms[i] for i in np.flatnonzero(kinds == kind)] for kind in range(3)]
        self.rest: Kernel = reduce(add, groups[0] or [_NOTHING])
        self.curves, self.labels = groups[1:]
        # For each of the kernel's hyperparameters and leaves: 0, 1 or 2, for the group it is in.
        self.of_entries = np.repeat(kinds, [len(term.tuned_values()) for term in terms])
        self.of_leaves = np.repeat(kinds, [len(term.leaves()) for term in terms])
        self.label_columns = [int(column) for leaf in self.labels for column in leaf.positions]

    @property
    def curve_count(self) -> int:
        """The number of the curves' features."""
        return sum(len(leaf.positions) * _width(leaf) for leaf in self.curves)

    @cached_property
    def label_sds(self) -> Array:
        return np.sqrt(np.hstack([[], *map(_variances, self.labels)]))

    def features(self, X: Array) -> Array:
        """Of the curves, with shape (rows, features)."""
        scaled = (_features(leaf, X) * np.sqrt(_variances(leaf)) for leaf in self.curves)
        return np.hstack([np.zeros((len(X), 0)), *scaled])

    def jacobian(self, kind: int) -> Array:
        """Derivatives of the log variances of the curves' features (1) or the label columns (2)."""
        leaves = self.curves if kind == 1 else self.labels
        return block_diag(np.zeros((0, 0)), *map(_log_jacobian, leaves))

    def split(self, part: Part) -> tuple[Part, Array, Array]:
        """What a part holds of the rest; and which features and label columns it holds."""
        held = {(p, c) for x in part.pieces for p in x.places for c in x.term.read_columns()}

        def mask(kind: int, leaves: list) -> Array:
            places = np.flatnonzero(self.of_leaves == kind)
            each = (
                np.repeat([(place, c) in held for c in leaf.positions], _width(leaf))
                for place, leaf in zip(places, leaves, strict=True)
            )
            return np.hstack([[], *each])

        rest = (piece for piece in part.pieces if not self.of_leaves[min(piece.places)])
        return Part(tuple(rest)), mask(1, self.curves), mask(2, self.labels)


class Levels:
    """The labels that some rows have, numbered through all the label columns."""

    def __init__(self, X: Array, columns: list[int]) -> None:
        self.columns, self.values = columns, [np.unique(X[:, column]) for column in columns]
        self.counts = np.array([len(values) for values in self.values], dtype=np.intp)

    def codes(self, X: Array) -> np.ndarray:
        """Of shape (rows, columns), with -1 for a label that is not among these."""
        codes, firsts = np.empty((len(X), len(self.columns)), np.intp), np.cumsum([0, *self.counts])
        for i, (x, values) in enumerate(zip(X.T[self.columns], self.values, strict=True)):
            places = np.minimum(np.searchsorted(values, x), len(values) - 1)
            codes[:, i] = np.where(values[places] == x, firsts[i] + places, -1)
        return codes

    def features(self, codes: np.ndarray, sds: Array) -> sparse.csr_array:
        """Each column's sd at each row's label, with shape (rows, levels)."""
        row, column = np.nonzero(codes >= 0)
        shape = len(codes), self.counts.sum()
        return sparse.csr_array((sds[column], (row, codes[row, column])), shape=shape)

    def unseen(self, X: Array, sds: Array) -> sparse.csr_array:
        """The features of the labels in X that are not among these."""
        new = Levels(X, self.columns)
        return new.features(np.where(self.codes(X) < 0, new.codes(X), -1), sds)


def _summands(kernel: Kernel) -> Iterator[Kernel]:
    if isinstance(kernel, Sum):
        yield from (*_summands(kernel.left), *_summands(kernel.right))
    else:
        yield kernel


def _kind(term: Kernel) -> int:
    """A subclass may have changed the formula, so it is no effect."""
    return {Linear: 1, MainEffects: 1, LabelEffects: 2}.get(type(term), 0)


def _features(leaf: Linear | MainEffects, X: Array) -> Array:
    x = X[:, leaf.positions]
    return leaf.features(x.T).T if isinstance(leaf, MainEffects) else x - leaf.center


def _shares(leaf: Any) -> Array:
    """Of a column's variance, among its features."""
    return leaf.shares if isinstance(leaf, MainEffects) else np.ones(1)


def _width(leaf: Any) -> int:
    return len(ORDERS) if isinstance(leaf, MainEffects) else 1


def _variances(leaf: Any) -> Array:
    return np.outer(np.broadcast_to(leaf.variance, len(leaf.positions)), _shares(leaf)).ravel()


def _log_jacobian(leaf: Any) -> Array:
    by_column = np.repeat(np.eye(len(leaf.positions)), _width(leaf), axis=1)
    rows = [*per_entry(by_column, leaf.variance)] if "variance" in leaf.tuned else []
    if "decay" in leaf.tuned:
        rows.append(np.tile(leaf.share_slopes, len(leaf.positions)))
    return np.reshape(rows, (len(rows), by_column.shape[1]))
