"""The Matérn process of order nu = size - 1/2 as a stochastic differential equation.

The state is the function and its derivatives, made orthonormal in that order. So its stationary
covariance is the identity, and its first entry is the function. Time is in units of
lengthscale / sqrt(2 nu).
"""

from functools import cache
from itertools import product
from math import comb, factorial

import numpy as np

from .._data.checks import Array

_FORGOTTEN = 100.0  # a step after which the transition is taken as 0, to keep out subnormals
_SERIES_TERMS = 17  # reach rounding error for a Poisson mean below 1


@cache
def drift(size: int) -> Array:
    """F in dx = F x dt + dw. The noise w has covariance -(F + F') dt, which is diagonal."""
    k = np.arange(size - 1, 0, -1)
    coupling = np.sqrt((size**2 - k**2) / (4 * k**2 - 1))
    matrix = np.diag(coupling, 1) - np.diag(coupling, -1)
    matrix[-1, -1] = -size
    return matrix


def transition(size: int, steps: Array) -> Array:
    """exp(F step), with shape (size, size, steps)."""
    return (_powers(size).reshape(size, -1).T @ _poisson(steps, size)).reshape(size, size, -1)


def process_noise(size: int, steps: Array) -> Array:
    """The covariance that each step adds, with shape (size, size, steps).

    It equals I - A A' for the transition A, but that difference loses every digit at small steps.
    """
    means = 2 * steps
    weights = _poisson(means, 2 * size)
    means = np.minimum(means, 1.0)
    series = np.zeros_like(means)
    for coefficient in _tail_series(len(weights) - 1):
        series *= means
        series += coefficient
    # The last weight becomes the chance of that count or any greater.
    weights[-1] = np.where(means < 1, weights[-1] * series, 1 - weights[:-1].sum(axis=0))
    return (_noise_coefficients(size) @ weights).reshape(size, size, -1)


def _poisson(means: Array, count: int) -> Array:
    """exp(-mean) mean^j / j! for each j below `count`."""
    weights = np.empty((count, len(means)))
    capped = np.minimum(means, _FORGOTTEN)
    np.multiply(np.exp(-capped), means < _FORGOTTEN, out=weights[0])
    for j in range(1, count):
        np.multiply(weights[j - 1], capped * (1 / j), out=weights[j])
    return weights


@cache
def _tail_series(count: int) -> list[float]:
    """P(N >= count) / P(N = count) as a polynomial in N's mean, from the highest power down."""
    return [factorial(count) / factorial(count + j) for j in reversed(range(_SERIES_TERMS))]


@cache
def _powers(size: int) -> Array:
    """The powers of F + I that are not zero. They end the series of exp((F + I) step)."""
    return np.array([np.linalg.matrix_power(drift(size) + np.eye(size), j) for j in range(size)])


@cache
def _noise_coefficients(size: int) -> Array:
    """The process noise integral, term by term, as multiples of Poisson weights."""
    responses = _powers(size)[:, :, -1]
    coefficients = np.zeros((size, size, 2 * size))
    for j, k in product(range(size), repeat=2):
        weight = size * comb(j + k, j) / 2 ** (j + k)
        coefficients[:, :, j + k + 1 :] += weight * np.outer(responses[j], responses[k])[..., None]
    coefficients[:, :, -1] = np.eye(size)  # what the sum comes to, without its rounding
    return coefficients.reshape(size**2, -1)
