"""Bridge sampling and the chains' standard errors, on draws whose truth is known."""

import numpy as np
import pytest
from scipy import signal, stats

import probcost as pc
from probcost.sampling.bridge import bridge_log_mass
from probcost.sampling.convergence import has_variance, moment_errors
from probcost.sampling.hmc import Chains


def bridged(dim, seed, q):
    rng = np.random.default_rng(seed)

    def logp(x):
        return 7 - np.abs(x).sum(axis=-1) - dim * np.log(2)

    x, unused = rng.laplace(size=(32, 40, dim)), np.zeros((32, 40))
    return bridge_log_mass(logp, Chains(x, logp(x), unused, unused, unused, 1.0), q, 640, rng)


def test_the_evidence_is_right_and_its_error_is_honest():
    estimates = [bridged(10, seed, pc.Gaussian(np.ones(10), 0.1)) for seed in range(60)]
    scores = np.array([(each.value - 7) / each.stderr for each in estimates])
    assert all(each.reliable for each in estimates)
    assert abs(scores.mean()) < 0.5
    assert scores.std() == pytest.approx(1, abs=0.35)


def test_no_overlap_is_flagged():
    assert not bridged(600, 0, pc.Gaussian(np.zeros(600), 0.1)).reliable


def test_standard_errors_allow_for_autocorrelation():
    noise = np.random.default_rng(0).standard_normal((32, 600, 50))
    of_means, of_sds = moment_errors(signal.lfilter([1], [1, -0.6], noise, axis=1))
    assert of_means.mean() == pytest.approx(np.sqrt(1.6 / 0.4 / 19200), rel=0.05)
    assert of_sds.mean() == pytest.approx(np.sqrt(1.36 / 0.64 / 2 / 19200), rel=0.05)


def test_tells_which_tails_have_a_variance():
    draws = [stats.t(dof).rvs(20_000, random_state=0) for dof in (1, 6)]
    assert [*map(has_variance, draws)] == [False, True]
