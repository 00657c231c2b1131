"""More rows must not make the default worse, nor other likelihoods slow.

Usage: python benchmarks/gp_rows.py grid [MOST_ROWS [problems]]
       python benchmarks/gp_rows.py exact [problems]
       python benchmarks/gp_rows.py steps
       python benchmarks/gp_rows.py gpboost CACHE_FOLDER [classes | counts]

A problem is named by the start of its name. GPBoost runs once, and its results are kept.
"""

import json
import sys
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
from _large import PROBLEMS, classes, counts
from _measure import duration, header, row, verdict
from scipy import special, stats

import probcost as pc

SIZES = (1000, 2000, 6000, 20_000, 100_000)
THRESHOLDS = (1500, 2000, 5000, 6000, 20_000)
NEW_ROWS, NOISE = 2000, 1.05  # the factor by which an error may rise by chance


def chosen(starts):
    return {name: p for name, p in PROBLEMS.items() if not starts or name.startswith(starts)}


def clocked(function):
    """The seconds on the wall and in the processors, and the result."""
    wall, processor = time.perf_counter(), time.process_time()
    result = function()
    return time.perf_counter() - wall, time.process_time() - processor, result


def accuracy(problem, rows, solver="auto"):
    """The error from the true function, and the share of it that 95% intervals cover."""
    (X, _, y), (new, f, _) = problem.draw(rows, 0), problem.draw(NEW_ROWS, 1)
    gp = pc.GPRegressor(solver=solver).fit(X, y)
    error = pc.costs.mse(f, gp.predict(new, latent=True)) ** 0.5
    return error, pc.costs.coverage(f, *gp.predict_interval(new, latent=True))


def grid(most=SIZES[-1], *starts):
    sizes, falls, coverages = [size for size in SIZES if size <= int(most)], [], []
    header("error (coverage)", *(f"{size:,} rows" for size in sizes))
    for name, problem in chosen(starts).items():
        results = [accuracy(problem, size) for size in sizes]
        row(name, *(f"{error:.4f} ({coverage:.0%})" for error, coverage in results))
        falls += [more[0] < NOISE * fewer[0] for fewer, more in pairwise(results)]
        coverages += [coverage for _, coverage in results]
    inside = sum(0.92 <= coverage <= 0.98 for coverage in coverages)
    verdict("the error never rises with the rows", all(falls))
    verdict(f"coverage within 92-98%: {inside} of {len(coverages)}", inside == len(coverages))


def exact(*starts):
    header("6,000 rows", "default", "exact", "ratio")
    ratios = []
    for name, problem in chosen(starts).items():
        ours, theirs = (accuracy(problem, 6000, solver)[0] for solver in ("auto", "exact"))
        ratios.append(ours / theirs)
        row(name, f"{ours:.4f}", f"{theirs:.4f}", f"{ratios[-1]:.2f}")
    verdict("within 1.15x of the exact solver's error", max(ratios) <= 1.15)


def steps():
    """Processor time on either side of each number of rows at which the method changes."""

    def seconds(estimator, draw, rows):
        X, _, y = draw(rows, 0)
        return clocked(lambda: estimator(n_jobs=1).fit(X, y))[1]

    cases = [
        ("regression", pc.GPRegressor, PROBLEMS["5 smooth, noisy"].draw, n) for n in THRESHOLDS
    ]
    cases.append(("classes", pc.GPClassifier, classes, 1500))
    seconds(*cases[0][1:3], 2100)  # which loads the compiled loops
    header("fit", "rows", "at", "just above", "step")
    ratios = []
    for name, estimator, draw, rows in cases:
        below, above = (seconds(estimator, draw, n) for n in (rows, rows + 10))
        ratios.append(max(below / above, above / below))
        row(name, f"{rows:,}", duration(below), duration(above), f"{ratios[-1]:.1f}x")
    verdict("no step above 2x", max(ratios) <= 2)


