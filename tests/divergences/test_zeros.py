"""True zeros make KL infinite, however little mass they forbid. Zeros from rounding do not."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import probcost as pc
from probcost import divergences as div

LINE = (-np.inf, np.inf)
P = pc.Gaussian([0, 0], [[1, 0.5], [0.5, 1]])


@pytest.mark.parametrize("p", [stats.laplace(0, 3), stats.norm()])
@pytest.mark.parametrize("end", [5, 13, 30, 37])
def test_a_truncated_tail_is_not_continued(p, end):
    q = stats.truncnorm(-end, end)
    assert div.kl(p, lambda x: q.pdf(x), domain=LINE) == np.inf
    assert div.kl(lambda x: q.pdf(x), p, domain=LINE) == pytest.approx(div.kl(q, p), abs=1e-9)


@pytest.mark.parametrize(
    ("q", "options"),
    [
        (stats.truncnorm(-50, 50).pdf, {}),
        (lambda x: np.where(abs(x) < 50, -(x**2), -np.inf), {"logits": True}),
        (lambda x: np.maximum(1 - (x / 20) ** 2, 0) ** 10, {"normalize": True}),
        (lambda x: (abs(x - 12) > 1) / (1 + x**2), {"normalize": True}),
        (lambda x: stats.gamma(60, -30).pdf(x) * (x < 200), {}),
    ],
)
def test_a_callable_that_forbids_a_little_mass(q, options):
    assert div.kl(stats.norm(), q, domain=LINE, **options) == np.inf


@pytest.mark.parametrize(
    ("q", "exact"),
    [
        (lambda x: (1 - np.tanh(x) ** 2) / 2, stats.logistic(0, 0.5)),
        (lambda x: 0.5 / np.cosh(x) ** 2, stats.logistic(0, 0.5)),
        (lambda x: np.exp(-x) / (1 + np.exp(-x)) ** 2, stats.logistic()),
        (lambda x: special.expit(x) * (1 - special.expit(x)), stats.logistic()),
        (lambda x: stats.norm.pdf(x) * (1 + special.erf(x / 8**0.5)), stats.skewnorm(0.5)),
    ],
)
def test_zeros_from_rounding_forbid_nothing(q, exact):
    assert_allclose(div.kl(stats.norm(), q, domain=LINE), div.kl(stats.norm(), exact), rtol=1e-7)


def test_a_formula_that_fails_now_and_then_far_out():
    p, q = stats.ncf(27, 27, 0.4), stats.ncf(27, 27, 0.4, scale=0.5)
    assert_allclose(div.kl(p, lambda x: q.pdf(x), domain=LINE), div.kl(p, q), rtol=1e-6)


def test_a_lone_zero_forbids_nothing():
    value = div.kl(stats.norm(), lambda x: x**2 * stats.norm.pdf(x), domain=LINE)
    assert_allclose(value, np.euler_gamma + np.log(2), rtol=1e-8)


@pytest.mark.parametrize("p", [stats.norm(0, 10), stats.norm(1e4)])
def test_mass_beyond_zeros_from_rounding_is_reported(p):
    with pytest.warns(pc.AccuracyWarning, match="underflows"):
        div.kl(p, lambda x: (1 - np.tanh(x) ** 2) / 2, domain=LINE)


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (stats.rice(1), stats.uniform(0, 1000)),
        (stats.skellam(3, 2), stats.randint(-5000, 5000)),
        (stats.binom(2000, 0.5), stats.rv_discrete(values=(range(2001), [0] + [5e-4] * 2000))),
        (stats.poisson(1e-300), stats.poisson(0)),
        (stats.norm(), stats.rv_histogram(([1, 0, 1], [-99, 20, 21, 99]), density=False)),
        (stats.multinomial(9, [0.5, 0.5 - 1e-9, 1e-9]), stats.multinomial(9, [0.5, 0.5, 0])),
        (stats.multinomial(60, [0.5, 0.5]), stats.multivariate_hypergeom([59, 900], 60)),
        (stats.multinomial(60, [0.5, 0.5]), [stats.binom(59, 0.5), stats.poisson(30)]),
        (P, [stats.norm(), stats.truncnorm(-90, 90)]),
        (stats.multivariate_t([0, 0], df=50), [stats.norm(), stats.uniform(-1e4, 2e4)]),
    ],
)
def test_a_rare_outcome_that_q_forbids(p, q):
    assert float(div.kl(p, q, n=1024)) == float(div.jeffreys(q, p, n=1024)) == np.inf
    assert float(div.cross_entropy(p, q, n=1024)) == np.inf


def test_a_callable_in_the_plane_that_forbids_a_little_mass():
    cut = div.kl(P, lambda x: P.pdf(x) * ((x**2).sum(1) < 200), domain=[LINE] * 2, n=4096)
    boxed = div.kl([stats.beta(9, 9)] * 2, lambda x: 1 / 0.99, domain=[(0, 1), (0, 0.99)], n=4096)
    assert cut.value == boxed.value == np.inf
    assert cut.reliable
    assert boxed.reliable


@pytest.mark.parametrize("loc", [3, -2, 40])
@pytest.mark.parametrize("function", [div.kl, div.l1, div.squared_hellinger])
def test_a_shifted_angle(function, loc):
    for other in (lambda at: stats.norm(at, 0.3), lambda at: stats.vonmises(3, at + 2)):
        centred = function(stats.vonmises(9), other(0))
        assert_allclose(function(stats.vonmises(9, loc), other(loc)), centred, rtol=1e-8)
    for start in (0, -np.pi):
        centred = function(stats.vonmises(9), stats.uniform(-np.pi, 2 * np.pi))
        shifted = function(stats.vonmises(9, loc), stats.uniform(start, 2 * np.pi))
        assert_allclose(shifted, centred, rtol=1e-8)


def test_a_shifted_angle_beside_another_coordinate():
    for other in (stats.norm(3, 0.5), stats.uniform(-np.pi, 2 * np.pi)):
        estimate = div.l1([stats.vonmises(2, 3), stats.norm()], [other, stats.norm()], n=1024)
        assert abs(estimate.value - div.l1(stats.vonmises(2, 3), other)) < 5 * estimate.stderr < 0.1
