"""Other libraries' ways to give a seed or a number of jobs."""

import numpy as np
import optuna
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import probcost as pc
from tests.gp.problems import sine


def suggestion(seed):
    return optuna.create_study(sampler=pc.tuning.GPSampler(seed)).ask().suggest_float("x", 0, 1)


@pytest.mark.parametrize(
    "draw",
    [
        lambda seed: pc.GPRegressor(random_state=seed).fit(*sine()).sample_y([0.5], 3, seed),
        lambda seed: pc.Gaussian([0.0], [[1.0]]).sample(3, seed),
        lambda seed: pc.expectation(np.cos, stats.norm(), n=256, rng=seed).value,
        suggestion,
    ],
)
def test_a_random_state_is_a_seed_and_is_advanced(draw):
    state = np.random.RandomState(0)
    first = draw(state)
    assert_array_equal(first, draw(np.random.RandomState(0)))
    assert np.all(first != draw(state))


def test_n_jobs_may_be_a_numpy_integer():
    fits = [pc.GPRegressor(n_jobs=jobs).fit(*sine()) for jobs in (1, np.int64(1))]
    assert_array_equal(*(gp.theta_ for gp in fits))
