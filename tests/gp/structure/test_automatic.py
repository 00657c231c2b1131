"""What the default call chooses, on data whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import probcost as pc
from probcost.gp.hyperparameters.optimize import Optimiser
from probcost.kernels import Matern
from tests.gp.problems import plain, rmse

seeds = pytest.mark.parametrize("rng", range(3), indirect=True)


@pytest.fixture
def rng(request):
    return np.random.default_rng(getattr(request, "param", 0))


def covered(gp, X, y):
    return pc.costs.coverage(y, *gp.predict_interval(X))


@seeds
def test_a_log_normal_target_gets_a_log_and_its_true_mean(rng):
    X = rng.uniform(0, 3, (700, 2))
    f = np.sin(2 * X[:, 0]) + X[:, 1]
    gp = pc.GPRegressor().fit(X[:200], rng.lognormal(f[:200], 0.4))
    assert abs(gp._fits[0].data.transform.power) < 0.15
    assert np.median(gp.predict(X) / np.exp(f + 0.4**2 / 2)) == pytest.approx(1, abs=0.12)
    assert gp.predict_interval(10 * X, 0.999)[0].min() >= 0
    assert "the log" in gp.summary()


@seeds
def test_a_positive_line_may_cross_zero(rng):
    x = rng.uniform(0, 7, 50)
    gp = pc.GPRegressor().fit(x, 20 - 2 * x + rng.normal(0, 0.1, 50))
    assert gp.predict([11.0])[0] == pytest.approx(-2, abs=1)


def test_no_result_depends_on_units_or_on_a_far_offset(rng):
    X = np.column_stack([rng.lognormal(0, 1.5, 90), rng.random(90)])
    y = np.log(X[:, 0]) + rng.normal(0, 0.1 + X[:, 1])
    scale, offset = np.array([1e-5, 3e4]), np.array([-7e-5, 1e6])
    first = pc.GPRegressor().fit(X[:80], y[:80])
    second = pc.GPRegressor().fit(X[:80] * scale + offset, 1e3 * y[:80] + 1e7)
    found = second.predict_quantiles(X[80:] * scale + offset, [0.05, 0.6])
    assert_allclose((found - 1e7) / 1e3, first.predict_quantiles(X[80:], [0.05, 0.6]), atol=1e-3)
    gap = first.log_marginal_likelihood_value_ - second.log_marginal_likelihood_value_
    assert gap == pytest.approx(80 * np.log(1e3), abs=1e-2)


@seeds
def test_noise_that_swells_in_the_middle_is_followed(rng):
    x, new = rng.uniform(-3, 3, 300), np.array([-2.5, 0.0, 2.5])

    def sd(x):
        return 0.1 + np.exp(-(x**2))

    y = rng.normal(x / 3, sd(x))
    lower, upper = pc.GPRegressor().fit(x, y).predict_interval(new)
    assert_allclose(np.log((upper - lower) / 3.92), np.log(sd(new)), atol=0.55)
    lower, upper = pc.GPRegressor(noise="constant", transform=None).fit(x, y).predict_interval(new)
    assert np.ptp(np.log(upper - lower)) < 0.1


@seeds
@pytest.mark.parametrize("varying_rows", [100, 600])
def test_a_pattern_from_a_subset_must_hold_on_all_rows(rng, varying_rows, monkeypatch):
    monkeypatch.setattr(Optimiser, "subset", lambda *_: np.arange(100))
    x = rng.uniform(-1, 1, 600)
    sd = np.where(np.arange(600) < varying_rows, 0.03 * np.exp(2 * x), 0.2)
    gp = pc.GPRegressor().fit(x, rng.normal(np.sin(3 * x), sd))
    lower, upper = gp.predict_interval([-0.8, 0.8])
    growth = np.diff(np.log(upper - lower))[0]
    assert growth == pytest.approx(3.2 if varying_rows == 600 else 0, abs=0.9)


@seeds
def test_outliers_widen_only_the_far_tails(rng):
    x, new = rng.uniform(0, 6, 200), np.linspace(0.3, 5.7, 50)
    y = rng.normal(np.sin(x), 0.1)
    y[:8] += rng.choice([-6, 6], 8)
    gp = pc.GPRegressor().fit(x, y)
    lower, median, upper = gp.predict_quantiles(new, [0.25, 0.5, 0.75]).T
    assert rmse(median, np.sin(new)) < 0.06
    assert np.median(upper - lower) < 0.25
    assert "heavy" in gp.summary()


@seeds
def test_piles_at_a_floor_and_a_ceiling_bound_every_prediction(rng):
    x = rng.uniform(0, 10, 150)
    gp = pc.GPRegressor().fit(x, np.clip(rng.normal(x - 4, 0.4), -1.5, 3))
    new = np.linspace(-5, 15, 41)
    for found in (gp.predict(new), gp.predict_interval(new), gp.sample_y(new, 50)):
        assert -1.5 <= np.min(found) <= np.max(found) <= 3
    assert gp.predict_cdf(new, 3.0).min() == 1
    assert gp.update([14.0], [8.0]).predict_interval([14.0])[1][0] > 3


@seeds
def test_the_mean_is_not_pushed_off_a_pile(rng):
    x = rng.uniform(-3, 3, 400)
    gp = pc.GPRegressor().fit(x, np.maximum(rng.normal(x, 0.5), 0))
    mean, std = gp.predict(np.linspace(-3, -1.5, 20), return_std=True)
    assert 0 <= mean.mean() < 0.2 * std.mean()  # a Gaussian that is cut off there has 0.68


@seeds
@pytest.mark.parametrize(
    "spoil",
    [
        lambda y: np.maximum(y - 1.3, 0),
        lambda y: 1.0 * (y > 1.5),
        np.rint,
        lambda y: np.minimum(y, 1),
    ],
    ids=["mostly zero", "two values", "whole numbers", "a ceiling"],
)
def test_ties_in_y_do_not_run_away_with_the_model(rng, spoil):
    X = rng.random((720, 2))
    y = spoil(rng.normal(np.sin(5 * X[:, 0]) + X[:, 1], 0.15))
    ours, theirs = (make().fit(X[:120], y[:120]) for make in (pc.GPRegressor, plain))
    assert rmse(ours.predict(X[120:]), y[120:]) < 1.25 * rmse(theirs.predict(X[120:]), y[120:])
    assert covered(ours, X[120:], y[120:]) > 0.87


@pytest.mark.parametrize("wild", [12.0, -999.0, 1e9])
def test_one_wild_value_of_any_size_does_no_harm(rng, wild):
    x = rng.uniform(0, 6, 100)
    y = np.append(wild, rng.normal(np.sin(x[1:]), 0.1))
    mean, std = pc.GPRegressor().fit(x, y).predict(x, return_std=True)
    assert rmse(mean, np.sin(x)) < 0.06
    assert np.median(std) < 0.25


def test_the_size_of_the_weights_leaves_the_mean_alone(rng):
    x = rng.uniform(0, 6, 80)
    gp = pc.GPRegressor().fit(
        x, rng.normal(np.sin(x), 0.1), sample_weight=rng.lognormal(12, 0.3, 80)
    )
    assert rmse(gp.predict(x), np.sin(x)) < 0.06


@seeds
def test_a_very_smooth_wave_does_not_swallow_the_noise(rng):
    x = np.arange(300.0)
    gp = pc.GPRegressor().fit(x, rng.normal(np.sin(x), 0.1))
    assert gp.noise_**0.5 == pytest.approx(0.1, rel=0.3)


@seeds
def test_a_column_over_many_decades_gets_a_log(rng):
    x = 10 ** rng.uniform(2, 7, 400)
    gp = pc.GPRegressor().fit(x[:120], rng.normal(np.cos(np.log10(x[:120]) * 2), 0.05))
    assert rmse(gp.predict(x[120:]), np.cos(np.log10(x[120:]) * 2)) < 0.08


@seeds
@pytest.mark.parametrize("rounded", [np.float32, lambda x: x.round(5)])
def test_rounded_and_edited_copies_count_once(rng, rounded):
    X = rng.random((80, 2))
    y = rng.normal(np.sin(5 * X[:, 0]), 0.3)
    again = rounded(y + (np.arange(80) == 7))
    gp = pc.GPRegressor().fit(np.r_[X, rounded(X)], np.r_[y, again])
    assert "counted once: 79." in gp.summary()
    assert 0.2 < gp.noise_**0.5 < 0.4


@seeds
@pytest.mark.parametrize("as_text", [False, True])
def test_copies_with_their_own_row_numbers_count_once(rng, as_text):
    X = rng.random((80, 2))
    y, rows = rng.normal(np.sin(5 * X[:, 0]), 0.3), rng.permutation(np.arange(160) % 80)
    table = pd.DataFrame(X[rows]).add_prefix("x")
    table["id"] = pd.Categorical(range(160)) if as_text else range(160)
    gp = pc.GPRegressor().fit(table.round(6), y[rows])
    assert "counted once: 80." in gp.summary()
    assert 0.15 < gp.noise_**0.5 < 0.4
    replicates = pc.GPRegressor().fit(table, rng.normal(y[rows], 0.1))
    assert "counted once" not in replicates.summary()


def test_a_table_may_be_nothing_but_row_numbers():
    x = np.arange(20.0)
    gp = pc.GPRegressor(mean=lambda X: 2 * X[:, 0]).fit(x, 2 * x + np.sin(x / 2))
    assert_allclose(gp.predict([4.5]), 9 + np.sin(2.25), atol=0.05)


@seeds
def test_narrow_tails_do_not_reach_into_a_gap(rng, tmp_path):
    """A smooth function's left-out errors are far smaller than its fit expects."""
    x = np.linspace(0, 1, 60)
    gp = pc.GPRegressor(transform=None).fit(x, np.sin(25 * x + rng.uniform(0, 6)) * np.exp(x))
    fit, far = gp._fits[0], np.array([[1.3]])
    assert fit.tails.width < 0.85
    sd = next(fit.members()).processes[0].predict(far)[1] ** 0.5
    lower, upper = gp.predict_interval(far, latent=True)
    assert_allclose(upper - lower, 2 * 1.96 * sd, rtol=1e-3)
    assert_allclose(gp.predict_cdf(far, upper, latent=True), 0.975)
    for draws in gp.sample_y(far, 4000, latent=True), gp.sample_functions(4000)(far):
        assert np.mean((lower < draws) & (draws < upper)) == pytest.approx(0.95, abs=0.025)
    gp.save(tmp_path / "gp")
    assert_allclose(pc.load(tmp_path / "gp").predict_interval(far, latent=True)[1], upper)


