"""The terms of a sum, against dense algebra and against the functions that made the data."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probcost as pc
from probcost.kernels import RBF, Categorical, Constant, Linear, Matern, Periodic
from probcost.solvers import Inducing

T = np.random.default_rng(0).uniform(0, 10, 60)
Y = np.random.default_rng(1).normal(5 + 0.3 * T + np.sin(2 * np.pi * T / 1.5), 0.2)
NEW = np.array([4.4, -1.0, T[3], 9.7, 12.0])

LINE = Linear(variance=0.1, center=4.0)
SLOW = Matern(nu=1.5, lengthscale=4.0, variance=0.7)
DRIFT = Matern(nu=2.5, lengthscale=9.0, variance=1.0)
CYCLE = Periodic(period=1.5, lengthscale=1.2, variance=2.0)
# The cycle's average over a period, by the trapezoid rule.
LEVEL = Constant(variance=CYCLE([0], np.arange(100) * 1.5 / 100).mean())

# A kernel; each part's name, kernel, and kernel to subtract; and the part with the prior mean.
SUMS = {
    "plain": (LINE + SLOW, {"Linear": (LINE, None), "Matern": (SLOW, None)}, "Linear"),
    "trend last": (
        CYCLE + SLOW + LINE,
        {"Periodic": (CYCLE, LEVEL), "Matern": (SLOW, None), "Linear": (LINE + LEVEL, None)},
        "Linear",
    ),
    "drifting season": (
        LINE + DRIFT * CYCLE + SLOW,
        {
            "Linear": (LINE, None),
            "Matern1 * Periodic": (DRIFT * CYCLE, DRIFT * LEVEL),
            "Matern2": (SLOW + DRIFT * LEVEL, None),
        },
        "Linear",
    ),
    "a line cannot drift": (
        LINE + DRIFT * CYCLE,
        {"Linear": (LINE, None), "Matern * Periodic": (DRIFT * CYCLE, None)},
        "Linear",
    ),
    "only seasons": (
        CYCLE + CYCLE,
        {"Periodic1": (CYCLE + LEVEL, None), "Periodic2": (CYCLE, LEVEL)},
        "Periodic1",
    ),
    "scaled": (
        3.0 * (SLOW + (LINE + 1.0) * DRIFT),
        {
            "Matern1": (3.0 * SLOW, None),
            "(Linear + Constant2) * Matern2": (3.0 * (LINE + 1.0) * DRIFT, None),
        },
        "(Linear + Constant2) * Matern2",
    ),
}


def dense(kernel, part, X, y, noise, new, basis, with_mean):
    """A part's posterior, from the kriging system in which the mean has a flat prior."""

    def covariance(A, B):
        return part[0](A, B) - (part[1](A, B) if part[1] else 0)

    H = basis(X)
    system = np.block([[kernel(X) + np.diag(noise), H], [H.T, np.zeros((H.shape[1],) * 2)]])
    right = np.vstack([covariance(X, new), basis(new).T * with_mean])
    weights = np.linalg.solve(system, right)
    variance = covariance(new, new).diagonal() - (weights * right).sum(axis=0)
    return y @ weights[: len(y)], np.sqrt(variance)


def total(components):
    return sum(mean for mean, _ in components.values())


@pytest.mark.parametrize(("mean", "powers"), [(2.0, 0), ("constant", 1), ("linear", 2)])
@pytest.mark.parametrize("solver", ["exact", "state_space", Inducing(T)], ids=lambda x: str(x)[:8])
@pytest.mark.parametrize(("kernel", "parts", "first"), SUMS.values(), ids=SUMS)
def test_against_dense_algebra(kernel, parts, first, solver, mean, powers):
    known, noise = mean if powers == 0 else 0.0, np.linspace(0.04, 0.1, len(T))
    gp = pc.GPRegressor(kernel, 0.04, mean, solver=solver, optimize=False)
    found = gp.fit(T, Y, y_var=noise - 0.04).predict_components(NEW)
    assert [*found] == [*parts]
    for name, part in parts.items():
        expected = dense(
            kernel, part, T, Y - known, noise, NEW, lambda t: np.vander(t, powers), name == first
        )
        assert_allclose(found[name].mean, expected[0] + known * (name == first), atol=1e-6)
        assert_allclose(found[name].std, expected[1], atol=1e-6)
    assert_allclose(total(found), gp.predict(NEW), atol=1e-8)


@pytest.mark.parametrize("solver", ["exact", "neighbors"])
def test_a_kernel_that_is_no_sum_is_one_term(solver):
    gp = pc.GPRegressor(DRIFT * CYCLE, 0.04, solver=solver, optimize=False).fit(T, Y)
    ((name, component),) = gp.predict_components(NEW).items()
    assert name == "Matern * Periodic"
    assert_array_equal(component, gp.predict(NEW, return_std=True, latent=True))


