"""Filtering and smoothing rows in time order, a stretch at a time so that memory stays bounded."""

from collections.abc import Iterator
from functools import cached_property
from math import isqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...._data.checks import Array
from ...._util.memory import refuse_if_too_large
from ..base import NOT_POSITIVE_DEFINITE, Evidence, residual_weights
from .ordering import gaps_between
from .recursion import UNROLLED_COLUMNS, UNROLLED_SIZES, sweep
from .system import System

# Memory budgets, in doubles:
_STRETCH = 2**20  # the record of one stretch
_KEPT = 2**25  # records kept for the backward pass; others are recomputed from checkpoints
_STORED = 2**27  # records that a posterior keeps
_LARGE = 200  # numbers in a record that costs more to write than to find; fewer of those are kept

_STRETCH_ROWS = 12_000  # keeps the temporaries of a small state in cache
_LEAST_STRIDE = 125  # fewer rows would spend their time in Python; a power of 2 would upset caches
_FEW_GAPS = 1024  # up to this many distinct gaps share their transitions


class Timeline:
    """Rows in time order, and perhaps the time `since` which they follow."""

    def __init__(self, X: Array, times: Array, since: Any = None) -> None:
        self.X, self.times, self._since = X, times, times[:1] if since is None else since

    @cached_property
    def gaps(self) -> Array:
        """Before each row, and a gap of 0 after the last."""
        ends = np.r_[self._since, self.times, self.times[-1]]
        return gaps_between(ends[:-1], ends[1:])

    @cached_property
    def distinct(self) -> Array:
        return np.unique(self.gaps)

    @cached_property
    def which(self) -> NDArray[np.intp]:
        """Each gap's place among the `distinct` ones."""
        return np.searchsorted(self.distinct, self.gaps)

    @property
    def repeating(self) -> bool:
        return len(self.distinct) <= _FEW_GAPS


class Steps(NamedTuple):
    """Bands for the gaps around some rows."""

    which: NDArray[np.intp]  # for the gap before each row, and the one after the last
    transitions: Array
    process_noises: Array


class Filtered(NamedTuple):
    """A stretch of rows, each given those before it."""

    rows: slice
    steps: Steps
    loadings: Array  # (d, rows)
    gains: Array  # (d, rows)
    errors: Array  # (c, rows), in predicting the targets
    variances: Array  # (rows,), of those errors
    every: int  # how many rows apart the records are, or 0 for none
    record: Array  # (d, d + c, records): [P | m] after each run of so many rows
    last: Array  # (d, d + c)


class Smoothed(NamedTuple):
    """A stretch of rows, each given all rows."""

    solved: Array  # (c, rows): C^-1 targets
    diagonal: Array  # (rows,): of C^-1
    record: Array  # (d, d + c, records): [N | r] from the first row of each run on, or after it
    first: Array  # (d, d + c)


