"""A regression model of a study, in the units of its parameters and objective."""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import mul
from typing import Any

import numpy as np

from .._util.optional import require
from ..gp.estimators.regressor import GPRegressor
from ..kernels import Categorical, Fixed, Kernel, Matern
from ..kernels.log_matern import LogMatern
from ._optuna import Distribution, State, Trial, optuna, refuse_several_objectives
from .history import without_penalty
from .space import Interval, is_categorical, recent_distributions, widest

_ABSENT = "(absent)"


def surrogate(study: optuna.Study) -> GPRegressor:
    """A `GPRegressor` fitted to a study's complete trials, whichever sampler chose them.

    With a noisy objective the best trial is partly the luckiest. This model pools neighbouring
    trials to tell which setting is really best, and how sure that is.

    Its columns are those of `parameter_table`. They take raw values: the kernel itself takes the
    logarithm of log-scale parameters. Trials that gave infinity or a huge penalty are left out.

    Parameters
    ----------
    study : optuna.Study
        With one objective.

    Returns
    -------
    GPRegressor

    Examples
    --------
    >>> import numpy as np
    >>> import optuna
    >>> import probcost as pc
    >>> def objective(trial):
    ...     return np.log10(trial.suggest_float("rate", 1e-6, 1, log=True) / 1e-3) ** 2
    >>> study = optuna.create_study(sampler=pc.tuning.GPSampler())
    >>> study.optimize(objective, n_trials=12)
    >>> pc.tuning.surrogate(study).predict([[1e-5], [1e-2]]).round()
    array([4., 1.])
    """
    refuse_several_objectives(study, "surrogate")
    trials, distributions = _complete(study)
    values = np.array([trial.value for trial in trials])
    values = without_penalty(np.where(np.isfinite(values), values, np.nan), study.direction)
    usable = ~np.isnan(values)
    if not usable.any():
        raise ValueError("No complete trial of the study has a finite value.")
    table = _table([trial.params for trial in trials], distributions)
    kernel = _kernel(distributions, float(values[usable].var()) or 1.0)
    return GPRegressor(kernel, solver="exact").fit(table[usable], values[usable])


def parameter_table(
    study: optuna.Study, settings: Sequence[Mapping[str, Any]] | None = None
) -> Any:
    """Settings as the table that a study's `surrogate` takes.

    It has a column for each parameter, in the order in which the study first asked for them.
    Choices that are not all text or all numbers become text. A parameter that a setting lacks
    gets the middle of its range, or a label of its own.

    Parameters
    ----------
    study : optuna.Study
    settings : sequence of dicts, optional
        By default the parameters of the complete trials, indexed by trial number.

    Returns
    -------
    pandas.DataFrame of shape (settings, parameters)

    Examples
    --------
    >>> import optuna
    >>> import probcost as pc
    >>> study = optuna.create_study(sampler=pc.tuning.GPSampler())
    >>> study.optimize(lambda trial: trial.suggest_float("x", 0, 4), n_trials=1)
    >>> pc.tuning.parameter_table(study, [{"x": 1.0}, {}])
         x
    0  1.0
    1  2.0
    """
    trials, distributions = _complete(study)
    if settings is None:
        table = _table([trial.params for trial in trials], distributions)
        return table.set_axis([trial.number for trial in trials])
    if isinstance(settings, Mapping):
        raise TypeError("settings must be a sequence of dicts. For one setting, pass [setting].")
    if unknown := {name for setting in settings for name in setting} - set(distributions):
        raise ValueError(f"The study has no parameters {sorted(unknown)}: {list(distributions)}.")
    return _table(settings, distributions)


def _complete(study: optuna.Study) -> tuple[list[Trial], dict[str, Distribution]]:
    trials = study.get_trials(deepcopy=False, states=[State.COMPLETE])
    distributions = {name: widest(ds) for name, ds in recent_distributions(trials).items()}
    if not distributions:
        raise ValueError("The study has no complete trial with parameters yet.")
    return trials, distributions


def _table(settings: Sequence[Mapping[str, Any]], distributions: dict[str, Distribution]) -> Any:
    pandas = require("pandas", "tuning")
    columns = {}
    for name, distribution in distributions.items():
        if is_categorical(distribution):
            columns[name] = pandas.Categorical(_labels(settings, name, distribution.choices))
        else:
            middle = distribution.low if distribution.single() else Interval(distribution).middle
            columns[name] = np.array([each.get(name, middle) for each in settings], dtype=float)
    return pandas.DataFrame(columns)


def _labels(settings: Sequence[Mapping[str, Any]], name: str, choices: Sequence) -> list:
    if all(isinstance(choice, int | float) and np.isfinite(choice) for choice in choices):
        absent = min(choices) - abs(min(choices)) - 1
        return [setting.get(name, absent) for setting in settings]
    return [str(setting.get(name, _ABSENT)) for setting in settings]


def _kernel(distributions: dict[str, Distribution], spread: float) -> Kernel:
    """A factor for each kind of parameter. The first carries the variance.

    Each choice also gets an offset, of fixed variance `spread`. A study seldom revisits a poor
    choice, and tuned on so little the model would declare it no different from the rest.
    """
    columns: dict[Any, list[str]] = {}
    for name, distribution in distributions.items():
        numeric = LogMatern if getattr(distribution, "log", False) else Matern
        kind = Categorical if is_categorical(distribution) else numeric
        columns.setdefault(kind, []).append(name)
    factors = [
        kind(columns=names, variance=Fixed(1.0) if i else None)
        for i, (kind, names) in enumerate(columns.items())
    ]
    offsets = [
        Categorical(columns=[name], lengthscale=Fixed(1.0), variance=Fixed(spread))
        for name in columns.get(Categorical, [])
    ]
    return sum(offsets, reduce(mul, factors))
