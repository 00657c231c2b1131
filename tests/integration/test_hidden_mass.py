"""Mass that a plain sample would miss: far bumps, tail penalties, and draws that round off."""

import numpy as np
import pytest
from scipy import special, stats

import probcost as pc
from benchmarks._hard import FAMILIES

HIDDEN = [
    "2 bumps, 3-D",
    "2 bumps, 10-D",
    "3 unequal bumps, 4-D",
    "2 Student bumps, 5-D",
    "2 tilted bumps, 5-D",
    "penalty, 1-D",
    "small penalty, 2-D",
    "penalty, 10-D",
    "penalty on a gamma",
    "log of tiny draws",
    "log near a bound",
]


def assert_right(estimate, truth):
    assert abs(estimate.value - truth) < 5 * estimate.stderr < 0.03 * abs(truth)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", HIDDEN)
def test_hidden_mass_is_measured(name, seed):
    problem = FAMILIES[name](np.random.default_rng([seed, 2]))
    assert_right(problem.solve(rng=seed), problem.exact)


@pytest.mark.parametrize(
    ("f", "dist", "truth"),
    [
        (np.log, stats.gamma(1e-4), special.digamma(1e-4)),
        (lambda x: x**-0.005, stats.gamma(0.01), special.poch(0.01, -0.005)),
        (lambda x: np.log(x - 1), stats.gamma(0.1, loc=1), special.digamma(0.1)),
        (np.log, stats.pareto(0.005), 200),
        (lambda x: np.log(x) ** 2, stats.lognorm(250), 250**2),
        (
            lambda x: np.log(x[:, 0]),
            stats.dirichlet([0.005, 0.995]),
            -np.diff(special.digamma([0.005, 1]))[0],
        ),
        (lambda x: x, stats.beta(0.05, 0.05), 0.5),
        (lambda x: x[:, 0], stats.dirichlet([0.01, 0.01, 0.02]), 0.25),
    ],
)
def test_draws_that_round_off_leave_the_mean_right(f, dist, truth):
    assert_right(pc.expectation(f, dist, n=16384), truth)


@pytest.mark.parametrize(
    ("f", "dist"),
    [
        (lambda x: x**-0.011, stats.gamma(0.01)),
        (lambda x: np.exp(x / 100), stats.lognorm(0.5)),
        (lambda x: np.where(x > 5, np.inf, 1), stats.norm()),
    ],
)
def test_a_mean_that_is_infinite_only_far_out_is_flagged(f, dist):
    with pytest.warns(pc.AccuracyWarning, match="may diverge"):
        assert not pc.expectation(f, dist).reliable


def test_a_formula_may_fail_where_no_draw_would_go():
    assert_right(pc.expectation(lambda x: np.log(1 - special.ndtr(x)), stats.norm()), -1)


@pytest.mark.parametrize("method", ["auto", "plain"])
def test_angles_follow_their_location(method):
    dist = stats.wrapcauchy(0.3, loc=5)
    assert_right(pc.expectation(lambda x: x, dist, n=8192, method=method), 5 + np.pi)


def test_a_shifted_von_mises_is_not_wrapped():
    estimate = pc.expectation(lambda x: x, stats.vonmises(50, loc=3), n=1024, method="plain")
    assert_right(estimate, 3)
