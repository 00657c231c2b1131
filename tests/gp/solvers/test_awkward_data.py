"""Inputs that break GP libraries, with the default kernel on each of the scalable solvers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import probcost as pc
from probcost.kernels import Matern
from tests.gp.problems import FIVE_X, FIVE_Y, GRID, rmse, sine

pytestmark = pytest.mark.parametrize(
    "solver", ["full_scale", "neighbors", "inducing", "state_space"]
)


@pytest.mark.parametrize(("a", "b", "c"), [(1.7e9, 3369600, 1), (0, 1000, 1e6), (0, 1e-6, 1e-6)])
def test_units_change_nothing(solver, a, b, c):
    u, y = sine()
    plain = pc.GPRegressor(solver=solver).fit(u, y).predict(GRID, return_std=True)
    scaled = pc.GPRegressor(solver=solver).fit(a + b * u, c * y).predict(a + b * GRID, True)
    assert rmse(plain[0], np.sin(2 * np.pi * GRID)) < 0.05
    assert_allclose(np.divide(scaled, c), plain, atol=1e-4)


def test_escapes_the_all_noise_optimum(solver):
    gp = pc.GPRegressor(solver=solver).fit(*sine(80, cycles=8))
    assert rmse(gp.predict(GRID), np.sin(16 * np.pi * GRID)) < 0.1


@pytest.mark.parametrize(
    ("x", "y", "variance", "noise", "y_var"),
    [
        (FIVE_X, 1000 * FIVE_Y, 1.84e6, 0, [100, 100, 4e4, 100, 100]),
        (FIVE_X + 1.7e9, 1e-6 * FIVE_Y, 1e-12, 0.25e-12, None),
        (np.array([0, 1, 1, 2]), [0, 1, 1, 0], 1, 0, None),
        (np.linspace(0, 4, 20), 1e4 * np.sin(np.linspace(0, 3, 20)), 1e8, 1e-10, None),
    ],
)
def test_given_hyperparameters_match_exact(solver, x, y, variance, noise, y_var):
    kernel, new = Matern(lengthscale=1, variance=variance), x[0] + np.array([0.5, 1, 1.5, 6])
    results = []
    for name in ("exact", solver):
        gp = pc.GPRegressor(kernel, noise, 0.0, solver=name, optimize=False).fit(x, y, y_var)
        mean, std = gp.predict(new, return_std=True, latent=True)
        results.append([mean / variance**0.5, std**2 / variance])
    assert_allclose(*results, atol=1e-7)


@pytest.mark.parametrize("x", [FIVE_X, [0]])
def test_constant_y(solver, x):
    mean, std = pc.GPRegressor(solver=solver).fit(x, [7] * len(x)).predict([1.5], return_std=True)
    assert_allclose(mean, 7)
    assert 0 <= std[0] < np.inf


def test_repeats_and_contradictions(solver):
    x, y = [0, 1, 1, 2], [0, 0.9, 1.1, 0]
    assert pc.GPRegressor(solver=solver).fit(x, y).predict([1], return_std=True)[1] > 0.01
    with pytest.raises(ValueError, match="same inputs"):
        pc.GPRegressor(noise=pc.Fixed(0), solver=solver).fit(x, y)
    once, twice = (pc.GPRegressor(solver=solver).fit(*np.tile(sine(), k)) for k in (1, 2))
    assert twice.noise_ == pytest.approx(once.noise_)


def test_dates_and_several_outputs(solver):
    y, days = sine()[1], pd.DataFrame({"day": pd.date_range("2024-01-01", periods=40)})
    gp = pc.GPRegressor(solver=solver).fit(days, np.column_stack([y, 1000 * y]))
    expected = pc.GPRegressor(solver=solver).fit(days, y).predict(days[10:11], return_std=True)
    found = gp.predict(np.array(["2024-01-11"], dtype="datetime64[s]"), return_std=True)
    assert_allclose(found, np.multiply.outer(expected, [1, 1000]), rtol=1e-4)
