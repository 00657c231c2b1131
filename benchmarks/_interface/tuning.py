"""The Optuna sampler, and the model of a study."""

from functools import cache, partial

import optuna
from _studies import hartmann, network
from tuning_speed import SAMPLERS, seconds

import probcost as pc

from .case import Area, seeded

area = Area("Tuning")

TRIALS = 20, 200


@cache
def past(objective, n):
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(objective, n_trials=n)
    return study


def go_on(n, objective):
    earlier = past(objective, n)
    calls = {
        name: partial(seconds, sampler, objective, earlier, 3) for name, sampler in SAMPLERS.items()
    }
    return calls.pop("probcost"), calls


for name, objective in (("numbers", hartmann), ("mixed parameters", network)):
    area.case(f"four trials after n, {name}", TRIALS, 3)(partial(go_on, objective=objective))


@area.case("the first five trials")
def _(n):
    def start(sampler):
        optuna.create_study(sampler=sampler(seed=0)).optimize(network, n_trials=5)

    calls = {name: partial(start, sampler) for name, sampler in SAMPLERS.items()}
    return calls.pop("probcost"), calls


@area.case("surrogate of n trials", TRIALS, 3)
def _(n):
    return partial(pc.tuning.surrogate, past(network, n))


@area.case("recommend from n trials", TRIALS, 3)
def _(n):
    return partial(pc.tuning.recommend, past(network, n))


@area.case("parameter_table of n trials", TRIALS)
def _(n):
    study = past(network, n)
    peers = {"Optuna trials_dataframe": partial(study.trials_dataframe, attrs=("params",))}
    return partial(pc.tuning.parameter_table, study), peers


@area.tables("log_expected_improvement", (100, 1_000_000))
def _(n, form):
    mean, std = seeded().normal(0, 5, n), seeded(1).uniform(0.1, 1, n)
    return partial(pc.tuning.log_expected_improvement, form(mean), form(std), 0.0)
