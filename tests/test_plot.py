"""The numbers and the labels in each picture, against what the estimators themselves give."""

import io
import sys
from dataclasses import replace

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import probcost as pc
from probcost.kernels import Matern
from probcost.plot.coverage import chance_band
from tests.gp.problems import plain

RNG = np.random.default_rng(0)
X, OTHER = RNG.uniform(0, 10, (2, 120))
NOISE = RNG.normal(0, 0.2, 120)
Y = np.sin(X) + NOISE
MARKUP = ["$a^$", "_b", r"cost $\nosuch per $"]  # as mathematics, two would not even draw
LABELS = RNG.choice(MARKUP, 120)
THREE_CLASSES = np.array(MARKUP)[np.digitize(Y + NOISE, [-0.4, 0.4])]


def untuned(estimator=pc.GPRegressor, **options):
    return estimator(optimize=False, **options)


def draw(picture, subject, **options):
    ax = Figure().subplots()
    assert picture(subject, ax=ax, **options) is ax
    return ax


def render(ax):
    ax.figure.savefig(io.BytesIO(), format="raw", dpi=20)


def band(collection):
    """The lower and upper edges of a filled band."""
    vertices = pd.DataFrame(collection.get_paths()[0].vertices).groupby(0)[1]
    return vertices.min().to_numpy(), vertices.max().to_numpy()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def cell_centres(ax):
    corners = ax.collections[0].get_coordinates()
    return np.asarray(corners[:-1, :-1] + corners[1:, 1:]).reshape(-1, 2) / 2


@pytest.fixture(scope="module")
def sine():
    return plain().fit(X, Y)


@pytest.fixture(scope="module")
def counts():
    x = np.linspace(0, 10, 400)
    y = np.random.default_rng(1).poisson(np.exp(np.sin(x) - 1))
    return untuned(kernel=Matern(lengthscale=2.0, variance=1.0), likelihood="poisson").fit(x, y)


@pytest.fixture(scope="module")
def wide():
    table = pd.DataFrame(np.random.default_rng(2).normal(size=(120, 7))).add_prefix("c")
    table["site"] = LABELS
    return table, pc.GPRegressor().fit(table, 3 * table.c6 + table.c4 + NOISE)


@pytest.fixture(scope="module")
def far_fit():
    return pc.fit_vi(lambda x: -((x - 1000) ** 4).sum(axis=1), dim=2)


@pytest.mark.parametrize("options", [{}, {"level": 0.5}, {"latent": True}], ids=str)
def test_one_column_shows_the_data_the_mean_and_the_interval(sine, options):
    ax = draw(pc.plot.fit, sine, **options)
    (grid, mean), data = ax.lines[0].get_data(), ax.lines[1].get_data()
    assert (grid[0], grid[-1]) == (X.min(), X.max())
    assert_allclose(mean, sine.predict(grid))
    assert_allclose(band(ax.collections[0]), sine.predict_interval(grid, **options))
    assert_allclose(data, [X, Y])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", "y")
    assert legend(ax)[1].startswith(f"{options.get('level', 0.95):.0%}")


def test_dates_are_dates_and_limits_give_a_forecast():
    days = pd.Series(pd.date_range("2020-01-01", periods=120), name="day")
    gp = untuned().fit(days, pd.Series(Y, name="sales"))
    ax = draw(pc.plot.fit, gp, limits=(pd.Timestamp("2020-02-01"), "2020-06-30"))
    grid, mean = ax.lines[0].get_data()
    assert_array_equal(grid[[0, -1]], np.array(["2020-02-01", "2020-06-30"], "datetime64[D]"))
    assert_allclose(mean, gp.predict(grid), atol=1e-8)
    assert_array_equal(ax.lines[1].get_xdata(), days[31:])
    assert "Mar" in [label.get_text() for label in ax.get_xticklabels()]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("day", "sales")


