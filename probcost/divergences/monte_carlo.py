"""Divergences in several dimensions, by multiple importance sampling.

Each of p and q accounts for its share, p / (p + q) or q / (p + q), of every term: the balance
heuristic of Veach and Guibas (1995). So the mass of both is seen, and no importance weight exceeds
1 however far apart they are.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from .._data.checks import Array, Seed, as_count, as_rng
from ..integration import expectation, integrate
from ..integration.runs import Method
from ..sampling.estimate import Estimate
from . import formulas
from .formulas import Formula
from .scipy_objects import extreme_counts, mass_at_ends
from .sides import Side
from .totals import MASS_TOLERANCE, wrong_mass
from .zeros import UNDERFLOW, Zeros

Sampling = tuple[int, Seed, Method]

_NEGLIGIBLE = 40.0  # in nats below the highest log density: mass there may be lost to underflow
_RUNAWAY = 1e30  # A term this many times the whole estimate shows that the integral diverges.
_PILOT_SIZE = 16  # draws among which a first peak is chosen
_STRIDES = np.geomspace(1e-3, 1e9, 25)  # the distances from a peak at which zeros are looked for


@np.errstate(all="ignore")
def sampled_divergence(
    formula: Formula, sides: Sequence[Side], normalize: bool, sampling: Sampling
) -> Estimate:
    """The divergence, within the budget of points."""
    n, rng, method = sampling
    sides = list(sides)
    # Cross entropy's terms vanish wherever p does.
    sampled = 1 if formula is formulas.CROSS_ENTROPY else len(sides)
    callables = [i for i, side in enumerate(sides) if side.distribution is None]
    budget = as_count(n, "n", 8) // (sampled + len(callables))
    each = (budget, as_rng(rng), method)
    masses = {i: _log_mass(sides[i], normalize, each) for i in callables}
    # Each further row moves one normalizer by its error, to see what that does to the result.
    nudges = np.zeros((1, len(sides)))
    for i, mass in masses.items() if normalize else ():
        sides[i] = replace(sides[i], log_mass=mass.value)
        nudges = np.vstack([nudges, mass.stderr * np.eye(len(sides))[i]])
    shares = _Shares(formula, sides, sampled, nudges)
    # Looking for zeros first spares a certain answer the sampler's time and its warnings.
    infinite = Estimate(math.inf, 0.0, sum(mass.n for mass in masses.values()) + shares.pilot())
    if any(map(shares.forbids_some_mass, formula.divides_by)):
        return infinite
    estimate = _combine([shares.estimate(i, each) for i in range(sampled)], list(masses.values()))
    infinite = replace(infinite, n=estimate.n)
    if any(map(shares.forbids_some_mass, formula.divides_by)):
        return infinite
    if shares.highest_stranded > max(shares.zeros.highest) - _NEGLIGIBLE:
        return replace(infinite, reliable=False, reason=UNDERFLOW).warn_if_unreliable()
    if not estimate.reliable:
        return estimate
    # The estimate may have followed the runaway itself, so a vast one is no yardstick.
    if shares.largest_probed > _RUNAWAY * np.clip(abs(estimate.value), 1, _RUNAWAY):
        reason = "The terms grow without bound where nothing was drawn. It is probably infinite."
    elif sum(mass_at_ends(side.operand) for side in sides[:sampled]) > estimate.stderr + 1e-9:
        reason = (
            "Many draws round to an end of their support, where p and q cannot be told apart. "
            "Compare the distributions of their logs instead."
        )
    else:
        return estimate
    return replace(estimate, reliable=False, reason=reason).warn_if_unreliable()


def _log_mass(side: Side, normalize: bool, sampling: Sampling) -> Estimate:
    n, rng, method = sampling
    mass = integrate(side.log_density, side.box, n, rng, log=True, method=method)
    if normalize and not math.isfinite(mass.value):
        raise ValueError(f"{side.name} cannot be normalized: its log integral is {mass.value}.")
    if not normalize and mass.reliable and abs(mass.value) > 8 * mass.stderr + 100 * MASS_TOLERANCE:
        raise wrong_mass(side.name, float(np.exp(mass.value)))
    return mass


class _Shares:
    """Estimates each side's share of the terms. Infinite terms are left out, and noted."""

    def __init__(self, formula: Formula, sides: list[Side], sampled: int, nudges: Array) -> None:
        self.formula, self.sides, self.sampled, self.nudges = formula, sides, sampled, nudges
        self.zeros = Zeros(sides)
        self.highest_stranded = -math.inf  # the log density of one side where the other is 0
        self.largest_probed = 0.0  # the largest term at a probe, over the highest density

    def pilot(self) -> int:
        """Look at a few draws, to learn where the densities are high. Returns how many."""
        drawn = [(i, side.distribution) for i, side in enumerate(self.sides) if side.distribution]
        for i, distribution in drawn:
            self._terms(distribution.sample(_PILOT_SIZE, np.random.default_rng(0)), i)
        return _PILOT_SIZE * len(drawn)

    def estimate(self, i: int, sampling: Sampling) -> Estimate:
        side, (n, rng, method) = self.sides[i], sampling
        if side.distribution is None:
            return integrate(lambda x: self._terms(x, i), side.box, n, rng, method=method)
        return expectation(lambda x: self._terms(x, i), side.distribution, n, rng, method=method)

    def _terms(self, x: Array, i: int) -> Array:
        x, drawn = self.sides[i].wrapped(x.reshape(len(x), -1)), self.sides[i].distribution
        logs = np.array([side.log_density(x) for side in self.sides])
        log_weight = -np.logaddexp.reduce(logs[: self.sampled]) + (0 if drawn else logs[i])
        terms = np.column_stack(
            [self.formula.weighted(log_weight, *(logs + row[:, None])) for row in self.nudges]
        )
        # No density at its own draw means overflow. NaN has that reported, where 0 would hide it.
        terms[logs[i] == -np.inf] = np.nan if drawn else 0.0
        stranded = self.zeros.note(x, logs, terms[:, 0])
        self.highest_stranded = logs[:, stranded].max(initial=self.highest_stranded)
        terms[stranded] = 0.0
        return terms

    def forbids_some_mass(self, i: int) -> bool:
        """Whether side i is truly zero where the other has mass, even too little to be drawn."""
        zero, other, peak = self.sides[i], self.sides[1 - i], self.zeros.peaks[1 - i]
        for x in () if peak is None else _probes(other, peak, zero.box):
            with suppress(ValueError):  # SciPy refuses points off a simplex, for example.
                logs = [side.log_density(x) for side in self.sides]
                if ((logs[1 - i] > -np.inf) & ~zero.covers(x)).any():
                    return True
                terms = self.formula.weighted(-max(self.zeros.highest), *logs)
                finite = ~self.zeros.note(x, logs, terms) & (logs[1 - i] > logs[i])
                self.largest_probed = np.nanmax(terms, where=finite, initial=self.largest_probed)
        return self.zeros.any_true(i, discrete=bool(zero.discrete_axes))


def _probes(side: Side, peak: Array, box: Array) -> list[Array]:
    """Batches of points that `side` seldom gives: far along each axis, and just outside `box`."""
    if (counts := extreme_counts(side.operand)) is not None:
        return [counts]
    batches = []
    for j, ends in enumerate(box):
        strides = np.ceil(_STRIDES) if j in side.discrete_axes else _STRIDES
        margins = (
            1 if j in side.discrete_axes else 1e-12 * np.abs(ends - peak[j]) + 1e-14 * abs(ends)
        )
        values = np.r_[peak[j] - strides, peak[j] + strides, ends + np.array([-1, 1]) * margins]
        batches.append(np.where(np.arange(len(box)) == j, values[np.isfinite(values), None], peak))
    return batches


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
