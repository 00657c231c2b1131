"""Many-chain HMC, on densities with known moments."""

import numpy as np
import pytest
from scipy import stats

import probcost as pc
from probcost.sampling.hmc import run_chains

SEEDS = range(3)


def of_gaussian(truth):
    return lambda x: (truth.logpdf(x), (truth.mean - x) @ truth.precision)


def log_gamma(x):
    return (0.7 * x - np.exp(x)).sum(axis=1), 0.7 - np.exp(x)


def run(value_and_grad, q, seed, chains=32, **options):
    rng = np.random.default_rng(seed)
    return run_chains(value_and_grad, q, q.sample(chains, rng), rng, **options)


def assert_moments(chains, mean, std):
    """Within five standard errors, which the independent chains give."""
    z = (chains.points - mean) / std
    for each in (z.mean(axis=1), (z**2).mean(axis=1) - 1):
        errors = each.std(axis=0, ddof=1) / np.sqrt(len(each))
        assert errors.max() < 0.15
        assert np.abs(each.mean(axis=0) / errors).max() < 5


@pytest.mark.parametrize("seed", SEEDS)
def test_learns_the_scales_and_correlations_that_q_lacks(seed):
    std = np.geomspace(1e-3, 1e3, 10)
    truth = pc.Gaussian(5 * std, np.outer(std, std) * (0.99 + 0.01 * np.eye(10)))
    q = pc.Gaussian(truth.mean + std, 1 / truth.precision.diagonal())
    chains = run(of_gaussian(truth), q, seed, draws=60)
    assert_moments(chains, truth.mean, std)
    assert chains.ess.min() > 500
    assert chains.acceptance.mean() == pytest.approx(0.85, abs=0.1)
    assert not chains.diverged.any()
    np.testing.assert_allclose(chains.log_densities[3], truth.logpdf(chains.points[3]))


@pytest.mark.parametrize("seed", SEEDS)
def test_stops_when_a_skewed_target_has_enough_draws(seed):
    q, truth = pc.Gaussian(np.zeros(5), 0.3), stats.loggamma(0.7)
    chains = run(log_gamma, q, seed, draws=5000, is_enough=lambda c: c.ess.min() > 2000)
    assert 60 < chains.points.shape[1] < 1000
    assert_moments(chains, truth.mean(), truth.std())


def test_many_dimensions_get_a_diagonal_metric_on_top_of_a_low_rank_q():
    std = np.geomspace(0.3, 3, 600)
    q = pc.Gaussian.from_factor(np.zeros(600), np.full((600, 1), 0.02), diagonal=1.0)
    chains = run(lambda x: (-((x / std) ** 2).sum(1) / 2, -x / std**2), q, 0, draws=40)
    np.testing.assert_allclose(chains.points.std(axis=(0, 1)), std, rtol=0.15)
    assert np.median(chains.ess) > 800


@pytest.mark.parametrize("seed", SEEDS)
def test_the_exact_density_corrects_an_approximate_gradient(seed):
    rough, truth = pc.Gaussian([0.0, 0.0], 1.0), pc.Gaussian([0.5, 0.0], [1.0, 0.6])
    options = {"draws": 150, "acceptance": 0.6, "logp": truth.logpdf}
    assert_moments(run(of_gaussian(rough), rough, seed, **options), truth.mean, truth.std)


@pytest.mark.parametrize("outside", [-np.inf, np.nan])
def test_paths_that_leave_the_support_are_rejected_and_reported(outside):
    def half_normal(x):
        assert np.isfinite(x).all()
        return np.where(x[:, 0] > 0, -(x[:, 0] ** 2) / 2, outside), -x

    chains = run(half_normal, pc.Gaussian([1.0], 0.01), 0, draws=200, acceptance=0.4, most_steps=4)
    assert chains.diverged.any()
    assert_moments(chains, stats.halfnorm.mean(), stats.halfnorm.std())
    stuck = run(half_normal, pc.Gaussian([-1.0], 0.01), 0, draws=5)
    assert stuck.diverged.all()


def test_one_chain_keeps_to_its_budget():
    calls, q = [], pc.Gaussian(np.zeros(3), 100.0)

    def counted(x):
        calls.append(len(x))
        return log_gamma(x)

    options = {"draws": 20, "warm_up": [10], "most_steps": 3}
    chains = run_chains(counted, q, q.mean[None], np.random.default_rng(0), **options)
    assert chains.points.shape == (1, 20, 3)
    assert sum(calls) <= 30 * 3 + 1
