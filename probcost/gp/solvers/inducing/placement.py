"""Where the points go: chosen among all the rows, and then perhaps moved uphill."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy.optimize import minimize

from ...._data.checks import Array
from ....kernels import Kernel
from ..workers import Shared
from .basis import Resolution, label_columns
from .bound import Bound, Rows
from .derivatives import point_gradient
from .greedy import AIM, FINE, Indices, Sample, greedy

GROWTH = 1.3  # of the number of points, when they prove too few

_MOST_POINTS, _ALWAYS_ALLOWED = 2000, 1000  # the cap on points, for few and for many rows
_MAX_ROUNDS = 6  # of choosing points in the sample and trying them on all rows
_OVERLOOKED = 2  # a row joins the sample if it is this many times worse than the sample's worst
_ADDED_ROWS = 1000  # about the most that join in one round
_FEWEST_STEPS, _MOST_STEPS = 20, 1000  # of L-BFGS
_NEGLIGIBLE_NATS = 1e-3  # the least scale of the loss, which otherwise could be 0

# Amounts of work, as rows x points^2:
_MOST_WORK = 2.5e11  # in one evaluation, unless the user asks for more
_MOVING_WORK = 3e8  # in all the steps that move the points once


def most_points(rows: int) -> int:
    """The most points to choose, if the user gives no number."""
    return min(rows, int(np.clip((_MOST_WORK / rows) ** 0.5, _ALWAYS_ALLOWED, _MOST_POINTS)))


def choose(rows: Shared[Rows], kernel: Kernel, noise: Array, least: int, most: int) -> Array:
    """Greedy points, as few between `least` and `most` as resolve the rows.

    They are chosen in a sample and then tried on all rows. Rows that the sample had nothing like
    join it, and the choice is made again.
    """
    X = rows.value.X
    sample = Sample.of(kernel, X, noise, most)
    for _ in range(_MAX_ROUNDS):
        chosen, expected = select(
            greedy(kernel, X, noise, sample, most), least, lambda found: found.coarseness <= AIM
        )
        Z = _padded(X, chosen, sample, least)
        bound = Bound.of(rows, kernel, Z, noise)
        if bound.resolution.coarseness <= FINE:
            break
        overlooked = np.flatnonzero(bound.missed > _OVERLOOKED * max(expected.worst, AIM))
        if len(overlooked):
            sample = sample.including(_some_of(overlooked, bound.missed))
        elif len(Z) < most:
            least = min(int(GROWTH * len(Z)) + 1, most)
        else:
            break
    return Z


def select(
    steps: Iterable[tuple[Indices, Resolution]], least: int, enough: Callable[[Resolution], bool]
) -> tuple[Indices, Resolution]:
    """The first of the greedy steps that has `least` points and is fine enough, or the last."""
    chosen, resolution = np.zeros(0, dtype=np.intp), Resolution(0.0, 0.0, 0.0)
    for chosen, resolution in steps:
        if len(chosen) >= least and enough(resolution):
            break
    return chosen, resolution


def _padded(X: Array, chosen: Indices, sample: Sample, least: int) -> Array:
    """The chosen rows and then random distinct ones, which other hyperparameters may need."""
    if len(chosen) >= least:
        return X[chosen]
    rows = np.append(chosen, sample.rows)
    firsts = np.unique(X[rows], axis=0, return_index=True)[1]
    return X[rows[np.sort(firsts)[:least]]]


def _some_of(rows: Indices, missed: Array) -> Indices:
    """The worst rows, and a spread of the others in case the worst all lie together."""
    ranked = rows[np.argsort(-missed[rows])]
    return np.append(ranked[: _ADDED_ROWS // 4], ranked[:: 1 + len(rows) // _ADDED_ROWS])


def move(rows: Shared[Rows], kernel: Kernel, noise: Array, Z: Array) -> Array:
    """Points with a greater bound, by a limited number of L-BFGS steps. Labels stay."""
    X = rows.value.X
    movable = np.setdiff1d(kernel.read_columns(), label_columns(kernel, X))
    if not len(movable):
        return Z
    units = X[:, movable].std(axis=0) / len(Z) ** (1 / len(movable))  # about the points' spacing
    start = Bound.of(rows, kernel, Z, noise)
    # The trace is about as much as moving can gain, so it sets the scale of the tolerance.
    scale = max(start.sums.trace, _NEGLIGIBLE_NATS)

    def moved(shifts: Array) -> Array:
        points = Z.copy()
        points[:, movable] += shifts.reshape(len(Z), -1) * units
        return points

    def loss(shifts: Array) -> tuple[float, Array]:
        bound = Bound.of(rows, kernel, moved(shifts), noise)
        gradient = point_gradient(rows, bound, Z.shape)[:, movable] * units
        return (start.evidence.value - bound.evidence.value) / scale, -gradient.ravel() / scale

    steps = int(np.clip(_MOVING_WORK / (len(X) * len(Z) ** 2), _FEWEST_STEPS, _MOST_STEPS))
    options = {"maxfun": steps, "maxcor": 30, "ftol": 1e-6}
    shifts = np.zeros(len(Z) * len(movable))
    return moved(minimize(loss, shifts, jac=True, method="L-BFGS-B", options=options).x)
