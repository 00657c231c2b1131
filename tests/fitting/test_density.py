"""Fitting densities, against estimators known in closed form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import probcost as pc

NOISE = np.random.default_rng(0).normal(size=200)


def normal(theta):
    return pc.Gaussian(theta[0], np.exp(2 * theta[1]))


@pytest.mark.parametrize("cost", ["cross_entropy", "kl"])
@pytest.mark.parametrize(("centre", "scale"), [(3, 2), (1.7e9, 3600), (1e-6, 1e-8), (0, 1e9)])
def test_the_minimiser_is_the_maximum_likelihood_estimate_in_any_units(cost, centre, scale):
    y = centre + scale * NOISE
    fit = pc.fit_density(normal, y, [0, 0], cost)
    assert fit.converged
    assert abs(fit.params[0] - y.mean()) < 1e-5 * scale
    assert_allclose(fit.distribution.std, y.std(), rtol=1e-5)
    assert_allclose(fit.cost, -stats.norm.logpdf(y, y.mean(), y.std()).mean(), rtol=1e-10)


@pytest.mark.parametrize("family", [stats.norm, stats.laplace, stats.uniform, stats.expon])
@pytest.mark.parametrize("is_frozen", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_kinks_walls_and_parameters_with_limits(family, is_frozen):
    def model(theta):
        return family(*theta) if is_frozen else lambda y: family.logpdf(y, *theta)

    y = 5 + NOISE[:51]
    fit = pc.fit_density(model, y, [0, 10], logits=not is_frozen)
    assert fit.converged
    assert_allclose(fit.params, family.fit(y), rtol=1e-6)


def test_a_smooth_cost_takes_few_evaluations():
    def family(theta):
        tried.append(theta)
        return stats.weibull_min(theta[0], scale=theta[1])

    y, tried = 3 * np.abs(NOISE), []
    shape, scale = pc.fit_density(family, y, [1, 1]).params
    assert_allclose(np.mean((y / scale) ** shape), 1, rtol=1e-7)
    assert_allclose(np.mean(np.log(y / scale) * ((y / scale) ** shape - 1)), 1 / shape, rtol=1e-7)
    assert len(tried) < 60


@pytest.mark.parametrize("offset", [0, 2000, 1.7e9])
def test_a_conditional_gaussian_gives_least_squares(offset):
    x = np.arange(200) / 20
    y = 3 + x / 2 + NOISE
    fit = pc.fit_density(lambda t, x: normal([t[0] + t[1] * x, t[2]]), y, [0, 0, 0], x=x + offset)
    assert fit.converged
    assert_allclose(fit.distribution.mean, np.polyval(np.polyfit(x, y, 1), x), atol=1e-3)


def test_conditional_logits_give_softmax_regression():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(150, 2))
    labels = (X @ [[1, 0, -1], [0, 1, 0]] + rng.gumbel(size=(150, 3))).argmax(axis=1)
    fit = pc.fit_density(lambda W, X: X @ W, labels, np.zeros((2, 3)), x=X, logits=True)
    # The likelihood is highest where the residuals are orthogonal to every input.
    residuals = np.eye(3)[labels] - special.softmax(fit.distribution, axis=1)
    assert fit.converged
    assert_allclose(X.T @ residuals / len(X), 0, atol=1e-7)


def test_samples_and_their_frequencies_give_the_same_fit():
    def family(chance):
        return stats.binom.pmf(np.arange(3), 2, chance)

    from_samples = pc.fit_density(family, [0, 1, 1, 2, 2], 0.2)
    from_table = pc.fit_density(family, [0.2, 0.4, 0.4], 0.2, "kl")
    assert_allclose([from_samples.params, from_table.params], 0.6, rtol=1e-6)


def test_a_callable_family():
    y = np.abs(NOISE)
    fit = pc.fit_density(lambda rate: lambda x: rate * np.exp(-rate * x), y, 20.0)
    assert_allclose(fit.params, 1 / y.mean(), rtol=1e-6)


@pytest.mark.parametrize(
    "cost", ["kl", "reverse_kl", "l1", "squared_l2", "squared_hellinger", "jeffreys"]
)
def test_a_target_in_the_family_is_recovered_from_a_start_with_no_overlap(cost):
    fit = pc.fit_density(normal, pc.Gaussian(1000, 4), [0, 0], cost)
    assert fit.converged
    assert_allclose(fit.params, [1000, np.log(2)], rtol=1e-6)


def test_kl_matches_moments_and_reverse_kl_picks_a_mode():
    target = stats.Mixture([stats.Normal(mu=-8.0), stats.Normal(mu=8.0)], weights=[0.5, 0.5])
    covering = pc.fit_density(normal, target, [6, 0], "kl")
    seeking = pc.fit_density(normal, target, [6, 0], "reverse_kl")
    assert_allclose(covering.params, [0, np.log(65) / 2], atol=1e-5)
    assert_allclose([*seeking.params, seeking.cost], [8, 0, np.log(2)], atol=1e-5)


def test_a_cost_of_ones_own_and_halving_it():
    def cost(p, q, share):
        return share * np.abs(p - q).max()

    def family(chance):
        return stats.binom.pmf(np.arange(3), 2, chance)

    target = np.array([0.5, 0.1, 0.4])
    best = optimize.brute(lambda c: cost(target, family(c), 1), [(0.05, 0.5)], Ns=400, finish=None)
    fits = [pc.fit_density(family, target, 0.3, cost, share=s).params for s in (1, 0.5)]
    assert_allclose(fits, best, atol=2e-3)
    assert_allclose(*fits, rtol=1e-6)


def test_a_sampled_cost():
    target = stats.multivariate_t([1, 2], df=20)
    fit = pc.fit_density(lambda mean: pc.Gaussian(mean, 1), target, [0, 0], n=8192)
    assert fit.converged
    assert_allclose(fit.params, [1, 2], atol=5 / np.sqrt(8192))


@pytest.mark.parametrize(
    ("family", "y", "options"),
    [
        (normal, [2, 2, 2], {}),
        (lambda t, x: stats.bernoulli(special.expit(t[0] + t[1] * x)), NOISE > 0, {"x": NOISE}),
        (lambda theta: stats.norm(), NOISE, {}),
    ],
    ids=["constant samples", "separable classes", "idle parameters"],
)
def test_a_fit_with_no_minimum_is_flagged(family, y, options):
    with pytest.warns(pc.AccuracyWarning, match="did not converge"):
        assert not pc.fit_density(family, y, [0, 0], **options).converged


@pytest.mark.parametrize(
    ("target", "theta0", "cost", "message"),
    [
        (NOISE, [0, 1], "cross_entropy", "inf at theta0"),
        (NOISE, [0, -1], "cross_entropy", "outside their range"),
        (NOISE, [-9, 18], "l1", "samples do not give"),
        (NOISE, [-9, 18], "mse", "cost must be"),
        ([0, np.nan], [-9, 18], "kl", "target contains NaN"),
        (NOISE, [np.nan, 1], "kl", "theta0 contains NaN"),
    ],
)
def test_bad_input_is_refused(target, theta0, cost, message):
    with pytest.raises(ValueError, match=message):
        pc.fit_density(lambda theta: stats.uniform(*theta), target, theta0, cost)
