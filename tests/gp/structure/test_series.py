"""The default model along dates, on series whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import probcost as pc
from probcost.gp.structure import series
from probcost.kernels import Season

MONTHS = pd.date_range("2012-01-01", periods=96, freq="MS")
STEPS = np.arange(96)
PATTERN = np.array([-3, -4, 0, 1, 2, 5, 9, 6, 0, -4, -7, -5.0])
seeds = pytest.mark.parametrize("seed", range(3))


def noise(seed, shape, sd=1.0):
    return np.random.default_rng(seed).normal(0, sd, shape)


def rmse(a, b):
    return np.sqrt(np.mean((np.asarray(a) - b) ** 2))


def seasons(gp):
    return [leaf.period for leaf in gp.kernel_.leaves() if isinstance(leaf, Season)]


@seeds
def test_forecasts_a_trend_and_a_season_and_tells_them_apart(seed):
    trend, season = 100 + STEPS / 2, PATTERN[STEPS % 12]
    gp = pc.GPRegressor().fit(MONTHS[:72], (trend + season + noise(seed, 96))[:72])
    assert rmse(gp.predict(MONTHS[72:]), (trend + season)[72:]) < 2.5  # the last value gives 9
    parts = gp.predict_components(MONTHS[:72])
    assert [*parts] == ["trend", "short-term", "yearly"]
    assert rmse(parts["yearly"].mean, season[:72]) < 0.7  # a month's mean has an sd of 0.41
    assert rmse(parts["trend"].mean, trend[:72]) < 0.7
    assert_allclose(sum(part.mean for part in parts.values()), gp.predict(MONTHS[:72], latent=True))


@pytest.mark.parametrize("walks", [False, True])
def test_noise_and_random_walks_keep_their_intervals(walks):
    covered = []
    for shocks in noise(0, (60, 48)):
        y = shocks.cumsum() if walks else shocks
        interval = pc.GPRegressor().fit(MONTHS[:36], y[:36]).predict_interval(MONTHS[36:48])
        covered.append(pc.costs.coverage(y[36:], *interval))
    assert np.mean(covered) > 0.95 - 2.5 * np.std(covered) / 60**0.5


@pytest.mark.parametrize(
    ("freq", "rows", "expected"),
    [
        ("YS", 20, []),
        ("QS", 20, ["year"]),
        ("MS", 9, []),
        ("W", 60, ["year"]),
        ("B", 40, ["week"]),
        ("h", 60, ["day"]),
        ("6h", 60, ["day", "week"]),
        ("s", 60, []),
    ],
)
def test_has_the_seasons_that_spacing_and_span_allow(freq, rows, expected):
    times = pd.date_range("2001-01-01", periods=rows, freq=freq)
    assert seasons(pc.GPRegressor().fit(times, noise(0, rows))) == expected


@pytest.mark.parametrize("freq", ["MS", "ME"])
def test_months_of_unequal_length_keep_a_sharp_pattern(freq):
    months, y = pd.date_range("2012", periods=96, freq=freq), 10.0 * (STEPS % 12 == 2) - 3
    gp = pc.GPRegressor().fit(months[:72], y[:72] + noise(0, 72, 0.01))
    assert_allclose(gp.predict(months[72:]), y[72:], atol=0.1)


@pytest.mark.parametrize("form", [pd.Series, list, lambda times: times.tz_localize(None)])
def test_a_daily_pattern_follows_the_clock_across_daylight_saving(form):
    hours = pd.date_range("2024-03-25", "2024-04-02", freq="h", tz="Europe/Paris")
    y, cut = 5.0 * (hours.hour == 8) - 1, 140  # the clocks change after the last training row
    gp = pc.GPRegressor().fit(form(hours[:cut]), y[:cut] + noise(0, cut, 0.05))
    assert_allclose(gp.predict(form(hours[cut:])), y[cut:], atol=0.4)


@pytest.mark.parametrize("wrong", [[17], [17, 40], [50, 51, 52]])
def test_error_codes_do_not_spoil_a_forecast(wrong):
    truth = 100 + STEPS / 2 + PATTERN[STEPS % 12]
    y = np.where(np.isin(STEPS, wrong), -9999, truth + noise(0, 96))
    median = pc.GPRegressor().fit(MONTHS[:72], y[:72]).predict_quantiles(MONTHS[72:], [0.5])
    assert rmse(median[:, 0], truth[72:]) < 4.7  # the season's sd


@seeds
def test_uneven_repeated_and_unsorted_times(seed):
    rng = np.random.default_rng(seed)
    hours = rng.choice(np.r_[0:150, 220:400], 200)
    times, wave = np.datetime64("2024-05-01T00") + hours, np.sin(np.arange(448) * np.pi / 12)
    gp = pc.GPRegressor().fit(times, wave[hours] + noise(seed, 200, 0.2))
    new = np.r_[150:220, 400:448]
    assert rmse(gp.predict(np.datetime64("2024-05-01T00") + new), wave[new]) < 0.15


def test_no_result_depends_on_the_scale_of_y_or_the_order_of_rows():
    y, order = 100 + STEPS + PATTERN[STEPS % 12] + noise(0, 96), np.argsort(noise(1, 72))
    found = pc.GPRegressor().fit(MONTHS[order], 1e9 * y[order]).predict_interval(MONTHS[72:])
    expected = pc.GPRegressor().fit(MONTHS[:72], y[:72]).predict_interval(MONTHS[72:])
    assert_allclose(np.array(found) / 1e9, expected, rtol=1e-5)


def panel(seed):
    """Three series of very different sizes, with one season, and a price that lowers each."""
    price = noise(seed, (3, 96))
    shape = 50 + PATTERN[STEPS % 12] + STEPS / 10 * np.array([[1], [0], [-1]]) - 2 * price
    sizes = np.array([[1.0], [30.0], [1000.0]])
    table = pd.DataFrame({"month": np.tile(MONTHS, 3), "shop": np.repeat([*"abc"], 96)})
    truth, y = sizes * shape, sizes * (shape + noise(seed + 9, shape.shape))
    return table.assign(price=price.ravel()), truth.ravel(), y.ravel(), sizes.repeat(96)


@seeds
@pytest.mark.parametrize("solver", ["exact", "state_space"])
def test_a_panel_has_its_own_sizes_and_a_shared_season(seed, solver, monkeypatch):
    monkeypatch.setattr(series, "LONG_ROWS", 0 if solver == "state_space" else 2000)
    X, truth, y, sizes = panel(seed)
    # The second shop opened five months ago, and has never seen a summer.
    is_past = (X.month < "2018-06") & ((X.shop != "b") | (X.month >= "2018"))
    is_new = (X.month >= "2018-06") & (X.month < "2019-06")
    gp = pc.GPRegressor(solver=solver).fit(X[is_past], y[is_past])
    mean, std = gp.predict(X[is_new], return_std=True)
    errors, stds = (np.reshape(x / sizes[is_new], (3, 12)) for x in (mean - truth[is_new], std))
    assert (np.sqrt(np.mean(errors**2, axis=1)) < [2, 4, 2]).all()  # the season's sd is 4.7
    assert (stds[[0, 2]].mean(axis=1) > 0.8).all()
    assert (stds[[0, 2]].mean(axis=1) < 3).all()
    assert {"trend", "yearly", "effect of price"} <= gp.predict_components(X[:3]).keys()


def test_a_long_panel_is_solved_exactly(monkeypatch, tmp_path):
    monkeypatch.setattr(series, "LONG_ROWS", 0)
    X, _, y, _ = panel(0)
    X["weather"] = np.random.default_rng(0).choice(["sun", "rain", "snow"], len(X))
    new = X[::23].assign(shop=lambda X: X.shop.replace("a", "unseen"))
    gp = pc.GPRegressor(solver="state_space").fit(X[::2], y[::2])
    ours, exact = (
        pc.GPRegressor(gp.kernel_, noise=1.0, solver=solver, optimize=False).fit(X[::2], y[::2])
        for solver in ("state_space", "exact")
    )
    pairs = [[each.predict(new, return_cov=True)[1] for each in (ours, exact)]]
    pairs += [[each.log_marginal_likelihood(each.theta_, True)[1] for each in (ours, exact)]]
    pairs += [[each.predict_gradient(new)[0][:, 2] for each in (ours, exact)]]
    pairs += [[each.update(X[1:9:2], y[1:9:2]).predict(new) for each in (ours, exact)]]
    for found, expected in pairs:
        assert_allclose(found, expected, rtol=1e-5, atol=1e-6 * np.abs(expected).max())
    gp.save(tmp_path / "panel")
    assert_allclose(pc.load(tmp_path / "panel").predict(new), gp.predict(new))


def test_a_long_series_with_another_column_stays_on_the_state_space():
    hours, heat = np.arange(3048), noise(0, 3048)
    truth = np.sin(hours * np.pi / 12) + (hours // 24 % 7 > 4) + np.abs(heat)
    X = pd.DataFrame({"time": np.datetime64("2024-01-01T00") + hours, "heat": heat})
    gp = pc.GPRegressor().fit(X[:3000], truth[:3000] + noise(1, 3000, 0.2))
    assert gp.solver_ == "state_space"
    assert rmse(gp.predict(X[3000:]), truth[3000:]) < 0.2


def test_a_long_table_whose_columns_interact_keeps_its_interaction():
    a, b = noise(0, (2, 2200))
    X = pd.DataFrame({"time": pd.date_range("2024", periods=2200, freq="min"), "a": a, "b": b})
    gp = pc.GPRegressor().fit(X[:2100], (a * b + noise(1, 2200, 0.2))[:2100])
    assert rmse(gp.predict(X[2100:]), (a * b)[2100:]) < 0.2


def test_counts_get_their_season():
    rates = np.exp(2 + PATTERN[STEPS % 12] / 8)
    counts = np.random.default_rng(0).poisson(rates)
    gp = pc.GPRegressor(likelihood="poisson").fit(MONTHS[:72], counts[:72])
    assert rmse(np.log(gp.predict(MONTHS[72:])), np.log(rates[72:])) < 0.35  # a constant: 0.6


@seeds
def test_the_search_adds_only_what_the_calendar_lacks(seed):
    y = 100 + STEPS / 2 + PATTERN[STEPS % 12] + noise(seed, 96)
    plain = pc.GPRegressor("auto").fit(MONTHS, y)
    assert_allclose(plain.predict(MONTHS), pc.GPRegressor().fit(MONTHS, y).predict(MONTHS))
    cycle = 4 * np.sin(2 * np.pi * STEPS / 7.3)
    parts = pc.GPRegressor("auto").fit(MONTHS, y + cycle).predict_components(MONTHS)
    (name,) = (name for name in parts if name.startswith("cycle of 22"))
    assert rmse(parts[name].mean, cycle) < 1


@pytest.mark.parametrize(
    "y", [[1, 2, 4], [5] * 30, [0] * 27 + [1, 0, 3], np.arange(30), 2.0 ** STEPS[:30]], ids=len
)
def test_degenerate_series_get_finite_forecasts(y):
    gp = pc.GPRegressor().fit(MONTHS[: len(y)], y)
    assert np.isfinite(gp.predict(MONTHS, return_std=True)).all()


def test_the_summary_names_the_components():
    months = np.datetime64("2015-01") + np.arange(48)
    y = np.sin(np.arange(48) * np.pi / 6) + np.random.default_rng(0).normal(0, 0.1, 48)
    assert "automatic: trend, short-term, yearly;" in pc.GPRegressor().fit(months, y).summary()
