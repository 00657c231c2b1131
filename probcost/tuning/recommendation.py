"""Which trial of a study is really best."""

from copy import deepcopy

import numpy as np

from .._data.checks import Array
from ._optuna import Trial, optuna
from .history import History, finished
from .learner import fit_once
from .space import Space

# The share of the model's noise variance that is taken to belong to the setting, as detail too fine
# for the kernel. At 0, a rough objective that has no noise at all would lose its best trial.
_LASTING = 0.15


def recommend(study: optuna.Study) -> Trial:
    """The complete trial whose setting is probably best, with luck discounted.

    With a noisy objective, ``study.best_trial`` is partly the luckiest. This ranks the feasible
    trials by their expected values under the model of `GPSampler`, which pools each trial with its
    neighbours and repeats. It serves for a study by any sampler.

    Parameters
    ----------
    study : optuna.Study
        With one objective.

    Returns
    -------
    optuna.trial.FrozenTrial

    Examples
    --------
    >>> import numpy as np
    >>> import optuna
    >>> import probcost as pc
    >>> rng = np.random.default_rng(0)
    >>> def objective(trial):
    ...     return abs(trial.suggest_int("depth", 1, 9) - 4) + rng.normal()
    >>> study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
    >>> study.optimize(objective, n_trials=100)
    >>> pc.tuning.recommend(study).params
    {'depth': 4}
    """
    if len(study.directions) > 1:
        raise ValueError(
            f"recommend needs one objective, but this study has {len(study.directions)}, so no one "
            "trial is best. Choose among study.best_trials."
        )
    trials = finished(study.get_trials(deepcopy=False))
    space = Space.of(trials)
    history = History.read(trials, space, study.directions)
    eligible = np.flatnonzero(history.feasible & history.is_complete)
    if not len(eligible):
        raise ValueError("The study has no complete, feasible trial with a finite value yet.")
    values = history.values[:, 0]
    expected, valued = np.zeros(len(trials)), ~history.failed
    if len(space):
        expected[valued] = _expected(space, space.filled(history.X[valued]), values[valued])
    return deepcopy(trials[min(eligible, key=lambda row: (expected[row], values[row]))])


def _expected(space: Space, X: Array, values: Array) -> Array:
    """Each row's warped value without luck: the model's mean, and a share of what that leaves."""
    model, warped = fit_once(space.is_categorical, X, values)
    settings, which, repeats = np.unique(X, axis=0, return_inverse=True, return_counts=True)
    means = model.predict(settings, variance=False)[0]
    residuals = np.bincount(which, warped.values) / repeats - means
    return (means + residuals * _LASTING / (_LASTING + (1 - _LASTING) / repeats))[which]
