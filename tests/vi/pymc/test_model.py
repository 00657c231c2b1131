"""PyMC models as targets, and ArviZ data as results."""

import pickle

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.ops import wrap_py
from scipy import integrate, special, stats

import probcost as pc

pytestmark = pytest.mark.pymc

_rng = np.random.default_rng(0)
X = _rng.normal(size=(30, 2))
Y = X @ [1, -2] + _rng.normal(size=30)


def regression(x=X, y=Y):
    with pm.Model(coords={"feature": ["a", "b"], "row": range(30)}) as model:
        features = pm.Data("X", x, dims=("row", "feature"))
        beta = pm.Normal("beta", 0, 5, dims="feature")
        mean = pm.Deterministic("mean", features @ beta, dims="row")
        pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=y, dims="row")
    return model


@pytest.fixture(scope="module")
def fitted():
    model = regression()
    return model, pc.fit_vi(model)


def test_draws_are_named_and_on_the_models_scale(fitted):
    draws = fitted[1].sample(100)
    shapes = {name: values.shape for name, values in draws.items()}
    assert shapes == {"beta": (100, 2), "sigma": (100,), "mean": (100, 30)}
    np.testing.assert_allclose(draws["mean"], draws["beta"] @ X.T)
    assert np.log(draws["sigma"]).mean() == pytest.approx(fitted[1].q.mean[2], abs=0.06)
    assert "(20 more)" in fitted[1].summary()


def test_arviz_data_has_labels_data_and_likelihood(fitted):
    data = fitted[1].to_arviz(500)
    assert type(data).__name__ == ("InferenceData" if az.__version__ < "1" else "DataTree")
    assert data.posterior["beta"].dims == ("chain", "draw", "feature")
    assert list(data.posterior["feature"].values) == ["a", "b"]
    assert data.posterior.attrs["elbo"] == fitted[1].elbo.value
    np.testing.assert_array_equal(data.observed_data["y"], Y)
    np.testing.assert_array_equal(data.constant_data["X"], X)
    mean, sigma = data.posterior["mean"].values, data.posterior["sigma"].values
    assert data.log_likelihood["y"].dims == ("chain", "draw", "row")
    np.testing.assert_allclose(
        data.log_likelihood["y"], stats.norm.logpdf(Y, mean, sigma[..., None])
    )
    assert not hasattr(fitted[1].to_arviz(5, log_likelihood=False), "log_likelihood")


def test_arviz_and_pymc_work_on_the_result(fitted):
    model, fit = fitted
    data, blind = fit.to_arviz(1000), pc.fit_vi(regression(x=X[::-1])).to_arviz(1000)
    assert "beta[b]" in az.summary(data, var_names=["beta"]).index
    assert az.loo(data, pointwise=True).pareto_k.shape == (30,)
    assert list(az.compare({"blind": blind, "right": data}).index) == ["right", "blind"]
    predicted = pm.sample_posterior_predictive(
        data, model, random_seed=0, progressbar=False, compile_kwargs={"mode": "FAST_COMPILE"}
    )
    assert np.corrcoef(predicted.posterior_predictive["y"].values[0].mean(0), Y)[0, 1] > 0.8
    assert pc.fit_vi(model).elbo.value == fit.elbo.value
    assert list(fit.to_arviz(5).log_likelihood.data_vars) == ["y"]


def test_var_names_and_coords_shape_the_output(fitted):
    fit = fitted[1]
    assert list(fit.sample(5, var_names=["sigma", "beta"])) == ["sigma", "beta"]
    np.testing.assert_array_equal(fit.sample(5, var_names="mean")["mean"], fit.sample(5)["mean"])
    assert list(fit.to_arviz(5, var_names=["beta"]).posterior.data_vars) == ["beta"]
    assert "beta[b]" in fit.summary()
    assert "mean[29]" in (text := fit.summary(var_names=["mean"]))
    assert "sigma" not in text
    with pytest.raises(ValueError, match=r"var_names must be some of .*'sigma'.*not \['sd'\]"):
        fit.sample(5, var_names=["sd"])


def test_a_log_density_goes_to_arviz_too():
    data = pc.fit_vi(lambda x: -(x**2).sum(1), dim=3).to_arviz(100)
    assert data.posterior["x"].shape == (1, 100, 3)


def test_the_model_is_unchanged_and_later_changes_do_not_reach_the_fit():
    model = regression()
    before = pytensor.dprint([*model.basic_RVs, *model.deterministics], file="str")
    fit = pc.fit_vi(model)
    pm.set_data({"X": 0 * X}, model=model)
    data = fit.to_arviz(50)
    assert pytensor.dprint([*model.basic_RVs, *model.deterministics], file="str") == before
    np.testing.assert_allclose(data.posterior["mean"], data.posterior["beta"].values @ X.T)
    np.testing.assert_array_equal(data.constant_data["X"], X)


