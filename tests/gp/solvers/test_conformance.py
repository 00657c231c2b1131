"""One list of kernels crossed with the solvers. Each must equal Exact in its exact limit."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probcost as pc
from probcost.kernels import RBF, Constant, Linear, Matern, Periodic
from probcost.solvers import FullScale, Inducing, Neighbors, StateSpace
from tests.gp.problems import KERNELS, central_differences, plain, rmse, table

ONE_COLUMN = [
    *(Matern(nu=nu, columns=[0]) for nu in (0.5, 1.5, 2.5, 3.5)),
    Constant() + Linear(columns=[0]) + Matern(nu=0.5, columns=[0]) * Matern(columns=[0]),
    Matern(nu=1.5, columns=[0]) * Periodic(period=2.0, lengthscale=2.0, columns=[0]),
]


def cases(*solvers):
    pairs = [(solver, kernel) for solver in solvers for kernel in KERNELS]
    return pairs + [(StateSpace(), kernel) for kernel in ONE_COLUMN]


def results(gp, new):
    return {
        "evidence": gp.log_marginal_likelihood_value_,
        "gradient": gp.log_marginal_likelihood(eval_gradient=True)[1],
        "mean": gp.mean_,
        "predictions": gp.predict(new, return_std=True),
        "covariance": gp.predict(new, return_cov=True, latent=True)[1],
        "input gradients": gp.predict_gradient(new),
        "leave-one-out": gp.loo(),
    }


# The full-scale solver factorises the posterior of labels' effects, which has its own tests.
IN_ONE_BLOCK = [(FullScale(5, 40), k) for k in KERNELS if "+ LabelEffects" not in repr(k)]


@pytest.mark.parametrize(
    ("solver", "kernel"), cases(Neighbors(40), Inducing(40)) + IN_ONE_BLOCK, ids=repr
)
def test_equals_exact_in_the_limit(solver, kernel):
    (X, y), new, y_var = table(24), table(5, seed=1)[0], np.linspace(0, 0.1, 24)
    X[1] = X[0]
    exact, other = (
        pc.GPRegressor(kernel, mean="linear", solver=s, optimize=False).fit(X, y, y_var)
        for s in ("exact", solver)
    )
    found = results(other, new)
    for name, expected in results(exact, new).items():
        assert_allclose(found[name], expected, rtol=1e-5, atol=1e-6, err_msg=name)
    for gp in (exact, other):
        gp.update(new[:2], [0.5, -1], [0.1, 0.2])
    assert_allclose(other.predict(new, return_std=True), exact.predict(new, return_std=True), 1e-5)


@pytest.mark.filterwarnings("ignore::probcost.AccuracyWarning")
@pytest.mark.parametrize(
    ("solver", "kernel"), cases(Neighbors(5), Inducing(6), FullScale(6, 9)), ids=repr
)
def test_gradients_match_finite_differences(solver, kernel):
    gp = pc.GPRegressor(kernel, solver=solver, optimize=False)
    gp.fit(*table(70), y_var=np.linspace(0, 0.1, 70))
    value, gradient = gp.log_marginal_likelihood(gp.theta_, eval_gradient=True)
    assert_allclose(value, gp.log_marginal_likelihood_value_)
    # Nearly redundant inducing points round badly, which calls for long steps and extrapolation.
    fine, coarse = (
        central_differences(gp.log_marginal_likelihood, gp.theta_, h) for h in (2e-4, 4e-4)
    )
    expected = (4 * fine - coarse) / 3
    assert_allclose(gradient, expected, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("solver", ["full_scale", "neighbors", "inducing", "state_space"])
class TestTunedFits:
    @pytest.fixture
    def fits(self, solver):
        X, y = table(400)
        return [
            plain(solver=s, average="auto").fit(X[:, 0], y - 0.3 * X[:, 1])
            for s in ("exact", solver)
        ]

    def test_agree_with_exact_and_survive_pickling(self, fits, solver):
        new = np.linspace(-2, 2, 30)
        (mean, std), found = (gp.predict(new, return_std=True, latent=True) for gp in fits)
        assert rmse(found[0] / std, mean / std) < 0.5
        assert_allclose(found[1], std, rtol=0.15)
        assert fits[1].solver_ == solver
        assert_array_equal(pickle.loads(pickle.dumps(fits[1])).predict(new), found[0])
        assert_allclose(fits[1].predict(new[7:8]), found[0][7], rtol=1e-10)

    def test_draws_have_the_predicted_moments(self, fits):
        gp, new, n = fits[1], [0.5, 0.5, 0.7, -1, 6], 20000
        mean, cov = gp.predict(new, return_cov=True, latent=True)
        draws, variance = gp.sample_y(new, n, latent=True), cov.diagonal()
        assert (np.abs(draws.mean(axis=1) - mean) < 4 * np.sqrt(variance / n)).all()
        error = np.sqrt((np.outer(variance, variance) + cov**2) / n)
        assert (np.abs(np.cov(draws) - cov) < 4 * error).all()


@pytest.mark.parametrize("solver", ["full_scale", "neighbors", "inducing"])
def test_a_short_length_scale_gets_the_right_variance(solver):
    x = np.linspace(0, 1, 400)
    kernel = RBF(variance=1, lengthscale=0.005)
    gp = pc.GPRegressor(kernel, 0.01, 0.0, solver=solver, optimize=False).fit(x, np.sin(6 * x))
    std = gp.predict((np.arange(100) + 0.5) / 100, return_std=True, latent=True)[1]
    assert np.median(std**2) == pytest.approx(0.00555589666, rel=0.1)
