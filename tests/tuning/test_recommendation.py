import numpy as np
import optuna
import pytest

import probcost as pc
from tests.tuning.studies import bowl, random_study, run


@pytest.mark.parametrize(("sign", "direction"), [(1, "minimize"), (-1, "maximize")])
def test_it_beats_the_luckiest_trial(sign, direction):
    regrets = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        study = random_study(
            lambda t, rng=rng: sign * (bowl(t) + rng.normal(0, 0.4)), 80, seed, direction=direction
        )
        picks = pc.tuning.recommend(study), study.best_trial
        regrets.append([bowl(optuna.trial.FixedTrial(pick.params)) for pick in picks])
    gains = np.diff(regrets).ravel()
    assert gains.mean() > 2 * gains.std(ddof=1) / len(gains) ** 0.5


def test_without_noise_it_is_the_best_trial():
    study = run(bowl, 15)
    assert pc.tuning.recommend(study) == study.best_trial


def test_only_a_complete_feasible_trial_is_picked():
    def objective(trial):
        trial.report(x := trial.suggest_float("x", 0, 1), 0)
        trial.set_constraint("floor", 0.5 - x)
        if 0.5 < x < 0.6:
            raise optuna.TrialPruned
        return np.nan if x > 0.9 else x

    study = random_study(objective, 30)
    xs = np.array([trial.params["x"] for trial in study.trials])
    assert pc.tuning.recommend(study).params["x"] == xs[xs >= 0.6].min()


@pytest.mark.parametrize(("high", "trials"), [(1, 3), (9, 1), (9, 5)])
def test_a_study_with_nothing_to_learn_still_has_a_pick(high, trials):
    study = random_study(lambda trial: 0 * trial.suggest_int("x", 1, high), trials)
    assert pc.tuning.recommend(study) in study.trials


def test_studies_without_a_best_trial_are_refused():
    with pytest.raises(ValueError, match="no complete, feasible trial"):
        pc.tuning.recommend(optuna.create_study())
    with pytest.raises(ValueError, match="best_trials"):
        pc.tuning.recommend(optuna.create_study(directions=["minimize"] * 2))
