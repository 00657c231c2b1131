"""The ELBO against closed forms."""

import numpy as np
import pytest
from scipy import stats

import probcost as pc
from probcost.kernels import RBF


def conjugate_model(seed, dim=4, rows=7):
    """A linear-Gaussian joint density by SciPy, with its posterior and evidence."""
    rng = np.random.default_rng(seed)
    A, y, mean = rng.normal(size=(rows, dim)), rng.normal(size=rows), rng.normal(size=dim)

    def logp(x):
        return stats.norm.logpdf(x, mean, 2).sum(1) + stats.norm.logpdf(y, x @ A.T, 0.5).sum(1)

    return logp, *pc.Gaussian(mean, 4.0).observe(y, A, noise=0.25)


@pytest.mark.parametrize("seed", range(3))
def test_is_the_log_evidence_less_the_divergence(seed):
    logp, posterior, log_evidence = conjugate_model(seed)
    q = pc.Gaussian(posterior.mean + 0.1, 1.5 * posterior.std**2)
    estimate = pc.elbo(logp, q, rng=seed)
    expected = log_evidence - pc.divergences.kl(q, posterior)
    assert abs(estimate.value - expected) < 4.5 * estimate.stderr < 0.5


def test_is_the_log_evidence_at_the_posterior():
    logp, posterior, log_evidence = conjugate_model(0)
    estimate = pc.elbo(logp, posterior, n=100)
    assert (estimate.value, estimate.n) == (pytest.approx(log_evidence, rel=1e-12), 100)
    assert estimate.stderr < 1e-11


def test_of_a_gaussian_process_at_its_posterior_is_its_marginal_likelihood():
    X, y = np.arange(5.0)[:, None], np.array([1, 3, 2, -1, 0.5])
    kernel = RBF(variance=1.0, lengthscale=1.0)
    gp = pc.GPRegressor(kernel, noise=0.25, mean=0.0, optimize=False).fit(X, y)
    prior = stats.multivariate_normal(cov=kernel(X))
    estimate = pc.elbo(
        lambda f: prior.logpdf(f) + stats.norm.logpdf(y, f, 0.5).sum(1), gp.posterior(X)
    )
    assert estimate.value == pytest.approx(gp.log_marginal_likelihood_value_, rel=1e-9)
    assert estimate.value == pytest.approx(-10.76800581321, rel=1e-9)


def test_takes_scipy_distributions():
    successes = pc.elbo(lambda p: stats.binom.logpmf(7, 10, p[:, 0]), stats.beta(8, 4))
    assert successes.value == pytest.approx(-np.log(11))
    estimate = pc.elbo(lambda x: stats.laplace.logpdf(x[:, 0]), stats.norm())
    assert abs(estimate.value + 0.07209320815814) < 4.5 * estimate.stderr


def test_intervals_cover_the_truth():
    def covers(seed):
        estimate = pc.elbo(lambda x: stats.t.logpdf(x[:, 0], 3), pc.Gaussian(0, 1), 512, seed)
        lower, upper = estimate.interval(0.95)
        return lower < -0.0691515984852 < upper

    assert sum(map(covers, range(100))) >= 95 - 3 * np.sqrt(100 * 0.95 * 0.05)


@pytest.mark.parametrize(("outside", "expected"), [(-np.inf, -np.inf), (np.nan, np.nan)])
def test_counts_draws_that_are_not_finite(outside, expected):
    with pytest.warns(pc.AccuracyWarning, match="2048 of 4096 draws"):
        estimate = pc.elbo(lambda x: np.where(x[:, 0] > 0, 0, outside), pc.Gaussian(0, 1))
    np.testing.assert_equal(estimate.value, expected)
    assert (estimate.n_nonfinite, estimate.reliable) == (2048, False)


def test_flags_an_average_that_does_not_exist():
    with pytest.warns(pc.AccuracyWarning, match="few draws"):
        assert not pc.elbo(lambda x: -(x[:, 0] ** 2), stats.cauchy()).reliable


@pytest.mark.parametrize(
    ("q", "message"),
    [
        (pc.Gaussian([0, 0, 0], 1), "2 unconstrained"),
        (pc.Gaussian(0, [[1, 1], [1, 1]]), "singular"),
        ([pc.Gaussian(0, 0), stats.norm()], "singular"),
        (stats.multivariate_normal(cov=np.ones((2, 2)), allow_singular=True), "singular"),
        (stats.multivariate_t(shape=np.ones((2, 2)), allow_singular=True), "singular"),
    ],
)
def test_refuses_an_unsuitable_q(q, message):
    with pytest.raises(ValueError, match=message):
        pc.elbo(pc.LogDensity(lambda x: x.sum(1), dim=2), q)
