import numpy as np
import pytest
from scipy import stats

import probcost as pc
from probcost.sampling.adaptive import WeightedSample, adaptive_samples
from probcost.sampling.mixture import Mixture

START = Mixture([pc.Gaussian([0, 0], 4.0)], np.ones(1))


def test_a_mixture_has_the_density_that_it_draws_from():
    parts = [pc.Gaussian([0, 1], [[2, 1], [1, 1]]), pc.Gaussian([4, 0], 0.5)]
    mixture = Mixture(parts, np.array([0.5, 0.5]))
    x = mixture.sample(2**14, np.random.default_rng(3))
    cores = [stats.multivariate_normal.pdf(x, g.mean, g.cov) for g in parts]
    tails = [stats.multivariate_t.pdf(x, g.mean, g.cov, 4) for g in parts]
    np.testing.assert_allclose(np.exp(mixture.logpdf(x)), np.mean(cores + tails, axis=0))
    ratios = stats.multivariate_normal.pdf(x, [2, 0], 2) / np.exp(mixture.logpdf(x))
    assert abs(ratios.mean() - 1) < 4 * stats.sem(ratios)


def log_banana(x):
    return 3 + stats.norm.logpdf(x[:, 0], 1) + stats.norm.logpdf(x[:, 1], x[:, 0] ** 2 / 2, 0.3)


@pytest.mark.parametrize("memory", [1, 4])
@pytest.mark.parametrize("seed", range(3))
def test_adaptation_evens_the_weights_and_keeps_the_mass(seed, memory):
    rng = np.random.default_rng(seed)
    first = WeightedSample.draw(log_banana, START, 1024, rng)
    *_, last = adaptive_samples(
        log_banana, first, [1024] * 4, rng, em_steps=4, most_components=7, memory=memory
    )
    assert len(last.points) == 1024 * memory
    assert last.ess / len(last.points) > 3 * first.ess / 1024
    assert abs(last.log_mass - 3) < 4 / np.sqrt(last.ess)
    assert abs(last.weights @ (last.points[:, 0] > 1) - 0.5) < 4 * 0.5 / np.sqrt(last.ess)


def test_a_target_without_mass_ends_the_rounds():
    def nowhere(x):
        return np.full(len(x), -np.inf)

    rng = np.random.default_rng(0)
    first = WeightedSample.draw(nowhere, START, 64, rng)
    assert list(adaptive_samples(nowhere, first, [64], rng, em_steps=1)) == [first]
