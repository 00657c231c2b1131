"""Quadrature on the line, against closed forms."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from scipy.stats import beta, cauchy, gamma, norm, t, uniform

import probcost as pc
from probcost import divergences as div

LINE = (-np.inf, np.inf)
NORMAL_ENTROPY = 0.5 * math.log(2 * math.pi * math.e)


def beta_kl(a, b, c, d):
    slopes = special.psi([a, b]) - special.psi(a + b)
    return special.betaln(c, d) - special.betaln(a, b) + slopes @ [a - c, b - d]


def gamma_kl(a, b):
    return (a - b) * special.psi(a) - special.gammaln(a) + special.gammaln(b)


@pytest.mark.parametrize(
    ("centre", "scale", "domain"),
    [(1000, 1, LINE), (1000, 1, (0, 5000)), (-1e5, 1, LINE), (0, 1e-9, LINE), (1.7e9, 3600, LINE)],
)
def test_mass_is_found_wherever_it_lies(centre, scale, domain):
    p, q = norm(centre, scale).pdf, norm(centre + scale, scale).pdf
    assert_allclose(div.l1(p, q, domain=domain), 0.7658498450961, rtol=1e-9)
    assert_allclose(div.squared_l2(p, q, domain=domain) * scale, 0.3532680201774**2, rtol=1e-9)
    assert_allclose(div.squared_hellinger(p, q, 0.5, domain=domain), 0.342787248035**2, rtol=1e-9)
    assert_allclose(div.kl(p, q, domain=domain), 0.5, rtol=1e-9)
    assert_allclose(div.jeffreys(p, q, domain=domain), 0.5, rtol=1e-9)


@pytest.mark.parametrize(
    ("p", "q", "expected"),
    [
        (norm(), stats.laplace(), 0.07209320815814),
        (pc.Gaussian(0, 1), t(3), 0.0691515984852),
        (cauchy(), cauchy(3, 2), math.log(18 / 8)),
        (t(2.1), norm(), NORMAL_ENTROPY + 10 - t(2.1).entropy()),
        (stats.lognorm(5), stats.lognorm(1), 12 - math.log(5)),
        (norm(1000), stats.laplace(), 1000 + math.log(2) - NORMAL_ENTROPY),
        (beta(0.5, 0.5), beta(2, 3), beta_kl(0.5, 0.5, 2, 3)),
        (beta(0.02, 0.02), beta(0.2, 0.05), beta_kl(0.02, 0.02, 0.2, 0.05)),
        (gamma(0.001), gamma(2), gamma_kl(0.001, 2)),
        (gamma(0.3, 100), gamma(2, 100), gamma_kl(0.3, 2)),
        (stats.dgamma(0.3, 7), stats.dgamma(2, 7), gamma_kl(0.3, 2)),
        (uniform(0.1, 0.2), uniform(0, 0.3), math.log(1.5)),
        (stats.make_distribution(gamma)(a=0.4), gamma(3), gamma_kl(0.4, 3)),
        (stats.Uniform(a=0, b=1) * 2 + 1, uniform(0, 4), math.log(2)),
        (stats.vonmises(2, math.pi), stats.vonmises(2), 4 * special.i1(2) / special.i0(2)),
    ],
)
def test_kl_with_heavy_tails_singularities_and_underflow(p, q, expected):
    assert_allclose(div.kl(p, q), expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("p", "q", "expected"),
    [
        (norm(0, 10), norm(), 49.5 - math.log(10)),
        (norm(), norm(500), 125_000),
        (norm(0, 1 + 2**-30), norm(), 8.673617377e-19),
        (beta(0.1, 0.1), beta(0.2, 0.05), beta_kl(0.1, 0.1, 0.2, 0.05)),
        (stats.dgamma(0.3, 7.3), stats.dgamma(2, 7.3), gamma_kl(0.3, 2)),
        (gamma(1), gamma(20), gamma_kl(1, 20)),
        (uniform(2, 1), uniform(0, 5), math.log(5)),
        (norm(), uniform(-100, 200), np.inf),
        (t(2), norm(), np.inf),
    ],
)
def test_kl_of_callables_that_tell_nothing_of_their_shape(p, q, expected):
    assert_allclose(div.kl(p.pdf, q.pdf, domain=LINE), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("function", "p", "q"),
    [
        (div.kl, cauchy(), norm()),
        (div.kl, cauchy(), stats.laplace()),
        (div.kl, t(5), stats.gumbel_r()),
        (div.kl, uniform(), stats.invgamma(2)),
        (div.cross_entropy, norm(), uniform(-100, 200)),
        (div.jeffreys, uniform(), uniform(0, 2)),
        (div.kl, uniform(0, 3), stats.rv_histogram(([1, 0, 1], [0, 1, 2, 3]))),
        (div.squared_l2, beta(0.5, 0.5), uniform()),
    ],
)
def test_divergent_integrals_are_infinite(function, p, q):
    assert function(p, q) == np.inf


@pytest.mark.parametrize(("p", "q"), [(uniform(), uniform(2)), (t(9), norm(1e6, 1e-3))])
def test_disjoint_masses_reach_the_bounds(p, q):
    assert_allclose(div.l1(p, q), 2, rtol=1e-7)
    assert_allclose(div.squared_hellinger(p, q), 4, rtol=1e-7)
    assert_allclose(div.jensen_shannon(p, q), math.log(2), rtol=1e-7)


@pytest.mark.parametrize(
    "p",
    [
        stats.levy(),
        stats.pareto(0.5),
        stats.lognorm(15),
        stats.triang(0.3),
        stats.truncnorm(30, 31),
        stats.weibull_min(0.2),
        uniform(0, 1e-6),
        stats.rv_histogram(np.histogram(np.random.default_rng(0).normal(size=999), 60)),
    ],
)
def test_entropy_agrees_with_scipys_closed_forms(p):
    if isinstance(p, stats.rv_histogram):
        edges = np.linspace(*p.support(), 61)
        expected = stats.entropy(np.diff(p.cdf(edges))) + math.log(edges[1] - edges[0])
    elif p.dist.name == "truncnorm":
        expected = NORMAL_ENTROPY - 0.5 + p.moment(2) / 2 + math.log(norm.sf(30) - norm.sf(31))
    else:
        expected = p.entropy()
    assert_allclose(div.entropy(p), expected, rtol=1e-8)


def test_every_mode_of_a_mixture_is_found():
    parts = [stats.Normal(mu=-1e4, sigma=0.01), stats.Normal(mu=3.0), stats.Normal(mu=1e6)]
    mixture = stats.Mixture(parts, weights=[0.2, 0.5, 0.3])
    expected = NORMAL_ENTROPY + 0.2 * math.log(0.01) + stats.entropy([0.2, 0.5, 0.3])
    assert_allclose(div.entropy(mixture), expected, rtol=1e-9)
    twin = div.entropy(lambda x: (norm.pdf(x) + norm.pdf(x, 50_000)) / 2, domain=LINE)
    assert_allclose(twin, NORMAL_ENTROPY + math.log(2), rtol=1e-9)


def test_callables_need_not_be_normalized():
    scaled = div.entropy(lambda x: np.exp(-((x - 300) ** 2) / 2), domain=LINE, normalize=True)
    logged = div.entropy(lambda x: 5000 - (x - 3e5) ** 2 / 2, domain=LINE, logits=True)
    assert_allclose([scaled, logged], NORMAL_ENTROPY, rtol=1e-9)


def test_the_domain_binds_only_the_callable():
    assert_allclose(div.kl(lambda x: 1, norm(), domain=(0, 1)), NORMAL_ENTROPY - 1 / 3)


def test_a_formula_may_overflow_where_it_has_no_mass():
    assert_allclose(div.entropy(lambda x: np.exp(-x) / (1 + np.exp(-x)) ** 2, domain=LINE), 2)


def test_underflow_that_cannot_be_bridged_is_reported_and_logs_mend_it():
    p, q = norm(3, 40), stats.gennorm(1.5, 3)
    with pytest.warns(pc.AccuracyWarning, match="underflows"):
        div.kl(p, q.pdf, domain=LINE)
    moment = 40**1.5 * 2**0.75 * special.gamma(1.25) / math.sqrt(math.pi)
    expected = moment - q.logpdf(3) - p.entropy()
    assert_allclose(div.kl(p, q.logpdf, domain=LINE, logits=True), expected, rtol=1e-9)


def test_a_result_short_of_six_digits_is_reported():
    with pytest.warns(pc.AccuracyWarning, match="only to within"):
        div.entropy(lambda x: np.sinc(x) ** 2, domain=LINE, normalize=True)


@pytest.mark.parametrize(
    ("p", "options", "message"),
    [
        (norm.pdf, {}, "needs domain"),
        (norm.pdf, {"domain": (1, 0)}, "lower < upper"),
        (norm.pdf, {"domain": (0, np.inf)}, "integrates to 0.5"),
        (lambda x: 2 * norm.pdf(x), {"domain": LINE}, "integrates to 2"),
        (lambda x: 1 / x, {"domain": (0, 1), "normalize": True}, "cannot be normalized"),
        (lambda x: 4 * x - 1, {"domain": (0, 1)}, "negative"),
        (lambda x: np.where(x < 0.5, np.nan, 2), {"domain": (0, 1)}, "returns NaN"),
        (lambda x: np.ones(3), {"domain": (0, 1)}, "one value a point"),
        (norm(0, -1), {}, "outside their range"),
        (gamma(-1), {}, "outside their range"),
        (norm(), {"axis": 0}, "axis is for tables"),
        (norm(), {"logits": True}, "logits is for"),
    ],
)
def test_bad_densities_are_refused(p, options, message):
    with pytest.raises(ValueError, match=message):
        div.entropy(p, **options)


def test_unlike_kinds_are_refused():
    with pytest.raises(ValueError, match="discrete and the other continuous"):
        div.kl(stats.poisson(3), norm())
    with pytest.raises(TypeError, match="empirical_cross_entropy"):
        div.cross_entropy([0.1, 2.3], norm())
    with pytest.raises(TypeError, match="needs its parameters"):
        div.entropy(gamma)


def test_a_kernel_density_estimate_is_a_callable():
    estimate = stats.gaussian_kde([-1.0, 1.0], bw_method=0.5**0.5)
    mixture = stats.Mixture([stats.Normal(mu=-1.0), stats.Normal(mu=1.0)])
    assert_allclose(div.kl(estimate, t(4), domain=LINE), div.kl(mixture, t(4)), rtol=1e-9)


def test_a_singularity_that_the_first_scan_misses():
    p, q = stats.invgauss(0.15, 1e6, 1e3), beta(2.3, 0.6, 1e6, 1e3)
    expected = div.squared_hellinger(stats.invgauss(0.15), beta(2.3, 0.6))
    assert_allclose(div.squared_hellinger(p.pdf, q.pdf, domain=LINE), expected, rtol=1e-6)


def test_a_formula_that_cancels_to_zero_far_out_does_no_harm():
    p, q = stats.genpareto(0.1, 1e9, 1e6), stats.jf_skew_t(8, 4, 1e9, 1e6)
    expected = div.kl(stats.genpareto(0.1), stats.jf_skew_t(8, 4))
    assert_allclose(div.kl(p.pdf, q.pdf, domain=LINE), expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (gamma(2, scale=200), gamma(3)),
        (gamma(0.2), gamma(60)),
        (stats.lognorm(3), stats.lognorm(0.1)),
        (stats.lognorm(1), stats.weibull_min(2.5)),
        (stats.expon(5, 30), stats.maxwell(5)),
        (gamma(4), stats.invgamma(3, scale=20)),
        (norm(0, 3), stats.gumbel_r()),
        (norm(0, 40), stats.gennorm(1.5)),
    ],
)
def test_tails_of_common_forms_are_carried_past_underflow(p, q):
    expected = div.kl(p.logpdf, q.logpdf, domain=p.support(), logits=True)
    assert_allclose(div.kl(p.pdf, q.pdf, domain=p.support()), expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("p", "domain"),
    [
        (lambda x: math.exp(-x), (0, np.inf)),
        (lambda x: 1 / math.exp(x) if x > 0 else 0, LINE),
        (lambda x: np.exp(-x[:, 0]), [(0, np.inf)]),
    ],
)
def test_a_callable_may_take_single_points_or_a_column(p, domain):
    assert_allclose(div.entropy(p, domain=domain), 1, rtol=1e-9)
