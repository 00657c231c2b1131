"""The tests that Optuna asks every sampler to pass."""

import pytest
from optuna.testing import pytest_samplers

import probcost as pc


class TestSampler(
    pytest_samplers.BasicSamplerTestCase,
    pytest_samplers.RelativeSamplerTestCase,
    pytest_samplers.MultiObjectiveSamplerTestCase,
):
    @pytest.fixture
    def sampler(self):
        return lambda: pc.tuning.GPSampler(n_startup_trials=0)
