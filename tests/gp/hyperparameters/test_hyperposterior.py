"""The posterior of the hyperparameters, and predictions that average over it."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import softmax
from sklearn.exceptions import NotFittedError

import probcost as pc
from probcost.gp.hyperparameters import average
from probcost.gp.hyperparameters.density import Density
from probcost.gp.hyperparameters.priors import Prior
from probcost.kernels import RBF, Linear, Matern, Periodic
from tests.gp.problems import plain

RNG = np.random.default_rng(0)
X = np.sort(RNG.uniform(0, 10, 15))
Y = np.sin(X) + RNG.normal(0, 0.25, 15)
NEW = np.linspace(-2, 12, 9)
SOLVERS = ["exact", "inducing", "neighbors", "state_space"]


def density_of(gp, priors=None):
    return Density(gp._fits[0], Prior.of(gp._fits[0], priors), tolerance=1e-10)


def on_a_grid(lengths, variances, noises, log_prior):
    """The posterior of the default model of X and Y, by dense algebra on a grid of logs.

    Gives the points, their weights, and the function's means and variances at NEW. A wide
    Gaussian prior on the level stands for the flat one.
    """
    points = np.stack(np.meshgrid(lengths, variances, noises), axis=-1).reshape(-1, 3)
    length, variance, noise = np.exp(points).T[..., None, None]

    def kernel(a, b):
        s = 5**0.5 * np.abs(a[:, None] - b) / length
        return variance * (1 + s + s**2 / 3) * np.exp(-s) + 1e5

    covariance, cross = kernel(X, X) + noise * np.eye(len(X)), kernel(NEW, X)
    inverse = np.linalg.inv(covariance)
    logs = -0.5 * (inverse @ Y @ Y + np.linalg.slogdet(covariance)[1]) + log_prior(points)
    spreads = variance[:, 0] + 1e5 - ((cross @ inverse) * cross).sum(axis=2)
    return points, softmax(logs), cross @ inverse @ Y, spreads


def moments(weights, values, variances=0.0):
    mean = weights @ values
    return mean, np.sqrt(weights @ ((values - mean) ** 2 + variances))


@pytest.fixture(scope="module")
def grid():
    """With the default priors as the manual states them."""
    centres, sds = np.log([X.std(), Y.var(), Y.var() / 20]), np.array([1.5, 2, 2.5])
    axes = centres[:, None] + sds[:, None] * np.linspace(-4, 4, 28)
    return on_a_grid(*axes, lambda points: stats.norm(centres, sds).logpdf(points).sum(axis=1))


@pytest.fixture(scope="module")
def gp():
    return plain().fit(X, Y)


def test_hyperposterior_matches_a_grid(gp, grid):
    result = gp.hyperposterior()
    assert isinstance(result, pc.VIResult)
    draws = result.sample(4000)
    assert list(draws) == gp.theta_names_
    logs, (mean, std) = np.log([*draws.values()]), moments(grid[1], grid[0])
    assert np.abs((logs.mean(axis=1) - mean) / std).max() < 0.15
    assert_allclose(logs.std(axis=1), std, rtol=0.15)
    assert np.abs((result.q.mean - mean) / std).max() < 0.3
    assert_array_equal(pickle.loads(pickle.dumps(result)).sample(4000)["noise"], draws["noise"])


def test_users_priors_match_a_grid(gp):
    priors = {
        "Matern.lengthscale": stats.uniform(2, 3),
        "Matern.variance": stats.norm(0.5, 1),
        "noise": stats.gamma(4, scale=0.05),
    }

    def log_prior(points):
        pairs = zip(priors.values(), points.T, strict=True)
        return sum(prior.logpdf(np.exp(logs)) + logs for prior, logs in pairs)

    lengths = np.log(2) + np.log(2.5) * (np.arange(24) + 0.5) / 24
    points, weights, *_ = on_a_grid(
        lengths, np.linspace(-6, 2, 24), np.linspace(-5, 0.5, 24), log_prior
    )
    mean, std = moments(weights, np.exp(points))
    draws = np.array([*gp.hyperposterior(priors).sample(4000).values()])
    assert np.abs((draws.mean(axis=1) - mean) / std).max() < 0.15
    assert draws[0].min() > 2
    assert draws[0].max() < 5


def test_an_entrys_own_prior_wins_over_the_whole_hyperparameters():
    table = pd.DataFrame({"a": X, "b": np.cos(X), "c": X**2})
    priors = {
        "Matern.lengthscale[b]": stats.lognorm(0.01, scale=1e9),  # far beyond the search's bounds
        "Matern.lengthscale": stats.lognorm(0.01, scale=30),
    }
    q = plain().fit(table, Y).hyperposterior(priors).q
    assert_allclose(np.exp(q.mean[:3]), [30, 1e9, 30], rtol=0.02)


@pytest.mark.parametrize(
    ("priors", "error", "message"),
    [
        ({"Matern.lenghtscale": stats.expon()}, ValueError, "Did you mean 'Matern.lengthscale'"),
        ({0: stats.expon()}, ValueError, "no tunable hyperparameter 0"),
        ([stats.expon()], TypeError, "must be a dict"),
        ({"noise": 0.1}, TypeError, "frozen continuous"),
        ({"noise": stats.gamma}, TypeError, "frozen continuous"),
        ({"noise": stats.poisson(3)}, TypeError, "frozen continuous"),
        ({"noise": stats.gamma([1, 2])}, ValueError, "scalar parameters"),
        ({"noise": stats.gamma(-1)}, ValueError, "valid"),
        ({"noise": stats.uniform(-2, 1)}, ValueError, "mass above 0"),
    ],
)
def test_bad_priors_are_refused(gp, priors, error, message):
    with pytest.raises(error, match=message):
        gp.hyperposterior(priors)


def test_there_must_be_a_fit_and_something_to_infer():
    with pytest.raises(NotFittedError):
        pc.GPRegressor().hyperposterior()
    kernel = RBF(lengthscale=pc.Fixed(1.0), variance=pc.Fixed(1.0))
    with pytest.raises(ValueError, match="is fixed"):
        pc.GPRegressor(kernel, pc.Fixed(0.1), average=True).fit(X, Y).hyperposterior()


def test_several_outputs_give_a_list():
    gp = pc.GPRegressor(Matern(lengthscale=pc.Fixed(2.0))).fit(X, np.column_stack([Y, 100 * Y]))
    small, large = gp.hyperposterior()
    assert_allclose(large.q.mean - small.q.mean, 2 * np.log(100), atol=0.05)


def test_default_priors_ignore_starts_and_the_optimum():
    def outline(kernel, **options):
        return density_of(pc.GPRegressor(kernel, **options).fit(X, Y)).prior.outline

    tuned = outline(Linear() + RBF() * Matern())
    given = outline(Linear(variance=9.0) + RBF(lengthscale=70.0) * Matern(), optimize=False)
    assert_allclose(given.mean, tuned.mean)
    assert_allclose(given.cov, tuned.cov)


def assert_gradient(density):
    point = density.modes()[0].theta + 0.3
    steps = 1e-3 * np.eye(len(point))
    values, gradients = density.values_and_gradients(point[None])
    differences = (density.values(point + steps) - density.values(point - steps)) / 2e-3
    assert_allclose(values, density.values(point[None]))
    assert_allclose(gradients[0], differences, atol=5e-3)


@pytest.mark.parametrize("solver", SOLVERS)
def test_every_solver_gives_the_same_density_and_its_gradient(solver):
    ours, exact = (plain(mean="linear", solver=s).fit(X, Y) for s in (solver, "exact"))
    points = exact.theta_ + np.eye(3)
    assert_allclose(density_of(ours).values(points), density_of(exact).values(points), atol=0.01)
    assert_gradient(density_of(ours, {"Matern.lengthscale": stats.uniform(0.1, 9)}))


OTHERS = {
    "student_t": (pc.GPRegressor(likelihood="student_t"), Y),
    "poisson": (pc.GPRegressor(likelihood="poisson"), np.rint(np.exp(1 + Y))),
    "bernoulli": (pc.GPClassifier(), Y > 0),
    "softmax": (pc.GPClassifier(), np.digitize(Y, [-0.4, 0.4])),
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_likelihoods_have_a_gradient_and_an_average(name):
    estimator, y = OTHERS[name]
    gp = estimator.set_params(average=True).fit(X, y)
    density = density_of(gp)
    assert_gradient(density)
    # The gradient of a log density has mean 0 under it.
    thetas, weights, _ = gp._fits[0].ensemble
    mean, std = moments(weights, density.values_and_gradients(thetas)[1])
    assert np.abs(mean / std).max() < 3.5 / len(weights) ** 0.5


@pytest.mark.parametrize("solver", SOLVERS)
def test_average_matches_a_grid(grid, solver):
    mean, std = moments(*grid[1:])
    gp = plain(solver=solver, average=True).fit(X, Y)
    ours, our_std = gp.predict(NEW, return_std=True, latent=True)
    assert np.abs((ours - mean) / std).max() < 0.25
    assert_allclose(our_std, std, rtol=0.25)
    assert "average over" in gp.summary()


def test_the_chain_matches_a_grid(gp, grid):
    density = density_of(gp)
    shape = average._laplace(density.modes()[0], density.prior)
    points, weights = average._chained(density, shape, 800, np.random.default_rng(0))
    (mean, std), (ours, our_std) = moments(grid[1], grid[0]), moments(weights, points)
    assert np.abs((ours - mean) / std).max() < 0.25
    assert_allclose(our_std, std, rtol=0.25)


def test_average_repeats_and_ignores_units():
    def predict(x_unit, y_unit):
        gp = pc.GPRegressor(average=True).fit(x_unit * (X + 1e4), y_unit * (Y - 50))
        mean, std = pickle.loads(pickle.dumps(gp)).predict(x_unit * (NEW + 1e4), return_std=True)
        return np.array([mean / y_unit + 50, std / y_unit])

    assert_array_equal(predict(1, 1), predict(1, 1))
    assert_allclose(predict(1e9, 1e-12), predict(1, 1), atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Matern, RBF])
def test_average_covers_where_the_plug_in_does_not(kind):
    rng, shares = np.random.default_rng(1), []
    for _ in range(40):
        rows, columns = rng.integers(10, 21), rng.integers(1, 4)
        inputs = rng.uniform(size=(rows + 50, columns))
        lengths = columns**0.5 * 0.08 ** rng.uniform(size=columns)
        matrix = kind(lengthscale=lengths)(inputs) + 1e-10 * np.eye(len(inputs))
        f = np.linalg.cholesky(matrix) @ rng.normal(size=len(inputs))
        y = f + 0.7 * 0.03 ** rng.uniform() * rng.normal(size=len(f))
        for averages in (True, False):
            gp = plain(average=averages).fit(inputs[:rows], y[:rows])
            for latent, truth in [(False, y[rows:]), (True, f[rows:])]:
                low, high = gp.predict_interval(inputs[rows:], latent=latent)
                shares.append(np.mean((low < truth) & (truth < high)))
    averaged, plugged = np.reshape(shares, (-1, 2, 2)).mean(axis=0)
    assert_allclose(averaged, 0.95, atol=0.03)  # about three standard errors
    assert plugged.max() < 0.91


@pytest.mark.parametrize("average", [True, "auto"])
@pytest.mark.parametrize("active", [1, 100])
def test_average_covers_with_more_columns_than_rows(active, average):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(330, 100))
    y = np.sin(inputs[:, :active].sum(axis=1) / active**0.5) + rng.normal(0, 0.1, 330)
    low, high = plain(average=average).fit(inputs[:30], y[:30]).predict_interval(inputs[30:])
    assert np.mean((low < y[30:]) & (y[30:] < high)) > 0.88
    assert np.mean(high - low) < (2.5 if active == 1 else 5) * y.std()


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_average_is_unsure_of_very_few_rows(rows):
    low, high = (
        pc.GPRegressor(average=True).fit(X[::5][:rows], Y[::5][:rows]).predict_interval([20])
    )
    assert low < Y[::5][:rows].min() <= Y[::5][:rows].max() < high
    assert high - low < 50


def test_average_of_constant_and_noise_free_data():
    mean, std = pc.GPRegressor(average=True).fit(X, np.full(15, 7.0)).predict(NEW, return_std=True)
    assert_allclose(mean, 7.0)
    assert std.max() < 1e-3
    x, between = np.linspace(0, 10, 25), np.linspace(1, 9, 50)
    for noise in (None, pc.Fixed(0)):
        gp = plain(noise=noise, average=True).fit(x, np.sin(x))
        assert_allclose(gp.predict(between), np.sin(between), atol=1e-3)


def test_average_keeps_a_period():
    gp = pc.GPRegressor(Periodic(), average=True).fit(np.r_[X, X + 4 * np.pi], np.r_[Y, np.sin(X)])
    assert_allclose(gp.predict(NEW + 30), np.sin(NEW + 30), atol=0.4)


def test_a_tight_posterior_takes_few_evaluations():
    x = np.linspace(0, 30, 600)
    gp = plain().fit(x, np.sin(x) + np.random.default_rng(0).normal(0, 0.2, 600))
    ticks = []
    fit = average.averaged(gp._fits[0], np.random.default_rng(0), lambda: ticks.append(1))
    assert len(fit.ensemble.weights) <= 16
    assert len(ticks) < 50


def test_average_warns_if_no_other_value_can_be_evaluated(monkeypatch):
    def only_at_the_mode(self, points):
        self.start = getattr(self, "start", None) or tuple(self.modes()[0].theta)
        return np.where((points == self.start).all(axis=1), 0.0, -np.inf)

    monkeypatch.setattr(Density, "values", only_at_the_mode)
    with pytest.warns(pc.AccuracyWarning, match="could not be explored"):
        assert not pc.GPRegressor(average=True).fit(X, Y).converged_


def test_a_plain_fit_loads_neither_vi_nor_pymc():
    code = (
        "import sys, probcost as pc; pc.GPRegressor().fit([0, 1, 2], [1, 3, 2]);"
        "assert not {'probcost.vi', 'pymc'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
