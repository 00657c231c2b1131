"""Small models on every solver and likelihood, and the files that later versions must open.

When the format changes, run ``python -m tests.gp.io.saved.samples`` to add a folder for the new
version. It refuses to replace a folder, since old files are the test.
"""

import datetime
import json
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import probcost as pc
from probcost.gp.io.archive import VERSION
from probcost.kernels import Linear, Matern
from tests.gp.problems import Cauchy

LIKELIHOODS = ("gaussian", "student_t", "poisson", "bernoulli", "softmax")
CASES = [*product(("exact", "inducing", "state_space"), LIKELIHOODS), ("neighbors", "gaussian")]
NEW = np.array([0.05, 0.3, 0.62, 1.2])


def observations(likelihood, rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random(rows)
    f = np.sin(7 * x) + x
    if likelihood == "poisson":
        return x, rng.poisson(np.exp(1 + f + rng.normal(0, 0.4, rows)))
    if likelihood in ("bernoulli", "softmax"):
        edges = [0.5] if likelihood == "bernoulli" else [0.2, 0.9]
        return x, np.array(["a", "b", "c"])[np.digitize(rng.normal(f, 0.4), edges)]
    return x, rng.normal(f, 0.1)


def fitted(solver, likelihood, rows, **options):
    options["solver"] = pc.solvers.Neighbors(5) if solver == "neighbors" else solver
    if likelihood in ("bernoulli", "softmax"):
        return pc.GPClassifier(**options).fit(*observations(likelihood, rows))
    gp = pc.GPRegressor(likelihood=likelihood, **options)
    return gp.fit(*observations(likelihood, rows))


def answers(gp):
    if isinstance(gp, pc.GPClassifier):
        return [gp.theta_, *gp.predict_latent(NEW)]
    return [gp.theta_, *gp.predict(NEW, return_std=True), *gp.predict(NEW, True, latent=True)]


def frame(x):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.round(1000 * x), "D")
    return pd.DataFrame({"day": days, "late": x > 0.5, "band": pd.cut(x, [0, 0.25, 2])})


def baseline(X):
    return X[:, 1] / 2


def fitted_to_a_table():
    """Dates, labels, repeats, two outputs, a generator, and code that a file cannot hold."""
    x, y = (np.append(part, part[:2]) for part in observations("gaussian", 16))
    kernel = Cauchy(lengthscale=pc.Fixed(datetime.timedelta(300)), columns=("day",))
    gp = pc.GPRegressor(kernel + Matern(), mean=baseline, random_state=np.random.default_rng(0))
    return gp.fit(frame(x), pd.DataFrame({"up": y, "down": 1 - y**2}))


def mixed(rows, seed):
    """A skewed column, gaps, labels, and hours on a local clock; and a positive y."""
    rng = np.random.default_rng(seed)
    hours = pd.date_range("2024-03-29", periods=rows, freq="3h", tz="Europe/Paris")
    X = pd.DataFrame({"size": rng.lognormal(0, 1, rows), "age": rng.random(rows), "at": hours})
    X["shop"] = np.resize(["a", "b", "c"], rows)
    y = rng.lognormal(np.log1p(X["size"]) + (X.shop == "a"), 0.1 + X.age / 3)
    X.loc[::7, "age"] = np.nan
    return X, y


def of_version_2():
    """For each model that needs what version 2 added: how to fit it, and new rows."""
    (X, y), new = mixed(45, 0), mixed(4, 1)[0]
    columns, x = ["size", "age", "shop"], np.linspace(0, 1, 45)
    sparse = np.column_stack([np.sin(9 * x), np.where(X.index % 4, np.nan, 5 - np.sin(9 * x))])
    sparse += np.random.default_rng(0).normal(0, 0.05, sparse.shape)

    def fit(*data, trials=None, **settings):
        return lambda: pc.GPRegressor(**settings).fit(*data, trials=trials)

    return {
        "automatic": (fit(X[columns], y), new[columns]),
        "full_scale": (fit(X[columns], y, solver=pc.solvers.FullScale(8, 15)), new[columns]),
        "panel": (fit(X[["at", "shop"]], y), new[["at", "shop"]]),
        "correlated": (fit(x, sparse), NEW),
        "binomial": (fit(x, np.rint(8 * x), trials=9, likelihood="binomial"), NEW),
        "narrow-tails": (fit(x, np.abs(x - 0.4) ** 1.5), NEW),
    }


def write_samples(folder):
    folder.mkdir()
    season = pc.kernels.Periodic(period=pc.Fixed(0.9), lengthscale=pc.Fixed(2.0))
    options = {
        ("exact", "gaussian"): {"kernel": Matern(nu=1.5) + Linear()},
        ("exact", "student_t"): {"mean": 0.5},
        ("inducing", "gaussian"): {"mean": "linear", "average": True},
        ("state_space", "gaussian"): {"kernel": Linear() + season * Matern(nu=0.5)},
    }
    expected = {}
    for solver, likelihood in CASES:
        gp = fitted(solver, likelihood, rows=24, **options.get((solver, likelihood), {}))
        if likelihood == "gaussian":
            gp.update(*observations(likelihood, 3, seed=1))
        gp.save(folder / f"{solver}-{likelihood}.gp")
        expected[f"{solver}-{likelihood}"] = [answer.tolist() for answer in answers(gp)]
    (gp := fitted_to_a_table()).save(folder / "table.gp")
    expected["table"] = np.array(gp.predict(frame(NEW), return_std=True)).tolist()
    for name, (fit, new) in of_version_2().items():
        (gp := fit()).save(folder / f"{name}.gp")
        expected[name] = gp.predict_quantiles(new, [0.05, 0.5, 0.95]).tolist()
    lines = (f"{json.dumps(name)}: {json.dumps(values)}" for name, values in expected.items())
    (folder / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    write_samples(Path(__file__).parent / f"v{VERSION}")
