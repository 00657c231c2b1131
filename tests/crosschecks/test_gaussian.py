"""The Gaussian identities against NUTS, which knows only the densities that go into them."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

from probcost import Gaussian
from tests.crosschecks import nuts

pytestmark = pytest.mark.pymc

MEAN = np.array([1.0, -2.0, 0.5])
COV = np.array([[2.0, 0.9, -0.6], [0.9, 1.5, 0.3], [-0.6, 0.3, 1.0]])
A = np.array([[1.0, -0.5, 0.3], [0.4, 0.2, -1.0]])
B = np.array([0.7, -1.2])
NOISE = np.array([[1.5, 0.5], [0.5, 1.0]])
Y = np.array([4.0, -0.5])
GIVEN = 2.0  # The value of the last coordinate.
OTHER_MEAN = np.array([2.0, -1.0, 1.5])
OTHER_COV = np.array([[2.5, -0.8, 0.4], [-0.8, 2.0, 0.5], [0.4, 0.5, 3.0]])

PRIOR = Gaussian(MEAN, COV)
FORMS = {
    "covariance": (PRIOR, {"noise": NOISE}),
    "precision": (
        Gaussian.from_precision(MEAN, np.linalg.inv(COV)),
        {"noise_precision": np.linalg.inv(NOISE)},
    ),
}


@pytest.fixture(scope="module")
def draws():
    """Four independent problems as rows of one model, which compiles once."""
    with pm.Model() as model:
        x = pm.Flat("x", shape=(4, 3))
        y = pm.Flat("y", shape=2)
        rows = x[1, 2].set(GIVEN)
        pm.Potential("prior", pm.logp(pm.MvNormal.dist(MEAN, COV), rows))
        pm.Potential("replaced", pm.logp(pm.Normal.dist(), x[1, 2]))
        errors = pm.math.stack([y, Y]) - (x[::2] @ A.T + B)
        pm.Potential("likelihood", pm.logp(pm.MvNormal.dist(np.zeros(2), NOISE), errors))
        pm.Potential("other", pm.logp(pm.MvNormal.dist(OTHER_MEAN, OTHER_COV), x[3]))
    sampled = nuts.sample(model)
    prior, conditional, posterior, product = np.moveaxis(sampled["x"], 2, 0)
    return {
        "prior": prior,
        "y": sampled["y"],
        "conditional": conditional[..., :2],
        "posterior": posterior,
        "product": product,
    }


def assert_describes(gaussian, draws):
    nuts.assert_moments(draws, gaussian.mean, gaussian.cov)


def test_marginal(draws):
    assert_describes(PRIOR.marginal([2, 0]), draws["prior"][..., [2, 0]])


def test_conditional(draws):
    assert_describes(PRIOR.condition([2], [GIVEN]), draws["conditional"])


@pytest.mark.parametrize("form", FORMS)
def test_linear_gaussian_marginal(draws, form):
    prior, noise = FORMS[form]
    assert_describes(prior.affine(A, B, **noise), draws["y"])


@pytest.mark.parametrize("form", FORMS)
def test_linear_gaussian_posterior(draws, form):
    prior, noise = FORMS[form]
    assert_describes(prior.observe(Y, A, B, **noise)[0], draws["posterior"])


def test_evidence_is_the_likelihood_averaged_over_the_prior(draws):
    likelihood = stats.multivariate_normal(Y, NOISE).pdf(draws["prior"] @ A.T + B)
    nuts.assert_mean(likelihood, np.exp(PRIOR.observe(Y, A, B, NOISE)[1]))


def test_product(draws):
    assert_describes(PRIOR.product(Gaussian(OTHER_MEAN, OTHER_COV))[0], draws["product"])


def test_product_normaliser_is_one_density_averaged_over_the_other(draws):
    density = stats.multivariate_normal(OTHER_MEAN, OTHER_COV).pdf(draws["prior"])
    nuts.assert_mean(density, np.exp(PRIOR.product(Gaussian(OTHER_MEAN, OTHER_COV))[1]))


def test_the_draws_are_precise_enough_to_reject_a_near_miss(draws):
    with pytest.raises(AssertionError, match="standard errors"):
        nuts.assert_mean(draws["prior"], MEAN + 0.2 * PRIOR.std)
    with pytest.raises(AssertionError, match="standard errors"):
        nuts.assert_covariance(draws["prior"], 1.3 * COV)
