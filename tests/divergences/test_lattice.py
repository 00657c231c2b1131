"""Sums over discrete distributions, against closed forms."""

import math

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.stats import binom, geom, poisson, randint

from probcost import divergences as div

COIN_KL = stats.entropy([0.3, 0.7], [0.5, 0.5])


@pytest.mark.parametrize(
    ("p", "q", "expected"),
    [
        (poisson(3), poisson(5), 3 * math.log(0.6) + 2),
        (poisson(1e6), poisson(2e6), 1e6 * (1 - math.log(2))),
        (binom(10, 0.3), binom(10, 0.5), 10 * COIN_KL),
        (stats.skellam(3, 2), stats.skellam(2, 3), math.log(1.5)),
        (
            stats.dlaplace(0.01),
            stats.dlaplace(1),
            math.log(math.tanh(0.005) / math.tanh(0.5)) + 0.99 / math.sinh(0.01),
        ),
        (poisson(3), binom(1000, 0.003), np.inf),
        (stats.bernoulli(1e-20), stats.bernoulli(0), np.inf),
        (stats.zipf(1.5), geom(0.5), np.inf),
    ],
)
def test_kl(p, q, expected):
    assert_allclose(div.kl(p, q), expected, rtol=1e-8)


@pytest.mark.skipif(not hasattr(stats, "Binomial"), reason="new in SciPy 1.16")
def test_the_newer_interface():
    assert_allclose(div.kl(stats.Binomial(n=10, p=0.3), binom(10, 0.5)), 10 * COIN_KL)


def test_supports_too_wide_to_list():
    assert_allclose(div.entropy(geom(1e-9)), 1 - math.log(1e-9), rtol=1e-9)
    assert_allclose(div.entropy(randint(0, 10**12)), math.log(1e12), rtol=1e-9)
    power_law = mp.log(mp.zeta(1.5)) - 1.5 * mp.zeta(1.5, derivative=1) / mp.zeta(1.5)
    assert_allclose(div.entropy(stats.zipf(1.5)), float(power_law), rtol=1e-8)


def test_points_off_the_integers():
    assert_allclose(div.l1(poisson(3), poisson(3, loc=0.5)), 2)
    listed = stats.rv_discrete(values=([0, 0.5, 1], [0.2, 0.3, 0.5]))
    assert_allclose(div.l1(listed, stats.bernoulli(0.5)), 0.6)
    assert_allclose(div.l1(listed, listed(loc=0.5)), 1.0)


@pytest.mark.parametrize("name", ["cross_entropy", "squared_l2", "jeffreys", "jensen_shannon"])
def test_a_sum_equals_that_of_the_tables(name):
    function, k = getattr(div, name), np.arange(31)
    p, q = binom(30, 0.4), stats.betabinom(30, 2, 3)
    assert_allclose(function(p, q), function(p.pmf(k), q.pmf(k)), rtol=1e-11)


@pytest.mark.parametrize("name", ["kl", "cross_entropy", "l1", "squared_hellinger"])
@pytest.mark.parametrize("rate", [1e-9, 20, 900, 5000])
def test_short_and_long_sums_between_families(name, rate):
    function, k = getattr(div, name), np.arange(60_000)
    p, q = poisson(rate), stats.nbinom(10, 10 / (10 + 1.2 * rate))
    assert_allclose(function(p, q), function(p.logpmf(k), q.logpmf(k), logits=True), rtol=1e-7)
