"""Twelve posteriors of posteriordb as PyMC models, ten everyday models, and reference moments.

A data folder holds ``posteriors/NAME.data.json`` and ``posteriors/NAME.reference.json``; and the
everyday models, as functions in ``everyday/models.py``, with ``everyday/references.json``.
"""

import json
import runpy
from pathlib import Path

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

MEAN_TOLERANCE = 0.1  # in reference standard deviations
STD_TOLERANCE = 0.15


def eight_schools(J, y, sigma):
    mu = pm.Normal("mu", 0, 5)
    tau = pm.HalfCauchy("tau", 5)
    theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", shape=J))
    pm.Normal("y", theta, sigma, observed=y)


def flat_regression(columns, y, sigma):
    X = np.column_stack([np.ones(len(y)), *columns])
    pm.Normal("y", X @ pm.Flat("beta", shape=X.shape[1]), sigma, observed=y)


def kidiq(mom_iq, kid_score, **_):
    flat_regression([mom_iq], kid_score, pm.HalfCauchy("sigma", 2.5))


def earnings(height, earn, **_):
    flat_regression([height], np.log(earn), pm.HalfFlat("sigma"))


def mesquite(diam1, diam2, canopy_height, total_height, density, group, weight, **_):
    sizes = np.log([diam1, diam2, canopy_height, total_height, density])
    flat_regression([*sizes, group], np.log(weight), pm.HalfFlat("sigma"))


def nes2000(real_ideo, race_adj, age_discrete, educ1, gender, income, partyid7, **_):
    ages = [age_discrete == level for level in (2, 3, 4)]
    columns = [real_ideo, race_adj, *ages, educ1, gender, income]
    flat_regression(columns, partyid7, pm.HalfFlat("sigma"))


def sblrc(X, y, D, **_):
    beta = pm.Normal("beta", 0, 10, shape=D)
    pm.Normal("y", X @ beta, pm.HalfNormal("sigma", 10), observed=y)


def arK(K, T, y):
    lags = np.column_stack([y[K - k : T - k] for k in range(1, K + 1)])
    mean = pm.Normal("alpha", 0, 10) + lags @ pm.Normal("beta", 0, 10, shape=K)
    pm.Normal("y", mean, pm.HalfCauchy("sigma", 2.5), observed=y[K:])


def garch11(y, sigma1, **_):
    mu = pm.Flat("mu")
    alpha0 = pm.HalfFlat("alpha0")
    # Beta(1, 2) times a uniform share of the rest is flat on the triangle.
    alpha1 = pm.Beta("alpha1", 1, 2)
    beta1 = pm.Deterministic("beta1", (1 - alpha1) * pm.Uniform("share"))
    first = pt.constant(sigma1**2, dtype="float64")
    later = pytensor.scan(
        lambda shock, previous, beta1: shock + beta1 * previous,
        sequences=[alpha0 + alpha1 * (y[:-1] - mu) ** 2],
        outputs_info=[first],
        non_sequences=[beta1],
        return_updates=False,
    )
    pm.Normal("y", mu, pt.sqrt(pt.concatenate([first[None], later])), observed=y)


def gp_covariance(x):
    rho = pm.Gamma("rho", 25, 4)
    alpha = pm.HalfNormal("alpha", 2)
    return alpha**2 * pt.exp(-((x[:, None] - x) ** 2) / (2 * rho**2))


def gp_regr(N, x, y, **_):
    cov = gp_covariance(x) + pm.HalfNormal("sigma", 1) * np.eye(N)
    pm.MvNormal("y", np.zeros(N), cov, observed=y)


def gp_pois_regr(N, x, k, **_):
    factor = pt.linalg.cholesky(gp_covariance(x) + 1e-10 * np.eye(N))
    f = pm.Deterministic("f", factor @ pm.Normal("z", shape=N))
    pm.Poisson("k", pt.exp(f), observed=k)


def low_dim_gauss_mix(y, **_):
    ordered = pm.distributions.transforms.ordered
    mu = pm.Normal("mu", 0, 2, shape=2, transform=ordered, initval=[-1, 1])
    sigma = pm.HalfNormal("sigma", 2, shape=2)
    theta = pm.Beta("theta", 5, 5)
    pm.NormalMixture("y", pt.stack([theta, 1 - theta]), mu, sigma, observed=y)