def test_rows_from_a_few_sites_do_not_vouch_for_new_sites():
    shares = []
    for rng in map(np.random.default_rng, range(6)):
        X = np.c_[np.repeat(rng.random((70, 2)), 12, axis=0), rng.random(840)]
        y = np.repeat(rng.normal(0, 1, 70), 12) + X[:, 2] + rng.normal(0, 0.1, 840)
        shares.append(covered(pc.GPRegressor().fit(X[:120], y[:120]), X[120:], y[120:]))
    assert np.mean(shares) > 0.87


@seeds
def test_classes_that_belong_to_groups_count_once_a_group(rng):
    z = rng.normal(size=(530, 2))
    y = np.repeat(rng.random(530) < expit(z[:, 0]), 5)
    X = pd.DataFrame(np.repeat(z, 5, axis=0) + rng.normal(0, 0.05, (2650, 2)), columns=["a", "b"])
    X["id"] = pd.Categorical(np.repeat(np.arange(530), 5))
    gp = pc.GPClassifier().fit(X[:150], y[:150])
    once = pc.GPClassifier().fit(z[:30], y[:150:5]).predict_proba(z[30:].repeat(5, axis=0))
    losses = [pc.costs.log_loss(y[150:], p) for p in (gp.predict_proba(X[150:]), once)]
    assert losses[0] < losses[1] + 0.06
    assert gp.score(X[:150], y[:150]) == 1


