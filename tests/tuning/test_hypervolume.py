"""Studies of several objectives."""

import numpy as np
import optuna
import pytest
from optuna._hypervolume import compute_hypervolume
from scipy.spatial.distance import pdist

import probcost as pc
from probcost.tuning.hypervolume import Sides, is_on_front, open_boxes
from probcost.tuning.learner import Warped
from tests.tuning.studies import count_distinct, points


def run(objective, trials, directions=("minimize", "minimize"), seed=0):
    study = optuna.create_study(directions=directions, sampler=pc.tuning.GPSampler(seed))
    study.optimize(objective, n_trials=trials)
    return study


def arc(trial):
    """Its front is (x, 1 - x^2), at y = 0.3; up to (1, 1) that dominates an area of 1/3."""
    x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", -1, 1)
    return np.array([x, 1 - x**2 + (y - 0.3) ** 2])


@pytest.mark.parametrize("count", [2, 3, 4])
def test_the_expected_gain_matches_monte_carlo(count):
    rng = np.random.default_rng(count)
    values, reference = rng.integers(1, 9, (15, count)) / 10, np.ones(count)  # with ties
    front, mean, std = values[is_on_front(values)], np.full(count, 0.3), 0.25
    straight = Warped(np.array([0.0, 1.0]), np.zeros(2))
    sides = map(Sides.of, *(ends.T for ends in open_boxes(front, reference)), [straight] * count)
    gain = np.prod([each.expected(mean[:1], np.array([std]))[0] for each in sides], axis=0).sum()
    draws = np.minimum(rng.normal(mean, std, (400, count)), 1)
    volumes = [compute_hypervolume(np.vstack([values, draw]), reference) for draw in draws]
    expected = np.mean(volumes) - compute_hypervolume(values, reference)
    assert gain == pytest.approx(expected, abs=4 * np.std(volumes) / len(draws) ** 0.5)


@pytest.mark.parametrize("seed", range(2))
def test_a_concave_front_is_covered(seed):
    values = np.array([t.values for t in run(lambda t: list(arc(t)), 30, seed=seed).trials])
    # Twenty points at best cover 0.31, and thirty random ones about 0.23.
    assert compute_hypervolume(values[values[:, 1] < 1], np.ones(2)) > 0.29


def test_scales_and_directions_change_nothing():
    other = run(lambda t: list(arc(t) * [-1e9, 1e-9]), 12, ["maximize", "minimize"])
    np.testing.assert_allclose(points(other), points(run(lambda t: list(arc(t)), 12)), atol=1e-6)


def test_constraints_branches_and_failures_are_taken_together():
    def objective(trial):
        if trial.suggest_categorical("kind", ["arc", "poor"]) == "poor":
            return 1, 1 + trial.suggest_int("n", 1, 30)
        values = arc(trial)
        trial.set_constraint("half", values[0] - 0.5)
        return values[0], np.nan if trial.params["y"] < -0.5 else values[1]

    study = run(objective, 40)
    x, second = np.array([trial.values for trial in study.best_trials]).T
    assert count_distinct(study.trials) == 40
    assert 0.45 < x.max() <= 0.5
    assert np.count_nonzero(second < 1 - x**2 + 0.01) >= 8


def test_running_trials_spread_along_the_front():
    study = run(lambda t: list(arc(t)), 12)
    assert pdist([arc(study.ask()) for _ in range(4)]).min() > 0.01


def test_many_objectives_and_a_constant_one_are_taken():
    def objective(trial):
        x = np.array([trial.suggest_float(f"x{i}", 0, 1) for i in range(4)])
        return [*x, -x.sum(), -(x**2).sum(), 7]

    assert count_distinct(run(objective, 22, ["minimize"] * 7).trials) == 22
