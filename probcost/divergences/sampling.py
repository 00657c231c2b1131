"""Divergences in several dimensions, by Monte Carlo.

Each of p and q accounts for its share, p / (p + q) or q / (p + q), of every term. So the mass of
both is seen, and no importance weight exceeds 1 however far apart they are.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._data.checks import Array, Seed, as_count, as_rng
from ..integration import expectation, integrate
from ..integration.distributions import Distribution
from ..integration.runs import Method
from ..sampling.estimate import Estimate
from . import formulas
from .formulas import Formula
from .totals import MASS_TOLERANCE, UNDERFLOW, is_fading, wrong_mass

_NEGLIGIBLE = 40.0  # this far below the highest log density


@dataclass(frozen=True)
class Boxed:
    """A user's log density, less `log_mass`, inside a (d, 2) box."""

    name: str
    formula: Callable[[Array], Array]
    box: Array
    log_mass: float = 0.0
    discrete_axes = ()

    @property
    def dim(self) -> int:
        return len(self.box)

    def logpdf(self, x: Array) -> Array:
        logs = np.full(len(x), -np.inf)
        inside = ((self.box[:, 0] <= x) & (x <= self.box[:, 1])).all(axis=1)
        if inside.any():
            logs[inside] = self.formula(x[inside]) - self.log_mass
        return logs


Side = Distribution | Boxed
Sampling = tuple[int, Seed, Method]


def sampled_divergence(
    formula: Formula, sides: Sequence[Side], normalize: bool, sampling: Sampling
) -> Estimate:
    """The divergence, within the budget of points."""
    n, rng, method = sampling
    sides = list(sides)
    # Cross entropy's terms vanish wherever p does.
    sampled = 1 if formula is formulas.CROSS_ENTROPY else len(sides)
    boxed = {i: side for i, side in enumerate(sides) if isinstance(side, Boxed)}
    budget = as_count(n, "n", 8) // (sampled + len(boxed))
    each = (budget, as_rng(rng), method)
    masses = {i: _log_mass(side, normalize, each) for i, side in boxed.items()}
    # Each further row moves one normalizer by its error, to see what that does to the result.
    nudges = np.zeros((1, len(sides)))
    for i, mass in masses.items() if normalize else ():
        sides[i] = replace(boxed[i], log_mass=mass.value)
        nudges = np.vstack([nudges, mass.stderr * np.eye(len(sides))[i]])
    share = _Share(formula, sides, sampled, nudges)
    parts = [share.estimate(i, each) for i in range(sampled)]
    estimate = _combine(parts, list(masses.values()))
    if not share.matters(share.top_unmatched):
        return estimate
    reason = UNDERFLOW if share.matters(share.top_fading) else ""
    certain = replace(estimate, value=math.inf, stderr=0.0, reliable=not reason, reason=reason)
    return certain.warn_if_unreliable()


def _log_mass(side: Boxed, normalize: bool, sampling: Sampling) -> Estimate:
    n, rng, method = sampling
    mass = integrate(side.logpdf, side.box, n, rng, log=True, method=method)
    if normalize and not math.isfinite(mass.value):
        raise ValueError(f"{side.name} cannot be normalized: its log integral is {mass.value}.")
    if not normalize and mass.reliable and abs(mass.value) > 8 * mass.stderr + 100 * MASS_TOLERANCE:
        raise wrong_mass(side.name, float(np.exp(mass.value)))
    return mass


@dataclass
class _Share:
    """Estimates one side's share of the terms, and notes whether any term was infinite."""

    formula: Formula
    sides: list[Side]
    sampled: int
    nudges: Array
    # The highest log densities met: anywhere, where the other is 0, and where a callable fades.
    top: float = -math.inf
    top_unmatched: float = -math.inf
    top_fading: float = -math.inf

    def matters(self, log_density: float) -> bool:
        """A zero beside a vanishing mass is underflow, not the end of a support."""
        return log_density > self.top - _NEGLIGIBLE

    def estimate(self, i: int, sampling: Sampling) -> Estimate:
        side, (n, rng, method) = self.sides[i], sampling
        if isinstance(side, Boxed):
            return integrate(lambda x: self._terms(x, i), side.box, n, rng, method=method)
        return expectation(lambda x: self._terms(x, i), side, n, rng, method=method)

    @np.errstate(all="ignore")
    def _terms(self, x: Array, i: int) -> Array:
        logs = np.array([side.logpdf(x.reshape(len(x), -1)) for side in self.sides])
        log_weight = -np.logaddexp.reduce(logs[: self.sampled])
        if isinstance(self.sides[i], Boxed):  # integrated over its box, not drawn from
            log_weight += logs[i]
        terms = np.column_stack(
            [self.formula.weighted(log_weight, *(logs + row[:, None])) for row in self.nudges]
        )
        # No density at its own draw means overflow. NaN has that reported, where 0 would hide it.
        terms[logs[i] == -np.inf] = 0.0 if isinstance(self.sides[i], Boxed) else np.nan
        unmatched = np.isinf(terms[:, 0]) & np.isneginf(logs.min(axis=0))
        boxed = logs[[isinstance(side, Boxed) for side in self.sides]]
        fading = is_fading(boxed).any(axis=0)
        higher = logs.max(axis=0)
        self.top = higher.max(initial=self.top, where=higher < np.inf)
        self.top_unmatched = higher.max(initial=self.top_unmatched, where=unmatched)
        self.top_fading = higher.max(initial=self.top_fading, where=fading)
        terms[unmatched] = 0.0
        return terms


def _combine(parts: list[Estimate], masses: list[Estimate]) -> Estimate:
    """The sum of independent parts, with the error that the normalizers pass on."""
    value, *nudged = np.sum([part.value for part in parts], axis=0)
    stderr = math.hypot(*(part.stderr[0] for part in parts), *(other - value for other in nudged))
    every = parts + masses
    return Estimate(
        value,
        stderr,
        sum(each.n for each in every),
        n_nonfinite=sum(each.n_nonfinite for each in every),
        reliable=all(each.reliable for each in every),
        reason=next((each.reason for each in every if not each.reliable), ""),
        dof=min(each.dof for each in every),
    )
