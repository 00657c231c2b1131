"""Divergences between densities on the line, by quadrature."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._data.checks import Array
from .._numerics.constants import EPSILON
from .._numerics.quadrature import Indices, Rays, integrate_rays
from .far_terms import far_terms
from .formulas import L1, Formula
from .survey import Univariate, survey
from .totals import MASS_TOLERANCE, Summation, Totals

# Points in a scan for mass. Each try takes the next size for a distribution, and the one after for
# a callable.
_SCAN_SIZES = (1 << 9, 1 << 13, 1 << 16, 1 << 20)


@np.errstate(all="ignore")
def line_divergence(formula: Formula, densities: Sequence[Univariate], normalize: bool) -> float:
    """Integrate `formula`, scanning ever more finely until all the mass is accounted for."""
    if normalize:
        densities = [d if d.known else _normalized(d) for d in densities]
    for coarse, fine in pairwise(_SCAN_SIZES):
        # A distribution's median shows where to look, and its density can be slow to scan.
        surveyed = [survey(d, coarse if d.known else fine)[0] for d in densities]
        summation = Summation(formula, surveyed)
        totals, error = _integrate(summation)
        if all(abs(mass - 1) <= MASS_TOLERANCE for mass in (totals.p_mass, totals.q_mass)):
            break
    if summation.overhangs() or summation.meets_true_zero(discrete=False):
        rest = math.inf
    else:
        rest = sum(far_terms(p, q, end) for p, q in summation.divisions for end in p.support)
    return summation.conclude(totals._replace(terms=totals.terms + rest), error + rest / 4)


def _normalized(density: Univariate) -> Univariate:
    """With no total to check against, a missed peak would go unnoticed. So scan finely at once."""
    for size in _SCAN_SIZES[-2:]:
        surveyed, top = survey(density, size)
        if top > -np.inf:
            break
    # The first pass finds the scale of the mass, which the second needs for its tolerance.
    log_mass = top
    for _ in range(2):
        summation = Summation(L1, [surveyed.divided(log_mass)])
        mass = _integrate(summation)[0].p_mass if top > -np.inf else 0.0
        if not 0 < mass < np.inf:
            raise ValueError(
                f"{density.name} cannot be normalized: it integrates to {mass} over the domain."
            )
        log_mass += math.log(mass)
    return surveyed.divided(log_mass)


class _PowerLaws(NamedTuple):
    """How the densities behave at the origin of each ray."""

    nearest: Array  # the distance at which the law is clearest, and takes over
    exponents: Array  # (densities, rays); 0 where there is no such law
    errors: Array  # of the exponents; infinite where there is no such law


def _integrate(summation: Summation) -> tuple[Totals, float]:
    """The totals, and the error of the first."""
    densities = summation.densities
    rays = Rays.covering(list(pairwise(_breakpoints(densities))))
    nearest, exponents, exponent_errors = _power_laws(densities, rays)
    # A power law can be followed far below the smallest float, and a weak one has mass there.
    start = np.log(nearest) - np.where(exponent_errors < np.inf, 65536, 0)

    def integrand(exponents: Array, ray: Indices, u: Array) -> Array:
        origin = rays.origin[ray]
        x = origin + rays.direction[ray] * np.maximum(np.exp(u), nearest[ray])
        # The power law bridges from the float x to the point that was asked for.
        bridges = exponents[:, ray] * (u - np.log(np.abs(x - origin)))
        logs = [d.log_density(x) + bridge for d, bridge in zip(densities, bridges, strict=True)]
        return summation.summands(x, u, logs)

    values, errors = integrate_rays(partial(integrand, exponents), rays, start, controlled=3)
    # Near a strong singularity, the error of an exponent is an error of the integral.
    if (shaky := (exponents < -0.5) & (exponent_errors > 1e-11)).any():
        nudged = partial(integrand, exponents + np.where(shaky, exponent_errors, 0.0))
        errors += np.abs(integrate_rays(nudged, rays, start, controlled=3)[0] - values)
    return Totals(*values), errors[0]


def _breakpoints(densities: Sequence[Univariate]) -> list[float]:
    """The ends of the supports and the landmarks, less any that differ only by rounding."""
    kept: list[float] = []
    ends = [end for density in densities for end in density.support]
    marks = [mark for d in densities for mark in d.landmarks if d.covers(np.array(mark))]
    for point in ends + marks:
        if not any(math.isclose(point, k, rel_tol=64 * EPSILON, abs_tol=1e-90) for k in kept):
            kept.append(point)
    return sorted(kept)


def _power_laws(densities: Sequence[Univariate], rays: Rays) -> _PowerLaws:
    """Fit a power of the distance to each density, on a ladder of points near each origin.

    Floats are too coarse to resolve a singularity anywhere but at 0: Beta(0.1, 0.1) has 1% of its
    mass between 1 and the float before. But it follows a power law there.
    """
    spacing = np.maximum(EPSILON * np.abs(rays.origin), 1e-110)
    rungs = np.minimum(spacing * 2.3 ** np.arange(2, 36)[:, None], rays.length)
    x = rays.origin + rays.direction * rungs
    distance = np.abs(x - rays.origin)
    logs = np.array([density.log_density(x.ravel()).reshape(x.shape) for density in densities])
    slopes = np.diff(logs, axis=1) / np.diff(np.log(distance), axis=0)
    slopes[np.isneginf(logs[:, 1:]) & np.isneginf(logs[:, :-1])] = 0.0
    # Rounding spoils the nearest rungs, and the density's own shape the farthest.
    runs = sliding_window_view(slopes, 6, axis=1)
    spread = np.nan_to_num(np.ptp(runs, axis=-1).max(axis=0), nan=np.inf, posinf=np.inf)
    rung, ray = spread.argmin(axis=0), np.arange(len(spacing))
    lawful = spread[rung, ray] < 1e-3
    return _PowerLaws(
        distance[np.where(lawful, rung, 0), ray],
        np.where(lawful, runs[:, rung, ray].mean(axis=-1), 0.0),
        np.where(lawful, spread[rung, ray] / 2, np.inf),
    )
