"""The part of a mean that lies in draws which floating point cannot tell from a bound.

A thousandth of the draws of gamma(0.01) underflow, and 3% of those of beta(2, 0.1) round to 1. They
are clipped to the last value that can be resolved, which is wrong if f is singular at the bound.
Logarithms and powers are both of the form a + b p^-c in the tail probability p, so that form is
fitted just inside the edge, as in Aitken's extrapolation, and integrated over the rest.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import exprel, ndtr, ndtri

from .._data.checks import Array
from ..sampling.points import power_of_two, sobol_points
from .integrand import Integrand, log_totals
from .quantiles import USUAL_REACH
from .spaces import Space

_STEPS = np.arange(4)  # inwards from the edge: three fit the form, and the fourth tests it
_MOST_POINTS = 256  # over the other coordinates, at each step
_STEEPEST = 0.9  # the power c; at 1 the mean diverges


class Correction(NamedTuple):
    """What to add to each output's mean, and its error, in units of exp(`log_unit`)."""

    value: Array | float = 0.0
    error: Array | float = 0.0
    log_unit: Array | float = -np.inf


def rounding_correction(
    integrand: Integrand, space: Space, budget: int, rng: np.random.Generator
) -> Correction:
    """For a distribution's space. The error is infinite if it diverges, or the budget is short."""
    tails = ndtr(np.array([space.low, -space.high]))
    sides, axes = np.nonzero(tails > ndtr(-USUAL_REACH))
    if not len(axes):
        return Correction()
    tails, affordable = tails[sides, axes], budget // (len(_STEPS) * len(axes))
    if affordable < 2:  # that does no harm if so short a run would hardly meet a clipped draw
        return Correction() if tails.sum() * budget < 1e-3 else Correction(0.0, np.inf, 0.0)
    n = power_of_two(min(affordable, _MOST_POINTS if space.dim > 1 else 2))
    strides = np.minimum(-np.log(tails) / 12, 0.5)  # in log p; short enough to stay in the tail
    scores = ndtri(tails[:, None] * np.exp(np.outer(strides, _STEPS))) * (1 - 2 * sides)[:, None]
    terms = []
    for axis, row in zip(axes, scores, strict=True):
        y = np.tile(space.place(sobol_points(n, space.dim, rng)), (len(_STEPS), 1))
        y[:, axis] = np.repeat(row, n)
        terms.append(integrand(space.weigh(y, space.logpdf(y))))
    unit = log_totals(np.hstack([each.log_size for each in terms]))
    values = np.array([each.sign * np.exp(each.log_size - unit) for each in terms])
    excess, error = _mean_excess(values.reshape(len(axes), len(unit), -1, n), strides[:, None])
    error += np.abs(excess) * (tails.sum() - tails)[:, None]  # where two are clipped at once
    return Correction(tails @ excess, np.linalg.norm(tails[:, None] * error, axis=0), unit[:, 0])


def _mean_excess(values: Array, strides: Array) -> tuple[Array, Array]:
    """By how much f's mean beyond the edge exceeds its value there, and the error of that.

    `values` has shape (edges, outputs, steps, points), and the results (edges, outputs).
    """
    rises = values[..., :-1, :] - values[..., 1:, :]
    first, second, third = np.moveaxis(rises.mean(axis=-1), -1, 0)
    scatter = rises[..., 0, :].std(axis=-1) / np.sqrt(values.shape[-1] - 1)
    significant = np.abs(first) > 4 * scatter + 1e-9 * np.abs(values).mean(axis=(-2, -1))

    def gain(ratio: Array) -> Array:
        """The excess for each unit of the first rise, if each rise is `ratio` times the next."""
        power = np.where(significant & (ratio > 0) & (ratio < np.inf), np.log(ratio) / strides, 0)
        finite = 1 / (strides * exprel(-power * strides) * (1 - power))
        return np.where(power < _STEEPEST, finite, np.inf)

    near, far = gain(first / second), gain(second / third)
    error = np.hypot(first * (near - far) / strides, scatter * near)
    return np.where(near < np.inf, first * near, 0), np.nan_to_num(error, nan=np.inf, posinf=np.inf)
