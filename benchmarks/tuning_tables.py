"""Tuning on tables of real, noisy training runs, beside Optuna's samplers.

The score is the true rank of the pick among all of a table's settings, by the mean of their runs,
in geometric mean over seeds. Settings that tie share the best of their ranks.
"""

import numpy as np
import optuna
from _measure import geometric_mean, header, row, verdict
from _runs import FAMILY_OF, OURS, command_line, results, sampler, table

import probcost as pc

TRIALS = 60
PEERS = ["Optuna GP", "TPE", "random"]
# The sampler's settings were chosen on these alone.
DEVELOPMENT = [
    "parkinsons_telemonitoring",
    "protein_structure",
    "car",
    "phoneme",
    "kc1",
    "credit_g",
    "cifar10",
]
HALVES = {"development": DEVELOPMENT, "held-out": [t for t in FAMILY_OF if t not in DEVELOPMENT]}
COLUMNS = [(OURS, "recommend"), (OURS, "best_trial"), *((peer, "best_trial") for peer in PEERS)]


def run(who, name, seed):
    runs, rng = table(name), np.random.default_rng(seed)
    study = optuna.create_study(direction=runs.direction, sampler=sampler(who, seed))
    study.optimize(lambda trial: runs.draw(runs.suggest(trial), [runs.metric], rng), TRIALS)
    picks = {"best_trial": study.best_trial.number}
    if who == OURS:
        picks["recommend"] = pc.tuning.recommend(study).number
    return picks | {"trials": [(trial.params, trial.value) for trial in study.trials]}


def rank(name, params):
    runs = table(name)
    leads = runs.means(runs.metric) - runs.mean(params, runs.metric)
    return 1 + np.count_nonzero(leads < 0 if runs.direction == "minimize" else leads > 0)


def score(name, studies, pick):
    ranks = [rank(name, study["trials"][study[pick]][0]) for study in studies]
    return geometric_mean(ranks) if ranks else np.nan


def summarise(title, scores, names, most):
    if names := [name for name in names if name in scores]:
        ours, _, gp, tpe, _ = means = np.exp(np.log([scores[name] for name in names]).mean(axis=0))
        row(f"{title}, {len(names)} tables", *(f"{mean:.1f}" for mean in means), "")
        ratios = f"{ours / gp:.2f} of Optuna GP's rank and {ours / tpe:.2f} of TPE's"
        yield f"{title}: {ratios}, for at most {most}", max(ours / gp, ours / tpe) <= most


def main():
    options = command_line(__doc__, [OURS, *PEERS], HALVES, seeds=20)
    names = HALVES[options.half] if options.half else DEVELOPMENT + HALVES["held-out"]
    found, scores = results(options, run, [OURS, *PEERS], names), {}
    header("table", "recommend", "our best_trial", *PEERS, "seeds")
    for name in names:
        scores[name] = [score(name, found[who, name], pick) for who, pick in COLUMNS]
        seeds = "/".join(str(len(found[who, name])) for who in [OURS, *PEERS])
        row(name, *(f"{x:.1f}" for x in scores[name]), seeds)
    hpobench = [name for name in names if FAMILY_OF[name].__name__ == "HPOBench"]
    groups = [*((half, HALVES[half], 0.5) for half in HALVES), ("all", names, 0.5)]
    groups.append(("HPOBench", hpobench, 1))
    for claim in [
        c for title, group, most in groups for c in summarise(title, scores, group, most)
    ]:
        verdict(*claim)


if __name__ == "__main__":
    main()
