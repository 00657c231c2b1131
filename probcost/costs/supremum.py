"""The largest difference between two functions, by a scan whose peaks are then refined."""

import math
from bisect import bisect

import numpy as np
from scipy import optimize
from scipy.stats import qmc

from .._data.callables import overflows
from .._data.checks import Array
from .._numerics.constants import EPSILON
from .._util.warnings import warn_accuracy
from .difference import ACCURACY, FAR, SCAN_SIZE, Difference


@np.errstate(all="ignore")
def supremum(difference: Difference) -> float:
    if len(difference.bounds) > 1:
        return _in_box(difference)
    x = difference.grid()
    sizes, limits = difference.largest(x), []
    if np.isinf(difference.bounds).any():
        ends = [end for end in difference.bounds[0] if math.isinf(end)]
        limits = [_limit(difference, np.sort(np.sign(end) * x), np.sign(end)) for end in ends]
        # Far out the functions may be huge, and their difference nothing but rounding.
        rounding = difference.rounding(x)
        surest = np.argmax(np.fmax(sizes - rounding, -np.inf))
        allowed = max(10 * ACCURACY * sizes[surest], 2 * rounding[surest])
        sizes = np.where((rounding > allowed) & (sizes < np.inf), 0, sizes)
    places, heights = difference.peaks(x, sizes)
    return math.inf if _has_pole(difference, places) else float(max([heights.max(), *limits]))


def _limit(difference: Difference, distances: Array, sign: float) -> float:
    """What the difference tends to at sign * infinity, if it is still growing on the way there."""
    distances, sizes = _clear_of_rounding(difference, distances[distances > 1], sign)
    before_last_decade = sizes[distances < distances.max(initial=0) / 10].max(initial=0)
    if sizes.max(initial=0) <= before_last_decade * (1 + ACCURACY**2):
        return 0.0
    if distances[-1] >= FAR / 10:  # Follow it for as long as the functions can be evaluated.
        further = np.geomspace(distances[-1], 1e300, SCAN_SIZE // 4)
        stop = bisect(further, False, key=lambda far: overflows(difference, sign * far))
        distances, sizes = _clear_of_rounding(difference, np.r_[distances, further[:stop]], sign)
    peak = difference.peaks(sign * distances[:: int(sign)], sizes[:: int(sign)])[1].max()
    return max(peak, _extrapolated(np.log(distances), np.maximum.accumulate(sizes)))


def _clear_of_rounding(
    difference: Difference, distances: Array, sign: float
) -> tuple[Array, Array]:
    """The distances at which the difference has about seven digits, and its sizes there."""
    sizes = difference.largest(sign * distances)
    clear = difference.rounding(sign * distances) <= 10 * ACCURACY * sizes
    return distances[clear], sizes[clear]


def _extrapolated(logs: Array, highest: Array) -> float:
    """The limit of a rising curve, by Aitken's delta-squared process.

    That is exact if the curve rises by geometric steps. A power of x does so on even steps in
    log x, and a power of log x on even steps in log log x.
    """
    for spaced in (np.linspace, np.geomspace):
        rises = np.diff(np.interp(spaced(logs[-1] / 2, logs[-1], 4), logs, highest))
        if rises[-1] <= ACCURACY * highest[-1]:
            return float(highest[-1])
        earlier, ratio = rises[1:] / rises[:-1]
        rest = rises[-1] * ratio / (1 - ratio)
        if ratio < 1 - 1e-4 and abs(rest * (ratio - earlier)) < ACCURACY * highest[-1] * (
            1 - ratio
        ):
            return float(highest[-1] + rest)
    if ratio >= 1 - 1e-3:
        return math.inf
    warn_accuracy(
        f"sup_error is at least {highest[-1]:.6g}, but the difference is still growing as far out "
        "as it can be computed. Use a finite domain, or change variables."
    )
    return float(highest[-1] + rest)


def _has_pole(difference: Difference, places: Array) -> bool:
    """Whether the difference rises towards one of these points without slowing, as log does."""
    lower, upper = difference.bounds.T
    finest = EPSILON * np.maximum(np.abs(places), np.minimum(upper - lower, 1) / SCAN_SIZE)
    steps = np.multiply.outer(20.0 ** np.arange(7, 1, -1), finest)
    x = np.clip(places + np.multiply.outer([-1, 1], steps), lower, upper)
    points = x.reshape(-1, *places.shape[1:])
    sizes = np.fmax(difference.largest(points) - difference.rounding(points), 0)
    sizes = sizes.reshape(x.shape[:3])  # by side, by step and by place
    rises = np.diff(sizes, axis=1)
    steady = (rises[:, 1:] > 0.99 * rises[:, :-1]).all(axis=1)
    return bool((steady & (rises[:, 0] > 1e-3 * sizes[:, 0])).any())


def _in_box(difference: Difference) -> float:
    lower, upper = difference.bounds.T
    if np.isinf(difference.bounds).any():
        raise ValueError("In several dimensions, sup_error needs a finite domain.")

    def folded(u: Array) -> Array:
        # A sine folds all of space onto the box, so the search meets no walls, and corners,
        # where the worst error often is, are as easy to reach as anywhere.
        return np.clip(lower + (upper - lower) * np.sin(u) ** 2, lower, upper)

    points = qmc.Sobol(len(lower), rng=0).random(SCAN_SIZE) * (np.pi / 2)
    scanned = difference.largest(folded(points))
    top = float(scanned.max())
    if not 0 < top < math.inf:
        return top
    climbs = [
        optimize.minimize(
            lambda u: -difference.largest(folded(u[None]))[0] / top,
            start,
            method="Nelder-Mead",
            options={"xatol": 1e-8, "fatol": 1e-12, "adaptive": True},
        )
        for start in points[np.argsort(-scanned)[:8]]
    ]
    if _has_pole(difference, folded(np.array([climb.x for climb in climbs]))):
        return math.inf
    return top * max(-float(climb.fun) for climb in climbs)
