"""The solvers for large data. Their peers get the same number of neighbours or inducing points."""

import copy
from functools import cache, partial

import gpboost
import GPy
import numpy as np
from state_space import tinygp_evidence

import probcost as pc

from .case import Area, frame, seeded
from .models import NOISE, afresh, data, inputs, plain, untuned, untuned_scikit_learn

area = Area("Solvers")

POINTS, NEIGHBORS = 50, 30
SOLVERS = {  # each one's setting, columns, and largest number of rows to tune and to condition on
    "state_space": (pc.solvers.StateSpace(), 1, 100_000, 200_000),
    "inducing": (pc.solvers.Inducing(POINTS), 2, 10_000, 50_000),
    "neighbors": (pc.solvers.Neighbors(NEIGHBORS), 2, 3000, 20_000),
    "full_scale": (pc.solvers.FullScale(POINTS), 2, 3000, 20_000),
}
GPBOOST = {
    "inducing": {"gp_approx": "fitc", "num_ind_points": POINTS},
    "neighbors": {"gp_approx": "vecchia", "num_neighbors": NEIGHBORS},
    "full_scale": {"gp_approx": "vif", "num_ind_points": POINTS, "num_neighbors": NEIGHBORS},
}


def spread_out(name, n):
    """Rows over a wider range as they grow in number, if the solver is one for fine detail."""
    columns = SOLVERS[name][1]
    if name == "inducing":
        return data(n, columns)
    X = inputs(n, columns, seed=0) * (n / 100) ** (1 / columns)
    return X, np.sin(X).sum(axis=1) + seeded().normal(0, NOISE**0.5, n)


@cache
def conditioned(name, n):
    solver, columns, *_ = SOLVERS[name]
    return untuned(columns, solver=solver).fit(*spread_out(name, n))


def new_rows(name, n, count):
    X = spread_out(name, n)[0]
    return inputs(count, X.shape[1]) * X.max() / 2


def gpboost_model(name, X):
    options = {"cov_function": "matern_ard", "cov_fct_shape": 2.5, **GPBOOST[name]}
    return gpboost.GPModel(gp_coords=X, **options)


@cache
def gpy_sparse(n):
    X, y = spread_out("inducing", n)
    kernel = GPy.kern.Matern52(2, ARD=True)
    return GPy.models.SparseGPRegression(X, y[:, None], kernel, Z=X[:POINTS].copy())


def fit(n, name):
    X, y = spread_out(name, n)
    peers = {"GPBoost": lambda: gpboost_model(name, X).fit(y=y)} if name in GPBOOST else {}
    return lambda: plain(solver=SOLVERS[name][0]).fit(X, y), peers


def evidence(n, name):
    gp, peers = conditioned(name, n), {}
    if name == "state_space":
        X, y = spread_out(name, n)
        order = X[:, 0].argsort()
        peers["tinygp"] = partial(tinygp_evidence(2.5, X[order, 0], y[order]), gp.theta_)
        peers["tinygp"]()  # compiles
    elif name == "inducing":
        gpy = gpy_sparse(n)
        peers["GPy"] = partial(gpy._objective_grads, gpy.optimizer_array.copy())
    return partial(gp.log_marginal_likelihood, gp.theta_, eval_gradient=True), peers


def predict(n, name, count):
    new, peers = new_rows(name, n, count), {}
    if name == "inducing":
        peers["GPy"] = lambda: gpy_sparse(n).predict(afresh(new))
    elif name == "neighbors":
        X, y = spread_out(name, n)
        options = {"y": y, "cov_pars": np.array([NOISE, 1, 1, 1]), "predict_var": True}
        peers["GPBoost"] = partial(gpboost_model(name, X).predict, gp_coords_pred=new, **options)
    return partial(conditioned(name, n).predict, new, return_std=True), peers


def condition_and_loo(n, name):
    gp, (X, y) = conditioned(name, n), spread_out(name, n)
    return lambda: copy.copy(gp).fit(X, y).loo()


def update(n, name):
    gp, new = conditioned(name, n), new_rows(name, n, 1)
    return lambda: copy.copy(gp).update(new, [0.0])


def sample(n, name):
    return partial(conditioned(name, 2000).sample_y, new_rows(name, 2000, n), 10)


def gradient(n, name):
    return partial(conditioned(name, 2000).predict_gradient, new_rows(name, 2000, n))


for name, (*_, tuned_rows, rows) in SOLVERS.items():
    sizes = rows // 10, rows
    for job, build, its_sizes, power in (
        ("fit n rows", fit, (tuned_rows // 10, tuned_rows), 1),
        ("evidence and gradient", evidence, sizes, 1),
        ("predict one row from n", partial(predict, count=1), sizes, 0),
        ("predict 1,000 rows from n", partial(predict, count=1000), sizes, 0),
        ("condition on n rows, then loo", condition_and_loo, sizes, 1),
        ("update n rows with one more", update, sizes, 1),
        ("sample_y: 10 draws at n rows", sample, (200, 2000), 1),
        ("predict_gradient at n rows", gradient, (200, 2000), 1),
    ):
        area.case(f"{name}: {job}", its_sizes, power)(partial(build, name=name))


@area.case("exact: condition on n rows", (200, 2000), 3)
def _(n):
    X, y = data(n)
    peers = {"scikit-learn": lambda: untuned_scikit_learn().fit(X, y)}
    return lambda: untuned(solver=pc.solvers.Exact()).fit(X, y), peers


@area.case("auto: fit a frame of n rows", (1500, 15_000))
def _(n):
    X, y = map(frame, data(n, 2))
    return lambda: plain().fit(X, y)
