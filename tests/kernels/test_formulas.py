"""Kernels against scikit-learn's, against their definitions, and against finite differences."""

import datetime
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.gaussian_process import kernels as peer

import probcost as pc
from probcost._data.table import Schema
from probcost.gp.model.noise import NoiseModel
from probcost.gp.model.parameters import Hyperparameters
from probcost.kernels import (
    RBF,
    Categorical,
    Constant,
    Linear,
    Matern,
    Periodic,
    Radial,
    RationalQuadratic,
)
from probcost.kernels.base import input_gradient
from probcost.kernels.pairs import Grid, Points, TimesBoth, Total
from tests.gp.problems import KERNELS, central_differences, table

X, Z = table(7)[0], table(5, seed=1)[0]


@dataclass(kw_only=True, eq=False, repr=False)
class GeneralCauchy(Radial):
    power: object = None
    shapes = ("power",)

    def profile(self, r2):
        return (1 + r2) ** -self.power


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (RBF(lengthscale=[1, 2, 3], variance=2), 2 * peer.RBF([1, 2, 3])),
        *((Matern(nu=nu, lengthscale=2), peer.Matern(2, nu=nu)) for nu in (0.5, 1.5, 2.5, 3.5)),
        (RationalQuadratic(alpha=0.7, lengthscale=2), peer.RationalQuadratic(2, 0.7)),
        (Linear(), peer.DotProduct(0)),
        (3 * RBF() + Constant(variance=2) * Linear(), 3 * peer.RBF() + 2 * peer.DotProduct(0)),
    ],
    ids=repr,
)
def test_values_match_scikit_learn(ours, theirs):
    assert_allclose(ours(X, Z), theirs(X, Z), rtol=1e-10)
    assert_allclose(ours(X), theirs(X), rtol=1e-10)


def test_periodic_is_a_product_over_columns():
    factors = [peer.ExpSineSquared(0.7, p)(X[:, [c]], Z[:, [c]]) for c, p in enumerate([2, 3])]
    kernel = Periodic(period=[2, 3], lengthscale=0.7, columns=[0, 1])
    assert_allclose(kernel(X, Z), np.prod(factors, axis=0), rtol=1e-12)
    corners = Periodic()([[0, 0], [1, 0], [1, 1], [0, 1]])
    assert_allclose(np.linalg.eigvalsh(corners), [0, 0, 0, 4], atol=1e-12)


def test_categorical_counts_mismatches():
    kernel = Categorical(lengthscale=[1, 2], variance=3)
    values = kernel([["a", "x"]], [["a", "x"], ["b", "x"], ["a", "y"], ["c", "z"]])
    assert_allclose(values, 3 * np.exp([[0, -1, -0.5, -1.5]]))


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_matrices_are_positive_semidefinite(kernel):
    eigenvalues = np.linalg.eigvalsh(kernel(table(60)[0]))
    assert eigenvalues[0] > -1e-13 * eigenvalues[-1]


@pytest.mark.parametrize("kernel", [RBF(), Matern(nu=0.5), Periodic(period=3.0)], ids=repr)
def test_large_offsets_lose_nothing(kernel):
    x = np.array([0, 2.0**-20, 0.5, 7])
    assert_allclose(kernel(x + 1.7e9), kernel(x), rtol=1e-13)


