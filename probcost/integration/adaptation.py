"""Choose how to sample: from the base, through a fitted warp, or from a mixture of peaks.

None of the points spent here enters the estimate, which therefore stays unbiased.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._data.checks import Array
from ..sampling.points import power_of_two, sobol_points
from .climb import batch_size
from .frontier import extend
from .integrand import Integrand
from .logs import EVEN, combined, evenness, units
from .lookout import Lead
from .mixture import Mixture
from .peak import Peak, envelope
from .refinement import refine
from .search import TREE_DIM, Search
from .spaces import Proposal, Space
from .warp import Warp

LEAST_BUDGET = 1024
MAX_DIM = 256  # a peak's covariance costs dim^2 a point, and as many points to learn
_THOROUGH_BUDGET = 8192  # below this, looking for missed mass would starve the run
_AMPLE_PILOT = 2048  # a smaller one needs all its points to fit a warp
_MAX_SEARCH = 2**18
_MAX_STRETCHES = 3
_TRIAL_REPLICATES = 8
_PEAKED = 0.05  # the evenness below which an integrand counts as a peak
_CROWDED = 0.2  # the evenness below which a fitted proposal leaves most of the domain bare
_FLAT = 5  # the largest term of a flat sample, in mean terms
_SEEN = 10  # effective points at which a sample has seen what it is after
_MANY = 4  # hills
_LATE_SHARE = 0.3  # of the points, for a peak that the run itself came upon
_MOST_RESTARTS = 3
_TOO_MANY = "has more or sharper peaks than could be mapped. Try a larger n."
_MOST_UNSEEN = 0.1  # of the mass; any less only widens the error
_UNCOVERED = (
    "has mass beyond the region that could be mapped, as along a curved ridge or a funnel. Try a "
    "larger n, or change variables."
)


class Choice(NamedTuple):
    """How to sample, and what was learnt on the way that the sample may not show."""

    proposal: Proposal
    doubt: str = ""
    constant: NDArray[np.bool_] | bool = False  # the outputs that had one value everywhere
    bend: bool = False  # whether each replicate needs a `Bend`
    unseen: float = 0.0  # the share of the mass that the proposal may not reach
    peaks: Sequence[Peak] = ()  # all that are known, whether or not the proposal uses them
    spare: int = 0  # evaluations that are kept back for a `Lookout`
    restarts: int = 0


class _Trial(NamedTuple):
    """The terms, of shape (k, n), that a proposal gave at uniform points `u`."""

    proposal: Proposal
    u: Array
    log_size: Array
    sign: Array | float

    @property
    def evenness(self) -> float:
        return evenness(self.log_size)

    @property
    def warp(self) -> Warp:
        assert isinstance(self.proposal, Warp)
        return self.proposal


def choose(
    integrand: Integrand, space: Space, budget: int, longest_pilot: int, rng: np.random.Generator
) -> Choice:
    """The best proposal found for 3/4 of the budget at most; an eighth if it is easy."""
    size = power_of_two(min(budget / 16, longest_pilot))
    search = Search(integrand, space, min(budget // 2, _MAX_SEARCH) - size // 2, rng)
    return _Chooser(search, budget, size).choose()


def reconsider(
    choice: Choice,
    lead: Lead,
    integrand: Integrand,
    space: Space,
    budget: int,
    rng: np.random.Generator,
) -> Choice:
    """The choice with a peak added, for half of what is left of the budget at most."""
    left = min((budget - integrand.n) // 2, _MAX_SEARCH)
    search = Search(integrand, space, integrand.n + left, rng)
    peak = search.summit(
        lambda y: search.log_sizes(y)[lead.output],
        lead.start,
        batch_size(space.dim, left),
        left // 3,
    )
    if isinstance(choice.proposal, Mixture):
        mixture = choice.proposal.with_peak(peak, _LATE_SHARE)
    else:
        others = choice.peaks or [Peak(np.zeros(space.dim), np.eye(space.dim))]
        mixture = refine(search, [*others, peak], min(left // 8, 2048))
    doubt = _TOO_MANY if choice.restarts + 1 == _MOST_RESTARTS else ""
    return choice._replace(
        restarts=choice.restarts + 1,
        doubt=doubt,
        proposal=mixture,
        constant=False,
        bend=False,
        peaks=mixture.peaks,
    )


class _Chooser:
    """Runs a pilot of `size` points from the base, then trials of half as many."""

    def __init__(self, search: Search, budget: int, size: int) -> None:
        self._search, self._space, self._rng = search, search.space, search.rng
        self._budget, self._size = budget, size
        self._thorough = budget >= _THOROUGH_BUDGET
        self._base = Warp(search.space)
        probes = min(2 * self._space.dim, size // 16)
        self._spare = size // 16 if size >= _AMPLE_PILOT else 0
        self._pilot = self._sample_base(size - probes - self._spare)
        self._ends = self._run(self._base, self._near_ends(probes))

    def choose(self) -> Choice:
        pilot = self._pilot
        level = _is_level(pilot.sign, pilot.log_size)
        constant = (
            level & _is_level(*self._search.survey(self._size // 2)) if level.any() else False
        )
        choice = Choice(self._space) if level.all() else self._adapt()
        line = choice.proposal.dim == 1
        # Terms with only a few values show a jump by tying exactly, which a bend would hide.
        varied = line and all(len(np.unique(row)) > _SEEN for row in pilot.log_size)
        return choice._replace(constant=constant, bend=varied, spare=self._spare)

    def _adapt(self) -> Choice:
        trials = self._warp_trials()
        looks = [self._pilot, *(trials or [self._sample_base(self._size)]), *self._second_look()]
        u, log_terms = _under_base(looks)
        # Repeated stretches can flatten a singularity at the probes and still miss its tail.
        ends = _relative((trials[:2] or [self._pilot])[-1], self._ends.u, self._ends.log_size)
        singular = bool(ends.max() > 2 * _FLAT)
        # Beside one peak there may be more, and an unbounded base may hide mass in its tails.
        tame = self._pilot.evenness > _PEAKED and not (singular or self._space.unbounded)
        if tame and _is_flat((trials or [self._pilot])[-1], u, log_terms):
            return Choice(_best(trials) if trials else self._space)
        peaks = self._search.find_peaks(u, log_terms)
        return self._with_peaks(peaks, trials, singular) if peaks else Choice(self._space)

    def _second_look(self) -> list[_Trial]:
        """More of the base, if the run will crowd into one part of a box and neglect the rest."""
        searchable = self._space.dim <= TREE_DIM and not self._space.unbounded
        if not (self._thorough and searchable and 0 < self._pilot.evenness < _CROWDED):
            return []
        self._search.limit += self._size
        return [self._sample_base(2 * self._size)]

    def _with_peaks(self, peaks: list[Peak], trials: list[_Trial], singular: bool) -> Choice:
        unclimbed, doubt = self._search.unclimbed, ""
        effective = self._pilot.evenness * self._size
        if unclimbed or len(peaks) >= _MANY:  # they may be parts of one ridge or shell
            cover = envelope(peaks + unclimbed)
            log_share = cover.log_height - np.median([peak.log_height for peak in peaks])
            if unclimbed and max(effective, np.exp(log_share) * self._budget / 4) < _SEEN:
                doubt = _TOO_MANY
            peaks = [*peaks, cover]
        # Splitting is slow, and gains little where the base already covers the mass.
        mixture = refine(self._search, peaks, self._size // 2, self._pilot.evenness < _CROWDED)
        last = self._try(mixture)
        blind = not trials and effective < _SEEN / 2
        if not (blind or self._warp_has_tail(trials, last, singular)):
            best = _best([*(trials or [self._try(self._base)]), last])
            if best is not mixture:
                return Choice(best, doubt, peaks=mixture.peaks)
        if self._thorough:
            return self._extended(mixture, last, doubt)
        return Choice(mixture, doubt, peaks=mixture.peaks)

    def _extended(self, mixture: Mixture, trial: _Trial, doubt: str) -> Choice:
        self._search.limit += 2 * self._size
        mixture, unseen = extend(self._search, mixture, mixture.sample(trial.u), trial.log_size)
        doubt = doubt or (_UNCOVERED if unseen > _MOST_UNSEEN else "")
        return Choice(mixture, doubt, unseen=unseen, peaks=mixture.peaks)

    def _warp_has_tail(self, trials: list[_Trial], mixture: _Trial, singular: bool) -> bool:
        """Whether the warps leave rare large terms, which their short trials would not show."""
        if singular and mixture.evenness > EVEN / 3:
            return True
        best = max(trial.evenness for trial in [self._pilot, *trials])
        return self._space.unbounded and best < np.clip(1.5 * mixture.evenness, 0.2, 0.8)

    def _warp_trials(self) -> list[_Trial]:
        """Trials of the base, then of warps, each stretched further for as long as that helps."""
        trials: list[_Trial] = []
        last = self._pilot
        for _ in range(_MAX_STRETCHES):
            warp = last.warp.flattened(last.u, combined(last.log_size))
            if not warp:
                break
            trials = [*(trials or [self._try(self._base)]), self._try(warp)]
            if not 2 * last.evenness < trials[-1].evenness < 0.9:
                break
            last = trials[-1]
        return trials

    def _near_ends(self, n: int) -> Array:
        """Points each nearer to one end of one axis than the run will come: singularities show."""
        u, rows = sobol_points(n, self._space.dim, self._rng), np.arange(n)
        u[rows, rows // 2] = np.abs(rows % 2 - max(1 / (16 * self._budget), 1e-9))
        return u

    def _sample_base(self, n: int) -> _Trial:
        return self._run(self._base, sobol_points(n, self._space.dim, self._rng))

    def _try(self, proposal: Proposal) -> _Trial:
        n = self._size // 2 // _TRIAL_REPLICATES
        blocks = [sobol_points(n, proposal.dim, self._rng).T for _ in range(_TRIAL_REPLICATES)]
        return self._run(proposal, np.hstack(blocks).T)

    def _run(self, proposal: Proposal, u: Array) -> _Trial:
        terms = self._search.integrand(proposal.draw(u))
        return _Trial(proposal, u, terms.log_size, terms.sign)


def _is_level(sign: Array | float, log_size: Array) -> NDArray[np.bool_]:
    """For each output, whether its terms all have one value, other than 0."""
    values = sign * np.exp(log_size - units(log_size))
    return np.ptp(values, axis=1) < 1e-12 * np.abs(values).max(axis=1)


def _under_base(trials: list[_Trial]) -> tuple[Array, Array]:
    """The points of warps' trials, and their log terms, as if the base had drawn them."""
    moved = [trial.warp.apply(trial.u) for trial in trials]
    terms = [trial.log_size - jacobian for trial, (_, jacobian) in zip(trials, moved, strict=True)]
    return np.vstack([u for u, _ in moved]), np.hstack(terms)