def test_a_constant_column_changes_nothing_until_it_changes(rng):
    x = rng.uniform(0, 6, 50)
    y = rng.normal(np.sin(x), 0.05)
    gp = pc.GPRegressor().fit(np.c_[x, np.full(50, 0.1)], y)
    mean, std = gp.predict([[3, 0.1], [3, np.float32(0.1)], [3, 0.2]], return_std=True)
    alone = pc.GPRegressor().fit(x, y).predict([3, 3], return_std=True)
    assert_allclose([mean[:2], std[:2]], alone, rtol=1e-4)
    assert std[2] > 5 * std[0]
    with pytest.warns(pc.AccuracyWarning, match="was constant"):
        gp.update([[3, 0.2]], [5.0])


@seeds
@pytest.mark.parametrize("make", [pc.GPRegressor, plain])
@pytest.mark.parametrize("share", [0.0, 0.15])
def test_missing_numbers_widen_intervals_where_they_matter(rng, make, share):
    X = rng.normal(size=(600, 3))
    y = rng.normal(2 * X[:, 0] + np.sin(X[:, 1]), 0.2)
    gp = make().fit(np.where(rng.random((150, 3)) < share, np.nan, X[:150]), y[:150])
    new = [np.where(np.arange(3) == column, np.nan, X[150:]) for column in (0, 2)]
    key, idle = (np.median(gp.predict(rows, return_std=True)[1]) for rows in new)
    assert 1.4 < key < 2.8
    assert idle < 0.4
    assert covered(gp, new[0], y[150:]) > 0.87


