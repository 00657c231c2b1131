"""Scores of Gaussian and interval forecasts, and the scorers built on them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from sklearn.linear_model import BayesianRidge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from probcost import costs
from tests.gp.problems import plain


@pytest.mark.parametrize("n", [5, 12_000])
def test_nll_agrees_with_scipy(n):
    rng = np.random.default_rng(0)
    y, mean, std, weights = *rng.lognormal(size=(3, n, 2)), rng.random(n)
    rows = -stats.norm(mean, std).logpdf(y).sum(axis=1)
    for w in (None, weights):
        assert_allclose(costs.nll(y, mean, std, sample_weight=w), np.average(rows, weights=w))


@pytest.mark.parametrize("y", [-9.0, 0.3, 1.0, 4.0])
def test_crps_is_the_squared_distance_between_distribution_functions(y):
    forecast = stats.norm(1, 2)
    below = integrate.quad(lambda t: forecast.cdf(t) ** 2, -np.inf, y)[0]
    above = integrate.quad(lambda t: forecast.sf(t) ** 2, y, np.inf)[0]
    assert costs.crps(y, 1, 2) == pytest.approx(below + above)


def test_crps_of_a_certain_forecast_is_the_absolute_error():
    assert costs.crps([1, 5, -1], [1, 1, 1], [0, -0.0, 1e-320]) == 2


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_scores_follow_the_units(unit):
    y, mean, std = arrays = np.array([[1.0, 2], [0, 4], [1, 3]])
    assert_allclose(costs.nll(*unit * arrays), costs.nll(y, mean, std) + np.log(unit))
    assert_allclose(costs.crps(*unit * arrays), costs.crps(y, mean, std) * unit)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16])
def test_types_neither_wrap_nor_round(dtype):
    arrays = np.array([[0.0, 200], [20, 100], [30, 150]])
    for score in (costs.nll, costs.crps, costs.coverage):
        assert score(*dtype(arrays)) == score(*arrays)
    assert costs.interval_score(*dtype(arrays), 0.9) == pytest.approx(30 + 20 * 35)


def test_the_true_forecast_scores_best():
    y = stats.norm(3, 2).ppf((np.arange(4000) + 0.5) / 4000)

    def interval(y, mean, std):
        return costs.interval_score(y, *stats.norm(mean, std).interval(0.9), 0.9)

    for score in (costs.nll, costs.crps, interval):
        rivals = [score(y, mean, std) for mean, std in [(2.9, 2), (3.1, 2), (3, 1.9), (3, 2.1)]]
        assert score(y, 3, 2) < min(rivals)
    assert costs.coverage(y, *stats.norm(3, 2).interval(0.9)) == 0.9


def test_intervals_with_outputs_weights_and_open_ends():
    y = [[0, 3], [1, 1]]
    assert costs.coverage(y, 0, 1) == 0.75
    assert costs.coverage(y, 0, 1, sample_weight=[3, 1]) == 5 / 8
    assert costs.interval_score(y, 0, 1, 0.5) == (2 + 8 + 2) / 2
    assert costs.coverage(y, -np.inf, np.inf) == 1
    assert costs.interval_score(y, -np.inf, 1, 0.5) == np.inf


@pytest.mark.parametrize("score", [costs.nll, costs.crps])
@pytest.mark.parametrize(
    ("y", "mean", "std", "cause"),
    [
        ([1, np.nan], 0, 1, "y contains NaN at index 1"),
        ([1, 2], [0, np.inf], 1, "mean contains infinity"),
        ([1, 2], 0, [1, np.inf], "std contains infinity"),
        ([1, 2], 2, [1, np.nan], "std contains NaN"),
        ([1, 2], 2, [1, -1], "std must not be negative"),
        ([1, 2], [[1], [2]], 1, "never broadcast"),
    ],
)
def test_bad_forecasts_are_refused(score, y, mean, std, cause):
    for weights in (None, [1, 0]):
        with pytest.raises(ValueError, match=cause):
            score(y, mean, std, sample_weight=weights)


def test_nll_needs_a_density():
    with pytest.raises(ValueError, match="std must be positive"):
        costs.nll([1], [1], [0])


@pytest.mark.parametrize(
    ("y", "lower", "upper", "cause"),
    [
        ([1, 1], [0, 2], 1, "lower is above upper at index 1"),
        ([1, np.inf], 0, 1, "y contains infinity"),
        ([1, 1], 0, [1, np.nan], "upper contains NaN"),
    ],
)
def test_bad_intervals_are_refused(y, lower, upper, cause):
    with pytest.raises(ValueError, match=cause):
        costs.coverage(y, lower, upper)
    with pytest.raises(ValueError, match=cause):
        costs.interval_score(y, lower, upper, 0.9)


@pytest.mark.parametrize(
    ("scorer", "score"), [(costs.nll_scorer, costs.nll), (costs.crps_scorer, costs.crps)]
)
@pytest.mark.parametrize("build", [plain, lambda: make_pipeline(StandardScaler(), BayesianRidge())])
def test_scorers_give_minus_the_held_out_score(scorer, score, build):
    rng = np.random.default_rng(0)
    X = rng.random((30, 1))
    y = X[:, 0] + 0.1 * rng.normal(size=30)
    expected = [
        -score(y[test], *build().fit(X[train], y[train]).predict(X[test], return_std=True))
        for train, test in KFold(2).split(X)
    ]
    assert_allclose(cross_val_score(build(), X, y, scoring=scorer, cv=2), expected)
