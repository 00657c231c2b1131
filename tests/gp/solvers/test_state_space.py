"""The state-space solver, against the exact one, finite differences and many-digit arithmetic."""

import os
import pickle
import subprocess
import sys
import tracemalloc
from functools import partial
from pathlib import Path

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import probcost as pc
from probcost._data.table import Schema
from probcost.gp.solvers.state_space import chain, state_size
from probcost.kernels import RBF, Constant, DampedTrend, Linear, Matern, Periodic, Season
from probcost.kernels import matern_sde as matern
from tests.gp.problems import Cauchy, central_differences

KERNELS = [
    *(Matern(nu=nu, lengthscale=1.5, variance=2.0) for nu in (0.5, 1.5, 2.5, 3.5)),
    Constant(),
    Linear(),
    Periodic(period=2.7, lengthscale=0.9),
    Matern(nu=0.5) + Matern(nu=1.5, lengthscale=0.5),
    Linear(center=1.0) + Matern(nu=2.5) + Constant(variance=pc.Fixed(0.3)),
    Matern(nu=1.5, lengthscale=2.0) * Matern(nu=2.5, lengthscale=3.0),
    Matern(nu=0.5, lengthscale=3.0) * Periodic(period=2.7, lengthscale=2.0)
    + Matern(lengthscale=pc.Fixed(2.0)),
    (Constant() + Linear()) * (Matern(nu=1.5) + Linear(center=3.0)),
    Periodic(period=2.0, lengthscale=9.0) * Periodic(period=3.3, lengthscale=20.0),
    DampedTrend(damping=0.7, memory=30.0),
    Season(period=2.7, harmonics=[1, 3]) * Matern(nu=0.5) + DampedTrend(damping=2.0, memory=5.0),
]
each_kernel = pytest.mark.parametrize("kernel", KERNELS, ids=repr)


def series(n=60, seed=0):
    """Uneven, unsorted times, some of them repeated, with noise that differs by row."""
    rng = np.random.default_rng(seed)
    t = rng.uniform(0, 10, n)
    t[-5:] = t[:5]
    return t, np.sin(2 * t) + 0.2 * t + rng.normal(0, 0.3, n), rng.uniform(0, 0.1, n)


def both(kernel, t, y, y_var=None, noise=0.1, optimize=False, **options):
    make = partial(pc.GPRegressor, kernel, noise, optimize=optimize, **options)
    return [make(solver=name).fit(t, y, y_var) for name in ("state_space", "exact")]


def new_times(t):
    """Beyond both ends, between rows, on rows, and twice the same."""
    return np.concatenate([[12.0, -2.0, 4.4, 4.4, t.min(), t.max()], t[:3], np.linspace(9, 1, 7)])


def assert_agree(ours, exact, new, tolerance=1e-8):
    answers = [
        lambda gp: gp.log_marginal_likelihood(gp.theta_ + 0.1, eval_gradient=True),
        lambda gp: (gp.log_marginal_likelihood_value_, gp.predict(new)),
        lambda gp: gp.predict(new, return_std=True, latent=True),
        lambda gp: gp.predict(new, return_cov=True, latent=True),
        lambda gp: gp.predict_gradient(new),
        lambda gp: gp.loo(),
    ]
    for answer in answers:
        for found, expected in zip(answer(ours), answer(exact), strict=True):
            assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


@pytest.fixture
def little_memory(monkeypatch):
    """Small problems are then handled as large ones are: in stretches, with few states stored."""
    limits = {"_STRETCH": 1, "_KEPT": 1, "_STORED": 1, "_LEAST_STRIDE": 2, "_FEW_GAPS": 0}
    for name, value in limits.items():
        monkeypatch.setattr(chain, name, value)


@each_kernel
def test_every_answer_equals_the_exact_solvers(kernel):
    t, y, y_var = series()
    assert_agree(*both(kernel, t, y, y_var), new_times(t))


