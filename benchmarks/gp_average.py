"""Averaging over hyperparameters beside the plug-in, and the hyperposterior beside NUTS.

Usage: python benchmarks/gp_average.py coverage [FUNCTIONS] | wide | nuts DATA_FOLDER | latent
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from _measure import duration, header, row, timed, verdict

import probcost as pc
from probcost.kernels import RBF, Matern

NEW_ROWS = 50


def drawn_problem(kind, rng):
    """A function from a GP prior in arbitrary units: its inputs, values and observations."""
    rows, columns = rng.integers(10, 21), rng.integers(1, 4)
    X = rng.uniform(size=(rows + NEW_ROWS, columns))
    lengths = columns**0.5 * np.exp(rng.uniform(np.log(0.08), np.log(1.0), columns))
    covariance = kind(lengthscale=lengths, variance=1.0)(X) + 1e-10 * np.eye(len(X))
    f = np.linalg.cholesky(covariance) @ rng.normal(size=len(X))
    y = f + np.exp(rng.uniform(np.log(0.02), np.log(0.7))) * rng.normal(size=len(X))
    scale, level = 10 ** rng.uniform(-3, 3), rng.normal(0, 10)
    return X * 10 ** rng.uniform(-3, 3, columns), scale * (f + level), scale * (y + level)


def wide_problem(active, rng):
    """30 rows of 100 columns, of which only some matter."""
    X = rng.normal(size=(30 + NEW_ROWS, 100))
    f = np.sin(X[:, :active].sum(axis=1) / active**0.5)
    return X, f, f + rng.normal(0, 0.1, len(X))


def scores(problem, average):
    """The share of new observations and of new values that are covered, and the seconds taken."""
    X, f, y = problem
    old, new = slice(-NEW_ROWS), slice(-NEW_ROWS, None)
    fitting, gp = timed(
        lambda: pc.GPRegressor(pc.kernels.Matern(), average=average).fit(X[old], y[old])
    )
    predicting, observed = timed(lambda: gp.predict_interval(X[new]))
    latent = gp.predict_interval(X[new], latent=True)
    pairs = (observed, y[new]), (latent, f[new])
    covered = [np.mean((low <= truth) & (truth <= high)) for (low, high), truth in pairs]
    error = np.sqrt(np.mean((gp.predict(X[new]) - f[new]) ** 2)) / f.std()
    return *covered, error, fitting, predicting, not gp.converged_


def compare(groups):
    """Print a table, and return the averaged fits' coverages."""
    header("truth", "average", "y covered", "f covered", "RMSE / sd", "fit", "intervals", "warned")
    coverages = []
    for name, problems in groups.items():
        for average in (False, "auto", True):
            with warnings.catch_warnings(action="ignore", category=pc.AccuracyWarning):
                results = np.array([scores(problem, average) for problem in problems])
            y, f, error = results[:, :3].mean(axis=0)
            times = map(duration, np.median(results[:, 3:5], axis=0))
            warned = f"{results[:, 5].sum():.0f} of {len(problems)}"
            row(name, average, f"{y:.1%}", f"{f:.1%}", f"{error:.3f}", *times, warned)
            coverages += [y, f] if average else []
    return coverages


def coverage(functions=300):
    rng = np.random.default_rng(0)
    groups = {
        kind.__name__: [drawn_problem(kind, rng) for _ in range(int(functions))]
        for kind in (Matern, RBF)
    }
    met = all(0.92 <= share <= 0.98 for share in compare(groups))
    verdict("95% intervals with averaging cover 92-98%", met)


def wide(functions=10):
    rng = np.random.default_rng(0)
    compare(
        {
            f"{active} of 100 columns": [wide_problem(active, rng) for _ in range(int(functions))]
            for active in (1, 3, 100)
        }
    )


def nuts(folder):
    import arviz as az

    header("data", "variable", "NUTS mean", "its error / sd", "gap / sd", "in logs", "sd ratio")
    worst = 0.0
    for name in ("snelson", "mcycle"):
        x, y = np.loadtxt(Path(folder) / f"{name}.csv", delimiter=",", skiprows=1).T
        gp = pc.GPRegressor(pc.kernels.Matern()).fit(x, y)
        ours = gp.hyperposterior().sample(20_000)
        trace = sampled(gp, 2000)
        for variable, draws in ours.items():
            theirs = trace.posterior[variable].values
            gaps = [gap(draws, theirs), gap(np.log(draws), np.log(theirs))]
            error = float(az.ess(trace, var_names=[variable], method="mean")[variable]) ** -0.5
            figures = error, *gaps, np.log(draws).std() / np.log(theirs).std()
            row(name, variable, f"{theirs.mean():.4g}", *(f"{x:.3f}" for x in figures))
            worst = max(worst, *map(abs, gaps))
    verdict("the hyperposterior's means are within 0.15 sd of NUTS", worst < 0.15)


def latent():
    """At fixed hyperparameters, the posterior of the function beside NUTS."""
    rng, x = np.random.default_rng(2), np.linspace(0, 6, 24)
    f, kernel = 1.5 * np.sin(x), Matern(lengthscale=pc.Fixed(1.5), variance=pc.Fixed(2.0))
    counts = pc.GPRegressor(kernel, pc.Fixed(0), 0.5, "poisson")
    robust = pc.GPRegressor(kernel, pc.Fixed(0.09), 0.5, "student_t")
    three = np.argmax(np.outer(f, [-1, 0, 1]) + rng.gumbel(size=(24, 3)), axis=1)
    fits = {
        "Poisson": counts.fit(x, rng.poisson(np.exp(1 + f))),
        "Student-t": robust.fit(x, f + 0.3 * rng.standard_t(4, 24)),
        "Bernoulli": pc.GPClassifier(kernel, mean=0.0).fit(x, f > rng.logistic(size=24)),
        "softmax": pc.GPClassifier(kernel, mean=0.0).fit(x, three),
    }
    header("likelihood", "largest gap in means / sd", "sd / sd of NUTS")
    for name, gp in fits.items():
        if isinstance(gp, pc.GPClassifier):
            mean, std = gp.predict_latent(x)
        else:
            mean, std = gp.predict(x, return_std=True, latent=True)
        draws = sampled(gp, 4000).posterior["f"].values
        centre, spread = draws.mean(axis=(0, 1)), draws.std(axis=(0, 1))
        ratios = f"{(std / spread).min():.2f} to {(std / spread).max():.2f}"
        row(name, f"{np.abs((mean - centre) / spread).max():.3f}", ratios)


def sampled(gp, draws):
    import pymc as pm

    with gp.to_pymc():
        return pm.sample(
            draws, tune=500, chains=2, cores=1, random_seed=0, target_accept=0.9, progressbar=False
        )


def gap(ours, theirs):
    return (ours.mean() - theirs.mean()) / theirs.std()


if __name__ == "__main__":
    parts = {"coverage": coverage, "wide": wide, "nuts": nuts, "latent": latent}
    parts[sys.argv[1]](*sys.argv[2:])