@pytest.mark.parametrize(("unit", "word"), [("D", "days"), ("h", "hours"), ("ms", "ms")])
def test_durations_take_a_unit_that_suits_them(unit, word):
    ax = draw(pc.plot.fit, untuned().fit(pd.Series(pd.to_timedelta(X, unit), name="lag"), Y))
    assert ax.get_xlabel() == f"lag ({word})"
    assert_allclose(ax.lines[1].get_xdata(), X, atol=1e-3)


def test_labels_get_a_tick_and_an_interval_each():
    gp = untuned().fit(pd.Series(LABELS, name=MARKUP[0]), pd.Series(Y, name=MARKUP[2]))
    ax = draw(pc.plot.fit, gp)
    assert [label.get_text() for label in ax.get_xticklabels()] == MARKUP
    assert_allclose(ax.lines[0].get_ydata(), gp.predict(MARKUP))
    assert_allclose(
        np.array(ax.collections[0].get_segments())[..., 1].T, gp.predict_interval(MARKUP)
    )
    assert_array_equal(np.array(MARKUP)[ax.lines[1].get_xdata().round().astype(int)], LABELS)
    assert (ax.get_xlabel(), ax.get_ylabel()) == (MARKUP[0], MARKUP[2])
    render(ax)


def test_many_labels_are_cut_to_the_most_common():
    shops = [f"s{i:02}" for i in range(30) for _ in range(1 + (i >= 6))]
    ax = draw(pc.plot.fit, untuned().fit(pd.Series(shops, dtype="category"), Y[: len(shops)]))
    assert [label.get_text() for label in ax.get_xticklabels()] == sorted(set(shops))[6:]
    assert ax.get_xlabel() == "x (the 24 most common of 30)"
    assert_allclose(ax.lines[1].get_ydata(), Y[6 : len(shops)])


def test_a_number_and_a_label_give_a_curve_for_each_label():
    gp = untuned().fit(pd.DataFrame({MARKUP[0]: LABELS, "x": X}), Y)
    ax = draw(pc.plot.fit, gp)
    assert legend(ax) == MARKUP
    for label, curve, data in zip(MARKUP, ax.lines[::2], ax.lines[1::2], strict=True):
        rows = pd.DataFrame({MARKUP[0]: label, "x": curve.get_xdata()})
        assert_allclose(curve.get_ydata(), gp.predict(rows))
        assert_allclose(data.get_ydata(), Y[label == LABELS])
    render(ax)


def test_holding_a_label_shows_only_its_rows():
    gp = untuned().fit(pd.DataFrame({"site": LABELS, "x": X}), Y)
    ax = draw(pc.plot.fit, gp, at={"site": MARKUP[2]})
    assert_allclose(ax.lines[1].get_ydata(), Y[MARKUP[2] == LABELS])
    assert ax.get_title("left") == f"at site = {MARKUP[2]}"
    render(ax)


@pytest.mark.parametrize("std", [False, True])
def test_two_columns_give_a_map(std):
    table = pd.DataFrame({"east": X, "north": 100 * OTHER})
    gp = untuned().fit(table, pd.Series(Y, name=MARKUP[2]))
    ax = draw(pc.plot.fit, gp, std=std)
    mesh, spots = ax.collections
    assert_allclose(mesh.get_array().ravel(), gp.predict(cell_centres(ax), True)[std], atol=1e-9)
    assert_allclose(spots.get_offsets(), table)
    if not std:
        assert_allclose(spots.get_facecolors(), mesh.to_rgba(Y))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("east", "north")
    assert mesh.colorbar.ax.get_ylabel() == "std of " * std + MARKUP[2]
    render(ax)


def test_slices_go_through_typical_values_and_lead_with_what_matters(wide):
    table, gp = wide
    ax = draw(pc.plot.fit, gp, at={"c4": 2.0}, limits={"c6": (-9, 9)})
    panels = ax.figure.axes
    assert len(panels) == 6
    assert panels[0].get_xlabel() == "c6"
    assert "c4" not in [panel.get_xlabel() for panel in panels]
    grid, mean = ax.lines[0].get_data()
    typical = dict(table.iloc[:, :7].quantile(0.5, interpolation="lower"))
    rows = pd.DataFrame(typical | {"site": table.site.mode()[0], "c4": 2.0, "c6": grid})
    assert (grid[0], grid[-1]) == (-9, 9)
    assert_allclose(mean, gp.predict(rows))
    assert_allclose(band(ax.collections[0]), gp.predict_interval(rows))


