"""Simulated problems whose true function is known, for any number of rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd


class Problem(NamedTuple):
    columns: int
    function: Callable  # of the numbers, and then of each column of labels
    noise: float  # its sd
    levels: tuple[int, ...] = ()  # of each column of labels
    is_clustered: bool = False

    def draw(self, rows, seed):
        """A table, the true function, and noisy values of it."""
        rng = np.random.default_rng(seed)
        X = rng.random((rows, self.columns))
        if self.is_clustered:
            centres = np.random.default_rng(0).random((12, self.columns))
            X = centres[rng.integers(12, size=rows)] + 0.04 * rng.normal(size=X.shape)
        codes = [rng.integers(count, size=rows) for count in self.levels]
        table = pd.DataFrame(X).add_prefix("x")
        for i, code in enumerate(codes):
            table[f"label{i}"] = pd.Categorical(code)
        f = self.function(X, *codes)
        return table, f, f + rng.normal(0, self.noise, rows)


def field(length, nu=np.inf, waves=300):
    """A draw from a Matérn process of variance 1, by random Fourier features."""

    def function(X):
        rng = np.random.default_rng(1)
        frequencies = rng.normal(size=(X.shape[1], waves)) / length
        if np.isfinite(nu):
            frequencies /= np.sqrt(rng.chisquare(2 * nu, waves) / (2 * nu))
        phases = rng.uniform(0, 2 * np.pi, waves)
        pairs = zip(frequencies.T, phases, strict=True)
        return sum(np.cos(X @ w + phase) for w, phase in pairs) * (2 / waves) ** 0.5

    return function


def effect(codes, seed=2):
    return np.random.default_rng(seed).normal(size=100_000)[codes]


def friedman(X):
    a, b, c, d, e = X.T[:5]
    return 2 * np.sin(np.pi * a * b) + 4 * (c - 0.5) ** 2 + 2 * d + e


def additive(X):
    return np.sin(3 * X + np.arange(X.shape[1])).sum(axis=1) / X.shape[1] ** 0.5


def two_scales(X):
    return field(0.4)(X) + 0.3 * field(0.03)(X)


PROBLEMS = {
    "1 smooth, noisy": Problem(1, field(0.1), 1.0),
    "1 rough": Problem(1, field(0.05, 1.5), 0.1),
    "2 smooth": Problem(2, field(0.25), 0.03),
    "2 smooth, noisy": Problem(2, field(0.25), 1.0),
    "2 rough": Problem(2, field(0.1, 1.5), 0.1),
    "2 rough, noisy": Problem(2, field(0.1, 1.5), 1.0),
    "2 two scales": Problem(2, two_scales, 0.3),
    "2 clusters": Problem(2, field(0.08, 2.5), 0.3, is_clustered=True),
    "3 smooth, noisy": Problem(3, lambda X: np.sin(6 * X[:, 0]) + X[:, 1] * X[:, 2], 0.3),
    "3 rough": Problem(3, field(0.3, 1.5), 0.2),
    "5 smooth": Problem(5, field(0.6), 0.05),
    "5 smooth, noisy": Problem(5, field(0.6), 0.7),
    "5 clusters": Problem(5, field(0.3, 2.5), 0.2, is_clustered=True),
    "8 smooth": Problem(8, field(0.9), 0.1),
    "8 rough, noisy": Problem(8, field(1.0, 1.5), 0.5),
    "10 Friedman": Problem(10, friedman, 0.2),
    "20 additive, noisy": Problem(20, additive, 0.7),
    "20 smooth": Problem(20, field(2.5), 0.2),
    "5 labels": Problem(0, lambda _, *c: sum(map(effect, c, range(5))), 1.0, (10,) * 5),
    "1 and ids": Problem(1, lambda X, c: 2 * np.sin(6 * X[:, 0]) + effect(c), 0.3, (2000,)),
    "2 and crossed ids": Problem(
        2, lambda X, a, b: field(0.2)(X) + effect(a) + 0.5 * effect(b, 3), 0.5, (500, 200)
    ),
    "2 and a curve by label": Problem(
        2, lambda X, c: np.sin(5 * X[:, 0] + effect(c)) + X[:, 1], 0.3, (20,)
    ),
}


def classes(rows, seed):
    """Two classes on 8 columns: a table, the true log odds, and the labels."""
    X, f, _ = Problem(8, lambda X: 2 * field(0.9)(X) + additive(X), 0.0).draw(rows, seed)
    return X, f, (np.random.default_rng([seed, 1]).logistic(size=rows) < f).astype(int)


def counts(rows, seed):
    """Counts on 2 columns and 1,000 ids: a table, the true log rate, and the counts."""
    problem = Problem(2, lambda X, ids: 0.7 * field(0.2, 2.5)(X) + 0.5 * effect(ids), 0.0, (1000,))
    X, f, _ = problem.draw(rows, seed)
    return X, f, np.random.default_rng([seed, 1]).poisson(np.exp(f))
