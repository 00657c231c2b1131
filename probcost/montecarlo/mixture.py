"""A mixture of Gaussian peaks in a space's chart, with tails wide enough to be safe."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from .._checks import Array
from .spaces import Draws, Space

MAX_PEAKS = 32
# Shares are whole numbers of slots, so that each part of the mixture gets whole Sobol nets.
_SLOTS = 256
_BASE_SHARE = 1 / 16
# A peak is sampled at three widths, and by the base moved onto it, which has the space's tails.
_WIDTHS = np.array([1.0, 1.5, 3.0])
_LAYER_SHARES = np.array([11, 2, 1, 2]) / 16


class Peak(NamedTuple):
    """The Gaussian of ``mean + e @ root``, for standard normal e."""

    mean: Array
    root: Array

    def place(self, e: Array) -> Array:
        return (self.root.T @ e.T).T + self.mean

    def whiten(self, y: Array) -> Array:
        return (np.linalg.inv(self.root).T @ (y - self.mean).T).T

    def squared_distance(self, y: Array) -> Array:
        e = self.whiten(y)
        return np.einsum("ij,ij->i", e, e)

    @property
    def log_height(self) -> float:
        return -np.linalg.slogdet(self.root)[1] - len(self.mean) * math.log(2 * math.pi) / 2

    @property
    def spread(self) -> Array:
        return np.linalg.norm(self.root, axis=0)

    def moved(self, step: Array, variances: Array, directions: Array) -> "Peak":
        """The peak with this mean and these principal axes (columns), given in whitened units."""
        root = (directions * np.sqrt(variances)).T @ self.root
        return Peak(self.mean + step @ self.root, root)

    def matched(self, y: Array, weights: Array) -> "Peak":
        """The peak with the moments of weighted points, as far as they differ beyond chance."""
        e, weights = self.whiten(y), weights / weights.sum()
        effective, dim = 1 / (weights @ weights), len(self.mean)
        step = weights @ e
        e -= step
        prior = 2 / (effective + 2)  # two points' worth of the present shape prevent collapse
        variances, directions = np.linalg.eigh((e.T * weights) @ e)
        # Sampling alone scatters equal variances over the Marchenko-Pastur band.
        chance = (
            np.abs(np.sqrt(np.abs(variances) / variances.mean()) - 1) < (dim / effective) ** 0.5
        )
        if chance.any():
            variances[chance] = variances[chance].mean()
        return self.moved(step, (1 - prior) * np.abs(variances) + prior, directions)

    def aligned(self) -> "Peak":
        """The same Gaussian, with its root along its principal axes, the widest first."""
        rotation = np.linalg.svd(self.root)[0]
        return Peak(self.mean, rotation.T @ self.root)


class Mixture:
    """A proposal whose first uniform coordinate picks a peak and a layer, or the space's base."""

    def __init__(self, space: Space, peaks: list[Peak], shares: Array) -> None:
        self.space, self.dim, self.shares = space, space.dim + 1, shares
        self.peaks = [peak.aligned() for peak in peaks]
        self._spreads = [np.maximum(peak.spread, space.least_spread) for peak in peaks]
        wanted = np.outer(shares, _LAYER_SHARES) * (1 - _BASE_SHARE)
        self._slots = _whole_slots(np.append(wanted, _BASE_SHARE))
        self._part_of_slot = np.repeat(np.arange(len(self._slots)), self._slots)

    def draw(self, u: Array) -> Draws:
        y = self.sample(u)
        return self.space.weigh(y, self.log_density(y))

    def sample(self, u: Array) -> Array:
        parts, rest = self._part_of_slot[(u[:, 0] * _SLOTS).astype(np.intp)], u[:, 1:].T
        y = np.empty_like(rest)
        for part in np.flatnonzero(self._slots):
            rows = np.flatnonzero(parts == part)
            y[:, rows] = self._place(*divmod(part, len(_LAYER_SHARES)), rest.take(rows, 1).T).T
        return y.T

    def log_density(self, y: Array) -> Array:
        log_shares = np.log(self._slots / _SLOTS)
        total = self.space.log_base(y) + log_shares[-1]
        layers = log_shares[:-1].reshape(len(self.peaks), -1)
        for peak, spread, shares in zip(self.peaks, self._spreads, layers, strict=True):
            heights = shares[:-1] + peak.log_height - self.space.dim * np.log(_WIDTHS)
            gaussians = heights[:, None] - np.outer(0.5 / _WIDTHS**2, peak.squared_distance(y))
            moved_base = self.space.log_base((y - peak.mean) / spread) - np.log(spread).sum()
            total = log_sum(np.vstack([total, gaussians, moved_base + shares[-1]]))
        return total

    def _place(self, index: int, layer: int, u: Array) -> Array:
        if index == len(self.peaks):
            return self.space.quantile(u)
        if layer == len(_WIDTHS):
            return self.peaks[index].mean + self._spreads[index] * self.space.quantile(u)
        return self.peaks[index].place(ndtri(u) * _WIDTHS[layer])


