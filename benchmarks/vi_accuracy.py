"""Accuracy of the default `fit_vi` on 22 models, a funnel, two modes and a large hierarchy.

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
from scipy import stats

import probcost as pc

SEEDS = range(5)


def quiet_fit(target, **options):
    with warnings.catch_warnings(action="ignore", category=pc.AccuracyWarning):
        return pc.fit_vi(target, progress=False, **options)


def judge(folder, name, model, seed):
    """Accurate, flagged, mean error, sd error, by chains, gradients, other evaluations."""
    fit = quiet_fit(model, rng=seed)
    errors = posteriors.errors(folder, name, fit.sample(4000, rng=seed))
    counts = fit.n_gradients, fit.n_values
    return posteriors.is_accurate(*errors), not fit.reliable, *errors, fit.method == "hmc", *counts


def accuracy(folder, names):
    header(
        "model", "accurate", "flagged", "wrong, unflagged", "worst mean error (sd)",
        "worst sd error", "by chains", "gradients", "other evaluations",
    )  # fmt: skip
    good, silent = np.zeros(len(SEEDS)), 0
    for name in names:
        model = posteriors.load_model(folder, name)
        table = np.array([judge(folder, name, model, seed) for seed in SEEDS])
        accurate, flagged = table[:, :2].T.astype(bool)
        good += accurate & ~flagged
        silent += (wrong := np.sum(~accurate & ~flagged))
        (mean_error, std_error), counts = table[:, 2:4].max(0), np.median(table[:, 5:], 0)
        cells = f"{mean_error:.3f}", f"{std_error:.1%}", int(table[:, 4].sum())
        cells += tuple(f"{n:,.0f}" for n in counts)
        row(name, accurate.sum(), flagged.sum(), wrong, *cells)
    median, fits = np.median(good), len(names) * len(SEEDS)
    claim = f"{median:g} of {len(names)} are accurate and unflagged on the median seed"
    verdict(f"{claim} (all but 2 wanted)", median >= len(names) - 2)
    verdict(f"{silent} of {fits} fits are wrong and unflagged (at most 1 wanted)", silent <= 1)


def errors(x, mean, std):
    return np.max(np.abs(x.mean(0) - mean) / std), np.max(np.abs(x.std(0) / std - 1))


def funnel(x):
    """Neal's, in its centred form, with its gradient. The first coordinate is N(0, 3^2)."""
    v, rest = x[:, 0], x[:, 1:]
    pull = rest * np.exp(-x[:, :1])
    energy, half = (rest * pull).sum(1) / 2, rest.shape[1] / 2
    return -(v**2) / 18 - half * v - energy, np.column_stack([energy - v / 9 - half, -pull])


def two_modes(x):
    return np.logaddexp(*(stats.norm.logpdf(x, centre).sum(1) for centre in (-5, 5)))


def hard_shapes():
    header("target", "accurate", "flagged", "wrong, unflagged")
    silent = 0
    for name, target, std in [
        ("funnel, 2 dimensions", pc.LogDensity(funnel, True, 2), 3),
        ("funnel, 10 dimensions", pc.LogDensity(funnel, True, 10), 3),
        ("two modes", pc.LogDensity(two_modes, dim=2), np.sqrt(26)),
    ]:
        fits = [quiet_fit(target, rng=seed) for seed in SEEDS]
        found = [errors(fit.sample(4000)["x"][:, 0], 0, std) for fit in fits]
        accurate = np.array([posteriors.is_accurate(*pair) for pair in found])
        flagged = np.array([not fit.reliable for fit in fits])
        silent += (wrong := np.sum(~accurate & ~flagged))
        row(name, accurate.sum(), flagged.sum(), wrong)
    verdict(f"{silent} of these fits are wrong and unflagged (none wanted)", not silent)


def fit_hierarchy():
    fit = quiet_fit(posteriors.hierarchy(4996))
    draws = fit.sample(4000)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    x = np.column_stack([draws[name] for name in ("mu", "tau", "b", "sigma", "a")])
    found = errors(x, *posteriors.hierarchy_moments(4996))
    return fit.reliable, fit.n_gradients, found, peak * (1 if sys.platform == "darwin" else 1024)


def large_model():
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as fresh:
        reliable, gradients, found, peak = fresh.submit(fit_hierarchy).result()
    verdict(
        f"a 5,000-parameter hierarchy is {'unflagged' if reliable else 'flagged'} after "
        f"{gradients:,} gradients, with worst errors of {found[0]:.3f} sd and {found[1]:.1%}",
        reliable and posteriors.is_accurate(*found),
    )
    verdict(f"it peaks at {peak / 1e9:.2f} GB (under 2 wanted)", peak < 2e9)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    folder, *names = sys.argv[1:]
    if not names:
        large_model()  # first, since a child's peak memory starts at its parent's
        hard_shapes()
    accuracy(folder, names or [*posteriors.everyday_references(folder), *posteriors.MODELS])
