"""The sampler's parts, against finite differences and closed forms."""

import numpy as np
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution
from scipy.special import eval_legendre

from probcost.tuning.acquisition import Modeller
from probcost.tuning.ascent import ascend
from probcost.tuning.history import History
from probcost.tuning.learner import Learner, Prior
from probcost.tuning.polynomials import Polynomials
from probcost.tuning.space import Space

UNIT = FloatDistribution(0, 1)
SPACE = Space({"a": UNIT, "kind": CategoricalDistribution("xyz"), "b": UNIT})


def draw(rows, seed):
    return SPACE.from_uniform(np.random.default_rng(seed).random((rows, 3)))


def differences(function, x, columns, h=1e-5):
    steps = h * np.eye(x.shape[-1])[columns]
    return np.transpose([(function(x + step) - function(x - step)) / (2 * h) for step in steps])


@pytest.mark.parametrize("objectives", [1, 3])
def test_the_acquisitions_gradient_matches_differences(objectives):
    X = draw(25, 0)
    values = np.sin(7 * X[:, 0]) + X[:, 1] * X[:, 2] + np.random.default_rng(1).normal(0, 0.1, 25)
    values[X[:, 0] > 0.8] = np.nan
    table = np.column_stack([values, np.exp(-3 * values), np.cos(23 * X[:, 0])])[:, :objectives]
    history = History(X, table, ~np.isnan(values), {"c": np.cos(19 * X[:, 2])}, draw(2, 2))
    acquisition, at = Modeller(SPACE).acquisition(history, std_scale=0.5), draw(6, 3)
    value, gradient = acquisition.with_gradient(at)
    assert len(acquisition.terms) == 3
    np.testing.assert_allclose(value, acquisition(at))
    np.testing.assert_allclose(gradient[:, [0, 2]], differences(acquisition, at, [0, 2]), rtol=1e-3)


@pytest.mark.parametrize("rows", [15, 230])
def test_the_hyperparameters_gradient_matches_differences(rows):
    X, prior = draw(rows, 0), Prior.smooth(SPACE.is_categorical)
    objective = Learner(prior, prior.hyperprior.mean).objective(X, np.sin(5 * X).sum(axis=1))
    theta = prior.hyperprior.mean + np.random.default_rng(1).normal(
        0, 0.5, len(prior.hyperprior.mean)
    )
    expected = differences(lambda t: prior.log_posterior(objective, t).value, theta, slice(None))
    np.testing.assert_allclose(prior.log_posterior(objective, theta).gradient, expected, atol=1e-3)


def test_main_effects_are_sums_of_legendre_polynomials():
    X, variance = draw(5, 0)[:, [0, 2]], np.array([0.5, 2.0])
    kernel = Polynomials(variance=variance, detail=0.1, bowl=3.0).replacing(positions=np.arange(2))
    basis = [(2 * k + 1) ** 0.5 * eval_legendre(k, 2 * X - 1) for k in (1, 2, 3, 4)]
    expected = sum(w * (b * variance) @ b.T for w, b in zip([1, 1, 0.1, 0.1], basis, strict=True))
    expected += 3 * np.outer(basis[1].sum(axis=1), basis[1].sum(axis=1))
    np.testing.assert_allclose(kernel.matrix(X, X), expected)
    np.testing.assert_allclose(kernel.diagonal(X), expected.diagonal())


def test_the_ascent_finds_a_maximum_on_a_bound():
    def function(X):
        gaps = X - [1.5, 0.3, 0.6]
        return -(gaps**2) @ [10, 300, 30], -2 * gaps * [10, 300, 30]

    starts = np.random.default_rng(0).random((4, 3))
    peaks = ascend(function, starts, (np.zeros((4, 3)), np.ones((4, 3))), np.full(4, 0.1))
    assert function(peaks)[0].max() == pytest.approx(-2.5, abs=1e-2)
