"""Twelve posteriors of posteriordb as PyMC models, and their reference moments.

A data folder holds ``posteriors/NAME.data.json`` and ``posteriors/NAME.reference.json``.
"""

import json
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


def load_model(folder, name):
    data = {
        key: np.array(value) if isinstance(value, list) else value
        for key, value in read(folder, name, "data").items()
    }
    with pm.Model() as model:
        MODELS[name](**data)
    return model


def errors(folder, name, draws):
    """The worst error of a mean, in reference sds, and the worst relative error of an sd."""
    mean_errors, std_errors = [], []
    for label, reference in read(folder, name, "reference")["parameters"].items():
        variable, _, index = label.rstrip("]").partition("[")
        values = draws[variable][:, int(index) - 1] if index else draws[variable]
        mean_errors.append(abs(values.mean() - reference["mean"]) / reference["sd"])
        std_errors.append(abs(values.std(ddof=1) / reference["sd"] - 1))
    return np.max(mean_errors), np.max(std_errors)


def is_accurate(mean_error, std_error):
    return bool(mean_error <= MEAN_TOLERANCE and std_error <= STD_TOLERANCE)


def hierarchy(groups, rows_per_group=4, seed=0):
    """A simulated regression with one intercept a group: `groups` + 4 parameters."""
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(groups), rows_per_group)
    x = rng.normal(size=len(group))
    y = rng.normal(2.0, 1.0, groups)[group] + 0.7 * x + rng.normal(0, 0.5, len(group))
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 10), pm.HalfNormal("tau", 5)
        mean = pm.Normal("a", mu, tau, shape=groups)[group] + pm.Normal("b", 0, 10) * x
        pm.Normal("y", mean, pm.HalfNormal("sigma", 5), observed=y)
    return model
