"""Suprema that no point attains: limits at infinity, and poles."""

import math

import numpy as np
import pytest

import probcost as pc
from probcost import costs


@pytest.mark.parametrize(
    ("true", "expected"),
    [
        (lambda x: 1 - (1 + x) ** -0.1, 1),
        (lambda x: 1 - (1 + x) ** -0.001, 1),
        (lambda x: 1 - (1 + x**2) ** -0.01, 1),
        (lambda x: 3 - 3 / np.log(np.e + x), 3),
        (lambda x: 1 - 1 / math.sqrt(math.log(math.e + x)), 1),
        (lambda x: x / (1e20 + x), 1),
        (lambda x: x / np.sqrt(1 + x**2), 1),
        (lambda x: x * np.exp(-x / 1e20) / 1e20, 1 / np.e),
        (np.sin, 1),
        (np.arctan, np.pi / 2),
        (lambda x: x**0.001, np.inf),
        (lambda x: np.log(np.log(np.e + x)), np.inf),
        (lambda x: np.log(1 + x**2), np.inf),
        (lambda x: x * np.sin(x), np.inf),
        (lambda x: np.log1p(x) * np.cos(x), np.inf),
        (np.exp, np.inf),
    ],
)
def test_limits_at_infinity(true, expected):
    assert costs.sup_error(true, lambda x: 0, domain=(0, np.inf)) == pytest.approx(expected, 1e-5)
    mirrored = costs.sup_error(lambda x: true(-x), lambda x: 0, domain=(-np.inf, 0))
    assert mirrored == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize(
    ("true", "expected"),
    [
        (lambda x: np.sqrt(x**2 + x), 0.5),
        (lambda x: x + np.sin(x), 1),
        (lambda x: x, 0),
        (lambda x: x + np.log1p(x), np.inf),
        (lambda x: x + np.exp(-x), 1),
    ],
)
def test_rounding_in_huge_functions_is_no_difference(true, expected):
    assert costs.sup_error(true, lambda x: x, domain=(0, np.inf)) == pytest.approx(expected, 1e-5)


def test_a_limit_that_cannot_be_told_is_reported():
    with pytest.warns(pc.AccuracyWarning, match="still growing"):
        costs.sup_error(lambda x: 1 - 1 / np.log(np.log(20 + x)), lambda x: 0, domain=(0, np.inf))


@pytest.mark.parametrize(
    ("true", "expected"),
    [
        (np.tan, np.inf),
        (lambda x: np.log(np.abs(x**2 - 2)), np.inf),
        (lambda x: np.where(x**2 > 2, np.abs(x**2 - 2) ** -0.1, 0), np.inf),
        (lambda x: 1 / (1e-16 + (x - 0.7) ** 2), 1e16),
        (lambda x: 2 - np.abs(x - 0.7) ** 0.5, 2),
        (lambda x: np.sin(1 / x), 1),
    ],
)
def test_a_pole_between_floats_is_infinite_and_a_sharp_peak_is_not(true, expected):
    assert costs.sup_error(true, lambda x: 0, domain=(0, 2)) == pytest.approx(expected, 1e-6)


@pytest.mark.parametrize(
    ("true", "expected"),
    [(lambda r: 1 / r, np.inf), (np.log, np.inf), (lambda r: 1 / (1e-6 + r), 1e6)],
)
def test_a_pole_in_a_box(true, expected):
    def radial(x):
        return true(np.hypot(x[:, 0] ** 2 - 2, x[:, 1] ** 2 - 3))

    assert costs.sup_error(radial, lambda x: 0, domain=[(0, 2)] * 2) == pytest.approx(expected)
