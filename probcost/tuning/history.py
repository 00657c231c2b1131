"""What a study's trials say, as arrays. Smaller values are better."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._data.checks import Array
from ._optuna import Direction, State, Trial
from .space import Space

PROPOSAL = "probcost:proposal"  # the note that tells other workers what a trial has chosen
_PENALTY = 1e4  # a worst value this many ranges above all the others only marks a failure


@dataclass(frozen=True)
class History:
    X: Array  # of finished trials
    values: Array  # of shape (trials, objectives), with a NaN in the row of a trial that failed
    is_complete: NDArray[np.bool_]
    constraints: dict[str, Array]  # NaN where a trial did not say
    running: Array

    @classmethod
    def read(cls, trials: Sequence[Trial], space: Space, directions: Sequence[Direction]) -> Self:
        rows = finished(trials)
        values = np.array([_values(rows, j, direction) for j, direction in enumerate(directions)])
        constraints = _constraints(rows)
        for column in constraints.values():
            values[:, column == np.inf] = np.nan
        return cls(
            space.encode([trial.params for trial in rows]),
            np.transpose([_without_penalty(_within_finite_range(each)) for each in values]),
            np.array([trial.state == State.COMPLETE for trial in rows], dtype=bool),
            {
                name: _within_finite_range(c)
                for name, c in constraints.items()
                if (c < np.inf).any()
            },
            _running_points(trials, space),
        )

    @property
    def failed(self) -> NDArray[np.bool_]:
        return np.isnan(self.values).any(axis=1)

    @property
    def is_informative(self) -> bool:
        """Whether the trials differ in anything that a model could learn from."""
        columns: list[NDArray] = [self.failed, *self.constraints.values()]
        return self.has_varied_values or any(map(_varies, columns))

    @property
    def has_varied_values(self) -> bool:
        return any(map(_varies, self.values[~self.failed].T))

    @property
    def feasible(self) -> NDArray[np.bool_]:
        """A constraint that a trial did not set is met, unless the trial stopped early."""
        met = [np.where(np.isnan(c), self.is_complete, c <= 0) for c in self.constraints.values()]
        return np.logical_and.reduce([~self.failed, *met])


def finished(trials: Sequence[Trial]) -> list[Trial]:
    """The trials that a history has rows for."""
    return [trial for trial in trials if trial.state.is_finished() and trial.params]


def _running_points(trials: Sequence[Trial], space: Space) -> Array:
    settings = [_intended(trial) for trial in trials if trial.state == State.RUNNING]
    return space.encode([setting for setting in settings if setting])


def _without_penalty(values: Array) -> Array:
    """NaN for the huge constant that objectives return for "invalid", which flattens all else."""
    levels = np.unique(values[~np.isnan(values)])
    if len(levels) > 3 and levels[-1] / _PENALTY - levels[-2] / _PENALTY > levels[-2] - levels[0]:
        return np.where(values == levels[-1], np.nan, values)
    return values


def _within_finite_range(values: Array) -> Array:
    """Infinity becomes NaN, a failure, and minus infinity the least finite value."""
    finite = values[np.isfinite(values)]
    least = finite.min() if len(finite) else -1.0
    return np.where(values == np.inf, np.nan, np.maximum(values, least))


def _varies(column: NDArray) -> bool:
    return len(np.unique(column[~np.isnan(column)])) > 1


def _intended(trial: Trial) -> dict[str, Any]:
    """A running trial's parameters, with those that it has yet to ask for."""
    return trial.system_attrs.get(PROPOSAL, {}) | trial.params


def _values(trials: Sequence[Trial], objective: int, direction: Direction) -> Array:
    """Optuna takes reports only in a study of one objective, so a report is always of this one."""
    sign = sign_of(direction)
    values = sign * np.array(
        [t.values[objective] if t.state == State.COMPLETE else np.nan for t in trials]
    )
    complete = [t for t, value in zip(trials, values, strict=True) if np.isfinite(value)]
    finals = values[np.isfinite(values)]
    at_step: dict[int, Array] = {}
    for row, trial in enumerate(trials):
        if trial.state == State.PRUNED and (step := trial.last_step) is not None:
            if step not in at_step:
                reports = [t.intermediate_values.get(step, np.nan) for t in complete]
                at_step[step] = sign * np.array(reports)
            values[row] = _projected(sign * trial.intermediate_values[step], at_step[step], finals)
    return values


def _projected(report: float, reports: Array, finals: Array) -> float:
    """Where a pruned trial would have ended, given complete trials' `reports` at its last step.

    It keeps its distance from the complete trial that was nearest, but does not beat the best.
    """
    if not np.isfinite(report):
        return np.nan
    comparable = np.isfinite(reports)
    if not comparable.any():
        return finals.max(initial=report)
    leads = report - reports[comparable]
    nearest = np.abs(leads).argmin()
    return max(finals[comparable][nearest] + leads[nearest], finals.min())


def _constraints(trials: Sequence[Trial]) -> dict[str, Array]:
    rows = [trial.constraints for trial in trials]
    names = sorted({name for row in rows for name in row})
    return {name: np.array([row.get(name, np.nan) for row in rows], dtype=float) for name in names}


def sign_of(direction: Direction) -> int:
    """The factor that makes smaller values better."""
    return -1 if direction == Direction.MAXIMIZE else 1
