"""The sup, L2 and mean squared errors, on points and between functions."""

import math
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import metrics

from probcost import costs

ERRORS = [costs.sup_error, costs.l2_error, costs.mse, costs.half_mse]


@pytest.mark.parametrize("n", [7, 25_001])
def test_agrees_with_scikit_learn(n):
    rng = np.random.default_rng(0)
    true, pred, weights = rng.normal(size=(n, 2)), rng.normal(size=(2, n)).T, rng.random(n)
    for w in (None, weights):
        expected = 2 * metrics.mean_squared_error(true, pred, sample_weight=w)
        total = n if w is None else w.sum()
        assert costs.mse(true, pred, sample_weight=w) == pytest.approx(expected)
        assert costs.half_mse(true, pred, sample_weight=w) == pytest.approx(expected / 2)
        assert costs.l2_error(true, pred, sample_weight=w) == pytest.approx(expected * total)
    assert costs.sup_error(true, pred) == metrics.max_error(true.ravel(), pred.ravel())


@pytest.mark.parametrize(
    "convert", [np.uint8, np.int16, np.uint64, np.float16, np.longdouble, list, pd.Series]
)
def test_types_neither_wrap_nor_round(convert):
    true, pred = convert([0, 200]), convert([20, 100])
    assert [cost(true, pred) for cost in ERRORS] == [100, 10400, 5200, 2600]
    assert_array_equal(costs.mse(true, pred, grad=True)[1], [20, -100])


def test_booleans_and_scalars():
    assert costs.mse([True, False], [False, False]) == 0.5
    assert [cost(1, 3) for cost in ERRORS] == [2, 4, 4, 2]
    assert costs.mse(1, 3, grad=True) == (4, 4)


@pytest.mark.parametrize("cost", ERRORS)
def test_inputs_are_neither_changed_nor_copied_whole(cost):
    true, pred = np.zeros(10**6, np.float32), np.ones(10**6)
    tracemalloc.start()
    cost(true, pred), cost(pred[:5], pred[:5])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < true.nbytes / 4
    assert pred.all()


@pytest.mark.parametrize("cost", ERRORS)
@pytest.mark.parametrize(
    ("true", "pred", "cause"),
    [
        ([1, 2, 3], [[1], [2], [3]], "never broadcast"),
        ([1, 2, 3], 2, "never broadcast"),
        ([], [], "empty"),
        ([1, np.nan], [9, 1], "y_true contains NaN at index 1"),
        ([1, 1], [None, 1], "y_pred contains NaN at index 0"),
        ([np.inf], [np.inf], "y_true contains infinity"),
        (np.ma.masked_equal([1, 2], 2), [1, 2], "y_true contains NaN"),
        (np.ones(30_000), np.append(np.ones(29_999), np.nan), "y_pred contains NaN at index 29999"),
        (["1"], [1], "real numbers"),
        ([1j], [1], "real numbers"),
    ],
)
def test_bad_input_is_refused(cost, true, pred, cause):
    for grad in (False, True):
        with pytest.raises(ValueError, match=cause):
            cost(true, pred, grad=grad)


@pytest.mark.parametrize(
    ("weights", "cause"),
    [([1, -1], "negative"), ([0, 0], "zero for every row"), ([1], "shape"), ([1, np.nan], "NaN")],
)
def test_bad_weights_are_refused(weights, cause):
    with pytest.raises(ValueError, match=cause):
        costs.mse([1, 2], [1, 2], sample_weight=weights)


def test_a_row_of_no_weight_is_still_checked():
    with pytest.raises(ValueError, match="infinity"):
        costs.mse([1, 2], [1, np.inf], sample_weight=[1, 0])


def zero(x):
    return 0


def bump(centre, width):
    return lambda x: np.exp(-(((x - centre) / width) ** 2) / 2)


