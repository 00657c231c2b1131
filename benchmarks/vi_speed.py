"""Speed of `fit_vi` beside `pm.fit`, both with their defaults.

Usage: python benchmarks/vi_speed.py DATA_FOLDER [MODEL ...]

Each model and method gets a new process with empty compilation caches. Its first whole call is
"cold"; a second, on a rebuilt model, is "warm". Imports are not timed. "Optimisation" leaves out
all graph building and compilation: for `fit_vi` it is the search, with its look for other modes,
and for `pm.fit` the 10,000 steps. Both ELBOs are estimated by `pc.elbo`.
"""

import logging
import os
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import posteriors
import pymc as pm
from _measure import best_time, duration, geometric_mean, header, row, timed, verdict

import probcost as pc
from probcost.vi.dispatch import as_target
from probcost.vi.evaluator import Evaluator
from probcost.vi.fit import optimize

ELBO_DRAWS = 16384


def run_probcost(load):
    cold, warm, fit = cold_and_warm(load, lambda model: pc.fit_vi(model, progress=False))
    target = as_target(load())

    def search():
        with np.errstate(all="ignore"):
            optimize(Evaluator(target), "fullrank", 0, np.random.default_rng(0))

    times = {"cold": cold, "warm": warm, "optimisation": best_time(search, 0, repeats=2)}
    return times | {"elbo": pc.elbo(target, fit.q, ELBO_DRAWS)}


def run_advi(load):
    stamps = {}

    def fit(model):
        stamps.clear()

        def stamp(*_):
            stamps["last"] = time.perf_counter()
            stamps.setdefault("first", stamps["last"])

        return pm.fit(model=model, random_seed=0, progressbar=False, callbacks=[stamp])

    cold, warm, approximation = cold_and_warm(load, fit)
    model = load()
    slices = [approximation.ordering[variable.name][1] for variable in model.value_vars]
    mean, rho = (approximation.groups[0].params_dict[key].get_value() for key in ("mu", "rho"))
    order = np.r_[tuple(slices)]
    q, target = pc.Gaussian(mean[order], np.logaddexp(0, rho[order]) ** 2), as_target(model)
    times = {"cold": cold, "warm": warm, "optimisation": stamps["last"] - stamps["first"]}
    return times | {"elbo": pc.elbo(target, q, ELBO_DRAWS)}


def cold_and_warm(load, call):
    first, second = load(), load()
    cold, _ = timed(lambda: call(first))
    warm, result = timed(lambda: call(second))
    return cold, warm, result


def measure(run, folder, name):
    logging.getLogger("pymc").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        return run(lambda: posteriors.load_model(folder, name))


def in_fresh_process(run, folder, name):
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(PYTENSOR_FLAGS=f"base_compiledir={cache}", NUMBA_CACHE_DIR=cache)
        with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as fresh:
            return fresh.submit(measure, run, folder, name).result()


def compare(folder, names):
    stages = {"optimisation": 10, "cold": 2, "warm": 2}
    header("model", *(f"{stage}: ours / pm.fit" for stage in stages), "ELBO: ours / pm.fit")
    ours, theirs = {}, {}
    for name in names:
        a = ours[name] = in_fresh_process(run_probcost, folder, name)
        b = theirs[name] = in_fresh_process(run_advi, folder, name)
        cells = [f"{duration(a[s])} / {duration(b[s])} ({b[s] / a[s]:.1f}x)" for s in stages]
        row(name, *cells, f"{a['elbo']:.2f} / {b['elbo']:.2f}")
    for stage, wanted in stages.items():
        ratio = geometric_mean([theirs[name][stage] / ours[name][stage] for name in names])
        verdict(f"{stage} is {ratio:.1f}x faster than pm.fit ({wanted}x wanted)", ratio >= wanted)
    pairs = [(ours[name]["elbo"], theirs[name]["elbo"]) for name in names]
    lower = sum(a.value < b.value - 2 * np.hypot(a.stderr, b.stderr) for a, b in pairs)
    verdict(f"the ELBO is lower than pm.fit's on {lower} models (none wanted)", not lower)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    folder, *names = sys.argv[1:]
    compare(folder, names or list(posteriors.MODELS))
