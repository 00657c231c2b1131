"""GPRegressor as a scikit-learn estimator, and as a good guest in a process."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_info, threadpool_limits

import probcost as pc
from probcost.kernels import RBF, Matern, Radial
from tests.gp.problems import FIVE_X, FIVE_Y, GRID, Cauchy, rmse, sine, table, untuned

FOLDS = KFold(4, shuffle=True, random_state=0)


def test_scikit_learn_checks():
    expected = {
        "check_fit1d": "A 1-D X is one column.",
        "check_sample_weight_equivalence_on_dense_data": "A weight divides the noise.",
    }
    results = check_estimator(pc.GPRegressor(), expected_failed_checks=expected, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 45


def test_changing_the_kernel_argument_leaves_the_fit_alone():
    gp = pc.GPRegressor(Matern(nu=1.5)).fit(*sine())
    assert gp.set_params(kernel__nu=0.5).kernel_.nu == 1.5


def test_pipelines_and_grid_searches():
    X, y = table(60)
    mean, std = (
        make_pipeline(StandardScaler(), pc.GPRegressor()).fit(X, y).predict(X, return_std=True)
    )
    assert_allclose([mean, std], pc.GPRegressor().fit(X, y).predict(X, return_std=True), atol=1e-5)
    search = GridSearchCV(pc.GPRegressor(Matern()), {"kernel__nu": [0.5, 2.5]}, cv=FOLDS).fit(X, y)
    assert search.best_estimator_.kernel_.nu == 2.5


def test_known_noise_passes_through_cross_validation():
    u, y = sine()
    gp = pc.GPRegressor(noise=pc.Fixed(0))
    scores = cross_validate(gp, u[:, None], y, cv=FOLDS, params={"y_var": np.full(40, 0.01)})
    assert scores["test_score"].min() > 0.9


def test_no_state_goes_stale():
    gp = untuned().fit(FIVE_X, FIVE_Y)
    before = gp.predict([1.5])
    gp.kernel_.set_params(lengthscale=9.0)
    gp.set_params(kernel__lengthscale=2.0)
    with pytest.raises(AttributeError):
        gp.kernel_ = RBF()
    assert (gp.predict([1.5]), gp.kernel_.lengthscale) == (before, 1.0)
    mean, std = gp.fit(FIVE_X, FIVE_Y).predict([1.5], return_std=True, latent=True)
    found = [mean[0], std[0] ** 2, gp.log_marginal_likelihood_value_]
    assert_allclose(found, [1.717711596729, 0.09557655616128, -15.33343474647], rtol=1e-9)


def test_pickles_clones_and_fitted_kernels_predict_alike():
    X, y = table(40)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "g": X[:, 2].astype(str)})
    gp = pc.GPRegressor(Cauchy(columns=["a"]) + pc.kernels.Linear(), average=False).fit(frame, y)
    expected = gp.predict(frame, return_std=True)
    assert_array_equal(pickle.loads(pickle.dumps(gp)).predict(frame, return_std=True), expected)
    assert_array_equal(clone(gp).fit(frame, y).predict(frame, return_std=True), expected)
    reused = pc.GPRegressor(gp.kernel_, gp.noise_, optimize=False).fit(frame, y)
    assert_allclose(reused.predict(frame, return_std=True), expected, rtol=1e-9)


def test_each_output_has_its_own_scale():
    u, y = sine()
    gp = pc.GPRegressor().fit(u, np.column_stack([y, 1000 * y]))
    mean, std = gp.predict(GRID, return_std=True)
    assert_allclose([mean[:, 1], std[:, 1]], [1000 * mean[:, 0], 1000 * std[:, 0]], rtol=1e-4)
    assert rmse(mean[:, 0], np.sin(2 * np.pi * GRID)) < 0.05
    value, gradient = gp.log_marginal_likelihood(gp.theta_, eval_gradient=True)
    assert value == pytest.approx(gp.log_marginal_likelihood_value_)
    assert gradient.shape == gp.theta_.shape == (2, 6)
    assert "Output 1" in gp.summary()


@pytest.mark.parametrize("outputs", [(), (1,), (2,)])
def test_results_have_an_output_axis_if_y_has(outputs):
    X, y = table(20)
    Y = np.multiply.outer(y, np.ones(outputs))
    gp = pc.GPRegressor().fit(X, Y).update(X[:2] + 1, Y[:2])
    per_row = [*gp.predict(X[:5], return_std=True), *gp.predict_interval(X[:5])]
    assert {a.shape for a in [*per_row, gp.log_predictive_density(X[:5], Y[:5])]} == {(5, *outputs)}
    assert gp.predict(X[:5], return_cov=True)[1].shape == (5, 5, *outputs)
    assert gp.sample_y(X[:5], 7).shape == (5, *outputs, 7)
    assert gp.predict_gradient(X[:5])[1].shape == (5, 3, *outputs)
    assert gp.loo()[1].shape == (22, *outputs)


class Invalid(Radial):
    def profile(self, r2):
        return 1 + r2


@pytest.mark.parametrize(
    ("options", "y_var", "message"),
    [
        ({"noise": -1}, None, "noise must be"),
        ({"noise": np.ones(5)}, None, "y_var"),
        ({"mean": "cubic"}, None, "mean must be"),
        ({"mean": lambda X: X[:2]}, None, "must give 5 values"),
        ({"solver": "fast"}, None, "solver must be"),
        ({"likelihood": "gamma"}, None, "likelihood must be"),
        ({"kernel": "rbf"}, None, "kernel must be"),
        ({"kernel": Invalid()}, None, "valid covariance"),
        ({}, [1, 2], "each of 5 rows"),
        ({}, [1, 1, -1, 1, 1], "negative at index 2"),
    ],
)
def test_a_failed_fit_names_its_cause_and_keeps_the_earlier_model(options, y_var, message):
    gp = untuned().fit(FIVE_X, FIVE_Y)
    before = gp.predict(GRID, return_std=True)
    with pytest.raises((ValueError, TypeError), match=message):
        gp.set_params(**options).fit(FIVE_X + 1, FIVE_Y, y_var)
    assert_array_equal(gp.predict(GRID, return_std=True), before)


def test_what_cannot_fit_in_memory_is_refused():
    x = np.arange(2e6)
    with pytest.raises(MemoryError, match="2,000,000 rows needs"):
        pc.GPRegressor(solver="exact").fit(x, x)
    with pytest.raises(MemoryError, match="return_std"):
        untuned().fit(FIVE_X, FIVE_Y).predict(x, return_cov=True)


def test_progress_shows_only_when_asked_for_or_long(capsys):
    pc.GPRegressor().fit(*sine())
    assert capsys.readouterr() == ("", "")
    pc.GPRegressor(progress=True).fit(*sine())
    assert "Tuning" in capsys.readouterr().err


def test_concurrent_fits_leave_thread_limits_and_random_state_alone():
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    with threadpool_limits(2), ThreadPoolExecutor(4) as pool:
        before = threadpool_info()
        list(pool.map(lambda jobs: pc.GPRegressor(n_jobs=jobs).fit(*sine()), [None, 1, -1] * 2))
        assert threadpool_info() == before
    assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


def test_every_public_name_loads_in_a_fresh_process():
    code = "import probcost as pc; pc.solvers.Neighbors; [getattr(pc, name) for name in pc.__all__]"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
