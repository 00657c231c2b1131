"""Fit peaks that were found one by one into a mixture, on that mixture's own weighted draws."""

import math
from typing import NamedTuple

import numpy as np

from .._data.checks import Array
from ..sampling.points import power_of_two, sobol_points
from .logs import EVEN, evenness, log_sum, units
from .mixture import MAX_PEAKS, Mixture
from .peak import Peak
from .search import Search

_MAX_ROUNDS = 12
_POOLED_ROUNDS = 4
_PATIENCE = 3
_MAX_SPLIT = 12  # beyond this many peaks, splitting costs more time than it saves


class _Round(NamedTuple):
    y: Array
    log_sizes: Array
    log_terms: Array


class _Fit(NamedTuple):
    peaks: list[Peak]
    shares: Array
    log_likelihood: float


def refine(search: Search, peaks: list[Peak], size: int, splits: bool = True) -> Mixture:
    """The best mixture from rounds of `size` draws, with more peaks for as long as they help."""
    space, size = search.space, max(power_of_two(min(size, search.left / 4)), 16)
    best = mixture = Mixture(space, peaks, np.full(len(peaks), 1 / len(peaks)))
    record, stalls = 0.0, 0
    rounds: list[_Round] = []
    for _ in range(_MAX_ROUNDS):
        if search.left < size or stalls == _PATIENCE:
            break
        y = mixture.sample(sobol_points(size, mixture.dim, search.rng))
        log_sizes = search.log_sizes(y)
        log_terms = log_sizes - mixture.log_density(y)
        seen = np.isfinite(log_terms).any(axis=1)
        if not seen.any():
            break
        if len(mixture.peaks) < MAX_PEAKS and (new := search.chase(y, log_terms, mixture.peaks)):
            shares = np.append(0.75 * mixture.shares, 0.25)
            best = mixture = Mixture(space, mixture.peaks + new, shares)
            record, stalls, rounds = 0.0, 0, []
            continue
        rounds = [*rounds, _Round(y, log_sizes, log_terms)][-_POOLED_ROUNDS:]
        y, weights, log_target = _pool(rounds)
        fit = _refit(mixture.peaks, mixture.shares, y, weights, steps=3)
        mixture = Mixture(space, fit.peaks, fit.shares).balanced(y, weights, log_target)
        score = evenness(log_terms[seen])
        if score > 0.8 * record:  # no worse, within chance, and fitted to more points
            best = mixture
        if score >= EVEN:
            break
        record, stalls = max(record, score), 0 if score > 1.1 * record else stalls + 1
        may_split = splits and len(rounds) > 1 and stalls < _PATIENCE
        if may_split and (finer := _split(fit, y, weights)):
            mixture = Mixture(space, finer.peaks, finer.shares).balanced(y, weights, log_target)
    return best


def _pool(rounds: list[_Round]) -> tuple[Array, Array, Array]:
    """The points, weights and log target of several rounds. The better rounds weigh more."""
    unit = units(np.hstack([r.log_terms for r in rounds]))
    parts = []
    for r in rounds:
        weights = np.exp(log_sum(r.log_terms - unit))
        weights = np.minimum(weights, weights.mean() * np.sqrt(len(weights)))
        parts.append(weights * weights.sum() / (weights @ weights + 1e-300))
    weights = np.concatenate(parts)
    kept = weights > 1e-12 * weights.max()
    y = np.asfortranarray(np.vstack([r.y for r in rounds])[kept])
    return y, weights[kept], log_sum(np.hstack([r.log_sizes for r in rounds]) - unit)[kept]


def _refit(peaks: list[Peak], shares: Array, y: Array, weights: Array, steps: int) -> _Fit:
    """Steps of EM on weighted points. Peaks that are left with no weight are dropped."""
    for _ in range(steps if len(peaks) > 1 else 1):
        logs = _log_parts(peaks, shares, y)
        owned = np.exp(logs - log_sum(logs)) * weights
        alive = np.flatnonzero(owned.sum(axis=1) > 1e-12 * weights.sum())
        peaks = [peaks[i].matched(y, owned[i]) for i in alive]
        shares = owned[alive].sum(axis=1) / weights.sum()
    log_density = log_sum(_log_parts(peaks, shares, y))
    return _Fit(peaks, shares, float(np.average(log_density, weights=weights)))


def _log_parts(peaks: list[Peak], shares: Array, y: Array) -> Array:
    logs = np.array([peak.log_height - peak.squared_distance(y) / 2 for peak in peaks])
    return logs + np.log(shares)[:, None]


def _split(fit: _Fit, y: Array, weights: Array) -> _Fit | None:
    """Split the main peaks side by side, or one within the other, if either fits better."""
    chosen = np.argsort(-fit.shares)[: np.clip(_MAX_SPLIT - len(fit.peaks), 0, 4)]
    effective, dim = weights.sum() ** 2 / (weights @ weights), y.shape[1]
    if not len(chosen) or effective < 10 * (dim + 1) * len(fit.peaks):
        return None
    shares = fit.shares.copy()
    shares[chosen] /= 2
    fits = []
    for divide in (_side_by_side, _nested):
        peaks = list(fit.peaks)
        for i in chosen:
            peaks[i], other = divide(peaks[i].aligned())
            peaks.append(other)
        fits.append(_refit(peaks, np.append(shares, shares[chosen]), y, weights, steps=6))
    best = max(fits, key=lambda fit: fit.log_likelihood)
    # Akaike's allowance for the new parameters, and a little for the cost of more peaks.
    allowance = len(chosen) * (dim + 1) * (dim + 2) / 2 / effective + 0.03
    return best if best.log_likelihood > fit.log_likelihood + allowance else None


def _side_by_side(peak: Peak) -> tuple[Peak, Peak]:
    root = peak.root.copy()
    root[0] *= 0.6
    return Peak(peak.mean - 0.8 * peak.root[0], root), Peak(peak.mean + 0.8 * peak.root[0], root)


def _nested(peak: Peak) -> tuple[Peak, Peak]:
    factor = 2 ** (1 / math.sqrt(len(peak.mean)))
    return Peak(peak.mean, peak.root / factor), Peak(peak.mean, peak.root * factor)
