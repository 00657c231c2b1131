import numpy as np
import optuna
import pandas as pd
import pytest

import probcost as pc
from probcost.kernels import Matern
from probcost.kernels.log_matern import LogMatern
from tests.tuning.studies import random_study


def truth(rate, depth, kind):
    return 500 - 10 * np.log10(rate / 1e-4) ** 2 - (depth - 3) ** 2 + 20 * (kind == "b")


def test_it_recovers_a_noisy_objective_in_the_users_units():
    rng = np.random.default_rng(0)

    def objective(trial):
        trial.suggest_float("rate", 1e-7, 1e-2, log=True)
        trial.suggest_int("depth", 1, 8)
        trial.suggest_categorical("kind", ["a", "b"])
        return truth(**trial.params) + rng.normal(0, 4)

    gp = pc.tuning.surrogate(random_study(objective, 80, direction="maximize"))
    new = pd.DataFrame({"kind": ["a", "b", "b"], "depth": [2, 3, 6], "rate": [1e-6, 1e-4, 1e-3]})
    mean, std = gp.predict(new, return_std=True, latent=True)
    assert isinstance(gp, pc.GPRegressor)
    assert (np.abs(mean - truth(**new)) < 4 * std).all()
    assert std.max() < 4
    assert np.log(gp.noise_ / 16) == pytest.approx(0, abs=4 * (2 / 60) ** 0.5)


def test_branches_odd_choices_and_failures_are_taken():
    def objective(trial):
        trial.suggest_float("fixed", 2, 2)
        if trial.suggest_categorical("cap", [None, 5]) is None:
            return trial.suggest_categorical("size", [1, 2]) + trial.suggest_categorical(
                "on", [True, False]
            )
        x = trial.suggest_float("x", 0, 1)
        return np.inf if x > 0.9 else 1e12 if x < 0.1 else 10 * x

    study = random_study(objective, 50)
    settings = [{"cap": None, "size": 2, "on": True}, {"cap": 5, "x": 0.7}]
    table = pc.tuning.parameter_table(study, settings)
    np.testing.assert_allclose(pc.tuning.surrogate(study).predict(table), [3, 7], atol=0.05)


def test_a_choice_that_was_seldom_tried_is_not_assumed_to_be_harmless():
    study = optuna.create_study()
    for x, kind in [*((x, "often") for x in np.linspace(0, 0.3, 12)), (1.0, "once")]:
        study.enqueue_trial({"x": x, "kind": kind})

    def objective(trial):
        penalty = 0.3 * (trial.suggest_categorical("kind", ["often", "once"]) == "once")
        return np.sin(5 * trial.suggest_float("x", 0, 1)) + penalty

    study.optimize(objective, n_trials=13)
    lower, upper = pc.tuning.surrogate(study).predict_interval([["once", 0.1]])
    assert lower[0] < np.sin(0.5) + 0.3 < upper[0]


def test_pruned_trials_tell_of_the_region_where_all_were_pruned():
    def objective(trial):
        value = np.cos(5 * (x := trial.suggest_float("x", 0, 1))) + 9 * max(x - 0.6, 0)
        trial.report(value + 1, 0)
        if x > 0.6:
            raise optuna.TrialPruned
        return value

    gp = pc.tuning.surrogate(random_study(objective, 30))
    assert gp.predict([[0.9]])[0] == pytest.approx(np.cos(4.5) + 2.7, abs=0.05)


def test_wild_values_are_discounted():
    def objective(trial):
        value = (trial.suggest_float("x", 0, 1) - 0.4) ** 2
        return -5 if trial.number % 6 == 0 else -value

    gp = pc.tuning.surrogate(random_study(objective, 50, direction="maximize"))
    np.testing.assert_allclose(gp.predict([[0.2], [0.4]], latent=True), [-0.04, 0], atol=0.02)


def test_sensitivity_tells_which_parameters_matter_to_each_objective():
    def objective(trial):
        rate = np.log(trial.suggest_float("rate", 1e-6, 1, log=True))
        trial.suggest_int("idle", 1, 9)
        return rate**2, float(trial.suggest_categorical("kind", ["a", None]) is None)

    study = random_study(objective, 40, directions=["minimize", "maximize"])
    for position, shares in enumerate([[1, 0, 0], [0, 0, 1]]):
        found = pc.tuning.surrogate(study, position).sensitivity()
        assert found.names == ["rate", "idle", "kind"]
        np.testing.assert_allclose(found.total, shares, atol=0.05)


def test_few_trials_of_many_parameters_give_no_advice_that_cannot_be_taken(recwarn):
    study = random_study(lambda t: sum(t.suggest_float(f"x{i}", 0, 1) for i in range(15)), 12)
    assert pc.tuning.surrogate(study).n_features_in_ == 15
    assert not recwarn.list


def test_the_table_is_indexed_by_trial_number():
    study = random_study(lambda t: t.suggest_float("x", 0, 1) * (np.nan if t.number == 1 else 1), 3)
    table = pc.tuning.parameter_table(study)
    assert table["x"].to_dict() == {i: study.trials[i].params["x"] for i in (0, 2)}
    with pytest.raises(ValueError, match=r"no parameters \['z'\]"):
        pc.tuning.parameter_table(study, [{"z": 1}])


def test_the_log_kernel_is_a_matern_of_logs():
    X = np.random.default_rng(0).lognormal(size=(12, 2))
    y, options = np.sin(X).sum(axis=1), {"lengthscale": [1.0, 2.0], "variance": 3.0}
    ours = pc.GPRegressor(LogMatern(**options), noise=0.1, optimize=False).fit(X, y)
    plain = pc.GPRegressor(Matern(**options), noise=0.1, optimize=False).fit(np.log(X), y)
    gradients = [gp.log_marginal_likelihood(eval_gradient=True)[1] for gp in (ours, plain)]
    np.testing.assert_allclose(*gradients)
    np.testing.assert_allclose(
        ours.predict_gradient(2 * X), plain.predict_gradient(np.log(2 * X)) / (2 * X)
    )
    with pytest.raises(ValueError, match="must be positive"):
        ours.predict([[-3.0, 1.0]])


def test_studies_without_one_usable_objective_are_refused():
    with pytest.raises(ValueError, match="no complete trial"):
        pc.tuning.surrogate(optuna.create_study())
    with pytest.raises(ValueError, match="finite value"):
        pc.tuning.surrogate(random_study(lambda t: t.suggest_int("x", 1, 3) * np.inf, 2))
    with pytest.raises(ValueError, match="Say which"):
        pc.tuning.surrogate(
            random_study(lambda t: [t.suggest_float("x", 0, 1)] * 2, 3, directions=["minimize"] * 2)
        )