@pytest.mark.parametrize("kernel", [*KERNELS, GeneralCauchy()], ids=repr)
@settings(max_examples=5)
@given(seed=st.integers(0, 2**32 - 1))
def test_pullbacks_match_finite_differences(kernel, seed):
    rng = np.random.default_rng(seed)
    left, right = table(6, seed)[0], table(4, seed + 1)[0]
    start = Hyperparameters(kernel.bind(Schema.read(left)[0]).with_defaults(), NoiseModel(0.0))
    theta = start.theta + rng.normal(0, 0.5, len(start.theta))
    bound, weights = start.at(theta).kernel, rng.normal(size=(6, 4))
    pairs = Grid(Points(left, left[0]), Points(right, left[0]))
    pullback = bound.evaluate(pairs)[1]

    jacobian = central_differences(lambda t: start.at(t).kernel.matrix(left, right), theta)
    close = {"rtol": 1e-5, "atol": 1e-6}
    assert_allclose(pullback(weights, Total(pairs)), np.tensordot(weights, jacobian), **close)
    a, b = rng.normal(size=6), rng.normal(size=4)
    products = np.hstack([np.einsum("ijp,j->pi", jacobian, b), np.einsum("ijp,i->pj", jacobian, a)])
    assert_allclose(pullback(None, TimesBoth(pairs, a, b)), products, **close)

    def weighted(numeric):
        return (weights * bound.matrix(np.column_stack([numeric, left[:, 2]]), right)).sum(axis=1)

    expected = central_differences(weighted, left[:, :2])
    assert_allclose(input_gradient(pullback, weights, pairs, 3)[:, :2], expected, **close)


def test_gradients_stay_accurate_across_a_million_length_scales():
    points = np.column_stack([[0, 0.5, 1e6, 1e6 + 0.25], [0, 1, 2, 3]])
    kernel = Matern(nu=0.5, lengthscale=[1.0, 1.0]).bind(Schema.read(points)[0])
    start = Hyperparameters(kernel.with_defaults(), NoiseModel(0.0))
    pairs = Grid(*[Points(points, points.mean(axis=0))] * 2)
    gradient = start.kernel.evaluate(pairs)[1](np.ones((4, 4)), Total(pairs))
    total = central_differences(
        lambda t: start.at(t).kernel.matrix(points, points).sum(), np.zeros(3)
    )
    assert_allclose(gradient, total, rtol=1e-8)


def test_columns_by_name_and_by_position():
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    expected = RBF(lengthscale=[1, 2])(X[:, [2, 0]])
    assert_allclose(RBF(lengthscale=[1, 2], columns=["c", "a"])(frame), expected)
    assert_allclose(RBF(lengthscale=[1, 2], columns=[-1, 0])(frame, frame.iloc[:, ::-1]), expected)
    assert_allclose(RBF(columns="b")(frame), RBF()(X[:, 1]))


@pytest.mark.parametrize(
    "length", [1.5, datetime.timedelta(hours=36), np.timedelta64(36, "h"), pd.Timedelta("36h")]
)
def test_dates_count_in_days(length):
    dates = np.datetime64("2024-01-01") + np.arange(4)
    assert_allclose(RBF(lengthscale=length)(dates), RBF(lengthscale=1.5)(np.arange(4)))
    assert_allclose(Periodic(period=pc.Fixed(length))(dates), Periodic(period=1.5)(np.arange(4)))
    assert_allclose(Linear(center=dates[1])(dates), Linear(center=1)(np.arange(4)))


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (Matern(nu=2), "nu must be"),
        (RBF(lengthscale=-1), "lengthscale of RBF must be positive"),
        (RBF(variance=0), "variance of RBF must be positive"),
        (RBF(variance=np.nan), "must be finite"),
        (RBF(variance=[1, 2, 3]), "must be one number"),
        (RBF(lengthscale=[1, 2]), "one for each of its 3 columns"),
        (RBF(lengthscale="short"), "must be a number"),
        (RBF(lengthscale=datetime.timedelta(1)), "does not hold dates"),
        (RBF(columns=[3]), "no column 3"),
        (RBF(columns=["age"]), "no column 'age'"),
        (RBF(columns=[0, 0]), "distinct"),
    ],
    ids=repr,
)
def test_bad_arguments_are_named(kernel, message):
    with pytest.raises(ValueError, match=message):
        kernel(X)


def test_repr_reads_as_the_formula_and_survives_cloning():
    kernel = (RBF(lengthscale=[1.0, 2.5]) + Linear()) * Periodic(period=pc.Fixed(1.0))
    text = "(RBF(lengthscale=[1, 2.5]) + Linear()) * Periodic(period=Fixed(1))"
    assert repr(kernel) == repr(clone(kernel)) == text
    assert text in " ".join(repr(pc.GPRegressor(kernel)).split())
    assert kernel.get_params()["left__left__lengthscale"] == [1.0, 2.5]
