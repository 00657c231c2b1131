"""Running sums of an integrand's terms, in fixed memory, and the errors that they imply."""

import numpy as np
from numpy.typing import NDArray

from .._checks import Array
from .integrand import Terms
from .pareto import k_limit, pareto_k, tail_length

CELLS = 16  # each replicate's sum is kept in this many consecutive parts
_LONGEST_TAIL = 1024
_FEWEST_POINTS = 20  # effective points, below which a standard error means little
_EDGE_SHARE = 2e-3
_OUTLIER = 30  # a tail whose largest term is under this many mean terms cannot matter


class Tally:
    """Sums for each of k outputs, in units of exp(`shift`) so that none overflows."""

    def __init__(self, replicates: int, hides_steps: NDArray[np.bool_] | bool = False) -> None:
        self.n, self._replicates, self._hides_steps = 0, replicates, hides_steps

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

    def error(self) -> tuple[Array, int]:
        """The standard error of `mean`, and its degrees of freedom."""
        outputs, replicates, _ = self.cells.shape
        # Terms pass through their logs, which costs digits in proportion to the log's size.
        rounding = np.finfo(float).eps * (4 + np.abs(self.shift)) * self.absolute / self.n
        # Mass at the edge of what can be sampled stands for some more beyond it.
        least = rounding + self.edge / self.n / 4
        # Where a few terms tower over the rest, a sample usually lacks some larger still.
        largest = self._largest.max(axis=1)
        least += np.where(largest > _OUTLIER * self.absolute / self.n, 2 * largest / self.n, 0)
        # An output that is constant but for rare points is uncertain by one such point.
        least += self._hides_steps * self.absolute / self.n**2
        if not replicates:
            return np.maximum(np.sqrt(self.scatter / self.n / (self.n - 1)), least), self.n - 1

        def variance(parts: int) -> Array:
            sums = self.cells.reshape(outputs, replicates * parts, -1).sum(axis=2)
            return (sums * (replicates * parts / self.n)).var(axis=1, ddof=1)

        # A few replicates can agree by luck, and on a step function they often agree exactly.
        # Their halves, quarters and so on are more numerous, and bound the variance from below:
        # doubling a scrambled net divides its variance by 8 at best, and seldom by more than 4.
        floors = [2 * variance(parts) / parts**3 for parts in (2, 4, 8, 16)]
        spread = np.sqrt(np.max([variance(1), *floors], axis=0) / replicates)
        return np.maximum(spread, least), replicates - 1

    def doubts(self) -> dict[int, str]:
        """Why the error cannot be trusted, for each output where it cannot."""
        reasons = map(self._doubt, range(len(self.total)))
        return {i: reason for i, reason in enumerate(reasons) if reason}

    def _doubt(self, i: int) -> str:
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
        effective = absolute**2 / (self.scatter[i] + self.total[i] ** 2 / self.n)
        advice = "The integral may diverge; if not, try a larger n or tighter bounds."
        if effective < _FEWEST_POINTS:
            return (
                f"is heavy-tailed or sharply peaked for this sample: {self.n} points count for "
                f"only {effective:.1f}. {advice}"
            )
        if self._largest[i].max() > _OUTLIER * absolute / self.n:
            tail = np.sort(self._largest[i])[-tail_length(self.n) - 1 :]
            k = pareto_k(np.log(tail), self.n)
            if k > k_limit(self.n):
                return f"is heavy-tailed (Pareto k = {k:.2f}), so its error is unknown. {advice}"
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