def test_neighbors_refuse_a_sum():
    gp = pc.GPRegressor(LINE + SLOW, 0.04, solver="neighbors", optimize=False).fit(T, Y)
    with pytest.raises(ValueError, match="solver='inducing'"):
        gp.predict_components(NEW)


def test_the_factor_for_labels_belongs_to_every_term():
    X = pd.DataFrame({"t": T, "shop": ["a", "b", "c"] * 20})
    gp = pc.GPRegressor(SLOW + CYCLE, 0.04, optimize=False).fit(X, Y)
    found, shops = gp.predict_components(X[:5].assign(t=NEW)), gp.kernel_.right
    assert isinstance(shops, Categorical)
    parts = {
        "Matern": ((SLOW + LEVEL) * shops, None),
        "Periodic": (CYCLE * shops, LEVEL * shops),
    }
    assert [*found] == [*parts]
    for name, part in parts.items():
        problem = X, Y, np.full(60, 0.04), X[:5].assign(t=NEW), lambda X: np.ones((len(X), 1))
        assert_allclose(found[name], dense(gp.kernel_, part, *problem, name == "Matern"), atol=1e-8)


@pytest.mark.parametrize("season", [Periodic(period=1.0), RBF() * Periodic(period=1.0)], ids=repr)
def test_a_seasons_band_is_narrow_and_holds_the_truth(season):
    t = np.arange(120) / 12
    trend, wave = 300 + 2 * t + np.sin(t), 3 * np.sin(2 * np.pi * t)
    gp = pc.GPRegressor(RBF() + season).fit(t, np.random.default_rng(0).normal(trend + wave, 0.2))
    for (mean, std), truth in zip(gp.predict_components(t).values(), (trend, wave), strict=True):
        assert std.max() < 0.2
        assert np.abs((mean - truth) / std).max() < 3.5


@pytest.mark.parametrize("solver", ["exact", "state_space", "inducing"])
def test_counts_split_on_the_scale_of_the_log_rate(solver):
    counts = np.random.default_rng(0).poisson(np.exp(Y - 4))
    gp = pc.GPRegressor(SLOW + CYCLE, likelihood="poisson", solver=solver, optimize=False)
    found = gp.fit(T, counts).predict_components(NEW)
    assert_allclose(total(found), gp.predict(NEW, latent=True), atol=1e-8)
    mean, std = found["Periodic"]
    assert (np.abs(mean - np.sin(2 * np.pi * NEW / 1.5)) < 3 * std).all()
    assert std.max() < 0.25


def test_each_output_is_split_by_itself():
    outputs = [Y, 100 - Y**2]
    fits = [pc.GPRegressor(LINE + CYCLE).fit(T, y) for y in (np.column_stack(outputs), *outputs)]
    both, *alone = (gp.predict_components(NEW) for gp in fits)
    for name, component in both.items():
        assert_allclose(component, np.stack([each[name] for each in alone], axis=-1))


def test_an_average_mixes_its_members():
    cycle = Periodic(period=pc.Fixed(1.5), lengthscale=pc.Fixed(1.2))
    gp = pc.GPRegressor(Linear(center=4.0) + cycle, average=True).fit(T[:15], Y[:15])
    found, (thetas, weights, _) = gp.predict_components(NEW), gp._fits[0].ensemble
    assert_allclose(total(found), gp.predict(NEW))
    members = []
    for slope, height, noise in np.exp(thetas):
        kernel = Linear(variance=slope, center=4.0) + height / 2 * CYCLE
        problem = T[:15], Y[:15], np.full(15, noise), NEW, lambda t: np.vander(t, 1)
        members.append(dense(kernel, (kernel.right, height / 2 * LEVEL), *problem, False))
    means, stds = np.swapaxes(members, 0, 1)
    mean = weights @ means
    expected = mean, np.sqrt(weights @ (stds**2 + means**2) - mean**2)
    assert_allclose(found["Periodic"], expected, atol=1e-6)


@pytest.mark.parametrize("solver", ["exact", "inducing", "state_space"])
def test_memory_does_not_grow_as_rows_times_queries(solver):
    t, new = np.linspace(0, 10, 400), np.linspace(0, 10, 30_000)
    gp = pc.GPRegressor(LINE + SLOW, 0.04, solver=solver, optimize=False, n_jobs=1).fit(t, t)
    tracemalloc.start()
    found = gp.predict_components(new)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(t) * len(new) / 2.5
    assert_allclose(total(found), new, atol=0.1)
