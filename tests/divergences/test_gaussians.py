"""Closed forms, against quadrature and invariances."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from probcost import Gaussian
from probcost import divergences as div

SCALE_FREE = [div.kl, div.squared_hellinger, div.jeffreys]
CLOSED = [*SCALE_FREE, div.cross_entropy, div.squared_l2]
P = Gaussian([0.5, -0.3], [[1.0, 0.6], [0.6, 0.8]])
Q = Gaussian([0.0, 0.4], [[1.5, -0.4], [-0.4, 0.7]])


@pytest.mark.parametrize("function", [*CLOSED, div.l1, div.jensen_shannon])
@pytest.mark.parametrize("std", [1, 0.03, 5])
def test_one_dimension_agrees_with_quadrature(function, std):
    p, q = stats.norm(2, std), stats.norm(3, 1)
    numerical = function(p.pdf, q.pdf, domain=(-np.inf, np.inf))
    assert_allclose(function(p, q), numerical, rtol=1e-9)
    assert_allclose(function(stats.Normal(mu=2, sigma=std), Gaussian(3, 1)), numerical, rtol=1e-9)


@pytest.mark.parametrize("function", CLOSED)
def test_two_dimensions_agree_with_a_fine_grid(function):
    step = 0.2
    axis = np.arange(-12, 12, step)
    points = np.stack(np.meshgrid(axis, axis), axis=-1)
    p, q = (stats.multivariate_normal(g.mean, g.cov) for g in (P, Q))
    cells = function(p.logpdf(points), q.logpdf(points), logits=True)
    if function is div.cross_entropy:
        cells += math.log(step**2)
    if function is div.squared_l2:
        cells /= step**2
    assert_allclose([function(P, Q), function(p, Q)], cells, rtol=1e-10)


def test_nearly_equal_gaussians():
    d = 2.0**-30
    p, q = Gaussian(0, (1 + d) ** 2), Gaussian(0, 1)
    assert_allclose([function(p, q) for function in SCALE_FREE], 8.673617377e-19, rtol=1e-6)
    assert_allclose(div.squared_l2(p, q), 3 * d**2 / (8 * math.sqrt(math.pi)), rtol=1e-6)
    wider = Gaussian(P.mean, P.cov * (1 + d) ** 2)
    assert_allclose([function(wider, P) for function in SCALE_FREE], 2 * d**2, rtol=1e-6)


@pytest.mark.parametrize("function", [*SCALE_FREE, div.l1, div.squared_l2, div.jensen_shannon])
def test_a_gaussian_is_at_no_distance_from_itself(function):
    assert function(P, P) == 0


@pytest.mark.parametrize("function", SCALE_FREE)
def test_units_do_not_matter(function):
    A = np.diag([1e-9, 1e12])
    assert_allclose(function(P.affine(A), Q.affine(A)), function(P, Q), rtol=1e-12)


@pytest.mark.parametrize("function", [*CLOSED, div.l1])
def test_a_shared_subspace_is_as_good_as_the_whole_space(function):
    A = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 2)))[0]
    embedded = function(P.affine(A, 3), Q.affine(A, 3))
    assert_allclose(
        float(embedded), float(function(P, Q)), rtol=1e-3 if function is div.l1 else 1e-9
    )


@pytest.mark.parametrize("q", [Gaussian([1, 0], np.ones((2, 2))), Gaussian(0, [1, 0]), Q])
def test_different_subspaces_share_no_mass(q):
    p = Gaussian(0, np.ones((2, 2)))
    assert div.kl(p, q) == div.kl(q, p) == div.cross_entropy(q, p) == np.inf
    assert div.l1(p, q) == div.squared_hellinger(p, q, factor=1) == 2
    assert div.jensen_shannon(p, q) == math.log(2)


def test_point_masses():
    point = Gaussian([1, 2], 0)
    assert div.kl(point, point) == div.cross_entropy(point, point) == 0
    assert_allclose(div.cross_entropy(point, Q), -Q.logpdf([1, 2]))


@pytest.mark.parametrize("function", CLOSED)
def test_how_a_covariance_is_held_does_not_matter(function):
    rng = np.random.default_rng(0)
    p = Gaussian.from_factor(rng.normal(size=12), rng.normal(size=(12, 2)), diagonal=0.5)
    q = Gaussian(0, rng.uniform(1, 2, 12))
    dense = Gaussian(p.mean, p.cov)
    assert_allclose([function(p, q), function(q, p)], [function(dense, q), function(q, dense)])


def test_diagonal_gaussians_need_no_matrix():
    p, q = Gaussian(np.zeros(200_000), 1), Gaussian(np.ones(200_000), 1)
    assert div.kl(p, q) == 100_000
    assert div.l1(p, q) == 2


def test_dimensions_must_match():
    with pytest.raises(ValueError, match="differ in dimension: 2 and 1"):
        div.kl(P, stats.norm())


def test_a_singular_gaussian_has_no_density_to_set_against_another_family():
    with pytest.raises(ValueError, match=r"p is singular \(rank 1 of 2\)"):
        div.kl(Gaussian(0, np.ones((2, 2))), stats.multivariate_t([0, 0], df=3))
