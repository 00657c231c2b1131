"""Domains of integration, each with a chart: coordinates y that range over all of R^d.

A space has a *base* distribution, which is sampled when nothing is known of the integrand.
Peaks are described in the chart, where they meet no boundary.
"""

import math
from functools import reduce
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import chdtri, expit, logit, ndtr, ndtri

from .._data.checks import Array, as_box
from .._numerics.constants import LOG_2PI
from .distributions import Distribution
from .quantiles import USUAL_REACH

# Points keep this far from 0 and infinity, so that their cubes are still numbers.
_NEAREST = 1e-100
# The last stretch before a chart's reach, in which mass is a sign of more mass beyond.
_MARGIN = 0.3


class Draws(NamedTuple):
    """Points x of shape (n, dim), and the logs of weights with E[f(x) weight] = the integral."""

    x: Array
    log_weight: Array | float
    at_edge: NDArray[np.bool_] | None = None  # as far out as floating point can follow


class Proposal(Protocol):
    """A way to turn uniform points of shape (n, dim) into weighted draws."""

    dim: int

    def draw(self, u: Array) -> Draws: ...

    def place(self, u: Array) -> Array:
        """Where in the chart those draws lie."""

    def logpdf(self, y: Array) -> Array:
        """Their log density in the chart."""


class Axes:
    """Coordinates of one kind. Unless a kind says otherwise, its base is the standard normal."""

    reach: tuple[Array | float, Array | float] = (-np.inf, np.inf)
    least_spread = 1.0  # the base is never narrowed below this when it is moved onto a peak

    def quantile(self, u: Array) -> Array:
        """Uniform points -> the base's points in the chart."""
        return ndtri(u)

    def cdf(self, y: Array) -> Array:
        return ndtr(y)

    def from_score(self, z: Array) -> Array:
        """Normal scores -> the base's points in the chart, exact far into the tails."""
        return z

    def log_base(self, y: Array) -> Array:
        return -0.5 * np.einsum("ij,ij->i", y, y) - y.shape[1] * LOG_2PI / 2

    def log_measure(self, y: Array) -> Array:
        """The log density, in the chart, of the measure that the integrand is integrated over."""
        return self.log_base(y)

    def to_x(self, y: Array) -> Array:
        return y

    def straighten(self, y: Array, centre: Array) -> Array:
        """Where the points would be if the chart were linear in x, as it is around `centre`."""
        return y


class _Scores(Axes):
    """The normal scores of a distribution."""

    def __init__(self, dist: Distribution) -> None:
        assert dist.from_normal
        self._from_normal = dist.from_normal
        self.reach = dist.reach()

    def to_x(self, y: Array) -> Array:
        return self._from_normal(y)


class _Intervals(Axes):
    """x = lower + width Phi(y)."""

    def __init__(self, lower: Array, upper: Array) -> None:
        self.lower, self.upper, self.width = lower, upper, upper - lower
        self.inside = np.nextafter(lower, upper), np.nextafter(upper, lower)
        self.log_volume = float(np.log(self.width).sum())
        gaps = (np.spacing(np.abs(end)) / self.width for end in (lower, upper))
        low, high = (ndtri(np.clip(gap, _NEAREST, 1e-9)) for gap in gaps)
        self.reach = low, -high

    def log_measure(self, y: Array) -> Array:
        return self.log_base(y) + self.log_volume

    def to_x(self, y: Array) -> Array:
        gap = ndtr(-np.abs(y)) * self.width  # from the nearer end, which may be singular
        return np.clip(np.where(y < 0, self.lower + gap, self.upper - gap), *self.inside)

    def straighten(self, y: Array, centre: Array) -> Array:
        slope = np.exp(np.minimum(centre**2 + LOG_2PI, 200) / 2)
        return centre + (ndtr(y) - ndtr(centre)) * slope

    def stretch(self, u: Array) -> Array:
        """The same as ``to_x(quantile(u))``, without the detour."""
        x = u * self.width
        x += self.lower
        return np.clip(x, *self.inside, out=x)


class _HalfLines(Axes):
    """x = end +- exp(y), with a logistic base: its tail in x is that of 1 / x^2."""

    def __init__(self, lower: Array, upper: Array) -> None:
        self.sign = np.where(np.isfinite(lower), 1.0, -1.0)
        self.end = np.where(np.isfinite(lower), lower, upper)
        nearest = np.maximum(np.spacing(np.abs(self.end)), _NEAREST)
        self.reach = np.log(nearest), -math.log(_NEAREST)

    def quantile(self, u: Array) -> Array:
        return logit(u)

    def cdf(self, y: Array) -> Array:
        return expit(y)

    def from_score(self, z: Array) -> Array:
        return np.log(_tail(z) / _tail(-z))

    def log_base(self, y: Array) -> Array:
        return -(np.abs(y) + 2 * np.log1p(np.exp(-np.abs(y)))).sum(axis=1)

    def log_measure(self, y: Array) -> Array:
        return y.sum(axis=1)

    def to_x(self, y: Array) -> Array:
        return self.end + self.sign * np.exp(y)

    def straighten(self, y: Array, centre: Array) -> Array:
        return centre + np.expm1(np.minimum(y - centre, 100))


