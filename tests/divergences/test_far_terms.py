"""Integrals whose fate is decided where floats cannot hold their terms."""

import numpy as np
import pytest
from scipy import stats

import probcost as pc
from probcost import divergences as div


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (stats.t(1000), stats.gumbel_r()),
        (stats.t(30), stats.gennorm(40)),
        (stats.t(30), stats.gennorm(30)),
        (stats.t(2, scale=1e-12), stats.norm()),
        (stats.laplace(), stats.gumbel_l(5)),
        (stats.lognorm(0.02), stats.gompertz(1)),
        (stats.beta(30, 2), stats.invweibull(40)),
        (stats.nchypergeom_wallenius(140, 80, 60, 0.5), stats.logser(0.6)),
    ],
)
def test_terms_that_never_die_out(p, q):
    assert div.kl(p, q) == div.cross_entropy(p, q) == div.jeffreys(q, p) == np.inf


@pytest.mark.parametrize("scale", [0.5, 0.9, 0.97, 0.99, 0.999])
def test_terms_that_barely_die_out_are_right_or_reported(scale, recwarn):
    expected = 1 / (1 - scale**2) - np.log(2 * scale) - 1
    value = div.kl(stats.laplace(0, scale), stats.gumbel_r())
    assert value == pytest.approx(expected, rel=0.2 if recwarn else 1e-6)
    assert scale > 0.98 or not recwarn


def test_a_light_enough_power_law_stays_finite():
    k = np.arange(1, 21)
    expected = (
        np.prod(60 * (2 * k - 1) / (60 - 2 * k))
        - stats.gennorm(40).logpdf(0)
        - stats.t(60).entropy()
    )
    assert div.kl(stats.t(60), stats.gennorm(40)) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_runaway_terms_in_the_plane_are_reported(seed):
    p, q = stats.multivariate_t([0, 0], df=20), [stats.gumbel_r(), stats.norm()]
    with pytest.warns(pc.AccuracyWarning):
        estimate = div.kl(p, q, rng=seed)
    assert not estimate.reliable


@pytest.mark.parametrize(
    ("p", "q"),
    [
        ([stats.gamma(0.002), stats.norm()], [stats.gamma(0.004), stats.norm()]),
        ([stats.beta(1, 0.03), stats.norm()], [stats.beta(1, 0.06), stats.norm()]),
        (stats.dirichlet([0.002, 1]), stats.dirichlet([0.004, 1])),
    ],
)
def test_draws_that_round_to_an_end_are_reported(p, q):
    with pytest.warns(pc.AccuracyWarning):
        assert not div.l1(p, q, n=4096).reliable