def test_chosen_slices_keep_to_the_place_of_their_axes(wide):
    left, right = Figure().subplots(1, 2)
    place = right.get_position().padded(1e-9)
    pc.plot.fit(wide[1], right, columns=["site", 0, "c3"])
    panels = [ax for ax in right.figure.axes if ax is not left]
    assert [ax.get_xlabel() for ax in panels] == ["site", "c0", "c3"]
    assert all(place.contains(*corner) for ax in panels for corner in ax.get_position().corners())
    render(right)


def test_an_output_is_chosen_by_name_and_a_constant_column_is_passed_over():
    gp = untuned().fit(np.c_[np.ones(120), X], pd.DataFrame({"a": Y, "b": OTHER}))
    ax = draw(pc.plot.fit, gp, output="b")
    grid, mean = ax.lines[0].get_data()
    assert_allclose(mean, gp.predict(np.c_[np.ones(len(grid)), grid])[:, 1])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x[1]", "b")
    assert draw(pc.plot.calibration, gp, output=-1).get_title().startswith("b:")


def test_counts_get_their_own_quantiles_or_those_of_their_rate(counts):
    ax, of_rate = draw(pc.plot.fit, counts), draw(pc.plot.fit, counts, latent=True)
    grid, mean = ax.lines[0].get_data()
    assert_allclose([mean, of_rate.lines[0].get_ydata()], [counts.predict(grid)] * 2)
    assert_array_equal(band(ax.collections[0]), counts.predict_interval(grid))
    assert_allclose(
        band(of_rate.collections[0]), np.exp(counts.predict_interval(grid, latent=True))
    )


def test_a_far_forecast_of_counts_does_not_flatten_the_data():
    y = np.random.default_rng(0).poisson(np.exp(np.sin(X)))
    gp = untuned(kernel=Matern(lengthscale=2.0, variance=25.0), likelihood="poisson").fit(X, y)
    ax = draw(pc.plot.fit, gp, limits=(0, 30))
    assert band(ax.collections[0])[1].max() > 100 * y.max()
    assert y.max() < ax.get_ylim()[1] < 5 * y.max()


def test_outliers_are_marked_at_the_edge():
    y = np.r_[1e4, -1e3, Y[2:]]
    ax = draw(pc.plot.fit, pc.GPRegressor(likelihood="student_t").fit(X, y))
    _, inside, above, below = ax.lines
    assert np.abs(ax.get_ylim()).max() < 4
    assert_array_equal(inside.get_ydata(), y[2:])
    assert [*above.get_xdata(), *below.get_xdata()] == [*X[:2]]
    assert "outliers, off the scale" in legend(ax)


def test_many_rows_are_thinned_but_a_zoom_shows_all_of_its_own():
    x = np.arange(60_000.0)
    y = np.sin(x / 500) + np.random.default_rng(0).normal(0, 0.1, len(x))
    gp = untuned(kernel=Matern(lengthscale=900.0, variance=1.0), noise=0.01).fit(x, y)
    ax = draw(pc.plot.fit, gp)
    shown, values = ax.lines[1].get_data()
    assert_allclose(values, y[shown.astype(int)])
    assert (len(shown), legend(ax)[-1]) == (5000, "5,000 of 60,000 rows")
    assert_array_equal(draw(pc.plot.fit, gp, limits=(10, 999)).lines[1].get_xdata(), x[10:1000])
    assert draw(pc.plot.calibration, gp).get_title().endswith("50,000 of 60,000 rows")


