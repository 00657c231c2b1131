"""fit_function, and the theory of the costs that it minimises."""

import numpy as np
import pandas as pd
import pytest
from numpy.polynomial import Polynomial, polynomial
from numpy.testing import assert_allclose
from scipy import optimize, special
from sklearn.linear_model import LogisticRegression

import probcost as pc

X = np.linspace(0, 1, 60)
NOISE = np.random.default_rng(0).normal(size=60)


def poly(w, x):
    return polynomial.polyval(x, w)


def decay(w, x):
    return w[0] * np.exp(-w[1] * x) + w[2]


def peak(w, x):
    return w[0] * np.exp(-(((x - w[1]) / w[2]) ** 2) / 2)


def logits(w, x):
    return w[0] + x @ w[1:]


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (2000, 20), (1.7e9, 3e7), (0, 1e-9)])
@pytest.mark.parametrize("w0", [0.0, 1e6])
def test_linear_least_squares_in_any_units_from_any_start(offset, unit, w0):
    x, z = offset + unit * X, np.sin(3 * X) + 0.1 * NOISE
    fit = pc.fit_function(poly, x, z, np.full(4, w0))
    assert (fit.linear, fit.converged, fit.rank) == (True, True, 4)
    assert_allclose(poly(fit.params, x), Polynomial.fit(x, z, 3)(x), atol=1e-7)
    largest_term = poly(np.abs(fit.params), x).max()  # Its rounding is part of the residual.
    assert fit.normal_residual < 1e-15 * largest_term / np.sqrt(fit.cost / 60)


def test_a_term_without_parameters_may_dwarf_the_rest():
    fit = pc.fit_function(lambda w, x: 1e9 + w * 1e-12 * x, X, 1e9 + 3 * X, 0)
    assert fit.linear
    assert fit.params == pytest.approx(3e12, rel=1e-7)


@pytest.mark.parametrize("cost", ["l2", "sup"])
def test_redundant_parameters_show_in_the_rank(cost):
    fit = pc.fit_function(lambda w, x: (w[0] + w[1]) * x, X, 4 * X, [0, 0], cost)
    assert fit.rank == 1
    assert_allclose(fit.params, [2, 2])


@pytest.mark.parametrize(
    ("f", "truth"),
    [
        (lambda w, x: np.abs(w[0]) * x + w[1], [3, -1]),
        (lambda w, x: w[0] * w[1] * x + w[1], [3, 2]),
        (lambda w, x: np.minimum(w[0] * x + w[1], 40), [60, 1]),
        (lambda w, x: np.maximum(x - w[0], 0) * w[1], [0.3, 2]),
        (lambda w, x: np.sqrt(w[0]) * x + np.log(w[1]), [1e-4, 5]),
    ],
)
@pytest.mark.parametrize("cost", ["l2", "sup"])
def test_models_that_only_look_linear(f, truth, cost):
    fit = pc.fit_function(f, X, f(truth, X), [0.5, 1], cost)
    assert not fit.linear
    assert_allclose(np.abs(fit.params), np.abs(truth), rtol=1e-7)


@pytest.mark.parametrize(("time", "height"), [(1, 1), (1e9, 1e-9), (1e-9, 1e12)])
@pytest.mark.parametrize("w0", [[1, 1, 0], [0, 0.1, 0], [50, 20, 5]])
def test_nonlinear_least_squares_in_any_units(time, height, w0):
    z, units = decay([2, 4, 1], X) + 0.05 * NOISE, np.array([height, 1 / time, height])
    expected = optimize.curve_fit(lambda x, *w: decay(w, x), X, z, [2, 4, 1], ftol=1e-14)[0]
    fit = pc.fit_function(decay, time * X, height * z, units * w0)
    assert_allclose(fit.params / units, expected, rtol=1e-6)


def test_an_easy_fit_takes_few_evaluations():
    tried, z = [], decay([2, 4, 1], X) + 0.05 * NOISE
    assert pc.fit_function(lambda w, x: tried.append(w) or decay(w, x), X, z, [1, 1, 1]).converged
    assert len(tried) < 60


def test_a_narrow_peak_far_from_zero():
    z = peak([3, 40, 9], 100 * X) + 0.05 * NOISE
    near = pc.fit_function(peak, 100 * X, z, [1, 50, 20])
    far = pc.fit_function(peak, 1.7e9 + 100 * X, z, [1, 1.7e9 + 50, 20])
    assert_allclose(far.params - [0, 1.7e9, 0], near.params, rtol=1e-5)