def test_a_missing_label_is_a_label_of_its_own(rng):
    labels = rng.choice(np.array(["a", "b", None]), 90)
    y = rng.normal((labels == "a") + 3.0 * pd.isna(labels), 0.1)
    gp = pc.GPRegressor().fit(pd.DataFrame({"g": labels}), y)
    assert_allclose(gp.predict(pd.DataFrame({"g": ["b", None]})), [0, 3], atol=0.1)


@pytest.mark.parametrize("make", [pc.GPRegressor, lambda: pc.GPRegressor(Matern())])
def test_few_rows_are_covered(make):
    shares = []
    for rng in map(np.random.default_rng, range(60)):
        X = rng.random((75, 2))
        f = pc.Gaussian(np.zeros(75), Matern(lengthscale=0.5)(X) + 1e-9 * np.eye(75)).sample(1, rng)
        y = rng.normal(f[0], 0.2)
        shares.append(covered(make().fit(X[:15], y[:15]), X[15:], y[15:]))
    assert np.mean(shares) == pytest.approx(0.95, abs=3 * stats.sem(shares) + 0.01)


def test_leave_one_out_is_as_poor_as_new_rows_are():
    ratios = []
    for rng in map(np.random.default_rng, range(6)):
        X = rng.normal(size=(450, 15))
        y = rng.normal(np.sin(X[:, 0]), 0.7)
        gp = pc.GPRegressor().fit(X[:50], y[:50])
        ratios.append(rmse(gp.loo()[0], y[:50]) / rmse(gp.predict(X[50:]), y[50:]))
    assert np.mean(ratios) == pytest.approx(1, abs=3 * stats.sem(ratios))


def test_the_summary_tells_which_columns_matter(rng):
    X = pd.DataFrame(rng.random((150, 3)), columns=["dose", "idle", "age"])
    text = pc.GPRegressor().fit(X, rng.normal(3 * X.dose + X.age, 0.1 * np.exp(X.dose))).summary()
    lines = dict(line.split("  ", 1) for line in text.splitlines() if "  " in line)
    assert [word for word in lines["matter"].split() if word in X] == ["dose", "age"]
    assert lines["do not matter"].strip() == "idle"
    assert max(map(len, text.splitlines())) <= 88
