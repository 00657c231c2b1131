"""Sampler time per trial beside Optuna's GPSampler, in studies of about 50 and 500 trials.

Both samplers go on from the same trials. The first new trial, which fits from scratch and loads
libraries, is shown apart; the mean of the rest includes every refit.
"""

import importlib

import optuna
from _measure import duration, header, row, timed, verdict
from _studies import hartmann, levy, network

import probcost as pc

SAMPLERS = {"probcost": pc.tuning.GPSampler, "Optuna GP": optuna.samplers.GPSampler}
ONE = {"Hartmann, 6-D": hartmann, "Levy, 12-D": levy, "network, mixed 6-D": network}
TWO = {
    "Hartmann and a sum": lambda t: (hartmann(t), sum(t.params.values())),
    "network and its size": lambda t: (network(t), t.params["layers"] / t.params["batch"] ** 0.5),
}
PROBLEMS = {name: (f, count) for count, group in ((1, ONE), (2, TWO)) for name, f in group.items()}
TARGETS = {50: 3, 500: 10}  # times less than Optuna's
TIMED_TRIALS = {50: 20, 500: 25}  # probcost refits once in 25 trials at 500


def seconds(sampler, objective, past, count):
    """The time of the first new trial, and the mean time of `count` more."""
    study = optuna.create_study(directions=past.directions, sampler=sampler(seed=0))
    study.add_trials(past.trials)
    first = timed(lambda: study.optimize(objective, n_trials=1))[0]
    return first, timed(lambda: study.optimize(objective, n_trials=count))[0] / count


def main():
    for needed in ("torch", "greenlet"):  # without greenlet, Optuna's sampler is slower
        importlib.import_module(needed)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for size, count in TIMED_TRIALS.items():
        header(f"about {size} trials", *SAMPLERS, "ratio", *(f"{s}, first" for s in SAMPLERS))
        ratios = []
        for name, (objective, objectives) in PROBLEMS.items():
            # TPE clusters trials near the optimum, as a real study does, and favours neither.
            tpe = optuna.samplers.TPESampler(seed=0)
            past = optuna.create_study(directions=["minimize"] * objectives, sampler=tpe)
            past.optimize(objective, n_trials=size - count // 2)
            results = [seconds(s, objective, past, count) for s in SAMPLERS.values()]
            firsts, means = zip(*results, strict=True)
            ratios.append(means[1] / means[0])
            row(name, *map(duration, means), f"{ratios[-1]:.1f}x", *map(duration, firsts))
        least = TARGETS[size]
        verdict(f"at least {least}x less sampler time at {size} trials", min(ratios) >= least)


if __name__ == "__main__":
    main()