def our_loss(X, y, new, truth):
    if "label0" in X:
        return (
            -pc.GPRegressor(likelihood="poisson")
            .fit(X, y)
            .log_predictive_density(new, truth)
            .mean()
        )
    return pc.costs.log_loss(truth, pc.GPClassifier().fit(X, y).predict_proba(new))


def gpboost_loss(X, y, new, truth):
    has_ids = "label0" in X
    mean, variance = (boosted_counts if has_ids else vecchia_classes)(X, y.astype(float), new)
    nodes, weights = special.roots_hermitenorm(40)
    f = mean + np.sqrt(variance) * nodes[:, None]
    chances = stats.poisson.pmf(truth, np.exp(f)) if has_ids else special.expit((2 * truth - 1) * f)
    return -np.log(weights @ chances / weights.sum()).mean()


def vecchia_classes(X, y, new):
    """Vecchia-Laplace with its default 20 neighbours and iterative methods, and an intercept."""
    import gpboost

    options = {"cov_function": "matern_ard", "cov_fct_shape": 2.5, "gp_approx": "vecchia"}
    model = gpboost.GPModel(gp_coords=X.to_numpy(), likelihood="bernoulli_logit", **options)
    model.fit(y=y, X=np.ones((len(y), 1)))
    rows = {"gp_coords_pred": new.to_numpy(), "X_pred": np.ones((len(new), 1))}
    latent = model.predict(**rows, predict_var=True, predict_response=False)
    return latent["mu"], latent["var"]


def boosted_counts(X, y, new):
    """Trees on the numbers and a random effect for the ids, with early stopping and a refit.

    A Vecchia process beside the ids would not finish: each evaluation takes 6 s on 4,000 rows.
    """
    import gpboost

    ids, numbers = X["label0"].to_numpy(str), X.filter(like="x").to_numpy()
    settings = {"learning_rate": 0.1, "num_leaves": 31, "verbose": -1}

    def trained(rows, rounds, held=None):
        model = gpboost.GPModel(group_data=ids[rows], likelihood="poisson")
        data, stopping = gpboost.Dataset(numbers[rows], y[rows]), {}
        if held:
            model.set_prediction_data(group_data_pred=ids[held])
            check = gpboost.Dataset(numbers[held], y[held], reference=data)
            stopping = {"valid_sets": check, "early_stopping_rounds": 20, "verbose_eval": False}
        return gpboost.train(settings, data, rounds, gp_model=model, **stopping)

    cut = len(y) * 4 // 5
    booster = trained(slice(None), trained(slice(cut), 1000, slice(cut, None)).best_iteration)
    rows = {"data": new.filter(like="x").to_numpy(), "group_data_pred": new["label0"].to_numpy(str)}
    latent = booster.predict(**rows, predict_var=True, pred_latent=True)
    return latent["fixed_effect"] + latent["random_effect_mean"], latent["random_effect_cov"]


def gpboost(folder, *names):
    cases = {"classes": (classes, 20_000), "counts": (counts, 50_000)}
    header("data", "time", "processor", "log loss", "GPBoost", "processor", "log loss", "speed-up")
    checks = []
    for name in names or cases:
        draw, rows = cases[name]
        data, kept = (
            (*draw(rows, 0)[::2], *draw(5000, 1)[::2]),
            Path(folder, f"gpboost_{name}.json"),
        )
        if not kept.exists():
            kept.write_text(json.dumps(clocked(lambda data=data: gpboost_loss(*data))))
        theirs, ours = json.loads(kept.read_text()), clocked(lambda data=data: our_loss(*data))
        cells = [(duration(a), duration(b), f"{loss:.4f}") for a, b, loss in (ours, theirs)]
        row(name, *cells[0], *cells[1], f"{theirs[0] / ours[0]:.1f}x")
        checks.append([theirs[0] >= 5 * ours[0], ours[2] <= theirs[2]])
    verdict("at least 5x faster than GPBoost", all(check[0] for check in checks))
    verdict("a log loss no worse", all(check[1] for check in checks))


if __name__ == "__main__":
    {job.__name__: job for job in (grid, exact, steps, gpboost)}[sys.argv[1]](*sys.argv[2:])
