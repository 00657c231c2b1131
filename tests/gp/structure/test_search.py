"""kernel="auto" finds the structure that made the data, and invents none."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lombscargle
from scipy.stats import multivariate_normal

import probcost as pc
from probcost.gp.model.periods import peaks
from probcost.kernels import RBF, Linear, Matern, Periodic
from tests.gp.problems import plain

STEPS = np.arange(120.0)


def search(X, y, **settings):
    return pc.GPRegressor("auto", **settings).fit(X, y)


def leaves(gp, kind):
    return [leaf for leaf in gp.kernel_.leaves() if isinstance(leaf, kind)]


def periods(gp):
    return sorted(leaf.period for leaf in leaves(gp, Periodic))


def wave(x, period):
    return np.sin(2 * np.pi * x / period)


def noisy(f, seed=0, sd=0.2):
    return f + np.random.default_rng(seed).normal(0, sd, len(f))


def draw(kernel, X, seed=0):
    normals = np.random.default_rng(seed).normal(size=len(X))
    return np.linalg.cholesky(kernel(X) + 1e-9 * np.eye(len(X))) @ normals


def test_peaks_are_those_of_lomb_and_scargle():
    x = np.random.default_rng(0).random(300)
    y = noisy(wave(x, 0.031))
    y -= y.mean()
    grid = np.linspace(3, 150, 5000)
    found = peaks(x, y)
    expected = 1 / grid[lombscargle(x, y, 2 * np.pi * grid).argmax()]
    assert found.periods[found.prominence.argmax()] == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        pytest.param(wave(STEPS, 9.3) + 100 * np.exp(STEPS / 60), [9.3], id="under a trend"),
        pytest.param(wave(STEPS, 7.5) + 0.3 * wave(STEPS, 15), [15], id="strong overtone"),
        pytest.param(3.0 * (STEPS % 12 == 0), [12], id="spikes, which have aliases"),
        pytest.param((-1) ** STEPS, [2], id="alternating"),
        pytest.param(wave(STEPS, 7) + wave(STEPS, 30.4), [7, 30.4], id="two"),
    ],
)
def test_finds_periods_on_a_grid(f, expected):
    assert periods(search(STEPS, noisy(f))) == pytest.approx(expected, rel=0.01)


def test_finds_a_period_among_other_columns():
    X = np.random.default_rng(1).random((200, 3))
    gp = search(X, noisy(np.sin(4 * X[:, 0]) * X[:, 2] + 0.5 * wave(X[:, 1], 0.07)))
    assert periods(gp) == pytest.approx([0.07], rel=0.01)
    assert leaves(gp, Periodic)[0].columns == [1]


def test_a_wild_input_does_not_hide_a_period():
    gp = search(np.r_[STEPS, 1e6], np.r_[noisy(wave(STEPS, 9.3)), 0])
    assert periods(gp) == pytest.approx([9.3], rel=0.01)


@pytest.mark.parametrize("noise", [None, pc.Fixed(0)], ids=["tuned", "none"])
def test_continues_a_wave_that_has_no_noise(noise):
    x = np.linspace(0, 30, 100)
    assert search(x, np.sin(x), noise=noise).predict([100.0]) == pytest.approx(np.sin(100), 1e-3)


def test_tells_a_drifting_pattern_from_an_exact_one():
    x, pattern = np.arange(200.0), Periodic(period=10.0)
    drifting = search(x, noisy(draw(pattern * Matern(nu=1.5, lengthscale=80.0), x)))
    assert periods(drifting) == pytest.approx([10], rel=0.03)
    assert "drifts" in drifting.summary()
    assert "repeats exactly" in search(x, noisy(draw(pattern, x))).summary()


def test_finds_smoothness():
    x = np.linspace(0, 1, 400)
    rough = search(x, noisy(draw(Matern(nu=0.5, lengthscale=0.2), x), 1, sd=0.01))
    assert rough.kernel_.nu == 0.5
    assert isinstance(search(x, noisy(draw(RBF(lengthscale=0.08), x), 1, sd=1e-3)).kernel_, RBF)


def test_finds_two_scales():
    x = np.linspace(0, 1, 250)
    f = draw(RBF(lengthscale=0.15, variance=100.0) + RBF(lengthscale=0.01, variance=0.3), x)
    gp = search(x, noisy(f, 1, sd=0.1))
    assert "two scales" in gp.summary()
    assert min(float(k.lengthscale) for k in leaves(gp, Matern | RBF)) < 0.02


def test_finds_the_column_of_a_trend():
    X = np.random.default_rng(0).random((150, 3))
    gp = search(X, noisy(np.sin(9 * X[:, 0] ** 2) + 20 * X[:, 2], 1))
    assert [leaf.columns for leaf in leaves(gp, Linear)] == [[2]]


@pytest.mark.parametrize("variance", [1e-12, 1.0], ids=["white noise", "smooth"])
def test_invents_little(variance):
    """At a rate of 2%, over 2 of 20 would come less than once in 100."""
    x, kernel = np.linspace(0, 1, 60), Matern(lengthscale=0.1, variance=variance)
    fits = [search(x, noisy(draw(kernel, x, seed), 100 + seed)) for seed in range(20)]
    assert sum(" in column" in gp.summary() for gp in fits) <= 2


def test_an_effect_of_each_value_is_not_a_period():
    rng = np.random.default_rng(0)
    level, x = rng.integers(14, size=150), rng.random(150)
    y = noisy(rng.normal(size=14)[level] + 3 * np.sin(5 * x), 1)
    assert not periods(search(np.c_[rng.random(14)[level], x], y))


def test_an_unbeaten_default_is_the_default_fit():
    y = noisy(0 * STEPS)
    gp = search(STEPS, y)
    assert "kept the default" in gp.summary()
    np.testing.assert_array_equal(gp.predict(STEPS), pc.GPRegressor().fit(STEPS, y).predict(STEPS))


def test_the_reported_gain_is_that_of_dense_algebra():
    y = noisy(wave(STEPS, 9.3) + STEPS / 20)

    def evidence(gp):
        covariance = gp.kernel_(STEPS) + gp.noise_ * np.eye(len(y))
        return multivariate_normal(np.full(len(y), gp.mean_), covariance).logpdf(y)

    gp = search(STEPS, y)
    gain, forgone = map(float, re.findall(r"(\S+) (?:of those )?nats", gp.summary()))
    expected = evidence(gp) - evidence(plain().fit(STEPS, y))
    assert gain - forgone == pytest.approx(expected, abs=0.15)


def test_units_do_not_matter():
    y, ahead = noisy(wave(STEPS, 9.3) + STEPS / 20), STEPS + 30.5
    mean, std = search(STEPS, y).predict(ahead, return_std=True)
    scaled = search(1e-7 * STEPS + 3, 1e9 * y - 5e9).predict(1e-7 * ahead + 3, return_std=True)
    np.testing.assert_allclose(scaled[0] / 1e9 + 5, mean, atol=0.01)
    np.testing.assert_allclose(scaled[1] / 1e9, std, rtol=0.01)


def test_forecasts_cover_trends_whose_slope_wanders():
    covered = []
    for seed in range(12):
        slope = 0.1 + np.cumsum(np.random.default_rng(seed).normal(0, 0.003, 100))
        y = noisy(np.cumsum(slope) + wave(STEPS[:100], 12), 50 + seed)
        lower, upper = search(STEPS[:80], y[:80]).predict_interval(STEPS[80:100])
        covered.append(np.mean((lower < y[80:]) & (y[80:] < upper)))
    assert np.mean(covered) > 0.85


def test_summary_names_the_column_and_the_unit():
    times = pd.date_range("2021-03-01", periods=120, freq="h")
    table = pd.DataFrame({"when": times, "shop": list("abc") * 40, "floor": 1.0})
    gp = search(table, noisy(wave(STEPS, 9.3) + 2.0 * (STEPS % 3 == 0)))
    assert re.search(r"period of 9\.[23]\d* hours in column 'when'", gp.summary())


@pytest.mark.parametrize(
    ("X", "y"),
    [
        *(pytest.param(STEPS[:n], noisy(STEPS[:n]), id=f"{n} rows") for n in (1, 2, 3, 5)),
        pytest.param(STEPS, 0 * STEPS + 3, id="constant y"),
        pytest.param(0 * STEPS, noisy(STEPS), id="constant X"),
        pytest.param(list("abc") * 40, noisy(STEPS % 3), id="labels only"),
    ],
)
def test_with_nothing_to_search_it_is_the_default(X, y):
    np.testing.assert_array_equal(search(X, y).predict(X), pc.GPRegressor().fit(X, y).predict(X))


@pytest.mark.parametrize("solver", ["state_space", "neighbors", "inducing"])
def test_keeps_to_a_named_solver(solver):
    gp = search(STEPS, noisy(wave(STEPS, 9.3) + np.sin(STEPS**1.5 / 150), sd=0.05), solver=solver)
    assert gp.solver_ == solver
    assert periods(gp) == pytest.approx([9.3], rel=0.01)


def test_counts_and_classes():
    f = wave(STEPS, 9.3)
    counts = search(STEPS, np.random.default_rng(0).poisson(np.exp(1 + f)), likelihood="poisson")
    classes = pc.GPClassifier("auto").fit(STEPS, noisy(f) > 0)
    assert periods(counts) + periods(classes) == pytest.approx([9.3, 9.3], rel=0.01)


def test_a_long_series_shows_a_period_too_faint_for_any_subset():
    t = np.arange(6000.0)
    gp = search(t, noisy(0.16 * wave(t, 24), sd=1.0))
    assert periods(gp) == pytest.approx([24], rel=1e-3)
    assert gp.solver_ == "state_space"


def test_co2(data_folder):
    year, co2 = np.loadtxt(data_folder / "co2_monthly.csv", delimiter=",", skiprows=1).T
    past = year < 1994
    gp = search(year[past], co2[past])
    assert periods(gp) == pytest.approx([1], rel=0.01)
    assert pc.costs.mse(co2[~past], gp.predict(year[~past])) < 6**2
