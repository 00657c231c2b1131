"""Running sums of an integrand's terms, in fixed memory, and the errors that they imply.

A *term* is f at a point times that point's weight, so the mean term estimates the integral.
"""

import numpy as np
from numpy.typing import NDArray

from .._data.checks import Array
from .._numerics.constants import EPSILON
from ..sampling.pareto import k_limit, pareto_k, tail_length
from .integrand import Terms
from .survey import Forecast

CELLS = 16  # each replicate's sum is kept in this many consecutive parts
_LONGEST_TAIL = 1024  # the largest terms that are kept, for the Pareto k
_FEWEST_POINTS = 20  # effective points, below which a standard error means little
_EDGE_SHARE = 2e-3  # of the mass, at the edge of the chart; a divergent one has about 1% there
_MOST_UNSEEN = 0.1  # of the mass; any less only widens the error
_OUTLIER = 30  # a tail whose largest term is under this many mean terms cannot matter
# The largest term stands out if it exceeds the 16th largest by twice the gap between the 16th and
# the 256th. On a smooth integrand it exceeds it by less, so following it would waste evaluations.
_RANKS, _LEAD = np.array([16, 256]), 2


class Tally:
    """Sums for each of k outputs, in units of exp(`shift`) so that none overflows.

    With no `replicates`, the terms are independent. `constant` marks outputs known to be so,
    and a `forecast` tells of terms that the sample may never meet.
    """

    def __init__(
        self,
        replicates: int,
        constant: NDArray[np.bool_] | bool = False,
        forecast: Forecast | None = None,
    ) -> None:
        self.n, self._replicates, self._constant, self._forecast = 0, replicates, constant, forecast

    def _start(self, outputs: int) -> None:
        self.shift = np.full(outputs, -np.finfo(float).max)
        self.cells = np.zeros((outputs, self._replicates, CELLS))
        self.total, self.absolute, self.edge, self.scatter, self.nonfinite = np.zeros((5, outputs))
        self._largest = np.empty((outputs, 0))

    def add(self, terms: Terms) -> Array:
        """Count the terms in, and return them in the tally's units, with shape (k, n)."""
        if not self.n:
            self._start(len(terms.log_size))
        self._rescale(terms.log_size.max(axis=1))
        sizes = np.exp(terms.log_size - self.shift[:, None])
        values = sizes * terms.sign
        n, total = values.shape[1], values.sum(axis=1)
        deviations = values - total[:, None] / n
        self.scatter += np.einsum("kn,kn->k", deviations, deviations)
        if self.n:
            self.scatter += (total / n - self.mean) ** 2 * (n * self.n / (n + self.n))
        self.n += n
        self.total += total
        self.absolute += sizes.sum(axis=1)
        self.nonfinite += terms.nonfinite
        if terms.at_edge is not None:
            self.edge += sizes[:, terms.at_edge].sum(axis=1)
        pool = np.hstack([self._largest, sizes])
        cut = max(pool.shape[1] - _LONGEST_TAIL - 1, 0)
        self._largest = np.partition(pool, cut, axis=1)[:, cut:]
        return values

    def add_block(self, terms: Terms, replicate: int, start: int, length: int) -> None:
        """Count in an aligned block of a replicate that will have `length` points."""
        values = self.add(terms)
        width = length // CELLS
        sums = values.reshape(len(values), -1, min(width, values.shape[1])).sum(axis=2)
        self.cells[:, replicate, start // width :][:, : sums.shape[1]] += sums

    def make_room(self) -> None:
        """Merge the cells in pairs, for replicates that are about to double in length."""
        merged = self.cells[..., ::2] + self.cells[..., 1::2]
        self.cells = np.concatenate([merged, np.zeros_like(merged)], axis=2)

    @property
    def mean(self) -> Array:
        return self.total / self.n

    def standout(self, terms: Terms) -> int | None:
        """An output whose largest term yet is among these, and is far above its next largest."""
        records = np.flatnonzero(terms.log_size.max(axis=1) == self.shift)
        if not len(records) or self.n < _RANKS[-1]:
            return None
        high, lower = np.sort(self._largest[records])[:, -_RANKS].T
        leads = (1 - high) / (high - lower + 1e-12)  # the largest is the unit
        return int(records[leads.argmax()]) if leads.max() > _LEAD else None

    def error(self) -> tuple[Array, int]:
        """The standard error of `mean`, and its degrees of freedom."""
        if not self._replicates:
            spread = np.sqrt(self.scatter / self.n / (self.n - 1))
            return np.maximum(spread, self._unseen_error(spread)), self.n - 1
        # A few replicates can agree by luck. Their halves, quarters and so on are more numerous,
        # and bound the variance from below: doubling a scrambled net divides its variance by 8 at
        # best, and seldom by more than 4.
        spread = self._spread(1)
        floors = [self._spread(parts) * np.sqrt(2 / parts**3) for parts in (2, 4, 8, 16)]
        return np.max([spread, *floors, self._unseen_error(spread)], axis=0), self._replicates - 1

    def _spread(self, parts: int) -> Array:
        """The standard error if replicates scattered as their `parts` equal parts do."""
        count = self._replicates * parts
        sums = self.cells.reshape(len(self.cells), count, -1).sum(axis=2)
        return (sums * (count / self.n)).std(axis=1, ddof=1) / np.sqrt(self._replicates)

    def _unseen_error(self, spread: Array) -> Array:
        """What the `spread` of the sample cannot show."""
        size, largest = self.absolute / self.n, self._largest.max(axis=1)
        # Terms pass through their logs, which costs digits in proportion to the log's size.
        rounding = EPSILON * (4 + np.abs(self.shift)) * size
        # Mass at the edge of what can be sampled stands for some more beyond it.
        beyond = self.edge / self.n / 4 + self._unseen_mass()
        # Perfect agreement on a step function may be out by a point or two. So may a sample in
        # which a few terms tower over the rest: it usually lacks some larger still.
        stepped = (self._largest == largest[:, None]).sum(axis=1) > 1
        tied = stepped & (spread < 1e-15 * size) & np.logical_not(self._constant)
        return rounding + beyond + (tied | self._has_outliers()) * 2 * largest / self.n

    def _unseen_mass(self) -> Array:
        """The mass that adaptation saw where the terms are far larger than any in the sample."""
        if self._forecast is None:
            return np.zeros_like(self.total)
        return np.exp(self._forecast.unseen(self.shift) - self.shift[:, None]).sum(axis=1)

    def _has_outliers(self) -> NDArray[np.bool_]:
        limit = min(_OUTLIER, 2 + np.sqrt(self.n) / 3)
        return self._largest.max(axis=1) > limit * self.absolute / self.n

    def doubts(self) -> dict[int, str]:
        """Why the error cannot be trusted, for each output where it cannot."""
        reasons = map(
            self._doubt, range(len(self.total)), self._has_outliers(), self._unseen_mass()
        )
        return {i: reason for i, reason in enumerate(reasons) if reason}

    def _doubt(self, i: int, has_outliers: bool, unseen: float) -> str:
        absolute = self.absolute[i]
        if not absolute:
            return (
                "was 0 at every point, so any mass that it has was missed. Try tighter bounds, a "
                "larger n, or log=True if it underflows."
            )
        if self.edge[i] > _EDGE_SHARE * absolute:
            return (
                "is heavy-tailed: it has mass as far out, or as near a bound, as sampling can "
                "follow. The integral may diverge; if not, change variables."
            )
        # `effective_size`, from the running sums, since the terms are not kept.
        effective = absolute**2 / (self.scatter[i] + self.total[i] ** 2 / self.n)
        advice = "The integral may diverge; if not, try a larger n or tighter bounds."
        if effective < _FEWEST_POINTS:
            return (
                f"is heavy-tailed or sharply peaked for this sample: {self.n} points count for "
                f"only {effective:.1f}. {advice}"
            )
        if has_outliers:
            tail = np.sort(self._largest[i])[-tail_length(self.n) - 1 :]
            k = pareto_k(np.log(tail), self.n)
            if k > k_limit(self.n):
                return f"is heavy-tailed (Pareto k = {k:.2f}), so its error is unknown. {advice}"
        if unseen > _MOST_UNSEEN * absolute / self.n:
            return (
                "has mass beyond the region that could be mapped, as along a curved ridge or a "
                "funnel. Try a larger n, or change variables."
            )
        return ""

    def _rescale(self, largest: Array) -> None:
        shift = np.maximum(self.shift, largest)
        factor = np.exp(self.shift - shift)
        self.shift = shift
        self.cells *= factor[:, None, None]
        self._largest *= factor[:, None]
        self.scatter *= factor**2
        for sums in (self.total, self.absolute, self.edge):
            sums *= factor
