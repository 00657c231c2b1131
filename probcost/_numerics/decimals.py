"""The gamma function's logarithm and its derivative, in `decimal`'s arithmetic of any precision.

Both use Stirling's series (Abramowitz and Stegun 6.1.40 and 6.3.18), after a shift of the argument
by the recurrence. What the series leaves out is below 1e-25 and smooth, so it cancels in the
difference of nearby values. The constant pi has a float's digits only.
"""

import math
from decimal import Decimal

PI = Decimal.from_float(math.pi)

_SHIFT = 32
# The Bernoulli numbers B(2), B(4), ... B(16), as fractions.
_BERNOULLI = [(1, 6), (-1, 30), (1, 42), (-1, 30), (5, 66), (-691, 2730), (7, 6), (-3617, 510)]
_LOG_ROOT_2PI = Decimal.from_float(math.log(2 * math.pi) / 2)


def log_gamma(x: Decimal) -> Decimal:
    z = x + _SHIFT
    series = sum(z * term / (2 * k - 1) for k, term in enumerate(_series(z), 1))
    rising = math.prod((x + k for k in range(1, _SHIFT)), start=x)
    return (2 * z - 1) / 2 * z.ln() - z + _LOG_ROOT_2PI + series - rising.ln()


def digamma(x: Decimal) -> Decimal:
    z = x + _SHIFT
    return z.ln() - 1 / (2 * z) - sum(_series(z)) - sum(1 / (x + k) for k in range(_SHIFT))


def _series(z: Decimal) -> list[Decimal]:
    """The terms B(2k) / (2k z^2k)."""
    return [top / (bottom * 2 * k * z ** (2 * k)) for k, (top, bottom) in enumerate(_BERNOULLI, 1)]
