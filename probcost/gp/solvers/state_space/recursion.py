"""The one compiled loop, which serves both the Kalman filter and the smoother.

With d states and c columns of targets, what is known at one time is an array of shape (d, d + c).
Going forward it is [P | m], the state's covariance and means given the earlier rows. Going back it
is [N | r], which brings in the later rows: given all rows, the means are m + P r and the
covariance is P - P N P. Nothing is inverted, so singular covariances do no harm. This is the
modified Bryson-Frazier smoother (Bierman 1973), with N and r as in Durbin and Koopman (2012).

In either direction a row changes [S | x] in two steps::

    S, x = A S A' + Q, A x
    S, x = (I - u v') S (I - v u') + scale u u', x + u (target - v' x)

=========  ==========  ===  ========  ========  ===================  =====================
direction  A           Q    u         v         scale                target
=========  ==========  ===  ========  ========  ===================  =====================
forward    transition  Q    gain      loadings  noise                observation
backward   transposed  0    loadings  gain      1 / error variance   error / its variance
=========  ==========  ===  ========  ========  ===================  =====================

The second step is the Joseph form of the update. It is taken one factor at a time, so that the
right factor removes the rounding error of the left, which tiny noise would magnify.
"""

import numpy as np
from numpy.typing import NDArray

from ...._data.checks import Array
from ..compiled import compiled

# With two columns of targets, these sizes get their own machine code, without inner loops. Each
# adds most of a second to compiling, which is also why this is one function and has no helpers.
UNROLLED_SIZES = (2, 3)
UNROLLED_COLUMNS = 2
_LANES = 16  # numbers that one pass of a vector loop takes

# Where data fix a sum of terms but not each one, the sum's variance is a difference of large
# numbers, and rounding can drain it below 0 over many rows. So variances are rounded up by this.
ROUNDING = 2.0**-51


@compiled
def sweep(
    unrolled: tuple,  # as long as the state, which makes its size a constant, or else empty
    backward: bool,
    halfway: bool,  # whether to record each row after its first step; only when going back
    every: int,  # how many rows apart the records are, or 0 for none
    coupled: int,  # the number of leading states that move together; the others move alone
    starts: NDArray[np.intp],  # (d,): the layout of bands, as in `system`
    which: NDArray[np.intp],  # (rows,): the band that leads to each row
    transitions: Array,  # (d, bandwidth, gaps)
    process_noises: Array,  # (d, bandwidth, gaps)
    loadings: Array,  # (d, rows)
    scales: Array,  # (rows,)
    targets: Array,  # (c, rows)
    gains: Array,  # (d, rows): written going forward
    known: Array,  # (d, d + c): replaced by what is known at the end
    record: Array,  # written: (d, d + c, records) if unrolled, and else (records, d, d + c)
    variances: Array,  # (rows,): written, with v' S v + scale
    errors: Array,  # (c, rows): written, with target - v' x
) -> None:
    d = len(unrolled) if len(unrolled) else len(starts)
    bandwidth = d if len(unrolled) else transitions.shape[1]
    width = d + (UNROLLED_COLUMNS if len(unrolled) else len(targets))
    lead = d if len(unrolled) else coupled
    # One array, so that the compiler sees no aliasing: [S | x], a copy, v' [S | x], u, v, and
    # the diagonal of A for the states that move alone.
    # Its rows are padded with zeros, since the ragged end of a vector loop costs more than they do.
    padded = width if len(unrolled) or width < _LANES else -(-width // _LANES) * _LANES
    work = np.zeros((2 * d + 4, padded))
    product, u, v, alone = 2 * d, 2 * d + 1, 2 * d + 2, 2 * d + 3
    for k in range(width):
        work[alone, k] = 1.0
        for j in range(d):
            work[j, k] = known[j, k]

    for step in range(len(which)):
        row = len(which) - 1 - step if backward else step
        gap = which[row]
        # A record holds the end of its run of rows going forward, and the start going back.
        is_kept = every == 1 or (every > 1 and (row + (not backward)) % every == 0)
        place = row // every if every > 1 else row

        for again in range(2):  # multiply the leading rows by A and transpose their corner, twice
            stop = lead if again and len(unrolled) else padded
            for j in range(lead):
                start = starts[j] if bandwidth < d else 0
                entry, other = transitions[j, 0, gap], transitions[j, 1, gap]
                for k in range(stop):
                    work[d + j, k] = entry * work[start, k] + other * work[start + 1, k]
                for i in range(2, bandwidth):
                    entry = transitions[j, i, gap]
                    for k in range(stop):
                        work[d + j, k] += entry * work[start + i, k]
            for j in range(lead):
                for k in range(lead):
                    work[j, k] = work[np.uint64(d + k), j]  # unsigned, so no test for wrapping
                for k in range(lead, lead if again else width):
                    work[j, k] = work[d + j, k]
        for j in range(lead, d):
            work[alone, j] = transitions[j, j - starts[j], gap]
        for k in range(lead if lead < d else 0):  # a copy of the mirror image would spoil v' S v
            for j in range(lead, d):
                entry = 0.0
                for i in range(bandwidth):
                    entry += transitions[k, i, gap] * work[j, np.uint64(starts[k] + i)]
                work[d + k, j] = entry
        for k in range(lead):
            for j in range(lead, d):
                work[j, k] = work[d + k, j]

        for k in range(width):
            work[product, k] = 0.0
        for j in range(d):
            if lead < d:
                entry = work[alone, j]
                for k in range(padded):
                    work[j, k] *= entry * work[alone, k]
            if not backward:
                start = starts[j] if bandwidth < d else 0
                for i in range(bandwidth):
                    work[j, start + i] += process_noises[j, i, gap]
                work[j, j] *= 1 + ROUNDING
            work[v, j] = weight = gains[j, row] if backward else loadings[j, row]
            for k in range(padded):
                work[product, k] += weight * work[j, k]
        variance = scale = scales[row]
        for j in range(d):
            variance += work[product, j] * work[v, j]
        for j in range(d):
            work[u, j] = loadings[j, row] if backward else work[product, j] / variance
        for k in range(width - d):
            work[product, d + k] -= targets[k, row]

        for j in range(d):
            for k in range(width if is_kept and halfway else 0):
                record[(j, k, place) if len(unrolled) else (place, j, k)] = work[j, k]
            gain, share = work[u, j], work[u, j] * scale
            for k in range(padded):
                work[j, k] = entry = work[j, k] - gain * work[product, k]
                share -= entry * work[v, k] if k < d or not len(unrolled) else 0.0
            for k in range(d if len(unrolled) else padded):
                work[j, k] += share * work[u, k]
            for k in range(width if is_kept and not halfway else 0):
                record[(j, k, place) if len(unrolled) else (place, j, k)] = work[j, k]

        variances[row] = variance
        for k in range(width - d):
            errors[k, row] = -work[product, d + k]
        for j in range(0 if backward else d):
            gains[j, row] = work[u, j]

    for j in range(d):
        for k in range(width):
            known[j, k] = work[j, k]
