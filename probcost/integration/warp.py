"""A smooth change of variables on each axis of the unit cube, fitted to flatten the integrand.

If log |f| is close to a sum of functions of one coordinate each, sampling from their product makes
the terms nearly constant. Regression finds those functions from far fewer points than histograms
need, and a smooth map keeps the fast convergence of Sobol points, which a stepped one loses.
The idea of a separable map is that of VEGAS (Lepage 1978).
"""

from typing import NamedTuple

import numpy as np
import scipy  # its submodules load on first use
from numpy.polynomial.chebyshev import chebvander

from .._data.checks import Array
from .spaces import Draws, Proposal, Space

_KNOTS = 1024  # cells in the table of each axis's map
_GRID = np.linspace(0, 1, 4 * _KNOTS + 1)
_MAX_DEGREE = 10  # of each axis's polynomial
_MAX_COEFFICIENTS = 200  # over all axes; the regression costs their square for each point
_POINTS_PER_COEFFICIENT = 8  # with fewer, the polynomials fit noise
_MAX_SHARPNESS = 256  # the slope changes by a factor of e over no less than 1 / this of the axis


class _Stretch:
    """A map of each axis onto itself, whose `slopes` (dim, knots + 1) are joined linearly."""

    def __init__(self, slopes: Array) -> None:
        positions = scipy.integrate.cumulative_trapezoid(slopes, dx=1 / _KNOTS, initial=0)
        self._slopes = slopes / positions[:, -1:]
        self._positions = positions / positions[:, -1:]
        self._bends = np.diff(self._slopes)

    def __call__(self, u: Array) -> tuple[Array, Array]:
        moved, log_slope = np.empty_like(u), np.zeros(len(u))
        for j in range(u.shape[1]):  # by column, to stay in cache
            offset = u[:, j] * _KNOTS
            cell = offset.astype(np.intp)
            offset -= cell
            first = self._slopes[j].take(cell)
            slope = first + offset * self._bends[j].take(cell)
            moved[:, j] = self._positions[j].take(cell) + (first + slope) * offset * (0.5 / _KNOTS)
            log_slope += np.log(slope)
        return np.minimum(moved, np.nextafter(1, 0), out=moved), log_slope

    def undo(self, moved: Array) -> tuple[Array, Array]:
        """The points that map to `moved`, and the log Jacobian there."""
        u, log_slope = np.empty_like(moved), np.zeros(len(moved))
        for j, positions in enumerate(self._positions):
            cell = np.searchsorted(positions[1:-1], moved[:, j])
            first, rise = self._slopes[j].take(cell), (moved[:, j] - positions.take(cell)) * _KNOTS
            slope = np.sqrt(first**2 + 2 * self._bends[j].take(cell) * rise)
            u[:, j] = (cell + 2 * rise / (first + slope)) / _KNOTS
            log_slope += np.log(slope)
        return u, log_slope


