"""The nearest-neighbour solver away from its exact limit, and the automatic choice of solver."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import probcost as pc
from probcost.gp.solvers.neighbors.nearness import ABSENT, earlier_neighbours, ordering
from probcost.kernels import RBF, Categorical, Matern, Periodic
from probcost.solvers import Neighbors
from tests.gp.problems import central_differences, rmse


def field(rows, seed=0, noise=0.05):
    rng = np.random.default_rng(seed)
    X = rng.random((rows, 2))
    return X, np.sin(25 * X[:, 0]) * np.cos(18 * X[:, 1]) + rng.normal(0, noise, rows)


def pair(kernel, X, y, solver="neighbors", noise=0.0025, mean="constant"):
    options = {"noise": noise, "mean": mean, "optimize": False}
    return [pc.GPRegressor(kernel, solver=s, **options).fit(X, y) for s in ("exact", solver)]


def test_neighbours_are_the_nearest_earlier_rows():
    X = field(500)[0]
    blocks, rank = earlier_neighbours(X, 8), np.argsort(ordering(500))
    assert sorted(blocks[-1]) == list(range(500))
    found = 0
    for *members, own in blocks.T:
        earlier = np.flatnonzero(rank < rank[own])
        best = earlier[np.argsort(np.linalg.norm(X[earlier] - X[own], axis=1))[:8]]
        assert set(members) - {ABSENT} <= set(best)
        found += len(set(members) - {ABSENT})
    assert found > 0.97 * (8 * 500 - 36)


def test_evidence_is_the_product_of_conditionals():
    X, y = field(60)
    kernel = Matern(lengthscale=0.2, variance=1)
    gp = pair(kernel, X, y, Neighbors(4), mean=0.0)[1]
    covariance, expected = kernel(X) + 0.0025 * np.eye(60), 0
    for block in earlier_neighbours(X, 4).T:
        rows = block[block != ABSENT]
        joint = stats.multivariate_normal(cov=covariance[np.ix_(rows, rows)]).logpdf(y[rows])
        given = rows[:-1]
        if len(given):
            joint -= stats.multivariate_normal(cov=covariance[np.ix_(given, given)]).logpdf(
                y[given]
            )
        expected += joint
    assert gp.log_marginal_likelihood_value_ == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    "kernel",
    [
        Matern(lengthscale=[0.02, 50], variance=1),
        Periodic(period=2 * np.pi / 25, lengthscale=0.5, variance=1, columns=[0]),
        Matern(lengthscale=0.05, variance=1, columns=[0])
        * Categorical(lengthscale=0.1, columns=[1]),
    ],
    ids=repr,
)
def test_nearness_follows_the_kernel(kernel):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.random(600), rng.integers(6, size=600)])
    y = np.linalg.cholesky(kernel(X) + 0.0025 * np.eye(600)) @ rng.normal(size=600)
    exact, near = (gp.log_marginal_likelihood_value_ / 600 for gp in pair(kernel, X, y))
    assert near == pytest.approx(exact, abs=0.05)


def test_units_change_nothing():
    (X, y), new = field(700), field(30, seed=1)[0]
    plain = pc.GPRegressor(solver="neighbors").fit(X, y).predict(new, return_std=True)
    scale, offset = np.array([1e-6, 1e4]), np.array([0, 1.7e9])
    gp = pc.GPRegressor(solver="neighbors").fit(X * scale + offset, 1e-8 * y)
    assert_allclose(np.multiply(gp.predict(new * scale + offset, True), 1e8), plain, atol=1e-4)


def test_smooth_data_in_many_columns_get_more_neighbours():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(720, 6))
    y = np.sin(X.sum(axis=1) / 2)
    exact, near = pair(RBF(lengthscale=2.5, variance=1), X[:700], y[:700], noise=1e-6)
    assert "uses 60 neighbours, and predictions 360" in near.summary()
    (mean, std), found = (gp.predict(X[700:], return_std=True) for gp in (exact, near))
    assert (np.abs(found[0] - mean) < 3 * found[1]).all()
    assert (std <= found[1]).all()
    expected = central_differences(lambda x: near.predict(x), X[700:703])
    assert_allclose(near.predict_gradient(X[700:703])[0], expected, atol=1e-5)


def test_gaps_are_predicted_nearly_as_well_as_by_all_rows():
    rng = np.random.default_rng(0)
    X, kernel = rng.random((1500, 2)), Matern(nu=0.5, lengthscale=0.5, variance=1)
    y = np.linalg.cholesky(kernel(X) + 1e-4 * np.eye(1500)) @ rng.normal(size=1500)
    radius = np.linalg.norm(X - 0.5, axis=1)
    fits = pair(kernel, X[radius > 0.25], y[radius > 0.25], noise=1e-4)
    (_, std), (_, found) = (gp.predict(X[radius < 0.12], return_std=True) for gp in fits)
    assert_allclose(found, std, rtol=0.05)


@pytest.mark.parametrize("kernel", [RBF, Matern])
def test_many_joint_draws_have_the_exact_spread_and_correlation(kernel):
    X, y = field(500)
    exact, near = pair(kernel(lengthscale=0.1, variance=1), X, y)
    line = np.column_stack([np.linspace(-0.1, 1.1, 300), np.full(300, 0.5)])
    posterior, draws = exact.posterior(line), near.sample_y(line, 2000, latent=True)
    assert_allclose(draws.std(axis=1), posterior.std, rtol=0.15)
    correlation = posterior.cov / np.outer(posterior.std, posterior.std)
    assert np.abs(np.corrcoef(draws) - correlation).max() < 0.2


def test_too_many_neighbours_or_none_are_refused():
    x = np.arange(1e6)
    with pytest.raises(MemoryError, match="Use fewer neighbours"):
        pc.GPRegressor(solver=Neighbors(10**5)).fit(x, x)
    with pytest.raises(ValueError, match="neighbors must be"):
        pc.GPRegressor(solver=Neighbors(0)).fit(x[:9], x[:9])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "columns", "frequency", "expected"),
    [
        (300, 1, 9, "exact"),
        (3000, 1, 300, "state_space"),
        (12000, 2, 2, "inducing"),
        (6000, 2, 30, "full_scale"),
    ],
)
def test_auto_picks_a_solver_says_why_and_is_calibrated(rows, columns, frequency, expected):
    rng = np.random.default_rng(0)
    X = rng.random((rows + 1000, columns))
    f = np.sin(frequency * X).prod(axis=1)
    y = f + rng.normal(0, 0.1, len(f))
    gp = pc.GPRegressor().fit(X[:rows], y[:rows])
    assert gp.solver_ == expected
    assert f"{expected}, since" in gp.summary()
    assert rmse(gp.predict(X[rows:]), f[rows:]) < 0.05
    covered = pc.costs.coverage(y[rows:], *gp.predict_interval(X[rows:]))
    assert covered == pytest.approx(0.95, abs=4 * (0.95 * 0.05 / 1000) ** 0.5)


def test_labels_and_dates_work_on_large_data():
    rng = np.random.default_rng(0)
    hours, shop = rng.integers(5000, size=6200), rng.integers(20, size=6200)
    frame = pd.DataFrame({"time": np.datetime64("2024-01-01T00") + hours, "shop": shop.astype(str)})
    f = np.sin(hours / 100 + shop)
    gp = pc.GPRegressor().fit(frame[:6000], f[:6000] + rng.normal(0, 0.1, 6000))
    assert rmse(gp.predict(frame[6000:]), f[6000:]) < 0.05