@pytest.mark.parametrize("mean", [0.5, "linear"])
@pytest.mark.parametrize("kernel", [KERNELS[0], KERNELS[2], KERNELS[8]], ids=repr)
def test_any_mean_is_served(kernel, mean):
    t, y, y_var = series()
    assert_agree(*both(kernel, t, y, y_var, mean=mean), new_times(t))


@pytest.mark.parametrize("n", [49, 60])
@pytest.mark.parametrize("kernel", [KERNELS[1], KERNELS[10]], ids=repr)
def test_saving_memory_changes_no_answer(kernel, n, little_memory):
    t, y, y_var = series(n)
    assert_agree(*both(kernel, t, y, y_var), new_times(t))


@pytest.mark.parametrize("t", [[3.0], [3.0, 3.0, 3.0], [0.0, 1.0]])
def test_very_few_times(t):
    t = np.array(t)
    ours, exact = both(KERNELS[2], t, np.arange(len(t)) + 1.0, mean=0.0)
    assert_agree(ours, exact, np.array([3.0, -1.0, 0.5, 7.0]))


def test_other_columns_are_not_read():
    t, y, _ = series()
    X = np.column_stack([np.cos(t), t, y])
    assert_agree(*both(Matern(columns=[1]) + Constant(), X, y), X[:7] + 0.1)


@pytest.mark.parametrize("kernel", [KERNELS[3], KERNELS[10], KERNELS[11]], ids=repr)
def test_gradient_equals_finite_differences(kernel):
    gp = both(kernel, *series())[0]
    expected = central_differences(gp.log_marginal_likelihood, gp.theta_)
    assert_allclose(gp.log_marginal_likelihood(gp.theta_, True)[1], expected, rtol=1e-6, atol=1e-6)


def test_gradient_follows_noise_that_is_held_at_its_floor():
    t = np.linspace(0, 10, 20)
    kernel = Matern(nu=3.5, lengthscale=300.0) + Linear()
    ours, exact = both(kernel, t, np.sin(t / 300), noise=pc.Fixed(0), mean=0.0)
    assert ours.jitter_ > 0
    found, expected = (gp.log_marginal_likelihood(gp.theta_, True)[1] for gp in (ours, exact))
    assert_allclose(found, expected, atol=0.02)


@pytest.mark.parametrize("kernel", [KERNELS[1], KERNELS[10]], ids=repr)
def test_information_is_near_the_exact_solvers_on_data_from_the_model(kernel):
    rng = np.random.default_rng(1)
    t = rng.uniform(0, 300, 600)
    kernel = pc.GPRegressor(kernel, optimize=False).fit(t, np.sin(t)).kernel_  # fills in variances
    y = np.linalg.cholesky(kernel(t) + 0.1 * np.eye(600)) @ rng.normal(size=600)
    ours, exact = (gp._fits[0].objective(gp.theta_, 2) for gp in both(kernel, t, y))
    assert_allclose(ours.data_gradient, exact.data_gradient, rtol=1e-7)
    scale = np.sqrt(np.outer(*[exact.information.diagonal()] * 2))
    # Both estimate the Fisher information, each from sums of some hundred squares.
    assert_allclose(ours.information / scale, exact.information / scale, atol=0.4)


@pytest.mark.parametrize("kernel", [Matern(), Matern(nu=1.5) + Periodic(period=3.1)], ids=repr)
def test_tuning_finds_the_exact_solvers_optimum(kernel):
    t, y, _ = series(150)
    ours, exact = both(kernel, t, y, noise=None, optimize=True)
    assert ours.converged_
    assert ours.log_marginal_likelihood_value_ > exact.log_marginal_likelihood_value_ - 0.01


