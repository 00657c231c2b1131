"""Optuna, or a message that says how to install it."""

from typing import TYPE_CHECKING, Any, TypeAlias

from .._runtime import require

if TYPE_CHECKING:
    import optuna
else:
    optuna = require("optuna", "tuning")

Distribution: TypeAlias = Any  # Optuna's base class declares neither bounds nor choices
Direction: TypeAlias = optuna.study.StudyDirection
Trial: TypeAlias = optuna.trial.FrozenTrial
State: TypeAlias = optuna.trial.TrialState


def record(study: optuna.Study, trial: Trial, key: str, value: Any) -> None:
    """Store a note on a running trial, as Optuna's samplers do. It has no public name for this."""
    study._storage.set_trial_system_attr(trial._trial_id, key, value)


def refuse_several_objectives(study: optuna.Study, who: str) -> None:
    if len(study.directions) > 1:
        raise ValueError(
            f"{who} handles one objective, but this study has {len(study.directions)}. Combine "
            "them, make all but one into constraints, or use optuna.samplers.NSGAIISampler."
        )
