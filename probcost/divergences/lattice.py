"""Divergences between discrete distributions, by summation.

Most counts need only a short sum. For the others, terms near the ends, medians and modes are added
one by one. Further out a mass function changes slowly, and the sum equals the integral of the
straight lines through its terms, which quadrature takes however wide or heavy the tail.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data.checks import Array
from .._numerics.quadrature import Indices, Rays, integrate_rays
from .._util.chunks import CHUNK_SIZE
from .formulas import Formula
from .scipy_objects import is_named_count
from .survey import Univariate, survey
from .totals import Summation, Totals

_SHORT_SUMS = (256, 4096)  # numbers of terms to try first
_LEFT_OUT = 1e-11  # the share of the mass, and of the sum, that such a try may miss
_WINDOW = 8192  # terms added one by one on each side of a landmark
_SCAN_SIZE = 512  # points each way in the scan for modes


@dataclass(frozen=True)
class Discrete(Univariate):
    """A mass function, on `atoms` if they are listed, and otherwise on `offset` plus integers."""

    offset: float = 0.0
    atoms: Array | None = None


@np.errstate(all="ignore")
def short_sum(formula: Formula, operands: Sequence[Any]) -> float | None:
    """The sum over the first outcomes of SciPy's counts, if those hold all that matters."""
    if not all(is_named_count(dist) for dist in operands):
        return None
    supports = [dist.support() for dist in operands]
    lower = min(support[0] for support in supports)
    pairs = [(supports[1 - i], supports[i]) for i in formula.divides_by]
    if math.isinf(lower) or any(p[0] < q[0] or p[1] > q[1] for p, q in pairs):
        return None
    for size in _SHORT_SUMS:
        logs = [dist.logpmf(lower + np.arange(size)) for dist in operands]
        terms = formula.weighted(0.0, *logs)
        complete = all(abs(np.exp(log).sum() - 1) < _LEFT_OUT for log in logs)
        if complete and size * terms[-1] <= _LEFT_OUT * terms.sum() < math.inf:
            return float(terms.sum())
    return None


@np.errstate(all="ignore")
def lattice_divergence(formula: Formula, masses: Sequence[Discrete]) -> float:
    """Sum `formula` over every point at which p or q has mass."""
    offsets = {d.offset for d in masses if d.atoms is None}
    atoms = np.unique(np.concatenate([[], *(d.atoms for d in masses if d.atoms is not None)]))
    loose = atoms[~np.isin(atoms % 1, list(offsets))]
    # Each lattice is shifted onto the integers, so each has a summation of its own.
    summations = [Summation(formula, [_on_integers(d, each) for d in masses]) for each in offsets]
    listed = Summation(formula, masses)
    totals, error = listed.summands(loose).sum(axis=1), 0.0
    for summation in summations:
        part, part_error = _sum_lattice(summation)
        totals, error = totals + part, error + part_error
    forbidden = any(each.meets_true_zero(discrete=True) for each in (listed, *summations))
    if forbidden or any(each.overhangs() for each in summations):
        return math.inf
    return listed.conclude(Totals(*totals), error)


def _on_integers(mass: Discrete, offset: float) -> Univariate:
    """Shift the lattice onto the integers, and find the modes."""
    shifted = Univariate(
        mass.name,
        lambda k: mass.formula(np.round(k) + offset),
        (np.ceil(mass.support[0] - offset - 1e-9), np.floor(mass.support[1] - offset + 1e-9)),
        tuple(np.round(np.subtract(mass.landmarks, offset))),
        known=True,
        positive=mass.positive and mass.offset == offset,
    )
    if mass.atoms is not None:
        return replace(shifted, landmarks=tuple(np.round(mass.atoms - offset)))
    if shifted.support[1] - shifted.support[0] <= 2 * _WINDOW:
        return shifted
    surveyed = survey(shifted, _SCAN_SIZE)[0]
    lower, upper = surveyed.support  # An end that the survey finds lies between two integers.
    return replace(surveyed, support=(np.ceil(lower), np.floor(upper)))


def _sum_lattice(summation: Summation) -> tuple[Array, float]:
    """The totals over the integers, and the error of the first."""
    masses = summation.densities
    lower = min(d.support[0] for d in masses)
    upper = max(d.support[1] for d in masses)
    marks = np.unique(np.round([m for d in masses for m in (*d.support, *d.landmarks)]))
    firsts, lasts = _windows(marks[np.isfinite(marks)], lower, upper)
    totals = np.zeros(len(Totals._fields))
    for first, last in zip(firsts, lasts, strict=True):
        for k in np.arange(first, last + 1, CHUNK_SIZE):
            totals += summation.summands(np.arange(k, min(k + CHUNK_SIZE, last + 1))).sum(axis=1)
    gaps = [(a, b) for a, b in zip([lower, *lasts], [*firsts, upper], strict=True) if a < b]
    if not gaps or np.isinf(totals[0]):
        return totals, 0.0
    rays = Rays.covering(gaps)

    def integrand(ray: Indices, u: Array) -> Array:
        steps, part = np.divmod(np.exp(u), 1)
        near = rays.origin[ray] + rays.direction[ray] * steps
        before = summation.summands(near, u)
        after = summation.summands(near + rays.direction[ray], u)
        return np.where(np.isinf(before), before, before + part * (after - before))

    rest, errors = integrate_rays(integrand, rays, np.full(len(rays.origin), -36.0), controlled=3)
    counted_twice = summation.summands(rays.origin).sum(axis=1) / 2
    return totals + rest - counted_twice, errors[0]


def _windows(marks: Array, lower: float, upper: float) -> tuple[Array, Array]:
    """The first and last points of the runs of integers that lie near sorted `marks`."""
    apart = np.diff(marks) > 2 * _WINDOW + 1
    firsts, lasts = marks[np.r_[True, apart]] - _WINDOW, marks[np.r_[apart, True]] + _WINDOW
    return np.maximum(firsts, lower), np.minimum(lasts, upper)
