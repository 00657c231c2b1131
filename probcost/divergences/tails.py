"""Carrying a density's tail on past the point where it underflows.

Most families have a log density of the form ``a + b s + c exp(k s)``, or its limit, a quadratic, in
either s = x (Gaussian, exponential, Gumbel) or s = log |x - centre| (gamma, Weibull, lognormal).
On even steps in s, the second differences of such a curve grow geometrically, which is easy to
verify.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._data.checks import Array
from .formulas import exp_remainder
from .zeros import LogDensity

_STEPS = np.arange(-6.0, 1)  # where a tail is examined, counted from the start of its continuation
_SPAN = 1 / 10  # of the way from the peak to that start: the length of a step


class Tail(NamedTuple):
    log_density: LogDensity  # the whole of it, with the tail extrapolated
    end: float | None  # the centre, if the tail runs into that and ends there


def continue_tail(
    log_density: LogDensity, peak: float, start: float, centres: list[float]
) -> Tail | None:
    """The log density, extrapolated beyond `start`. None if its tail has no plain form."""
    if continued := _in_x(log_density, peak, start):
        return Tail(continued, None)
    for centre in centres:
        if continued := _in_log_distance(log_density, peak, start, centre):
            return Tail(continued, centre if (peak - start) * (start - centre) > 0 else None)
    return None


def _in_x(log_density: LogDensity, peak: float, start: float) -> LogDensity | None:
    step = (start - peak) * _SPAN
    if abs(step) > 4:  # whole numbers suit mass functions too
        start, step = np.round([start, step])
    return _extrapolated(log_density, start + step * _STEPS, lambda x: (x - start) / step)


def _in_log_distance(
    log_density: LogDensity, peak: float, start: float, centre: float
) -> LogDensity | None:
    reach = start - centre
    # A tail runs either away from the centre, or into it from a peak beyond.
    inner = (peak - centre) / reach
    step = -np.log(inner if inner > 1 else max(inner, 1e-3)) * _SPAN
    points = centre + reach * np.exp(step * _STEPS)
    return _extrapolated(log_density, points, lambda x: np.log((x - centre) / reach) / step)


def _extrapolated(
    log_density: LogDensity, points: Array, steps_beyond: Callable[[Array], Array]
) -> LogDensity | None:
    logs = log_density(points)
    slope, bends = logs[-1] - logs[-2], np.diff(logs, 2)
    noise = 1e-9 * abs(slope)
    steady = np.abs(np.diff(bends)).max() < noise
    growth = 1.0 if steady else bends[-1] / bends[-2]
    geometric = growth > 0 and np.abs(bends[1:] - growth * bends[:-1]).max() < noise
    if not (slope < 0 and bends[-1] < noise and geometric):
        return None
    bend = bends[-1] if bends[-1] < -noise else 0.0

    def formula(x: Array) -> Array:
        t = steps_beyond(x)
        curve = bend * _twice_summed(growth, t) if bend else 0.0
        return np.where(t > 0, logs[-1] + t * slope + curve, log_density(x))

    return formula


def _twice_summed(growth: float, t: Array) -> Array:
    """The sum of ``(t + 1 - j) growth^j`` over j from 1 to t, for any real t."""
    if growth == 1:
        return t * (t + 1) / 2
    rate = np.log(np.array(growth))
    excess = exp_remainder(-rate * (t + 1)) - (t + 1) * exp_remainder(-rate)
    return growth * excess / (growth - 1) ** 2
