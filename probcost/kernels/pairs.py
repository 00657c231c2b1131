"""Sets of pairs of points, on which kernels are evaluated.

A kernel asks `Pairs` for coordinates or distances and never learns how they are laid out, so one
formula serves a tile of a matrix, a diagonal or a batch of neighbourhoods.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from .._data.checks import Array

Positions: TypeAlias = NDArray[np.intp]
Weights: TypeAlias = Array | None  # None stands for ones
Expand: TypeAlias = Callable[[Array], Array]  # from columns to features, each along the first axis

# Expanding (x - z)^2 as x^2 - 2 x z + z^2 is fast, but has the rounding error of x^2. It is used
# only while x^2 + z^2, in squared length scales, is below these limits for values and gradients.
_DISTANCE_LIMIT = 2e2
_GRADIENT_LIMIT = 1e3


def times(weights: Weights, factor: Array) -> Array:
    return factor if weights is None else weights * factor


class Points:
    """Rows of inputs, with the powers that turn sums over pairs into matrix products."""

    def __init__(self, values: Array, origin: Array) -> None:
        self.values = values
        self.origin = origin
        self._kept: dict[Hashable, Array] = {}

    def __len__(self) -> int:
        return len(self.values)

    def features(self, columns: Positions, expand: Expand, key: Hashable) -> Array:
        if key is None:
            return expand(self.values.T[columns])
        if key not in self._kept:
            self._kept[key] = expand(self.values.T[columns])
        return self._kept[key]

    @cached_property
    def powers(self) -> Array:
        """1, x and x^2 about the origin, with shape (1 + 2 columns, rows)."""
        centred = (self.values - self.origin).T
        return np.vstack([np.ones(len(self)), centred, centred**2])

    @cached_property
    def reach(self) -> Array:
        """The largest squared distance from the origin, by column."""
        return self.powers[1 + len(self.origin) :].max(axis=1)


class Pairs(ABC):
    """Pairs (x, z), laid out in an array of some `shape`."""

    shape: tuple[int, ...]

    @abstractmethod
    def sides(self, column: int, transform: Callable[[Array], Any] = np.asarray) -> tuple[Any, Any]:
        """One column of x and of z, transformed point by point, broadcastable to the layout."""

    @abstractmethod
    def squared_distance(self, columns: Positions, scale: Array) -> Array:
        """A new array of the sum over columns of scale (x - z)^2."""

    def quick_squared_distance(self, columns: Positions, scale: Array) -> Array:
        """The same to about 1e-14, which serves kernels whose slope is finite at 0."""
        return self.squared_distance(columns, scale)

    def features(self, columns: Positions, expand: Expand, key: Hashable = None) -> Any:
        """Features of x and of z, along a first axis. They may be kept under a `key`."""
        return tuple(expand(np.array(side)) for side in zip(*map(self.sides, columns), strict=True))

    def dot(self, left: Array, right: Array, scale: Array) -> Array:
        """The sum over features of scale * left * right."""
        return np.einsum("i...,i...->...", (left.T * scale).T, right)

    def matches(self, columns: Positions) -> Array:
        """For each column, along a first axis, 1 where x = z and otherwise 0."""
        return np.array([np.equal(*self.sides(column)) for column in columns], dtype=float)

    def difference(self, column: int) -> Array:
        x, z = self.sides(column)
        return x - z


class Diagonal(Pairs):
    """Each point with itself. Values that are the same for all points may have length 1."""

    def __init__(self, X: Array) -> None:
        self.X = X
        self.shape = (len(X),)

    def sides(self, column: int, transform: Callable[[Array], Any] = np.asarray) -> tuple[Any, Any]:
        side = transform(self.X[:, column])
        return side, side

    def squared_distance(self, columns: Positions, scale: Array) -> Array:
        return np.zeros(1)


class Grid(Pairs):
    """Every point on the left with every point on the right. They share an origin."""

    def __init__(self, left: Points, right: Points) -> None:
        self.left = left
        self.right = right
        self.shape = (len(left), len(right))

    def sides(self, column: int, transform: Callable[[Array], Any] = np.asarray) -> tuple[Any, Any]:
        x, z = self.left.values[:, column], self.right.values[:, column]
        return transform(x[:, None]), transform(z[None, :])

    def squared_distance(self, columns: Positions, scale: Array) -> Array:
        # Indexing would put the copies in Fortran order, on which cdist takes twice as long.
        x, z = self.left.values.take(columns, axis=1), self.right.values.take(columns, axis=1)
        return cdist(x, z, "sqeuclidean", w=scale)

    def features(self, columns: Positions, expand: Expand, key: Hashable = None) -> Any:
        left, right = (side.features(columns, expand, key) for side in (self.left, self.right))
        return left[:, :, None], right[:, None, :]

    def dot(self, left: Array, right: Array, scale: Array) -> Array:
        x, z = left[:, :, 0].T * scale, right[:, 0]
        return x @ z if len(scale) > 1 else x * z

    def matches(self, columns: Positions) -> Array:
        return np.equal(*self.features(columns, np.asarray, columns.tobytes())).astype(float)


class RepeatedGrid(Grid):
    """A grid that is evaluated many times, so that it pays to find distances from powers."""

    @cached_property
    def reach(self) -> Array:
        return self.left.reach + self.right.reach

    def quick_squared_distance(self, columns: Positions, scale: Array) -> Array:
        if self.reach[columns] @ scale > _DISTANCE_LIMIT:
            return self.squared_distance(columns, scale)
        width = len(self.reach)
        weights = np.zeros((width, 1))
        weights[columns, 0] = scale
        x, z = self.left.powers, self.right.powers
        # x^2 - 2 x z + z^2, as coefficients of 1, x and x^2.
        coefficients = np.empty_like(z)
        coefficients[0] = weights[:, 0] @ z[1 + width :]
        np.multiply(z[1 : 1 + width], -2 * weights, out=coefficients[1 : 1 + width])
        coefficients[1 + width :] = weights
        distances = x.T @ coefficients
        return np.abs(distances, out=distances)


class Contraction(ABC):
    """How a pullback sums weighted derivatives over pairs: to a number, or to an array."""

    def __init__(self, pairs: Pairs) -> None:
        self.pairs = pairs

    @abstractmethod
    def total(self, weights: Weights, factor: Array) -> Any:
        """The sum of weights * factor."""

    def totals(self, weights: Weights, factors: Array) -> Array:
        """The same for each of some factors."""
        return np.array([self.total(weights, factor) for factor in factors])

    def products(self, weights: Weights, left: Array, right: Array) -> Array:
        """For each feature, the sum of weights * left * right."""
        return np.array([self.total(weights, x * z) for x, z in zip(left, right, strict=True)])

    def squares(self, weights: Array, columns: Positions, scale: Array) -> Array:
        """For each column, the sum of weights * scale (x - z)^2."""
        totals = [self.total(weights, self.pairs.difference(c) ** 2) for c in columns]
        return (np.array(totals).T * scale).T

    def differences(self, weights: Array, columns: Positions) -> Any:
        """For each column, the sum of weights * (x - z)."""
        return [self.total(weights, self.pairs.difference(c)) for c in columns]


class ByRow(Contraction):
    """One sum for each left point."""

    def total(self, weights: Weights, factor: Array) -> Array:
        terms = np.broadcast_to(times(weights, factor), self.pairs.shape)
        return terms.reshape(len(terms), -1).sum(axis=1)

    def differences(self, weights: Array, columns: Positions) -> Any:
        if not isinstance(grid := self.pairs, Grid):
            return super().differences(weights, columns)
        x, z = (side.values[:, columns] - side.origin[columns] for side in (grid.left, grid.right))
        return x.T * weights.sum(axis=1) - z.T @ weights.T


class _Expanding(Contraction):
    """Contracts a grid's squared differences by matrix products, where that is accurate."""

    pairs: Grid

    @abstractmethod
    def _expanded(self, weights: Array) -> Array:
        """For every column, the sum of weights * (x^2 - 2 x z + z^2)."""

    def _full(self, weights: Weights) -> Array:
        if weights is not None and weights.shape == self.pairs.shape:
            return weights
        return np.broadcast_to(1.0 if weights is None else weights, self.pairs.shape)

    def squares(self, weights: Array, columns: Positions, scale: Array) -> Array:
        sums = (self._expanded(weights)[columns].T * scale).T
        far = (self.pairs.left.reach + self.pairs.right.reach)[columns] * scale > _GRADIENT_LIMIT
        if far.any():
            sums[far] = super().squares(weights, columns[far], scale[far])
        return sums


