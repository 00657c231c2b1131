"""Softmax, the softmax loss and the log loss."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn import metrics

from probcost import costs

INF = np.inf


@pytest.mark.parametrize("shape", [(5,), (30_000,), (4, 3), (9000, 3), (3, 9000), (40, 30, 20)])
@pytest.mark.parametrize("axis", [0, -1])
def test_softmax_agrees_with_scipy(shape, axis):
    logits = 30 * np.random.default_rng(0).normal(size=shape)
    assert_allclose(costs.softmax(logits, axis), special.softmax(logits, axis), rtol=1e-12)


@pytest.mark.parametrize(("n", "k"), [(50, 2), (6000, 5), (400, 60)])
def test_losses_agree_with_scikit_learn(n, k):
    rng = np.random.default_rng(0)
    logits, labels = rng.normal(size=(n, k)), np.arange(n) % k
    chances = special.softmax(logits, axis=1)
    for weights in (None, rng.random(n)):
        expected = pytest.approx(metrics.log_loss(labels, chances, sample_weight=weights))
        for targets in (labels, np.eye(k, dtype=bool)[labels], labels.astype(np.float32)):
            assert costs.softmax_loss(targets, logits, sample_weight=weights) == expected
            assert costs.log_loss(targets, chances, sample_weight=weights) == expected
        if k == 2:
            assert costs.log_loss(labels == 1, chances[:, 1], sample_weight=weights) == expected


@pytest.mark.parametrize(
    ("labels", "logits", "expected"),
    [
        (0, [1e17, 1e17], np.log(2)),
        ([0], [50, 0], 1.928749847964e-22),
        ([[1, 0]], [[50, 0]], 1.928749847964e-22),
        ([1], [[1e300, 0]], 1e300),
        ([0.5, 0.5, 0], [0, 1, -INF], 0.8132616875182),
        (0, [0, -INF], 0),
        (1, [0, -INF], INF),
        (np.uint8([1]), np.uint8([[200, 0]]), 200),
        (np.int8([1]), np.int8([[100, -100]]), 200),
    ],
)
def test_softmax_loss_at_the_edges(labels, logits, expected):
    assert_allclose(costs.softmax_loss(labels, logits), expected, rtol=1e-11)


@pytest.mark.parametrize("scale", [1e-8, 1, 40, 300, 1e4])
def test_softmax_loss_and_gradient_keep_relative_accuracy(scale):
    logits = scale * np.random.default_rng(0).normal(size=4)
    for label in range(4):
        with mpmath.workdps(400):
            odds = [mpmath.exp(mpmath.mpf(logit) - logits[label]) for logit in logits]
            loss = float(mpmath.log(sum(odds)))
            slopes = [float(odd / sum(odds) - (j == label)) for j, odd in enumerate(odds)]
        for target in (label, np.eye(4)[label]):
            value, gradient = costs.softmax_loss(target, logits, grad=True)
            assert_allclose([value, *gradient], [loss, *slopes], rtol=1e-12, atol=1e-300)


def test_further_leading_axes_are_rows():
    logits, labels = np.random.default_rng(0).normal(size=(2, 3, 4)), np.arange(6).reshape(2, 3) % 4
    assert costs.softmax_loss(labels, logits) == costs.softmax_loss(
        labels.ravel(), np.vstack(logits)
    )


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-11), (np.float32, 1e-6)])
def test_log_loss_does_not_clip(dtype, tolerance):
    value = costs.log_loss([0, 1], dtype([[1e-30, 1], [0.5, 0.5]]))
    assert_allclose(value, 34.88534998519, rtol=tolerance)
    assert costs.log_loss([0, 1], dtype([[0, 1], [0.5, 0.5]])) == INF
    assert_allclose(costs.log_loss([0], dtype([1e-30])), 1e-30, rtol=tolerance)
    assert costs.log_loss([0, 1], dtype([0, 1])) == 0


def test_an_impossible_row_of_no_weight_costs_nothing():
    value, gradient = costs.log_loss([0, 0], [[0, 1], [0.5, 0.5]], sample_weight=[0, 1], grad=True)
    assert value == pytest.approx(np.log(2))
    assert_array_equal(gradient, [[0, 0], [-2, 0]])


def test_labels_find_their_columns():
    rows, expected = np.array([[0.9, 0.1], [0.2, 0.8]]), pytest.approx(0.164252033486, rel=1e-11)
    assert costs.log_loss(["z", "a"], rows, classes=["z", "a"]) == expected
    assert costs.log_loss([7, -1], rows, classes=[7, -1]) == expected
    assert costs.log_loss(["z", "a"], pd.DataFrame(rows, columns=["z", "a"])) == expected
    assert costs.log_loss(pd.Series(["z", "a"], dtype="category"), rows[:, ::-1]) == expected
    assert costs.log_loss(["z", "a"], rows[:, 1], classes=["z", "a"]) == expected
    assert costs.softmax_loss(["z", "a"], np.log(rows), classes=["z", "a"]) == expected


@pytest.mark.parametrize("loss", [costs.softmax_loss, costs.log_loss])
@pytest.mark.parametrize(
    ("labels", "classes", "cause"),
    [
        ([0, 2], None, "label 2 at index 1 is out of range"),
        ([-1, 1], None, "label -1 at index 0 is out of range"),
        ([0, 0.5], None, "label 0.5 at index 1 is out of range"),
        ([0, np.nan], None, "labels contains NaN"),
        (["a", None], None, "missing values"),
        (["a", "a"], None, "classes="),
        (["a", "c"], ["a", "b"], "label 'c'"),
        ([0, 1], [0, 0], "once each"),
        ([0, 1], [0, 1, 2], "once each"),
        ([[0], [1]], None, "labels has shape"),
        ([[0.5, 0.6], [1, 0]], None, "sum to 1"),
        ([[-0.1, 1.1], [1, 0]], None, "negative"),
    ],
)
def test_bad_labels_are_refused(loss, labels, classes, cause):
    with pytest.raises(ValueError, match=cause):
        loss(labels, np.full((2, 2), 0.5), classes)


@pytest.mark.parametrize(
    ("probabilities", "cause"),
    [
        ([[-0.2, -0.8]], "negative"),
        ([[1.1, -0.1]], "negative, but found -0.1 at row 0, column 1"),
        ([[0.1, 0.4]], "sum to 1, but found 0.5"),
        ([[1, np.nan]], "NaN"),
        ([1.5], "between 0 and 1"),
        ([np.nan], "NaN"),
        ([0.5, 0.5], "never broadcast"),
    ],
)
def test_bad_probabilities_are_refused(probabilities, cause):
    with pytest.raises(ValueError, match=cause):
        costs.log_loss([0], probabilities)


@pytest.mark.parametrize(
    ("row", "cause"), [([0, np.nan], "NaN"), ([0, INF], "infinity"), ([-INF, -INF], "every class")]
)
@pytest.mark.parametrize("n", [2, 8000])
def test_bad_logits_are_refused_whatever_the_label_or_weight(row, cause, n):
    logits = np.zeros((n, 2))
    logits[-1] = row
    with pytest.raises(ValueError, match=cause):
        costs.softmax(logits)
    for labels in (np.zeros(n, int), np.ones(n, int), np.full((n, 2), 0.5)):
        for weights in (None, np.arange(n)[::-1]):
            with pytest.raises(ValueError, match=cause):
                costs.softmax_loss(labels, logits, sample_weight=weights)
