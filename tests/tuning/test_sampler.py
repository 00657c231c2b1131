import pickle

import numpy as np
import optuna
import pytest

import probcost as pc
from tests.tuning.studies import bowl, count_distinct, points, run

SEEDS = range(3)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_smooth_minimum_is_found_precisely(seed):
    assert run(bowl, 25, seed).best_value < 1e-3  # 25 random points get there once in 40 studies


def test_a_seed_decides_the_study_and_global_state_is_untouched():
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    first, again, other = (points(run(bowl, 9, seed)) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert (first[:5] != other[:5]).all()
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


@pytest.mark.parametrize(("scale", "offset"), [(1e-250, 0), (1e250, 0), (3, 1e4), (-0.7, 5)])
def test_scale_offset_and_direction_change_nothing(scale, offset):
    direction = "minimize" if scale > 0 else "maximize"
    study = run(lambda trial: scale * bowl(trial) + offset, 14, direction=direction)
    np.testing.assert_array_equal(points(study), points(run(bowl, 14)))


def test_values_that_span_many_decades_are_warped():
    study = run(lambda trial: np.expm1(8 * bowl(trial)), 30)
    assert study.best_value < 0.1


def test_a_flat_objective_is_explored_evenly():
    x = np.sort(points(run(lambda trial: 0 * trial.suggest_float("x", 0, 1) + 7, 17))[:, 0])
    assert 0 < np.diff(x).min() <= np.diff(x, prepend=0, append=1).max() < 0.19


@pytest.mark.parametrize(("direction", "bound"), [("minimize", 3e-9), ("maximize", 0.7)])
def test_a_bound_on_a_log_scale_is_reached_exactly_and_once(direction, bound):
    study = run(lambda t: np.log(t.suggest_float("x", 3e-9, 0.7, log=True)), 12, 0, direction)
    assert study.best_params["x"] == bound
    assert ((points(study) >= 3e-9) & (points(study) <= 0.7)).all()
    assert count_distinct(study.trials) == 12


def test_every_kind_of_parameter_is_tuned_together():
    def objective(trial):
        penalty = {None: 1, "a": 0, 2: 2}[trial.suggest_categorical("kind", [None, "a", 2])]
        size = np.log(trial.suggest_int("size", 1, 1000, log=True) / 4)
        share = trial.suggest_float("share", 0, 1, step=0.1) - 0.8
        return penalty + size**2 + 9 * share**2 + abs(trial.suggest_int("n", -9, 9, step=3) - 6) / 9

    best = run(objective, 35).best_params
    assert best == {"kind": "a", "size": 4, "share": pytest.approx(0.8), "n": 6}


def test_a_few_parameters_that_matter_are_found_among_many():
    def objective(trial):
        x = [trial.suggest_float(f"x{i}", 0, 1) for i in range(20)]
        return np.hypot(0.3, x[3] - 0.2) + np.hypot(0.3, x[11] - 0.85) - 0.6

    assert run(objective, 40).best_value < 1e-3


@pytest.mark.parametrize("seed", SEEDS)
def test_no_point_of_a_grid_is_repeated(seed):
    def objective(trial):
        return (trial.suggest_int("a", 0, 4) - 1) ** 2 + (trial.suggest_int("b", 0, 4) - 3) ** 2

    study = run(objective, 27, seed)
    assert count_distinct(study.trials[:25]) == 25
    assert study.best_value == 0


@pytest.mark.parametrize("seed", SEEDS)
def test_no_point_of_a_tree_is_repeated(seed):
    def objective(trial):
        if trial.suggest_categorical("model", ["tree", "line"]) == "line":
            return trial.suggest_int("degree", 1, 3)
        depth = trial.suggest_int("depth", 1, 2)
        return sum(trial.suggest_int(f"width{i}", 1, 3) for i in range(depth)) / 4

    assert count_distinct(run(objective, 3 + 3 + 9, seed).trials) == 15


@pytest.mark.parametrize("seed", SEEDS)
def test_parameters_of_a_branch_are_tuned(seed):
    def objective(trial):
        if trial.suggest_categorical("model", ["other", "bowl"]) == "bowl":
            return bowl(trial)
        return 1 + trial.suggest_float("z", 0, 1)

    assert run(objective, 35, seed).best_value < 1e-3


def test_a_range_may_depend_on_another_parameter():
    def objective(trial):
        top = trial.suggest_float("top", 1, 10)
        return (top - 8) ** 2 + (trial.suggest_float("part", 0, top) - 6) ** 2

    assert run(objective, 22).best_value < 1e-2


def test_an_enqueued_parameter_is_complemented():
    study = run(bowl, 0)
    for _ in range(14):
        study.enqueue_trial({"x": 0.4})
    study.optimize(bowl, n_trials=14)
    assert study.best_params == {"x": 0.4, "y": pytest.approx(-0.4, abs=0.01)}


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_a_parameter_that_a_wrapper_holds_still_is_complemented():
    sampler = optuna.samplers.PartialFixedSampler({"x": 0.4}, pc.tuning.GPSampler())
    study = optuna.create_study(sampler=sampler)
    study.optimize(bowl, n_trials=14)
    assert study.best_params == {"x": 0.4, "y": pytest.approx(-0.4, abs=0.01)}


def test_noise_is_averaged_rather_than_chased():
    rng = np.random.default_rng(0)
    study = run(lambda trial: bowl(trial) + rng.normal(0, 0.1), 45)
    late = [bowl(optuna.trial.FixedTrial(trial.params)) for trial in study.trials[-15:]]
    assert np.median(late) < 0.1  # one standard deviation of the noise


@pytest.mark.parametrize(
    "options", [{"seed": -1}, {"n_startup_trials": 2.5}, {"constraints_func": 1}]
)
def test_bad_settings_are_named(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        pc.tuning.GPSampler(**options)
