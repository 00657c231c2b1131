"""GP posteriors against NUTS, and the evidence against PyMC's own log probability."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import probcost as pc
from probcost.kernels import RBF, Linear, Matern, Periodic, RationalQuadratic
from tests.crosschecks import nuts

pytestmark = pytest.mark.pymc

X = np.array([[0.0, 1], [0.7, -1], [1.5, 0.5], [2.2, 2], [3.1, 0], [4, -0.5]])
Y = np.array([3.0, 4.5, 4, 1, 2.5, 5])
Y_VAR = np.array([0, 0.1, 0.3, 0, 0.2, 0.1])
NEW = np.array([[1.1, 0], [1.6, -0.4], [7, 3]])
NOISE = 0.5
MEANS = {"known": 2.0, "constant": "constant", "linear": "linear"}


@pytest.fixture(scope="module")
def draws():
    """The function at NEW, where an estimated mean has a flat prior."""
    points = np.vstack([X, NEW])
    covariance = (1.5 * pm.gp.cov.Matern52(2, ls=[1.0, 2.0]))(points).eval()
    with pm.Model() as model:
        trends = {
            "known": 2.0,
            "constant": pm.Flat("level"),
            "linear": pm.Flat("intercept") + (points - X.mean(axis=0)) @ pm.Flat("slopes", shape=2),
        }
        for name, trend in trends.items():
            f = trend + np.linalg.cholesky(covariance) @ pm.Normal(f"z_{name}", shape=len(points))
            pm.Normal(f"y_{name}", f[: len(X)], np.sqrt(NOISE + Y_VAR), observed=Y)
            pm.Deterministic(name, f[len(X) :])
    return nuts.sample(model)


@pytest.mark.parametrize("name", MEANS)
def test_posterior_matches_nuts(draws, name):
    kernel = Matern(lengthscale=[1.0, 2.0], variance=1.5)
    gp = pc.GPRegressor(kernel, NOISE, MEANS[name], optimize=False).fit(X, Y, Y_VAR)
    posterior = gp.posterior(NEW)
    nuts.assert_moments(draws[name], posterior.mean, posterior.cov)
    mean, std = gp.predict(NEW, return_std=True, latent=True)
    nuts.assert_mean((draws[name] - mean) ** 2, std**2)


def test_evidence_matches_pymc():
    cov = pm.gp.cov
    ours = (
        Matern(nu=1.5, lengthscale=[1.0, 2.0], variance=1.5)
        + RBF(lengthscale=3, variance=1) * Periodic(period=2, lengthscale=1.4, variance=0.7)
        + RationalQuadratic(alpha=0.8, lengthscale=2, variance=0.3, columns=[1])
        + Linear(variance=0.2, center=1.0)
    )
    theirs = (
        1.5 * cov.Matern32(2, ls=[1.0, 2.0])
        + 0.7 * cov.ExpQuad(2, ls=3) * cov.Periodic(2, period=2, ls=1.4 / 2)  # PyMC's is half ours
        + 0.3 * cov.RatQuad(2, alpha=0.8, ls=2, active_dims=[1])
        + 0.2 * cov.Linear(2, c=1.0)
    )
    with pm.Model() as model:
        process = pm.gp.Marginal(mean_func=pm.gp.mean.Constant(2.0), cov_func=theirs)
        process.marginal_likelihood("y", X, Y, sigma=NOISE**0.5, jitter=0)
    gp = pc.GPRegressor(ours, NOISE, mean=2.0, optimize=False).fit(X, Y)
    assert_allclose(
        gp.log_marginal_likelihood(), model.compile_logp(mode="FAST_COMPILE")({}), rtol=1e-9
    )
