"""Candidate starts for the hyperparameter search, and the subsets of rows to try them on."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from .._checks import Array
from ..kernels.hyperparameters import Role
from .space import Space

_CLUSTER = 3  # rows that enter a subset together


def candidates(space: Space, rng: np.random.Generator) -> Array:
    """Values of theta spread over the likely ranges, of shape (candidates, len(theta))."""
    return np.clip([*_scattered(space, rng), *_one_short_column(space)], *space.bounds)


def _scattered(space: Space, rng: np.random.Generator) -> Array:
    """A Latin hypercube, in which the columns of one hyperparameter move together."""
    count = 4 * len(space.groups)
    thetas = np.tile(space.start.theta, (count, 1))
    for group in space.groups:
        if group.role is not Role.PERIOD:
            shares = rng.permutation(np.linspace(0, 1, count))[:, None]
            thetas[:, group.entries] = group.range.low + shares * (
                group.range.high - group.range.low
            )
        elif not group.given:
            for entry, column in enumerate(group.columns, group.entries.start):
                if space.spreads[column]:
                    thetas[:, entry] = np.log(rng.permutation(_periods(space, column, count)))
    return thetas


def _periods(space: Space, column: int, count: int) -> Array:
    """The strongest peak may be an overtone, so its multiples are tried too."""
    peaks = space.periods(column)
    return np.resize([peaks[0], *peaks[1:], peaks[0], 2 * peaks[0], 3 * peaks[0]], count)


def _one_short_column(space: Space) -> list[Array]:
    """Fast variation along one column is invisible while the others blur it."""
    thetas = []
    for group in space.groups:
        if group.role is Role.LENGTH and len(group.range.low) > 1:
            for i in np.flatnonzero(group.range.low < group.range.high):
                theta = space.start.theta
                theta[group.entries] = group.range.high + 1
                theta[group.entries.start + i] = np.log(0.1 * space.spreads[group.columns[i]])
                thetas.append(theta)
    return thetas


def subset_order(space: Space, size: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """All rows, in an order whose first `size` or fewer make good subsets.

    They come in small clusters of neighbours. A plain random subset has no close pairs, and so
    takes fast variation for noise.
    """
    columns = np.unique(np.concatenate([leaf.positions for leaf in space.start.kernel.leaves()]))
    columns = columns[space.spreads[columns] > 0]
    shuffled = rng.permutation(len(space.data.X))
    if not len(columns):
        return shuffled
    X = space.data.X[:, columns]
    # Rounding breaks ties between neighbours in the same way whatever the units.
    standard = ((X - X.mean(axis=0)) / space.spreads[columns]).astype(np.float32)
    clusters = KDTree(standard).query(standard[shuffled[: size // _CLUSTER]], _CLUSTER)[1]
    order = np.concatenate([clusters.ravel(), shuffled])
    return order[np.sort(np.unique(order, return_index=True)[1])]
