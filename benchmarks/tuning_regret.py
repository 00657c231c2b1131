"""Regret after equal numbers of trials, beside Optuna's GPSampler and TPESampler.

Optuna's GPSampler needs torch, and greenlet to run at full speed.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import optuna
from _measure import geometric_mean, header, row, verdict
from _studies import DEVELOPMENT, HELD_OUT

import probcost as pc

SEEDS = range(10)
FLOOR = 1e-4
PEERS = {"Optuna GP": optuna.samplers.GPSampler, "Optuna TPE": optuna.samplers.TPESampler}
HALVES = {"development": DEVELOPMENT, "held-out": HELD_OUT}


def best_value(sampler, problem):
    study = optuna.create_study(sampler=sampler)
    study.optimize(problem.objective, n_trials=problem.trials)
    return study.best_value


def peer_values(peer, name, problem, cache):
    """A peer's best value for each seed, from the cache if it is there."""
    known = json.loads(cache.read_text()) if cache and cache.exists() else {}
    key = f"{peer} {optuna.__version__}, {name}, {problem.trials} trials"
    if key not in known:
        known[key] = [best_value(PEERS[peer](seed=seed), problem) for seed in SEEDS]
        if cache:
            cache.write_text(json.dumps(known, indent=1))
    return known[key]


def compare(half, cache):
    """Print a table of median regrets, and return our ratios to the better peer."""
    header(f"{half} problem", "trials", "probcost", *PEERS, "ratio to the better")
    ratios = []
    for name, problem in HALVES[half].items():
        values = [[best_value(pc.tuning.GPSampler(seed=seed), problem) for seed in SEEDS]]
        values += [peer_values(peer, name, problem, cache) for peer in PEERS]
        minimum = np.min(values) if problem.minimum is None else problem.minimum
        regrets = np.maximum(np.median(values, axis=1) - minimum, FLOOR)
        ratios.append(regrets[0] / regrets[1:].min())
        row(name, problem.trials, *(f"{x:.3g}" for x in regrets), f"{ratios[-1]:.2f}")
    row("geometric mean", *[""] * (2 + len(PEERS)), f"{geometric_mean(ratios):.2f}")
    return ratios


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, help="a JSON file that keeps the peers' results")
    parser.add_argument("--half", choices=list(HALVES), help="run only these problems")
    parser.add_argument("--peers-only", action="store_true", help="just fill the cache")
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for half in [options.half] if options.half else HALVES:
        if options.peers_only:
            for name, problem in HALVES[half].items():
                for peer in PEERS:
                    peer_values(peer, name, problem, options.cache)
        else:
            ratio = geometric_mean(compare(half, options.cache))
            verdict(f"at most half the better peer's regret on the {half} problems", ratio <= 0.5)


if __name__ == "__main__":
    main()
