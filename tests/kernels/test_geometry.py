"""Rotated axes and the sphere, against distances that are worked out another way."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics.pairwise import haversine_distances

import probcost as pc
from probcost.kernels import RBF, Coregion, Matern, correlations
from tests.gp.problems import rmse


def test_odds_give_back_any_correlation_matrix():
    matrix = stats.random_correlation([2.5, 1, 0.4, 0.1], seed=0).rvs()
    odds = correlations.odds_of(matrix)
    assert_allclose(Coregion(odds=odds)(np.eye(4)), matrix, atol=1e-12)
    assert odds[2] == pytest.approx((1 + matrix[0, 3]) / (1 - matrix[0, 3]))


def test_a_rotated_kernel_is_the_plain_one_along_its_axes():
    X = np.random.default_rng(0).normal(size=(6, 3))
    rotated = Matern(lengthscale=[1, 2, 3], rotate=True, tilt=[3, 0.5, 2])
    lengths, directions = rotated.axes()
    assert_allclose(rotated(X), Matern(lengthscale=lengths)(X @ directions.T))


def ridge(X, degrees):
    return np.sin(9 * X @ [np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])


@pytest.mark.parametrize(("kernel", "degrees"), [(Matern(rotate=True), 25), ("auto", 130)])
def test_a_fit_finds_the_direction_of_a_ridge(kernel, degrees):
    rng, units = np.random.default_rng(0), np.array([1, 1000])
    X, new = rng.random((2, 60, 2))
    y = rng.normal(ridge(X, degrees), 0.1)
    gp, plain = (pc.GPRegressor(k).fit(X * units, y) for k in (kernel, Matern()))
    along = gp.kernel_.leaves()[0].axes()[1][0] / units
    assert np.degrees(np.arctan2(along[0], -along[1])) % 180 == pytest.approx(degrees, abs=3)
    errors = [rmse(each.predict(new * units), ridge(new, degrees)) for each in (gp, plain)]
    assert errors[0] < 0.8 * errors[1]
    assert "rotated" in gp.summary()


def test_the_search_does_not_rotate_without_cause():
    rng = np.random.default_rng(0)
    X = rng.random((80, 2))
    y = rng.normal(np.sin(7 * X[:, 0]) * np.cos(4 * X[:, 1]), 0.1)
    assert "rotate" not in repr(pc.GPRegressor("auto").fit(X, y).kernel_)


def test_the_sphere_measures_chords_in_km():
    X = pd.DataFrame(
        {"lat": [0, 51.5, 89, -33.9], "z": [0, 1, 2, 3], "lon": [179, -0.1, -179, 151]}
    )
    chords = 2 * 6371 * np.sin(haversine_distances(np.radians(X[["lat", "lon"]])) / 2)
    squares = (chords / 5000) ** 2 + (np.subtract.outer(*[X.z.to_numpy()] * 2) / 4) ** 2
    assert_allclose(RBF(lengthscale=[5000, 4], sphere=("lon", "lat"))(X), np.exp(-squares / 2))


@pytest.mark.parametrize("solver", ["exact", "inducing", "neighbors"])
def test_a_fit_across_the_date_line_finds_its_length_in_km(solver, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.uniform([175, 58], [185, 63], (150, 2))
    truth = Matern(lengthscale=150.0, sphere=(0, 1))
    y = rng.multivariate_normal(np.zeros(150), truth(X) + 0.01 * np.eye(150))
    wrapped = np.where(X > 180, X - 360, X)
    gp = pc.GPRegressor(Matern(sphere=(0, 1)), solver=solver).fit(wrapped, y)
    assert 100 < gp.kernel_.lengthscale < 225
    gp.save(tmp_path / "model")
    assert_allclose(pc.load(tmp_path / "model").predict(X), gp.predict(wrapped), atol=1e-6)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (Matern(sphere=(1, 0)), "latitude up to 90"),
        (Matern(sphere=True), "sphere must be two numeric columns"),
        (Matern(sphere=(0, 1), rotate=True), "cannot go with sphere"),
        (Matern(sphere=(0, 1), lengthscale=[1, 2]), "must be one number"),
        (Matern(tilt=2.0), "needs rotate=True"),
    ],
)
def test_bad_arguments_are_refused(kernel, message):
    with pytest.raises(ValueError, match=message):
        kernel([[120, 10], [130, 20]])
