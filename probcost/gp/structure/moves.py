"""The steps of the search. Each takes the best structure so far, and gives it or a better one."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from ...kernels import Linear, Matern, Periodic, Radial
from ...kernels.correlations import pair_count
from .judge import Judge, Scored
from .seasons import Lead, leads_in, with_season, worth_trying
from .terms import SMOOTHNESS, Structure, drift, head, smoothness, with_leaf, with_smoothness

_MAX_SEASONS = 4
_MOST_ROTATED = 6  # columns; each pair of them adds a number to tune
_NO_NOISE = 1e-8  # of the variance of y
_REACH = 10.0  # nats that a climb may make up, where a move changes little


def change_smoothness(judge: Judge, best: Scored) -> Scored:
    """For each scale and drift, go rougher for as long as that pays, or else smoother."""
    leaves = best.structure.kernel.leaves()
    for index in (i for i, leaf in enumerate(leaves) if isinstance(leaf, Radial)):
        start = best
        for step in (-1, 1):
            while (
                rival := judge.challenge(best, _smoother(best.structure, index, step))
            ) is not best:
                best = rival
            if best is not start:
                break
    return best


def _smoother(structure: Structure, index: int, step: int) -> list[Structure]:
    leaf: Any = structure.kernel.leaves()[index]
    rank = SMOOTHNESS.index(smoothness(leaf)) + step
    if not 0 <= rank < (2 if leaf.columns else len(SMOOTHNESS)):  # a drift is never very smooth
        return []
    return structure.smoothed(leaf, SMOOTHNESS[rank])


def rotate(judge: Judge, best: Scored) -> Scored:
    """Let each scale learn its own axes."""
    if not 2 <= len(judge.table.varying) == len(judge.table.numeric) <= _MOST_ROTATED:
        return best
    pairs = pair_count(len(judge.table.numeric))
    for place in best.structure.places(Radial):
        if not (leaf := head(best.structure.terms[place])).rotate:
            # A column that was switched off cannot be turned towards, so offer it a way back.
            spans = judge.table.stretched(best.structure.terms[place], 1.0)
            lengths = np.minimum(leaf.lengthscale, spans * max((leaf.lengthscale / spans).min(), 1))
            start = best.structure.changing(
                place, rotate=True, tilt=np.ones(pairs), lengthscale=lengths
            )
            best = judge.challenge(best, [start])
    return best


def add_seasons(judge: Judge, best: Scored, leads: list[Lead], least: float) -> Scored:
    """Add one period after another, from `leads` and from what the fit leaves unexplained."""
    table, is_gaussian = judge.table, judge.data.likelihood.is_conjugate
    while len(best.structure.places(Periodic)) < _MAX_SEASONS:
        before, structure = best, best.structure
        chosen = leads_for(judge, structure, leads, least)
        for drifts in (False, True):
            starts = (s for lead in chosen for s in with_season(table, structure, lead, drifts))
            best = judge.challenge(best, starts)
        if chosen and is_gaussian and structure.noise < _NO_NOISE * table.variance:
            best = _without_noise(judge, best, structure, chosen)
        if best is before or _is_mere_detail(judge, best):
            return before
        best = judge.challenge(best, _multiples(best.structure), _REACH)
    return best


def _is_mere_detail(judge: Judge, best: Scored) -> bool:
    """Whether variation in the newest season's column does as well without repeating."""
    place = len(best.structure.terms) - 1
    season = head(best.structure.terms[place])
    variance = season.variance * min(season.lengthscale**-2, 1)
    details = (
        Matern(nu=nu, lengthscale=share * season.period, variance=variance, columns=season.columns)
        for nu, share in product((0.5, 2.5), (0.03, 0.2, 1.0))
    )
    starts = (best.structure.swapping(place, detail) for detail in details)
    return judge.challenge(best, starts) is not best


def _without_noise(judge: Judge, best: Scored, structure: Structure, leads: list[Lead]) -> Scored:
    """Without noise, a scale that has traced a season never lets go. So start again, with some."""
    table, variance = judge.table, judge.table.variance
    for place in structure.places(Radial):
        lengths = table.stretched(structure.terms[place], 1.0)
        structure = structure.changing(place, lengthscale=lengths, variance=variance)
    noisy = replace(judge, tunes_noise=True)
    structure = replace(structure, noise=1e-3 * variance)
    starts = (next(with_season(table, structure, lead, False)) for lead in leads)
    rival = noisy.challenge(Scored(structure, -np.inf, -np.inf), starts)
    if rival.structure is structure:
        return best
    # A pure wave drifts to a huge variance, and with it the rounding that stands in for noise.
    season = head(rival.structure.terms[-1])
    shrink = min(2 / season.lengthscale, 1)
    values = {"lengthscale": shrink * season.lengthscale, "variance": shrink**2 * season.variance}
    rival = judge.tune(
        replace(
            rival.structure.changing(len(structure.terms), **values), noise=best.structure.noise
        )
    )
    return rival if rival.score > best.score and judge.allows(rival.structure) else best


