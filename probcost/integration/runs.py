"""Spend a budget of evaluations on the points that make the estimate.

This is randomised quasi-Monte Carlo: each *replicate* is an independently scrambled Sobol sequence
(Owen 1995), and the error comes from the scatter of their means.
"""

import math
from collections.abc import Callable, Iterator
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from scipy.special import stdtrit

from .._data.checks import Seed, as_count, as_rng
from ..sampling.component import Ellipsoid
from ..sampling.points import Sobol, power_of_two
from .adaptation import LEAST_BUDGET, MAX_DIM, Adaptation, Choice
from .integrand import Integrand
from .spaces import Draws, Proposal, Space
from .tally import CELLS, Tally
from .warp import Bend

Method: TypeAlias = Literal["auto", "sobol", "plain"]
Sampler: TypeAlias = Callable[[int, np.random.Generator], Draws]

_LEAST_REPLICATES = 6  # with fewer, the standard error is itself too uncertain
FEWEST_SOBOL_POINTS = _LEAST_REPLICATES * CELLS
_MOST_REPLICATES = 64
_LONGEST_REPLICATE = 2**29  # points; SciPy's direction numbers have 30 bits
_LONG_PILOT, _SHORT_PILOT = 8192, 2048  # the short one is for runs that hope to stop early
_FIRST_CHECK = 128  # points in each replicate before a tolerance may stop the run
_WORTH_A_RESTART = 10  # the least mass of a late peak, in largest terms of the run so far
_LEAST_RESTART = 2048  # evaluations; with fewer left, a new peak could not be measured
_BATCH_POINTS, _BATCH_NUMBERS = 2**14, 2**18  # the most in one call of f, which bounds memory
_TOO_LATE = "has a narrow peak that was found too late to be measured. Try a larger n."


class Plan(NamedTuple):
    n: int
    rng: np.random.Generator
    rtol: float
    atol: float
    method: Method

    @classmethod
    def checked(cls, n: Any, rng: Seed, rtol: Any, atol: Any, method: Method) -> "Plan":
        if method not in get_args(Method):
            raise ValueError(f"method must be one of {get_args(Method)}, not {method!r}.")
        for name, tolerance in (("rtol", rtol), ("atol", atol)):
            if tolerance is not None and not (
                isinstance(tolerance, Real) and float(tolerance) >= 0
            ):
                raise ValueError(f"{name} must be a number of at least 0, not {tolerance!r}.")
        return cls(as_count(n, "n", 2), as_rng(rng), rtol or 0, atol or 0, method)

    @property
    def has_tolerance(self) -> bool:
        return bool(self.rtol or self.atol)

    def is_final(self, integrand: Integrand, tally: Tally) -> bool:
        """Whether more points would be wasted: the result is good enough, or beyond saving."""
        if not self.has_tolerance:
            return False
        return bool(integrand.first_nonfinite) or (self.is_met(tally) and not tally.doubts())

    def is_met(self, tally: Tally) -> bool:
        error, dof = tally.error()
        allowed = self.rtol * np.abs(tally.mean) + np.exp(np.log(self.atol) - tally.shift)
        return bool(np.all(stdtrit(dof, 0.975) * error <= allowed))


def adaptive_run(integrand: Integrand, space: Space, plan: Plan) -> tuple[Tally, str]:
    """The tally, and any doubt that it cannot show. A run that meets a new peak starts again."""
    if plan.method != "auto" or plan.n < LEAST_BUDGET or space.dim > MAX_DIM:
        return _sobol_run(integrand, Choice(space), plan, None)[0], ""
    pilot = _SHORT_PILOT if plan.has_tolerance else _LONG_PILOT
    adaptation = Adaptation(integrand, space, plan.n, pilot, plan.rng)
    while True:
        tally, peak = _sobol_run(integrand, adaptation.choice, plan, adaptation)
        if peak is None:
            return tally, adaptation.choice.doubt
        if not _can_restart(integrand, adaptation, plan):
            return tally, adaptation.choice.doubt or _TOO_LATE
        adaptation.revise(peak)


def _can_restart(integrand: Integrand, adaptation: Adaptation, plan: Plan) -> bool:
    """A result that will be flagged anyway would lose points, and gain no trust."""
    flagged = adaptation.choice.doubt or integrand.first_nonfinite
    return not flagged and plan.n - integrand.n >= _LEAST_RESTART + adaptation.spare


def _sobol_run(
    integrand: Integrand, choice: Choice, plan: Plan, adaptation: Adaptation | None
) -> tuple[Tally, Ellipsoid | None]:
    """Independently scrambled sequences. With a tolerance they double in length until it is met.

    The run has many more points than adaptation had, and may touch the flank of a peak that was
    missed. That is returned too, and cuts the run short if enough is left for another.
    """
    proposal, peak = choice.proposal, None
    budget = plan.n - integrand.n - (adaptation.spare if adaptation else 0)
    longest = power_of_two(min(budget / _LEAST_REPLICATES, _LONGEST_REPLICATE))
    replicates = min(budget // longest, _MOST_REPLICATES)
    sequences = [Sobol(proposal.dim, longest, plan.rng) for _ in range(replicates)]
    tally = Tally(replicates, choice.constant, choice.forecast)
    done, length = 0, min(_FIRST_CHECK, longest) if plan.has_tolerance else longest
    proposals: list[Proposal | Bend] = [proposal] * replicates
    if choice.bend:
        proposals = [Bend(proposal, a) for a in plan.rng.uniform(-32, 32, replicates) / length]
    while True:
        for replicate, start, size in _blocks(integrand, replicates, done, length):
            u = sequences[replicate].block(start, size)
            terms = integrand(proposals[replicate].draw(u))
            tally.add_block(terms, replicate, start, length)
            if (
                not (adaptation and adaptation.spare)
                or peak
                or (k := tally.standout(terms)) is None
            ):
                continue
            y = proposals[replicate].place(u[[terms.log_size[k].argmax()]])[0]
            peak = adaptation.follow(y, min(_WORTH_A_RESTART / tally.absolute[k], 0.01))
            if peak and _can_restart(integrand, adaptation, plan):
                return tally, peak
        if length == longest or plan.is_final(integrand, tally):
            return tally, peak
        done, length = length, 2 * length
        tally.make_room()


def _blocks(
    integrand: Integrand, replicates: int, done: int, length: int
) -> Iterator[tuple[int, int, int]]:
    """Each replicate's aligned blocks, which grow once the first has shown f's outputs."""
    for replicate in range(replicates):
        start = done
        while start < length:
            size = min(_batch_size(integrand), start & -start or length, length - start)
            yield replicate, start, size
            start += size


def independent_run(integrand: Integrand, sample: Sampler, plan: Plan) -> Tally:
    """Independent points. Any tolerance is checked each time that their number has doubled."""
    tally, check = Tally(0), _FIRST_CHECK * _LEAST_REPLICATES
    while integrand.n < plan.n:
        size = min(_batch_size(integrand), min(check, plan.n) - integrand.n)
        tally.add(integrand(sample(size, plan.rng)))
        if integrand.n == check:
            if plan.is_final(integrand, tally):
                break
            check *= 2
    return tally


def _batch_size(integrand: Integrand) -> int:
    """Points for one call of f: few until it is known how many outputs each one has."""
    outputs = 1024 if integrand.shape is None else math.prod(integrand.shape)
    width = max(math.prod(integrand.point_shape), outputs)
    return max(power_of_two(min(_BATCH_POINTS, _BATCH_NUMBERS / width)), CELLS)