def diamonds(X, Y, **_):
    centred = X[:, 1:] - X[:, 1:].mean(axis=0)
    b = pm.Normal("b", shape=centred.shape[1])
    intercept = pm.StudentT("Intercept", nu=3, mu=8, sigma=10)
    sigma = pm.HalfStudentT("sigma", nu=3, sigma=10)
    pm.Normal("Y", intercept + centred @ b, sigma, observed=Y)


MODELS = {
    build.__name__: build
    for build in (
        eight_schools,
        kidiq,
        earnings,
        sblrc,
        arK,
        garch11,
        gp_regr,
        gp_pois_regr,
        low_dim_gauss_mix,
        diamonds,
        mesquite,
        nes2000,
    )
}


def read(folder, name, kind):
    return json.loads((Path(folder) / "posteriors" / f"{name}.{kind}.json").read_text())


def everyday_references(folder):
    return json.loads((Path(folder) / "everyday" / "references.json").read_text())


def load_model(folder, name):
    if name not in MODELS:
        return runpy.run_path(str(Path(folder) / "everyday" / "models.py"))[name]()
    data = {
        key: np.array(value) if isinstance(value, list) else value
        for key, value in read(folder, name, "data").items()
    }
    with pm.Model() as model:
        MODELS[name](**data)
    return model


def with_references(folder, name, draws):
    """Each scored quantity's draws, and its reference mean and sd."""
    if name not in MODELS:
        for variable, reference in everyday_references(folder)[name]["variables"].items():
            columns = draws[variable].reshape(len(draws[variable]), -1).T
            yield from zip(columns, reference["mean"], reference["sd"], strict=True)
        return
    for label, reference in read(folder, name, "reference")["parameters"].items():
        variable, _, index = label.rstrip("]").partition("[")
        values = draws[variable][:, int(index) - 1] if index else draws[variable]
        yield values, reference["mean"], reference["sd"]


def errors(folder, name, draws):
    """The worst error of a mean, in reference sds, and the worst relative error of an sd."""
    pairs = [
        (abs(values.mean() - mean) / std, abs(values.std(ddof=1) / std - 1))
        for values, mean, std in with_references(folder, name, draws)
    ]
    return tuple(np.max(pairs, axis=0))


def is_accurate(mean_error, std_error):
    return bool(mean_error <= MEAN_TOLERANCE and std_error <= STD_TOLERANCE)


def hierarchy_data(groups, rows_per_group=4):
    """x and y of a simulated regression with one intercept a group, each (groups, rows)."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(groups, rows_per_group))
    return x, rng.normal(2.0, 1.0, (groups, 1)) + 0.7 * x + rng.normal(0, 0.5, x.shape)


def hierarchy(groups):
    """Its model, of `groups` + 4 parameters."""
    x, y = hierarchy_data(groups)
    group = np.repeat(np.arange(groups), x.shape[1])
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 10), pm.HalfNormal("tau", 5)
        mean = pm.Normal("a", mu, tau, shape=groups)[group] + pm.Normal("b", 0, 10) * x.ravel()
        pm.Normal("y", mean, pm.HalfNormal("sigma", 5), observed=y.ravel())
    return model


def hierarchy_moments(groups, n=20_000):
    """Its means and sds by Gibbs sampling, with the priors, which are all but flat, left out."""
    (x, y), rng = hierarchy_data(groups), np.random.default_rng(0)
    mu, tau, b, sigma, sums = 2.0, 1.0, 0.7, 0.5, np.zeros((2, groups + 4))
    for _ in range(n):
        precision = x.shape[1] / sigma**2 + 1 / tau**2
        a = rng.normal(((y - b * x).sum(1) / sigma**2 + mu / tau**2) / precision, precision**-0.5)
        mu = rng.normal(a.mean(), tau / np.sqrt(groups))
        tau = np.sqrt(np.sum((a - mu) ** 2) / rng.chisquare(groups - 1))
        b = rng.normal(np.vdot(x, y - a[:, None]) / np.vdot(x, x), sigma / np.linalg.norm(x))
        sigma = np.sqrt(np.sum((y - a[:, None] - b * x) ** 2) / rng.chisquare(y.size - 1))
        sums += np.r_[mu, tau, b, sigma, a] ** np.c_[[1, 2]] / n
    return sums[0], np.sqrt(sums[1] - sums[0] ** 2)
