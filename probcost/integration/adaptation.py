"""Choose how to sample: from the base, through a fitted warp, or from a mixture of peaks.

None of the points spent here enters the estimate, which therefore stays unbiased. *Evenness* is the
effective sample size of the terms over their number.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._data.checks import Array
from ..sampling.component import Ellipsoid
from ..sampling.points import power_of_two, sobol_points
from ..sampling.weights import log_sum
from .integrand import EVEN, Integrand, evenness, log_totals
from .proposal import MixtureProposal, empty_mixture
from .search import PeakSearch, scout_scores
from .spaces import Proposal, Space
from .survey import Forecast, Survey
from .warp import Warp

LEAST_BUDGET = 1024
MAX_DIM = 256  # a peak's covariance costs dim^2 a point, and as many points to learn
_MAX_SEARCH = 2**18  # evaluations; the search keeps its points, so this bounds its memory
_AMPLE_PILOT = 2048  # points; a smaller pilot needs them all to fit a warp, and can spare none
_MAX_STRETCHES = 3  # in one warp; each adds to the cost of every point
_TRIAL_REPLICATES = 8  # their scatter measures a proposal's error
_PEAKED = 0.05  # the evenness of the pilot below which an integrand counts as a peak
_FLAT = 5  # the largest term of a flat sample, in mean terms
_FEW_VALUES = 10  # distinct terms, up to which the integrand is taken for a step function
_MOST_MISSING = 0.03  # of the mass, by the guess of a search that ran out of budget
_MOST_RESTARTS = 3  # after so many late peaks, there are likely to be more
_TOO_MANY = (
    "is heavy-tailed, or has more peaks or a longer curved ridge than could be mapped. Try a "
    "larger n, or change variables."
)


class Choice(NamedTuple):
    """How to sample, and what was learnt on the way that the sample may not show."""

    proposal: Proposal
    doubt: str = ""  # why the result will not be reliable
    constant: NDArray[np.bool_] | bool = False  # the outputs that had one value everywhere
    bend: bool = False  # whether each replicate needs a `Bend`
    forecast: Forecast | None = None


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


class Adaptation:
    """Makes a `choice` from a pilot and trials of half its size, and revises it during the run.

    The first choice costs an eighth of the budget if it is easy, and three quarters at most.
    `spare` evaluations are kept back, for following terms that stand out in the run.
    """

    def __init__(
        self,
        integrand: Integrand,
        space: Space,
        budget: int,
        longest_pilot: int,
        rng: np.random.Generator,
    ) -> None:
        self._integrand, self._space, self._budget, self._rng = integrand, space, budget, rng
        self._size = size = power_of_two(min(budget / 16, longest_pilot))
        self._base, self._restarts = Warp(space), 0
        self.spare = size // 16 if size >= _AMPLE_PILOT else 0
        probes = min(2 * space.dim, size // 16)
        self._pilot = self._sample_base(size - probes - self.spare)
        self._ends = self._run(self._base, self._near_ends(probes))
        self.choice = self._choose()

    def follow(self, y: Array, least_mass: float) -> Ellipsoid | None:
        """A start on any peak, of at least this share of the mass, above a point of the run."""
        search, proposal = self._search, self.choice.proposal
        if not isinstance(proposal, MixtureProposal):
            search.mixture = empty_mixture(self._space, proposal)
        search.limit = self._integrand.n + self.spare
        start = search.follow(y, least_mass)
        self.spare = search.left
        return start

    def revise(self, start: Ellipsoid) -> None:
        """Add the peak under `start` to the choice, for half of what is left of the budget."""
        search, spent = self._search, self._integrand.n
        search.limit = spent + min((self._budget - spent) // 2, _MAX_SEARCH)
        self._restarts += 1
        if search.add(start):
            failed = search.grow() > _MOST_MISSING or self._restarts >= _MOST_RESTARTS
            proposal = MixtureProposal(self._space, search.mixture)
            forecast = search.survey.forecast(proposal.logpdf)
            self.choice = Choice(proposal, _TOO_MANY if failed else "", forecast=forecast)

    @cached_property
    def _search(self) -> PeakSearch:
        y, logpdf = self._space.place(self._pilot.u), self._space.logpdf
        survey = Survey(y, self._pilot.log_size + logpdf(y), logpdf)
        run_size = min(self._budget, 2 * _MAX_SEARCH)
        return PeakSearch(self._integrand, self._space, survey, run_size, self._rng)

    def _choose(self) -> Choice:
        pilot = self._pilot
        level = _is_level(pilot.sign, pilot.log_size)
        constant = level & self._is_level_far_out() if level.any() else False
        trials = [] if level.all() else self._warp_trials()
        u, log_terms = _under_base([pilot, *trials])
        tame = bool(level.all()) or self._is_tame(trials, u, log_terms)
        if tame and self._space.is_box and not level.any():
            choice = Choice(self._best(trials, None) if trials else self._space)
        else:  # the tails of a distribution may hide mass, however tame the integrand seems
            y = self._space.place(u[len(pilot.u) :])
            self._search.survey.add(y, log_terms[:, len(pilot.u) :] + self._space.logpdf(y), None)
            choice = self._searched(trials, tame)
        line = choice.proposal.dim == 1
        # Terms with only a few values show a jump by tying exactly, which a bend would hide.
        varied = line and all(len(np.unique(row)) > _FEW_VALUES for row in pilot.log_size)
        return choice._replace(constant=constant, bend=varied)

    def _is_tame(self, trials: list[_Trial], u: Array, log_terms: Array) -> bool:
        """Whether the last warp has made the terms flat, with no sign of a peak or singularity."""
        if self._space.unbounded or self._pilot.evenness <= _PEAKED or self._is_singular(trials):
            return False
        return _is_flat((trials or [self._pilot])[-1], u, log_terms)

    def _is_singular(self, trials: list[_Trial]) -> bool:
        """Whether terms stand out near the end of an axis, under the first warp.

        Further stretches can flatten a singularity at the probes and still miss its tail.
        """
        ends = _relative((trials[:2] or [self._pilot])[-1], self._ends.u, self._ends.log_size)
        return bool(ends.max() > 2 * _FLAT)

    def _searched(self, trials: list[_Trial], tame: bool) -> Choice:
        """The best of the warps and of a mixture that is grown on the integrand's peaks."""
        search = self._search
        # Components need then cover only what a good warp misses.
        if trials and (warp := max(trials, key=lambda trial: trial.evenness)).evenness >= EVEN:
            search.mixture = empty_mixture(self._space, warp.proposal)
        search.limit = min(5 * self._budget // 8, _MAX_SEARCH)
        search.explore()
        if not tame:
            search.add_highest()
        missing = search.grow()
        survey, mixture = search.survey, search.mixture
        if not mixture.components:
            best = self._best(trials, survey) if trials else self._space
        elif max(trial.evenness for trial in [self._pilot, *trials]) <= _PEAKED:
            best = MixtureProposal(self._space, mixture)
        else:
            last = self._try(MixtureProposal(self._space, mixture))
            best = last.proposal
            # At a singularity a warp leaves rare large terms, which its short trial would not show.
            if not (self._is_singular(trials) and last.evenness > EVEN / 3):
                best = self._best([*(trials or [self._try(self._base)]), last], survey)
        doubt = _TOO_MANY if missing > _MOST_MISSING else ""
        return Choice(best, doubt, forecast=survey.forecast(best.logpdf))

    def _warp_trials(self) -> list[_Trial]:
        """Trials of the base, then of warps, each stretched further for as long as that helps."""
        trials: list[_Trial] = []
        last = self._pilot
        for _ in range(_MAX_STRETCHES):
            warp = last.warp.flattened(last.u, log_sum(last.log_size - log_totals(last.log_size)))
            if not warp:
                break
            trials = [*(trials or [self._try(self._base)]), self._try(warp)]
            if not 2 * last.evenness < trials[-1].evenness < 0.9:
                break
            last = trials[-1]
        return trials

    def _best(self, trials: list[_Trial], survey: Survey | None) -> Proposal:
        """The proposal of least error, relative to each output's size. The base comes first."""
        n = len(trials[0].u)
        unit = log_totals(np.hstack([trial.log_size for trial in trials])) - np.log(n)
        terms = np.array([trial.sign * np.exp(trial.log_size - unit) for trial in trials])
        means = terms.reshape(*terms.shape[:2], _TRIAL_REPLICATES, -1).mean(axis=3)
        errors = means.var(axis=2) + 1e-28  # differences by rounding do not count
        errors *= n / _TRIAL_REPLICATES / self._budget  # as squared errors of the run
        errors[0] /= 2  # the base is cheaper, and smoother, so it gains more from longer runs
        if survey:  # replicates that all miss a peak or a tail agree well
            errors += [self._unseen_error(trial, survey, unit) for trial in trials]
        return trials[errors.sum(axis=1).argmin()].proposal

    def _unseen_error(self, trial: _Trial, survey: Survey, unit: Array) -> Array:
        """The squared error from terms beyond the trial's: their variance, or their loss."""
        forecast = survey.forecast(trial.proposal.logpdf)
        log_masses = forecast.unseen(trial.log_size.max(axis=1)) - unit
        variance = np.exp(log_masses + forecast.log_terms - unit).sum(axis=1) / self._budget
        return np.fmin(variance, np.exp(log_masses).sum(axis=1) ** 2)

    def _is_level_far_out(self) -> NDArray[np.bool_]:
        y = self._space.from_score(scout_scores(2, self._size // 2, self._space.dim, self._rng))
        draws = self._space.weigh(y, self._space.logpdf(y))
        terms = self._integrand(draws, self._space.is_remote(y))
        return _is_level(terms.sign, terms.log_size)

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
        terms = self._integrand(proposal.draw(u))
        return _Trial(proposal, u, terms.log_size, terms.sign)


def _is_level(sign: Array | float, log_size: Array) -> NDArray[np.bool_]:
    """For each output, whether its terms all have one value, other than 0."""
    values = sign * np.exp(log_size - log_totals(log_size))
    return np.ptp(values, axis=1) < 1e-12 * np.abs(values).max(axis=1)


def _under_base(trials: list[_Trial]) -> tuple[Array, Array]:
    """The points of warps' trials, and their log terms, as if the base had drawn them."""
    moved = [trial.warp.apply(trial.u) for trial in trials]
    terms = [trial.log_size - jacobian for trial, (_, jacobian) in zip(trials, moved, strict=True)]
    return np.vstack([u for u, _ in moved]), np.hstack(terms)


def _relative(trial: _Trial, u: Array, log_terms: Array) -> Array:
    """What the base's terms at `u` would have been in a warp's trial, over that trial's mean."""
    log_mean = log_totals(trial.log_size) - np.log(len(trial.u))
    return np.exp(log_terms + trial.warp.log_jacobian_at(u) - log_mean)


def _is_flat(trial: _Trial, u: Array, log_terms: Array) -> bool:
    """Whether a warp's terms are even, and none that the base has seen would stand out."""
    terms = _relative(trial, u, log_terms)
    limit = np.minimum(_FLAT, 2 * np.quantile(terms, 0.99, axis=1))
    return trial.evenness >= EVEN and bool(np.all(terms.max(axis=1) < limit))