def test_a_seed_fixes_the_fit_and_the_elbo_agrees(fitted):
    model, fit = fitted
    np.testing.assert_equal(pc.fit_vi(model).sample(20), fit.sample(20))
    again = pc.elbo(model, fit.q, rng=1)
    assert abs(again.value - fit.elbo.value) < 4.5 * np.hypot(again.stderr, fit.elbo.stderr)


def test_transforms_and_potentials_give_the_conjugate_evidence():
    with pm.Model() as model:
        pm.Binomial("heads", 10, pm.Beta("p", 1, 1), observed=7)
        pm.Poisson("count", pm.Gamma("rate", 2, 1), observed=3)
        pm.Potential("tilt", 1.0 * pm.Normal("x"))
    fit = pc.fit_vi(model)
    expected = -np.log(11) + stats.nbinom.logpmf(3, 2, 0.5) + 0.5
    assert abs(fit.log_evidence.value - expected) < 4 * fit.log_evidence.stderr
    draws = fit.sample(20_000)
    for name, truth in {
        "p": stats.beta(8, 4),
        "rate": stats.gamma(5, scale=0.5),
        "x": stats.norm(1),
    }.items():
        assert draws[name].mean() == pytest.approx(truth.mean(), abs=0.04 * truth.std())
        assert draws[name].std() == pytest.approx(truth.std(), rel=0.04)


@pytest.mark.parametrize(
    ("link", "log_link"),
    [(pm.math.sigmoid, special.log_expit), (pm.math.invprobit, special.log_ndtr)],
)
def test_a_saturated_link_is_fitted(link, log_link):
    x, y = np.array([-9e4, -2e3, -1e3, 500, 1e3, 3e3, 8e4]), np.array([0, 0, 1, 0, 1, 1, 1])
    with pm.Model() as model:
        pm.Bernoulli("y", link(pm.Normal("b", 0.1, 1) * x), observed=y)
    b = np.linspace(-0.002, 0.02, 20_001)
    density = stats.norm.pdf(b, 0.1) * np.exp(log_link(b[:, None] * x * (2 * y - 1)).sum(1))
    fit = pc.fit_vi(model)
    error = fit.log_evidence.value - np.log(integrate.trapezoid(density, b))
    assert abs(error) < 4 * fit.log_evidence.stderr


def test_a_far_tail_is_fitted():
    with pm.Model() as model:
        latent = pm.Normal.dist(pm.Normal("mu"), 1)
        pm.Censored("y", latent, lower=None, upper=100, observed=[100.0])
    fit = pc.fit_vi(model)
    assert fit.elbo.value == pytest.approx(stats.norm.logsf(100, 0, np.sqrt(2)), abs=1e-3)


def test_a_bound_that_the_data_impose_is_reported():
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Pareto("theta", 2, 1), observed=[1, 2, 3])
    with pytest.warns(pc.AccuracyWarning, match="outside the target's support"):
        fit = pc.fit_vi(model)
    assert fit.elbo.value == -np.inf
    assert fit.elbo.n_nonfinite > 0


def test_minibatches_and_named_dimensions_give_the_plain_posterior():
    import pymc.dims as pmd

    with pm.Model() as minibatched:
        x, y = pm.Minibatch(X, Y, batch_size=5)
        pm.Normal("y", x @ pm.Normal("beta", shape=2), 1, observed=y, total_size=30)
    with pm.Model(coords={"row": range(30), "feature": range(2)}) as named:
        mean = (pmd.Data("X", X, dims=("row", "feature")) * pmd.Normal("beta", dims="feature")).sum(
            "feature"
        )
        pmd.Normal("y", mean, 1, observed=pmd.as_xtensor(Y, dims=("row",)))
    posterior, _ = pc.Gaussian([0, 0], 1.0).observe(Y, X, noise=1.0)
    for model in (minibatched, named):
        fit = pc.fit_vi(model)
        assert pc.divergences.kl(fit.q, posterior) < 1e-9
        assert fit.to_arviz(7).log_likelihood["y"].shape == (1, 7, 30)