def test_two_classes_show_the_probability_of_the_second():
    gp = untuned(pc.GPClassifier).fit(X, pd.Series(np.where(Y > 0, "yes", "no"), name="sold"))
    ax = draw(pc.plot.fit, gp)
    grid, chance = ax.lines[0].get_data()
    assert_allclose(chance, gp.predict_proba(grid)[:, 1])
    log_odds = stats.norm.interval(0.95, *gp.predict_latent(grid))
    assert_allclose(band(ax.collections[0]), special.expit(log_odds))
    assert_array_equal(ax.lines[1].get_ydata(), Y > 0)
    assert ax.get_ylabel() == "P(sold = yes)"


def test_averaged_models_are_drawn_as_the_mixtures_that_they_are():
    gp = pc.GPRegressor(average=True).fit(X[:15], Y[:15])
    ax = draw(pc.plot.fit, gp)
    assert_allclose(band(ax.collections[0]), gp.predict_interval(ax.lines[0].get_xdata()))
    classifier = pc.GPClassifier(average=True).fit(X[:30], (Y + NOISE)[:30] > 0)
    ax = draw(pc.plot.fit, classifier, level=0.5)
    grid, chance = ax.lines[0].get_data()
    assert_allclose(chance, classifier.predict_proba(grid)[:, 1])
    fit, lower = classifier._fits[0], special.logit(band(ax.collections[0])[0])
    each = [member.processes[0].predict(grid[:, None]) for member in fit.members()]
    below = [stats.norm.cdf(lower, mean, np.sqrt(variance)) for mean, variance in each]
    assert_allclose(fit.ensemble.weights @ below, 0.25, atol=1e-6)


def test_more_classes_show_a_curve_each():
    gp = untuned(pc.GPClassifier).fit(X, THREE_CLASSES)
    ax = draw(pc.plot.fit, gp)
    chances = [line.get_ydata() for line in ax.lines[:3]]
    assert_allclose(chances, gp.predict_proba(ax.lines[0].get_xdata()).T)
    assert legend(ax) == MARKUP
    render(ax)


def test_maps_of_classes():
    two = untuned(pc.GPClassifier).fit(np.c_[X, OTHER], Y > 0)
    ax = draw(pc.plot.fit, two)
    assert_allclose(
        ax.collections[0].get_array().ravel(), two.predict_proba(cell_centres(ax))[:, 1]
    )
    three = untuned(pc.GPClassifier).fit(np.c_[X, OTHER], THREE_CLASSES)
    ax = draw(pc.plot.fit, three)
    inks = 1 - np.array([patch.get_facecolor() for patch in ax.get_legend().legend_handles])
    cells = 1 - ax.collections[0].get_array().data.reshape(-1, 4)[::17]
    nearest = (cells @ inks.T / np.linalg.norm(inks, axis=1)).argmax(axis=1)
    assert_array_equal(np.array(legend(ax))[nearest], three.predict(cell_centres(ax)[::17]))


def test_calibration_on_held_out_rows_is_the_coverage_of_their_intervals():
    y = np.exp(Y)
    gp = pc.GPRegressor().fit(X[::2], y[::2])
    ax = pc.plot.calibration(gp, X[1::2], y[1::2], ax=Figure().subplots())
    observed = ax.lines[0].get_ydata()
    for level in (20, 50, 90):
        lower, upper = gp.predict_interval(X[1::2], level / 100)
        assert observed[level] == pytest.approx(pc.costs.coverage(y[1::2], lower, upper))
    assert "held out" in ax.get_title()
    with pytest.raises(ValueError, match="both X and y"):
        pc.plot.calibration(gp, X)


def test_calibration_is_the_coverage_of_leave_one_out_intervals(sine):
    ax = draw(pc.plot.calibration, sine)
    nominal, observed = ax.lines[0].get_data()
    mean, std = sine.loo()
    inside = np.abs(Y - mean) / std <= stats.norm.ppf((1 + nominal[:, None]) / 2)
    assert_allclose(observed, inside.mean(axis=1))
    assert legend(ax)[0] == f"95% intervals hold {inside[95].mean():.1%}"
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("nominal coverage", "observed coverage")


