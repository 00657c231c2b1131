"""Candidate starts for the hyperparameter search, and the subsets of rows to try them on."""

from itertools import pairwise, permutations, product

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ..._data.checks import Array
from ..._numerics.trust_region import Point
from ...kernels.hyperparameters import Role
from ..inference.objective import Data
from ..model.space import Space

_EXCHANGES = 4
_FEW_COLUMNS = 3
_PAIRS = 1000  # of neighbours, to judge the noise by
_SWITCHED_OFF = 1.5  # a log length scale this far above its likely range has little effect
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
                short = np.log(0.1 * space.bulks[group.columns[i]])
                theta[group.entries.start + i] = max(short, group.range.blind[i])
                thetas.append(theta)
    return thetas


def reopened(space: Space, theta: Array) -> Array:
    """Bring back what was switched off: out there the gradient is too faint to do it."""
    theta = _shortened(space, theta, _SWITCHED_OFF)
    for group in space.groups:
        if group.role in (None, Role.VARIANCE, Role.SLOPE_VARIANCE) and not group.given:
            theta[group.entries] = np.maximum(theta[group.entries], group.range.low - 5)
        elif group.role is Role.LENGTH:
            theta[group.entries] = np.maximum(theta[group.entries], group.range.blind)
    return theta


def finer(space: Space, theta: Array) -> list[Array]:
    """If columns were switched off, a start from which their detail can replace some noise."""
    if np.array_equal(_shortened(space, theta, _SWITCHED_OFF), theta):
        return []
    theta = _shortened(space, reopened(space, theta), 0)
    if space.start.tunes_noise:
        theta[-1] = max(theta[-1] - np.log(10), space.bounds[0][-1])
    return [theta]


def fundamentals(space: Space, theta: Array) -> list[Array]:
    """Starts in which a period that was found is an overtone of a longer, sharper pattern."""
    thetas = []
    for group, following in pairwise(space.groups):
        if group.role is Role.PERIOD and not group.given and len(group.range.low) == 1:
            for multiple in (2, 3):
                new = theta.copy()
                new[group.entries] += np.log(multiple)
                if following.role is Role.RELATIVE_LENGTH:
                    new[following.entries] = np.minimum(new[following.entries], 0.5) - np.log(
                        multiple
                    )
                thetas.append(np.clip(new, *space.bounds))
    return thetas


def sharper(space: Space, theta: Array) -> list[Array]:
    """Where only a few columns matter, starts in which one of them explains some of the noise."""
    thetas = []
    for group in space.groups:
        if group.role is Role.LENGTH and space.start.tunes_noise and len(group.range.low) > 1:
            active = np.flatnonzero(theta[group.entries] < group.range.high - 0.5)
            for i in active if len(active) <= _FEW_COLUMNS else ():
                new = theta.copy()
                new[[group.entries.start + i, -1]] -= np.log([4, 10])
                thetas.append(np.clip(new, *space.bounds))
    return thetas


def shorter(space: Space, theta: Array, data: Data) -> list[Array]:
    """Starts with shorter length scales, if neighbours agree more closely than the noise allows.

    Then what passes for noise is signal, such as the seasons beside a trend.
    """
    thetas = []
    for group in space.groups:
        if group.role is not Role.LENGTH or not space.start.tunes_noise or len(data.X) < 30:
            continue
        spacing, scatter = _between_neighbours(data, group.columns, np.exp(theta[group.entries]))
        margin = max(2 * (3 / min(len(data.X), _PAIRS)) ** 0.5, 0.1)  # two standard errors
        if spacing > 0 and 0 < scatter < (1 - margin) * np.exp(theta[-1]):
            for shrink, share in product(np.geomspace(2 * spacing, 0.3, 5), (0.05, 0.5)):
                new = np.where(space.is_variance, np.minimum(theta, space.start.theta), theta)
                new[group.entries] += np.log(shrink)
                new[-1] = np.log(share * scatter)
                thetas.append(np.clip(new, *space.bounds))
    return thetas


def _between_neighbours(data: Data, columns: np.ndarray, lengths: Array) -> tuple[float, float]:
    """The typical distance to the nearest row, and half the mean squared difference in y."""
    points = (data.X[:, columns] - data.X[0, columns]) / lengths
    rows = np.arange(0, len(points), max(len(points) // _PAIRS, 1))
    distances, pairs = KDTree(points, balanced_tree=False).query(points[rows], 2, eps=0.5)
    differences = np.diff(data.targets[pairs, -1])
    return float(np.median(distances[:, 1])), 0.5 * float(np.mean(differences**2))


def _shortened(space: Space, theta: Array, margin: float) -> Array:
    """No log length scale more than `margin` above its likely range, or above its shortest peer."""
    theta = theta.copy()
    for group in space.groups:
        if group.role in (Role.LENGTH, Role.RELATIVE_LENGTH):
            excess = theta[group.entries] - group.range.high
            varies = group.range.lower < group.range.upper
            limit = margin + (max(excess[varies].min(), 0) if varies.sum() > 1 else 0)
            theta[group.entries] -= np.maximum(excess - limit, 0)
    return theta


def exchanges(space: Space, point: Point) -> list[Array]:
    """Starts in which one column takes over from another, the cheapest exchanges first.

    Related columns make local optima that differ only in which of them does the work.
    """
    if point.information is None:
        return []
    theta, scored = _shortened(space, point.theta, _SWITCHED_OFF), []
    sizes = np.sqrt(np.abs(point.information.diagonal())) + 1e-150
    likeness = point.information / sizes / sizes[:, None]
    for group in space.groups:
        if group.role is not Role.LENGTH:
            continue
        excess = dict(enumerate(theta[group.entries] - group.range.high, group.entries.start))
        varying = group.entries.start + np.flatnonzero(group.range.low < group.range.high)
        for i, j in permutations(varying, 2):
            if excess[i] < 1 and excess[j] - excess[i] > 0.7:
                cost = max(sizes[i], sizes[j]) ** 2 * (1 - likeness[i, j])
                scored.append((cost, i, j, excess[j] - excess[i]))
    chosen = sorted(scored)[:_EXCHANGES]
    thetas = np.tile(point.theta, (len(chosen), 1))
    for new, (_, i, j, gap) in zip(thetas, chosen, strict=True):
        new[[i, j]] = theta[i] + gap, theta[j] - gap
    return list(np.clip(thetas, *space.bounds))


def subset_order(space: Space, size: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """All rows, in an order whose first `size` or fewer make good subsets.

    They come in small clusters of neighbours. A plain random subset has no close pairs, and so
    takes fast variation for noise.
    """
    columns = [column for column in space.start.kernel.read_columns() if space.spreads[column]]
    shuffled = rng.permutation(len(space.data.X))
    if not columns:
        return shuffled
    X = space.data.X[:, columns]
    # Rounding breaks ties between neighbours in the same way whatever the units.
    standard = ((X - np.median(X, axis=0)) / space.bulks[columns]).astype(np.float32)
    clusters = KDTree(standard).query(standard[shuffled[: size // _CLUSTER]], _CLUSTER)[1]
    order = np.concatenate([clusters.ravel(), shuffled])
    return order[np.sort(np.unique(order, return_index=True)[1])]