@pytest.mark.parametrize("kernel", [KERNELS[2], KERNELS[10]], ids=repr)
def test_a_huge_offset_changes_nothing(kernel):
    t, y, _ = series()
    t, new = np.round(64 * t) / 64, np.arange(-8, 90, 7) / 8
    near, far = (both(kernel, t + offset, y)[0] for offset in (0.0, 1.7e12))
    found, expected = far.predict(new + 1.7e12, return_std=True), near.predict(new, return_std=True)
    assert_allclose(found, expected, rtol=1e-10)
    found, expected = (gp.log_marginal_likelihood(gp.theta_, True)[1] for gp in (far, near))
    assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize("kernel", [*KERNELS[:4], KERNELS[9]], ids=repr)
def test_tiny_and_huge_gaps(kernel):
    t = np.array([0, 1e-300, 1e-100, 1e-15, 1e-8, 1e-3, 1, 80, 1e3, 1e3 + 1, 1e15, 1e30])
    assert_agree(*both(kernel, t, np.cos(np.arange(12.0))), np.array([-1e40, 1e-4, 40, 1e20]))


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_process_noise_keeps_its_digits_at_any_step(size):
    steps = np.array([1e-12, 1e-5, 0.01, 0.49, 0.51, 3.0, 30.0])
    found = matern.process_noise(size, steps)
    with mpmath.workdps(120):
        F = mpmath.matrix(matern.drift(size).tolist())
        for i, step in enumerate(steps):
            A = mpmath.expm(F * step)
            expected = np.array((mpmath.eye(size) - A * A.T).tolist(), dtype=float)
            scale = np.sqrt(np.outer(*[expected.diagonal()] * 2))
            assert_allclose(found[..., i] / scale, expected / scale, atol=1e-11)


def many_digit_answers(nu, t, y, noise, new):
    """The evidence, means and variances under a Matern of unit length scale and variance."""
    one = mpmath.mpf(1)
    polynomial = {1.5: [1, 1], 3.5: [one / 15, 2 * one / 5, 1, 1]}[nu]

    def k(a, b):
        s = mpmath.sqrt(2 * nu) * abs(mpmath.mpf(a) - b)
        return sum(c * s**i for i, c in enumerate(polynomial[::-1])) * mpmath.exp(-s)

    C = mpmath.matrix([[k(a, b) for a in t] for b in t]) + noise * mpmath.eye(len(t))
    inverse, y = C**-1, mpmath.matrix(y.tolist())
    value = -((y.T * inverse * y)[0] + mpmath.log(mpmath.det(2 * mpmath.pi * C))) / 2
    crosses = [mpmath.matrix([k(a, b) for a in t]) for b in new]
    means = [float((cross.T * inverse * y)[0]) for cross in crosses]
    return float(value), means, [float(1 - (cross.T * inverse * cross)[0]) for cross in crosses]


@pytest.mark.parametrize("nu", [1.5, 3.5])
def test_nearly_noise_free_clusters_keep_digits_that_a_dense_solver_loses(nu):
    rng = np.random.default_rng(2)
    t = np.concatenate([rng.uniform(0, 1e-3, 9), 5 + rng.uniform(0, 0.05, 9)])
    y, new = np.sin(t), np.array([-1e-4, 5e-4, 2e-3, 2.5, 4.99, 5.02, 6.0])
    with mpmath.workdps(50):
        value, means, variances = many_digit_answers(nu, t, y, 1e-11, new)
    gp = both(Matern(nu=nu, lengthscale=1.0, variance=1.0), t, y, noise=1e-11, mean=0.0)[0]
    mean, std = gp.predict(new, return_std=True, latent=True)
    assert_allclose(gp.log_marginal_likelihood_value_, value, atol=1e-8)
    assert_allclose((mean - means) / np.sqrt(variances), 0, atol=1e-5)
    assert_allclose(std**2, variances, rtol=1e-9, atol=1e-13)  # the prior variance is 1


@pytest.mark.parametrize("kernel", [KERNELS[0], KERNELS[3], KERNELS[10]], ids=repr)
def test_no_noise_interpolates(kernel):
    t = np.array([0.0, 1.0, 1.0, 2.5, 4.0, 4.1])
    mean, std = both(kernel, t, np.sin(t), noise=pc.Fixed(0))[0].predict(t, return_std=True)
    assert_allclose(mean, np.sin(t), atol=1e-8)
    assert std.max() < 1e-5


