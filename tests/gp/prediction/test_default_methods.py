"""Every method of the default model agrees with the others, on every solver."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import probcost as pc
from probcost.gp.inference.objective import Objective
from probcost.gp.model.data import Data
from probcost.gp.model.means import Level
from probcost.gp.model.noise import NoiseModel, Pattern
from probcost.gp.model.space import Space
from probcost.gp.model.transform import Transform
from probcost.gp.solvers import Exact
from probcost.kernels import RBF, Matern
from tests.gp.problems import central_differences, plain

RNG = np.random.default_rng(0)
X = pd.DataFrame({"size": RNG.lognormal(0, 1.2, 90), "x": RNG.random(90), "g": [*"abc"] * 30})
X.loc[[3, 85], "x"] = np.nan
Y = RNG.lognormal(np.log(X["size"]) / 2 + np.sin(4 * X.x.fillna(0.5)), 0.1 + 0.2 * (X.g == "a"))


@pytest.fixture(scope="module", params=["exact", "inducing", "neighbors", "state_space"])
def case(request):
    table = X[["size"]] if request.param == "state_space" else X
    return pc.GPRegressor(solver=request.param).fit(table[:80], Y[:80]), table[80:]


@pytest.mark.parametrize("latent", [False, True])
def test_quantiles_cdf_moments_and_draws_describe_one_distribution(case, latent):
    (gp, new), levels = case, [0.03, 0.5, 0.9]
    quantiles, draws = gp.predict_quantiles(new, levels, latent), gp.sample_y(new, 20000, 0, latent)
    for level, values in zip(levels, quantiles.T, strict=True):
        assert_allclose(gp.predict_cdf(new, values, latent), level, atol=1e-9)
        assert_allclose((draws < values[:, None]).mean(axis=1), level, atol=0.015)
    mean, std = gp.predict(new, return_std=True, latent=latent)
    fine = gp.predict_quantiles(new, stats.norm.cdf(scores := np.linspace(-6, 6, 400)), latent)
    weights = stats.norm.pdf(scores) / stats.norm.pdf(scores).sum()
    assert_allclose(fine @ weights, mean, rtol=2e-3)
    assert_allclose((fine - mean[:, None]) ** 2 @ weights, std**2, rtol=2e-2)
    covariance = gp.predict(new, return_cov=True, latent=latent)[1]
    assert_allclose(covariance.diagonal(), std**2, rtol=1e-6)


def test_the_density_is_the_slope_of_the_cdf(case):
    (gp, new), y = case, Y[80:]
    slopes = (gp.predict_cdf(new, y * (1 + 1e-6)) - gp.predict_cdf(new, y * (1 - 1e-6))) / (
        2e-6 * y
    )
    assert_allclose(np.exp(gp.log_predictive_density(new, y)), slopes, rtol=1e-5)


def test_components_and_the_posterior_give_the_latent_mean(case):
    gp, new = case
    mean, parts = gp.predict(new, latent=True), gp.predict_components(new)
    assert_allclose(sum(part.mean for part in parts.values()), mean)
    assert_allclose(gp.posterior(new).mean, mean)
    assert ("effect of g" in parts) == (gp.solver_ in ("exact", "inducing"))


def test_gradients_are_in_the_users_units(case):
    gp, new = case
    ahead, behind = (
        np.array(gp.predict(new.assign(size=new["size"] + step), return_std=True)) ** [[1], [2]]
        for step in (1e-4, -1e-4)
    )
    found = np.array(gp.predict_gradient(new))[:, :, 0]
    assert_allclose(found, (ahead - behind) / 2e-4, rtol=1e-3, atol=1e-5)


def test_a_saved_model_updates_and_predicts_alike(case, tmp_path):
    gp, new = case
    gp.save(tmp_path / "first")
    loaded = pc.load(tmp_path / "first")
    assert_array_equal(loaded.predict(new, return_std=True), gp.predict(new, return_std=True))
    assert loaded.summary() == gp.summary()
    loaded.update(new, Y[80:]).save(tmp_path / "second")
    again = pc.load(tmp_path / "second")
    assert_array_equal(again.predict_interval(new), loaded.predict_interval(new))
    after, before = (each.log_predictive_density(new, Y[80:]).sum() for each in (again, gp))
    assert after > before
    assert again.loo()[0].shape == (90,)


def test_a_named_log_is_the_plain_model_of_the_logs():
    x, center = X["size"].to_numpy(), np.median(Y)
    kernel = RBF(lengthscale=3.0, variance=center**2)  # the transform has slope 1 at the median
    gp = pc.GPRegressor(kernel, 0.1 * center**2, 2.0, optimize=False, transform="log").fit(x, Y)
    logs = pc.GPRegressor(RBF(lengthscale=3.0, variance=1.0), 0.1, np.log(2), optimize=False)
    mean, std = logs.fit(x, np.log(Y)).predict(x[:5], return_std=True)
    truth = stats.lognorm(std, scale=np.exp(mean))
    assert_allclose(gp.predict(x[:5], return_std=True), [truth.mean(), truth.std()], rtol=1e-4)
    expected = logs.log_marginal_likelihood_value_ - np.log(Y).sum()
    assert gp.log_marginal_likelihood_value_ == pytest.approx(expected)


def test_the_gradient_in_the_power_and_the_pattern_matches_differences():
    x = X[["size"]].to_numpy()
    data = Data.of(Level(1.0), x, Y, y_var=0.01).transformed(Transform.to_learn(Y))
    noise = NoiseModel(0.1, True, Pattern.of(0, np.array([1.0, 3.0]), 1.0, 2.0, 1.0), True)
    start = Space(Matern().bind(pc.GPRegressor().fit(x[:2], Y[:2])._inputs), noise, data).start
    objective, theta = Objective.prepare(start, data, Exact()), start.theta - 0.3
    expected = central_differences(lambda theta: objective(theta).value, theta)
    assert_allclose(objective(theta, 2).gradient, expected, rtol=1e-5)


@pytest.mark.parametrize("solver", ["exact", "state_space"])
def test_averaging_adds_the_variance_of_the_linearised_mean(solver):
    x, new = X.x.to_numpy()[5:35], np.linspace(-0.2, 1.2, 7)[:, None]
    fit = (
        pc.GPRegressor(Matern(), solver=solver).fit(x, np.sin(5 * x) + X["size"][:30] / 20)._fits[0]
    )
    (theta,), root, (member,) = fit.ensemble.thetas, fit.ensemble.root, fit.members()
    slopes = central_differences(lambda t: fit.optimum.at(t).processes[0].predict(new)[0], theta)
    added = member.processes[0].predict(new)[1] - fit.optimum.at(theta).processes[0].predict(new)[1]
    assert_allclose(added, ((slopes @ root) ** 2).sum(axis=1), rtol=1e-4)


def test_a_weight_divides_the_noise_and_zero_drops_the_row():
    x, weights = X["size"].to_numpy(), np.resize([0.5, 0, 4], 90)
    kernel, kept = RBF(lengthscale=2.0, variance=1.0), weights > 0
    gp = pc.GPRegressor(kernel, 0.2, optimize=False).fit(x, Y, sample_weight=weights)
    known = pc.GPRegressor(kernel, pc.Fixed(0), optimize=False)
    known.fit(x[kept], Y[kept], y_var=0.2 / weights[kept])
    assert_allclose(gp.predict(x, True, latent=True), known.predict(x, True, latent=True))


@pytest.mark.parametrize("likelihood", ["poisson", "student_t", "classes"])
def test_in_other_likelihoods_a_weight_is_a_number_of_copies(likelihood):
    x, y, weights = X["size"].to_numpy()[:20], np.rint(Y[:20]) % 3, np.resize([1, 3, 2], 20)
    options = {"kernel": RBF(lengthscale=2.0, variance=1.0), "mean": 0.0, "optimize": False}
    if likelihood == "classes":
        gp = pc.GPClassifier(**options)
    else:
        gp = pc.GPRegressor(noise=0.3, likelihood=likelihood, **options)
    weighted = gp.fit(x, y, sample_weight=weights).log_marginal_likelihood_value_
    copied = gp.fit(x.repeat(weights), y.repeat(weights)).log_marginal_likelihood_value_
    assert weighted == pytest.approx(copied, abs=1e-5)


def test_the_cdf_of_counts_is_a_staircase():
    gp = plain(likelihood="poisson").fit(np.arange(20), np.arange(20) % 4)
    below, zero, between, one = gp.predict_cdf(np.full(4, 5.0), [-0.5, 0, 0.7, 1])
    masses = np.exp(gp.log_predictive_density([5.0, 5.0], [0, 1]))
    assert_allclose([below, zero, between, one], [0, masses[0], masses[0], masses.sum()], atol=1e-6)


@pytest.mark.parametrize(
    ("options", "given", "message"),
    [
        ({}, {"sample_weight": [1, -1, 1]}, "0 or more, but found -1"),
        ({}, {"sample_weight": [0, 0, 0]}, "Every sample_weight is zero"),
        ({}, {"sample_weight": [1, 1]}, "each of 3 rows"),
        ({"transform": "log"}, {}, "above 0, but found 0"),
        ({"transform": "sqrt"}, {}, "transform must be"),
        ({"noise": "loud"}, {}, "noise must be"),
        ({"average": "often"}, {}, "average must be"),
        ({"transform": "log", "likelihood": "poisson"}, {}, "need likelihood='gaussian'"),
        ({"noise": "varying", "optimize": False}, {}, "need optimize=True"),
    ],
)
def test_bad_arguments_are_named(options, given, message):
    with pytest.raises(ValueError, match=message):
        pc.GPRegressor(**options).fit([0, 1, 2], [1, 0, 2], **given)
