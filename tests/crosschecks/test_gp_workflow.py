"""`to_pymc` against our own density, and hyperposteriors and latent posteriors against NUTS."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from pytensor.compile import Mode
from scipy import optimize, stats
from scipy.special import log_softmax

import probcost as pc
from probcost.gp.hyperparameters.density import Density
from probcost.gp.hyperparameters.priors import Prior
from probcost.kernels import (
    RBF,
    Categorical,
    Constant,
    Linear,
    Matern,
    Periodic,
    Radial,
    RationalQuadratic,
)
from tests.crosschecks import nuts
from tests.gp.problems import plain

pytestmark = pytest.mark.pymc

UNCOMPILED = Mode("py", None)
RNG = np.random.default_rng(0)
X = RNG.uniform(0, 5, (14, 2))
Y = np.sin(X[:, 0]) + 0.3 * X[:, 1] + RNG.normal(0, 0.2, 14)
TABLE = pd.DataFrame(
    {
        "when": pd.Timestamp("2024-01-01") + pd.to_timedelta(X[:, 0], unit="s"),
        "km/h": X[:, 1],
        "site": list("abcab" * 3)[:14],
    }
)


def log_density_of(model):
    """With the mean's coefficients integrated out, in which it is quadratic."""
    logp, start = model.compile_logp(mode=UNCOMPILED), model.initial_point()
    names = [variable.name for variable in model.value_vars if variable.name != "mean_raw"]

    def density(point):
        values = dict(zip(names, point, strict=True))
        if "mean_raw" not in start:
            return logp(values)
        steps = np.eye(len(start["mean_raw"]))

        def at(step):
            return logp(values | {"mean_raw": start["mean_raw"] + step})

        centre, ahead = at(0), np.array([at(step) for step in steps])
        bends = np.array([[at(a + b) for a in steps] for b in steps])
        precision = ahead + ahead[:, None] - bends - centre
        slope = ahead - centre + precision.diagonal() / 2
        gain = slope @ np.linalg.solve(precision, slope) - np.linalg.slogdet(precision)[1]
        return centre + gain / 2

    return density


def assert_same_density(gp, priors=None):
    fit = gp._fits[0]
    prior = Prior.of(fit, priors)
    points = prior.outline.mean + np.random.default_rng(1).uniform(-1, 1, (4, len(gp.theta_)))
    theirs = np.array([*map(log_density_of(gp.to_pymc(priors)), points)])
    ours = Density(fit, prior).values(points)
    assert np.ptp(ours) > 0.1
    # PyMC adds 1e-12 to squared distances, which moves the roughest kernel by 1e-6.
    assert_allclose(theirs - theirs[0], ours - ours[0], atol=2e-3)


KERNELS = {
    "materns": Matern(nu=0.5, columns=[0]) + Matern(nu=1.5) * Matern(nu=3.5, lengthscale=2.0),
    "smooth": RBF(variance=pc.Fixed(0.7)) + RationalQuadratic(lengthscale=pc.Fixed([1.0, 2.0])),
    "structured": Periodic() + Linear() * Constant() + Linear(variance=1.0, center=1.0),
}


@pytest.mark.parametrize("name", KERNELS)
def test_kernels_match(name):
    assert_same_density(pc.GPRegressor(KERNELS[name], mean=0.5, optimize=False).fit(X, Y))


@pytest.mark.parametrize(
    "mean", ["constant", "linear", lambda X: X[:, 1] / 3], ids=["constant", "linear", "callable"]
)
def test_means_and_known_variances_match(mean):
    assert_same_density(pc.GPRegressor(mean=mean).fit(X, Y, y_var=np.linspace(0, 0.1, 14)))


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_timestamps_labels_and_extreme_units_match(scale):
    kernel = Matern() * Categorical(variance=pc.Fixed(1.0))
    assert_same_density(pc.GPRegressor(kernel).fit(TABLE, scale * (Y + 1000)))


def test_users_priors_match():
    distributions = [
        stats.lognorm(0.5, scale=2),
        stats.gamma(a=3, scale=0.5),
        stats.invgamma(3, 0, 4),
        stats.expon(scale=2),
        stats.halfnorm(scale=3),
        stats.halfcauchy(scale=2),
        stats.weibull_min(1.5, scale=2),
        stats.uniform(0.5, 3),
        stats.norm(1, 2),
        stats.truncnorm(-1, 2, 2, 1),
    ]
    gp = pc.GPRegressor(mean=0.0, optimize=False).fit(np.tile(X, 6), Y)
    assert_same_density(gp, dict(zip(gp.theta_names_[1:], distributions, strict=False)))


def test_names_and_the_mean_are_laid_out_as_the_fits():
    gp = pc.GPRegressor(mean="linear").fit(X, Y)
    model = gp.to_pymc()
    assert [variable.name for variable in model.free_RVs] == [*gp.theta_names_, "mean_raw"]
    fitted = {f"{name}_log__": x for name, x in zip(gp.theta_names_, gp.theta_, strict=True)}
    logp, start = model.compile_logp(mode=UNCOMPILED), model.initial_point()["mean_raw"]
    best = optimize.minimize(lambda raw: -logp(fitted | {"mean_raw": raw}), start).x
    assert_allclose(model["mean"].eval({"mean_raw": best}, mode=UNCOMPILED), gp.mean_, rtol=1e-3)


def test_the_automatic_model_has_the_same_density():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.lognormal(0, 1.5, 25), "b": rng.random(25), "c": [*"xyzzy"] * 5})
    table.loc[3, "b"] = np.nan
    y = rng.lognormal(np.log(table.a) / 2 + (table.c == "x"), 0.2)
    assert_same_density(pc.GPRegressor().fit(table, y, sample_weight=rng.uniform(1, 3, 25)))


