"""A mixture of Gaussian peaks in a space's chart, with tails wide enough to be safe."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from .._data.checks import Array
from .logs import log_sum
from .peak import Peak
from .spaces import Draws, Space, outside

MAX_PEAKS = 32
# Shares are whole numbers of slots, so that each part of the mixture gets whole Sobol nets.
_SLOTS = 256
_BASE_SHARE = 1 / 16
# A peak is sampled at three widths, and by the base moved onto it, which has the space's tails.
_WIDTHS = np.array([1.0, 1.5, 3.0])
_LAYER_SHARES = np.array([11, 2, 1, 2]) / 16
_FAR = 300  # spreads from every peak, beyond which mass means a tail too heavy to follow


class Mixture:
    """A proposal whose first uniform coordinate picks a peak and a layer, or the space's base."""

    def __init__(
        self, space: Space, peaks: list[Peak], shares: Array, part_shares: Array | None = None
    ) -> None:
        self.space, self.dim, self.shares = space, space.dim + 1, shares
        self.peaks = [peak.aligned() for peak in peaks]
        self._spreads = np.array([np.maximum(peak.spread, space.least_spread) for peak in peaks])
        self._usual = np.append(np.outer(shares, _LAYER_SHARES) * (1 - _BASE_SHARE), _BASE_SHARE)
        self._part_shares = self._usual if part_shares is None else part_shares
        self._slots = _whole_slots(self._part_shares)
        self._part_of_slot = np.repeat(np.arange(len(self._slots)), self._slots)

    def draw(self, u: Array) -> Draws:
        y = self.sample(u)
        draws = self.space.weigh(y, self.log_density(y))
        means, far = np.array([peak.mean for peak in self.peaks]), _FAR * self._spreads
        beyond = outside(y, (means - far).min(axis=0), (means + far).max(axis=0))
        return draws._replace(at_edge=beyond | np.asarray(draws.at_edge))

    def balanced(self, y: Array, weights: Array, log_target: Array) -> "Mixture":
        """The mixture with its parts' shares set for the least variance, given weighted points."""
        logs = np.vstack(list(self._log_parts(y)))
        top = logs.max(axis=0)
        densities = np.exp(logs - top)
        moments = weights * np.exp(log_target - top - (log_target - top).max())
        shares, floor = self._usual, np.append(self._usual[:-1] / 3, _BASE_SHARE)
        for _ in range(10):  # at the optimum, the variance has the same slope in every share
            shares = shares * np.sqrt(densities @ (moments / (shares @ densities) ** 2))
            shares = np.maximum(shares / shares.sum(), floor)
        return Mixture(self.space, self.peaks, self.shares, shares)

    def with_peak(self, peak: Peak, share: float) -> "Mixture":
        """The mixture with one more peak, to which the others give up `share` in proportion."""
        parts = self._part_shares[:-1]
        parts = np.r_[
            (1 - share) * parts, share * parts.sum() * _LAYER_SHARES, self._part_shares[-1]
        ]
        shares = np.append((1 - share) * self.shares, share)
        return Mixture(self.space, [*self.peaks, peak], shares, parts)

    def sample(self, u: Array) -> Array:
        parts, rest = self._part_of_slot[(u[:, 0] * _SLOTS).astype(np.intp)], u[:, 1:].T
        y = np.empty_like(rest)
        for part in np.flatnonzero(self._slots).tolist():
            rows = np.flatnonzero(parts == part)
            y[:, rows] = self._place(*divmod(part, len(_LAYER_SHARES)), rest.take(rows, 1).T).T
        return y.T

    def log_density(self, y: Array) -> Array:
        log_shares = np.log(self._slots / _SLOTS)[:, None]
        sums = [
            log_sum(logs + log_shares[i * len(_LAYER_SHARES) :][: len(logs)])
            for i, logs in enumerate(self._log_parts(y))
        ]
        return log_sum(np.array(sums))

    def _log_parts(self, y: Array) -> Iterator[Array]:
        """The log densities of each peak's layers, of shape (layers, n), and last the base's."""
        for peak, spread in zip(self.peaks, self._spreads, strict=True):
            heights = peak.log_height - self.space.dim * np.log(_WIDTHS)
            gaussians = heights[:, None] - np.outer(0.5 / _WIDTHS**2, peak.squared_distance(y))
            moved_base = self.space.log_base((y - peak.mean) / spread) - np.log(spread).sum()
            yield np.vstack([gaussians, moved_base])
        yield self.space.log_base(y)[None]

    def _place(self, index: int, layer: int, u: Array) -> Array:
        if index == len(self.peaks):
            return self.space.quantile(u)
        if layer == len(_WIDTHS):
            return self.peaks[index].mean + self._spreads[index] * self.space.quantile(u)
        return self.peaks[index].place(ndtri(u) * _WIDTHS[layer])


def _whole_slots(shares: Array) -> NDArray[np.int_]:
    """Round shares to slots, with at least one for every peak's core."""
    slots = np.zeros(len(shares), dtype=int)
    slots[:: len(_LAYER_SHARES)] = 1
    ends = np.round(np.cumsum(shares) / shares.sum() * (_SLOTS - slots.sum())).astype(int)
    return slots + np.diff(ends, prepend=0)
