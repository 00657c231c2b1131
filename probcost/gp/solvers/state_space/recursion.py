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

# Where data fix a sum of terms but not each one, the sum's variance is a difference of large
# numbers, and rounding can drain it below 0 over many rows. So variances are rounded up by this.
ROUNDING = 2.0**-51


@compiled
def sweep(
    unrolled: tuple,  # as long as the state, which makes its size a constant, or else empty
    backward: bool,
    halfway: bool,  # whether to record each row after its first step; only when going back
    starts: NDArray[np.intp],  # (d,): the layout of bands, as in `system`
    which: NDArray[np.intp],  # (rows,): the band that leads to each row
    transitions: Array,  # (d, bandwidth, gaps)
    process_noises: Array,  # (d, bandwidth, gaps)
    loadings: Array,  # (d, rows)
    scales: Array,  # (rows,)
    targets: Array,  # (c, rows)
    gains: Array,  # (d, rows): written going forward
    known: Array,  # (d, d + c): replaced by what is known at the end
    record: Array,  # (d, d + c, rows or 0): written
    variances: Array,  # (rows,): written, with v' S v + scale
    errors: Array,  # (c, rows): written, with target - v' x
) -> None:
    d = len(unrolled) if len(unrolled) else len(starts)
    bandwidth = d if len(unrolled) else transitions.shape[1]
    width = d + (UNROLLED_COLUMNS if len(unrolled) else len(targets))
    # One array, so that the compiler sees no aliasing: [S | x], a copy, v' [S | x], u and v.
    work = np.empty((2 * d + 3, width))
    product, u, v = 2 * d, 2 * d + 1, 2 * d + 2
    for j in range(d):
        for k in range(width):
            work[j, k] = known[j, k]

    for step in range(len(which)):
        row = len(which) - 1 - step if backward else step
        gap = which[row]
        for again in range(2):  # multiply by A and transpose S, twice
            stop = d if again else width
            for j in range(d):
                start = starts[j] if bandwidth < d else 0
                for k in range(stop):
                    work[d + j, k] = 0.0
                for i in range(bandwidth):
                    entry = transitions[j, i, gap]
                    for k in range(stop):
                        work[d + j, k] += entry * work[start + i, k]
            for j in range(d):
                for k in range(stop):
                    work[j, k] = work[d + k, j] if k < d else work[d + j, k]

        for k in range(width):
            work[product, k] = 0.0
        for j in range(d):
            if not backward:
                start = starts[j] if bandwidth < d else 0
                for i in range(bandwidth):
                    work[j, start + i] += process_noises[j, i, gap]
                work[j, j] *= 1 + ROUNDING
            work[v, j] = weight = gains[j, row] if backward else loadings[j, row]
            for k in range(width):
                work[product, k] += weight * work[j, k]
        variance = scale = scales[row]
        for j in range(d):
            variance += work[product, j] * work[v, j]
        for j in range(d):
            work[u, j] = loadings[j, row] if backward else work[product, j] / variance
        for k in range(width - d):
            work[product, d + k] -= targets[k, row]

        for j in range(d):
            share = work[u, j]
            for k in range(width):
                work[j, k] -= share * work[product, k]
            share *= scale
            for k in range(d):
                share -= work[j, k] * work[v, k]
            for k in range(d):
                work[j, k] += share * work[u, k]

        variances[row] = variance
        for k in range(width - d):
            errors[k, row] = -work[product, d + k]
        for j in range(d):
            if not backward:
                gains[j, row] = work[u, j]
            if record.shape[2]:
                for k in range(width):
                    record[j, k, row] = work[d + j, k] if halfway else work[j, k]

    for j in range(d):
        for k in range(width):
            known[j, k] = work[j, k]