class Warp:
    """A proposal that stretches uniform points, any number of times, for the space's base."""

    def __init__(self, space: Space, stretches: tuple[_Stretch, ...] = ()) -> None:
        self._space, self.dim, self._stretches = space, space.dim, stretches

    def apply(self, u: Array) -> tuple[Array, Array | float]:
        """The stretched points, and the log Jacobian."""
        log_jacobian: Array | float = 0.0
        for stretch in self._stretches:
            u, log_slope = stretch(u)
            log_jacobian = log_jacobian + log_slope
        return u, log_jacobian

    def log_jacobian_at(self, moved: Array) -> Array | float:
        """The log Jacobian at the points that `apply` takes to `moved`."""
        log_jacobian: Array | float = 0.0
        for stretch in reversed(self._stretches):
            moved, log_slope = stretch.undo(moved)
            log_jacobian = log_jacobian + log_slope
        return log_jacobian

    def draw(self, u: Array) -> Draws:
        u, log_jacobian = self.apply(u)
        draws = self._space.draw(u)
        return draws._replace(log_weight=draws.log_weight + log_jacobian)

    def place(self, u: Array) -> Array:
        return self._space.place(self.apply(u)[0])

    def logpdf(self, y: Array) -> Array:
        return self._space.logpdf(y) - self.log_jacobian_at(self._space.cdf(y))

    def flattened(self, u: Array, log_sizes: Array) -> "Warp | None":
        """One more stretch, fitted to the log sizes of the terms at `u`; None if too few count."""
        usable = log_sizes > log_sizes.max() - 50
        affordable = int(usable.sum()) // (_POINTS_PER_COEFFICIENT * self.dim)
        degree = min(affordable, _MAX_DEGREE, max(_MAX_COEFFICIENTS // self.dim, 2))
        if degree < 2:
            return None
        rows = np.flatnonzero(usable)[: 2 * _POINTS_PER_COEFFICIENT * _MAX_COEFFICIENTS]
        coefficients = _regress(u[rows], log_sizes[rows] - log_sizes.max(), degree)
        curves = coefficients @ chebvander(2 * _GRID - 1, degree)[:, 1:].T
        sharpness = min(len(u) / 4, _MAX_SHARPNESS)
        pairs = zip(curves, u[rows].T, strict=True)
        slopes = [_slopes(curve, seen, sharpness) for curve, seen in pairs]
        return Warp(self._space, (_Stretch(np.array(slopes)), *self._stretches))


class Bend(NamedTuple):
    """A slight bend of the one axis of `inner`: u + amount u (1 - u).

    On a line, all replicates share their strata, so all can put the same number of points beyond
    a jump, and agree on a wrong value. Bending each by a few strata makes them differ.
    """

    inner: Proposal
    amount: float

    def draw(self, u: Array) -> Draws:
        draws = self.inner.draw(self._bent(u))
        log_slope = np.log1p(self.amount * (1 - 2 * u[:, 0]))
        return draws._replace(log_weight=draws.log_weight + log_slope)

    def place(self, u: Array) -> Array:
        return self.inner.place(self._bent(u))

    def _bent(self, u: Array) -> Array:
        return np.minimum(u + self.amount * u * (1 - u), np.nextafter(1, 0))


def _regress(u: Array, log_sizes: Array, degree: int) -> Array:
    """Chebyshev coefficients (dim, degree) of the additive fit, which favours the large terms."""
    n, dim = u.shape
    features = chebvander(2 * u.T - 1, degree).transpose(2, 0, 1)[1:].reshape(-1, n)
    weights = np.exp(np.minimum(log_sizes - np.quantile(log_sizes, 0.75), 0) / 2)
    features -= (features @ weights / weights.sum())[:, None]
    features *= np.sqrt(weights)
    gram = features @ features.T + 1e-10 * n * np.eye(len(features))
    return np.linalg.solve(gram, features @ (log_sizes * np.sqrt(weights))).reshape(degree, dim).T


def _slopes(log_density: Array, seen: Array, sharpness: float) -> Array:
    """The slope, at even knots, of the quantile function of a density given on the grid."""
    # Beyond the points that counted, the integrand is negligible and the polynomial is wild.
    margin = 8 * np.ptp(seen) / len(seen) + _GRID[1]
    log_density = np.where(
        np.clip(_GRID, seen.min() - margin, seen.max() + margin) == _GRID, log_density, -np.inf
    )
    density = np.exp(log_density - log_density.max())
    # The slope may change by a factor of e in 1 / sharpness of the axis, and no faster: a sample
    # would often step over a thinner layer. This also leaves no stretch of the axis unsampled.
    slope, ramp = density.mean() / density, sharpness * _GRID
    from_left = np.minimum.accumulate(slope - ramp) + ramp
    from_right = np.minimum.accumulate((slope + ramp)[::-1])[::-1] - ramp
    density = 1 / np.minimum(from_left, from_right)
    mass = scipy.integrate.cumulative_trapezoid(density, initial=0)
    return 1 / np.interp(np.linspace(0, mass[-1], _KNOTS + 1), mass, density)
