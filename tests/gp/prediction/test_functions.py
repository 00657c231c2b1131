"""Draws that are functions, against the posterior's own moments."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probcost as pc
from probcost.kernels import RBF, Matern, Radial
from probcost.kernels.log_matern import LogMatern
from tests.gp.models import MODELS, fitted
from tests.gp.problems import KERNELS, table


def assert_moments(draws, mean, covariance):
    """To within five standard errors."""
    std, error = np.sqrt(covariance.diagonal()), draws.shape[1] ** -0.5
    assert_allclose((draws.mean(axis=1) - mean) / std, 0, atol=5 * error)
    assert_allclose((np.cov(draws) - covariance) / np.outer(std, std), 0, atol=5 * 2**0.5 * error)


@pytest.mark.parametrize("kernel", [*KERNELS, LogMatern(columns=[1])], ids=repr)
def test_draws_have_the_posterior_moments_of_every_kernel(kernel):
    X, y = table(30)
    X[:, 1] = np.abs(X[:, 1])
    gp = pc.GPRegressor(kernel, optimize=False).fit(X[:22], y[:22])
    X[-1] = [9, 30, 7]  # far away, and with a new label
    draws = gp.sample_functions(3000)(X[20:])
    assert_moments(draws, *gp.predict(X[20:], return_cov=True, latent=True))


@pytest.mark.parametrize("kernel", [RBF, Matern])
def test_the_little_doubt_between_exact_runs_is_kept(kernel):
    x = np.linspace(0, 1, 15)
    gp = pc.GPRegressor(kernel(lengthscale=0.2), pc.Fixed(0), optimize=False).fit(x, np.sin(4 * x))
    new = x[:-1] + 0.03
    assert gp.predict(new, return_std=True)[1].max() < 0.04
    assert_moments(gp.sample_functions(3000)(new), *gp.predict(new, return_cov=True))


@pytest.mark.parametrize("name", MODELS)
def test_draws_have_the_quantiles_of_every_model(name, tmp_path):
    gp, new = fitted(name)
    functions, levels = gp.sample_functions(500), np.array([0.1, 0.5, 0.9])
    draws = functions(new)
    below = (draws[:, None] < gp.predict_quantiles(new, levels, latent=True)[..., None]).mean(-1)
    assert_allclose((below - levels) / np.sqrt(levels * (1 - levels) / 500), 0, atol=4.5)
    assert_allclose(functions(new[::-1][:3]), draws[::-1][:3], rtol=1e-9, atol=1e-9)
    gp.save(tmp_path / "model")
    few = pickle.loads(pickle.dumps(pc.load(tmp_path / "model").sample_functions(3)))
    assert_allclose(few(new), gp.sample_functions(3)(new), rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("name", ["automatic", "poisson"])
def test_draws_at_many_rows_have_the_predictive_distribution(name, monkeypatch):
    gp, new = fitted(name)
    monkeypatch.setattr(pc.gp.prediction.draws, "_DENSE_ROWS", 4)
    monkeypatch.setattr(pc.gp.prediction.query.Query, "sample", None)
    low = gp.predict_quantiles(new, [0.2])
    below = (gp.sample_y(new, 1000) <= low).mean(axis=1)
    assert_allclose(below, gp.predict_cdf(new, low[:, 0]), atol=4.5 * 0.5 / 1000**0.5)


def test_new_labels_keep_their_effects_between_calls():
    gp, new = fitted("automatic")
    functions = gp.sample_functions(5)
    first, second = functions(new.assign(kind="x")), functions(new.assign(kind="y"))
    assert_allclose(functions(new.assign(kind="x")), first)
    assert not np.allclose(first, second)


def test_an_update_leaves_earlier_draws_alone():
    gp = pc.GPRegressor(Matern()).fit([0, 1, 2, 3], [1, 3, 2, 0])
    functions = gp.sample_functions(4)
    before = functions([1.5])
    gp.update([1.5], [9])
    assert_allclose(functions([1.5]), before)


class Triangle(Radial):
    def profile(self, r2):
        return np.maximum(1 - np.sqrt(r2), 0)


def test_a_kernel_without_features_says_so():
    gp = pc.GPRegressor(Triangle(), optimize=False).fit([0, 1, 2, 3], [1, 3, 2, 0])
    with pytest.raises(NotImplementedError, match="Triangle cannot be drawn as a function"):
        gp.sample_functions(2)
