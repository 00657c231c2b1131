"""Objectives to minimise, for the tuning benchmarks. No optimum is at the centre of its box."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.metrics import hinge_loss, mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale
from sklearn.svm import SVC


class Problem(NamedTuple):
    objective: Callable
    trials: int
    minimum: float | None = 0.0  # None: the best that any run finds


def box(trial, size, low, high):
    return np.array([trial.suggest_float(f"x{i}", low, high) for i in range(size)])


def shifted(trial, size, reach):
    """A point of [-reach, reach]^size, less a fixed random point of the inner 60%."""
    shift = np.random.default_rng(size).uniform(-0.6, 0.6, size)
    return box(trial, size, -reach, reach) - reach * shift


def branin(trial):
    x, y = trial.suggest_float("x", -5, 10), trial.suggest_float("y", 0, 15)
    valley = y - 5.1 / (4 * np.pi**2) * x**2 + 5 / np.pi * x - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x) + 10


def hartmann(trial):
    rates = [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
    centres = [
        [0.1312, 0.1696, 0.5569, 0.0124, 0.8283, 0.5886],
        [0.2329, 0.4135, 0.8307, 0.3736, 0.1004, 0.9991],
        [0.2348, 0.1451, 0.3522, 0.2883, 0.3047, 0.6650],
        [0.4047, 0.8828, 0.8732, 0.5743, 0.1091, 0.0381],
    ]
    distances = (rates * (box(trial, 6, 0, 1) - centres) ** 2).sum(axis=1)
    return -np.exp(-distances) @ [1.0, 1.2, 3.0, 3.2]


def levy(trial):
    w = 1 + shifted(trial, 12, 10) / 4
    inner = (w[:-1] - 1) ** 2 * (1 + 10 * np.sin(np.pi * w[:-1] + 1) ** 2)
    last = (w[-1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[-1]) ** 2)
    return np.sin(np.pi * w[0]) ** 2 + inner.sum() + last


def rosenbrock(trial):
    x = box(trial, 4, -2.048, 2.048)
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def six_hump_camel(trial):
    x, y = trial.suggest_float("x", -3, 3), trial.suggest_float("y", -2, 2)
    return (4 - 2.1 * x**2 + x**4 / 3) * x**2 + x * y + (4 * y**2 - 4) * y**2


def ackley(trial):
    x = shifted(trial, 20, 5)
    ripples = np.exp(np.cos(2 * np.pi * x).mean())
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt(np.mean(x**2))) - ripples


def network(trial):
    """Shaped like a network's loss: the best rate depends on the optimiser and the batch."""
    optimisers = {"sgd": (-1.5, 0.3), "adam": (-3.2, 0.0), "rmsprop": (-3.6, 0.15)}
    best_rate, penalty = optimisers[trial.suggest_categorical("optimiser", list(optimisers))]
    activations = {"tanh": 0.25, "relu": 0.05, "gelu": 0.0, "sigmoid": 0.7}
    penalty += activations[trial.suggest_categorical("activation", list(activations))]
    rate = np.log10(trial.suggest_float("rate", 1e-6, 1, log=True))
    batch = np.log2(trial.suggest_int("batch", 8, 1024, log=True) / 48)
    layers = trial.suggest_int("layers", 1, 10)
    dropout = trial.suggest_float("dropout", 0, 0.8, step=0.05)
    miss = rate - best_rate - 0.15 * batch
    size = 0.03 * (layers - 7) ** 2 + 3 * (dropout - 0.05 * layers + 0.15) ** 2
    return penalty + 0.5 * (np.expm1(miss) - miss) + 0.04 * batch**2 + size


def pressure_vessel(trial):
    """The cost of a vessel with plates in sixteenths of an inch, and a choice of steel."""
    steels = {"mild": (1.0, 1.0), "alloy": (1.15, 1.4), "stainless": (1.8, 1.2)}
    price, strength = steels[trial.suggest_categorical("steel", list(steels))]
    shell, head = (trial.suggest_int(name, 1, 40) / 16 for name in ("shell", "head"))
    radius = trial.suggest_float("radius", 25, 100)
    length = trial.suggest_float("length", 25, 240)
    metal = 0.6224 * shell * radius * length + 1.7781 * head * radius**2
    welds = 3.1661 * shell**2 * length + 19.84 * shell**2 * radius
    volume = np.pi * radius**2 * (length + 4 / 3 * radius)
    loads = [
        0.0193 * radius / shell / strength,
        0.00954 * radius / head / strength,
        1296e3 / volume,
    ]
    return (price * metal + welds) / 1e3 + 30 * np.sum(np.log(np.maximum(loads, 1)) ** 2)


def halves(load):
    X, y = load(return_X_y=True)
    return train_test_split(scale(X), y, test_size=0.5, random_state=0)


CANCER, DIABETES = halves(load_breast_cancer), halves(load_diabetes)


def svm_on_cancer(trial):
    X, X_test, y, y_test = CANCER
    model = SVC(
        C=trial.suggest_float("C", 1e-2, 1e5, log=True),
        gamma=trial.suggest_float("gamma", 1e-6, 1, log=True),
        kernel=trial.suggest_categorical("kernel", ["rbf", "sigmoid"]),
        class_weight={0: trial.suggest_float("weight", 0.1, 10, log=True), 1: 1},
        max_iter=100_000,
    )
    return hinge_loss(y_test, model.fit(X, y).decision_function(X_test))


def boosting_on_diabetes(trial):
    X, X_test, y, y_test = DIABETES
    model = GradientBoostingRegressor(
        n_estimators=12,
        learning_rate=trial.suggest_float("learning_rate", 1e-2, 1, log=True),
        max_depth=trial.suggest_int("max_depth", 1, 8),
        min_samples_leaf=trial.suggest_int("min_samples_leaf", 1, 100, log=True),
        max_features=trial.suggest_int("max_features", 1, 10),
        subsample=trial.suggest_float("subsample", 0.2, 1),
        random_state=0,
    )
    return mean_squared_error(y_test, model.fit(X, y).predict(X_test)) / y_test.var()


# The sampler's settings were chosen on the first half alone.
DEVELOPMENT = {
    "Branin, 2-D": Problem(branin, 30, 0.397887357729738),
    "Hartmann, 6-D": Problem(hartmann, 60, -3.322368011415515),
    "Levy, 12-D": Problem(levy, 60),
    "network, mixed 6-D": Problem(network, 40),
    "SVM on breast cancer": Problem(svm_on_cancer, 35, None),
}
HELD_OUT = {
    "six-hump camel, 2-D": Problem(six_hump_camel, 35, -1.031628453489877),
    "Rosenbrock, 4-D": Problem(rosenbrock, 50),
    "Ackley, 20-D": Problem(ackley, 70),
    "pressure vessel, mixed 5-D": Problem(pressure_vessel, 40, None),
    "boosting on diabetes": Problem(boosting_on_diabetes, 35, None),
}
