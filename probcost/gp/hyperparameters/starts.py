"""Starts for the hyperparameter search, and the subsets of rows to try them on."""

from itertools import pairwise, permutations, product

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ..._data.checks import Array
from ..._numerics.trust_region import Point
from ...kernels.hyperparameters import Role
from ..inference.objective import Objective
from ..model.parameters import Block
from ..model.space import Range, Space
from ..solvers.base import residual_weights
from ..solvers.exact import Exact
from .surface import Surface

_EXCHANGES = 4  # that are ranked at a time
_PATCH = 500  # rows, which tell the correlation of neighbours to within 0.06
_SWITCHED_OFF = 1.5  # a log length scale this far above its likely range has little effect
_SELDOM = 0.05  # of the rows; a small subset may hold none of so few


def scattered(space: Space, rng: np.random.Generator) -> Array:
    """A Latin hypercube, in which the columns of one hyperparameter move together."""
    count = 4 * len(space.ranges)
    thetas = np.tile(space.start.theta, (count, 1))
    for block, limits in space.ranges:
        if block.role is not Role.PERIOD:
            shares = rng.permutation(np.linspace(0, 1, count))[:, None]
            thetas[:, block.entries] = limits.low + shares * (limits.high - limits.low)
        elif block.name not in space.given:
            for entry, column in enumerate(block.columns, block.entries.start):
                if space.spreads[column]:
                    peaks = space.periods(column)  # the strongest may be an overtone
                    periods = np.resize([*peaks, *peaks[0] * np.arange(1, 4)], count)
                    thetas[:, entry] = np.log(rng.permutation(periods))
    return thetas


def one_short_column(space: Space, start: Array) -> list[Array]:
    """Fast variation along one column is invisible while the others blur it."""
    thetas = []
    for block, limits in space.with_role(Role.LENGTH):
        # The lower bound is a hundredth of a column's gaps, and half a gap leaves no rows related.
        shorts = np.maximum(np.log(0.1 * space.robust_spreads[block.columns]), limits.lower + 4)
        for i in np.flatnonzero(limits.varies) if block.size > 1 else ():
            theta = start.copy()
            theta[block.entries] = np.where(np.arange(block.size) == i, shorts, limits.high + 1)
            thetas.append(theta)
    return thetas


def scaled(space: Space, start: Array) -> list[Array]:
    """The start with all length scales shorter."""
    thetas = np.tile(start, (2, 1))
    for block, limits in space.with_role(Role.LENGTH):
        thetas[:, block.entries] += np.outer([0.35, 0.7], limits.low - start[block.entries])
    return list(thetas)


def all_columns(space: Space, theta: Array) -> list[Array]:
    """If columns are switched off, a start from which their detail can replace some of the noise.

    So far out, the gradient is too faint to bring them back.
    """
    new = theta.copy()
    for block, limits in space.with_role(Role.LENGTH, Role.RELATIVE_LENGTH):
        new[block.entries] = _capped(theta[block.entries], limits, 0.0)
    if (theta - new).max() < _SWITCHED_OFF:
        return []
    for block, _ in space.with_role(Role.NOISE):
        new[block.entries] -= np.log(10)
    return [new]


def _capped(lengths: Array, limits: Range, margin: float) -> Array:
    """No log length more than `margin` above its likely range, or above its shortest peer."""
    excess = lengths - limits.high
    shortest = max(excess[limits.varies].min(), 0) if limits.varies.sum() > 1 else 0
    return limits.high + np.minimum(excess, shortest + margin)


def longer_periods(space: Space, theta: Array) -> list[Array]:
    """Starts in which a period that was found is an overtone of a longer, sharper pattern."""
    thetas = []
    for (block, _), (detail, _) in pairwise(space.ranges):
        if block.role is Role.PERIOD and block.name not in space.given and block.size == 1:
            for shift in np.log([2, 3]):
                new = theta.copy()
                new[block.entries] += shift
                if detail.role is Role.RELATIVE_LENGTH:
                    new[detail.entries] = np.minimum(new[detail.entries], 0.5) - shift
                thetas.append(new)
    return thetas


