"""Tuning an exact GP. A peer tunes the same kernel from its own start."""

from functools import partial

import gp_peers
import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as their

import probcost as pc
from probcost import kernels

from .case import Area, seeded
from .models import COLUMNS, data, fitted, inputs, mixed_table, plain, series

area = Area("GP fitting")


def fit_and_predict(X, y, new, **options):
    return lambda: plain(**options).fit(X, y).predict(new, return_std=True)


def tuning_peers(X, y, new, names=tuple(gp_peers.PEERS)):
    return {name: partial(gp_peers.PEERS[name], X, y, new) for name in names}


@area.tables("fit n rows and predict ten", (40, 400), 3)
def _(n, form):
    (X, y), new = data(n), inputs(10)
    names = gp_peers.PEERS if form is np.asarray else ["GPy"]
    return fit_and_predict(form(X), form(y), form(new)), tuning_peers(X, y, new, names)


@area.case("fit dates, labels and booleans", (40, 400), 3)
def _(n):
    X, y = mixed_table(n)
    return fit_and_predict(X, y, X[:10])


@area.case("fit with y_var and a linear mean", (40, 400), 3)
def _(n):
    (X, y), known = data(n), seeded().uniform(0, 0.1, n)
    return lambda: plain(mean="linear").fit(X, y, known)


@area.case("fit n columns of 150 rows", (10, 100))
def _(n):
    """The peers start at unit length scales, from which they would not move on wider inputs."""
    (X, y), new = data(150, n), inputs(10, n)
    X, new = X / np.sqrt(n), new / np.sqrt(n)
    return fit_and_predict(X, y, new), tuning_peers(X, y, new, ["GPy", "BoTorch"])


@area.tables("fit n outputs of 100 rows, each with its own kernel", (1, 10))
def _(n, form):
    (X, y), new = data(100), inputs(10)
    Y = y[:, None] * seeded().uniform(0.5, 1, n) + np.sin(X @ seeded().normal(0, 0.5, (COLUMNS, n)))
    peers = {"scikit-learn": lambda: [gp_peers.with_scikit_learn(X, y, new) for y in Y.T]}
    return fit_and_predict(form(X), form(Y), form(new)), peers


@area.case("fit a composite kernel", (30, 300), 3)
def _(n):
    t, y = series(n)
    season = kernels.RBF(lengthscale=100.0) * kernels.Periodic(period=12.0)
    ours = kernels.Linear() + season + kernels.RationalQuadratic(lengthscale=30.0)
    scale = their.ConstantKernel
    theirs = (
        scale(n**-2) * their.DotProduct(0, "fixed")
        + scale() * their.RBF(100.0) * their.ExpSineSquared(periodicity=12.0)
        + scale() * their.RationalQuadratic(30.0)
        + their.WhiteKernel(0.1)
    )
    peers = {"scikit-learn": lambda: GaussianProcessRegressor(theirs).fit(t - t.mean(), y)}
    return lambda: pc.GPRegressor(ours, average=False).fit(t, y), peers


@area.case('kernel="auto", a series', (40, 400), 3)
def _(n):
    t, y = series(n)
    return fit_and_predict(t, y, t[:10], kernel="auto")


@area.case('kernel="auto", a table', (30, 300), 3)
def _(n):
    return fit_and_predict(*data(n), inputs(10), kernel="auto")


@area.case("average=True", (20, 200), 3)
def _(n):
    return fit_and_predict(*data(n), inputs(10), average=True)


@area.case("log_marginal_likelihood and its gradient", (100, 1000), 3)
def _(n):
    ours, sklearn, gpy = fitted(n)
    theta, their_theta, point = ours.theta_, sklearn.kernel_.theta, gpy.optimizer_array.copy()
    return lambda: ours.log_marginal_likelihood(theta, eval_gradient=True), {
        "scikit-learn": lambda: sklearn.log_marginal_likelihood(their_theta, True),
        "GPy": lambda: gpy._objective_grads(point),  # what GPy's optimiser calls
    }
