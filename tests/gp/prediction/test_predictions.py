"""Predictions at given hyperparameters, against values from mpmath and dense textbook algebra."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import probcost as pc
from probcost.kernels import Matern
from tests.gp import problems
from tests.gp.problems import (
    FIVE_X,
    FIVE_Y,
    GRID,
    KERNELS,
    central_differences,
    sine,
    table,
)

MEANS = ["constant", "linear", 0.5, lambda X: np.cos(X[:, 0])]


@pytest.fixture(params=["exact", "neighbors", "inducing"])
def untuned(request):
    """Models with an RBF kernel, on each solver that takes one."""
    return partial(problems.untuned, solver=request.param)


def latent(gp, X):
    mean, std = gp.predict(X, return_std=True, latent=True)
    return mean, std**2


@pytest.mark.parametrize(("offset", "c"), [(0, 1), (1.7e9, 1), (0, 1e-4), (0, 1e-6), (0, 1e40)])
def test_known_values_in_any_units(untuned, offset, c):
    gp = untuned(variance=c**2, noise=0.25 * c**2).fit(FIVE_X + offset, c * FIVE_Y)
    mean, variance = latent(gp, np.array([1.5, 6]) + offset)
    assert_allclose(mean / c, [2.420690621152, 0.1664451076233], rtol=1e-9)
    assert_allclose(variance / c**2, [0.1592877026582, 0.9819262467668], rtol=1e-9)
    assert_allclose(gp.log_marginal_likelihood() + 5 * np.log(c), -10.76800581321, rtol=1e-9)
    assert gp.jitter_ == 0


def test_known_noise_is_in_the_units_of_y(untuned):
    gp = untuned(variance=1840000, noise=pc.Fixed(0), mean=1100)
    gp.fit(FIVE_X, 1000 * FIVE_Y, y_var=[100, 100, 40000, 100, 100])
    mean, variance = latent(gp, [1, 2])
    assert_allclose(mean, [2999.915401806, 1930.216770148], rtol=1e-8)
    assert_allclose(variance, [99.98100330098, 36651.76095275], rtol=1e-8)
    assert_allclose(gp.log_marginal_likelihood_value_, -43.99441175638, rtol=1e-9)
    # Five test rows do not inherit the five training variances.
    assert_allclose(gp.predict(FIVE_X, return_std=True)[1] ** 2, latent(gp, FIVE_X)[1])


def test_std_is_that_of_a_new_observation(untuned):
    gp = untuned().fit(FIVE_X, FIVE_Y)
    mean, std = gp.predict([1.5], return_std=True)
    assert_allclose(std, 0.639755971178, rtol=1e-9)
    assert_allclose(gp.predict([1.5], return_cov=True)[1], std[:, None] ** 2)
    assert_allclose(gp.predict([1.5], return_std=True, y_var=2)[1] ** 2, std**2 + 2)
    assert_allclose(gp.log_predictive_density([1.5], [2]), -0.6884756775799, rtol=1e-9)
    assert_allclose(gp.predict_interval([1.5], 0.9), stats.norm(mean, std).interval(0.9))


@pytest.mark.parametrize("v", [1e5, 1e6, 1e8])
def test_nearly_noise_free_data_report_their_jitter(untuned, v):
    x = np.linspace(0, 1, 20)
    gp = untuned(v, 0.5, noise=1e-10).fit(x, v**0.5 * np.sin(3 * x))
    covariance = gp.predict(GRID, return_cov=True, latent=True)[1]
    for variance in (latent(gp, GRID)[1], covariance.diagonal(), gp.posterior(GRID).std ** 2):
        assert 0 <= variance.min() <= variance.max() <= 1e-8 * v
    expected = np.array([6816.387599827, 9974.949866786]) * (v / 1e8) ** 0.5
    assert_allclose(gp.predict([0.25, 0.5]), expected, rtol=1e-5)
    assert_allclose(gp.sample_y(GRID, 3, latent=True).T / v**0.5, [np.sin(3 * GRID)] * 3, atol=1e-4)
    assert 0 < gp.jitter_ < 1e-10 * v
    assert "Jitter" in gp.summary()


def test_repeated_inputs(untuned):
    x = [0, 1, 1, 2]
    mean, variance = latent(untuned(noise=0).fit(x, [0, 1, 1, 0]), [0.5, 1])
    assert_allclose([mean, variance], [[0.6751068544708, 1], [0.01789237359506, 0]], atol=1e-9)
    gp = untuned(noise=0.01).fit(x, [0, 0.9, 1.1, 0])
    expected = [[0.6707914084299, 0.9862108500296], [0.02280128203855, 0.004931054250148]]
    assert_allclose(latent(gp, [0.5, 1]), expected, rtol=1e-9)
    assert_allclose(gp.log_marginal_likelihood_value_, -3.59232694443, rtol=1e-9)
    assert pc.GPRegressor().fit(x, [0, 0.9, 1.1, 0]).predict([1], return_std=True)[1] > 0.01


def test_contradictions_without_noise_are_flagged(untuned):
    with pytest.raises(ValueError, match="Rows 1 and 2 have the same inputs"):
        pc.GPRegressor(noise=pc.Fixed(0)).fit([0, 1, 1, 2], [0, 0.9, 1.1, 0])
    gp = untuned(noise=0).fit([0, 1, 2], [0, 0.9, 0])
    with pytest.raises(ValueError, match="Rows 1 and 3"):
        gp.update([1], [1.1])
    with pytest.warns(pc.AccuracyWarning, match="cannot pass through"):
        gp.update([1 + 1e-9], [1.1])
    assert not gp.converged_


@pytest.mark.parametrize("mean", ["constant", "linear"])
@pytest.mark.parametrize("rows", [30, 450])
def test_estimated_means_match_universal_kriging(mean, rows):
    (X, y), new = table(rows), table(6, seed=1)[0] * 2
    gp = pc.GPRegressor(Matern(lengthscale=2, variance=1), 0.1, mean, optimize=False).fit(X, y)
    k = gp.kernel_
    H, h = (
        np.column_stack([np.ones(len(A)), A])[:, : 1 if mean == "constant" else 4] for A in (X, new)
    )
    C = k(X) + 0.1 * np.eye(rows)
    system = np.block([[C, H], [H.T, np.zeros((H.shape[1],) * 2)]])
    right = np.vstack([k(X, new), h.T])
    solution = np.linalg.solve(system, right)
    beta = np.linalg.solve(system, np.append(y, np.zeros(H.shape[1])))[rows:]

    covariance = k(new) - right.T @ solution
    posterior = gp.posterior(new)
    assert_allclose(posterior.mean, y @ solution[:rows], rtol=1e-9)
    assert_allclose(posterior.cov, covariance, atol=1e-10)
    assert_allclose(latent(gp, new)[1], covariance.diagonal(), rtol=1e-9)
    assert_allclose(np.atleast_1d(gp.mean_), beta, rtol=1e-9)
    assert_allclose(gp.log_marginal_likelihood(), stats.multivariate_normal(H @ beta, C).logpdf(y))


@pytest.mark.parametrize("c", [1, 1000])
def test_known_gradients(untuned, c):
    gp = untuned(variance=c**2, noise=0.25 * c**2).fit(FIVE_X, c * FIVE_Y)
    expected = [[[-1.018376846887 * c]], [[-0.001468872922433 * c**2]]]
    assert_allclose(gp.predict_gradient([1.5]), expected, rtol=1e-7)


@pytest.mark.parametrize(("kernel", "mean"), [*zip(KERNELS, MEANS * 5, strict=False)])
def test_prediction_gradients_match_finite_differences(kernel, mean):
    gp = pc.GPRegressor(kernel, mean=mean, optimize=False).fit(*table(25))
    new = table(4, seed=1)[0]

    def moments(numeric):
        return np.array(latent(gp, np.column_stack([numeric, new[:, 2]])))

    expected = central_differences(moments, new[:, :2])
    assert_allclose(np.array(gp.predict_gradient(new))[..., :2], expected, rtol=1e-5, atol=1e-7)


def test_known_leave_one_out(untuned):
    mean, std = untuned().fit(FIVE_X, FIVE_Y).loo()
    means = [1.297593786756, 1.630047202261, 0.7913624674372, 0.7939234096801, -0.8325598375446]
    variances = np.array([0.9278901859536, 0.6988940274156, 0.6814638651968])[[0, 1, 2, 1, 0]]
    assert_allclose([mean, std**2], [means, variances], rtol=1e-9)


@pytest.mark.parametrize("mean", MEANS)
def test_leave_one_out_and_update_equal_refitting(untuned, mean):
    X, y = table(12)
    y_var = np.linspace(0, 0.3, 12)

    def fit(rows):
        return untuned(mean=mean).fit(X[rows], y[rows], y_var[rows])

    whole = fit(slice(None))
    for i in (0, 7):
        refit = fit(np.arange(12) != i).predict(X[[i]], return_std=True, y_var=y_var[i])
        assert_allclose(np.array(whole.loo())[:, [i]], refit, rtol=1e-9)
    grown = fit(slice(8)).update(X[8:9], y[8:9], y_var[8:9]).update(X[9:], y[9:], y_var[9:])
    assert_allclose(latent(grown, X + 0.3), latent(whole, X + 0.3), rtol=1e-9)
    assert_allclose(grown.loo(), whole.loo(), rtol=1e-9)
    assert_allclose(grown.log_marginal_likelihood(), whole.log_marginal_likelihood(), rtol=1e-9)
    assert_allclose(*(gp.log_marginal_likelihood(gp.theta_ + 1) for gp in (grown, whole)))


@pytest.mark.parametrize("is_latent", [False, True])
def test_draws_have_the_predicted_moments(untuned, is_latent):
    gp, new, n = untuned(mean="constant").fit(FIVE_X, FIVE_Y), [1.5, 1.5, 2, 9], 20000
    mean, cov = gp.predict(new, return_cov=True, latent=is_latent)
    draws = gp.sample_y(new, n, latent=is_latent)
    variance = cov.diagonal()
    assert (np.abs(draws.mean(axis=1) - mean) < 4 * np.sqrt(variance / n)).all()
    assert (
        np.abs(np.cov(draws) - cov) < 4 * np.sqrt((np.outer(variance, variance) + cov**2) / n)
    ).all()
    assert_allclose(gp.sample_y(new, 2, random_state=1), gp.sample_y(new, 2, random_state=1))


def test_prediction_needs_little_memory_and_treats_rows_alone(untuned):
    gp = untuned(1, 0.25, 0.01).fit(*sine(400))
    new = np.linspace(0, 1, 2000 if gp.solver_ == "neighbors" else 20000)  # it solves for each
    tracemalloc.start()
    together = np.array(gp.predict(new, return_std=True))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 32e6  # half of one full cross-covariance
    alone = np.hstack([gp.predict([x], return_std=True) for x in new[::997]])
    assert_allclose(together[:, ::997], alone, rtol=0, atol=1e-12)
    assert_allclose(
        np.array(gp.predict([1e12, 0.0], return_std=True))[:, 1], alone[:, 0], atol=1e-12
    )
