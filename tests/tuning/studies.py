"""Short ways to run and read a study."""

import numpy as np
import optuna

import probcost as pc


def run(objective, trials, seed=0, direction="minimize", pruner=None, catch=(), **options):
    sampler = pc.tuning.GPSampler(seed=seed, **options)
    study = optuna.create_study(sampler=sampler, direction=direction, pruner=pruner)
    study.optimize(objective, n_trials=trials, catch=catch)
    return study


def random_study(objective, trials, seed=0, **options):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed), **options)
    study.optimize(objective, n_trials=trials)
    return study


def points(study):
    return np.array([list(trial.params.values()) for trial in study.trials])


def count_distinct(trials):
    return len({frozenset(trial.params.items()) for trial in trials})


def bowl(trial):
    x, y = trial.suggest_float("x", -1, 1), trial.suggest_float("y", -1, 1)
    return np.hypot(1, 2 * (x - 0.6)) + np.hypot(1, x + 2 * y + 0.4) - 2  # 0 at (0.6, -0.5)