def shorter(surface: Surface, point: Point) -> list[Array]:
    """Starts with shorter length scales and less noise, if neighbours have like residuals.

    That is the test of Durbin and Watson. What passes for noise is then signal, such as the seasons
    beside a trend.
    """
    space, theta, thetas = surface.space, point.theta, []
    if not space.start.noise.is_tuned or len(surface.objective.data) < 30:
        return []
    for block, _ in space.with_role(Role.LENGTH):
        spacing, agree = _neighbours(surface.objective, theta, block)
        if not agree:
            continue
        for shrink, share in product(np.geomspace(2 * spacing, 0.3, 5), (1e-3, 0.03, 0.5)):
            new = theta.copy()
            new[block.entries] += np.log(shrink)
            for noise, _ in space.with_role(Role.NOISE):
                new[noise.entries] += np.log(share)
            for variance, _ in space.with_role(Role.VARIANCE):
                start = space.start.theta[variance.entries]
                new[variance.entries] = np.minimum(theta[variance.entries], start)
            thetas.append(new)
    return thetas


def _neighbours(objective: Objective, theta: Array, lengths: Block) -> tuple[float, bool]:
    """The typical distance to the nearest row, and whether its residual is like a row's own.

    Of many rows it takes those in one patch, which are few enough to solve exactly.
    """
    moved = objective.moved(theta)
    X, rows = moved.data.X[:, lengths.columns], min(len(moved.data), _PATCH)
    points = (X - np.median(X[:_PATCH], axis=0)) / np.exp(theta[lengths.entries])
    # Rounding breaks ties in the same way whatever the units.
    patch = np.argsort(np.vecdot(points, points).astype(np.float32), kind="stable")[:rows]
    if rows < len(X) or not isinstance(moved.solver, Exact):
        moved = moved.prepare(moved.hyperparameters, moved.data.subset(patch), Exact())
        points = points[patch]
    posterior = moved.conditioned().posteriors[0]
    distances, pairs = KDTree(points, balanced_tree=False).query(points, 2, eps=0.5)
    own, near = (posterior.solved @ residual_weights(posterior.gram))[pairs].T
    spacing, two_errors = float(np.median(distances[:, 1])), 2 * (2 / rows) ** 0.5
    return spacing, bool(spacing > 0 and own @ near > two_errors * (own @ own))


def exchanges(space: Space, point: Point) -> list[Array]:
    """Starts in which one column takes over from another, the cheapest exchanges first.

    Related columns make local optima that differ only in which of them does the work.
    """
    if point.information is None:
        return []
    sizes = np.sqrt(np.abs(point.information.diagonal())) + 1e-150
    correlations, scored = point.information / sizes / sizes[:, None], []
    for block, limits in space.with_role(Role.LENGTH):
        first, varying = block.entries.start, np.flatnonzero(limits.varies)
        lengths = _capped(point.theta[block.entries], limits, _SWITCHED_OFF) - limits.high
        for i, j in permutations(varying, 2):
            if lengths[i] < 1 and lengths[j] - lengths[i] > 0.7:  # i works, and j much less so
                pair = [first + i, first + j]
                theta = point.theta.copy()
                theta[pair] = limits.high[[i, j]] + lengths[[j, i]]
                scored.append((sizes[pair].max() ** 2 * (1 - correlations[*pair]), theta))
    return [theta for _, theta in sorted(scored, key=lambda entry: entry[0])[:_EXCHANGES]]


def subset_order(
    space: Space, size: int, rng: np.random.Generator, cluster: int = 3
) -> NDArray[np.intp]:
    """All rows, in an order whose first `size` or fewer make good subsets.

    They come a `cluster` of neighbours at a time. A plain random subset has no close pairs, and so
    takes fast variation for noise. A column that seldom varies does so in the very first rows: a
    subset would switch off a constant one, and it is a long climb back.
    """
    columns = [column for column in space.start.kernel.read_columns() if space.spreads[column]]
    shuffled = rng.permutation(len(space.data))
    if not columns:
        return shuffled
    X = space.data.X[:, columns]
    # Rounding breaks ties between neighbours in the same way whatever the units.
    standard = ((X - np.median(X, axis=0)) / space.robust_spreads[columns]).astype(np.float32)
    clusters = KDTree(standard).query(standard[shuffled[: size // cluster]], cluster)[1]
    is_unusual = standard[shuffled] != 0
    rare = shuffled[is_unusual.argmax(axis=0)[is_unusual.mean(axis=0) < _SELDOM]]
    return without_repeats(np.concatenate([rare, clusters.ravel(), shuffled]))


def without_repeats(order: NDArray[np.intp]) -> NDArray[np.intp]:
    return order[np.sort(np.unique(order, return_index=True)[1])]
