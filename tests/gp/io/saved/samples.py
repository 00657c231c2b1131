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
    lines = (f"{json.dumps(name)}: {json.dumps(values)}" for name, values in expected.items())
    (folder / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    write_samples(Path(__file__).parent / f"v{VERSION}")
