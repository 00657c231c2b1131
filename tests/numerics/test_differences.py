import numpy as np
from numpy.testing import assert_allclose

from probcost._numerics.differences import AdaptiveJacobian, derivative, jacobian, quadratic


def test_derivative_broadcasts():
    x = np.linspace(-1, 1, 5)
    assert_allclose(derivative(lambda h: np.sin(x + h)), np.cos(x), rtol=1e-9)


def test_jacobian_of_rows_skips_coordinates_without_a_step():
    x = np.random.default_rng(0).normal(size=(4, 3))
    slopes = jacobian(lambda x: np.array([x.prod(axis=1), x.sum(axis=1)]), x, [1e-5, 0, 1e-5])
    expected = np.array([x.prod(axis=1, keepdims=True) / x, np.ones((4, 3))]) * [1, 0, 1]
    assert_allclose(slopes, expected, rtol=1e-8)
    assert_allclose(jacobian(lambda x: x[:, 0], x, 0), np.zeros((4, 3)))


def test_jacobian_keeps_above_a_bound_and_survives_a_huge_offset():
    slopes = jacobian(
        lambda x: np.sqrt(x[0]) ** 2 + 3 * (x[1] - 1e18), np.array([0, 1e18]), lower=0
    )
    assert_allclose(slopes, [1, 3])


def test_hessian_of_a_quadratic():
    matrix = np.array([[2.0, -1.0], [-1.0, 5.0]])
    _, slope, found = quadratic(lambda x: x @ matrix @ x / 2, np.ones(2), np.array([1e-2, 1e-3]))
    assert_allclose(found, matrix, rtol=1e-8)
    assert_allclose(slope, matrix.sum(axis=1), rtol=1e-8)


def test_adaptive_steps_find_a_narrow_peak_far_from_zero():
    t, w = np.linspace(-2, 2, 9), np.array([1.7e9])
    slopes = AdaptiveJacobian(lambda w: np.exp(-((t + 1.7e9 - w) ** 2) / 2), w)(w)
    assert_allclose(slopes[:, 0], t * np.exp(-(t**2) / 2), atol=1e-4)
