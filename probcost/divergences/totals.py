"""What a pass along the line adds up beside the divergence, and the verdict those sums give."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._data.checks import Array
from .._numerics.constants import EPSILON
from .._util.warnings import warn_accuracy
from .formulas import Formula
from .survey import Univariate
from .zeros import UNDERFLOW, Zeros

MASS_TOLERANCE = 1e-6  # how far from 1 a total mass may be

_ACCURACY = 1e-6  # the relative error above which a result gets a warning
_NEGLIGIBLE_MASS = 1e-12  # Even at 745 nats a unit, a loss this small is below that error.


class Totals(NamedTuple):
    """What one pass adds up. The first three decide where quadrature refines."""

    terms: float
    p_mass: float
    q_mass: float
    stranded: float  # the mass of one where, inside both supports, the other evaluates to zero


class Summation:
    """A formula applied to p and q on the line, whether by a sum or by quadrature."""

    def __init__(self, formula: Formula, densities: Sequence[Univariate]) -> None:
        self.formula, self.densities, self._zeros = formula, densities, Zeros(densities)

    def summands(self, x: Array, log_weight: Any = 0.0, logs: list[Array] | None = None) -> Array:
        """The fields of `Totals` at `x`, weighted, as a (4, n) array."""
        logs = logs or [density.log_density(x) for density in self.densities]
        terms = self.formula.weighted(log_weight, *logs)
        p, q = np.exp(logs[0] + log_weight), np.exp(logs[-1] + log_weight)
        inside = self.densities[0].covers(x) & self.densities[-1].covers(x)
        stranded = self._zeros.note(x, logs, np.where(inside, terms, 0.0))
        return np.array([np.where(stranded, 0.0, terms), p, q, np.where(stranded, p + q, 0.0)])

    def conclude(self, totals: Totals, error: float) -> float:
        """The divergence, with a warning if it is in doubt."""
        value, name = float(totals.terms), self.formula.name
        if not self._masses_add_up(totals):
            return value
        if value < math.inf and totals.stranded > _NEGLIGIBLE_MASS:
            warn_accuracy(UNDERFLOW)
            # A sliver of mass beyond underflow costs at least this much, and seldom far more.
            return value + 745 * float(totals.stranded) if totals.stranded < 1e-3 else math.inf
        if not math.isinf(value) and not error <= _ACCURACY * abs(value) + 1e-11:
            warn_accuracy(
                f"{name} is {value:.9g} only to within about {error:.1g}. A density is rough or "
                "noisy, is narrow for its distance from 0, or has a tail that barely converges."
            )
        return value

    def _masses_add_up(self, totals: Totals) -> bool:
        for density, mass in zip(self.densities, totals[1:], strict=False):
            if not abs(mass - 1) <= MASS_TOLERANCE:
                if not density.known:
                    raise wrong_mass(density.name, mass)
                warn_accuracy(
                    f"{self.formula.name} may be wrong: the density that SciPy gives for "
                    f"{density.name} adds up to {mass:.9g}, not 1. It may be inaccurate with "
                    "these parameters."
                )
                return False
        return True

    @property
    def divisions(self) -> list[tuple[Univariate, Univariate]]:
        """The pairs in which a zero of the second makes the first's mass cost infinity."""
        return [(self.densities[1 - i], self.densities[i]) for i in self.formula.divides_by]

    def meets_true_zero(self, discrete: bool) -> bool:
        """Whether a true zero has made some term infinite, however little mass lies there."""
        divisors = [i for i in self.formula.divides_by if not self.densities[i].positive]
        return any(self._zeros.any_true(i, discrete) for i in divisors)

    def overhangs(self) -> bool:
        """Whether a support outruns its divisor's. The mass out there may well have underflowed."""
        for p, q in self.divisions:
            ends = np.abs([*p.support, *q.support])
            rounding = 64 * EPSILON * ends.max(where=ends < np.inf, initial=0)
            beyond = np.subtract(p.support, q.support) * [-1, 1] > rounding
            if (beyond & (p.positive | (p.known & np.isinf(p.support)))).any():
                return True
        return False


def wrong_mass(name: str, mass: float) -> ValueError:
    unseen = " If it has a very narrow peak, pass a domain that is tight around it."
    return ValueError(
        f"{name} integrates to {mass:.9g} over the domain, not 1. Widen the domain if it cuts off "
        f"mass, or pass normalize=True to rescale.{unseen if mass < 1 else ''}"
    )
