"""Quantiles of SciPy's univariate distributions, at normal scores far into both tails."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from .._data.checks import Array
from .._numerics.constants import SMALLEST

Function: TypeAlias = Callable[[Any], Any]

FARTHEST = 37.0  # the normal score whose tail is about SMALLEST
USUAL_REACH = 6.0  # the score up to which any quantile function is trusted, unless draws round off
_PROBES = np.array([7.0, 8, 10, 14, 20, 28, FARTHEST])
_NODES = np.linspace(-USUAL_REACH, USUAL_REACH, 401)
_ULPS = 256  # from a bound; any nearer, and the distance to it has too few digits
_LARGEST = 1e300  # a quantile beyond this is about to overflow
_LARGEST_TABLE = 2**20  # masses


def from_nearer_tail(lower: Function, upper: Function, z: Array) -> Array:
    """Apply the lower or the upper quantile function to scores (n, dim): 1 - p rounds to 1."""
    tail = np.maximum(ndtr(-np.abs(z)), SMALLEST)
    if z.shape[1] > 1:  # parameters differ by column, so the columns must stay in place
        return np.where(z > 0, np.asarray(upper(tail)), np.asarray(lower(tail)))
    x, high = np.empty_like(z), z > 0
    for side, quantile in ((high, upper), (~high, lower)):
        if side.any():
            x[side] = quantile(tail[side])
    return x


def continuous_quantiles(lower: Function, upper: Function, support: Any) -> Function:
    """Scores -> quantiles. They never round onto an end of the support, which may be singular."""
    start, end = np.asarray(support, dtype=float)
    inside = np.nextafter(start, end), np.nextafter(end, start)
    return lambda z: np.clip(from_nearer_tail(lower, upper, z), *inside)


def interpolated(exact: Function) -> Function:
    """A fast stand-in for quantiles of one column that take a root search at every point.

    A spline serves each cell where it proves accurate at the midpoint; `exact` serves the rest.
    """

    @cache
    def fit() -> tuple[Any, NDArray[np.bool_]]:
        from scipy.interpolate import CubicSpline

        x = exact(_NODES[:, None])[:, 0]
        spline = CubicSpline(_NODES[::2], np.nan_to_num(x[::2], posinf=0, neginf=0))
        accurate = np.abs(spline(_NODES[1::2]) - x[1::2]) < 1e-6 * spline(_NODES[1::2], 1)
        return spline, np.pad(accurate, 1)

    def quantiles(z: Array) -> Array:
        spline, accurate = fit()
        x, rough = spline(z), ~accurate[np.searchsorted(spline.x, z[:, 0])]
        scores, places = np.unique(z[rough], return_inverse=True)  # clipped scores repeat
        x[rough] = exact(scores[:, None])[places.ravel()]
        return x

    return quantiles


def reach(quantiles: Function, dim: int) -> tuple[Array, Array]:
    """The lowest and highest scores up to which the quantiles keep moving, and stay finite."""
    ends = []
    for sign in (-1, 1):
        end, exact = np.full(dim, USUAL_REACH), np.ones(dim, dtype=bool)
        for score in _PROBES:
            near, far = _probe(quantiles, sign * np.outer([score - 0.2, score], np.ones(dim)))
            exact &= (sign * (far - near) > 0) & (np.abs(far) < _LARGEST)
            if not exact.any():
                break
            end[exact] = score
        if (short := end == USUAL_REACH).any():
            end[short] = _last_resolved(quantiles, sign, dim)[short]
        ends.append(sign * end)
    return ends[0], ends[1]


def _last_resolved(quantiles: Function, sign: int, dim: int) -> Array:
    """How far out, on one side, floating point can tell the quantiles from their limit."""
    x = _probe(quantiles, sign * np.outer(_NODES, np.ones(dim)))
    x = np.clip(x, -_LARGEST, _LARGEST)
    count = (np.abs(x - x[-1]) > _ULPS * np.maximum(np.spacing(np.abs(x)), SMALLEST)).sum(axis=0)
    return np.where((count > 0) & (count < len(x) - 1), _NODES[count - 1], USUAL_REACH)


def _probe(quantiles: Function, z: Array) -> Array:
    """The quantiles, or NaN where SciPy objects to being asked."""
    with (
        warnings.catch_warnings(record=True, action="always") as complaints,
        np.errstate(all="ignore"),
    ):
        try:
            x = quantiles(z)
        except (ArithmeticError, ValueError, RuntimeError):
            return np.full_like(z, np.nan)
    return np.full_like(x, np.nan) if complaints else x


def discrete_quantiles(log_mass: Function, median: Array) -> Function | None:
    """Scores -> quantiles, from a table of the masses. None if they spread too far for one.

    SciPy's own discrete quantiles are slow, and fail beyond tails of 1e-16.
    """
    half = 64
    while half * median.size <= _LARGEST_TABLE:
        values = np.arange(-half, half + 1.0)[:, None] + median
        masses = np.exp(log_mass(values))
        if masses[[0, -1]].max() < SMALLEST and np.allclose(masses.sum(axis=0), 1, 0, 1e-8):
            return _look_up(values, masses / masses.sum(axis=0))
        half *= 4
    return None


def _look_up(values: Array, masses: Array) -> Function:
    below, above = np.cumsum(masses, axis=0).T.copy(), np.cumsum(masses[::-1], axis=0).T.copy()

    def column(j: int, z: Array) -> Array:
        return from_nearer_tail(
            lambda p: values[np.searchsorted(below[j], p), j],
            lambda p: values[-1 - np.searchsorted(above[j], p), j],
            z[:, j : j + 1],
        )

    return lambda z: np.hstack([column(j, z) for j in range(z.shape[1])])