def test_minibatches_keep_initial_values_and_the_order_of_variables():
    with pm.Model() as model:
        x, y = pm.Minibatch(X, Y, batch_size=5)
        second, first = pm.Normal("second", initval=0.3), pm.Normal("first")
        pm.Normal("y", x[:, 0] * first + x[:, 1] * second, 1, observed=y, total_size=30)
    posterior, _ = pc.Gaussian([0, 0], 1.0).observe(Y, X[:, ::-1], noise=1.0)
    assert pc.divergences.kl(pc.fit_vi(model).q, posterior) < 1e-9
    assert model.rvs_to_initial_values[second] == 0.3


@pytest.mark.parametrize(
    "use",
    [
        lambda mu, y: pm.Potential("data", 6 * pm.logp(pm.Normal.dist(mu), y).sum()),
        lambda mu, y: pm.Normal("data", mu, 1, observed=y),
        lambda mu, y: pm.Normal("data", mu + y.sum()),
    ],
)
@pytest.mark.filterwarnings("ignore:total_size")
def test_a_minibatch_of_unknown_weight_is_refused(use):
    with pm.Model() as model:
        use(pm.Normal("mu"), pm.Minibatch(Y, batch_size=5))
    with pytest.raises(ValueError, match="'data' uses a minibatch"):
        pc.fit_vi(model)


def test_a_fit_is_a_snapshot_that_pickles():
    x = X.copy()
    with pm.Model() as model:
        double = wrap_py(itypes=[pt.dscalar], otypes=[pt.dscalar])(lambda a: np.array(2 * a))
        a, offset = pm.Normal("a"), pm.Data("offset", 1.0)
        mean = pm.Deterministic("mean", x[:, 0] * a + offset)
        pm.Deterministic("double", double(a))
        pm.Normal("y", mean, 1, observed=Y)
        fit = pc.fit_vi(model)
        pm.Deterministic("later", pm.Normal("b") + a)
        pm.set_data({"offset": 5.0})
        x[:] = 0
    draws = fit.sample(5)
    assert list(draws) == ["a", "mean", "double"]
    np.testing.assert_allclose(draws["mean"], np.outer(draws["a"], X[:, 0]) + 1)
    copy = pickle.loads(pickle.dumps(fit))
    np.testing.assert_equal(copy.sample(5), draws)
    assert copy.sample(10_000)["a"].mean() == pytest.approx(fit.q.mean[0], abs=0.01)
    likelihood = copy.to_arviz(5).log_likelihood["y"][0]
    np.testing.assert_allclose(likelihood, stats.norm.logpdf(Y, draws["mean"]))


def test_a_random_deterministic_is_drawn_afresh_and_repeats_with_the_seed():
    with pm.Model() as model, pytensor.config.change_flags(mode="FAST_COMPILE"):
        pm.Deterministic("again", pm.Normal.dist(pm.Normal("mu"), 2))
        fit = pc.fit_vi(model)
        draws = fit.sample(1000)
    assert stats.kstest(draws["again"] - draws["mu"], stats.norm(0, 2).cdf).pvalue > 1e-3
    np.testing.assert_equal(fit.sample(1000), draws)


@pytest.mark.parametrize("kappa", [0.01, 1, 5, 50])
@pytest.mark.parametrize("centres", [[3.1], [0.5, -3.0, 2.0]])
def test_angles_have_one_mode_and_the_right_evidence(centres, kappa):
    with pm.Model() as model:
        angles = pm.VonMises("angles", 0, 1e-9, shape=len(centres))
        pm.VonMises("y", angles, kappa, observed=centres)
    fit = pc.fit_vi(model)
    assert abs(fit.log_evidence.value + len(centres) * np.log(2 * np.pi)) < max(
        4 * fit.log_evidence.stderr, 1e-6
    )
    turns = np.exp(1j * (fit.sample(4000)["angles"] - centres)).mean(axis=0)
    assert turns == pytest.approx(special.i1e(kappa) / special.i0e(kappa), abs=0.07)
    assert pc.elbo(model, fit.q).value == pytest.approx(fit.elbo.value, abs=0.1)


def test_discrete_variables_are_named():
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):
        pm.Poisson(
            "counts", pm.Poisson("k", 3) + pm.HalfNormal("s"), observed=np.array([1, np.nan])
        )
    with pytest.raises(ValueError, match="discrete: k, counts_unobserved"):
        pc.fit_vi(model)


def test_impossible_data_are_named():
    with pm.Model() as model:
        pm.Exponential("waits", pm.HalfNormal("rate"), observed=[1, -1])
    with pytest.raises(ValueError, match=r"no start.*not finite: waits"):
        pc.fit_vi(model)


def test_a_model_needs_free_variables():
    with pytest.raises(ValueError, match="no free variables"):
        pc.fit_vi(pm.Model())