def test_the_residual_is_orthogonal_to_the_tangent_plane():
    z = decay([2, 4, 1], X) + 0.05 * NOISE
    fit = pc.fit_function(decay, X, z, [1, 1, 0])
    a, rate, _ = fit.params
    tangents = np.array([np.exp(-rate * X), -a * X * np.exp(-rate * X), np.ones(60)])
    residual = decay(fit.params, X) - z
    cosines = tangents @ residual / np.linalg.norm(tangents, axis=1) / np.linalg.norm(residual)
    assert max(np.abs(cosines).max(), fit.normal_residual) < 1e-7
    assert fit.cost == pytest.approx(residual @ residual)


def test_the_conditional_mean_minimises_the_mse():
    group = np.arange(60) % 3
    z = np.exp(NOISE + group)
    fit = pc.fit_function(lambda w, x: w[x], group, z, np.zeros(3), "mse")
    assert_allclose(fit.params, [z[group == g].mean() for g in range(3)])


def test_the_best_predictor_of_an_independent_target_is_its_mean():
    x, z = (grid.ravel() for grid in np.meshgrid(X[::10], np.exp(NOISE)))
    fit = pc.fit_function(poly, x, z, np.ones(3), "mse")
    assert_allclose(fit.params, [z.mean(), 0, 0], atol=1e-12)
    assert fit.cost == pytest.approx(z.var())


def test_halving_the_cost_leaves_its_minimiser():
    z = decay([2, 4, 1], X) + 0.05 * NOISE
    whole, half = (pc.fit_function(decay, X, z, [1, 1, 0], cost) for cost in ("mse", "half_mse"))
    assert half.cost == pytest.approx(whole.cost / 2)
    search = optimize.minimize(lambda w: pc.costs.half_mse(z, decay(w, X)), [1, 1, 0], tol=1e-10)
    assert_allclose(whole.params, search.x, rtol=1e-4)


@pytest.mark.parametrize("cost", ["l2", "softmax"])
def test_weights_count_like_repeated_rows(cost):
    x, counts = X[:, None], np.arange(60) % 3
    z = (NOISE > X).astype(int) if cost == "softmax" else np.column_stack([NOISE, X**2])
    weighted = pc.fit_function(logits, x, z, np.zeros((2, 2)), cost, sample_weight=counts)
    repeated = pc.fit_function(logits, x.repeat(counts, 0), z.repeat(counts, 0), np.eye(2), cost)
    assert_allclose(weighted.params, repeated.params, rtol=1e-7)
    assert weighted.cost == pytest.approx(repeated.cost)


def alternations(errors, tolerance=1e-6):
    signs = np.sign(errors[np.abs(errors) > (1 - tolerance) * np.abs(errors).max()])
    return 1 + np.count_nonzero(np.diff(signs))


@pytest.mark.parametrize("degree", [0, 1, 4, 7])
@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_a_minimax_polynomial_equioscillates(degree, unit):
    x = np.linspace(-1, 1, 5001)
    fit = pc.fit_function(poly, x, unit * np.exp(x), np.zeros(degree + 1), "sup")
    assert alternations(poly(fit.params, x) - unit * np.exp(x)) == degree + 2


def test_the_minimax_error_of_a_power_is_a_chebyshev_polynomial():
    x = np.cos(np.linspace(0, np.pi, 601))
    assert pc.fit_function(poly, x, x**6, np.zeros(6), "sup").cost == pytest.approx(2.0**-5)


def test_a_minimax_rational_function_equioscillates():
    def rational(w, x):
        return poly(w[:3], x) / (1 + x * poly(w[3:], x))

    x = np.linspace(-1, 1, 501)
    fit = pc.fit_function(rational, x, np.exp(x), [1, 0, 0, 0, 0], "sup")
    assert alternations(rational(fit.params, x) - np.exp(x)) == 6


def test_a_minimax_fit_in_a_curved_valley():
    """Two errors are worst at the optimum, w = 0, which is too few to pin down two parameters."""

    def model(w, x):
        return 1 + x * (w[0] + w[1]) + (w[0] - w[1]) ** 2 + (x == 0) * (w[0] - 0.9)

    fit = pc.fit_function(model, [-1, 0, 1], np.zeros(3), [1, 2], "sup")
    assert fit.cost == pytest.approx(1, rel=1e-9)


def test_a_minimax_fit_on_which_linear_programs_crawl():
    def model(w, x):
        return w[0] * np.exp(w[1] / (x + w[2]))

    x, truth = np.linspace(50, 125, 8), [5.6e-3, 6181, 345]
    z = model(truth, x) + 100 * NOISE[:8]
    fit = pc.fit_function(model, x, z, truth, "sup")
    assert alternations(model(fit.params, x) - z) == 4


def test_a_redundant_nonlinear_parameter_shows_in_the_rank():
    fit = pc.fit_function(lambda w, x: w[0] * np.exp(w[1] - w[2] * x), X, 1 / (1 + X), [1, 1, 1])
    assert fit.rank == 2


