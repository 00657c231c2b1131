"""Optuna, or a message that says how to install it; and all that is used of its internals."""

from typing import TYPE_CHECKING, Any, TypeAlias

from .._util.optional import require

if TYPE_CHECKING:
    import optuna
else:
    optuna = require("optuna", "tuning")

Distribution: TypeAlias = Any  # Optuna's base class declares neither bounds nor choices
Direction: TypeAlias = optuna.study.StudyDirection
Trial: TypeAlias = optuna.trial.FrozenTrial
State: TypeAlias = optuna.trial.TrialState

# The keys of a trial's `system_attrs` that Optuna's own samplers use. It exports neither.
CONSTRAINTS, ENQUEUED = "constraints", "fixed_params"


def record(study: optuna.Study, trial: Trial, key: str, value: Any) -> None:
    """Store a note on a running trial, as Optuna's samplers do.

    No public name serves: a sampler is given a frozen copy of the trial, whose setters never reach
    the storage, and a study does not expose its storage.
    """
    study._storage.set_trial_system_attr(trial._trial_id, key, value)
