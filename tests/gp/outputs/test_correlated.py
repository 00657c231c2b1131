"""Outputs that tell of each other, and every method on them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import probcost as pc
from probcost.kernels import RBF, Matern
from tests.gp.problems import central_differences, rmse

GRID = np.linspace(0, 1, 40)


def cheap(x):
    return np.sin(14 * x)


def costly(x):
    return 5000 - 300 * cheap(x) + 60 * x


def pair(seed=0, second=costly, seen=8):
    rng = np.random.default_rng(seed)
    x = rng.random(50)
    Y = pd.DataFrame({"cheap": rng.normal(cheap(x), 0.05), "costly": rng.normal(second(x), 10)})
    Y.loc[seen:, "costly"] = np.nan
    return x, Y


@pytest.fixture(scope="module")
def gp():
    return pc.GPRegressor().fit(*pair())


@pytest.mark.parametrize("seed", range(3))
def test_a_dense_output_helps_a_sparse_one_of_another_unit_and_sign(seed):
    joint, alone = (pc.GPRegressor(outputs=o).fit(*pair(seed)) for o in ("auto", "independent"))
    errors = [rmse(each.predict(GRID)[:, 1], costly(GRID)) for each in (joint, alone)]
    assert errors[0] < min(30, errors[1] / 3)
    assert joint.correlation_[0, 1] < -0.8
    low, high = joint.predict_interval(GRID, latent=True)
    assert np.mean((low[:, 1] < costly(GRID)) & (costly(GRID) < high[:, 1])) > 0.85


@pytest.mark.parametrize("outputs", ["auto", "correlated"])
def test_unrelated_outputs_do_no_harm(outputs):
    x, Y = pair(second=lambda x: 300 * x**2, seen=15)
    joint, alone = (pc.GPRegressor(outputs=o).fit(x, Y) for o in (outputs, "independent"))
    assert_array_equal(joint.predict(GRID)[:, 1], alone.predict(GRID)[:, 1])


def test_no_result_depends_on_an_outputs_unit(gp):
    x, Y = pair()
    scaled = pc.GPRegressor().fit(x, Y * [1e6, 1e-3]).predict(GRID, return_std=True)
    assert_allclose(np.divide(scaled, [1e6, 1e-3]), gp.predict(GRID, return_std=True), rtol=1e-4)


def test_predictions_are_those_of_cokriging():
    x, Y = pair()
    gp = pc.GPRegressor(Matern(), mean=0.0, average=False).fit(x, Y := Y - [0, 5000])
    spreads, (rows, outputs) = np.sqrt(np.nanmean(Y**2, axis=0)), np.nonzero(Y.notna().to_numpy())

    def prior(a, b):
        marked = [np.column_stack([x, np.eye(2)[output]]) for x, output in (a, b)]
        tables = (pd.DataFrame(X, columns=[0, "output cheap", "output costly"]) for X in marked)
        return gp.kernel_(*tables) * np.outer(spreads[a[1]], spreads[b[1]])

    old, new = (x[rows], outputs), (np.repeat(GRID[::8], 2), np.tile([0, 1], 5))
    weights = np.linalg.solve(prior(old, old) + np.diag(gp.noise_[outputs]), prior(old, new))
    mean, covariance = (
        weights.T @ Y.to_numpy()[rows, outputs],
        prior(new, new) - prior(new, old) @ weights,
    )
    std = np.sqrt(covariance.diagonal())
    assert_allclose(
        np.reshape(gp.predict(GRID[::8], True, latent=True), (2, -1)), [mean, std], rtol=1e-6
    )
    for draws in (gp.sample_y(GRID[::8], 4000, latent=True), gp.sample_functions(4000)(GRID[::8])):
        found = np.cov(draws.reshape(10, -1))
        assert_allclose((found - covariance) / np.outer(std, std), 0, atol=5 * (2 / 4000) ** 0.5)


def test_the_methods_describe_one_distribution(gp):
    new = GRID[::8]
    std = gp.predict(new, return_std=True)[1]
    low = gp.predict_quantiles(new, [0.2])[:, 0]
    assert_allclose(gp.predict_cdf(new, low), 0.2)
    assert_allclose((gp.sample_y(new, 2000) < low[..., None]).mean(axis=-1), 0.2, atol=0.04)
    assert_allclose(gp.predict(new, return_cov=True)[1].diagonal().T, std**2)
    assert_allclose(gp.posterior(new)[1].mean, gp.predict(new, latent=True)[:, 1])
    rise = (gp.predict_cdf(new, low + 1e-4 * std) - 0.2) / (1e-4 * std)
    assert_allclose(np.exp(gp.log_predictive_density(new, low)), rise, rtol=1e-3)
    slopes = central_differences(gp.predict, new[1:2])[..., 0]
    assert_allclose(gp.predict_gradient(new[1:2])[0][:, 0], slopes, rtol=1e-4)
    assert gp.score(*pair(1)) > 0.95
    assert_allclose(
        gp.mean_, np.nanmean(pair()[1], axis=0), atol=2 * np.nanstd(pair()[1], axis=0).max()
    )
    assert_allclose(gp.sensitivity().total, [[1, 1]], atol=0.02)
    assert len(set(gp.suggest(GRID, 3))) == 3
    assert gp.log_marginal_likelihood(gp.theta_) == pytest.approx(gp.log_marginal_likelihood())
    with pytest.raises(ValueError, match="outputs='independent'"):
        gp.predict_components(new)


def test_leaving_a_value_out_is_predicting_it_before_an_update():
    x, Y = pair()
    gp = pc.GPRegressor(Matern(), average=False).fit(x, Y)
    before = np.array(gp.predict([0.5], return_std=True))[:, 0, 1]
    mean, std = gp.update([0.5], [[np.nan, 4900]]).loo()
    assert_array_equal(np.isnan(mean), np.vstack([Y.isna(), [True, False]]))
    assert_allclose([mean[-1, 1], std[-1, 1]], before, rtol=1e-6)


def test_a_saved_model_predicts_and_updates_alike(gp, tmp_path):
    gp.save(tmp_path / "model")
    loaded, copy = pc.load(tmp_path / "model"), pickle.loads(pickle.dumps(gp))
    assert loaded.summary() == gp.summary()
    assert_array_equal(loaded.predict(GRID, True), gp.predict(GRID, True))
    for each in (loaded, copy):
        each.update([0.2, 0.7], [[0.3, np.nan], [np.nan, 5150]])
    assert_array_equal(loaded.loo(), copy.loo())


def test_the_summary_and_the_plots_show_each_output(gp):
    assert f"{gp.correlation_[0, 1]:.2f} with costly" in gp.summary()
    ax = pc.plot.fit(gp, Figure().subplots(), output="costly")
    x, y = ax.lines[0].get_data()
    assert_allclose(y, gp.predict(x)[:, 1])
    for held_out in ((), pair(1)):
        ax = pc.plot.calibration(gp, *held_out, ax=Figure().subplots(), output="costly")
        assert ", 8 " in ax.get_title()


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": RBF(variance=pc.Fixed(4.0)), "mean": "linear"},
        {"kernel": Matern(), "average": True, "transform": "power"},
        {"kernel": Matern(), "likelihood": "student_t"},
        {"kernel": Matern(), "solver": "inducing"},
        {"kernel": Matern(), "solver": "neighbors"},
        {"kernel": Matern(), "solver": "full_scale"},
        {"kernel": "auto"},
    ],
    ids=str,
)
def test_every_kind_of_model_is_helped(options):
    gp = pc.GPRegressor(**options).fit(*pair())
    assert rmse(gp.predict(GRID)[:, 1], costly(GRID)) < 40
    assert rmse(gp.sample_y(GRID, 30)[:, 1].mean(axis=1), costly(GRID)) < 50


def test_counts_help_counts():
    x, rng = np.linspace(0, 1, 60), np.random.default_rng(0)
    Y = rng.poisson(np.exp(np.column_stack([3 + cheap(x), 2 - cheap(x)]))).astype(float)
    Y[35:, 1] = np.nan
    gp = pc.GPRegressor(likelihood="poisson").fit(x, Y)
    assert rmse(gp.predict(x[35:], latent=True)[:, 1], 2 - cheap(x[35:])) < 0.3


def test_a_series_fills_its_gap_from_another(tmp_path):
    rng, months = np.random.default_rng(0), np.arange("2010-01", "2017-01", dtype="datetime64[M]")
    shared = rng.normal(size=84).cumsum() + 3 * np.sin(np.pi * np.arange(84) / 6)
    truth = np.column_stack([shared, 100 + 20 * shared]) + rng.normal(0, [0.1, 2], (84, 2))
    Y = truth.copy()
    Y[60:, 1] = np.nan
    gp = pc.GPRegressor().fit(months, Y)
    assert rmse(gp.predict(months)[60:, 1], truth[60:, 1]) < 8
    gp.save(tmp_path / "model")
    assert pc.load(tmp_path / "model").summary() == gp.summary()
    with pytest.raises(ValueError, match="outputs='independent'"):
        gp.predict_components(months)


@pytest.mark.pymc
@pytest.mark.parametrize("kernel", [Matern(rotate=True), Matern(sphere=(0, 1))], ids=repr)
def test_the_model_in_pymc_has_the_same_evidence(kernel):
    x, Y = pair()
    gp = pc.GPRegressor(kernel, mean=0.0).fit(np.column_stack([x, x[::-1]]), Y - [0, 5000])
    model = gp.to_pymc()
    point = {f"{name}_log__": value for name, value in zip(gp.theta_names_, gp.theta_, strict=True)}
    logp = model.compile_fn(model.observedlogp, inputs=model.value_vars, mode="FAST_COMPILE")
    assert logp(point) == pytest.approx(gp._models()[0].optimum.evidence, abs=1e-2)


def test_a_table_with_labels_gaps_and_known_noise():
    x, Y = pair(seen=14)
    X = pd.DataFrame({"x": x, "kind": ["a", "b"] * 25, "size": stats.lognorm(2).rvs(50, 0)})
    X.loc[[2, 30], "size"] = np.nan
    gp = pc.GPRegressor().fit(X, Y, y_var=Y * 0 + [0.05**2, 100], sample_weight=np.arange(50) != 9)
    assert rmse(gp.predict(X)[:, 1], costly(x)) < 40
    assert gp.loo()[0].shape == (49, 2)


def test_what_cannot_be_correlated_says_why():
    x, Y = pair()
    with pytest.raises(ValueError, match="'costly' of y is never observed"):
        pc.GPRegressor().fit(x, Y.assign(costly=np.nan))
    with pytest.raises(ValueError, match="missing value"):
        pc.GPRegressor().fit(x, Y[["costly"]])
    with pytest.raises(ValueError, match="outputs must be one of"):
        pc.GPRegressor(outputs="joint").fit(x, Y)
    with pytest.raises(ValueError, match="needs optimize=True"):
        pc.GPRegressor(outputs="correlated", optimize=False).fit(x, Y)
    with pytest.warns(pc.AccuracyWarning, match="fitted alone, since the state-space"):
        pc.GPRegressor(solver="state_space").fit(x, Y)
