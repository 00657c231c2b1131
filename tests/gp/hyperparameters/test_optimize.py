"""The evidence, its gradient, and the optima that the search finds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.model_selection import KFold

import probcost as pc
from probcost.gp.hyperparameters.starts import subset_order
from probcost.kernels import RBF, Linear, Matern, Periodic, RationalQuadratic
from tests.gp.problems import FIVE_X, GRID, KERNELS, central_differences, plain, rmse, sine, table


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize(("rows", "mean"), [(20, "linear"), (230, "constant")])
def test_evidence_gradient_matches_finite_differences(kernel, rows, mean):
    X, y = table(rows)
    X[1] = X[0]
    gp = pc.GPRegressor(kernel, mean=mean, optimize=False).fit(X, y, np.linspace(0, 0.1, rows))
    value, gradient = gp.log_marginal_likelihood(gp.theta_, eval_gradient=True)
    assert_allclose(value, gp.log_marginal_likelihood_value_)
    expected = central_differences(gp.log_marginal_likelihood, gp.theta_)
    assert_allclose(gradient, expected, rtol=1e-5, atol=1e-5)
    assert len(set(gp.theta_names_)) == len(gradient)


@pytest.mark.parametrize("noise", [pc.Fixed(0), 3e-12])
def test_gradient_includes_the_jitter(noise):
    x = np.linspace(0, 1, 30)
    gp = pc.GPRegressor(RBF(lengthscale=0.5, variance=0.5), noise, optimize=False).fit(
        x, np.sin(3 * x)
    )
    expected = central_differences(gp.log_marginal_likelihood, gp.theta_, step=0.03)
    assert_allclose(gp.log_marginal_likelihood(eval_gradient=True)[1], expected, rtol=0.02)


@pytest.mark.parametrize(("a", "b"), [(0, 1), (1.7e9, 3369600), (0, 1000), (0, 1e-6)])
def test_units_of_x_change_nothing(a, b):
    u, y = sine()
    mean = pc.GPRegressor().fit(a + b * u, y).predict(a + b * GRID)
    assert rmse(mean, np.sin(2 * np.pi * GRID)) < 0.05
    assert_allclose(mean, pc.GPRegressor().fit(u, y).predict(GRID), atol=1e-6)
    gp = pc.GPRegressor(RBF(), mean=y.mean()).fit(a + b * u, y)
    found = [gp.kernel_.lengthscale, gp.kernel_.variance, gp.noise_]
    assert_allclose(found, [0.29786 * b, 1.1285, 0.012379], rtol=0.01)
    assert_allclose(gp.theta_, np.log(found))
    assert gp.log_marginal_likelihood_value_ == pytest.approx(16.40651, abs=1e-3)


@pytest.mark.parametrize(
    ("kernel", "mean", "rows"),
    [
        (None, "constant", 400),
        (Matern(nu=0.5), "linear", 60),
        (Linear() + RationalQuadratic(), "constant", 60),
        (RBF(columns=[1, 2]) * Periodic(columns=[0]), "constant", 60),
    ],
    ids=repr,
)
def test_units_of_every_column_and_of_y_change_nothing(kernel, mean, rows):
    (X, y), new = table(rows), table(20, seed=1)[0]
    scale, offset = np.array([1e-7, 3e5, 7]), np.array([1e-4, 1.7e9, -50])
    plain = pc.GPRegressor(kernel, mean=mean).fit(X, y).predict(new, return_std=True)
    gp = pc.GPRegressor(kernel, mean=mean).fit(X * scale + offset, 1e-9 * y + 1e-3)
    mean, std = gp.predict(new * scale + offset, return_std=True)
    assert_allclose([(mean - 1e-3) * 1e9, std * 1e9], plain, atol=1e-4)


def test_escapes_the_all_noise_optimum():
    u, y = sine(80, cycles=8)
    assert rmse(pc.GPRegressor().fit(u, y).predict(GRID), np.sin(16 * np.pi * GRID)) < 0.1
    for kernel in (RBF(), RBF(lengthscale=100.0)):
        gp = pc.GPRegressor(kernel, mean=y.mean()).fit(u, y)
        assert_allclose(np.exp(gp.theta_), [0.04083, 1.534, 0.012345], rtol=0.01)
        assert gp.log_marginal_likelihood_value_ == pytest.approx(-9.33057, abs=1e-3)


@pytest.mark.parametrize(("rows", "columns", "cycles"), [(900, 1, 90), (150, 4, 8), (500, 3, 20)])
def test_finds_fast_variation_that_a_subset_or_other_columns_would_hide(rows, columns, cycles):
    rng = np.random.default_rng(0)
    X = rng.random((rows + 200, columns))
    f = np.sin(2 * np.pi * cycles * X[:, -1])
    gp = pc.GPRegressor().fit(X[:rows], f[:rows] + rng.normal(0, 0.1, rows))
    assert rmse(gp.predict(X[rows:]), f[rows:]) < 0.2  # the "all noise" answer gives 0.71


@pytest.mark.parametrize("rows", [60, 540, 1400])
def test_seasons_beside_a_trend_are_not_taken_for_noise(rows):
    months = np.arange(rows)
    f = 60 * (months / rows) ** 1.5 + 3 * np.sin(np.pi * months / 6)
    gp = pc.GPRegressor().fit(months, f + np.random.default_rng(0).normal(0, 0.2, rows))
    assert rmse(gp.predict(months), f) < 0.3  # the trend alone gives 2.1


@pytest.mark.parametrize("make", [pc.GPRegressor, plain])
@pytest.mark.parametrize("seed", range(3))
def test_a_ripple_under_a_far_larger_trend_is_found(make, seed):
    rng = np.random.default_rng(seed)
    x, new = rng.uniform(0, 50, 300), np.linspace(1, 49, 200)

    def f(x):
        return 500 * np.cos(x / 9) + np.sin((2 + seed) * x)

    assert rmse(make().fit(x, f(x) + rng.normal(0, 0.1, 300)).predict(new), f(new)) < 0.3


def test_one_wild_input_does_not_hide_the_signal():
    u, y = sine()
    X = np.column_stack([u, np.cos(99 * u)])
    X[5, 0] = -99999
    new = np.column_stack([GRID, np.zeros(100)])
    assert rmse(pc.GPRegressor().fit(X, y).predict(new), np.sin(2 * np.pi * GRID)) < 0.1


def test_more_hyperparameters_than_the_rows_can_settle_are_flagged():
    X = np.random.default_rng(0).normal(size=(20, 30))
    with pytest.warns(pc.AccuracyWarning, match="20 rows cannot settle 32"):
        assert not plain().fit(X, X[:, 0]).converged_
    assert pc.GPRegressor().fit(X, X[:, 0]).converged_
    assert pc.GPRegressor(Matern(lengthscale=1.0)).fit(X, X[:, 0]).converged_


def test_a_noise_near_the_floor_is_reported_as_it_acts():
    rng = np.random.default_rng(0)
    X = rng.random((600, 2))
    gp = pc.GPRegressor().fit(X, X[:, 0] * X[:, 1] + rng.normal(0, 1e-4, 600))
    assert gp.noise_ == pytest.approx(1e-8, rel=4 * (2 / 600) ** 0.5)
    assert gp.jitter_ == 0


def test_finds_a_signal_too_faint_for_a_subset():
    rng = np.random.default_rng(0)
    x = rng.random(1000)
    gp = pc.GPRegressor().fit(x, 0.35 * np.sin(40 * x) + rng.normal(size=1000))
    assert rmse(gp.predict(GRID), 0.35 * np.sin(40 * GRID)) < 0.17  # "all noise" gives 0.25


@pytest.mark.parametrize(("name", "best"), [("yacht", -219.2), ("energy", -609.7)])
def test_related_columns_do_not_trap_the_search(data_folder, name, best):
    """The evidence to match is the best that scikit-learn, GPy or BoTorch reaches."""
    values = pd.read_csv(data_folder / f"{name}.csv").to_numpy()
    gp = plain().fit(values[:, :-1], values[:, -1])
    assert gp.log_marginal_likelihood_value_ > best - 1


@pytest.mark.parametrize("period", [0.9, 7.0, 31.0])
def test_finds_a_period_from_the_data(period):
    rng = np.random.default_rng(1)
    x, far = rng.uniform(0, 100, 250), np.linspace(100, 130, 50)

    def f(x):
        return 0.05 * x + np.exp(np.sin(2 * np.pi * x / period))

    gp = pc.GPRegressor(Linear() + Periodic()).fit(x, f(x) + rng.normal(0, 0.1, 250))
    assert gp.kernel_.right.period == pytest.approx(period, rel=0.01)
    assert rmse(gp.predict(far), f(far)) < 0.1


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_scipy_cannot_improve_on_the_optimum(kernel):
    gp = pc.GPRegressor(kernel).fit(*table(50))

    def loss(theta):
        value, gradient = gp.log_marginal_likelihood(theta, eval_gradient=True)
        return -value, -gradient

    nearby = np.add.outer(gp.theta_, [-1, 1])
    polished = minimize(loss, gp.theta_, jac=True, bounds=nearby, options={"maxiter": 20})
    assert gp.converged_
    assert -polished.fun < gp.log_marginal_likelihood_value_ + 1e-2


def test_fixed_values_stay_and_leave_theta():
    kernel = Matern(lengthscale=pc.Fixed(0.3))
    gp = pc.GPRegressor(kernel, noise=pc.Fixed(0.02)).fit(*sine())
    assert (gp.kernel_.lengthscale, gp.noise_) == (pc.Fixed(0.3), 0.02)
    assert gp.theta_names_ == ["Matern.variance"]
    kernel.set_params(variance=pc.Fixed(1.0))
    assert gp.fit(*sine()).log_marginal_likelihood(eval_gradient=True)[1].shape == (0,)


@pytest.mark.parametrize("noise", [None, pc.Fixed(0)])
@pytest.mark.parametrize("kernel", [None, RBF()], ids=repr)
def test_noise_free_functions_are_interpolated(kernel, noise):
    X = np.random.default_rng(0).random((160, 2))
    f = np.sin(3 * X[:, 0]) * X[:, 1]
    gp = pc.GPRegressor(kernel, noise).fit(X[:120], f[:120])
    mean, std = gp.predict(X[120:], return_std=True)
    assert gp.converged_
    assert rmse(mean, f[120:]) < 2e-3
    assert np.mean(np.abs(mean - f[120:]) < 3 * std) > 0.85


@pytest.mark.parametrize(("x", "value"), [(FIVE_X, 7), ([0], 7), (FIVE_X, 0), ([1, 1, 1], 0.1)])
def test_constant_y(x, value):
    mean, std = pc.GPRegressor().fit(x, [value] * len(x)).predict([1.5], return_std=True)
    assert_allclose(mean, value)
    assert 0 <= std[0] < np.inf


def test_exact_repeats_count_once_only_where_the_evidence_is_unbounded():
    X, y = table(40)
    twice = np.r_[:40, :15]
    gp, once = pc.GPRegressor().fit(X[twice], y[twice]), pc.GPRegressor().fit(X, y)
    assert_allclose(gp.noise_, once.noise_)
    assert_allclose(gp.loo()[0], once.loo()[0][twice])
    assert "counted once: 15." in gp.summary()

    rng = np.random.default_rng(0)
    x = np.repeat(np.arange(10.0), 40)
    ratings = np.round(3 + np.sin(x) + rng.normal(0, 0.5, 400))
    gp = plain().fit(x, ratings)
    assert gp.noise_ == pytest.approx(ratings.reshape(10, 40).var(axis=1, ddof=1).mean(), rel=0.03)
    assert "repeat" not in gp.summary()


# Near twins share their rating. The default's interaction can follow that, down to the noise of
# rounding, which is 1/12.
@pytest.mark.slow
@pytest.mark.parametrize(("model", "least_noise"), [(plain, 0.1), (pc.GPRegressor, 0.083)])
def test_intervals_hold_on_wine_with_its_repeated_rows(data_folder, model, least_noise):
    wine = pd.read_csv(data_folder / "wine_red.csv").to_numpy()
    covered = []
    for train, test in KFold(5, shuffle=True, random_state=0).split(wine):
        gp = model().fit(wine[train, :-1], wine[train, -1])
        seen = set(map(tuple, wine[train, :-1]))
        new = wine[[i for i in test if tuple(wine[i, :-1]) not in seen]]
        lower, upper = gp.predict_interval(new[:, :-1])
        covered += list((lower <= new[:, -1]) & (new[:, -1] <= upper))
        assert gp.noise_ > least_noise
    assert 0.91 <= np.mean(covered) <= 0.98


def test_published_snelson_evidence(data_folder):
    x, y = pd.read_csv(data_folder / "snelson.csv").to_numpy().T
    gp = pc.GPRegressor(RBF(), mean=y.mean()).fit(x, y)
    assert gp.log_marginal_likelihood_value_ == pytest.approx(-55.5647, abs=1e-4)


def test_published_co2_evidence(data_folder):
    """Rasmussen and Williams (2006), section 5.4.3."""
    x, y = pd.read_csv(data_folder / "co2_monthly.csv").to_numpy().T
    season = Periodic(period=pc.Fixed(1.0), lengthscale=1.3, variance=pc.Fixed(1.0))
    kernel = (
        RBF(variance=66**2, lengthscale=67)
        + RBF(variance=2.4**2, lengthscale=90) * season
        + RationalQuadratic(variance=0.66**2, lengthscale=1.2, alpha=0.78)
        + RBF(variance=0.18**2, lengthscale=1.6 / 12)
    )
    gp = pc.GPRegressor(kernel, noise=0.19**2, mean=y.mean(), optimize=False)
    assert gp.fit(x, y).log_marginal_likelihood() == pytest.approx(-108.633, abs=1e-3)
    gp.set_params(optimize=True)
    assert gp.fit(x, y).log_marginal_likelihood() == pytest.approx(-108.498, abs=0.01)


def test_a_period_is_not_mistaken_for_its_strongest_overtone():
    from statsmodels.datasets import elec_equip

    orders = elec_equip.load_pandas().data.iloc[:-36, 0]
    gp = pc.GPRegressor(pc.kernels.Matern() + pc.kernels.Periodic()).fit(orders.index, orders)
    assert gp.kernel_.right.period == pytest.approx(365.25, rel=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_a_column_that_seldom_varies_is_constant_in_no_subset(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.random(900), np.arange(900) == 7, np.arange(900) % 200 == 3])
    fit = plain(optimize=False).fit(X, rng.normal(size=900))._fits[0]
    order = subset_order(fit.space(), 90, rng)
    assert np.ptp(X[order[:10]], axis=0).all()
    assert sorted(order) == list(range(900))
