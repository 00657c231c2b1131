"""Closed forms against quadrature, sums and draws, and against mpmath where digits are at risk."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from probcost import divergences as div
from probcost.divergences import dispatch, formulas
from probcost.divergences.families import family_divergence

STACY = "gengamma gamma expon invgamma weibull_min invweibull chi2 levy nakagami chi halfnorm rayleigh maxwell"  # noqa: E501
OTHERS = ["beta", "lognorm", "laplace", "cauchy", "gumbel_r", "gumbel_l"]


def member(name, rng, scale=None):
    family = getattr(stats, name)
    loc = 0 if family.numargs or name in STACY else rng.normal()
    return family(*rng.uniform(0.7, 3, family.numargs), loc, scale=scale or rng.uniform(0.5, 2))


def pairs():
    rng, names = np.random.default_rng(0), STACY.split()
    for first, second in zip(names, np.roll(names, 1), strict=True):
        yield member(first, rng), member(second, rng)
    for name in OTHERS:
        scale = 3 if name == "beta" else None
        yield member(name, rng, scale), member(name, rng, scale)
    yield stats.erlang(3), stats.expon
    yield stats.gamma(2, 5, 3), stats.expon(5)
    yield stats.pareto(2.5, 1, 3), stats.pareto(b=1.5, scale=2, loc=1)
    yield stats.uniform(1, 2), stats.uniform(0, 5)
    yield stats.poisson(3, 2), stats.poisson(mu=4.5, loc=2)
    yield stats.binom(12, 0.3), stats.binom(12, 0.6)
    yield stats.bernoulli(0.3), stats.binom(1, 0.6)
    yield stats.nbinom(2.5, 0.3), stats.nbinom(2.5, 0.6)
    yield stats.geom(0.3), stats.nbinom(1, 0.6, loc=1)


def numerical(formula, *operands):
    return dispatch._numerical(formula, operands, None, False, False, (0, 0, "auto"))


@pytest.mark.parametrize(("p", "q"), list(pairs()))
def test_closed_forms_agree_with_quadrature_and_sums(p, q):
    assert_allclose(family_divergence(formulas.KL, p, q), numerical(formulas.KL, p, q), rtol=1e-8)
    assert_allclose(div.cross_entropy(p, q), numerical(formulas.CROSS_ENTROPY, p, q), rtol=1e-8)
    assert_allclose(div.entropy(p), numerical(formulas.ENTROPY, p), rtol=1e-8)
    assert div.kl(p, p) == 0


@pytest.mark.parametrize("formula", [formulas.HELLINGER, formulas.SQUARED_L2, formulas.JEFFREYS])
@pytest.mark.parametrize("a", [0.4, 0.5, 0.7, 3])
def test_other_divergences_of_betas(formula, a):
    p, q = stats.beta(a, 2, 0, 3), stats.beta(4, 1.5, 0, 3)
    assert_allclose(family_divergence(formula, p, q), numerical(formula, p, q), rtol=1e-8)


@pytest.mark.parametrize("size", [1e-30, 1e-3, 2.5, 1e9, 1e40])
@pytest.mark.parametrize("step", [3e-16, 1e-8, 0.5])
def test_no_digit_is_lost_as_q_nears_p(size, step):
    near = size * (1 + step)
    with mp.workdps(200):
        a, b = mp.mpf(size), mp.mpf(near)
        shapes = (a - b) * mp.digamma(a) - mp.loggamma(a) + mp.loggamma(b)
        totals = (a - b) * mp.digamma(a + 2) - mp.loggamma(a + 2) + mp.loggamma(b + 2)
        expected = [shapes, shapes - totals, a * mp.log(a / b) - a + b, mp.log(b / a) + a / b - 1]
    families = [stats.gamma, lambda a: stats.beta(a, 2), stats.poisson, lambda a: stats.expon(0, a)]
    found = [div.kl(family(size), family(near)) for family in families]
    assert_allclose(found, np.array(expected, dtype=float), rtol=1e-9)


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (stats.dirichlet([2, 3, 0.6]), stats.dirichlet([1, 5, 2])),
        (stats.multinomial(7, [0.2, 0.3, 0.5]), stats.multinomial(7, [0.5, 0.1, 0.4])),
        (stats.wishart(5, [[2, 0.5], [0.5, 1]]), stats.wishart(8, np.diag([1, 0.5]))),
        (stats.invwishart(5, [[2, 0.5], [0.5, 1]]), stats.invwishart(8, np.diag([1, 3]))),
    ],
)
def test_multivariate_families_agree_with_their_draws(p, q):
    x = p.rvs(size=3000, random_state=np.random.default_rng(0))
    logs = [each.logpmf(x) if hasattr(p, "logpmf") else each.logpdf(x.T) for each in (p, q)]
    for value, terms in ((div.kl(p, q), logs[0] - logs[1]), (div.cross_entropy(p, q), -logs[1])):
        assert abs(value - terms.mean()) < 4 * stats.sem(terms) < 0.3 * abs(value)


def test_infinite_answers():
    assert div.squared_l2(stats.dirichlet([0.5] * 3), stats.dirichlet([1] * 3)) == np.inf
    assert div.kl(stats.gamma(0.9), stats.invgamma(2)) == np.inf


def test_a_subclass_is_not_taken_for_its_parent():
    class Mirrored(type(stats.gumbel_r)):
        def _logpdf(self, x):
            return super()._logpdf(-x)

    expected = div.kl(stats.gumbel_l(), stats.gumbel_l(1))
    assert_allclose(div.kl(Mirrored(name="gumbel_r")(), Mirrored(name="gumbel_r")(1)), expected)