def whole_and_parts(noise):
    """Fits of one term, then of two that add up to it, which no data can tell apart."""
    rng = np.random.default_rng(3)
    t = rng.uniform(0, 1, 30_000)
    y = 1e-4 * t + rng.normal(0, noise**0.5, len(t))
    term = partial(Matern, nu=1.5, lengthscale=1e4)
    for kernel in (term(variance=1.0), term(variance=0.3) + term(variance=0.7)):
        yield pc.GPRegressor(kernel, noise, 0.0, solver="state_space", optimize=False).fit(t, y)


def test_terms_that_cannot_be_told_apart_still_add_up():
    fits = whole_and_parts(noise=1e-4)
    (mean, std), (found, found_std) = (gp.predict([0, 0.5], True, latent=True) for gp in fits)
    assert_allclose((found - mean) / std, 0, atol=1e-3)
    assert_allclose(found_std, std, rtol=1e-3)


def test_rounding_that_matters_widens_intervals_and_warns():
    fits = whole_and_parts(noise=5e-11)
    whole = next(fits)
    with pytest.warns(pc.AccuracyWarning, match="tell some terms"):
        halves = next(fits)
    assert halves.predict([0.5], True, latent=True)[1] > whole.predict([0.5], True, latent=True)[1]


def test_many_noise_free_rows_are_interpolated_by_overlapping_terms():
    t = np.random.default_rng(4).uniform(0, 500, 20_000)
    kernel = Periodic(period=2 * np.pi, lengthscale=2.0) + Constant() + Linear()
    gp = pc.GPRegressor(kernel, pc.Fixed(0), solver="state_space", optimize=False)
    new = np.array([0.1, 250.0, 600.0])
    mean = gp.fit(t, np.exp(np.sin(t)) + 0.01 * t).predict(new)
    assert gp.converged_
    assert_allclose(mean, np.exp(np.sin(new)) + 0.01 * new, atol=1e-6)


def test_a_noise_that_is_tuned_to_nothing_counts_as_none():
    t, fixed = np.random.default_rng(4).uniform(0, 500, 8000), pc.Fixed
    season = Periodic(period=fixed(2 * np.pi), lengthscale=fixed(2.0), variance=fixed(1e3))
    gp = pc.GPRegressor(season + Constant(variance=fixed(1e3)), solver="state_space")
    mean = gp.fit(t, np.exp(np.sin(t))).predict([0.1, 600.0])
    assert gp.converged_
    assert_allclose(mean, np.exp(np.sin([0.1, 600.0])), atol=1e-6)


def test_a_prediction_does_not_depend_on_the_other_times_asked_for():
    t, y, _ = series()
    gp, new = both(KERNELS[10], t, y)[0], new_times(t)
    alone = np.hstack([gp.predict([time], return_std=True) for time in new])
    assert_allclose(alone, gp.predict(new, return_std=True), rtol=1e-12)


@pytest.mark.parametrize("dense", [True, False])
@pytest.mark.parametrize("kernel", [KERNELS[3], KERNELS[9], KERNELS[11], KERNELS[6]], ids=repr)
def test_draws_have_the_posteriors_mean_and_covariance(kernel, dense, monkeypatch):
    if not dense:
        monkeypatch.setattr("probcost.gp.solvers.state_space.posterior._DENSE_ROWS", 0)
        monkeypatch.setattr("probcost.gp.solvers.state_space.joint._CHUNK", 20_000)
    t, y, y_var = series(20)
    (ours, exact), new, count = both(kernel, t, y, y_var), new_times(t), 3000
    draws = ours.sample_y(new, count, latent=True)
    mean, cov = exact.predict(new, return_cov=True, latent=True)
    variance = cov.diagonal()
    assert (abs(draws.mean(axis=1) - mean) < 4.5 * np.sqrt(variance / count)).all()
    error = np.sqrt((np.outer(variance, variance) + cov**2) / count)
    assert (abs(np.cov(draws) - cov) < 4.5 * error).all()
    assert_allclose(draws[2], draws[3], atol=1e-6)


