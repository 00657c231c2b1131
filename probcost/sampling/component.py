"""The centre and shape of one component of a mixture, and how they are fitted to points."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from .._data.checks import Array
from .._numerics.constants import LOG_2PI
from ..gaussian import Gaussian


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    """The Gaussian of ``mean + factor @ z``, for standard normal z and any invertible factor.

    Unlike `Gaussian` it checks and factorises nothing, since adaptation makes thousands of them.
    Points keep their columns contiguous, which is the faster layout in few dimensions.
    """

    mean: Array
    factor: Array

    def unwhiten(self, z: Array) -> Array:
        return (self.factor @ z.T).T + self.mean

    def whiten(self, x: Array) -> Array:
        return (self._inverse @ (x - self.mean).T).T

    @cached_property
    def _inverse(self) -> Array:
        return np.asarray(np.linalg.inv(self.factor), dtype=float)

    @cached_property
    def log_det(self) -> float:
        return 2 * np.linalg.slogdet(self.factor)[1]

    @cached_property
    def std(self) -> Array:
        return np.linalg.norm(self.factor, axis=1)


Component: TypeAlias = Gaussian | Ellipsoid


def squared_distance(component: Component, x: Array) -> Array:
    """The squared Mahalanobis distance of each row of `x` from the centre."""
    z = component.whiten(x)
    return np.einsum("ij,ij->i", z, z)


def log_height(component: Component) -> float:
    """The log of the Gaussian's density at its centre."""
    return -(component.log_det + len(component.mean) * LOG_2PI) / 2


def moved(component: Component, step: Array, variances: Array, axes: Array) -> Ellipsoid:
    """The Gaussian with this mean and these principal axes (columns), given in whitened units."""
    factor = component.factor
    return Ellipsoid(component.mean + factor @ step, factor @ (axes * np.sqrt(variances)))


def matched(component: Component, x: Array, counts: Array) -> Ellipsoid:
    """The Gaussian with the moments of the points, each of which counts `counts` times.

    The old component counts as dim + 2 more points, so that a few cannot collapse the new one.
    """
    return moved(component, *whitened_moments(component, x, counts, inertia=x.shape[1] + 2))


def whitened_moments(
    component: Component, x: Array, counts: Array, inertia: float
) -> tuple[Array, Array, Array]:
    """The mean, principal variances and axes of the points and `inertia` draws of the component."""
    z, total = component.whiten(x), counts.sum() + inertia
    step = counts @ z / total
    z -= step
    scatter = (z.T * counts) @ z + inertia * (np.eye(len(step)) + np.outer(step, step))
    variances, axes = np.linalg.eigh(scatter / total)
    return step, np.maximum(variances, inertia / total), axes  # a bound that only rounding breaks