@pytest.fixture(scope="module")
def classes():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 2))
    return x, (x @ rng.normal(size=(2, 3)) + rng.gumbel(size=(300, 3))).argmax(axis=1)


@pytest.mark.parametrize(("offset", "units"), [(0, 1), ([1.7e9, 0], [1e4, 1e-9])])
def test_softmax_regression_agrees_with_scikit_learn(classes, offset, units):
    x, labels = classes
    heavy = np.full(len(x), 1e12)  # These weights drown scikit-learn's penalty.
    expected = LogisticRegression(tol=1e-12).fit(x, labels, heavy).predict_proba(x)
    raw, names = offset + x * units, np.array(["a", "b", "c"])[labels]
    fit = pc.fit_function(logits, raw, names, np.arange(9).reshape(3, 3), "softmax")
    assert (fit.linear, fit.rank) == (True, 6)
    assert_allclose(special.softmax(logits(fit.params, raw), axis=1), expected, atol=1e-6)


def test_nonlinear_softmax_regression_recovers_soft_targets():
    def model(w, x):
        return np.column_stack([0 * x, w[0] * np.tanh(w[1] * x), w[2] * x])

    targets = special.softmax(model([2, 3, -1], X), axis=1)
    assert_allclose(
        pc.fit_function(model, X, targets, [1, 1, 0], "softmax").params, [2, 3, -1], 1e-5
    )


@pytest.mark.parametrize("labels", [X > 0.5, np.where(X > 0.7, 2, NOISE > 0)])
def test_separable_classes_are_flagged(labels):
    with pytest.warns(pc.AccuracyWarning, match="no minimum") as caught:
        fit = pc.fit_function(
            logits, X[:, None], labels, np.zeros((2, labels.max() + 1)), "softmax"
        )
    assert not fit.converged
    assert caught[0].filename == __file__
    assert (logits(fit.params, X[:, None]).argmax(axis=1) == labels)[X > 0.7].all()


def test_a_softmax_loss_that_falls_along_an_endless_valley_is_flagged():
    def model(w, x):  # It is linear in x only in the limit of a huge w[0].
        return np.column_stack([0 * x, w[0] * np.tanh(w[1] * x)])

    targets = special.softmax(np.column_stack([0 * X, X + X**3]), axis=1)
    with pytest.warns(pc.AccuracyWarning, match="still falling"):
        assert not pc.fit_function(model, X, targets, [1, 1], "softmax").converged


@pytest.mark.parametrize("cost", ["l2", "sup"])
def test_a_start_on_a_plateau_is_flagged(cost):
    with pytest.warns(pc.AccuracyWarning, match="another w0"):
        fit = pc.fit_function(
            lambda w, x: 1.0 * (x > w[0]) * w[1], X, X, [np.nextafter(9, 0), 0], cost
        )
    assert not fit.converged


@pytest.mark.parametrize("convert", [np.uint8, np.float16, list, pd.Series])
def test_types_neither_wrap_nor_round(convert):
    x = convert([10, 100, 200])
    assert pc.fit_function(lambda w, x: w * x**2, x, [1, 100, 400], 1).params == pytest.approx(0.01)


def test_a_frame_reaches_the_function_with_its_names():
    frame = pd.DataFrame({"a": X, "b": NOISE})
    fit = pc.fit_function(lambda w, x: w[0] * x["a"] + w[1] * x["b"], frame, X - NOISE, [0, 0])
    assert_allclose(fit.params, [1, -1])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"z": X[:, None]}, "never broadcast"),
        ({"z": X + np.nan}, "z contains NaN"),
        ({"x": X + np.inf}, "x contains infinity"),
        ({"w0": []}, "empty"),
        ({"x": [], "z": []}, "empty"),
        ({"f": lambda w, x: x / w[0]}, r"f\(w0, x\) contains"),
        ({"cost": "l3"}, "cost must be one of"),
        ({"cost": "softmax"}, "logits of shape"),
        ({"cost": "sup", "sample_weight": X}, "no sample_weight"),
    ],
)
def test_bad_input_is_refused(change, cause):
    with pytest.raises(ValueError, match=cause):
        pc.fit_function(**{"f": poly, "x": X, "z": X, "w0": [0, 0], **change})


@pytest.mark.parametrize("w0", [0, [0]])
@pytest.mark.parametrize(
    ("cost", "best"), [("mse", NOISE.mean()), ("sup", (NOISE.min() + NOISE.max()) / 2)]
)
def test_a_model_may_give_one_number_for_all_rows(cost, best, w0):
    assert_allclose(pc.fit_function(lambda w, x: w, X, NOISE, w0, cost).params, best)
