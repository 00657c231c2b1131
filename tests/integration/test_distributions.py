import numpy as np
import pytest
from scipy import special, stats

import probcost as pc
from probcost.integration.distributions import as_distribution

COV = np.array([[2.0, 0.6], [0.6, 1.0]])
UNIFORM, HALF_NORMAL_MEAN = stats.Uniform(a=0, b=1), np.sqrt(2 / np.pi)
MIXTURE = stats.Mixture([stats.Normal(), stats.Normal(mu=4.0)])

# Each distribution with its mean and variance.
MOMENTS = {
    "gaussian": (pc.Gaussian([1, 2], COV), [1, 2], [2, 1]),
    "singular gaussian": (pc.Gaussian([1, 2], np.ones((2, 2))), [1, 2], [1, 1]),
    "frozen": (stats.gamma(3, scale=2), 6, 12),
    "without parameters": (stats.norm, 0, 1),
    "vector parameters": (stats.norm([1, 2], [3, 4]), [1, 2], [9, 16]),
    "no quantile formula": (stats.exponnorm(2), 2, 5),
    "newer interface": (stats.Normal(mu=1, sigma=2), 1, 4),
    "transformed": (2 * stats.Uniform(a=0, b=3) + 1, 4, 3),
    "truncated": (stats.truncate(stats.Normal(), lb=0), HALF_NORMAL_MEAN, 1 - 2 / np.pi),
    "folded": (stats.abs(stats.Normal()), HALF_NORMAL_MEAN, 1 - 2 / np.pi),
    "exponentiated": (stats.exp(UNIFORM), np.e - 1, (np.e**2 - 1) / 2 - (np.e - 1) ** 2),
    "squared": (UNIFORM**2, 1 / 3, 4 / 45),
    "reciprocal": (1 / (UNIFORM + 1), np.log(2), 0.5 - np.log(2) ** 2),
    "order statistic": (stats.order_statistic(UNIFORM, r=2, n=2), 2 / 3, 1 / 18),
    "counts": (stats.multivariate_hypergeom([3, 3], 2), [1, 1], [0.4, 0.4]),
    "mixture": (MIXTURE, 2, 5),
    "discrete": (stats.poisson(3), 3, 3),
    "discrete vector": (stats.poisson([3, 500]), [3, 500], [3, 500]),
    "discrete and very wide": (stats.poisson(1e13), 1e13, 1e13),
    "fractional values": (stats.rv_discrete(values=([0.5, 0.75], [0.5, 0.5])), 0.625, 1 / 64),
    "multivariate normal": (stats.multivariate_normal([1, 2], COV), [1, 2], [2, 1]),
    "multivariate t": (stats.multivariate_t([1, 2], COV, df=10), [1, 2], [2.5, 1.25]),
    "dirichlet": (stats.dirichlet([1, 3]), [0.25, 0.75], [3 / 80, 3 / 80]),
    "multinomial": (stats.multinomial(10, [0.2, 0.8]), [2, 8], [1.6, 1.6]),
    "drawn in parts": (stats.normal_inverse_gamma(5, 1, 8, 7), [5, 1], [1, 1 / 6]),
    "shifted by a fraction": (stats.poisson(3, loc=0.5), 3.5, 3),
    "wishart": (stats.wishart(5, np.eye(2)), [5, 0, 0, 5], [10, 5, 5, 10]),
    "list": ([stats.expon(), stats.bernoulli(0.5)], [1, 0.5], [1, 0.25]),
}


@pytest.mark.parametrize("way", ["sample", "sobol"])
@pytest.mark.parametrize("name", MOMENTS)
def test_draws_have_the_right_moments(name, way):
    dist, mean, variance = MOMENTS[name]
    adapted, n = as_distribution(dist), 2048
    x = getattr(adapted, way)(n, np.random.default_rng(0))
    assert x.shape == (n, adapted.dim)
    squares = (x - mean) ** 2
    assert np.all(np.abs(x.mean(axis=0) - mean) < 4 * np.sqrt(np.divide(variance, n)))
    assert np.all(np.abs(squares.mean(axis=0) - variance) <= 4 * squares.std(axis=0) / np.sqrt(n))
    assert adapted.logpdf(x[:1]).shape == (1,)
    assert np.isfinite(adapted.logpdf(x[:5])).all()


@pytest.mark.parametrize(
    "name", ["gaussian", "frozen", "vector parameters", "newer interface", "discrete", "wishart"]
)
def test_log_density_averages_to_the_entropy(name):
    dist = MOMENTS[name][0]
    adapted = as_distribution(dist)
    logs = adapted.logpdf(adapted.sobol(1024, np.random.default_rng(0)))
    assert abs(logs.mean() + np.sum(dist.entropy())) < 4 * logs.std() / 32


def test_knows_which_are_discrete():
    assert as_distribution(stats.poisson(3)).discrete_axes
    assert not as_distribution(stats.Normal()).discrete_axes
    assert not as_distribution(MIXTURE).discrete_axes
    if hasattr(stats, "Binomial"):
        assert as_distribution(stats.Binomial(n=5, p=0.3)).discrete_axes


def test_quantiles_are_exact_far_into_the_tails():
    z = np.array([[-30.0], [30.0]])
    expected = -special.log_ndtr(-z)
    np.testing.assert_allclose(as_distribution(stats.expon()).from_normal(z), expected, rtol=1e-12)
    count = as_distribution(stats.poisson(3)).from_normal(z)[1, 0]
    assert stats.poisson(3).sf(count) < special.ndtr(-30) <= stats.poisson(3).sf(count - 1)


def test_interpolated_quantiles_match_the_searched_ones():
    dist, u = stats.foldnorm(4), np.linspace(1e-6, 1 - 1e-6, 37)
    x = as_distribution(dist).from_normal(special.ndtri(u[:, None]))
    np.testing.assert_allclose(dist.cdf(x[:, 0]), u, atol=1e-6)


@pytest.mark.parametrize(
    ("dist", "error", "message"),
    [
        (stats.gamma, TypeError, r"needs its parameters, as in gamma\(a\)"),
        (stats.Normal, TypeError, "must be a probcost.Gaussian or a SciPy distribution"),
        (stats.multivariate_normal, TypeError, "with its parameters set"),
        ([stats.norm(), 1.0], TypeError, r"dist\[1\] must be"),
        (stats.norm(0, -1), ValueError, "outside their range"),
    ],
)
def test_refuses_what_is_not_a_distribution(dist, error, message):
    with pytest.raises(error, match=message):
        as_distribution(dist)


def test_complex_draws_are_refused():
    with pytest.raises(ValueError, match="sample from dist must be an array of real numbers"):
        pc.expectation(lambda x: x[:, 0, 0], stats.unitary_group(2))
