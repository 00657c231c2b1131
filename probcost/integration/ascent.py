"""Steepest ascent from many points at once, to see cheaply which of them lead anywhere new."""

import math

import numpy as np
from numpy.typing import NDArray

from .._data.checks import Array
from .._numerics.differences import derivative
from ..sampling.adaptive import LogDensity
from ..sampling.component import Ellipsoid

# Lengths to try, in local units. They are geometric, since a hill's width is unknown.
_LENGTHS = 2.5 ** np.arange(-11.0, 2)
_MOST_ROUNDS = 8
_LEAST_RISE = 1.0  # nats in one round; a point that gains less is near enough to its top
_OVERSHOOT = 1.7  # times the width of a hill: a climb narrows a Gaussian fast, but widens it slowly
_DIRECTIONS = 2  # pairs of opposite directions, in which a hill's width is measured
ENCLOSING_COST = 2 * _DIRECTIONS * len(_LENGTHS)  # evaluations for one call of `enclosed`


def ascent_cost(dim: int) -> int:
    """Evaluations for one round from one point."""
    return 2 * dim + len(_LENGTHS) + 1


def ascend(log_target: LogDensity, y: Array, frames: Array, budget: int) -> Array:
    """Move each of the points (n, dim) towards the top of its own hill, within the budget.

    The columns of `frames`, of shape (n, dim, dim), are each point's unit steps.
    """
    y, active = y.copy(), np.arange(len(y))
    for _ in range(_MOST_ROUNDS):
        budget -= len(active) * ascent_cost(y.shape[1])
        if budget < 0 or not len(active):
            break
        y[active], rises = _line_search(log_target, y[active], frames[active])
        active = active[rises > _LEAST_RISE]
    return y


def _line_search(log_target: LogDensity, y: Array, frames: Array) -> tuple[Array, Array]:
    """The first maximum along each gradient, and the rise to it. A later one is another hill."""

    def heights_at(moves: Array) -> Array:
        return log_target((y[:, None] + moves).reshape(-1, y.shape[1])).reshape(len(y), -1)

    slopes = derivative(lambda step: heights_at(step * frames.transpose(0, 2, 1)))
    slopes = np.nan_to_num(slopes, posinf=1e100, neginf=-1e100)
    slopes /= np.maximum(np.linalg.norm(slopes, axis=1, keepdims=True), 1e-100)
    moves = np.append(0, _LENGTHS)[:, None] * np.einsum("nij,nj->ni", frames, slopes)[:, None]
    heights = heights_at(moves)
    best = np.arange(len(y)), _first_maximum(heights)
    return y + moves[best], heights[best] - heights[:, 0]


def enclosed(
    log_target: LogDensity, shape: Ellipsoid, rng: np.random.Generator
) -> tuple[Ellipsoid, float]:
    """The Gaussian, scaled to the hill at its centre, and roughly that hill's log mass.

    The scale is the first at which volume times height stops growing. Of two opposite points only
    the higher counts, since the centre may lie on a slope or at the edge of a cliff.
    """
    dim = len(shape.mean)
    z = rng.standard_normal((_DIRECTIONS, dim))
    z /= np.linalg.norm(z, axis=1, keepdims=True)
    points = shape.unwhiten(np.multiply.outer(_LENGTHS, [z, -z]).reshape(-1, dim))
    heights = log_target(points).reshape(len(_LENGTHS), 2, -1).max(axis=1).mean(axis=1)
    scales = _LENGTHS / np.sqrt(dim)
    log_masses = heights + dim * np.log(scales * math.sqrt(math.tau * math.e)) + shape.log_det / 2
    best = _first_maximum(log_masses)
    return Ellipsoid(shape.mean, shape.factor * scales[best] * _OVERSHOOT), log_masses[best]


def _first_maximum(values: Array) -> NDArray[np.intp]:
    """Along the last axis, the first index after which the values do not rise."""
    return (~(np.diff(values, append=-np.inf) > 0)).argmax(axis=-1)
