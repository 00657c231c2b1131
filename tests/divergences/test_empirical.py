"""The cross entropy of samples."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import probcost as pc
from probcost.divergences import cross_entropy, empirical_cross_entropy

X = np.random.default_rng(0).normal(size=20)


@pytest.mark.parametrize("samples", [X, X[:, None], X.tolist()])
@pytest.mark.parametrize(
    "q", [stats.norm(1, 2), stats.Normal(mu=1, sigma=2), pc.Gaussian(1, 4), stats.norm(1, 2).pdf]
)
def test_every_form_of_a_model_agrees(samples, q):
    assert_allclose(empirical_cross_entropy(samples, q), -stats.norm.logpdf(X, 1, 2).mean())


@pytest.mark.parametrize("q", [stats.norm(X + 1), stats.Normal(mu=X + 1), pc.Gaussian(X + 1, 1)])
def test_a_conditional_model_has_one_distribution_for_each_sample(q):
    assert_allclose(empirical_cross_entropy(X[:, None], q), -stats.norm.logpdf(1))


@pytest.mark.parametrize(
    "q", [stats.norm([1, 2]), [stats.norm(1), stats.norm(2)], stats.multivariate_normal([1, 2])]
)
def test_rows_are_points(q):
    x = X.reshape(10, 2)
    assert_allclose(empirical_cross_entropy(x, q), -stats.norm.logpdf(x, [1, 2]).sum() / 10)


def test_it_is_the_cross_entropy_of_the_frequencies():
    samples, q = np.array([0, 2, 2, 2, 1], dtype=np.uint8), np.array([0.5, 0.3, 0.2])
    expected = cross_entropy([0.2, 0.2, 0.6], q)
    assert_allclose(empirical_cross_entropy(samples, q), expected)
    assert_allclose(empirical_cross_entropy(samples, np.tile(q, (5, 1))), expected)
    assert_allclose(empirical_cross_entropy(samples, 7 * q, normalize=True), expected)
    assert_allclose(empirical_cross_entropy(samples, np.log(q) + 900, logits=True), expected)


def test_an_impossible_sample_costs_infinity():
    assert empirical_cross_entropy([0, 1], [1, 0]) == np.inf
    assert empirical_cross_entropy([0, -1], stats.gamma(0.5)) == np.inf


@pytest.mark.parametrize(
    ("samples", "q", "message"),
    [
        ([0, -1], [0.5, 0.5], "sample -1 at index 1"),
        ([0, 0.5], [0.5, 0.5], "whole numbers from 0 to 1"),
        ([0, 1], [0.5, 0.6], "sums to 1.1"),
        ([0, np.nan], stats.norm(), "samples contains NaN"),
        ([], stats.norm(), "must have shape"),
        (X, stats.norm(0, -1), "outside their range"),
        (X, stats.norm(X[:, None]), r"parameters of shape \(20, 1\)"),
        (X, pc.Gaussian([0, 0], 1), "2 dimensions"),
    ],
)
def test_bad_input_is_refused(samples, q, message):
    with pytest.raises(ValueError, match=message):
        empirical_cross_entropy(samples, q)


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("family", [stats.norm, lambda mean: stats.Normal(mu=mean)])
def test_a_conditional_model_may_have_a_column_for_each_output(family, outputs):
    means = X.reshape(-1, outputs)
    expected = -outputs * stats.norm.logpdf(1)
    assert_allclose(empirical_cross_entropy(means + 1, family(means)), expected)


def test_a_callable_is_zero_outside_its_domain():
    def q(x):
        return np.exp(-x)

    assert_allclose(empirical_cross_entropy([1, 3], q, domain=(0, np.inf)), 2)
    assert empirical_cross_entropy([-1, 3], q, domain=(0, np.inf)) == np.inf
    with pytest.raises(ValueError, match="domain has 2 dimensions"):
        empirical_cross_entropy([1, 3], q, domain=[(0, 9)] * 2)


def test_a_function_of_one_point_that_sums_it_is_not_taken_for_a_constant():
    assert empirical_cross_entropy([[1, 0], [0, 2]], lambda x: -np.sum(x**2), logits=True) == 2.5