def test_pymc_can_intervene_in_the_model():
    model = pm.do(pc.GPRegressor().fit(X, Y).to_pymc(), {"noise": 0.15})
    assert "noise" not in [variable.name for variable in model.free_RVs]


def test_several_outputs_give_separate_models_even_inside_another():
    with pm.Model() as outer:
        models = plain().fit(X, np.column_stack([Y, -Y])).to_pymc()
    assert not outer.free_RVs
    assert_allclose([model.rvs_to_values[model["y"]].data for model in models], [Y, -Y])


def test_refusals_name_their_cause():
    class Cauchy(Radial):
        def profile(self, r2):
            return 1 / (1 + r2)

    with pytest.raises(ValueError, match="the kernel Cauchy"):
        pc.GPRegressor(RBF() + Cauchy(), optimize=False).fit(X, Y).to_pymc()
    gp = pc.GPRegressor().fit(X, Y)
    with pytest.raises(ValueError, match="'noise', fisk"):
        gp.to_pymc({"noise": stats.fisk(2)})
    with pytest.raises(ValueError, match="gamma with loc=1"):
        gp.to_pymc({"noise": stats.gamma(2, 1)})
    x = np.arange(5001.0)
    many = pc.GPRegressor(solver=pc.solvers.Inducing(), optimize=False).fit(x, np.sin(x / 2000))
    with pytest.raises(ValueError, match="5,001 rows"):
        many.to_pymc()


@pytest.mark.slow
def test_arviz_takes_any_column_name():
    gp = pc.GPRegressor().fit(TABLE[["when", "km/h"]], Y)
    names = az.summary(gp.hyperposterior().to_arviz(), kind="stats").index
    assert list(names) == [name.replace("km/h", "km_h") for name in gp.theta_names_]


@pytest.mark.slow
def test_hyperposterior_matches_nuts():
    gp = pc.GPRegressor(RBF(), mean=0.0).fit(X[:, 0], Y)
    theirs = nuts.sample(gp.to_pymc(), draws=1500, tune=400, target_accept=0.9)
    for name, draws in gp.hyperposterior().sample(4000).items():
        ours, logs = np.log(draws), np.log(theirs[name])
        assert abs(ours.mean() - logs.mean()) < 0.15 * logs.std()
        assert ours.std() == pytest.approx(logs.std(), rel=0.15)


LINE = np.linspace(0, 6, 24)
WAVE = 1.5 * np.sin(LINE)
FIXED = Matern(lengthscale=pc.Fixed(1.5), variance=pc.Fixed(2.0))


def observations(likelihood):
    rng = np.random.default_rng(2)
    return {
        "poisson": rng.poisson(np.exp(1 + WAVE)),
        "student_t": WAVE + 0.3 * rng.standard_t(4, 24),
        "bernoulli": (rng.logistic(size=24) < WAVE).astype(int),
        "softmax": np.argmax(np.outer(WAVE, [-1, 0, 1]) + rng.gumbel(size=(24, 3)), axis=1),
    }[likelihood]


def assert_near_nuts(gp, mean, std):
    """VI is approximate: means within 0.1 posterior sd, and sds within 12%."""
    f = nuts.sample(gp.to_pymc(), draws=2000, tune=300)["f"]
    spread = f.std(axis=(0, 1))
    assert np.abs((mean - f.mean(axis=(0, 1))) / spread).max() < 0.1
    assert_allclose(std, spread, rtol=0.12)


@pytest.mark.slow
def test_classifiers_latent_posterior_matches_nuts():
    gp = pc.GPClassifier(FIXED, mean=0.0).fit(LINE, observations("bernoulli"))
    assert_near_nuts(gp, *gp.predict_latent(LINE))


@pytest.mark.slow
def test_poisson_latent_posterior_matches_nuts():
    gp = pc.GPRegressor(FIXED, pc.Fixed(0), 0.5, "poisson").fit(LINE, observations("poisson"))
    assert_near_nuts(gp, *gp.predict(LINE, return_std=True, latent=True))


def at_a_random_point(model, *variables):
    rng, start = np.random.default_rng(0), model.initial_point()
    point = {name: x + rng.normal(0, 0.3, x.shape) for name, x in start.items()}
    outputs = model.replace_rvs_by_values(list(variables))
    options = {"inputs": model.value_vars, "on_unused_input": "ignore", "mode": UNCOMPILED}
    return point, model.compile_fn(outputs, **options)(point)


@pytest.mark.parametrize("likelihood", ["poisson", "student_t"])
def test_regressors_likelihoods_match_scipy(likelihood):
    y = observations(likelihood)
    model = pc.GPRegressor(FIXED, 0.1, likelihood=likelihood).fit(LINE, y).to_pymc()
    variables = model["f"], model["mean"], model["noise"], model.observedlogp
    point, (f, mean, noise, logp) = at_a_random_point(model, *variables)
    assert_allclose(f, mean + np.linalg.cholesky(FIXED(LINE)) @ point["f_raw"][:, 0], atol=1e-4)
    if likelihood == "poisson":
        expected = stats.nbinom(1 / noise, 1 / (1 + noise * np.exp(f))).logpmf(y)
    else:
        expected = stats.t(4, f, noise**0.5).logpdf(y)
    assert logp == pytest.approx(expected.sum())


def test_softmax_matches_scipy():
    y = observations("softmax")
    model = pc.GPClassifier(FIXED).fit(LINE, y).to_pymc()
    point, (means, logp) = at_a_random_point(model, model["mean"], model.observedlogp)
    logs = log_softmax(means + np.linalg.cholesky(FIXED(LINE)) @ point["f_raw"], axis=1)
    assert logp == pytest.approx(logs[np.arange(len(y)), y].sum(), abs=1e-3)
