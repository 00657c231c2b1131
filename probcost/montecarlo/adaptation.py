"""Choose how to sample: from the base, through a fitted warp, or from a mixture of peaks.

None of the points spent here enters the estimate, which therefore stays unbiased.
"""

from typing import NamedTuple

import numpy as np

from .._checks import Array
from .climb import batch_size
from .integrand import Integrand
from .mixture import MAX_PEAKS, Mixture, Peak, log_sum, refit, split
from .points import power_of_two, sobol_points
from .search import Search, units
from .spaces import Proposal, Space
from .warp import fit_warp

LEAST_BUDGET = 1024
_MAX_PILOT = 8192
_MAX_SEARCH = 2**18
_MAX_DIM = 256  # a peak's covariance costs dim^2 a point, and as many points to learn
_TRIAL_REPLICATES = 8
_EVEN = 0.6  # the effective share of points at which there is little left to gain
_MAX_ROUNDS = 12


class Choice(NamedTuple):
    proposal: Proposal
    doubt: str = ""


class _Trial(NamedTuple):
    """Terms of shape (k, replicates, n) that a proposal gave."""

    proposal: Proposal
    log_size: Array
    sign: Array

    @property
    def evenness(self) -> float:
        return _evenness(self.log_size.reshape(len(self.log_size), -1))


def choose(integrand: Integrand, space: Space, budget: int, rng: np.random.Generator) -> Choice:
    """The best proposal that can be found for half the budget; an eighth if it is easy."""
    size = power_of_two(min(budget / 16, _MAX_PILOT, 2**22 / space.dim))
    size = max(size, 2 * _TRIAL_REPLICATES)
    u = sobol_points(size, space.dim, rng)
    pilot = integrand(space.draw(u)).log_size
    warp = fit_warp(space, u, log_sum(pilot - units(pilot))) if space.dim <= _MAX_DIM else None
    trials = [_try(integrand, p, size // 2, rng) for p in (space, warp)] if warp else []
    evenness = max([_evenness(pilot), *(trial.evenness for trial in trials[1:])])
    if evenness >= _EVEN or space.dim > _MAX_DIM:
        return Choice(_best(trials) if trials else space)

    search = Search(integrand, space, min(budget // 2, _MAX_SEARCH) - size // 2, rng)
    peaks = search.find_peaks(u, pilot)
    if not peaks:
        return Choice(space)
    mixture, base_evenness = _refine(search, peaks, size // 2)
    if base_evenness * size < 20:  # the base saw too little for its trial to mean anything
        trials = []
    best = _best([*trials, _try(integrand, mixture, size // 2, rng)]) if trials else mixture
    if best is mixture and not search.complete and base_evenness * budget < 1000:
        return Choice(best, "has more or sharper peaks than could be mapped. Try a larger n.")
    return Choice(best)


def _evenness(log_sizes: Array) -> float:
    """The effective share of points, for the output where it is least."""
    sizes = np.exp(log_sizes - units(log_sizes))
    squares = (sizes * sizes).sum(axis=1)
    return float(1 / squares.max() / sizes.shape[1]) if squares.all() else 0.0


def _try(integrand: Integrand, proposal: Proposal, n: int, rng: np.random.Generator) -> _Trial:
    size = n // _TRIAL_REPLICATES
    u = np.hstack([sobol_points(size, proposal.dim, rng).T for _ in range(_TRIAL_REPLICATES)]).T
    terms = integrand(proposal.draw(u))
    shape = (-1, _TRIAL_REPLICATES, size)
    sign = np.broadcast_to(terms.sign, terms.log_size.shape)
    return _Trial(proposal, terms.log_size.reshape(shape), sign.reshape(shape))


def _best(trials: list[_Trial]) -> Proposal:
    """The proposal whose replicates agree best, relative to each output's size."""
    log_size = np.array([trial.log_size for trial in trials])
    unit = units(log_size.swapaxes(0, 1).reshape(log_size.shape[1], -1))[:, :, None]
    sums = np.array([(t.sign * np.exp(t.log_size - unit)).sum(axis=2) for t in trials])
    variances = sums.var(axis=2).sum(axis=1)
    variances[0] /= 2  # the base is cheaper, and smoother, so it gains more from longer runs
    return trials[variances.argmin()].proposal


def _refine(search: Search, peaks: list[Peak], size: int) -> tuple[Mixture, float]:
    """Fit the peaks together to importance-weighted draws, adding more while that helps.

    Returns the best mixture, and the evenness that its draws imply for the base.
    """
    space = search.space
    size = power_of_two(min(size, search.left / 4))
    mixture = Mixture(space, peaks, np.full(len(peaks), 1 / len(peaks)))
    best, best_evenness, base_evenness, stalls = mixture, 0.0, 0.0, 0
    points: list[Array] = []
    terms: list[Array] = []
    while search.left >= size and len(points) < _MAX_ROUNDS and stalls < 4:
        y = mixture.sample(sobol_points(size, mixture.dim, search.rng))
        log_density = mixture.log_density(y)
        log_terms = search.log_sizes(y) - log_density
        points, terms = [*points[-3:], y], [*terms[-3:], log_terms]
        pooled, weights = np.vstack(points), _pooled_weights(terms)
        if not weights.any():
            break
        evenness = _evenness(log_terms[np.isfinite(log_terms).any(axis=1)])
        stalls = 0 if evenness > 1.1 * best_evenness else stalls + 1
        peaks, shares, _ = refit(mixture.peaks, mixture.shares, pooled, weights)
        if evenness > best_evenness:
            best, best_evenness = mixture, evenness
            base_evenness = _base_evenness(log_terms, log_density - space.log_base(y))
        if evenness >= _EVEN:
            return Mixture(space, peaks, shares), base_evenness
        effective = weights.sum() ** 2 / (weights @ weights)
        if len(points) > 1 and effective > 15 * (space.dim + 1) * len(peaks):
            peaks, shares = split(peaks, shares, pooled, weights)
        mixture = Mixture(space, peaks, shares)
    return best, base_evenness


def _pooled_weights(terms: list[Array]) -> Array:
    """One weight for each point of several rounds: capped, and larger for the better rounds."""
    unit = units(np.hstack(terms))
    rounds = []
    for log_terms in terms:
        weights = np.exp(log_sum(log_terms - unit))
        weights = np.minimum(weights, weights.mean() * np.sqrt(len(weights)))
        rounds.append(weights * weights.sum() / (weights @ weights + 1e-300))
    return np.concatenate(rounds)


def _base_evenness(log_terms: Array, log_ratio: Array) -> float:
    """The evenness that the base would have, from a proposal's terms and density over the base."""
    second_moments = log_sum((2 * (log_terms - units(log_terms)) + log_ratio).T)
    return float(np.exp(-second_moments.max()) / len(log_ratio))
