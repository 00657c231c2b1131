"""A regression model of a study, in the units of its parameters and objective."""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import mul
from typing import Any

import numpy as np

from .._data.checks import Array, as_count
from .._util.optional import require
from ..gp.estimators.regressor import GPRegressor
from ..kernels import Categorical, Fixed, Kernel, Matern
from ..kernels.log_matern import LogMatern
from ._optuna import Distribution, State, Trial, optuna
from .history import History, finished, sign_of
from .learner import fit_once
from .space import Interval, Space, is_categorical, widest_distributions

_ABSENT = "(absent)"
# If half the values lie within this share of their range from the least, the study has converged.
# A learnt power would then magnify their last digits, and ruin predictions everywhere else.
_CONVERGED = 0.01


def surrogate(study: optuna.Study, objective: int | None = None) -> GPRegressor:
    """A `GPRegressor` fitted to a study's trials, whichever sampler chose them.

    It reads the trials as `GPSampler` does. Pruned ones count at their projected values, failures
    are left out, wild values are discounted, and the objective goes through a learnt power. Its
    ``sensitivity()`` tells which parameters matter.

    Its columns are those of `parameter_table`. They take raw values: the kernel itself takes the
    logarithm of log-scale parameters.

    Parameters
    ----------
    study : optuna.Study
    objective : int, optional
        The position of the objective to model. It is needed if the study has several.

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
    distributions, trials = _complete(study)[1], finished(study.get_trials(deepcopy=False))
    space = Space.of(trials)
    history = History.read(trials, space, study.directions)
    usable = ~history.failed
    if not (usable & history.is_complete).any():
        raise ValueError("No complete trial of the study has a finite value.")
    table = _table([trial.params for trial in trials], distributions)[usable]
    if objective is None and len(study.directions) > 1:
        raise ValueError(
            f"The study has {len(study.directions)} objectives. Say which to model, by its "
            "position, as in surrogate(study, objective=0)."
        )
    objective = as_count(objective or 0, "objective", minimum=0)
    if objective >= len(study.directions):
        raise ValueError(f"objective must be below {len(study.directions)}, not {objective}.")
    values = history.values[usable, objective]
    weights = _weights(space, space.filled(history.X[usable]), values)
    kernel = _kernel(distributions, float(values.var()) or 1.0)
    y = sign_of(study.directions[objective]) * values
    middle, high = np.quantile(y - y.min(), [0.5, 0.9])
    transform = "power" if middle > _CONVERGED * high else None
    gp = GPRegressor(kernel, transform=transform, solver="exact")
    return gp.fit(table, y, sample_weight=weights)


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
    distributions = widest_distributions(trials)
    if not distributions:
        raise ValueError("The study has no complete trial with parameters yet.")
    return trials, distributions


def _weights(space: Space, X: Array, values: Array) -> Array:
    """Below 1 for the trials to which the sampler's model gives more than the usual noise."""
    if not len(space):
        return np.ones(len(X))
    noise = fit_once(space.is_categorical, X, values)[0].posterior.noise
    return np.minimum(np.median(noise) / noise, 1.0)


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
