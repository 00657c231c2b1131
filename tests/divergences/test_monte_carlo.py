"""Divergences in several dimensions that have no closed form here."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import probcost as pc
from probcost import divergences as div
from probcost.integration.distributions import as_distribution

PLANE = [(-np.inf, np.inf)] * 2
P, Q = pc.Gaussian([0, 0], [[1, 0.5], [0.5, 1]]), pc.Gaussian([1, 1], 2)


def assert_covers(estimate, truth):
    assert isinstance(estimate, pc.Estimate)
    assert estimate.reliable
    assert abs(estimate.value - truth) < 5 * estimate.stderr < 0.05 * abs(truth)


def test_l1_between_concentric_gaussians():
    estimate = div.l1(pc.Gaussian([0, 0], 1), pc.Gaussian([0, 0], 4), n=8192)
    assert_covers(estimate, 2 * (4 ** (-1 / 3) - 4 ** (-4 / 3)))
    assert estimate.n <= 8192


@pytest.mark.parametrize("name", ["cross_entropy", "kl", "squared_l2", "squared_hellinger"])
def test_sampling_agrees_with_quadrature(name):
    function = getattr(div, name)
    estimate = function(
        [stats.beta(2, 3), stats.uniform()], lambda x: 2 * x[:, 0], domain=[(0, 1)] * 2
    )
    assert_covers(estimate, function(stats.beta(2, 3), stats.beta(2, 1)))


def test_multivariate_families():
    estimate = div.jensen_shannon(stats.dirichlet([2, 3]), stats.dirichlet([4, 2]), n=16384)
    assert_covers(estimate, div.jensen_shannon(stats.beta(2, 3), stats.beta(4, 2)))
    p, q = stats.multinomial(5, [0.2, 0.8]), stats.multivariate_hypergeom([6, 9], 5)
    assert_covers(div.kl(p, q), div.kl(stats.binom(5, 0.2), stats.hypergeom(15, 6, 5)))
    assert div.entropy(stats.dirichlet([1, 1, 1])) == pytest.approx(-math.log(2))


def test_callables():
    assert_covers(div.kl(P.pdf, Q.pdf, domain=PLANE), div.kl(P, Q))
    assert_covers(div.entropy(lambda x: P.logpdf(x) + 50, domain=PLANE, logits=True), P.entropy())
    with pytest.raises(ValueError, match="q integrates to"):
        div.kl(P, lambda x: 2 * Q.pdf(x), domain=PLANE)


def test_products_of_independent_parts_are_exact():
    parts = div.kl(stats.t(3), stats.norm()) + div.kl(stats.t(5, 1), stats.norm())
    standard = pc.Gaussian([0, 0], 1)
    assert_allclose(div.kl(stats.t([3, 5], loc=[0, 1]), standard), parts, rtol=1e-12)
    assert_allclose(div.kl([stats.t(3), stats.t(5, 1)], standard), parts, rtol=1e-12)
    assert div.kl(standard, [stats.uniform(-8, 16), stats.norm()]) == np.inf


def test_mass_outside_the_other_support_is_infinite():
    assert div.kl(P, stats.uniform([-2, -2], 4), n=4096).value == np.inf


def test_a_divergent_integral_is_flagged():
    with pytest.warns(pc.AccuracyWarning):
        assert not div.kl(stats.multivariate_t([0, 0], df=1), P).reliable


def test_underflow_is_flagged():
    with pytest.warns(pc.AccuracyWarning, match="underflows"):
        assert not div.kl(pc.Gaussian([0, 0], 400), P.pdf, domain=PLANE).reliable


def test_a_seed_repeats():
    first, again, other = (div.jensen_shannon(P, Q, n=2048, rng=seed).value for seed in (1, 1, 2))
    assert first == again != other


def test_entropy_of_counts_that_can_only_be_sampled():
    estimate = div.entropy(stats.multivariate_hypergeom([3, 3], 2), n=4096)
    assert abs(estimate.value - stats.entropy([0.2, 0.6, 0.2])) < 4 * estimate.stderr < 0.05


@pytest.mark.parametrize(
    "dist",
    [
        stats.invwishart(7, [[2, 0.5], [0.5, 1]]),
        stats.invwishart(6, np.diag([1, 2, 3])),
        stats.invwishart(5, 3),
        stats.wishart(7, [[2, 0.5], [0.5, 1]]),
        stats.dirichlet([2, 3, 4]),
        stats.multivariate_t([1, 2], df=5),
        stats.vonmises_fisher([0, 0, 1], 3),
        stats.multinomial(5, [0.2, 0.3, 0.5]),
    ],
    ids=lambda dist: type(dist).__name__,
)
def test_closed_entropies_of_multivariate_families_match_their_draws(dist):
    adapted = as_distribution(dist)
    logs = adapted.logpdf(adapted.sample(1000, np.random.default_rng(0)))
    assert abs(div.entropy(dist) + logs.mean()) < 4 * stats.sem(logs)


def test_a_distribution_that_is_drawn_in_parts():
    variance = stats.invgamma(4, scale=3)
    truth = variance.entropy() + variance.expect(lambda v: np.log(2 * np.pi * np.e * v) / 2)
    assert_covers(div.entropy(stats.normal_inverse_gamma(5, 1, 4, 3)), truth)


@pytest.mark.parametrize(
    ("p", "message"),
    [
        ([stats.norm(), stats.poisson(3), stats.norm()], "continuous, in coordinate 1"),
        ([pc.Gaussian(0, np.ones((2, 2))), stats.norm()], r"p is singular \(rank 2 of 3\)"),
    ],
)
def test_a_list_with_a_part_that_has_no_density_is_refused(p, message):
    with pytest.raises(ValueError, match=message):
        div.kl(p, stats.multivariate_t(np.zeros(3), df=5))