class Total(_Expanding):
    """One sum over a whole grid: the gradient of whatever the weights are the derivative of."""

    def total(self, weights: Weights, factor: Array) -> float:
        if weights is not None and weights.shape == factor.shape:
            return float(np.vdot(weights, factor))
        return float(np.broadcast_to(times(weights, factor), self.pairs.shape).sum())

    def totals(self, weights: Weights, factors: Array) -> Array:
        return factors.reshape(len(factors), -1) @ self._full(weights).ravel()

    def products(self, weights: Weights, left: Array, right: Array) -> Array:
        return np.vecdot(left[:, :, 0] @ self._full(weights), right[:, 0])

    def _expanded(self, weights: Array) -> Array:
        return _expand_squares(self.pairs.right, self.pairs.left.powers @ weights).sum(axis=1)


class TimesRight(_Expanding):
    """Each sum is M @ right, where M is the weighted derivative."""

    def __init__(self, pairs: Grid, right: Array) -> None:
        super().__init__(pairs)
        self.right = right

    def total(self, weights: Weights, factor: Array) -> Array:
        return self._times(self._full(times(weights, factor)))

    def totals(self, weights: Weights, factors: Array) -> Array:
        return self._times(times(weights, factors))

    def products(self, weights: Weights, left: Array, right: Array) -> Array:
        x, z = left[:, :, 0], right[:, 0]
        if weights is None:
            return x * (z @ self.right)[:, None]
        return x * ((z * self.right) @ self._full(weights).T)

    def _times(self, matrices: Array) -> Array:
        return matrices @ self.right

    def _expanded(self, weights: Array) -> Array:
        moments = (weights @ (self.pairs.right.powers * self.right).T).T
        return _expand_squares(self.pairs.left, moments)


class TimesBoth(TimesRight):
    """For a tile of a symmetric matrix and its mirror image: M @ right, then M.T @ left."""

    def __init__(self, pairs: Grid, left: Array, right: Array) -> None:
        super().__init__(pairs, right)
        self.left = left

    def products(self, weights: Weights, left: Array, right: Array) -> Array:
        x, z = left[:, :, 0], right[:, 0]
        far = (x @ self.left)[:, None] if weights is None else (x * self.left) @ self._full(weights)
        return np.hstack([super().products(weights, left, right), z * far])

    def _times(self, matrices: Array) -> Array:
        return np.concatenate([matrices @ self.right, self.left @ matrices], axis=-1)

    def _expanded(self, weights: Array) -> Array:
        far = _expand_squares(self.pairs.right, (self.pairs.left.powers * self.left) @ weights)
        return np.hstack([super()._expanded(weights), far])


def _expand_squares(points: Points, moments: Array) -> Array:
    """The sums of w (x - z)^2 by column and point x, from those of w, w z and w z^2."""
    split = 1 + len(points.origin)
    x, x_squared = points.powers[1:split], points.powers[split:]
    return x_squared * moments[0] - 2 * x * moments[1:split] + moments[split:]