class _Lines(Axes):
    """x = y, with a Cauchy base."""

    reach = (-1 / _NEAREST, 1 / _NEAREST)
    least_spread = 0.0

    def __init__(self, lower: Array, upper: Array) -> None:
        pass

    def quantile(self, u: Array) -> Array:
        return np.tan(np.pi * (u - 0.5))

    def cdf(self, y: Array) -> Array:
        return np.arctan(y) / np.pi + 0.5

    def from_score(self, z: Array) -> Array:
        return np.sign(z) / np.tan(np.pi * _tail(-np.abs(z)))

    def log_base(self, y: Array) -> Array:
        return -np.log1p(y * y).sum(axis=1) - y.shape[1] * math.log(math.pi)

    def log_measure(self, y: Array) -> Array:
        return np.zeros(len(y))


def _tail(z: Array) -> Array:
    return np.maximum(ndtr(z), 1e-30)


class Space:
    """Groups of axes, side by side. As a proposal, it draws from its base."""

    def __init__(self, groups: list[tuple[NDArray[np.intp], Axes]]) -> None:
        self._groups = [(c if len(groups) > 1 else slice(None), axes) for c, axes in groups]
        self.dim = sum(len(columns) for columns, _ in groups)
        self.unbounded = any(isinstance(axes, _HalfLines | _Lines) for _, axes in groups)
        self.is_box = all(isinstance(axes, _Intervals) for _, axes in groups)
        self.is_distribution = isinstance(groups[0][1], _Scores)
        self.least_spread, self.low, self.high = np.empty((3, self.dim))
        for columns, axes in groups:
            self.least_spread[columns] = axes.least_spread
            self.low[columns], self.high[columns] = axes.reach

    def draw(self, u: Array) -> Draws:
        axes = self._groups[0][1]
        if isinstance(axes, _Intervals) and self.is_box:
            return Draws(axes.stretch(u), axes.log_volume)
        y = self.place(u)
        if self.is_distribution:
            return Draws(axes.to_x(np.clip(y, self.low, self.high, out=y)), 0.0)
        return self.weigh(y, self.logpdf(y))

    def weigh(self, y: Array, log_density: Array | float) -> Draws:
        """The draws at chart points `y`, which were sampled with the given log density."""
        low, high = self.low, self.high
        if self.is_distribution:  # a shorter reach has a `rounding_correction`
            low, high = np.minimum(low, -USUAL_REACH), np.maximum(high, USUAL_REACH)
        at_edge = outside(y, low + _MARGIN, high - _MARGIN)
        x = self._map("to_x", np.clip(y, self.low, self.high))
        return Draws(x, self.log_measure(y) - log_density, at_edge)

    def is_remote(self, y: Array) -> NDArray[np.bool_]:
        """Which points lie where the base is thinner than a normal is in its last 1e-9 of mass."""
        return self.logpdf(y) < self.logpdf(np.zeros((1, self.dim))) - chdtri(self.dim, 1e-9) / 2

    def place(self, u: Array) -> Array:
        return self._map("quantile", u)

    def cdf(self, y: Array) -> Array:
        return self._map("cdf", y)

    def from_score(self, z: Array) -> Array:
        return self._map("from_score", z)

    def logpdf(self, y: Array) -> Array:
        return reduce(np.add, (axes.log_base(y[:, columns]) for columns, axes in self._groups))

    def log_measure(self, y: Array) -> Array:
        return reduce(np.add, (axes.log_measure(y[:, columns]) for columns, axes in self._groups))

    def straighten(self, y: Array, centre: Array) -> Array:
        return self._map("straighten", y, centre)

    def _map(self, method: str, points: Array, *more: Array) -> Array:
        if len(self._groups) == 1:
            return getattr(self._groups[0][1], method)(points, *more)
        mapped = np.empty_like(points)
        for columns, axes in self._groups:
            mapped[:, columns] = getattr(axes, method)(
                points[:, columns], *(a[columns] for a in more)
            )
        return mapped


def outside(y: Array, low: Array, high: Array) -> NDArray[np.bool_]:
    """Which points lie outside a box."""
    return np.logical_or.reduce((y < low) | (y > high), axis=1)


def distribution_space(dist: Distribution) -> Space:
    return Space([(np.arange(dist.latent_dim), _Scores(dist))])


def box_space(bounds: ArrayLike) -> Space:
    """The box with the given (lower, upper) pairs, any of which may be infinite."""
    lower, upper = as_box(bounds, "bounds").T
    infinite_ends = np.isinf(lower).astype(int) + np.isinf(upper)
    kinds = (_Intervals, _HalfLines, _Lines)
    columns = [np.flatnonzero(infinite_ends == count) for count in range(3)]
    return Space(
        [(c, kind(lower[c], upper[c])) for c, kind in zip(columns, kinds, strict=True) if len(c)]
    )
