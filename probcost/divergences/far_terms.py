"""The part of a cross entropy that lies too far out for floats to hold its terms.

Under a Gumbel q, log q overflows at x = -710, where a Student's t has next to no mass; and yet the
cross entropy is infinite. The logarithm of the terms, log p + log(-log q), shows that.
"""

import math

import numpy as np

from .._data.checks import Array
from .survey import Univariate

_RATIO = 1.25  # between the distances of neighbouring points on the way to an end
_STEEP = 30.0  # While log(-log q) is below this, quadrature has the terms in hand.
_OVERFLOWING = 300.0  # If it is above this just before q is 0, it is log q that has overflowed.


def far_terms(p: Univariate, q: Univariate, end: float) -> float:
    """Roughly, the integral of -p log q from where log q overflows to this end of p's support.

    It is infinite if the terms do not die out, whether or not log q overflows.
    """
    x, distances = _approach(_inner_point(p), end)
    sizes = np.log(-np.minimum(q.log_density(x), -1))
    seen = np.flatnonzero(sizes < np.inf).max(initial=0) + 1
    if seen < 3 or sizes[seen - 1] < (_STEEP if seen == len(x) else _OVERFLOWING):
        return 0.0
    # The sizes are linear in a power of the distance, or in its log. So their rises are geometric.
    earlier, rise = np.diff(sizes[seen - 3 : seen])
    sizes[seen:] = sizes[seen - 1] + np.cumsum(
        rise * np.cumprod(np.full(len(x) - seen, rise / earlier))
    )
    log_terms = p.log_density(x) + sizes + np.log(distances)
    rounding = 1e-6 + 1e-11 * sizes[-1]
    if log_terms[-1] > -np.inf and log_terms[-1] >= log_terms[-2] - rounding:
        return math.inf
    return float(np.nansum(np.exp(log_terms[seen:]))) * math.log(_RATIO)


def _inner_point(p: Univariate) -> float:
    """A landmark inside the support, or failing that any point inside."""
    lower, upper = p.support
    others = (lower + upper) / 2, lower + 1, upper - 1
    return next((x for x in (*p.landmarks, *others) if lower < x < upper), lower)


def _approach(centre: float, end: float) -> tuple[Array, Array]:
    """Points from the centre towards the end, and their distances from whichever is finite."""
    if math.isinf(end):
        distances = np.exp(np.arange(*np.log([1e-30, 1e60, _RATIO])))
        return centre + np.sign(end) * distances, distances
    nearest = max(1e-8 * abs(end), 1e-60)
    distances = np.exp(np.arange(*np.log([nearest, max(abs(centre - end), nearest), _RATIO])))[::-1]
    return end + np.sign(centre - end) * distances, distances
