"""Draws from a kernel's prior that are functions, by random features (Rahimi and Recht 2007).

A leaf's features are a function from rows to an array F, such that the real part of F F* is the
kernel's matrix: exactly for kernels of low rank, and otherwise on average over the draws.
"""

from collections.abc import Callable
from functools import partial, reduce
from itertools import product
from operator import mul
from typing import Any, TypeAlias

import numpy as np
from scipy.special import ive

from .._data.checks import Array
from ..sampling.points import sobol_points
from .base import Constant, Kernel, Leaf
from .coregion import Coregion
from .effects import ORDERS, LabelEffects, MainEffects
from .geometry import Geometry
from .log_matern import LogMatern, positive_log
from .profiles import Matern
from .radial import Radial
from .series import DampedTrend, Season, Sizes
from .spectrum import frequencies
from .structured import Categorical, Linear, Periodic

Features: TypeAlias = Callable[[Array], np.ndarray]

_STEPS = 2**14  # round the circle, in the table of `_phasors`; its error is then 1e-12
_CIRCLE = np.exp(2j * np.pi * np.arange(_STEPS) / _STEPS)
# Harmonics are drawn with their shares to this power, so that the faint, fine ones are seen too.
_TEMPERING = 0.25


class PriorDraws:
    """`count` functions from a bound kernel's prior, each term with so many random `waves`.

    The training rows `X` only give an origin, which saves digits.
    """

    def __init__(
        self, kernel: Kernel, X: Array, count: int, waves: int, rng: np.random.Generator
    ) -> None:
        self._terms = []
        for factors in kernel.products():
            for leaves in product(*(leaf.terms() for leaf in factors.values())):
                each = [_features(leaf, X[:1], waves, rng) for leaf in leaves]
                features = each[0] if len(each) == 1 else _product(each, X[:1], waves, rng)
                weights = rng.normal(size=(_as_real(features(X[:1])).shape[1], count))
                self._terms.append((reduce(mul, leaves).read_columns(), features, weights))

    def __call__(self, X: Array) -> Array:
        """Of shape (rows, count)."""
        total = np.zeros((len(X), self._terms[0][2].shape[1]))
        for columns, features, weights in self._terms:
            rows: Any = slice(None)
            places = rows
            if len(columns) == 1 and len(weights) > len(ORDERS):  # labels have few values
                _, rows, places = np.unique(X[:, columns[0]], True, True)
            total += (_as_real(features(X[rows])) @ weights)[places]
        return total


def _as_real(features: np.ndarray) -> Array:
    return np.ascontiguousarray(features).view(float)


def _features(leaf: Leaf, first: Array, count: int, rng: np.random.Generator) -> Features:
    if (draw := _BY_FORMULA.get(type(leaf).formula)) is None:
        raise NotImplementedError(
            f"{type(leaf).__name__} cannot be drawn as a function. "
            "Use sample_y, at up to a few thousand rows."
        )
    return draw(leaf, first, count, rng)


def _product(each: list[Features], first: Array, count: int, rng: np.random.Generator) -> Features:
    """Independent waves multiply. Exact features are first mixed at random into as many waves."""
    samples = [features(first) for features in each]
    mixings = [
        None if np.iscomplexobj(x) else _phasors(sobol_points(count, x.shape[1], rng).T.copy())
        for x in samples
    ]
    orders = [rng.permutation(count) for _ in each]  # each leaf's waves come sorted
    scale = count ** (sum(mixing is None for mixing in mixings) / 2 - 0.5)
    return partial(_multiplied, list(zip(each, mixings, orders, strict=True)), scale)


def _multiplied(factors: list[tuple], scale: float, X: Array) -> np.ndarray:
    waves = (f(X).take(order, 1) if mix is None else f(X) @ mix for f, mix, order in factors)
    return scale * reduce(mul, waves)


def _waves(place: Callable[[Array], Array], turns: Array, sizes: Array, X: Array) -> np.ndarray:
    """Plane waves over some coordinates of the rows, with `turns` cycles to the unit."""
    waves = _phasors(place(X) @ turns)
    waves *= sizes
    return waves


def _phasors(turns: Array) -> np.ndarray:
    """exp(2 pi i turns), from a table and a Taylor step: several times as fast as NumPy's."""
    rest = (turns - np.rint(turns)) * _STEPS
    steps = np.rint(rest)
    rest -= steps
    rest *= 2 * np.pi / _STEPS
    phasors = np.empty(turns.shape, complex)
    phasors.real, phasors.imag = 1 - 0.5 * rest * rest, rest
    phasors *= _CIRCLE[steps.astype(np.intp)]
    return phasors


def _radial(leaf: Any, first: Array, count: int, rng: np.random.Generator) -> Features:
    place = partial(Geometry(leaf).coordinates, first[0], 1.0)
    return _isotropic(leaf, leaf.variance, place, first, count, rng)


def _log_matern(leaf: Any, first: Array, count: int, rng: np.random.Generator) -> Features:
    place = partial(_scaled_logs, leaf.positions, leaf.lengthscale)
    return _isotropic(Matern(), leaf.variance, place, first, count, rng)


