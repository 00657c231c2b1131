"""Tables of real training runs (simple-hpo-bench), and studies that are kept on disk."""

import argparse
import json
from functools import cache
from pathlib import Path

import hpo_benchmarks
import numpy as np
import optuna

import probcost as pc

FAMILIES = hpo_benchmarks.HPOLib, hpo_benchmarks.HPOBench, hpo_benchmarks.NASBench201
FAMILY_OF = {name: family for family in FAMILIES for name in family.available_dataset_names}
OURS = "probcost"
SAMPLERS = {
    "Optuna GP": optuna.samplers.GPSampler,
    "TPE": optuna.samplers.TPESampler,
    "NSGA-II": lambda seed: optuna.samplers.NSGAIISampler(population_size=10, seed=seed),
    "random": optuna.samplers.RandomSampler,
}


class Table:
    """Every setting of a grid, each trained a few times. A trial gets one of its runs at random."""

    def __init__(self, name):
        bench = FAMILY_OF[name](name)
        self.space, self.metric = bench.search_space, bench.metric_names[0]
        self.direction = bench.directions[self.metric]
        self.runs = bench._dataset  # its call gives one run, and the truth needs them all
        self._means = {}

    def suggest(self, trial):
        """Numbers are tuned by their place on the grid, which is about even in the logarithm."""
        for name, levels in self.space.items():
            if isinstance(levels[0], str):
                trial.suggest_categorical(name, range(len(levels)))
            else:
                trial.suggest_int(name, 0, len(levels) - 1)
        return trial.params

    def draw(self, params, metrics, rng):
        runs = self._runs_of(params)
        run = rng.integers(len(runs[self.metric]))
        return [runs[metric][run] for metric in metrics]

    def mean(self, params, metric):
        return np.mean(self._runs_of(params)[metric])

    def means(self, metric):
        if metric not in self._means:
            self._means[metric] = np.array([np.mean(runs[metric]) for runs in self.runs.values()])
        return self._means[metric]

    def _runs_of(self, params):
        return self.runs["".join(str(params[name]) for name in self.space)]


table = cache(Table)


def sampler(name, seed):
    return (pc.tuning.GPSampler if name == OURS else SAMPLERS[name])(seed=seed)


def kept(options, run, who, problem, seed):
    """The result of ``run(who, problem, seed)``, from disk if it is there; None if skipped."""
    path = options.results / who / f"{problem}, {seed}.json"
    if not path.exists():
        if who not in options.run:
            return None
        result = run(who, problem, seed)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result))
    return json.loads(path.read_text())


def results(options, run, samplers, problems):
    """For each sampler and problem, the results of its seeds. It runs them a seed at a time."""
    found = {(who, problem): [] for who in samplers for problem in problems}
    for seed in range(options.seeds):
        for (who, problem), so_far in found.items():
            if result := kept(options, run, who, problem, seed):
                so_far.append(result)
    return found


def command_line(description, samplers, halves, seeds):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("results", type=Path, help="a directory that keeps each study's result")
    parser.add_argument("--half", choices=list(halves), help="only these problems")
    parser.add_argument("--seeds", type=int, default=seeds)
    parser.add_argument(
        "--run", nargs="*", choices=samplers, default=samplers, help="whose missing studies to run"
    )
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return parser.parse_args()
