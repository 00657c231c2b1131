import numpy as np
import pytest
from scipy import special

from probcost.sampling.weights import clipped, effective_size, log_sum, normalized, resample


def test_sums_and_shares_match_scipy_beyond_overflow():
    logs = 5000 + 30 * np.random.default_rng(0).normal(size=(7, 3))
    np.testing.assert_allclose(log_sum(logs), special.logsumexp(logs, axis=0))
    np.testing.assert_allclose(normalized(logs), special.softmax(logs, axis=0))


def test_zero_weights_count_for_nothing():
    logs = np.append(np.zeros(300), np.full(700, -np.inf))
    assert effective_size(normalized(logs)) == pytest.approx(300)
    assert effective_size(normalized(logs[300:])) == 0


def test_clipping_levels_the_largest_weights():
    np.testing.assert_array_equal(clipped(np.array([9.0, 0, 1, 3]), 2), [3, 0, 1, 3])
    np.testing.assert_array_equal(clipped(np.array([9.0, 0, 1, 3]), 4), [1, 0, 1, 1])


@pytest.mark.parametrize("order", [None, np.arange(50)])
def test_resampling_gives_each_point_its_due(order):
    weights = np.random.default_rng(4).dirichlet(np.ones(50))
    counts = np.bincount(resample(weights, 1000, np.random.default_rng(5), order), minlength=50)
    assert np.abs(counts - 1000 * weights).max() < 1
