"""Variational moments against NUTS and reference draws, and the evidence against SMC."""

import numpy as np
import pymc as pm
import pytest

import probcost as pc
from benchmarks import posteriors
from tests.crosschecks import nuts

pytestmark = pytest.mark.pymc


@pytest.fixture(scope="module")
def model():
    """Few counts in few groups: skewed, and so not a Gaussian in disguise."""
    rng = np.random.default_rng(0)
    group, x = np.arange(12) % 3, rng.normal(size=12)
    with pm.Model() as model:
        effects = pm.Gamma("tau", 3, 6) * pm.Normal("z", shape=3)
        rate = pm.math.exp(effects[group] + pm.Normal("slope") * x)
        pm.Poisson("y", rate, observed=rng.poisson(np.exp(0.5 * x + group / 2)))
    return model


@pytest.fixture(scope="module")
def fit(model):
    return pc.fit_vi(model)


@pytest.mark.slow
def test_moments_match_nuts(model, fit):
    ours = fit.sample(100_000)  # enough that the chains' error is the only one
    for name, chains in nuts.sample(model, draws=1500, target_accept=0.95).items():
        mean = ours[name].mean(axis=0)
        nuts.assert_mean(chains, mean)
        nuts.assert_mean((chains - mean) ** 2, ours[name].var(axis=0))


@pytest.mark.slow
def test_the_evidence_matches_smc(model, fit):
    trace = pm.sample_smc(
        1000, chains=4, cores=1, model=model, random_seed=0, progressbar=False,
        compute_convergence_checks=False,
    )  # fmt: skip
    stages = [
        np.hstack(chain).astype(float)
        for chain in trace.sample_stats["log_marginal_likelihood"].values.reshape(4, -1)
    ]
    runs = np.array([stage[np.isfinite(stage)][-1] for stage in stages])
    stderr = np.hypot(runs.std(ddof=1) / 2, fit.log_evidence.stderr)
    assert abs(fit.log_evidence.value - runs.mean()) < 6 * stderr < 0.5  # t, on 3 degrees
    assert fit.elbo.value < fit.log_evidence.value


@pytest.mark.parametrize("name", ["eight_schools", "earnings", "garch11", "mesquite"])
def test_moments_match_reference_draws(data_folder, name):
    fit = pc.fit_vi(posteriors.load_model(data_folder, name))
    assert posteriors.is_accurate(*posteriors.errors(data_folder, name, fit.sample(4000)))