def test_long_draws_are_as_rough_as_the_process():
    gp = both(Matern(nu=0.5, lengthscale=1.0, variance=1.0), [0.0], [0.0], mean=0.0)[0]
    path = gp.sample_y(100 + 0.1 * np.arange(200_000), latent=True)[:, 0]
    shocks = (path[1:] - np.exp(-0.1) * path[:-1]) / np.sqrt(1 - np.exp(-0.2))
    assert abs(shocks.var() - 1) < 4 * np.sqrt(2 / len(shocks))
    assert abs(np.mean(shocks[1:] * shocks[:-1])) < 4 / np.sqrt(len(shocks))


def test_updates_may_fall_anywhere_in_time():
    t, y, y_var = series()
    pair = both(KERNELS[7], t[:40], y[:40], y_var[:40])
    assert_agree(*(gp.update(t[40:], y[40:], y_var[40:]) for gp in pair), new_times(t))


def test_a_fit_survives_pickling():
    t, y, _ = series()
    gp = both(KERNELS[8], t, y)[0]
    assert_agree(pickle.loads(pickle.dumps(gp)), gp, new_times(t), tolerance=1e-14)


def test_a_large_state_is_not_stored_for_every_row(little_memory):
    t = np.arange(4000.0)
    gp = pc.GPRegressor(KERNELS[6], noise=0.1, solver="state_space", optimize=False)
    gp.fit(t[:9], t[:9])  # compiles
    tracemalloc.start()
    gp.fit(t, np.sin(t)).log_marginal_likelihood(gp.theta_, eval_gradient=True)
    gp.predict(t, return_std=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.25 * 8 * len(t) * state_size(gp._fits[0].hyperparameters.kernel) ** 2


class Tapered(Matern):
    """A user's kernel, whose formula is no longer a Matern's."""

    def profile(self, r2):
        return super().profile(r2) / (1 + r2)


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (Matern(columns=[0]) + RBF(columns=[0]), "RBF"),
        (Cauchy(columns=[0]), "Cauchy"),
        (Tapered(columns=[0]), "Tapered"),
        (Matern(), "Matern over 2 columns"),
        (Matern(columns=[0]) * Matern(columns=[1]), r"Matern \* Matern over 2 columns"),
        (Periodic(lengthscale=1e-9, columns=[0]), "Periodic.*too short a periodic length scale"),
    ],
)
def test_other_kernels_are_refused_by_name(kernel, cause):
    X = np.random.default_rng(0).normal(size=(9, 2))
    assert state_size(kernel.bind(Schema.read(X)[0])) is None
    with pytest.raises(ValueError, match=f"{cause}.*solver='exact'"):
        pc.GPRegressor(kernel, solver="state_space").fit(X, X[:, 0])


def test_state_sizes_add_and_multiply():
    kernel = (Matern(nu=1.5) + Linear()) * Matern(nu=3.5) + Constant()
    assert state_size(kernel.bind(Schema.read([0.0, 1.0])[0])) == (2 + 1) * 4 + 1


def test_numba_loads_late_and_needs_no_writable_folder():
    script = """
import os, sys
from probcost.gp.solvers.state_space import StateSpace, state_size
assert "numba" not in sys.modules
before = dict(os.environ)
from probcost.gp.solvers.state_space.recursion import sweep
assert sweep.stats.cache_path is None
assert dict(os.environ) == before
"""
    # Numba may then use only its own cache folder, which is not set.
    settings = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    root = Path(pc.__file__).parents[1]
    subprocess.run([sys.executable, "-c", script], env=os.environ | settings, cwd=root, check=True)
