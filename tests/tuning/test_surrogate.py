import numpy as np
import optuna
import pandas as pd
import pytest

import probcost as pc
from probcost.kernels import Matern
from probcost.kernels.log_matern import LogMatern


def random_study(objective, trials, **options):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0), **options)
    study.optimize(objective, n_trials=trials)
    return study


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
    with pytest.raises(ValueError, match="one objective"):
        pc.tuning.surrogate(optuna.create_study(directions=["minimize"] * 2))