def _isotropic(
    shape: Radial, variance: float, place: Any, first: Array, count: int, rng: np.random.Generator
) -> Features:
    omegas, weights = frequencies(shape, place(first).shape[1], count, rng)
    return partial(_waves, place, omegas.T / (2 * np.pi), np.sqrt(variance * weights))


def _scaled(columns: np.ndarray, lengths: Array, origin: Array, X: Array) -> Array:
    return (X[:, columns] - origin[:, columns]) / lengths


def _scaled_logs(columns: np.ndarray, lengths: Array, X: Array) -> Array:
    return positive_log(X[:, columns]) / lengths


def _periodic(leaf: Any, first: Array, count: int, rng: np.random.Generator) -> Features:
    """Harmonic j has the share e^-z I_j(z) of a column's factor, for z = 1 / lengthscale^2."""
    shape, tempering = leaf.positions.shape, _TEMPERING ** (1 / len(leaf.positions))
    harmonics, weights = [], np.full(count, leaf.variance / count)
    points = sobol_points(count, len(leaf.positions), rng).T
    for z, uniform in zip(np.broadcast_to(leaf.lengthscale**-2.0, shape), points, strict=True):
        multiples = np.arange(-(most := int(10 * z**0.5) + 25), most + 1)
        shares = ive(multiples, z)
        chances = shares**tempering / np.sum(shares**tempering)
        picks = np.searchsorted(chances.cumsum()[:-1], uniform)
        harmonics.append(multiples[picks])
        weights *= shares[picks] / chances[picks]
    place = partial(_scaled, leaf.positions, leaf.period, first)
    return partial(_waves, place, np.array(harmonics, float), np.sqrt(weights))


def _damped_trend(leaf: Any, first: Array, count: int, rng: np.random.Generator) -> Features:
    """Its spectrum is that of a Matern 1/2 over its memory, cut off beyond the damping's rate."""
    omegas, weights = frequencies(Matern(nu=0.5), 1, count, rng)
    ratio = leaf.damping / leaf.memory
    weights = leaf.variance * weights * (1 + ratio) / (1 + (ratio * omegas[:, 0]) ** 2)
    place = partial(_scaled, leaf.positions, leaf.memory, first)
    return partial(_waves, place, omegas.T / (2 * np.pi), np.sqrt(weights))


def _season(leaf: Any, X: Array) -> Array:
    return leaf.waves(X[:, leaf.positions[0]]).T * np.sqrt(leaf.variance * leaf.shares)


def _sizes(leaf: Any, X: Array) -> Array:
    return np.sqrt(leaf.diagonal(X))[:, None]


def _categorical(leaf: Any, first: Array, count: int, rng: np.random.Generator) -> Features:
    """Each wave tells apart the labels of a random set of the columns."""
    shares = np.broadcast_to(-np.expm1(-1 / leaf.lengthscale), leaf.positions.shape)
    chances = np.maximum(shares, 0.25 / len(shares))  # a faint difference must be seen too
    tells = sobol_points(count, len(shares), rng) < chances
    ratios = np.where(tells, shares / chances, (1 - shares) / np.maximum(1 - chances, 1e-300))
    keys = tells.T * rng.integers(2**64, size=tells.T.shape, dtype=np.uint64)
    sizes = np.sqrt(leaf.variance * ratios.prod(axis=1) / count)
    return partial(_hashed, leaf.positions, keys, sizes)


def _label_effects(leaf: Any, first: Array, count: int, rng: np.random.Generator) -> Features:
    return _categorical(leaf.replacing(lengthscale=np.full(1, 1e-9)), first, count, rng)


def _hashed(columns: np.ndarray, keys: np.ndarray, sizes: Array, X: Array) -> np.ndarray:
    """A random multiple of a value's bits, modulo 2^64, is a phase unrelated to any other's."""
    bits = np.ascontiguousarray(X[:, columns] + 0.0).view(np.uint64)
    return sizes * _phasors((bits @ keys) * 2.0**-64)


def _constant(leaf: Any, X: Array) -> Array:
    return np.full((len(X), 1), leaf.variance**0.5)


def _linear(leaf: Any, X: Array) -> Array:
    return (X[:, leaf.positions] - leaf.center) * leaf.variance**0.5


def _coregion(leaf: Any, X: Array) -> Array:
    return X[:, leaf.positions] @ leaf.root


def _main_effect(leaf: Any, X: Array) -> Array:
    shares = ORDERS ** (-2 * leaf.decay)
    return leaf.features(X.T[leaf.positions]).T * np.sqrt(leaf.variance * shares / shares.sum())


def _exact(features: Callable[[Any, Array], Array]) -> Callable[..., Features]:
    return lambda leaf, *_: partial(features, leaf)


# A subclass has its parent's features for as long as it has its formula.
_BY_FORMULA: dict[Any, Callable[..., Features]] = {
    Radial.formula: _radial,
    LogMatern.formula: _log_matern,
    Periodic.formula: _periodic,
    Categorical.formula: _categorical,
    LabelEffects.formula: _label_effects,
    Constant.formula: _exact(_constant),
    Linear.formula: _exact(_linear),
    Coregion.formula: _exact(_coregion),
    MainEffects.formula: _exact(_main_effect),
    DampedTrend.formula: _damped_trend,
    Season.formula: _exact(_season),
    Sizes.formula: _exact(_sizes),
}