def leaves_the_band(gp):
    ax = draw(pc.plot.calibration, gp)
    observed, (lower, upper) = ax.lines[0].get_ydata(), band(ax.collections[0])
    return (observed < lower).any(), (observed > upper).any()


def test_calibration_tells_right_from_wrong(counts):
    assert leaves_the_band(counts) == (False, False)  # though most counts are 0
    assert leaves_the_band(pc.GPRegressor(noise=pc.Fixed(0.5)).fit(X, Y)) == (False, True)
    narrow = untuned(kernel=Matern(lengthscale=3.0, variance=1.0), noise=0.005).fit(X, Y)
    assert leaves_the_band(narrow) == (True, False)


def test_exact_repeats_do_not_narrow_the_band():
    once, twice = (pc.GPRegressor().fit(np.tile(X, k), np.tile(Y, k)) for k in (1, 2))
    first, second = (draw(pc.plot.calibration, gp) for gp in (once, twice))
    assert_array_equal(band(first.collections[0]), band(second.collections[0]))


@pytest.mark.parametrize("rows", [15, 400])
def test_the_chance_band_holds_a_whole_curve_95_times_in_100(rows):
    ranks, (lower, upper) = np.random.default_rng(5).random((2000, rows, 1)), chance_band(rows)
    curves = (ranks <= np.arange(101) / 100).mean(axis=1)
    held = ((lower <= curves) & (curves <= upper)).all(axis=1).mean()
    assert abs(held - 0.95) < 3 * np.sqrt(0.05 * 0.95 * (1 / 2000 + 1 / 1000))


@pytest.mark.parametrize("y", [Y + NOISE > 0, THREE_CLASSES], ids=["two", "three"])
def test_reliability_is_that_of_refitting_without_each_row(y):
    """Fewer than forty rows make one bin, whose point is the mean claim and the mean outcome."""
    x, y, kernel = X[:30], y[:30], Matern(lengthscale=1.5, variance=2.0)
    gp = untuned(pc.GPClassifier, kernel=kernel, mean=0.0)
    refits = np.vstack(
        [gp.fit(np.delete(x, i), np.delete(y, i)).predict_proba(x[[i]]) for i in range(30)]
    )
    (claimed,), (observed,) = draw(pc.plot.calibration, gp.fit(x, y)).lines[0].get_data()
    if len(gp.classes_) == 2:
        assert (claimed, observed) == (pytest.approx(refits[:, 1].mean(), abs=0.005), y.mean())
    else:
        assert claimed == pytest.approx(refits.max(axis=1).mean(), abs=0.01)
        assert observed == pytest.approx((gp.classes_[refits.argmax(axis=1)] == y).mean(), abs=0.04)


def test_reliability_of_a_right_model_stays_within_its_bars():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 500)
    gp = untuned(pc.GPClassifier, kernel=Matern(lengthscale=2.0, variance=4.0))
    ax = draw(pc.plot.calibration, gp.fit(x, rng.random(500) < special.expit(3 * np.sin(x))))
    nominal, observed = ax.lines[0].get_data()
    lower, upper = np.array(ax.collections[0].get_segments())[..., 1].T
    assert len(nominal) >= 6
    assert (np.diff(nominal) > 0).all()
    assert ((lower <= observed) & (observed <= upper) & (upper - lower < 0.7)).all()


@pytest.mark.parametrize("first", [-1e3, -1e12, -1e250])
def test_the_elbo_shows_its_first_and_its_last_steps(far_fit, first):
    last = far_fit.elbo.value
    history = np.r_[first, last - 10, last]
    ax = draw(pc.plot.elbo, replace(far_fit, history=history))
    assert_array_equal(ax.lines[0].get_data(), [[0, 1, 2], history])
    assert [line.get_ydata()[0] for line in ax.lines[1:]] == [last, far_fit.log_evidence.value]
    heights = (ax.transData + ax.transAxes.inverted()).transform(ax.lines[0].get_xydata())[:, 1]
    assert 0 < heights[0] < heights[1] < heights[2] < 1
    assert heights[2] - heights[1] > 1 / np.log10(-first)
    ticks = [
        float(t.get_text().replace("\u2212", "-").replace(",", "")) for t in ax.get_yticklabels()
    ]
    assert_allclose(ticks, ax.get_yticks())
    assert 3 <= len(ticks) <= 10
    render(ax)


