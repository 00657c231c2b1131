import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from probcost.sampling import pareto


def log_weights(k, n=4096, seed=0):
    return k * np.random.default_rng(seed).exponential(size=n)


@pytest.mark.parametrize("k", [-0.3, 0.2, 0.7, 1.5])
def test_fit_recovers_shape_and_scale(k):
    n = 20000
    excess = np.sort(stats.genpareto(k, scale=3).rvs(n, random_state=0))
    shape, scale = pareto.fit_generalized_pareto(excess)
    assert abs(shape - k) < 4 * (1 + k) / np.sqrt(n)
    assert abs(scale / 3 - 1) < 4 * np.sqrt(2 * (1 + k) / n)


@pytest.mark.pymc
@pytest.mark.parametrize("k", [0.1, 0.5, 0.9])
def test_smoothing_matches_arviz(k):
    az = pytest.importorskip("arviz")
    logs = log_weights(k)
    if az.__version__.startswith("0."):
        expected, expected_k = az.psislw(logs.copy())
    else:
        from arviz_stats.base import array_stats

        expected, expected_k = array_stats.psislw(-logs)
    smoothed, fitted = pareto.smooth_log_weights(logs)
    assert fitted == pytest.approx(float(expected_k), abs=1e-9)
    np.testing.assert_allclose(smoothed - logsumexp(smoothed), expected, atol=1e-9)


def test_smoothing_keeps_the_scale_and_its_input():
    logs = log_weights(0.6)
    original = logs.copy()
    smoothed, k = pareto.smooth_log_weights(logs)
    shifted, shifted_k = pareto.smooth_log_weights(logs - 5000)
    np.testing.assert_array_equal(logs, original)
    np.testing.assert_allclose(shifted + 5000, smoothed, atol=1e-9)
    assert shifted_k == pytest.approx(k)
    assert smoothed.max() <= logs.max()


@pytest.mark.parametrize("rounding", [0, 1e-13])
def test_constant_weights_have_no_tail(rounding):
    logs = -17.3 + rounding * np.random.default_rng(0).normal(size=1000)
    smoothed, k = pareto.smooth_log_weights(logs)
    assert k == -np.inf
    np.testing.assert_array_equal(smoothed, logs)


@pytest.mark.parametrize("odd", [np.nan, np.inf, 2000.0])
def test_one_overwhelming_weight_is_as_bad_as_can_be(odd):
    logs = np.append(log_weights(0.1), odd)
    assert pareto.pareto_k(logs) == np.inf


def test_zero_weights_have_no_known_tail():
    assert pareto.pareto_k(np.full(700, -np.inf)) == np.inf


def test_the_largest_weights_are_enough():
    logs = log_weights(0.6)
    assert pareto.pareto_k(np.sort(logs)[-300:], len(logs)) == pareto.pareto_k(logs)
