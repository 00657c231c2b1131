"""A Gaussian in a space's chart, in the form that adaptation moves and reshapes."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._data.checks import Array
from .._numerics.constants import LOG_2PI


@dataclass(frozen=True, eq=False)
class Peak:
    """The Gaussian of ``mean + e @ root``, for standard normal e."""

    mean: Array
    root: Array

    def place(self, e: Array) -> Array:
        return (self.root.T @ e.T).T + self.mean

    def whiten(self, y: Array) -> Array:
        return (self._inverse_root.T @ (y - self.mean).T).T

    def squared_distance(self, y: Array) -> Array:
        e = self.whiten(y)
        return np.einsum("ij,ij->i", e, e)

    @cached_property
    def _inverse_root(self) -> Array:
        return np.asarray(np.linalg.inv(self.root), dtype=float)

    @cached_property
    def log_height(self) -> float:
        return -np.linalg.slogdet(self.root)[1] - len(self.mean) * LOG_2PI / 2

    @property
    def spread(self) -> Array:
        return np.linalg.norm(self.root, axis=0)

    def moved(self, step: Array, variances: Array, directions: Array) -> "Peak":
        """The peak with this mean and these principal axes (columns), given in whitened units."""
        root = (directions * np.sqrt(variances)).T @ self.root
        return Peak(self.mean + step @ self.root, root)

    def matched(self, y: Array, weights: Array) -> "Peak":
        """The peak with the moments of weighted points, as far as they differ beyond chance.

        Chance is judged against this peak's shape, or against the unit Gaussian if that fits as
        well: in many dimensions, an integrand leaves most directions as the base has them.
        """
        rows = np.flatnonzero(weights > 1e-5 * weights.max())
        y, weights = y.T.take(rows, axis=1).T, weights[rows] / weights[rows].sum()
        effective, dim = 1 / float(weights @ weights), len(self.mean)
        mean = weights @ y
        centred = y - mean

        def fit(root: Array) -> tuple[Peak, Array, int]:
            shape = Peak(0 * mean, root)
            e = shape.whiten(centred)
            variances, directions = np.linalg.eigh((e.T * weights) @ e)
            variances, surprises = _denoised(np.abs(variances), effective)
            prior = 2 / (effective + 2)  # two points' worth of the shape prevent collapse
            variances = (1 - prior) * variances + prior
            return Peak(mean, root).moved(0 * mean, variances, directions), variances, surprises

        own, _, own_surprises = fit(self.root)
        if dim <= 2 or not 0.3 < own.spread.mean() < 3:
            return own
        unit, variances, surprises = fit(np.eye(dim))
        plain = abs(math.log(variances[dim // 2])) < 0.3 and surprises <= own_surprises + 1
        return unit if plain else own

    def aligned(self) -> "Peak":
        """The same Gaussian, with its root along its principal axes, the widest first."""
        rotation = np.linalg.svd(self.root)[0]
        return Peak(self.mean, rotation.T @ self.root)


def _denoised(variances: Array, effective: float) -> tuple[Array, int]:
    """Pool the eigenvalues within the Marchenko-Pastur band of chance, and count the others."""
    band = 1.2 * math.sqrt(len(variances) / effective)
    chance = np.abs(np.sqrt(variances / variances.mean()) - 1) < band
    pooled = variances[chance].mean() if chance.any() else 0
    return np.where(chance, pooled, variances), int((~chance).sum())


def envelope(peaks: list[Peak]) -> Peak:
    """One peak that covers them all."""
    means = np.array([peak.mean for peak in peaks])
    centre = means.mean(axis=0)
    rows = np.vstack([means - centre, *(peak.root for peak in peaks)])
    return Peak(centre, np.linalg.qr(rows).R / math.sqrt(len(peaks)))


def nearest(point: Array, peaks: list[Peak]) -> Peak:
    return min(peaks, key=lambda peak: peak.squared_distance(point[None])[0])
