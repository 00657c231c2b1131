"""The full-scale solver against dense algebra, and the default on tables that need it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

import probcost as pc
from probcost._data.table import Schema
from probcost.gp.inference import choice
from probcost.gp.solvers.base import Noise
from probcost.kernels import RBF, LabelEffects, Linear, MainEffects, Matern
from probcost.solvers import FullScale
from tests.gp.problems import central_differences, rmse

LOCAL = Matern(lengthscale=[0.3, 0.5], variance=1.0, columns=[0, 1])
CURVES = Linear(variance=[0.5, 2], columns=[0, 1]) + MainEffects(variance=0.3, columns=[0, 1])
LABELS = LabelEffects(variance=[0.7, 0.2], columns=[2, 3])


def table(rows, seed=0, levels=(25, 6)):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.random((rows, 2)), *(rng.integers(k, size=rows) for k in levels)])
    f = np.sin(5 * X[:, 0]) * X[:, 1] + np.sin(X[:, 2] ** 2) + 0.3 * np.cos(X[:, 3] ** 2)
    return X, f, f + rng.normal(0, 0.3, rows)


class Dense:
    """A plan, and the covariances that it stands for."""

    def __init__(self, kernel, curves, labels):
        self.X, _, self.y = table(90)
        X, schema = self.X, Schema.read(self.X)[0]
        self.kernel, self.noise = kernel.bind(schema).with_defaults(), np.linspace(0.05, 0.3, 90)
        self.plan = FullScale(7, 12).prepare(X, self.y[:, None], self.kernel, self.noise)
        Z = self.plan.points
        self.K = LOCAL(X, Z) @ np.linalg.solve(LOCAL(Z), LOCAL(Z, X))
        for rows in self.plan.layout.value.blocks:
            self.K[np.ix_(rows, rows)] = LOCAL(X[rows])
        self.K += curves * CURVES(X)
        self.rest = self.K + np.diag(self.noise)
        self.K += labels * LABELS(X)
        self.C = self.K + np.diag(self.noise)


def test_evidence_and_marginals_are_those_of_the_block_covariance():
    case = Dense(CURVES + LOCAL, curves=True, labels=False)
    found = case.plan.smoother(case.kernel)(case.y[:, None], case.noise)
    assert_allclose(found.evidence, multivariate_normal(cov=case.C).logpdf(case.y))
    assert_allclose(found.errors, case.noise * np.linalg.solve(case.C, case.y), atol=1e-8)
    assert_allclose(found.variance, (case.K - case.K @ np.linalg.solve(case.C, case.K)).diagonal())


def test_crossed_labels_get_exact_means_and_the_mean_field_bound():
    case = Dense(LABELS + LOCAL + CURVES, curves=True, labels=True)
    found = case.plan.smoother(case.kernel)(case.y[:, None], case.noise)
    assert_allclose(found.errors, case.noise * np.linalg.solve(case.C, case.y), atol=1e-7)
    columns = zip(case.X.T[2:], LABELS.variance, strict=True)
    Z = np.hstack([(x[:, None] == np.unique(x)) * variance**0.5 for x, variance in columns])
    precision = np.eye(Z.shape[1]) + Z.T @ np.linalg.solve(case.rest, Z)
    gap = (np.log(precision.diagonal()).sum() - np.linalg.slogdet(precision)[1]) / 2
    assert_allclose(found.evidence, multivariate_normal(cov=case.C).logpdf(case.y) - gap)


def test_the_information_is_the_average_information():
    case = Dense(CURVES + LOCAL, curves=True, labels=False)
    theta = np.log(case.kernel.tuned_values())

    def covariance(theta):
        kernel = case.kernel.with_values(np.exp(theta))
        return np.linalg.inv(case.plan._system(kernel, case.noise).solve(np.eye(90)).solved)

    alpha = np.linalg.solve(case.C, case.y)
    products = central_differences(lambda theta: covariance(theta) @ alpha, theta)
    products = np.column_stack([products, case.noise * alpha])
    found = case.plan.evidence(case.kernel, Noise(case.noise, case.noise[None]), 2)
    expected = products.T @ np.linalg.solve(case.C, products) / 2
    assert_allclose(found.information, expected, rtol=1e-4, atol=1e-5)
    assert_allclose(found.data_gradient, alpha @ products / 2, rtol=1e-4, atol=1e-5)


class TestBesideExact:
    @pytest.fixture(scope="class")
    @classmethod
    def fits(cls):
        (X, _, y), kernel = table(900, levels=(120, 6)), LOCAL + CURVES + LABELS
        solvers = "exact", FullScale(60, 60)
        return [pc.GPRegressor(kernel, 0.09, solver=s, optimize=False).fit(X, y) for s in solvers]

    @pytest.fixture
    def new(self):
        X = table(40, seed=1, levels=(120, 6))[0]
        X[:3, 2] = 500, 500, 501  # labels that were never seen
        return X

    def test_gradient_with_crossed_labels(self, fits):
        gp = fits[1]
        expected = central_differences(gp.log_marginal_likelihood, gp.theta_)
        assert_allclose(gp.log_marginal_likelihood(eval_gradient=True)[1], expected, atol=1e-4)

    def test_predictions_covariances_and_leave_one_out(self, fits, new):
        (mean, cov), found = (gp.predict(new, return_cov=True, latent=True) for gp in fits)
        std = np.sqrt(cov.diagonal())
        assert rmse(found[0] / std, mean / std) < 0.1
        assert np.abs((found[1] - cov) / np.outer(std, std)).max() < 0.2
        assert_allclose(fits[1].predict(new, True, latent=True)[1] ** 2, found[1].diagonal())
        (mean, std), found = (gp.loo() for gp in fits)
        assert np.abs((found[0] - mean) / std).max() < 0.15
        assert_allclose(found[1], std, rtol=0.15)

    def test_draws_have_the_predicted_covariance(self, fits, new):
        cov, count = fits[1].predict(new[:6], return_cov=True, latent=True)[1], 20000
        error = np.sqrt((np.outer(cov.diagonal(), cov.diagonal()) + cov**2) / count)
        draws = fits[1].sample_y(new[:6], count, latent=True, random_state=0)
        assert (np.abs(np.cov(draws) - cov) < 4 * error).all()

    def test_components(self, fits, new):
        expected, found = (gp.predict_components(new) for gp in fits)
        for name, (mean, std) in expected.items():
            assert (np.abs(found[name].mean - mean) < 0.2 * std).all(), name
        for name in ("Linear", "MainEffects"):
            assert_allclose(found[name].std, expected[name].std, rtol=0.1)

    def test_saving(self, fits, new, tmp_path):
        fits[1].save(tmp_path / "model.gp")
        loaded = pc.load(tmp_path / "model.gp")
        assert_array_equal(loaded.predict(new, True), fits[1].predict(new, True))


@pytest.mark.parametrize("likelihood", ["poisson", "student_t"])
def test_other_likelihoods_agree_with_exact(likelihood):
    (X, f, y), new = table(300), table(50, seed=1)[0]
    y = np.random.default_rng(2).poisson(np.exp(f + 1)) if likelihood == "poisson" else y
    options = {"noise": 0.05, "likelihood": likelihood, "optimize": False}
    (mean, std), found = (
        pc.GPRegressor(LOCAL + LABELS, solver=solver, **options).fit(X, y).predict(new, True)
        for solver in ("exact", FullScale(40, 40))
    )
    assert rmse(found[0] / std, mean / std) < 0.05
    assert_allclose(found[1], std, rtol=0.15)


def test_more_points_are_taken_only_where_they_help():
    rng, notes = np.random.default_rng(0), []
    for columns in (1, 7):
        X = rng.random((1000, columns))
        gp = pc.GPRegressor(RBF(lengthscale=0.8, variance=1), 0.01, solver="full_scale")
        notes.append(gp.set_params(optimize=False).fit(X, X[:, 0]).summary().replace("\n", " "))
    assert ["Predictions use 128 points" in note for note in notes] == [True, False]


@pytest.mark.slow
def test_the_default_keeps_ids_when_it_tunes_on_a_subset(monkeypatch):
    monkeypatch.setattr(choice, "_TUNING_ROWS", 6500)
    rng, rows = np.random.default_rng(0), 8000
    ids, x = rng.integers(800, size=rows + 1000), rng.random(rows + 1000)
    f = rng.normal(size=800)[ids] + 2 * np.sin(6 * x)
    X = pd.DataFrame({"id": ids.astype(str), "x": x})
    gp = pc.GPRegressor().fit(X[:rows], f[:rows] + rng.normal(0, 0.3, rows))
    mean, std = gp.predict(X[rows:], return_std=True, latent=True)
    assert gp.solver_ == "full_scale"
    assert rmse(mean, f[rows:]) < 1.25 * 0.3 / 10**0.5  # the error of a mean of ten rows
    assert 0.92 < np.mean(np.abs(mean - f[rows:]) < 1.96 * std) < 0.98
    effects = gp.predict_components(X[rows:])["effect of id"].mean
    assert np.corrcoef(effects, (f - 2 * np.sin(6 * x))[rows:])[0, 1] > 0.98


@pytest.mark.parametrize("is_rough", [False, True])
def test_a_rough_term_is_added_where_the_data_show_one(is_rough):
    rng = np.random.default_rng(0)
    x = np.linspace(0, 1, 4000)
    f = np.sin(8 * x) + is_rough * np.cumsum(rng.normal(0, 0.02, 4000))
    gp = pc.GPRegressor().fit(x, f + rng.normal(0, 0.1, 4000))
    assert ("nu=0.5" in repr(gp.kernel_)) == is_rough
    if is_rough:
        assert 0.92 < pc.costs.coverage(f, *gp.predict_interval(x, latent=True)) < 0.98


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_a_broad_hill_under_fine_detail_is_followed_into_a_gap(seed, tmp_path):
    """No sum of one curve for each column makes a hill on the diagonal."""
    rng = np.random.default_rng(seed)
    X = rng.random((2800, 2))
    hill = 2 * np.exp(-8 * ((X - 0.75) ** 2).sum(axis=1))
    y = rng.normal(hill + np.sin(40 * X[:, 0] + 25 * X[:, 1]) * np.cos(35 * X[:, 1]), 0.1)
    is_gap = (np.abs(X - 0.75) < 0.2).all(axis=1)
    gp = pc.GPRegressor().fit(X[~is_gap], y[~is_gap])
    assert "lengthscale=Fixed" in repr(gp.kernel_)
    assert pc.costs.coverage(y[is_gap], *gp.predict_interval(X[is_gap])) > 0.9
    assert rmse(gp.predict(X[is_gap]), y[is_gap]) < 0.74  # the detail alone has 0.5
    assert len(gp.predict_components(X[:3])) == 3
    gp.save(tmp_path / "gp")
    assert_array_equal(pc.load(tmp_path / "gp").predict(X[:9]), gp.predict(X[:9]))


def test_bad_settings_are_refused():
    x = np.arange(1e6)
    with pytest.raises(MemoryError, match="smaller blocks"):
        pc.GPRegressor(solver=FullScale(block=10**5)).fit(x, x)
    with pytest.raises(ValueError, match="points must be"):
        pc.GPRegressor(solver=FullScale(0)).fit(x[:9], x[:9])


@pytest.mark.parametrize(("relevant", "least", "most"), [(3, 128, 128), (16, 240, 256)])
def test_the_evidence_has_a_point_for_each_pair_of_columns_that_matter(relevant, least, most):
    X = np.random.default_rng(0).random((900, 20))
    kernel = Matern(lengthscale=np.where(np.arange(20) < relevant, 2.0, 500.0))
    gp = pc.GPRegressor(kernel, noise=0.1, solver="full_scale", optimize=False).fit(X, X[:, 0])
    assert least <= len(gp._fits[0].objective.plan.points) <= most
