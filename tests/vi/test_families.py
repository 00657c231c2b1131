"""The families' algebra, and the proposal's, against finite differences and SciPy."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import approx_fprime

import probcost as pc
from probcost.vi.families import FullRank, LowRank
from probcost.vi.proposal import Mixture, resample

_rng = np.random.default_rng(0)
MEAN, FACTOR = _rng.normal(size=4), _rng.normal(size=(4, 4))
FULL = FullRank(MEAN, FACTOR, np.linalg.slogdet(FACTOR)[1])
MEAN_FIELD = LowRank.diagonal(MEAN, np.array([0.5, 1, 2, 3]))
FAMILIES = [FULL, FULL.reduced(0), FULL.reduced(2), MEAN_FIELD, MEAN_FIELD.with_rank(2, _rng)]


@pytest.mark.parametrize("q", FAMILIES)
def test_pullback_is_the_gradient_of_the_bound(q):
    rng = np.random.default_rng(1)
    z, theta = q.noise(32, rng), 0.3 * rng.normal(size=q.n_coordinates)

    def bound(theta):
        return np.sin(q.moved(theta).points(z)).sum(axis=1).mean() + q.moved(theta).log_scale

    gradient = q.pullback(theta, z, np.cos(q.moved(theta).points(z)))
    np.testing.assert_allclose(gradient, approx_fprime(theta, bound, 1e-7), atol=1e-4)


@pytest.mark.parametrize("q", FAMILIES)
def test_points_have_exactly_the_moments_of_the_gaussian(q):
    x, gaussian = q.points(q.noise(32, np.random.default_rng(2))), q.gaussian()
    np.testing.assert_allclose(x.mean(axis=0), gaussian.mean)
    np.testing.assert_allclose(np.cov(x.T, ddof=0), gaussian.cov, atol=1e-12)
    assert 2 * q.log_scale == pytest.approx(np.linalg.slogdet(gaussian.cov)[1])


def test_a_proposal_has_the_density_that_it_draws_from():
    parts = [pc.Gaussian([0, 1], [[2, 1], [1, 1]]), pc.Gaussian([4, 0], 0.5)]
    mixture = Mixture(parts, np.array([0.3, 0.7]))
    x = mixture.sample(2**14, np.random.default_rng(3))
    densities = [
        stats.multivariate_normal.pdf(x, g.mean, g.cov)
        + stats.multivariate_t.pdf(x, g.mean, g.cov, 4)
        for g in parts
    ]
    np.testing.assert_allclose(np.exp(mixture.logpdf(x)), mixture.shares @ densities / 2)
    ratios = stats.multivariate_normal.pdf(x, [2, 0], 2) / np.exp(mixture.logpdf(x))
    assert abs(ratios.mean() - 1) < 4 * stats.sem(ratios)


def test_resampling_gives_each_point_its_due():
    weights = np.random.default_rng(4).dirichlet(np.ones(50))
    counts = np.bincount(resample(weights, 1000, np.random.default_rng(5)), minlength=50)
    assert np.abs(counts - 1000 * weights).max() < 1
