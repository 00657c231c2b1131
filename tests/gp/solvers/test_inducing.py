"""The inducing-point solver, against dense formulas and the exact solver."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

import probcost as pc
from probcost._data.table import Schema
from probcost.gp.solvers import Inducing
from probcost.gp.solvers.inducing import basis, points_needed, posterior
from probcost.gp.solvers.inducing.bound import Bound
from probcost.gp.solvers.inducing.derivatives import point_gradient
from probcost.kernels import RBF, Categorical, Linear, Matern, Radial
from tests.gp.problems import (
    FIVE_X,
    FIVE_Y,
    GRID,
    KERNELS,
    central_differences,
    plain,
    rmse,
    sine,
    table,
    untuned,
)

coarse = pytest.mark.filterwarnings("ignore:.*inducing points:probcost.AccuracyWarning")


@pytest.fixture
def small_chunks(monkeypatch):
    """Several chunks, strips and blocks even in a small problem."""
    for name, size in {"_CHUNK_PAIRS": 1, "_STRIP_PAIRS": 1, "_STRIP_ROWS": 5, "_BLOCK": 3}.items():
        monkeypatch.setattr(basis, name, size)


def points(gp):
    return gp._fits[0].optimum.processes[0].posterior.plan.Z


def few_points(kernel, mean="constant"):
    """A fit with known row variances and points that are not rows; then its inputs."""
    (X, y), Z = table(40), table(7, seed=1)[0]
    y_var = np.linspace(0, 0.3, len(X))
    gp = pc.GPRegressor(kernel, noise=0.1, mean=mean, solver=Inducing(Z), optimize=False)
    return gp.fit(X, y, y_var), X, y, Z, 0.1 + y_var


def nystrom(kernel, Z, left, right):
    return kernel(left, Z) @ np.linalg.pinv(kernel(Z), 1e-11, hermitian=True) @ kernel(Z, right)


def latent(gp, X):
    return gp.predict(X, return_std=True, latent=True)


def assert_close_to_exact(gp, exact, X):
    (mean, std), (true_mean, true_std) = latent(gp, X), latent(exact, X)
    assert_allclose(std**2, true_std**2, rtol=0.1)
    assert np.all(np.abs(mean - true_mean) < 0.25 * true_std)


@coarse
@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
class TestFewPoints:
    def test_bound_and_predictions_follow_the_dense_formulas(self, kernel):
        gp, X, y, Z, noise = few_points(kernel, mean=0.0)
        k, new = gp.kernel_, table(6, seed=2)[0]
        Q, cross = nystrom(k, Z, X, X), nystrom(k, Z, new, X)
        C, trace = Q + np.diag(noise), np.sum(np.diag(k(X) - Q) / noise)
        expected = multivariate_normal(cov=C).logpdf(y) - trace / 2
        assert_allclose(gp.log_marginal_likelihood_value_, expected, rtol=1e-8)
        assert expected <= multivariate_normal(cov=k(X) + np.diag(noise)).logpdf(y) + 1e-8
        mean, cov = gp.predict(new, return_cov=True, latent=True)
        assert_allclose(mean, cross @ np.linalg.solve(C, y), atol=1e-8)
        assert_allclose(cov, k(new) - cross @ np.linalg.solve(C, cross.T), atol=1e-8)
        assert_allclose(latent(gp, new)[1] ** 2, np.diag(cov), atol=1e-10)
        precision = np.diag(np.linalg.inv(C))
        assert_allclose(gp.loo(), [y - np.linalg.solve(C, y) / precision, precision**-0.5], 1e-6)

    def test_gradients_match_finite_differences(self, kernel):
        gp = few_points(kernel)[0]
        objective, theta = gp._fits[0].objective, gp.theta_
        evidence = objective(theta, 2)
        slopes = central_differences(lambda t: objective(t).value, theta)
        assert_allclose(evidence.gradient, slopes, rtol=1e-5, atol=1e-6)
        slopes = central_differences(lambda t: -objective(t).misfit / 2, theta)
        assert_allclose(evidence.data_gradient, slopes, rtol=1e-5, atol=1e-6)

    def test_gradients_in_the_points_and_in_new_rows_match_finite_differences(self, kernel):
        gp, _, _, Z, noise = few_points(kernel)
        fitted, new = gp._fits[0].optimum.processes[0].posterior, table(6, seed=2)[0]
        rows, numeric = fitted.plan.rows, np.eye(3)[:2]

        def value(shift):
            moved = Z + shift.reshape(-1, 2) @ numeric
            return Bound.of(rows, fitted.kernel, moved, noise).evidence.value

        slopes = central_differences(value, np.zeros(14)).reshape(-1, 2)
        assert_allclose(point_gradient(rows, fitted.bound, Z.shape)[:, :2], slopes, 1e-5, 1e-6)

        def moments(shift):
            mean, std = latent(gp, new + shift @ numeric)
            return np.array([mean, std**2])

        slopes = central_differences(moments, np.zeros(2))
        assert_allclose(np.array(gp.predict_gradient(new))[..., :2], slopes, 1e-5, 1e-6)


@coarse
def test_information_is_the_average_information_of_the_low_rank_model():
    gp, X, y, Z, noise = few_points(Matern())

    def covariance(theta):
        kernel = Matern(lengthscale=np.exp(theta[:3]), variance=np.exp(theta[3]))
        return nystrom(kernel, Z, X, X) + np.diag(noise - 0.1 + np.exp(theta[4]))

    inverse = np.linalg.inv(covariance(gp.theta_))
    projection = inverse - np.outer(inverse.sum(0), inverse.sum(0)) / inverse.sum()
    products = np.einsum("ijp,j->ip", central_differences(covariance, gp.theta_), projection @ y)
    information = gp._fits[0].objective(gp.theta_, 2).information
    assert_allclose(information, products.T @ projection @ products / 2, rtol=1e-5)


@coarse
def test_scaling_the_covariance_changes_the_bound_only_through_misfit_and_determinant():
    X, y = table(50)
    gp = pc.GPRegressor(solver=Inducing(6), optimize=False).fit(X, y)
    objective = gp._fits[0].objective
    before, after = objective(gp.theta_), objective(gp.theta_ + np.log([1, 1, 1, 4, 4]))
    assert_allclose(after.value - before.value, 0.375 * before.misfit - 25 * np.log(4))


@pytest.mark.parametrize("Z", [FIVE_X, np.array([0, 1, 2, 3, 4, 2]), None, 5, 50])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-6, 0), (1e6, 1.7e9)])
def test_points_at_the_rows_are_exact_in_any_units(Z, scale, offset):
    solver = Inducing(Z + offset if np.ndim(Z) else Z)
    gp = untuned(scale**2, noise=0.25 * scale**2, solver=solver)
    mean, std = latent(gp.fit(FIVE_X + offset, scale * FIVE_Y), [1.5 + offset])
    assert_allclose([mean / scale, (std / scale) ** 2], [[2.420690621152], [0.1592877026582]], 1e-9)
    assert_allclose(gp.log_marginal_likelihood_value_ + 5 * np.log(scale), -10.76800581321, 1e-9)


def test_points_grow_with_a_short_length_scale_or_the_fit_is_flagged():
    x = np.linspace(0, 1, 400)

    def fit(solver):
        return untuned(lengthscale=0.005, noise=0.01, solver=solver).fit(x, np.sin(6 * x))

    assert_allclose(np.median(latent(fit("inducing"), GRID)[1] ** 2), 0.00555589666, rtol=0.02)
    for count in (20, 200):
        with pytest.warns(pc.AccuracyWarning, match=f"{count} inducing points are too few"):
            gp = fit(Inducing(count))
        assert not gp.converged_
        assert "too few" in gp.summary()


@pytest.mark.parametrize(
    "kernel", [RBF(lengthscale=0.7), Matern(lengthscale=3.0), Matern(nu=1.5, lengthscale=8.0)]
)
def test_an_unflagged_fit_is_close_to_the_exact_one(kernel, recwarn):
    rng = np.random.default_rng(0)
    X = rng.standard_t(5, size=(700, 2))
    y = rng.multivariate_normal(np.zeros(700), kernel(X) + 0.1 * np.eye(700), method="cholesky")
    gp = pc.GPRegressor(kernel.set_params(variance=1.0), 0.1, optimize=False, solver="exact")
    exact, verdicts = pickle.loads(pickle.dumps(gp.fit(X, y))), set()
    for count in (30, 70, 110, 160, 240, 360):
        gp.set_params(solver=Inducing(count, optimize=False)).fit(X, y)
        verdicts.add(gp.converged_)
        if gp.converged_:
            (mean, std), (true_mean, true_std) = latent(gp, X), latent(exact, X)
            assert rmse(std / true_std, 1) < 0.05
            assert rmse(mean / true_std, true_mean / true_std) < 0.15
    assert verdicts == {False, True}


@pytest.mark.parametrize("make", [pc.GPRegressor, plain])
def test_a_signal_too_fine_for_the_points_is_not_passed_off_as_noise(make):
    with pytest.warns(pc.AccuracyWarning, match="8 inducing points"):
        make(solver=Inducing(8)).fit(*sine(80, cycles=8))


@pytest.mark.parametrize(("rows", "cycles"), [(80, 8), (900, 20)])
def test_tuning_reaches_the_exact_optimum(rows, cycles):
    gp, exact = (pc.GPRegressor(solver=s).fit(*sine(rows, cycles)) for s in ("inducing", "exact"))
    assert_allclose(gp.theta_, exact.theta_, atol=0.1)
    assert_close_to_exact(gp, exact, GRID)


def test_a_plan_grows_when_the_hyperparameters_outrun_it():
    x, y = sine(5000)
    objective = untuned(noise=0.01, solver="inducing").fit(x, y)._fits[0].objective
    assert objective.replanned() is None
    shorter = objective.moved(np.log([0.01, 1, 0.01]))
    assert shorter.conditioned().posteriors[0].warning
    assert not shorter.replanned().conditioned().posteriors[0].warning
    assert shorter.replanned().replanned() is None


def test_fifteen_points_reach_the_published_bound_on_snelsons_data(data_folder):
    x, y = np.loadtxt(data_folder / "snelson.csv", delimiter=",", skiprows=1).T
    gp = pc.GPRegressor(RBF(), mean=y.mean(), solver=Inducing(15)).fit(x, y)
    assert_allclose(gp.log_marginal_likelihood_value_, -55.5708, atol=1e-4)


@coarse
def test_moving_raises_the_bound_in_any_units_and_leaves_labels_and_the_given_array():
    X, y = table(150)
    kernel = Categorical(columns=[2]) * RBF(columns=[0, 1])

    def fit(X, optimize):
        Z = X[:9].copy()
        gp = pc.GPRegressor(kernel, solver=Inducing(Z, optimize), optimize=False).fit(X, y)
        assert_array_equal(Z, X[:9])
        assert_array_equal(points(gp)[:, 2], Z[:, 2])
        return gp.log_marginal_likelihood_value_

    assert fit(X, True) > fit(X, None) + 10
    assert_allclose(fit(X * [1e-6, 1e4, 1] + [0, 1e9, 0], True), fit(X, True), rtol=1e-3)


@pytest.mark.parametrize("count", [None, 120])
@pytest.mark.parametrize("rare", ["far", "between", "label", "precise"])
def test_a_few_unusual_rows_among_many_get_points(rare, count):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.repeat(rng.uniform(0, 8, (40_000, 1)), 2, axis=1), np.zeros(40_000)])
    y_var = np.full(len(X), 0.01)
    X[123] = {"far": [30, 30, 0], "between": [1, 7, 0], "label": [4, 4, 1]}.get(rare, [4, 4.01, 0])
    y_var[123] = 1e-6 if rare == "precise" else 0.01
    y = np.sin(X[:, 0])
    y[123] += 0.01 if rare == "precise" else 1
    kernel = RBF(lengthscale=1.0, variance=1.0, columns=[0, 1]) * Categorical(
        lengthscale=1.0, variance=1.0, columns=[2]
    )
    gp = pc.GPRegressor(kernel, pc.Fixed(0), solver=Inducing(count), optimize=False)
    mean, std = latent(gp.fit(X, y, y_var), X[[123]])
    assert std**2 < 1.05 * y_var[123]
    assert abs(mean - y[123]) < 2 * y_var[123] ** 0.5


def test_nearly_noise_free_rows_are_interpolated():
    x = np.random.default_rng(0).uniform(size=5000)
    gp = pc.GPRegressor(RBF(), solver="inducing").fit(x, 1e4 * np.sin(9 * x))
    mean, std = gp.predict(GRID, return_std=True)
    assert np.all(np.abs(mean - 1e4 * np.sin(9 * GRID)) < np.minimum(3 * std, 0.1))


@pytest.mark.parametrize("solver", ["inducing", Inducing(45), Inducing(np.linspace(0, 3, 45))])
def test_an_update_keeps_the_points_until_new_rows_need_others(solver):
    x = np.append(np.random.default_rng(0).uniform(size=1500), np.linspace(1, 3, 100))
    y = np.sin(5 * x)
    gp, exact = (untuned(1.0, 0.2, 0.01, "constant", solver=s) for s in (solver, "exact"))
    before = points(gp.fit(x[:1400], y[:1400]))
    gp.update(x[1400:1500], y[1400:1500])
    assert len(points(gp)) == len(before)
    assert_close_to_exact(gp.update(x[1500:], y[1500:]), exact.fit(x, y), 3 * GRID)
    assert_allclose(gp.log_marginal_likelihood_value_, exact.log_marginal_likelihood_value_, 1e-3)


@coarse
@pytest.mark.parametrize("kernel", [RBF(lengthscale=0.1), Matern(lengthscale=0.3) + Linear()])
def test_draws_of_low_rank_have_the_joint_covariance(kernel, monkeypatch):
    monkeypatch.setattr(posterior, "_DENSE_ROWS", 10)
    gp = pc.GPRegressor(kernel, solver=Inducing(6), optimize=False).fit(*sine())
    x, count = np.linspace(-0.5, 1.5, 200), 10_000
    mean, cov = gp.predict(x, return_cov=True, latent=True)
    draws, variance = gp.sample_y(x, count, latent=True), np.diag(cov)
    assert np.all(np.abs(draws.mean(axis=1) - mean) < 5 * np.sqrt(variance / count))
    error = np.sqrt((np.outer(variance, variance) + cov**2) / count)
    assert np.all(np.abs(np.cov(draws) - cov) < 5 * error)
    steps = variance[1:] + variance[:-1] - 2 * np.diag(cov, 1)  # so paths are as smooth
    assert_allclose(np.diff(draws, axis=0).var(axis=1), steps, rtol=5 * (2 / count) ** 0.5)


def test_draws_that_need_too_high_a_rank_are_refused(monkeypatch):
    monkeypatch.setattr(posterior, "most_points", lambda rows: 50)
    gp = pc.GPRegressor(Matern(nu=0.5), solver="inducing", optimize=False).fit(*sine())
    with pytest.raises(ValueError, match=r"too rough.*solver='neighbors'"):
        gp.sample_y(np.linspace(0, 1, 3000))


def test_memory_does_not_grow_with_rows_times_points():
    x, y = sine(60_000)
    gp = untuned(lengthscale=0.01, solver=Inducing(np.linspace(0, 1, 200)), n_jobs=1)
    tracemalloc.start()
    gp.fit(x, y).log_marginal_likelihood(eval_gradient=True)
    gp.predict(x, return_std=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(x) * 200 / 4


def needed(kernel, X, limit):
    schema, X = Schema.read(X)
    return points_needed(kernel.bind(schema).with_defaults(), X, np.full(len(X), 0.01), limit)


def test_the_number_of_points_needed_suffices_and_half_of_it_does_not():
    X = np.random.default_rng(0).normal(size=(10_000, 2))
    count = needed(RBF(lengthscale=1.0), X, 500)
    assert untuned(noise=0.01, solver=Inducing(count)).fit(X, X[:, 0]).converged_
    with pytest.warns(pc.AccuracyWarning, match="too few"):
        untuned(noise=0.01, solver=Inducing(count // 2)).fit(X, X[:, 0])
    assert needed(RBF(lengthscale=1.0), X, count // 2) is None
    assert needed(Linear(), X, 500) == 2


def test_the_number_of_points_needed_counts_the_lone_rows_of_a_heavy_tail():
    x = np.random.default_rng(0).standard_cauchy(60_000)
    taken = len(points(untuned(lengthscale=10.0, noise=0.01, solver="inducing").fit(x, 0 * x)))
    assert 0.7 < needed(RBF(lengthscale=10.0), x, 500) / taken < 1.4


def test_a_hopeless_kernel_is_given_up_early():
    pairs = []

    class Counting(Matern):
        def profile_and_slope(self, r2):
            pairs.append(r2.size)
            return super().profile_and_slope(r2)

    assert needed(Counting(), np.random.default_rng(0).normal(size=(50_000, 8)), 1000) is None
    assert sum(pairs) < 4000 * 1000  # one sample of rows against all the points


def test_a_kernel_that_vanishes_at_the_points_explains_nothing():
    gp = pc.GPRegressor(Linear(center=0.0), 0.5, 0.0, solver=Inducing([0.0]), optimize=False)
    with pytest.warns(pc.AccuracyWarning, match="too few"):
        assert gp.fit(FIVE_X, FIVE_Y).predict([2.0]) == 0


def test_an_invalid_kernel_is_named():
    class Box(Radial):
        def profile(self, r2):
            return (r2 < 1) * 1.0

    with pytest.raises(np.linalg.LinAlgError, match="valid covariance"):
        pc.GPRegressor(Box(lengthscale=0.3), solver="inducing", optimize=False).fit(*sine())


@pytest.mark.parametrize(
    ("solver", "message"),
    [
        (Inducing(0), "points must be a whole number"),
        (Inducing(2.5), "points must be a whole number"),
        (Inducing("many"), "points must be a whole number"),
        (Inducing([]), "points must have shape"),
        (Inducing([[0, 1]]), "points has 2 columns, but X has 1"),
        (Inducing([0, np.nan]), "points contains NaN"),
        (Inducing(3, optimize="yes"), "optimize must be"),
    ],
)
def test_bad_settings_are_named(solver, message):
    with pytest.raises(ValueError, match=message):
        pc.GPRegressor(solver=solver).fit(FIVE_X, FIVE_Y)
