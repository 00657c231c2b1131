"""Small problems whose answers are known, and the kernels that every solver must serve."""

import numpy as np

import probcost as pc
from probcost.kernels import (
    RBF,
    Categorical,
    Constant,
    DampedTrend,
    LabelEffects,
    Linear,
    MainEffects,
    Matern,
    Periodic,
    Radial,
    RationalQuadratic,
    Season,
)

GRID = (np.arange(100) + 0.5) / 100
FIVE_X = np.arange(5.0)
FIVE_Y = np.array([1, 3, 2, -1, 0.5])


def scatter(n):
    """Noise of unit variance that needs no seed."""
    i = np.arange(n)
    return 12**0.5 * ((7919 * i**2 + 104729 * i + 13) % 1009 / 1009 - 0.5)


def sine(n=40, cycles=1):
    u = np.linspace(0, 1, n)
    return u, np.sin(2 * np.pi * cycles * u) + 0.1 * scatter(n)


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def plain(**options):
    """The textbook model, with none of the automatic one's choices."""
    return pc.GPRegressor(Matern(), **{"average": False} | options)


def untuned(variance=1.0, lengthscale=1.0, noise=0.25, mean=0.0, **options):
    kernel = RBF(variance=variance, lengthscale=lengthscale)
    return pc.GPRegressor(kernel, noise=noise, mean=mean, optimize=False, **options)


def table(n, seed=0):
    """Two numeric columns and one of category codes, with a smooth noisy target."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=(n, 2)) * [1, 3], rng.integers(3, size=n)])
    return X, np.sin(2 * X[:, 0]) + 0.3 * X[:, 1] + 0.5 * X[:, 2] + rng.normal(0, 0.2, n)


class Cauchy(Radial):
    """A user's kernel, with no slope."""

    def profile(self, r2):
        return 1 / (1 + r2)


KERNELS = [
    RBF(),
    RBF(lengthscale=1.3),
    *(Matern(nu=nu) for nu in (0.5, 1.5, 2.5, 3.5)),
    RationalQuadratic(),
    Cauchy(),
    Matern(rotate=True),
    Cauchy(rotate=True, lengthscale=2.0, tilt=3.0),
    Matern(nu=1.5, sphere=(0, 1)),
    Periodic(period=[2.0, 5.0], columns=[0, 1]),
    Periodic(period=3.0, lengthscale=0.8, columns=[0, 1]),
    Linear(),
    Linear(variance=0.5, center=1.0),
    Constant(),
    MainEffects(columns=[0, 1]) + LabelEffects(columns=[2]),
    MainEffects(variance=0.5, columns=[0, 1]) * LabelEffects(columns=[2]),
    Season(period=3.0, harmonics=4, columns=[0]) + DampedTrend(damping=1, memory=9, columns=[1]),
    Categorical(columns=[2]),
    Categorical(lengthscale=2.0, columns=[2]) * Matern(columns=[0, 1]),
    Linear(columns=[1]) + RBF(columns=[0]) * Periodic(period=pc.Fixed(3.0), columns=[0]),
    (Constant() + Linear(columns=[1])) * (Matern(variance=pc.Fixed(2.0)) + Cauchy(columns=[0])),
]


def central_differences(function, x, step=1e-5):
    """The derivatives in each entry of the last axis of x, stacked along a new last axis."""
    shifts = step * np.eye(np.shape(x)[-1])
    return np.stack([(function(x + h) - function(x - h)) / (2 * step) for h in shifts], axis=-1)
