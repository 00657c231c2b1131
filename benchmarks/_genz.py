"""Genz's six families of test integrands on the unit cube, with their exact integrals."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import integrate, special


class Problem(NamedTuple):
    f: Callable
    exact: float


def oscillatory(a, u):
    exact = np.cos(2 * np.pi * u[0] + a.sum() / 2) * np.prod(2 * np.sin(a / 2) / a)
    return Problem(lambda x: np.cos(2 * np.pi * u[0] + x @ a), exact)


def product_peak(a, u):
    exact = np.prod(a * (np.arctan(a * (1 - u)) + np.arctan(a * u)))
    return Problem(lambda x: 1 / np.prod(a**-2 + (x - u) ** 2, axis=1), exact)


def corner_peak(a, u):
    # The usual sum over corners cancels badly. Writing the power as a gamma integral does not.
    d = len(a)

    def mixing(t):
        return t**d * np.exp(-t) / math.factorial(d) * np.prod(special.exprel(-t * a))

    exact = integrate.quad(mixing, 0, 200, points=[1, d], epsabs=0, epsrel=1e-13)[0]
    return Problem(lambda x: (1 + x @ a) ** -(d + 1.0), exact)


def gaussian(a, u):
    exact = np.prod(np.sqrt(np.pi) / (2 * a) * (special.erf(a * (1 - u)) + special.erf(a * u)))
    return Problem(lambda x: np.exp(-((x - u) ** 2) @ a**2), exact)


def continuous(a, u):
    exact = np.prod(-(np.expm1(-a * u) + np.expm1(-a * (1 - u))) / a)
    return Problem(lambda x: np.exp(-np.abs(x - u) @ a), exact)


def discontinuous(a, u):
    ends = np.where(np.arange(len(a)) < 2, u, 1)
    exact = np.prod(np.expm1(a * ends) / a)
    return Problem(lambda x: np.exp(x @ a) * (x[:, :2] < u[:2]).all(axis=1), exact)


# Genz's usual difficulties: the sum of each family's coefficients.
FAMILIES = {
    oscillatory: 9.0,
    product_peak: 7.25,
    corner_peak: 1.85,
    gaussian: 7.03,
    continuous: 20.4,
    discontinuous: 4.3,
}


def random_problem(family, dim, seed, difficulty=1.0):
    """A member of the family with random coefficients and centre."""
    a, u = np.random.default_rng([seed, dim]).uniform(0.05, 0.95, (2, dim))
    return family(a * difficulty * FAMILIES[family] / a.sum(), u)
