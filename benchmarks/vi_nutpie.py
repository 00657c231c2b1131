"""The whole call of `fit_vi` beside nutpie's, compilation included, both with their defaults.

Usage: python benchmarks/vi_nutpie.py DATA_FOLDER [MODEL ...]

The ten everyday models run by default; "reference" stands for the twelve of posteriordb. Each model
and method gets a new process with empty compilation caches. Its first whole call is "cold"; a
second, on a rebuilt model, is "warm". nutpie samples once, and that time counts in both. Imports
are not timed.
"""

import sys

import nutpie
import posteriors
from _measure import duration, geometric_mean, header, row, timed, verdict
from vi_speed import cold_and_warm, in_fresh_process

import probcost as pc


def run_probcost(load):
    cold, warm, draws = cold_and_warm(load, lambda m: pc.fit_vi(m, progress=False).sample(4000))
    return {"cold": cold, "warm": warm, "draws": draws}


def run_nutpie(load):
    cold, warm, compiled = cold_and_warm(load, nutpie.compile_pymc_model)
    sampling, trace = timed(lambda: nutpie.sample(compiled, seed=0, progress_bar=False))
    chains = {name: array.values for name, array in trace.posterior.data_vars.items()}
    draws = {name: values.reshape(-1, *values.shape[2:]) for name, values in chains.items()}
    return {"cold": cold + sampling, "warm": warm + sampling, "sampling": sampling, "draws": draws}


def compare(folder, names):
    header(
        "model", "cold: ours / nutpie", "warm: ours / nutpie", "nutpie's sampling alone",
        "mean error (sd): ours / nutpie", "sd error: ours / nutpie",
    )  # fmt: skip
    ratios = {"cold": [], "warm": []}
    for name in names:
        a, b = (in_fresh_process(run, folder, name) for run in (run_probcost, run_nutpie))
        for stage, found in ratios.items():
            found.append(b[stage] / a[stage])
        ours, theirs = (posteriors.errors(folder, name, each["draws"]) for each in (a, b))
        row(
            name,
            *(f"{duration(a[s])} / {duration(b[s])} ({ratios[s][-1]:.1f}x)" for s in ratios),
            duration(b["sampling"]),
            f"{ours[0]:.2f} / {theirs[0]:.2f}",
            f"{ours[1]:.0%} / {theirs[1]:.0%}",
        )
    for stage, found in ratios.items():
        mean, slower = geometric_mean(found), sum(ratio < 1 for ratio in found)
        verdict(f"{stage} is {mean:.1f}x faster than nutpie (4x wanted)", mean >= 4)
        verdict(f"{stage} is slower on {slower} models (none wanted)", not slower)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    folder, *names = sys.argv[1:]
    groups = [posteriors.MODELS if name == "reference" else [name] for name in names]
    names = [name for group in groups for name in group]
    compare(folder, names or list(posteriors.everyday_references(folder)))
