"""What the rows on either side of any time say about the state there.

Cut i lies between rows i - 1 and i. It has [P | m] from the rows before it and [N | r] from those
after. They are stored for every cut if that is affordable, and otherwise for every so many, from
which those between are computed again.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...._data.checks import Array
from ...._util.chunks import row_chunks
from ..parts import Part
from .chain import Chain, ForwardPass, Timeline
from .ordering import gaps_between
from .recursion import ROUNDING

_CHUNK = 2**16  # numbers known at the times of one chunk; more for large states, to save calls


class Brackets(NamedTuple):
    """Some times, each with the rows on either side."""

    places: slice  # among the times asked for
    X: Array
    cuts: NDArray[np.intp]
    since: Array  # the gap from the row before
    until: Array  # the gap to the row after
    before: Array  # (d, d + c, times): [P | m] at the row before
    after: Array  # (d, d + c, times): [N | r] at the row after


class Moments(NamedTuple):
    """The same, carried to the times themselves, which run along the first axis."""

    P: Array
    m: Array
    N: Array
    r: Array


class KalmanSmoother:
    """The result of the backward pass, from which any time can be predicted."""

    def __init__(self, chain: Chain) -> None:
        self.chain, self.stride, rows = chain, chain.stride, len(chain.noise)
        forward = ForwardPass(chain, returns=True, every=self.stride)
        self.evidence, self.gram = forward.evidence(), forward.gram
        self.solved, self.diagonal = np.empty((rows, chain.columns)), np.empty(rows)
        room = chain.numbers * (-(-rows // self.stride) + 1)
        self._before, self._after = chain.records(np.zeros(room)), chain.records(np.zeros(room))
        self._before[..., 0], self._before[..., -1] = chain.prior(), forward.last
        for filtered, smoothed in forward.back():
            self.solved[filtered.rows] = smoothed.solved[: chain.columns].T
            self.diagonal[filtered.rows] = smoothed.diagonal
            first = filtered.rows.start // self.stride
            after, before = smoothed.record, filtered.record
            self._after[..., first : first + after.shape[2]] = after
            self._before[..., first + 1 : first + 1 + before.shape[2]] = before

    @property
    def rounding(self) -> float:
        """How many degrees of freedom rounding the variances up adds to the fit."""
        P, N = (part[:, : self.chain.system.size, 1:] for part in (self._before, self._after))
        return ROUNDING * self.stride * np.einsum("jjn,jjn->", P, N)

    def brackets(self, new: Timeline, early: bool = False) -> Iterator[Brackets]:
        """Sorted times, in chunks. One that equals a row's comes after it, unless it is `early`."""
        known, times = self.chain.timeline.times, new.times
        cuts = np.searchsorted(known, times, "left" if early else "right")
        length = max(_CHUNK // self.chain.numbers, _CHUNK // self.chain.system.size // 16)
        for run, first, before, after in self._runs(cuts):
            for chunk in row_chunks(run.stop - run.start, 1, length):
                places = slice(run.start + chunk.start, min(run.start + chunk.stop, run.stop))
                t, cut = times[places], cuts[places]
                since = np.maximum(gaps_between(known.take(cut - 1, mode="clip"), t), 0.0)
                until = np.maximum(gaps_between(t, known.take(cut, mode="clip")), 0.0)
                stored = (_taken(part, cut - first) for part in (before, after))
                yield Brackets(places, new.X[places], cut, since, until, *stored)

    def predict(
        self, new: Timeline, variance: bool, part: Part | None = None
    ) -> tuple[Array, Array | None]:
        """Means and variances at sorted times. Only vectors move, so each costs O(d^2)."""
        system, size = self.chain.system, self.chain.system.size
        means, variances = np.empty((self.chain.columns, len(new.X))), np.empty(len(new.X))
        for at in self.brackets(new):
            h = system.part_loadings(part, at.X) if part else system.loadings(at.X)
            A = system.transitions(at.since)
            past = np.einsum("jn,jkn->kn", system.multiply(system.transposed(A), h), at.before)
            here = system.multiply(A, past[:size])  # the covariance of x with f, given the past
            here += system.multiply(system.process_noises(at.since), h)
            ahead = system.multiply(system.transitions(at.until), here)
            future = np.einsum("jn,jkn->kn", ahead, at.after)
            means[:, at.places] = (past[size:] + future[size:])[: len(means)]
            if variance:
                explained = np.einsum("jn,jn->n", ahead, future[:size])
                variances[at.places] = np.einsum("jn,jn->n", h, here) - explained
        return means.T, variances if variance else None

    def moments(self, at: Brackets) -> Moments:
        system, size = self.chain.system, self.chain.system.size
        means = slice(size, size + self.chain.columns)
        A, B = (
            system.dense(system.transitions(at.since)),
            system.dense(system.transitions(at.until)),
        )
        before = A @ np.ascontiguousarray(at.before.transpose(2, 0, 1))
        after = B.mT @ np.ascontiguousarray(at.after.transpose(2, 0, 1))
        P = before[..., :size] @ A.mT + system.dense(system.process_noises(at.since))
        return Moments(P, before[..., means], after[..., :size] @ B, after[..., means])

    def _runs(self, cuts: NDArray[np.intp]) -> Iterator[tuple[slice, int, Array, Array]]:
        """Runs of the sorted cuts, each with what is known at consecutive cuts from some first."""
        if self.stride == 1:
            yield slice(0, len(cuts)), 0, self._before, self._after
            return
        rows = len(self.chain.noise)
        inside = int(np.searchsorted(cuts, rows))  # the others are forecasts, from the last record
        blocks, starts = np.unique(cuts[:inside] // self.stride, return_index=True)
        for block, start, stop in zip(blocks, starts, [*starts[1:], inside], strict=False):
            first = block * self.stride
            entry, exit_ = self._before[..., block], self._after[..., block + 1]
            filtered = self.chain.filter(slice(first, min(first + self.stride, rows)), entry)
            before = self.chain.records(np.empty(filtered.record.size))
            before[..., 0], before[..., 1:] = entry, filtered.record[..., :-1]
            yield slice(start, stop), first, before, self.chain.smooth(filtered, exit_).record
        yield slice(inside, len(cuts)), rows, self._before[..., -1:], self._after[..., -1:]


def _taken(records: Array, places: NDArray[np.intp]) -> Array:
    """Some records, laid out as they were."""
    return records.take(places, axis=2) if records.flags.c_contiguous else records[..., places]
