"""A smooth change of variables on each axis of the unit cube, fitted to flatten the integrand.

If log |f| is close to a sum of functions of one coordinate each, sampling from their product makes
the terms nearly constant. Regression finds those functions from far fewer points than histograms
need, and a smooth map keeps the fast convergence of Sobol points, which a stepped one loses.
"""

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy.integrate import cumulative_trapezoid

from .._checks import Array
from .spaces import Draws, Proposal

_KNOTS = 1024
_MAX_DEGREE = 10
_MAX_COEFFICIENTS = 200
_POINTS_PER_COEFFICIENT = 8
_LEAST_DENSITY = 0.02  # no stretch of an axis is sampled more thinly than this


class Warp:
    """Stretches each axis before `inner` sees it. `slopes` (dim, knots + 1) are joined linearly."""

    def __init__(self, inner: Proposal, slopes: Array) -> None:
        self._inner, self.dim = inner, inner.dim
        positions = cumulative_trapezoid(slopes, dx=1 / _KNOTS, initial=0)
        self._slopes = slopes / positions[:, -1:]
        self._positions = positions / positions[:, -1:]
        self._bends = np.diff(self._slopes)

    def draw(self, u: Array) -> Draws:
        warped, log_slope = np.empty_like(u), np.zeros(len(u))
        for j in range(self.dim):  # by column, to stay in cache
            offset = u[:, j] * _KNOTS
            cell = offset.astype(np.intp)
            offset -= cell
            first = self._slopes[j].take(cell)
            slope = first + offset * self._bends[j].take(cell)
            warped[:, j] = self._positions[j].take(cell) + (first + slope) * offset * (0.5 / _KNOTS)
            log_slope += np.log(slope)
        draws = self._inner.draw(np.minimum(warped, np.nextafter(1, 0), out=warped))
        return draws._replace(log_weight=draws.log_weight + log_slope)


def fit_warp(inner: Proposal, u: Array, log_sizes: Array) -> Warp | None:
    """The warp that flattens terms with the given log sizes at `u`. None if they are too few."""
    usable = log_sizes > log_sizes.max() - 50
    dim = u.shape[1]
    affordable = usable.sum() // (_POINTS_PER_COEFFICIENT * dim)
    degree = min(affordable, _MAX_DEGREE, max(_MAX_COEFFICIENTS // dim, 2))
    if degree < 2:
        return None
    rows = np.flatnonzero(usable)[: 2 * _POINTS_PER_COEFFICIENT * _MAX_COEFFICIENTS]
    coefficients = _regress(u[rows], log_sizes[rows] - log_sizes.max(), degree)
    grid = np.linspace(0, 1, 4 * _KNOTS + 1)
    curves = coefficients @ chebvander(2 * grid - 1, degree)[:, 1:].T
    slopes = [_slopes(grid, curve, seen) for curve, seen in zip(curves, u[rows].T, strict=True)]
    return Warp(inner, np.array(slopes))


def _regress(u: Array, log_sizes: Array, degree: int) -> Array:
    """Chebyshev coefficients (dim, degree) of the additive fit, which favours the large terms."""
    n, dim = u.shape
    features = chebvander(2 * u.T - 1, degree).transpose(2, 0, 1)[1:].reshape(-1, n)
    weights = np.exp(np.minimum(log_sizes - np.quantile(log_sizes, 0.75), 0) / 2)
    features -= (features @ weights / weights.sum())[:, None]
    features *= np.sqrt(weights)
    gram = features @ features.T + 1e-10 * n * np.eye(len(features))
    return np.linalg.solve(gram, features @ (log_sizes * np.sqrt(weights))).reshape(degree, dim).T


def _slopes(grid: Array, log_density: Array, seen: Array) -> Array:
    """The slope, at even knots, of the quantile function of a density given on a grid."""
    # A polynomial says nothing far beyond the points that it was fitted to.
    margin = 8 * np.ptp(seen) / len(seen)
    log_density = np.interp(
        np.clip(grid, seen.min() - margin, seen.max() + margin), grid, log_density
    )
    density = np.exp(log_density - log_density.max())
    density = np.hypot(density / density.mean(), _LEAST_DENSITY)
    mass = cumulative_trapezoid(density, initial=0)
    return 1 / np.interp(np.linspace(0, mass[-1], _KNOTS + 1), mass, density)
