"""Classification: labels, probabilities, and the scikit-learn contract."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import probcost as pc
from probcost.kernels import Matern
from tests.gp.problems import central_differences


def problem(n, classes, seed=0):
    """Rows, labels, and the true probabilities. The last column is irrelevant."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n, 3))
    logits = np.column_stack([3 * np.sin(2 * X[:, 0]), 0 * X[:, 0], 2 * X[:, 1]])[:, :classes]
    return X, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1), softmax(logits, axis=1)


def test_scikit_learn_checks():
    expected = {
        "check_fit1d": "A 1-D X is one column.",
        "check_sample_weight_equivalence_on_dense_data": "Repeats shape the priors.",
    }
    results = check_estimator(pc.GPClassifier(), expected_failed_checks=expected, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 45


@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_come_close_to_the_true_ones(classes):
    gp = pc.GPClassifier().fit(*problem(300, classes)[:2])
    X, _, truth = problem(500, classes, seed=1)
    assert pc.divergences.kl(truth, gp.predict_proba(X), axis=1).mean() < 0.025 * classes
    assert gp.predict_latent(X)[1].shape == ((500,) if classes == 2 else (500, 3))


@pytest.mark.parametrize("classes", [2, 3])
def test_the_gradient_is_that_of_the_elbo(classes):
    gp = pc.GPClassifier(optimize=False).fit(*problem(40, classes)[:2])
    numeric = central_differences(gp.log_marginal_likelihood, gp.theta_, 1e-3)
    assert_allclose(gp.log_marginal_likelihood(gp.theta_, True)[1], numeric, atol=1e-3)


@pytest.mark.parametrize("solver", ["inducing", "state_space"])
@pytest.mark.parametrize("classes", [2, 3])
def test_solvers_agree(classes, solver):
    X, y, _ = problem(80, classes)
    exact, other = (
        pc.GPClassifier(solver=s, optimize=False).fit(X[:, 0], y) for s in ("exact", solver)
    )
    assert_allclose(other.predict_proba(X[:, 1]), exact.predict_proba(X[:, 1]), atol=1e-4)


def test_many_rows_are_approximated():
    gp = pc.GPClassifier(Matern(columns=[0, 1])).fit(*problem(1600, 2)[:2])
    X, _, truth = problem(500, 2, seed=1)
    assert gp.solver_ in ("inducing", "full_scale")
    assert pc.divergences.kl(truth, gp.predict_proba(X), axis=1).mean() < 0.01


@pytest.mark.parametrize(("load", "rows"), [(load_breast_cancer, 150), (load_wine, 80)])
def test_many_raw_columns_do_not_make_it_overconfident(load, rows):
    X, new, y, truth = train_test_split(*load(return_X_y=True), train_size=rows, random_state=0)
    linear = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    ours, theirs = (
        pc.costs.log_loss(truth, m.predict_proba(new))
        for m in (pc.GPClassifier().fit(X, y), linear)
    )
    assert ours < theirs + 0.08


@pytest.mark.parametrize(
    "convert",
    [
        lambda y: y.astype(bool),
        lambda y: np.array(["no", "yes"])[y].tolist(),
        lambda y: pd.Series(np.array(["no", "yes"])[y], dtype="category"),
        lambda y: pl.Series("sick", np.array(["no", "yes"])[y]),
        lambda y: pd.Series(y, dtype="Int64"),
        lambda y: np.array([-0.5, 2.5])[y],
        lambda y: np.array(["2024-01-01", "2024-06-01"], dtype="datetime64[D]")[y],
    ],
    ids=["bool", "text", "category", "polars", "nullable", "float", "dates"],
)
def test_any_type_of_label_and_any_units(convert):
    X, y, _ = problem(40, 2)
    plain, scaled = pc.GPClassifier().fit(X, y), 1e6 + X * [1e-3, 1, 1e4]
    gp = pc.GPClassifier().fit(scaled, convert(y))
    assert_allclose(gp.predict_proba(scaled), plain.predict_proba(X), atol=1e-3)
    assert_array_equal(gp.predict(scaled), np.asarray(convert(plain.predict(X))))
    assert gp.score(scaled, convert(y)) == np.mean(plain.predict(X) == y)


def test_swapping_the_labels_swaps_the_probabilities():
    X, y, _ = problem(60, 2)
    first, second = (pc.GPClassifier().fit(X, labels).predict_proba(X) for labels in (y, 1 - y))
    assert_allclose(first, second[:, ::-1], atol=1e-6)


def test_natural_mistakes_get_advice():
    gp = pc.GPClassifier().fit([0, 1, 2, 3], [5, 5, 6, 6])
    with pytest.raises(TypeError, match="neg_log_loss"):
        pc.costs.nll_scorer(gp, [0], [5])
    with pytest.raises(ValueError, match="Linear term"):
        pc.GPClassifier(mean="linear").fit([0, 1], [5, 6])
    with pytest.raises(ValueError, match="first give a kernel"):
        gp.set_params(kernel__nu=0.5)


def test_a_rare_class_keeps_its_rate():
    X = problem(400, 2)[0]
    gp = pc.GPClassifier().fit(X, np.arange(400) < 4)
    assert 0.005 < gp.predict_proba(problem(400, 2, seed=1)[0])[:, 1].mean() < 0.02


@pytest.mark.slow
def test_a_rare_class_is_modelled_to_the_end():
    rng = np.random.default_rng(1)
    X = rng.random((8000, 2))
    y = rng.random(8000) < expit(2 * np.sin(7 * X[:, 0]) * np.cos(5 * X[:, 1]) - 5.5)
    started = pc.GPClassifier(Matern(lengthscale=[0.25, 0.25], variance=2.0), optimize=False)
    ours, near = (gp.fit(X[:4000], y[:4000]) for gp in (pc.GPClassifier(), started))
    assert ours.log_marginal_likelihood() > near.log_marginal_likelihood() - 1


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a"] * 9, "only one class, 'a'"),
        (["a", "b"] * 4, "X has 9 rows, but y has 8"),
        (["a", "b"] * 4 + [None], "missing value"),
        (["a", "b"] * 4 + [1], "different kinds"),
        (np.linspace(0, 1, 9), "Use GPRegressor"),
    ],
)
def test_bad_labels_are_refused_and_lose_nothing(y, message):
    gp = pc.GPClassifier().fit([0, 1, 2, 3], [5, 5, 6, 6])
    with pytest.raises(ValueError, match=message):
        gp.fit(np.arange(9), y)
    assert gp.predict([0, 3]).tolist() == [5, 6]


def test_numbers_passed_as_classes_are_refused_with_the_limit():
    x = np.arange(2500)
    with pytest.raises(ValueError, match=r"101 classes, but 2,500 rows support at most 100"):
        pc.GPClassifier().fit(x, x % 101)
