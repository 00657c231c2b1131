"""One small fitted model of each kind, with new rows for it."""

from functools import cache

import numpy as np
import pandas as pd

import probcost as pc
from probcost.kernels import Matern, Periodic

_SOLVERS = ("inducing", "neighbors", "full_scale", "state_space")


def _table(rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"size": rng.lognormal(3, 1, rows), "kind": rng.choice([*"abc"], rows)})
    X["day"] = np.datetime64("2024-01-01") + rng.integers(300, size=rows).astype("m8[D]")
    y = X["size"] ** 0.5 * np.exp((X.kind == "b") + rng.normal(0, 0.1, rows))
    X.loc[::7, "size"] = np.nan
    return X, y


def _plane(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 3, (rows, 2))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] / 2 + rng.normal(0, 0.2, rows)


@cache
def fitted(name):
    X, y = _plane(300 if name in _SOLVERS else 40, 0)
    new, rng = _plane(8, 1)[0], np.random.default_rng(2)
    match name:
        case "automatic":
            return pc.GPRegressor().fit(*_table(60, 0)), _table(8, 1)[0]
        case "averaged":
            return pc.GPRegressor(Matern(), average=True).fit(X, y), new
        case "linear mean":
            return pc.GPRegressor(Matern(), mean="linear").fit(X, y), 2 * new
        case "poisson":
            return pc.GPRegressor(likelihood=name).fit(X, rng.poisson(np.exp(y + 1))), new
        case "binomial":
            successes = rng.binomial(9, 1 / (1 + np.exp(-y)))
            return pc.GPRegressor(Matern(), likelihood=name).fit(X, successes, trials=9), new
        case "student_t":
            return pc.GPRegressor(Matern(), likelihood=name).fit(X, y), new
        case "state_space":
            kernel = Matern(nu=1.5) + Periodic(period=pc.Fixed(3.0), lengthscale=pc.Fixed(2.0))
            return pc.GPRegressor(kernel, solver=name).fit(X[:, 0], y), new[:, 0]
    return pc.GPRegressor(Matern(), solver=name, average=False).fit(X, y), new


MODELS = [
    *("exact", "automatic", "averaged", "linear mean", "poisson", "binomial", "student_t"),
    *_SOLVERS,
]
