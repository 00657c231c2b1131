"""Fits that importance sampling cannot settle, and what ArviZ is told about their draws."""

import pickle

import numpy as np
import pytest
from scipy import special

import probcost as pc

SEEDS = range(3)
SHAPE, DIM = 0.7, 40
MEAN, STD = special.digamma(SHAPE), np.sqrt(special.polygamma(1, SHAPE))


def log_gammas(dim=DIM, **options):
    """Each is mildly skewed, and together they are several nats from any Gaussian."""
    return pc.LogDensity(
        lambda x: ((SHAPE * x - np.exp(x)).sum(1), SHAPE - np.exp(x)), True, dim, **options
    )


@pytest.fixture(scope="module", params=SEEDS)
def fit(request):
    return pc.fit_vi(log_gammas(), rng=request.param)


@pytest.fixture(scope="module")
def unrefined():
    with pytest.warns(pc.AccuracyWarning, match=r"poor fit.*x\[\d+\].*refine=True"):
        return pc.fit_vi(log_gammas(), refine=False)


def test_chains_give_the_moments_and_the_evidence(fit):
    assert (fit.method, fit.reliable, fit.log_evidence.reliable) == ("hmc", True, True)
    x = fit.sample(10_000)["x"]
    np.testing.assert_allclose(x.mean(axis=0), MEAN, atol=0.1 * STD)
    np.testing.assert_allclose(x.std(axis=0), STD, rtol=0.15)
    error = fit.log_evidence.value - DIM * special.gammaln(SHAPE)
    assert abs(error) < 4 * fit.log_evidence.stderr < 0.4
    assert fit.sample(4000, resample=False)["x"].std() < 0.9 * STD
    assert "R-hat" in fit.summary(10)


def test_chains_leave_q_and_its_figures_alone(unrefined):
    fit = pc.fit_vi(log_gammas())
    assert unrefined.method == "importance"
    assert (fit.elbo.value, fit.pareto_k) == (unrefined.elbo.value, unrefined.pareto_k)
    np.testing.assert_array_equal(fit.q.cov, unrefined.q.cov)
    assert fit.n_gradients > unrefined.n_gradients


def test_a_costly_target_gets_short_chains():
    fit = pc.fit_vi(log_gammas(costly=True), "meanfield")
    with pytest.warns(pc.AccuracyWarning):
        unrefined = pc.fit_vi(log_gammas(costly=True), "meanfield", refine=False)
    assert fit.method == "hmc"
    assert fit.n_gradients - unrefined.n_gradients < 1.3 * 8 * 1000  # the last draws may overrun
    np.testing.assert_allclose(fit.sample(1000)["x"].mean(axis=0), MEAN, atol=0.3 * STD)


def test_a_funnel_is_flagged_at_its_scale():
    def funnel(x):
        v, pull = x[:, 0], x[:, 1:] * np.exp(-x[:, :1])
        energy = (x[:, 1:] * pull).sum(1) / 2
        return -(v**2) / 18 - 4.5 * v - energy, np.column_stack([energy - v / 9 - 4.5, -pull])

    with pytest.warns(pc.AccuracyWarning, match=r"(of|on) x\[0\].*non-centred") as caught:
        fit = pc.fit_vi(pc.LogDensity(funnel, True, 10))
    assert "modes" not in str(caught[0].message)
    assert (fit.method, fit.log_evidence.reliable) == ("hmc", False)


@pytest.mark.pymc
def test_chains_go_to_arviz_as_chains(fit):
    import arviz as az

    data = fit.to_arviz(10**6)
    assert data.posterior.sizes["chain"] == 32
    x, statistics = data.posterior["x"].values, data.sample_stats
    np.testing.assert_allclose(statistics["lp"], (SHAPE * x - np.exp(x)).sum(axis=2))
    assert statistics["diverging"].sum() == fit.divergences
    assert float(az.ess(data, method="mean")["x"].min()) == pytest.approx(fit.ess, rel=0.4)
    assert float(az.rhat(data, method="split")["x"].max()) == pytest.approx(fit.r_hat, abs=1e-3)
    assert fit.to_arviz(1280).posterior["x"].shape == (32, 40, DIM)


@pytest.mark.pymc
@pytest.mark.filterwarnings("ignore::probcost.AccuracyWarning")
@pytest.mark.parametrize("dim", [3, 12, 150])
def test_resampled_draws_claim_no_more_than_their_weights_are_worth(dim):
    import arviz as az

    fit = pc.fit_vi(log_gammas(dim), "meanfield", refine=False)
    claimed = np.median(az.ess(fit.to_arviz())["x"])
    assert 0.3 < claimed / min(fit.ess, 4000) < 1.5


@pytest.mark.pymc
def test_a_hierarchy_of_pymc_gets_chains_and_pickles():
    import pymc as pm

    y = np.random.default_rng(0).normal(0, 3, 30)
    with pm.Model() as model:
        tau = pm.HalfNormal("tau", 5)
        pm.Normal("y", tau * pm.Normal("z", shape=30), 1, observed=y)
    fit = pickle.loads(pickle.dumps(pc.fit_vi(model)))
    assert (fit.method, fit.reliable) == ("hmc", True)
    grid = np.linspace(0, 10, 2001)
    weights = special.softmax(-(grid**2) / 50 - 15 * np.log1p(grid**2) - y @ y / (2 + 2 * grid**2))
    mean, draws = weights @ grid, fit.sample(4000)["tau"]
    std = np.sqrt(weights @ (grid - mean) ** 2)
    assert draws.mean() == pytest.approx(mean, abs=0.1 * std)
    assert draws.std() == pytest.approx(std, rel=0.15)
    assert fit.to_arviz(64).log_likelihood["y"].shape == (8, 8, 30)
