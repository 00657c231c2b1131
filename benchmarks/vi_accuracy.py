"""Accuracy of the default `fit_vi` on twelve reference posteriors, and its memory on a large model.

Usage: python benchmarks/vi_accuracy.py DATA_FOLDER [MODEL ...]
"""

import resource
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import posteriors
from _measure import header, row, verdict

import probcost as pc

SEEDS = range(10)


def judge(folder, name, model, seed):
    """Accurate, flagged, mean error, sd error, Pareto k, gradients, other evaluations."""
    with warnings.catch_warnings(action="ignore", category=pc.AccuracyWarning):
        fit = pc.fit_vi(model, rng=seed, progress=False)
    errors = posteriors.errors(folder, name, fit.sample(4000, rng=seed))
    counts = fit.n_gradients, fit.n_values
    return posteriors.is_accurate(*errors), not fit.reliable, *errors, fit.pareto_k, *counts


def accuracy(folder, names):
    header(
        "model", "accurate", "flagged", "wrong, unflagged", "worst mean error (sd)",
        "worst sd error", "median k", "gradients", "other evaluations",
    )  # fmt: skip
    good, silent = np.zeros(len(SEEDS)), 0
    for name in names:
        model = posteriors.load_model(folder, name)
        table = np.array([judge(folder, name, model, seed) for seed in SEEDS])
        accurate, flagged = table[:, :2].T.astype(bool)
        good += accurate & ~flagged
        silent += (wrong := np.sum(~accurate & ~flagged))
        (mean_error, std_error), (k, *counts) = table[:, 2:4].max(0), np.median(table[:, 4:], 0)
        cells = f"{mean_error:.3f}", f"{std_error:.1%}", f"{k:.2f}", *(f"{n:,.0f}" for n in counts)
        row(name, accurate.sum(), flagged.sum(), wrong, *cells)
    median, fits = np.median(good), len(names) * len(SEEDS)
    claim = f"{median:g} of {len(names)} are accurate and unflagged on the median seed"
    verdict(f"{claim} (all but 2 wanted)", median >= len(names) - 2)
    verdict(f"{silent} of {fits} fits are wrong and unflagged (at most 2 wanted)", silent <= 2)


def fit_hierarchy():
    with warnings.catch_warnings(action="ignore", category=pc.AccuracyWarning):
        fit = pc.fit_vi(posteriors.hierarchy(4996), progress=False)
    fit.sample(1000)
    unit = 1 if sys.platform == "darwin" else 1024
    return repr(fit), fit.n_gradients, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def memory():
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as fresh:
        fit, gradients, peak = fresh.submit(fit_hierarchy).result()
    print(f"\n{fit}, after {gradients:,} gradients")
    verdict(
        f"a 5,000-parameter hierarchy peaks at {peak / 1e9:.2f} GB (under 2 wanted)", peak < 2e9
    )


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    folder, *names = sys.argv[1:]
    accuracy(folder, names or list(posteriors.MODELS))
    if not names:
        memory()