class Chain:
    """A system observed with noise. The targets have shape (c, rows).

    Chains of one system and timeline may share a `memo`, to compute their matrices only once.
    """

    def __init__(
        self,
        system: System,
        timeline: Timeline,
        noise: Array,
        targets: Array,
        memo: dict[tuple[int, int], tuple[Steps, Array]] | None = None,
    ) -> None:
        self.system, self.timeline, self.noise = system, timeline, noise
        numbers = len(noise) * system.size * (1 if timeline.repeating else 1 + 2 * system.bandwidth)
        self._memo = memo if numbers <= _KEPT else None
        self.columns, self.targets = len(targets), targets
        if len(targets) < UNROLLED_COLUMNS:  # padding with zeros lets the unrolled loop serve
            self.targets = np.vstack([targets, np.zeros_like(targets)])
        self.shape = (system.size, system.size + len(self.targets))
        self.numbers = self.shape[0] * self.shape[1]  # in [P | m] at one time

    def prior(self) -> Array:
        return np.eye(*self.shape)

    @property
    def stride(self) -> int:
        """How many rows apart the records are that a posterior can afford to keep."""
        rows = len(self.noise)
        needed = -(-2 * self.numbers * rows * (1 if self.numbers < _LARGE else 16) // _STORED)
        least = min(_LEAST_STRIDE, _STORED // (16 * self.numbers))  # its records take room too
        return 1 if needed == 1 else max(min(needed, isqrt(rows)), least)

    def stretches(self, every: int) -> list[slice]:
        """For large states, about sqrt(n) of sqrt(n) rows each, which needs the least memory."""
        rows, run = len(self.noise), max(every, 1)
        least = max(min(_STRETCH // self.room(1, every == 1), _STRETCH_ROWS), isqrt(rows))
        length = -(-least // run) * run
        return [slice(start, min(start + length, rows)) for start in range(0, rows, length)]

    def room(self, rows: int, every: int) -> int:
        """How many doubles `filter` writes for so many rows."""
        records = rows // every if every else 0
        return (self.system.size + len(self.targets) + 1) * rows + self.numbers * records

    def filter(
        self, rows: slice, known: Array, every: int = 1, room: Array | None = None
    ) -> Filtered:
        """Go forward from what is `known` after the row before these, writing to any `room`."""
        steps, loadings = self._matrices(rows)
        targets, last = np.ascontiguousarray(self.targets[:, rows]), known.copy()
        size, length = loadings.shape
        needed, split = self.room(length, every), self.room(length, 0)
        room = np.empty(needed) if room is None else room[:needed]
        table = room[:split].reshape(-1, length)
        variances, gains, errors = table[0], table[1 : 1 + size], table[1 + size :]
        inputs = (steps.which[:-1], *steps[1:], loadings, self.noise[rows], targets, gains, last)
        states = self._sweep((False, False, every), inputs, room[split:], variances, errors)
        if not 0 < variances.min() <= variances.max() < np.inf:
            raise np.linalg.LinAlgError(NOT_POSITIVE_DEFINITE)
        return Filtered(rows, steps, loadings, gains, errors, variances, every, states, last)

    def smooth(self, filtered: Filtered, known: Array, halfway: bool = False) -> Smoothed:
        """Go back from what is `known` at the row after these."""
        (which, transitions, unused), every = filtered.steps, filtered.every
        precisions, first = 1 / filtered.variances, known.copy()
        targets = filtered.errors * precisions
        solved, diagonal = map(np.empty_like, (targets, precisions))
        room = np.empty(self.numbers * -(-len(precisions) // every) if every else 0)
        steps = (which[1:], self.system.transposed(transitions), unused)
        inputs = (*steps, filtered.loadings, precisions, targets, filtered.gains, first)
        states = self._sweep((True, halfway, every), inputs, room, diagonal, solved)
        return Smoothed(solved, diagonal, states, first)

    def records(self, room: Array) -> Array:
        """Flat room in the shape (d, d + c, records), laid out as suits the size of the state."""
        if self._unrolls:
            return room.reshape(*self.shape, -1)
        return room.reshape(-1, *self.shape).transpose(1, 2, 0)

    def _sweep(self, options: tuple, inputs: tuple, room: Array, *outputs: Array) -> Array:
        system, records = self.system, self.records(room)
        unrolled = (0,) * system.size if self._unrolls else ()
        laid_out = records if self._unrolls else records.transpose(2, 0, 1)
        sweep(unrolled, *options, system.coupled, system.starts, *inputs, laid_out, *outputs)
        return records

    @property
    def _unrolls(self) -> bool:
        return self.system.size in UNROLLED_SIZES and len(self.targets) == UNROLLED_COLUMNS

    def _matrices(self, rows: slice) -> tuple[Steps, Array]:
        memo, key = {} if self._memo is None else self._memo, (rows.start, rows.stop)
        if key not in memo:
            memo[key] = self._steps(rows), self.system.loadings(self.timeline.X[rows])
        return memo[key]

    def _steps(self, rows: slice) -> Steps:
        around = slice(rows.start, rows.stop + 1)
        if self.timeline.repeating:
            return Steps(self.timeline.which[around], *self._shared_bands)
        gaps = self.timeline.gaps[around]
        return Steps(np.arange(len(gaps)), *self._bands(gaps))

    @cached_property
    def _shared_bands(self) -> tuple[Array, Array]:
        return self._bands(self.timeline.distinct)

    def _bands(self, gaps: Array) -> tuple[Array, Array]:
        return self.system.transitions(gaps), self.system.process_noises(gaps)


class ForwardPass:
    """The filter's run over all rows, with what is needed to go back if it `returns`.

    It records the state after `every` so many rows. Going back also gives C^-1 targets and the
    diagonal of C^-1.
    """

    def __init__(self, chain: Chain, returns: bool, every: int = 1) -> None:
        every *= returns
        self.chain, self._stretches, self._every = chain, chain.stretches(every), every
        length, count = self._stretches[0].stop, len(self._stretches)
        what = f"A state of {chain.system.size} numbers over {len(chain.noise):,} rows"
        advice = "Use a simpler kernel, or solver='neighbors'."
        room = chain.room(length, every)
        recomputed = chain.room(min(every, len(chain.noise)), 1)  # by a prediction between records
        needed = chain.numbers * count * (1 + 2 * returns) + 4 * max(room, recomputed)
        refuse_if_too_large(needed, what, advice)
        # One block, since the first touch of many small ones would take as long as the filter.
        rooms = np.empty((min(max(_KEPT // room, 1), count) if returns else 0, room))
        self._kept: list[Filtered] = []
        self._checkpoints = [chain.prior()]
        self.variances, self._log_determinant = np.empty(len(chain.noise)), 0.0
        self.whitened = np.empty((chain.columns, len(chain.noise)))  # L^-1 targets, for C = L L'
        for i, rows in enumerate(self._stretches):
            if count - i <= len(rooms):
                filtered = chain.filter(rows, self._checkpoints[-1], every, rooms[i - count])
                self._kept.append(filtered)
            else:
                filtered = chain.filter(rows, self._checkpoints[-1], every=0)
            self._checkpoints.append(filtered.last)
            self.variances[rows] = filtered.variances
            self._log_determinant += np.log(filtered.variances).sum()
            errors = filtered.errors[: chain.columns]
            np.divide(errors, np.sqrt(filtered.variances), out=self.whitened[:, rows])

    @property
    def last(self) -> Array:
        """[P | m] after all rows."""
        return self._checkpoints[-1]

    @cached_property
    def gram(self) -> Array:
        return np.array([self.whitened @ row for row in self.whitened])  # beats a thin `gemm`

    @cached_property
    def weights(self) -> Array:
        return residual_weights(self.gram)

    @cached_property
    def residual(self) -> Array:
        """The whitened residual."""
        return self.weights @ self.whitened

    def evidence(self) -> Evidence:
        misfit = float(self.residual @ self.residual)
        return Evidence.of_gaussian(len(self.residual), self._log_determinant, misfit)

    def back(self, halfway: bool = False) -> Iterator[tuple[Filtered, Smoothed]]:
        """Each stretch, from the last to the first. This can be done once."""
        known = np.zeros(self.chain.shape)
        for rows, start in reversed(list(zip(self._stretches, self._checkpoints, strict=False))):
            kept = self._kept
            filtered = kept.pop() if kept else self.chain.filter(rows, start, self._every)
            smoothed = self.chain.smooth(filtered, known, halfway)
            known = smoothed.first
            yield filtered, smoothed
