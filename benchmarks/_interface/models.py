"""Synthetic data on a unit scale, which peers need, and models that several cases share."""

from functools import cache

import gp_peers
import numpy as np
from scipy.special import expit

import probcost as pc
from probcost.kernels import Matern

from .case import frame, seeded

COLUMNS, NOISE = 4, 0.1  # with unit length scales and variance, these are the peers' own starts


def inputs(n, columns=COLUMNS, seed=1):
    return seeded(seed).uniform(-2, 2, (n, columns))


def signal(X):
    """It depends on at most three columns."""
    a, b, c = X[:, np.arange(3) % X.shape[1]].T
    return np.sin(2 * a) + 0.4 * a * np.cos(b) + 0.5 * np.tanh(2 * c)


def data(n, columns=COLUMNS, kind="gaussian"):
    X, rng = inputs(n, columns, seed=0), seeded(2)
    f = signal(X)
    observe = {
        "gaussian": lambda: f + rng.normal(0, NOISE**0.5, n),
        "student_t": lambda: f + 0.2 * rng.standard_t(2, n),
        "poisson": lambda: rng.poisson(np.exp(1 + f)),
        "two classes": lambda: (rng.random(n) < expit(3 * f)).astype(int),
        "three classes": lambda: np.digitize(f + rng.normal(0, 0.4, n), [-0.5, 0.5]),
    }
    return X, observe[kind]()


def series(n):
    """A trend and a season of 12 steps, at uneven times."""
    t, rng = np.sort(seeded(3).uniform(0, n, n)), seeded(4)
    return t[:, None], np.sin(np.pi * t / 6) + np.sin(t / 47) + rng.normal(0, NOISE**0.5, n)


def mixed_table(n):
    """Numbers, dates, labels and booleans."""
    X, y = data(n)
    table = frame(X[:, :1])
    table["day"] = np.datetime64("2020-01-01") + (300 * X[:, 1]).astype("timedelta64[D]")
    table["site"] = np.array(["north", "east", "south", "west"])[(X[:, 2] + 2).astype(int)]
    table["open"] = X[:, 3] > 0
    return table, frame(y)


def kernel(columns=COLUMNS):
    return Matern(lengthscale=np.ones(columns), variance=1.0)


def plain(estimator=pc.GPRegressor, **options):
    """The model that the peers fit too."""
    return estimator(**{"kernel": Matern(), "average": False} | options)


def untuned(columns=COLUMNS, **options):
    return pc.GPRegressor(kernel(columns), noise=NOISE, optimize=False, **options)


def untuned_scikit_learn():
    return gp_peers.scikit_learn_model(COLUMNS, optimizer=None)


def afresh(table):
    """A new array. Given the same one again, GPy answers from its cache of kernel matrices."""
    return np.array(table)


def untuned_gpy(X, y):
    model = gp_peers.gpy_model(X, y)
    model.likelihood.variance = NOISE
    return model


@cache
def fitted(n, form=np.asarray):
    """Our exact GP, scikit-learn's and GPy's, with the same hyperparameters."""
    X, y = data(n)
    ours, theirs = untuned(solver="exact"), untuned_scikit_learn()
    return ours.fit(form(X), form(y)), theirs.fit(form(X), form(y)), untuned_gpy(X, y)


@cache
def tuned(n, columns=1, kind="gaussian", form=np.asarray, **options):
    is_classes = kind.endswith("classes")
    gp = plain(pc.GPClassifier, **options) if is_classes else plain(likelihood=kind, **options)
    return gp.fit(*map(form, data(n, columns, kind)))
