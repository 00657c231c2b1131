"""Periods that stand out in one column, as starts for a periodic kernel."""

import numpy as np

from .._checks import Array

_COUNT = 3
_OVERSAMPLING = 16  # frequencies tried within the width of a peak
_MAX_CELLS = 2**17


def strongest_periods(x: Array, y: Array) -> Array:
    """The periods of the highest peaks of the periodogram, after a smooth trend is taken out.

    Binning uneven inputs lets one FFT stand in for the Lomb-Scargle periodogram.
    """
    distinct = np.unique(x)
    span = distinct[-1] - distinct[0]
    if len(distinct) < 6:
        return np.array([2 * span])
    position = (x - distinct[0]) / span
    degree = 2 if len(distinct) > 20 else 1
    residual = y - np.polynomial.Polynomial.fit(position, y, degree)(position)
    cycles = min(0.5 * span / np.median(np.diff(distinct)), 4 * len(distinct), _MAX_CELLS / 8)
    cells = 2 ** int(np.ceil(np.log2(8 * cycles) - 1e-6))
    binned = np.bincount(np.rint(position * cells + 1e-6).astype(int), residual)
    power = np.abs(np.fft.rfft(binned, _OVERSAMPLING * cells)[: int(_OVERSAMPLING * cycles) + 2])
    peaks = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:]))
    if not len(peaks):
        return np.array([2 * span])
    return _OVERSAMPLING * span / peaks[np.argsort(-power[peaks])[:_COUNT]]
