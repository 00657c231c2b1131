"""The squared distances of radial kernels: along the columns, on rotated axes, or on the Earth.

A chord of the sphere is a Euclidean distance, so every radial kernel stays a valid covariance on it
(Gneiting 2013). Up to 1,500 km a chord is within 0.25% of the distance over the surface.
"""

from typing import Any

import numpy as np

from .._data.checks import Array, refuse
from . import correlations
from .base import Partial, per_entry
from .pairs import Contraction, Pairs, Weights

_RADIUS = 6371.0  # of the Earth, in km
_POLE = 90.1  # degrees, with room for the steps of finite differences


def along_columns(leaf: Any, pairs: Pairs, is_quick: bool) -> tuple[Array, dict[str, Partial]]:
    """r^2 and its partials, by the short cuts that `pairs` have for this usual case."""
    columns = leaf.positions
    scale = np.full(len(columns), leaf.lengthscale**-2.0)
    r2 = (pairs.quick_squared_distance if is_quick else pairs.squared_distance)(columns, scale)

    def lengthscale(weights: Any, over: Contraction) -> Any:
        if len(leaf.lengthscale) == 1:
            return [-2 * over.total(weights, r2)]
        return -2 * over.squares(weights, columns, scale)

    def inputs(weights: Any, over: Contraction) -> list:
        totals = over.differences(weights, columns)
        return [2 * s * total for s, total in zip(scale, totals, strict=True)]

    return r2, {"lengthscale": lengthscale, "inputs": inputs}


def principal_axes(lengths: Array, tilt: Any) -> tuple[Array, Array]:
    """The half-axes of the ellipsoid r = 1, longest first, and a unit vector along each."""
    odds = np.ravel(1.0 if tilt is None else tilt).astype(float)
    size = len(lengths) if tilt is None else max(len(lengths), int((2 * len(odds)) ** 0.5) + 1)
    directions, rates, _ = np.linalg.svd(correlations.factor(odds, size) / lengths[:, None])
    return 1 / rates[::-1], (directions * np.where(directions[0] < 0, -1, 1)).T[::-1]


def with_km(X: Array, longitude: int, latitude: int) -> Array:
    """With km in place of the latitude, along the direction in which the rows spread most."""
    points, X = in_space(X.T[[longitude, latitude]]), X.copy()
    points = points - points[:, :1]
    X[:, latitude] = np.linalg.eigh(np.cov(points, ddof=0))[1][:, -1] @ points
    return X


def in_space(x: Array) -> Array:
    """Along the first axis, longitude and latitude in degrees become three coordinates in km."""
    refuse(np.abs(x[1]) > _POLE, x[1], "sphere is (longitude, latitude), with latitude up to 90")
    lon, lat = np.radians(x[:2])
    place = [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
    return np.concatenate([_RADIUS * np.array(place), x[2:]])


def _tangents(x: Array) -> Array:
    """The three coordinates' derivatives in longitude, and then in latitude."""
    lon, lat = np.radians(x[:2])
    east = [-np.cos(lat) * np.sin(lon), np.cos(lat) * np.cos(lon), 0 * lat]
    north = [-np.sin(lat) * np.cos(lon), -np.sin(lat) * np.sin(lon), np.cos(lat)]
    return np.radians(_RADIUS) * np.array(east + north)


class Geometry:
    """The distance of a bound radial kernel: r^2 = g' R g, for the gaps g in length scales."""

    def __init__(self, leaf: Any) -> None:
        self.columns, self.is_sphere = leaf.positions, leaf.sphere is not None
        self._lengthscale, self._tilt = leaf.lengthscale, leaf.tilt
        lengths = np.broadcast_to(leaf.lengthscale, len(self.columns) - self.is_sphere)
        self._lengths = np.append([lengths[0]] * 2, lengths) if self.is_sphere else lengths
        size, self._unscaled = len(self._lengths), in_space if self.is_sphere else np.asarray
        self._factor = np.eye(size) if leaf.tilt is None else correlations.factor(leaf.tilt, size)

    def coordinates(self, origin: Array, size: float, X: Array) -> Array:
        """Points whose distances are `size` times r. The row `origin` only saves digits."""
        points, zero = (self._unscaled(rows.T[self.columns]).T for rows in (X, origin[None]))
        return (points - zero) @ (size * self._factor / self._lengths[:, None])

    def squared_distance(self, pairs: Pairs) -> tuple[Array, dict[str, Partial]]:
        """r^2 and its partials, as a kernel's formula gives them."""
        key = (self.is_sphere, self.columns.tobytes())
        left, right = pairs.features(self.columns, self._unscaled, key)
        gaps = ((left - right).T / self._lengths).T
        pulls = gaps if self._tilt is None else np.tensordot(self._factor @ self._factor.T, gaps, 1)
        squares = gaps * pulls

        def lengthscale(weights: Weights, over: Contraction) -> Any:
            totals: Any = -2 * over.totals(weights, squares)
            totals = [totals[:3].sum(axis=0), *totals[3:]] if self.is_sphere else totals
            return per_entry(totals, self._lengthscale)

        def tilt(weights: Weights, over: Contraction) -> Array:
            first, second = np.triu_indices(len(gaps), 1)
            totals = [
                over.total(weights, gaps[a] * gaps[b]) for a, b in zip(first, second, strict=True)
            ]
            return (
                2 * correlations.slopes(self._tilt, len(gaps))[:, first, second] @ np.array(totals)
            )

        def inputs(weights: Weights, over: Contraction) -> list:
            slopes = list(2 * (pulls.T / self._lengths).T)
            if self.is_sphere:
                tangents = np.split(pairs.features(self.columns, _tangents)[0], 2)
                slopes[:3] = [np.sum(tangent * slopes[:3], axis=0) for tangent in tangents]
            return [over.total(weights, slope) for slope in slopes]

        r2 = np.abs(squares.sum(axis=0))  # rounding can take it below 0 along a ridge
        return r2, {"lengthscale": lengthscale, "tilt": tilt, "inputs": inputs}
