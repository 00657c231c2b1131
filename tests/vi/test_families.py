"""The families' algebra, and the proposal's, against finite differences and SciPy."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from probcost.vi.families import FullRank, LowRank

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
