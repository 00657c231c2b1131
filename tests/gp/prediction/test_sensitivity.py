"""Sobol indices, against those of functions for which they are known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import probcost as pc
from probcost.gp.prediction import sensitivity
from probcost.kernels import Matern
from tests.gp.models import MODELS, fitted


@pytest.fixture(autouse=True)
def _fewer_replicates(monkeypatch):
    monkeypatch.setattr(sensitivity, "_MOST_REPLICATES", 2)


@pytest.fixture(scope="module")
def mixed():
    """For x in (-1, 1) and a sign s, x (1 + s) + s has the variances 1/3, 1 and, jointly, 1/3."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": np.linspace(-1, 1, 60), "sign": ["up", "down"] * 30})
    X["idle"], s = rng.uniform(size=60), np.where(X.sign == "up", 1, -1)
    return pc.GPRegressor().fit(X, 100 * (X.x * (1 + s) + s)), X


def test_labels_and_interactions_get_their_shares(mixed):
    found = mixed[0].sensitivity()
    assert found.names == ["x", "sign", "idle"]
    assert_allclose([found.main, found.total], [[0.2, 0.6, 0], [0.4, 0.8, 0]], atol=0.02)
    assert f"sign ({found.total[1]:.1%})" in mixed[0].summary()


def test_inputs_may_be_rows_distributions_or_values(mixed):
    gp, X = mixed
    assert_allclose(gp.sensitivity(X[X.sign == "up"]).total, [1, 0, 0], atol=0.02)
    assert_allclose(gp.sensitivity({"x": 0.5}).total, [0, 1, 0], atol=0.02)
    narrow = gp.sensitivity([stats.norm(0, 0.25), ["up", "down"], stats.uniform()])
    assert_allclose(narrow.main, [1 / 18, 16 / 18, 0], atol=0.02)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([stats.norm()], "one distribution for each of 3 columns"),
        ({"sign": ["sideways"]}, "no label of column 'sign'"),
        ({"x": stats.norm(0, -1)}, "valid, scalar parameters"),
        ({"z": stats.norm()}, "no column 'z'"),
    ],
)
def test_bad_inputs_are_refused(mixed, inputs, message):
    with pytest.raises(ValueError, match=message):
        mixed[0].sensitivity(inputs)


def test_shares_are_those_of_y_and_not_of_its_transform():
    X = np.random.default_rng(0).normal(0, 0.6, (50, 2))
    gp = pc.GPRegressor(Matern(), transform="log").fit(X, np.exp(X.sum(axis=1)))
    relative = 1 / np.tanh(1) - 1  # the variance of e^x over its squared mean, for x in (-1, 1)
    main = relative / ((1 + relative) ** 2 - 1)
    found = gp.sensitivity(stats.uniform(-1, 2))
    assert_allclose([found.main, found.total], [[main] * 2, [1 - main] * 2], atol=0.015)


def test_the_doubt_is_that_of_a_bayesian_linear_model():
    rng = np.random.default_rng(0)
    X, kernel = rng.normal(size=(12, 2)), pc.kernels.Linear(variance=1.0, center=0.0)
    y = X @ [1, 0.5] + rng.normal(size=12)
    gp = pc.GPRegressor(kernel, noise=1.0, mean=0.0, optimize=False).fit(X, y)
    covariance = np.linalg.inv(X.T @ X + np.eye(2))
    squares = rng.multivariate_normal(covariance @ X.T @ y, covariance, 10**5) ** 2
    shares, found = squares / squares.sum(axis=1, keepdims=True), gp.sensitivity(stats.norm())
    assert_allclose(found.main, shares.mean(axis=0), atol=4 * shares.std(axis=0)[0] / 128**0.5)
    assert_allclose(found.total_std, shares.std(axis=0), rtol=0.3)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "state_space"])
def test_every_model_has_indices_near_the_truth(name):
    found = fitted(name)[0].sensitivity()
    if name == "automatic":  # the date has no effect
        assert found.total[2] < 0.1 < found.total[:2].min()
    elif name != "poisson":  # whose rate is not additive
        assert (np.abs(found.main - [0.736, 0.264]) < 0.03 + 3 * found.main_std).all()
    assert (found.main <= found.total).all()
    assert (found.total_std > 0).all()


def test_intervals_from_few_runs_allow_for_an_interaction_that_passed_for_noise():
    truth, covered = np.array([[0.314, 0.442, 0], [0.558, 0.442, 0.244]]), []
    for seed in range(3):
        X = np.pi * (2 * stats.qmc.LatinHypercube(3, seed=seed).random(40) - 1)
        y = np.sin(X[:, 0]) * (1 + 0.1 * X[:, 2] ** 4) + 7 * np.sin(X[:, 1]) ** 2
        found = pc.GPRegressor().fit(X, y).sensitivity(stats.uniform(-np.pi, 2 * np.pi))
        stds = np.array([found.main_std, found.total_std])
        covered.append(np.abs([found.main, found.total] - truth) < 1.96 * stds)
    assert np.mean(covered) > 0.85
