"""Successes out of trials, against quadrature, the classifier and PyMC."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import probcost as pc
from probcost.gp.model.likelihoods import named

BINOMIAL = named("binomial")


def rows(seed, count=60):
    rng = np.random.default_rng(seed)
    x, trials = rng.uniform(0, 6, count), rng.integers(1, 60, count)
    return x, rng.binomial(trials, special.expit(2 * np.sin(x))), trials


@pytest.mark.parametrize(("successes", "trials"), [(0, 1), (3, 7), (40, 40), (310, 1000)])
@pytest.mark.parametrize(("mean", "std"), [(-1.0, 0.05), (0.5, 0.8), (2.0, 3.0)])
def test_formulas_match_quadrature(successes, trials, mean, std):
    z = np.linspace(-12, 12, 40001)
    chances, weights = special.expit(mean + std * z), special.softmax(-0.5 * z**2)
    counts = stats.binom(trials, chances)
    y, *arguments = (np.array([x]) for x in (successes / trials, mean, std**2, 1 / trials))
    assert_allclose(BINOMIAL.cdf(y, *arguments), counts.cdf(successes) @ weights, atol=1e-6)
    if (mass := counts.pmf(successes) @ weights) > 1e-12:
        assert_allclose(BINOMIAL.log_density(y, *arguments), np.log(mass), atol=1e-6)
    chance = chances @ weights
    variance = (chances**2 + chances * (1 - chances) / trials) @ weights - chance**2
    assert_allclose(np.ravel(BINOMIAL.moments(*arguments)), [chance, variance], rtol=1e-6)


def test_it_equals_the_classifier_on_single_trials():
    x, successes, trials = rows(0, 12)
    kernel = pc.kernels.RBF(lengthscale=1.0, variance=2.0)
    options = {"mean": 0.0, "optimize": False}
    ours = pc.GPRegressor(kernel, likelihood="binomial", **options).fit(x, successes, trials=trials)
    labels = np.concatenate([np.arange(n) < k for k, n in zip(successes, trials, strict=True)])
    other = pc.GPClassifier(kernel, **options).fit(np.repeat(x, trials), labels)
    assert_allclose(ours.predict(x + 0.1), other.predict_proba(x + 0.1)[:, 1], atol=1e-4)
    gap = ours.log_marginal_likelihood_value_ - other.log_marginal_likelihood_value_
    assert gap == pytest.approx(np.log(special.comb(trials, successes)).sum(), abs=1e-3)


def test_intervals_hold_the_true_probability():
    new, covered = np.linspace(0.2, 5.8, 30), []
    truth = special.expit(2 * np.sin(new))
    for x, successes, trials in map(rows, range(8)):
        gp = pc.GPRegressor(likelihood="binomial").fit(x, successes, trials=trials)
        lower, upper = gp.predict_interval(new)
        assert np.abs(gp.predict(new) - truth).mean() < 0.04
        covered.append(np.mean((lower < truth) & (truth < upper)))
    assert np.mean(covered) > 0.88


def test_the_workflow_keeps_the_trials(tmp_path):
    x, successes, trials = rows(1)
    gp = pc.GPRegressor(likelihood="binomial").fit(x[:50], successes[:50], trials=trials[:50])
    gp.update(x[50:], successes[50:], trials=trials[50:]).save(tmp_path / "model")
    loaded = pc.load(tmp_path / "model")
    assert (loaded.sample_y(x, 3) == gp.sample_y(x, 3)).all()
    mean, std = loaded.loo()
    assert 0.7 < np.std((successes / trials - mean) / std) < 1.3
    masses = np.exp(gp.log_predictive_density(np.full(10, 2.0), np.arange(10), trials=9))
    assert masses.sum() == pytest.approx(1)


@pytest.mark.pymc
def test_pymc_gets_the_counts():
    x, successes, trials = rows(2, 10)
    model = pc.GPRegressor(likelihood="binomial").fit(x, successes, trials=trials).to_pymc()
    assert (model.rvs_to_values[model["y"]].eval() == successes).all()


@pytest.mark.parametrize(
    ("likelihood", "y", "given", "message"),
    [
        ("binomial", [1, 2, 3], {}, "number of trials"),
        ("binomial", [1, 2, 9], {"trials": 5}, "from 0 to trials, but found 9"),
        ("binomial", [0.2, 0.4, 1], {"trials": 5}, "whole numbers"),
        ("binomial", [0, 0, 0], {"trials": [3, 0, 2]}, "at least 1"),
        ("binomial", [1, 2, 3], {"trials": 5, "y_var": 1}, "omit y_var"),
        ("poisson", [1, 2, 3], {"trials": 5}, "needs likelihood='binomial'"),
    ],
)
def test_bad_input_is_named(likelihood, y, given, message):
    with pytest.raises(ValueError, match=message):
        pc.GPRegressor(likelihood=likelihood).fit([0, 1, 2], y, **given)
