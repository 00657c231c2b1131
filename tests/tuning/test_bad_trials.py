"""Trials that fail, break constraints or are pruned."""

import numpy as np
import optuna
import pytest

import probcost as pc
from probcost.tuning.history import History
from probcost.tuning.space import Space
from tests.tuning.studies import bowl, count_distinct, points, run


def crash():
    raise MemoryError


def give_up():
    raise optuna.TrialPruned


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("fail", [lambda: np.nan, lambda: np.inf, lambda: 1e300, crash, give_up])
def test_a_failing_region_is_approached_but_avoided(fail, seed):
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        return -x if x <= 0.6 else fail()

    study = run(objective, 30, seed, catch=MemoryError)
    assert count_distinct(study.trials) == 30
    assert (points(study)[10:] > 0.6).sum() <= 10
    assert study.best_value <= -0.57


def test_failures_at_random_do_not_hide_the_minimum():
    rng = np.random.default_rng(0)
    study = run(lambda trial: bowl(trial) + (np.nan if rng.random() < 0.25 else 0), 40)
    assert study.best_value < 1e-2


def test_wild_values_at_random_do_not_hide_the_minimum():
    rng = np.random.default_rng(0)

    def objective(trial):
        value = bowl(trial)
        return 9.0 if rng.random() < 0.2 else value

    assert np.median([run(objective, 35, seed).best_value for seed in range(3)]) < 1e-3


def test_a_study_that_only_fails_keeps_looking():
    assert count_distinct(run(lambda trial: bowl(trial) * np.nan, 12).trials) == 12


def test_a_value_of_minus_infinity_is_survived():
    study = run(lambda trial: -np.inf if (value := bowl(trial)) < 0.3 else value, 15)
    assert study.best_value == -np.inf
    assert count_distinct(study.trials) == 15


def outside_disc(params):
    """Positive but for a disc of radius 0.2, which covers 3% of the box."""
    return (params["x"] + 0.5) ** 2 + (params["y"] - 0.6) ** 2 - 0.04


def plane(trial):
    return 3 * trial.suggest_float("x", -1, 1) + 4 * trial.suggest_float("y", -1, 1)


@pytest.mark.parametrize(("seed", "scale"), [(0, 1), (1, 1e-9), (2, 1e9)])
def test_a_small_feasible_region_is_found_and_its_edge_reached(seed, scale):
    study = run(plane, 30, seed, constraints_func=lambda t: [-1, scale * outside_disc(t.params)])
    assert outside_disc(study.best_params) <= 0
    assert study.best_value == pytest.approx(0.9 - 5 * 0.2, abs=0.02)


def test_constraints_set_in_the_objective_are_used():
    def objective(trial):
        value = plane(trial)
        trial.set_constraint("disc", outside_disc(trial.params))
        return value

    assert run(objective, 30).best_value == pytest.approx(-0.1, abs=0.02)


def test_a_constraint_of_nan_is_refused():
    with pytest.raises(ValueError, match="constraints_func gave NaN for trial 0"):
        run(plane, 1, constraints_func=lambda trial: [np.nan])


@pytest.mark.parametrize("sign", [1, -1])
def test_pruned_trials_guide_the_search(sign):
    def objective(trial):
        final = bowl(trial)
        for step in range(4):
            trial.report(sign * final * (1 + step) / 4, step)  # early reports flatter every trial
            if trial.should_prune():
                raise optuna.TrialPruned
        return sign * final

    pruner = optuna.pruners.MedianPruner(n_startup_trials=2)
    study = run(objective, 35, 0, "minimize" if sign > 0 else "maximize", pruner)
    assert len(study.get_trials(states=[optuna.trial.TrialState.PRUNED])) >= 3
    assert sign * study.best_value < 1e-2


def test_a_pruned_trial_keeps_its_distance_from_the_nearest_finisher():
    distributions = {"x": optuna.distributions.FloatDistribution(0, 1)}

    def trial(reports, value=None):
        state = optuna.trial.TrialState["PRUNED" if value is None else "COMPLETE"]
        return optuna.create_trial(
            state=state,
            value=value,
            params={"x": 0.5},
            distributions=distributions,
            intermediate_values=reports,
        )

    finishers = [trial({0: 10}, 1), trial({0: 20}, 5)]
    pruned = [trial({0: 22}), trial({0: 3}), trial({7: 2}), trial({0: np.nan})]
    history = History.read(
        finishers + pruned, Space(distributions), [optuna.study.StudyDirection.MINIMIZE]
    )
    np.testing.assert_array_equal(history.values[:, 0], [1, 5, 7, 1, 5, np.nan])


@pytest.mark.parametrize("unused", [{"degree": None}, {"rate": 0}, {"loss": "none"}, {"other": 1}])
def test_an_enqueued_value_that_is_never_asked_for_may_be_anything(unused):
    def objective(trial):
        if trial.suggest_categorical("kind", ["plain", "rich"]) == "rich":
            trial.suggest_int("degree", 2, 5)
            trial.suggest_float("rate", 0.1, 1, log=True)
            trial.suggest_categorical("loss", ["l1", "l2"])
        return trial.suggest_float("x", 0, 1)

    study = optuna.create_study(sampler=pc.tuning.GPSampler())
    for setting in ({"kind": "rich"}, {"kind": "plain", **unused}):
        study.enqueue_trial(setting)
    study.optimize(objective, 2)
    assert study.trials[-1].params.keys() == {"kind", "x"}
