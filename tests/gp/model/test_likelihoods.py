"""Regression with outliers and with counts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from sklearn.linear_model import PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import probcost as pc
from probcost.kernels import RBF, Matern
from tests.gp.problems import central_differences, rmse

GRID = np.linspace(0.2, 9.8, 300)


def counts(n=80, seed=0, level=1.0, scatter=0.0, x=None):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, n) if x is None else x
    factors = rng.gamma(scatter**-2, scatter**2, len(x)) if scatter else 1.0
    return x, rng.poisson(np.exp(level + np.sin(x)) * factors)


def wave(n=150, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, n)
    return x, np.sin(x) + rng.normal(0, 0.1, n)


def given(likelihood, **options):
    noise = 0.05 if likelihood == "student_t" else options.pop("noise", None)
    kernel = Matern(lengthscale=2.0, variance=1.5)
    return pc.GPRegressor(kernel, noise, likelihood=likelihood, optimize=False, **options)


@pytest.mark.parametrize("scatter", [0.0, 0.2])
def test_the_posterior_is_the_best_of_all_gaussians(scatter):
    """The reference maximises the ELBO, written out densely, over a mean and a Cholesky factor."""
    x, y = counts(6)
    prior = pc.Gaussian(np.full(6, 0.5), given("poisson").kernel(x))

    nodes, weights = special.roots_hermitenorm(40)

    def q(numbers):
        factor = np.zeros((6, 6))
        factor[np.tril_indices(6)] = numbers[6:]
        return pc.Gaussian(numbers[:6], factor @ factor.T)

    def loss(numbers):
        g = q(numbers)
        rates = np.exp(g.mean + g.std * nodes[:, None])
        law = (
            stats.nbinom(1 / scatter, 1 / (1 + scatter * rates))
            if scatter
            else stats.poisson(rates)
        )
        fit = weights @ law.logpmf(y) / weights.sum()
        return pc.divergences.kl(g, prior) - fit.sum()

    best = optimize.minimize(loss, np.r_[np.log(y + 1), 0.3 * np.eye(6)[np.tril_indices(6)]])
    gp = given("poisson", mean=0.5, noise=scatter).fit(x, y)
    assert_allclose(gp.log_marginal_likelihood(), -best.fun, atol=1e-6)
    assert_allclose(gp.posterior(x).mean, q(best.x).mean, atol=1e-4)
    assert_allclose(gp.posterior(x).cov, q(best.x).cov, atol=1e-4)


@pytest.mark.parametrize(
    "solver", ["exact", "state_space", pc.solvers.Inducing(np.arange(11.0))], ids=str
)
@pytest.mark.parametrize("likelihood", ["poisson", "student_t"])
def test_the_gradient_is_that_of_the_elbo(likelihood, solver):
    kernel = Matern(lengthscale=5.0)
    gp = pc.GPRegressor(kernel, 0.3, "linear", likelihood, solver, False).fit(*counts(50))
    numeric = central_differences(gp.log_marginal_likelihood, gp.theta_, 1e-3)
    assert_allclose(gp.log_marginal_likelihood(gp.theta_, True)[1], numeric, atol=2e-3)


@pytest.mark.parametrize("solver", ["inducing", "state_space"])
@pytest.mark.parametrize("likelihood", ["poisson", "student_t"])
def test_solvers_agree(likelihood, solver):
    exact, other = (given(likelihood, solver=s).fit(*counts()) for s in ("exact", solver))
    assert_allclose(other.log_marginal_likelihood(), exact.log_marginal_likelihood(), atol=1e-4)
    assert_allclose(other.predict(GRID, True), exact.predict(GRID, True), rtol=1e-3)
    assert_allclose(other.loo(), exact.loo(), rtol=1e-3)


@pytest.mark.parametrize("size", [1, 100, 1e9])
def test_gross_outliers_cost_little(size):
    clean, robust = [], []
    for seed in range(3):
        x, y = wave(200, seed)
        clean.append(rmse(pc.GPRegressor().fit(x, y).predict(GRID), np.sin(GRID)))
        y[:10] += size * np.linspace(1, 2, 10) * (-1) ** (seed * np.arange(10))
        gp = pc.GPRegressor(likelihood="student_t").fit(x, y)
        robust.append(rmse(gp.predict(GRID), np.sin(GRID)))
    assert max(np.divide(robust, clean)) < 1.3


def test_a_tall_narrow_peak_is_not_taken_for_outliers():
    rng = np.random.default_rng(0)
    x = np.linspace(0, 10, 300)
    y = 100 * np.exp(-0.5 * ((x - 5) / 0.15) ** 2) + rng.normal(0, 0.1, 300)
    y[10:90:10] += 1000
    assert_allclose(
        pc.GPRegressor(likelihood="student_t").fit(x, y).predict([5, 1]), [100, 0], atol=0.5
    )


@pytest.mark.slow
def test_a_peak_survives_among_many_outliers():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 6000)
    y = 10 * np.exp(-0.5 * ((x - 5) / 0.03) ** 2) + rng.normal(0, 0.1, 6000)
    y[:300] += rng.normal(0, 30, 300)
    assert_allclose(pc.GPRegressor(likelihood="student_t").fit(x, y).predict([5]), 10, atol=0.5)


def test_one_row_cannot_be_left_out():
    gp = pc.GPRegressor(likelihood="student_t", average=True).fit([0], [1.0])
    assert np.isnan(gp.loo()[0]).all()


def test_student_t_does_not_depend_on_units():
    x, y = wave(60)
    y[3] = 40
    plain = pc.GPRegressor(likelihood="student_t").fit(x, y).predict_interval(GRID)
    scaled = pc.GPRegressor(likelihood="student_t").fit(1.7e9 + 1e4 * x, 3 + 1e-6 * y)
    assert_allclose(
        (np.array(scaled.predict_interval(1.7e9 + 1e4 * GRID)) - 3) / 1e-6, plain, atol=1e-3
    )


@pytest.mark.parametrize(("level", "scatter"), [(3, 0), (3, 0.5), (12, 0), (20, 0.1)])
def test_intervals_cover_new_counts_even_if_overdispersed(level, scatter):
    gp = pc.GPRegressor(likelihood="poisson").fit(*counts(250, 0, level, scatter))
    x, y = counts(1000, 1, level, scatter)
    lower, upper = gp.predict_interval(x)
    assert (lower == np.rint(lower)).all()
    assert 0.91 < np.mean((lower <= y) & (y <= upper)) < 0.98
    assert abs(gp.noise_**0.5 - scatter) < 0.08


def test_excess_zeros_do_not_inflate_the_mean():
    rng = np.random.default_rng(0)
    y = rng.poisson(20, 200) * (rng.random(200) < 0.5)
    gp = pc.GPRegressor(likelihood="poisson").fit(rng.uniform(0, 10, 200), y)
    assert_allclose(gp.predict(GRID).mean(), y.mean(), rtol=0.1)


@pytest.mark.parametrize("average", [False, True])
def test_moments_stay_near_the_data_after_a_run_of_zeros(average):
    x = np.arange(120.0)
    y = np.random.default_rng(0).poisson(200 * np.exp(-0.5 * ((x - 40) / 7) ** 2))
    gp = pc.GPRegressor(likelihood="poisson", average=average).fit(x, y)
    mean, cov = gp.predict([119, 126, 134, 150], return_cov=True)
    assert mean.max() < y.max() / 2
    assert np.linalg.eigvalsh(cov)[0] > 0


def test_the_elbo_of_sparse_counts_is_reached_from_a_cold_start():
    x = np.arange(300.0)
    y = np.random.default_rng(3).poisson(np.exp(np.sin(np.pi * x / 6) - 1))
    gp = pc.GPRegressor("auto", likelihood="poisson").fit(x, y)
    periods = np.exp(gp.theta_[["period" in name for name in gp.theta_names_]])
    assert periods == pytest.approx([12], rel=0.01)


def test_a_linear_mean_that_isolates_zeros_is_flagged():
    with pytest.warns(pc.AccuracyWarning, match="Linear term"):
        pc.GPRegressor(mean="linear", likelihood="poisson").fit(
            [0, 0, 0, 1, 1, 1], [0, 0, 0, 4, 5, 6]
        )


def test_weak_effects_on_noisy_counts_are_overfitted_less_than_by_a_glm():
    errors = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1150, 8))
        y = rng.poisson(np.exp(0.3 * X[:, 0] + rng.normal(size=len(X))))
        models = pc.GPRegressor(likelihood="poisson"), PoissonRegressor(alpha=0)
        logs = (np.log(model.fit(X[:150], y[:150]).predict(X[150:])) for model in models)
        errors.append([rmse(log, 0.5 + 0.3 * X[150:, 0]) for log in logs])
    ours, of_the_right_form = np.mean(errors, axis=0)
    assert ours < of_the_right_form


def test_counts_have_a_distribution_of_counts():
    gp, y = given("poisson", noise=0.1).fit(*counts()), np.arange(200)
    mass = np.exp(gp.log_predictive_density(np.full(200, 2.0), y))
    (mean,), (std,) = gp.predict([2.0], return_std=True)
    assert_allclose([mass.sum(), mass @ y, mass @ (y - mean) ** 2], [1, mean, std**2], rtol=1e-6)
    assert_allclose(
        np.ravel(gp.predict_interval([2.0])), np.searchsorted(mass.cumsum(), [0.025, 0.975])
    )
    draws = gp.sample_y([11.0, 11.5], 100_000)
    assert (draws == np.rint(draws)).all()
    assert_allclose(np.cov(draws), gp.predict([11.0, 11.5], return_cov=True)[1], rtol=0.08)


def test_the_scorer_takes_the_density_of_counts():
    (x, y), weights = counts(30), np.arange(30.0)
    pipeline = make_pipeline(StandardScaler(), given("poisson")).fit(x[:, None], y)
    logs = pipeline[-1].log_predictive_density(stats.zscore(x), y)
    score = pc.costs.nll_scorer(pipeline, x[:, None], y, weights)
    assert score == pytest.approx(np.average(logs, weights=weights))


def test_student_t_has_its_own_tails():
    gp = given("student_t", mean=0.0).fit(
        np.zeros(400), stats.t(4).ppf(np.arange(0.5, 400) / 400) / 20**0.5
    )
    noise = stats.t(4, scale=0.05**0.5)  # with so many rows the function is all but known
    assert_allclose(np.ravel(gp.predict_interval([0], 0.99)), noise.interval(0.99), rtol=2e-3)
    assert_allclose(gp.log_predictive_density([0], [50]), noise.logpdf(50), rtol=1e-4)


def test_gradients_are_those_of_the_count():
    gp, X = given("poisson", noise=0.1).fit(*counts()), np.array([[1.0], [4.2], [11.0]])
    numeric = central_differences(lambda X: np.array(gp.predict(X, True)) ** [[1], [2]], X)
    assert_allclose(gp.predict_gradient(X), numeric, rtol=1e-5)


@pytest.mark.parametrize("likelihood", ["poisson", "student_t"])
def test_update_equals_a_fit_to_all_rows(likelihood):
    x, y = counts(60)
    y[-1] = 1000
    updated = (
        given(likelihood).fit(x[:40], y[:40]).update(x[40:-1], y[40:-1]).update(x[-1:], y[-1:])
    )
    assert_allclose(
        updated.predict(GRID, True), given(likelihood).fit(x, y).predict(GRID, True), rtol=1e-3
    )


def test_leave_one_out_is_close_to_refitting():
    x, y = counts(40)
    mean, std = given("poisson").fit(x, y).loo()
    for i in range(0, 40, 8):
        refit = given("poisson").fit(np.delete(x, i), np.delete(y, i)).predict([x[i]], True)
        assert_allclose([mean[i], std[i]], np.ravel(refit), atol=0.1 * std[i])


@pytest.mark.parametrize("count", [0, 5])
def test_constant_counts(count):
    gp = pc.GPRegressor(likelihood="poisson").fit(np.arange(50), np.full(50, count))
    assert_allclose(gp.predict([3.5, 40]), count, atol=0.1)
    gp.set_params(kernel=pc.kernels.Matern(), average=False).fit(np.arange(50), np.full(50, count))
    assert_allclose(gp.predict([3.5, 80]), count, atol=0.1)


def test_a_long_series_of_counts_uses_the_state_space():
    x, y = counts(x=np.linspace(0, 60, 3000))
    gp = pc.GPRegressor(likelihood="poisson").fit(x, y)
    assert gp.solver_ == "state_space"
    assert rmse(gp.predict(x, latent=True), 1 + np.sin(x)) < 0.1


def test_mostly_equal_observations_are_flagged():
    with pytest.warns(pc.AccuracyWarning, match="90% of y has one value"):
        gp = pc.GPRegressor(likelihood="student_t").fit(np.arange(40), np.arange(40) >= 36)
    assert not gp.converged_


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"likelihood": "poisson"}, ([1, -1, 2],), "whole numbers of 0 or more, but found -1"),
        ({"likelihood": "poisson"}, ([1, 0.5, 2],), "found 0.5 at index 1"),
        ({"likelihood": "poisson"}, ([1, 0, 2], 0.1), "omit y_var"),
        ({"likelihood": "poisson", "solver": "neighbors"}, ([1, 0, 2],), "needs Gaussian noise"),
        ({"likelihood": "student_t", "noise": pc.Fixed(0)}, ([1, 0, 2],), "must be above 0"),
        ({"likelihood": "bernoulli"}, ([1, 0, 1],), "use GPClassifier"),
    ],
)
def test_bad_input_is_refused(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        pc.GPRegressor(RBF(), **options).fit([0, 1, 2], *arguments)
