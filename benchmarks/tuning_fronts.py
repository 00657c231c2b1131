"""Studies of two and three objectives, beside Optuna's samplers.

The score is the share of the true Pareto front's hypervolume that a study's trials miss, by their
noise-free values, in geometric mean over seeds. Each objective is scaled to run from 0 to 1 along
the true front, and the reference point is 1.1. HPOLib's objectives are given and scored as logs.
"""

from functools import cache
from itertools import product

import numpy as np
import optuna
from _measure import geometric_mean, header, row, verdict
from _runs import OURS, command_line, results, sampler, table
from optuna._hypervolume import compute_hypervolume
from optuna.study._multi_objective import _is_pareto_front

TRIALS, REFERENCE = 60, 1.1
PEERS = ["Optuna GP", "TPE", "NSGA-II"]


class Training:
    """A network's loss against its size and, as a third objective, its training time."""

    def __init__(self, name, count):
        self.name, self.count = name, count
        self.metrics = ["val_loss", "model_size", "train_time"][:count]

    def observe(self, trial, rng):
        runs = table(self.name)
        return np.log(runs.draw(runs.suggest(trial), self.metrics, rng))

    def truth(self, params):
        return np.log([table(self.name).mean(params, metric) for metric in self.metrics])

    def candidates(self):
        return np.log([table(self.name).means(metric) for metric in self.metrics]).T


class Formula:
    """The first inputs give a place along the front, and the others a distance from it.

    The distance is least at an inner point of the box, not at its edge or centre.
    """

    def __init__(self, function, count, size=6):
        self.function, self.count, self.size = function, count, size
        self.best = np.random.default_rng(size).uniform(0.15, 0.85, size - count + 1)

    def observe(self, trial, rng):
        return self.truth({i: trial.suggest_float(f"x{i}", 0, 1) for i in range(self.size)})

    def truth(self, params):
        place, rest = np.split(np.array(list(params.values())), [self.count - 1])
        return self.function(place, rest - self.best)

    def candidates(self):
        steps = np.linspace(0, 1, 2000 if self.count == 2 else 70)
        places = product(steps, repeat=self.count - 1)
        return np.array([self.function(np.array(x), 0 * self.best) for x in places])


def zdt(shape):
    """Zitzler, Deb and Thiele (2000), whose distance has a kink at the front."""

    def function(place, gaps):
        g = 1 + 9 * np.abs(gaps).mean()
        return [place[0], g * shape(place[0], place[0] / g)]

    return function


def dtlz2(place, gaps):
    """Deb, Thiele, Laumanns and Zitzler (2002): the front is part of a sphere."""
    angles = place * np.pi / 2
    return (1 + gaps @ gaps) * np.cumprod([1, *np.cos(angles)]) * [*np.sin(angles), 1]


def dtlz7(place, gaps):
    """Its front has separate pieces."""
    g = 1 + 9 * np.abs(gaps).mean()
    return [*place, (1 + g) * (len(place) + 1) - place @ (1 + np.sin(3 * np.pi * place))]


def training(*names):
    return {f"{name}, {count}": Training(name, count) for name in names for count in (2, 3)}


HALVES = {
    "development": training("parkinsons_telemonitoring", "protein_structure")
    | {"ZDT1, 2": Formula(zdt(lambda x, r: 1 - r**0.5), 2), "DTLZ2, 3": Formula(dtlz2, 3)},
    "held-out": training("naval_propulsion", "slice_localization")
    | {
        "ZDT2, 2": Formula(zdt(lambda x, r: 1 - r**2), 2),
        "ZDT3, 2": Formula(zdt(lambda x, r: 1 - r**0.5 - r * np.sin(10 * np.pi * x)), 2),
        "DTLZ2, 2": Formula(dtlz2, 2),
        "DTLZ7, 3": Formula(dtlz7, 3),
    },
}
PROBLEMS = HALVES["development"] | HALVES["held-out"]


def run(who, name, seed):
    problem, rng = PROBLEMS[name], np.random.default_rng(seed)
    study = optuna.create_study(directions=["minimize"] * problem.count, sampler=sampler(who, seed))
    study.optimize(lambda trial: list(problem.observe(trial, rng)), TRIALS)
    return [trial.params for trial in study.trials]


def hypervolume(values, front):
    scaled = (values - front.min(axis=0)) / np.ptp(front, axis=0)
    inside = scaled[(scaled < REFERENCE).all(axis=1)]
    return compute_hypervolume(inside, np.full(front.shape[1], REFERENCE)) if len(inside) else 0.0


@cache
def true_front(name):
    values = PROBLEMS[name].candidates()
    front = values[_is_pareto_front(values, assume_unique_lexsorted=False)]
    return front, hypervolume(front, front)


def lost(name, settings):
    front, whole = true_front(name)
    return 1 - hypervolume(np.array([PROBLEMS[name].truth(s) for s in settings]), front) / whole


def main():
    samplers = [OURS, *PEERS]
    options = command_line(__doc__, samplers, HALVES, seeds=10)
    for half in [options.half] if options.half else HALVES:
        found, ratios = results(options, run, samplers, HALVES[half]), []
        header(f"{half} problem, objectives", *samplers, "ratio to the best", "seeds")
        for name in HALVES[half]:
            losses = [[lost(name, study) for study in found[who, name]] for who in samplers]
            means = [geometric_mean(each) if each else np.nan for each in losses]
            ratios.append(means[0] / np.min(means[1:]))
            seeds = "/".join(str(len(each)) for each in losses)
            row(name, *(f"{mean:.4f}" for mean in means), f"{ratios[-1]:.2f}", seeds)
        ratio = np.exp(np.log(ratios).mean())
        verdict(f"{ratio:.2f} of the best peer's lost hypervolume, for at most 0.7", ratio <= 0.7)


if __name__ == "__main__":
    main()