@pytest.mark.parametrize(
    ("true", "pred", "domain", "sup", "l2"),
    [
        (np.sqrt, lambda x: x, (0, 1), 1 / 4, 1 / 30),
        (math.sin, math.cos, (0, np.pi), np.sqrt(2), np.pi),
        (np.sin, np.sin, (0, 1), 0, 0),
        (lambda x: np.sin(x) ** 2, lambda x: 1 - np.cos(x) ** 2, (0, 9), 0, 0),
        (lambda x: np.sin(500 * x), zero, (0, 2 * np.pi), 1, np.pi),
        (lambda x: np.floor(100 * x) / 100, lambda x: x, (0, 1), 0.01, 1e-4 / 3),
        (lambda x: 1 if x > 0.3 else 0, zero, (0, 1), 1, 0.7),
        (bump(0.61234, 1e-5), zero, (0, 1), 1, 1e-5 * np.sqrt(np.pi)),
        (bump(1.7e9 + 50, 3), zero, (1.7e9, 1.7e9 + 100), 1, 3 * np.sqrt(np.pi)),
        (bump(1000, 1), zero, (-np.inf, np.inf), 1, np.sqrt(np.pi)),
        (lambda x: 1e-30 * x, zero, (0, 1), 1e-30, 1e-60 / 3),
        (lambda x: x**9 * np.exp(-x), zero, (0, np.inf), (9 / np.e) ** 9, math.gamma(19) / 2**19),
        (lambda x: x**-0.25, zero, (0, 1), np.inf, 2),
        (lambda x: 1 / x, zero, (0, 1), np.inf, np.inf),
        (np.log1p, zero, (0, np.inf), np.inf, np.inf),
        (np.tanh, zero, (-np.inf, 0), 1, np.inf),
        (lambda x: np.column_stack([x, 2 * x]), zero, (0, 1), 2, 5 / 3),
        (lambda x: x[:, 0], zero, [(0, 1)], 1, 1 / 3),
    ],
)
def test_errors_between_functions(true, pred, domain, sup, l2):
    floor = 1e-15 if sup == 0 else 0
    assert costs.sup_error(true, pred, domain=domain) == pytest.approx(sup, rel=1e-7, abs=floor)
    assert costs.l2_error(true, pred, domain=domain) == pytest.approx(l2, rel=1e-7, abs=floor)


def test_the_sup_error_of_distribution_functions_is_the_kolmogorov_distance():
    distance = costs.sup_error(stats.norm(0).cdf, stats.norm(1).cdf, domain=(-np.inf, np.inf))
    assert distance == pytest.approx(2 * stats.norm.cdf(0.5) - 1)


def test_an_error_that_vanishes_on_an_even_grid_is_not_taken_for_zero():
    error = costs.l2_error(lambda x: np.sin(2**16 * np.pi * x), lambda x: 1, domain=(0, 1))
    assert error == pytest.approx(1.5)


def test_a_removable_singularity_is_no_obstacle():
    assert costs.sup_error(lambda x: np.sin(x) / x, zero, domain=(-1, 1)) == pytest.approx(1)


def test_functions_on_a_box():
    box = [(0, 1), (0, 2), (0, 3)]
    assert costs.sup_error(lambda x: x.prod(axis=1), zero, domain=box) == pytest.approx(6)
    inside = costs.sup_error(lambda x: bump(0.3, 0.05)(x).prod(axis=1), zero, domain=box)
    assert_allclose(inside, 1)
    estimate = costs.l2_error(lambda x: x.prod(axis=1), zero, domain=box)
    assert abs(estimate.value - 8) < 4.5 * estimate.stderr < 0.01


@pytest.mark.parametrize("cost", [costs.sup_error, costs.l2_error])
@pytest.mark.parametrize(
    ("true", "options", "cause"),
    [
        (np.sin, {}, "two functions and a domain"),
        ([1, 2], {"domain": (0, 1)}, "two functions and a domain"),
        (np.sin, {"domain": (1, 0)}, "lower < upper"),
        (np.sqrt, {"domain": (-1, 1)}, "NaN at x = -1"),
        (lambda x: x[:3], {"domain": (0, 1)}, "a row for each point"),
        (np.sin, {"domain": (0, 1), "grad": True}, "apply to arrays"),
    ],
)
def test_bad_functions_are_refused(cost, true, options, cause):
    with pytest.raises(ValueError, match=cause):
        cost(true, np.cos, **options)


def test_a_function_of_one_point_that_reduces_it_is_not_taken_for_a_constant():
    assert costs.l2_error(np.linalg.norm, lambda x: 0, domain=(0, 1)) == pytest.approx(1 / 3)
    assert costs.l2_error(np.max, lambda x: 1, domain=(0, 1)) == pytest.approx(1 / 3)
