"""Divergences as means over PyMC's draws of PyMC's log densities."""

import numpy as np
import pytest
from scipy import stats

import probcost as pc
from probcost import divergences as div

pm = pytest.importorskip("pymc")
pytestmark = pytest.mark.pymc

P = pc.Gaussian([0.5, -0.3, 0], [[1.0, 0.6, 0.1], [0.6, 0.8, 0], [0.1, 0, 0.5]])
Q = pc.Gaussian([0.0, 0.1, 0.2], [[1.5, 0.4, 0], [0.4, 0.9, -0.2], [0, -0.2, 0.7]])
PAIRS = {
    "gaussians": ((P, Q), lambda: [pm.MvNormal.dist(g.mean.copy(), g.cov.copy()) for g in (P, Q)]),
    "densities": (
        (stats.gamma(3, scale=0.5), stats.lognorm(0.7)),
        lambda: [pm.Gamma.dist(3, 2), pm.LogNormal.dist(0, 0.7)],
    ),
    "counts": (
        (stats.poisson(4), stats.nbinom(6, 0.6)),
        lambda: [pm.Poisson.dist(4), pm.NegativeBinomial.dist(n=6, p=0.6)],
    ),
}
# What to average over draws of the even mixture, before dividing by the mixture's density.
TERMS = {
    div.cross_entropy: lambda p, q: -p * np.log(q),
    div.kl: lambda p, q: p * np.log(p / q),
    div.l1: lambda p, q: np.abs(p - q),
    div.squared_l2: lambda p, q: (p - q) ** 2,
    div.squared_hellinger: lambda p, q: 2 * (np.sqrt(p) - np.sqrt(q)) ** 2,
    div.jeffreys: lambda p, q: (p - q) * np.log(p / q) / 2,
    div.jensen_shannon: lambda p, q: (
        (p * np.log(2 * p / (p + q)) + q * np.log(2 * q / (p + q))) / 2
    ),
}


@pytest.mark.parametrize("pair", PAIRS)
def test_divergences_agree_with_pymc_draws(pair):
    from pytensor import config

    ours, build = PAIRS[pair]
    with config.change_flags(
        cxx="", mode="FAST_COMPILE"
    ):  # compiling would cost more than it saves
        theirs = build()
        many = [pm.distributions.shape_utils.change_dist_size(d, 20_000) for d in theirs]
        draws = np.concatenate(pm.draw(many, random_seed=0, mode="FAST_COMPILE"))
        p, q = (np.exp(pm.logp(d, draws).eval()) for d in theirs)
    for function, terms in TERMS.items():
        values = 2 * terms(p, q) / (p + q)
        value = function(*ours)
        stderr = np.hypot(stats.sem(values), getattr(value, "stderr", 0))
        assert abs(float(value) - values.mean()) < 4.5 * stderr, function.__name__