def leads_for(judge: Judge, structure: Structure, leads: list[Lead], least: float) -> list[Lead]:
    """The periods to try next: at least this prominent, and new to the structure."""
    table, X = judge.table, judge.data.X
    pairs = product(judge.solved_residuals(structure), table.cycles) if table.cycles else ()
    fresh = [lead for values, column in pairs for lead in leads_in(table, X, values, column)]
    return worth_trying(table, structure, leads + fresh, least)


def _multiples(structure: Structure) -> Iterator[Structure]:
    """The newest period may be an overtone of the true one, or of an earlier one's."""
    *earlier, newest = structure.places(Periodic)
    leaf = head(structure.terms[newest])
    for multiple in range(2, 8):  # on a grid, the last few are aliases of sharp patterns
        sharpness = min(leaf.lengthscale, 1.5) / multiple**0.5 if multiple < 4 else leaf.lengthscale
        yield structure.changing(newest, period=multiple * leaf.period, lengthscale=sharpness)
    for place in earlier:
        other = head(structure.terms[place])
        for multiple in (2, 3, 4) if other.columns == leaf.columns else ():
            period = multiple * other.period
            if abs(period / leaf.period - round(period / leaf.period)) < 0.02:
                merged = structure.changing(place, period=period, lengthscale=1.5 / multiple)
                yield merged.swapping(newest)


def change_drift(judge: Judge, best: Scored) -> Scored:
    """Let each exact season drift, and make each drifting one exact."""
    table = judge.table
    for place in best.structure.places(Periodic):
        season = best.structure.terms[place]
        leaf, column = head(season), table.column(season)
        if drift(season):
            others = [table.season(column, leaf.period, leaf.variance, leaf.lengthscale)]
        else:
            others = [table.drifting(season, k * table.spans[column]) for k in (1, 10, 100)]
        starts = (best.structure.swapping(place, other) for other in others)
        best = judge.challenge(best, starts, _REACH)
    return best


def add_trends(judge: Judge, best: Scored) -> Scored:
    """Offer every column a slope at once, since one alone may explain little. Few will stay."""
    table, structure = judge.table, best.structure
    taken = [table.column(trend) for trend in structure.of_kind(Linear)]
    trends = [trend for trend in table.trends if table.column(trend) not in taken]
    starts = [s.plus(*trends) for s in _shrunk(structure)]
    if not trends or not judge.allows(starts[0]):
        return best
    # It may lose as a whole and win once pruned.
    allowance = table.penalty(starts[0]) - table.penalty(structure.plus(trends[0]))
    handicapped = best._replace(score=best.score - allowance)
    rival = judge.challenge(handicapped, starts)
    if rival is handicapped:
        return best
    rival = prune(judge, rival)
    return rival if rival.score > best.score else best


def _shrunk(structure: Structure) -> Iterator[Structure]:
    """A scale that stood in for a trend is too long and too large. Its detail is kept."""
    yield structure
    for place in structure.places(Radial):
        leaf = head(structure.terms[place])
        for factor in (2, 5, 20):
            variance = leaf.variance / factor ** (2 * min(smoothness(leaf), 2.5))
            yield structure.changing(
                place, lengthscale=leaf.lengthscale / factor, variance=variance
            )


def add_scale(judge: Judge, best: Scored) -> Scored:
    """Split a single scale into a slow one and a fast one."""
    if len(best.structure.places(Radial)) > 1:
        return best
    before = best
    for starts in (_with_slower, _with_faster):
        best = judge.challenge(best, starts(judge, before.structure))
    return best


def _with_slower(judge: Judge, structure: Structure) -> Iterator[Structure]:
    table, scale = judge.table, structure.terms[0]
    variance = table.variance
    for share in (0.1, 0.5, 2.0):
        lengths = table.stretched(scale, share)
        slow = with_smoothness(head(scale), 2.5).replacing(lengthscale=lengths, variance=variance)
        for start in _shrunk(structure):
            yield start.plus(with_leaf(scale, head(scale), slow))


def _with_faster(judge: Judge, structure: Structure) -> Iterator[Structure]:
    """The new scale takes over some of the noise, or of what made the first so rough."""
    scale, leaf = structure.terms[0], head(structure.terms[0])
    smooth = with_smoothness(leaf, max(smoothness(leaf), 2.5))
    noise = structure.noise / 2 if judge.tunes_noise else structure.noise
    slow = replace(structure.swapping(0, with_leaf(scale, leaf, smooth)), noise=noise)
    for factor in (4, 16, 64):
        variance = max(structure.noise / 2, leaf.variance / factor**3)
        fast = with_smoothness(leaf, 1.5).replacing(
            lengthscale=smooth.lengthscale / factor, variance=variance
        )
        yield slow.plus(with_leaf(scale, leaf, fast))


def prune(judge: Judge, best: Scored) -> Scored:
    """Drop terms that no longer earn their penalty."""
    while (rival := judge.challenge(best, best.structure.reductions(), _REACH)) is not best:
        best = rival
    return best
