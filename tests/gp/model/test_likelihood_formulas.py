"""Each likelihood's integrals, against adaptive quadrature and SciPy's distributions."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from probcost.gp.model.likelihoods import GAUSSIAN
from probcost.gp.model.likelihoods.classes import Bernoulli, Softmax
from probcost.gp.model.likelihoods.poisson import Poisson
from probcost.gp.model.likelihoods.student_t import StudentT
from probcost.gp.prediction.predictive import Predictive


def under_normal(function, mean, variance, *landmarks):
    """E function(f), in pieces that end at the places where either factor changes quickly."""
    std = variance**0.5
    ends = mean + std * np.arange(-12, 13, 3)
    ends = np.unique([*ends, *np.clip(landmarks, ends[0], ends[-1])])

    def integrand(f):
        return function(f) * np.exp(-0.5 * ((f - mean) / std) ** 2) / (std * (2 * np.pi) ** 0.5)

    pieces = pairwise(ends)
    return sum(integrate.quad(integrand, a, b, epsabs=0, epsrel=1e-8)[0] for a, b in pieces)


def one_row(*values):
    return [np.array([float(value)]) for value in values]


@pytest.mark.parametrize("variance", [1e-6, 0.3, 400])
@pytest.mark.parametrize("y", [0.1, -7, 1e5])
def test_student_t_density_and_distribution(y, variance):
    noise, arguments = stats.t(4, scale=0.5), one_row(y, 1, variance, 0.25)
    marks = [y + step for step in (-5, 0, 5)] if abs(y) < 100 else []
    density = under_normal(lambda f: noise.pdf(y - f), 1, variance, *marks)
    assert_allclose(StudentT().log_density(*arguments), np.log(density), atol=1e-6)
    below = under_normal(lambda f: noise.cdf(y - f), 1, variance, *marks)
    assert_allclose(StudentT().cdf(*arguments), below, atol=1e-7)


@pytest.mark.parametrize("noise", [0, 1e-3, 4])
@pytest.mark.parametrize("variance", [1e-6, 0.3, 50])
@pytest.mark.parametrize(("y", "mean"), [(0, -3), (0, 3), (1, 0), (7, 1), (40_000, 10.6)])
def test_poisson_mass_and_distribution(y, mean, variance, noise):
    def law(f):
        return (1 / noise, 1 / (1 + noise * np.exp(f))) if noise else (np.exp(f),)

    family, arguments = stats.nbinom if noise else stats.poisson, one_row(y, mean, variance, noise)
    marks = np.log(y + 0.5) + np.array([-9, -3, 0, 3, 9]) * (1 / (y + 1) + noise) ** 0.5
    mass = under_normal(lambda f: family.pmf(y, *law(f)), mean, variance, *marks)
    assert_allclose(Poisson().log_density(*arguments), np.log(mass), atol=1e-4)
    below = under_normal(lambda f: family.cdf(y, *law(f)), mean, variance, *marks)
    assert_allclose(Poisson().cdf(*arguments), below, atol=2e-5)


@pytest.mark.parametrize("variance", [1e-8, 2, 3000])
@pytest.mark.parametrize("mean", [-9, 0.3, 40])
def test_logistic_expectations(mean, variance):
    moments = np.array([mean, variance], dtype=float).reshape(2, 1, 1)
    expected = under_normal(special.log_expit, mean, variance, -10, 0, 10)
    assert_allclose(Bernoulli().expectation(np.ones(1), *moments, 0).values, expected, atol=1e-5)
    p = under_normal(special.expit, mean, variance, -10, 0, 10)
    assert_allclose(Bernoulli().probabilities(*moments), [[1 - p, p]], atol=2e-6)


@pytest.mark.parametrize("spread", [0.1, 3, 100])
def test_softmax_against_sampling(spread):
    rng = np.random.default_rng(0)
    mean, variance = rng.normal(0, 1 + spread**0.5, (4, 6)), spread * rng.uniform(0.2, 1, (4, 6))
    logs = special.log_softmax(rng.normal(mean, variance**0.5, (100_000, 4, 6)), axis=1)
    assert_allclose(Softmax(4).probabilities(mean, variance), np.exp(logs).mean(0).T, atol=0.015)
    sampled = logs[:, 2].sum(axis=1)
    gap = sampled.mean() - Softmax(4).expectation(np.full(6, 2.0), mean, variance, 0).values.sum()
    assert -4 * stats.sem(sampled) < gap < variance.sum() / 8  # a (1 - a) v / 2 at most


@pytest.mark.parametrize(
    "likelihood", [GAUSSIAN, StudentT(), Poisson(), Bernoulli(), Softmax(3)], ids=lambda x: x.name
)
def test_slope_and_precision_are_the_derivatives(likelihood):
    rng, y = np.random.default_rng(1), np.array([0.0, 1, 1, 0, 1])
    moments = rng.uniform(0.1, 4, (2, *likelihood.guess(y).shape))
    _, slope, precision = likelihood.expectation(y, *moments, np.full(5, 0.3))
    for step in 1e-5 * rng.normal(size=(3, *moments.shape)):
        up, down = (
            likelihood.expectation(y, *m, np.full(5, 0.3)) for m in (moments + step, moments - step)
        )
        change = np.sum(slope * step[0] - precision / 2 * step[1])
        assert_allclose((up.values - down.values).sum() / 2, change, rtol=1e-5)


@pytest.mark.parametrize("likelihood", [GAUSSIAN, StudentT(), Poisson()], ids=lambda x: x.name)
def test_a_mixture_has_the_moments_and_quantiles_of_its_draws(likelihood):
    rng, count = np.random.default_rng(2), 200_000
    means, variances = (
        np.array([[-2.0, 1, 8], [-1, 3, 8]]),
        np.array([[0.5, 0.1, 0], [0.1, 0.2, 0]]),
    )
    mixture = Predictive(
        likelihood, np.array([[0.3], [0.7]]), means, variances, np.full((2, 3), 0.05)
    )
    member = (rng.random(count) < 0.7).astype(int)
    draws = likelihood.draw(rng.normal(means[member], variances[member] ** 0.5), 0.05, rng)
    mean, variance = mixture.moments()
    assert (np.abs(draws.mean(axis=0) - mean) < 4 * np.sqrt(variance / count)).all()
    assert_allclose(draws.var(axis=0), variance, rtol=0.05)
    error = 4 * (0.05 * 0.95 / count) ** 0.5
    for p, end in zip((0.05, 0.95), mixture.interval(0.9), strict=True):
        assert ((draws < end).mean(axis=0) < p + error).all()
        assert ((draws <= end).mean(axis=0) > p - error).all()