def test_the_elbo_of_a_failed_fit_says_so(far_fit):
    lost = pc.Estimate(-np.inf, np.inf, 1, reliable=False)
    failed = replace(far_fit, elbo=lost, log_evidence=lost, reason="No.", history=np.array([-5.0]))
    ax = draw(pc.plot.elbo, failed)
    assert "not reliable" in ax.get_title()
    assert ax.get_ylim()[0] < -5 < ax.get_ylim()[1]
    assert draw(pc.plot.elbo, far_fit).get_title() == ""


def test_each_picture_makes_one_figure_and_changes_no_setting(sine, wide, far_fit):
    plt.switch_backend("agg")
    before, figures = dict(mpl.rcParams), plt.get_fignums()
    draw(pc.plot.fit, wide[1])
    assert plt.get_fignums() == figures
    made = [
        pc.plot.fit(sine),
        pc.plot.fit(wide[1]),
        pc.plot.calibration(sine),
        pc.plot.elbo(far_fit),
    ]
    assert plt.get_fignums() == [*figures, *(ax.figure.number for ax in made)]
    assert dict(mpl.rcParams) == before
    plt.close("all")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "nope"}, "no column 'nope'"),
        ({"columns": []}, "No column is left"),
        ({"output": 1}, "no output 1"),
        ({"at": {"site": "nope"}}, "no label of column 'site'"),
        ({"at": {"c0": np.inf}}, "must be finite"),
        ({"limits": (0, 1)}, "must be a dict"),
        ({"limits": {"site": (0, 1)}}, "takes no limits"),
        ({"columns": 0, "limits": 3}, r"must be \(low, high\)"),
        ({"columns": 0, "limits": (99, None)}, "must rise"),
        ({"columns": 0, "limits": ("2020-01-01", None)}, "Expected numbers"),
        ({"std": True}, "for a regressor's map"),
        ({"level": 95}, "level"),
    ],
    ids=str,
)
def test_bad_options_are_refused_before_a_figure_is_made(wide, options, message):
    figures = plt.get_fignums()
    with pytest.raises(ValueError, match=message):
        pc.plot.fit(wide[1], **options)
    assert plt.get_fignums() == figures


def test_the_wrong_subject_or_a_missing_extra_is_named(sine, far_fit, monkeypatch):
    with pytest.raises(ValueError, match="not fitted"):
        pc.plot.fit(pc.GPRegressor())
    with pytest.raises(TypeError, match="not VIResult"):
        pc.plot.calibration(far_fit)
    with pytest.raises(TypeError, match="not GPRegressor"):
        pc.plot.elbo(sine)
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ModuleNotFoundError, match=r"\[plot\]"):
        pc.plot.fit(sine)


def test_a_map_is_true_to_scale_and_fades_far_from_the_rows():
    rows = np.column_stack([X, 55 + OTHER])[(X < 3) | (OTHER > 8)]
    y = np.sin(2 * rows[:, 0]) + np.cos(2 * rows[:, 1])

    def drawn(kernel, units=1):
        return pc.plot.fit(pc.GPRegressor(kernel).fit(rows * units, y), Figure().subplots())

    ax = drawn(Matern())
    opacity = ax.collections[0].get_alpha()
    assert opacity[0, -1] < 0.2 < 0.99 < opacity[40, 10]
    assert ax.get_aspect() == 1
    assert drawn(Matern(), [1, 100]).get_aspect() == "auto"
    assert drawn(Matern(sphere=(0, 1))).get_aspect() == pytest.approx(2, rel=0.02)