def _relative(trial: _Trial, u: Array, log_terms: Array) -> Array:
    """What the base's terms at `u` would have been in a warp's trial, over that trial's mean."""
    log_mean = units(trial.log_size) - np.log(len(trial.u))
    return np.exp(log_terms + trial.warp.log_jacobian_at(u) - log_mean)


def _is_flat(trial: _Trial, u: Array, log_terms: Array) -> bool:
    """Whether a warp's terms are even, and none that the base has seen would stand out."""
    terms = _relative(trial, u, log_terms)
    limit = np.minimum(_FLAT, 2 * np.quantile(terms, 0.99, axis=1))
    return trial.evenness >= EVEN and bool(np.all(terms.max(axis=1) < limit))


def _best(trials: list[_Trial]) -> Proposal:
    """The proposal with the least error, relative to each output's size. The base comes first."""
    unit = units(np.hstack([trial.log_size for trial in trials]))
    terms = np.array([trial.sign * np.exp(trial.log_size - unit) for trial in trials])
    terms = terms.reshape(*terms.shape[:2], _TRIAL_REPLICATES, -1)
    variances = terms.sum(axis=3).var(axis=2) + 1e-28  # differences by rounding do not count
    variances[0] /= 2  # the base is cheaper, and smoother, so it gains more from longer runs
    # Replicates that all miss a peak agree well. They show by finding less mass than others.
    masses = np.abs(terms).sum(axis=3)
    mass, margin = masses.mean(axis=2), 4 * masses.std(axis=2) / np.sqrt(_TRIAL_REPLICATES - 1)
    missed = np.maximum((mass - margin).max(axis=0) - (mass + margin), 0)
    return trials[(variances + _TRIAL_REPLICATES * missed**2).sum(axis=1).argmin()].proposal
