"""Hamiltonian Monte Carlo, for posteriors with too many dimensions to weigh draws."""

import numpy as np

from ..._data.checks import Array
from ..._numerics.trust_region import Point
from ...gaussian import Gaussian
from .density import Density

_PATH = 1.5  # in standard deviations; a quarter turn makes a Gaussian's draws independent
_MOST_STEPS = 8
_ACCEPTANCE = 0.75


def run_chain(
    density: Density, shape: Gaussian, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The distinct points among `count` draws, and their shares. `shape` is start and metric.

    The density's sketch drives each path, and its true value decides whether to accept the end.
    """
    here = density.sketch(shape.mean, 1)
    value, step = density.values(shape.mean[None])[0], shape.dim**-0.25
    warm_up, draws = max(count // 2, 8), []
    for turn in range(warm_up + count):
        momentum = rng.standard_normal(shape.dim)
        there, final = _path(density, shape.factor, here, momentum, step * rng.uniform(0.7, 1.3))
        chance = 0.0
        if there.gradient is not None:
            new = density.values(there.theta[None])[0]
            chance = np.exp(min(new - value + (momentum @ momentum - final @ final) / 2, 0.0))
            if rng.random() < chance:
                here, value = there, new
        step = min(step * np.exp(2 * (chance - _ACCEPTANCE) / (turn + 2) ** 0.6), 1.0)
        draws.append(here.theta)
    points, repeats = np.unique(draws[warm_up:], axis=0, return_counts=True)
    return points, repeats / count


def _path(
    density: Density, factor: Array, point: Point, momentum: Array, step: float
) -> tuple[Point, Array]:
    """Leapfrog steps. They stop early, at a point with no gradient, if the density fails."""
    for _ in range(min(int(np.ceil(_PATH / step)), _MOST_STEPS)):
        if point.gradient is None:
            break
        momentum = momentum + step / 2 * point.gradient @ factor
        point = density.sketch(point.theta + step * factor @ momentum, 1)
        if point.gradient is not None:
            momentum = momentum + step / 2 * point.gradient @ factor
    return point, momentum