def log_sum(logs: Array) -> Array:
    """log(sum(exp(logs))) over the first axis; SciPy's logsumexp is too slow for inner loops."""
    top = np.maximum(logs.max(axis=0), -np.finfo(float).max)
    return np.log(np.exp(logs - top).sum(axis=0)) + top


def _whole_slots(shares: Array) -> Array:
    """Round shares to slots, with at least one for every peak's core."""
    slots = np.zeros(len(shares), dtype=int)
    slots[:: len(_LAYER_SHARES)] = 1
    ends = np.round(np.cumsum(shares) / shares.sum() * (_SLOTS - slots.sum())).astype(int)
    return slots + np.diff(ends, prepend=0)


def refit(
    peaks: list[Peak], shares: Array, y: Array, weights: Array, steps: int = 3
) -> tuple[list[Peak], Array, float]:
    """EM on weighted points: the peaks, their shares, and the mean log likelihood."""
    for _ in range(steps):
        logs = np.array([peak.log_height - peak.squared_distance(y) / 2 for peak in peaks])
        logs += np.log(shares)[:, None]
        total = log_sum(logs)
        owned = np.exp(logs - total) * weights
        owned = owned[kept := owned.sum(axis=1) > 1e-12 * weights.sum()]
        alive = [peak for peak, keep in zip(peaks, kept, strict=True) if keep]
        peaks = [peak.matched(y, own) for peak, own in zip(alive, owned, strict=True)]
        shares = owned.sum(axis=1) / owned.sum()
        if len(peaks) == 1:
            break
    return peaks, shares, float(weights @ total / weights.sum())


def split(peaks: list[Peak], shares: Array, y: Array, weights: Array) -> tuple[list[Peak], Array]:
    """Split the main peaks in two, side by side or one within the other, whichever fits better."""
    chosen = np.argsort(-shares)[: min((len(peaks) + 1) // 2, MAX_PEAKS - len(peaks))]
    halved = shares.copy()
    halved[chosen] /= 2
    fits = []
    for divide in (_side_by_side, _nested):
        trial = list(peaks)
        for i in chosen:
            trial[i], other = divide(peaks[i].aligned())
            trial.append(other)
        fits.append(refit(trial, np.append(halved, halved[chosen]), y, weights, steps=6))
    return max(fits, key=lambda fit: fit[2])[:2]


def _side_by_side(peak: Peak) -> tuple[Peak, Peak]:
    root = peak.root.copy()
    root[0] *= 0.6
    return Peak(peak.mean - 0.8 * peak.root[0], root), Peak(peak.mean + 0.8 * peak.root[0], root)


def _nested(peak: Peak) -> tuple[Peak, Peak]:
    factor = 2 ** (1 / math.sqrt(len(peak.mean)))
    return Peak(peak.mean, peak.root / factor), Peak(peak.mean, peak.root * factor)
