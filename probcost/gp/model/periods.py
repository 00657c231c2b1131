"""Periods that stand out in one column, as starts for a periodic kernel."""

from typing import NamedTuple

import numpy as np

from ..._data.checks import Array

_COUNT = 3
_OVERSAMPLING = 16  # frequencies tried within the width of a peak
_MAX_CYCLES = 2**16


class Peaks(NamedTuple):
    """The local maxima of a periodogram."""

    periods: Array
    power: Array
    prominence: Array  # power over that of nearby frequencies; about exponential for mere noise


def strongest_periods(x: Array, y: Array) -> Array:
    """The periods of the highest peaks of the periodogram, after a smooth trend is taken out."""
    if len(np.unique(x)) < 6 or not len((found := peaks(x, detrended(x, y))).periods):
        return np.array([2 * np.ptp(x)])
    return found.periods[np.argsort(-found.power)[:_COUNT]]


def detrended(x: Array, y: Array) -> Array:
    """y less a parabola in x, or a line if x has few values."""
    position = (x - x.min()) / np.ptp(x)
    degree = 2 if len(np.unique(x)) > 20 else 1
    return y - np.polynomial.Polynomial.fit(position, y, degree)(position)


def most_cycles(x: Array) -> float:
    """How many cycles the range of x can show: shorter periods have aliases among these."""
    distinct = np.unique(x)
    return min(0.5 * np.ptp(x) / np.median(np.diff(distinct)), 32 * len(distinct), _MAX_CYCLES)


def peaks(x: Array, y: Array) -> Peaks:
    """The peaks of the periodogram of y, whose mean is about 0.

    Sharing each row between two cells of a grid lets one FFT stand in for Lomb and Scargle's sums.
    """
    cycles = most_cycles(x)
    cells = 2 ** int(np.ceil(np.log2(min(8 * cycles, 4 * _MAX_CYCLES)) - 1e-6))
    share, cell = np.modf((x - x.min()) / np.ptp(x) * cells)
    binned = np.bincount(np.r_[cell, cell + 1].astype(int), np.r_[(1 - share) * y, share * y])
    steps = int(_OVERSAMPLING * (cycles + 0.25) + 1e-3) + 2
    power = np.abs(np.fft.rfft(binned, _OVERSAMPLING * cells)[:steps]) ** 2
    at = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:]))
    periods = np.ptp(x) / np.minimum(at / _OVERSAMPLING, cycles)
    return Peaks(periods, power[at], power[at] / _background(power, at))


def _background(power: Array, at: np.ndarray) -> Array:
    """The mean power about some frequencies, from medians, which peaks do not move."""
    centres = _OVERSAMPLING * 1.25 ** np.arange(np.log(len(power) / _OVERSAMPLING) / np.log(1.25))
    reaches = np.minimum(np.maximum(centres / 3, 10 * _OVERSAMPLING), centres - 1)
    bands = zip((centres - reaches).astype(int), (centres + reaches).astype(int), strict=True)
    means = [np.median(power[low : high : _OVERSAMPLING // 4]) / np.log(2) for low, high in bands]
    return np.exp(np.interp(np.log(at), np.log(centres), np.log(np.maximum(means, 1e-300))))
