"""What a numerical pass adds up beside the divergence, and the verdict that those sums give."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._data.checks import Array
from .._util.warnings import warn_accuracy
from .formulas import Formula
from .survey import Univariate

MASS_TOLERANCE = 1e-6
UNDERFLOW = (
    "The result may be wrong: one density underflows to zero where the other has mass. Pass log "
    "densities, as callables with logits=True."
)

_ACCURACY = 1e-6
_NEGLIGIBLE_MASS = 1e-12


class Totals(NamedTuple):
    """What one pass adds up. The first three decide where quadrature refines."""

    terms: float
    p_mass: float
    q_mass: float
    stranded: float  # the mass of one where, inside both supports, the other evaluates to zero
    fading: float  # the mass of one where the other is about to underflow


def is_fading(logs: Array) -> NDArray[np.bool_]:
    """Where a density is near the smallest floats."""
    return (logs > -746) & (logs < -600)


def summands(
    formula: Formula,
    densities: Sequence[Univariate],
    x: Array,
    logs: list[Array],
    log_weight: Array,
) -> Array:
    """The fields of `Totals` at `x`, weighted, as a (5, n) array."""
    terms = formula.weighted(log_weight, *logs)
    p, q = np.exp(logs[0] + log_weight), np.exp(logs[-1] + log_weight)
    least = np.minimum(logs[0], logs[-1])
    stranded = np.isinf(terms) & np.isneginf(least)
    stranded &= densities[0].covers(x) & densities[-1].covers(x)
    masses = [np.where(mask, p + q, 0.0) for mask in (stranded, is_fading(least))]
    return np.array([np.where(stranded, 0.0, terms), p, q, *masses])


def conclude(
    formula: Formula, densities: Sequence[Univariate], totals: Totals, error: float
) -> float:
    """The divergence, with a warning if it is in doubt."""
    value = float(totals.terms)
    for density, mass in zip(densities, totals[1:], strict=False):
        if not abs(mass - 1) <= MASS_TOLERANCE:
            if not density.known:
                raise wrong_mass(density.name, mass)
            warn_accuracy(
                f"{formula.name} may be wrong: the density that SciPy gives for {density.name} "
                f"adds up to {mass:.9g}, not 1. It may be periodic, or inaccurate with these "
                "parameters."
            )
            return value
    if totals.stranded and value > 1e100:  # the terms grew until a log density overflowed
        return math.inf
    if totals.stranded > _NEGLIGIBLE_MASS and value < math.inf:
        if totals.fading < _NEGLIGIBLE_MASS / 100:
            return math.inf
        warn_accuracy(UNDERFLOW)
        # A sliver of mass beyond underflow costs at least this much, and seldom far more.
        return value + 745 * float(totals.stranded) if totals.stranded < 1e-3 else math.inf
    if not math.isinf(value) and not error <= _ACCURACY * abs(value) + 1e-11:
        warn_accuracy(
            f"{formula.name} is {value:.9g} only to within about {error:.1g}. A density is rough "
            "or noisy, is narrow for its distance from 0, or has a tail that barely converges."
        )
    return value


def wrong_mass(name: str, mass: float) -> ValueError:
    unseen = " If it has a very narrow peak, pass a domain that is tight around it."
    return ValueError(
        f"{name} integrates to {mass:.9g} over the domain, not 1. Widen the domain if it cuts off "
        f"mass, or pass normalize=True to rescale.{unseen if mass < 1 else ''}"
    )
