"""Faulty targets and arguments get errors that name the cause."""

import numpy as np
import pytest

import probcost as pc


def bowl(x):
    return -(x**2).sum(axis=1) / 2


@pytest.mark.parametrize(
    ("grad", "component"),
    [
        (lambda x: x, ""),
        (lambda x: -2 * x, ""),
        (lambda x: 0 * x, ""),
        (lambda x: -x * [1, 1.1, 1], "component 1"),
        (lambda x: -x - [0, 0, 1] * x**3 / 5, "component 2"),
    ],
)
def test_refuses_a_wrong_gradient(grad, component):
    with pytest.raises(ValueError, match=f"not the gradient.*{component}"):
        pc.fit_vi(pc.LogDensity(bowl, grad, dim=3))


@pytest.mark.parametrize(
    ("logp", "grad"),
    [
        (lambda x: -np.abs(x).sum(1), lambda x: -np.sign(x)),
        (lambda x: bowl(x) - 1e10, lambda x: -x),
        (lambda x: np.float32(bowl(x - 3) - 500), lambda x: np.float32(3 - x)),
        (lambda x: bowl(1e7 * x - 5), lambda x: -1e7 * (1e7 * x - 5)),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_accepts_a_right_gradient_that_is_hard_to_check(logp, grad, seed):
    assert pc.fit_vi(pc.LogDensity(logp, grad, dim=2), rng=seed).reliable


@pytest.mark.parametrize("dim", range(1, 7))
@pytest.mark.parametrize(
    "logp", [lambda x: -np.sum(x**2), lambda x: -(x[0] ** 2), lambda x: bowl(x)[:, None]]
)
def test_refuses_a_wrongly_shaped_density(logp, dim):
    with pytest.raises(ValueError, match="logp must return shape"):
        pc.fit_vi(logp, dim=dim)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"grad": lambda x: -x.T, "dim": 2}, ValueError, "grad must return shape"),
        ({"grad": lambda x: x * np.nan, "dim": 2}, ValueError, "gradient is not finite"),
        ({"grad": True, "dim": 2}, TypeError, "pair"),
        ({"grad": 2}, TypeError, "dim=3"),
        ({}, TypeError, "number of parameters"),
        ({"dim": 0}, ValueError, "dim must"),
        ({"dim": 2, "start": [1]}, ValueError, "start must have shape"),
        ({"start": [np.nan]}, ValueError, "start contains NaN"),
        ({"dim": 2, "to_variables": lambda x: x}, TypeError, "dict"),
        ({"dim": 2, "to_variables": lambda x: {"a": x[0]}}, ValueError, "one row a point"),
    ],
)
def test_refuses_a_faulty_log_density(arguments, error, message):
    with pytest.raises(error, match=message):
        pc.fit_vi(pc.LogDensity(bowl, **arguments)).sample(5)


def test_refuses_a_start_without_density():
    with pytest.raises(ValueError, match="no start with a finite log density"):
        pc.fit_vi(lambda x: np.full(len(x), -np.inf), dim=2)
    with pytest.raises(ValueError, match="finite at start"):
        pc.fit_vi(pc.LogDensity(lambda x: np.log(x[:, 0]), start=-1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "full"}, "family must be one of"),
        ({"family": "meanfield", "rank": 2}, "rank belongs"),
        ({"rank": 0}, "rank must"),
    ],
)
def test_refuses_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        pc.fit_vi(bowl, dim=2, **options)


def test_refuses_what_is_not_a_target():
    with pytest.raises(TypeError, match="target must be"):
        pc.fit_vi([1, 2])


def test_a_function_may_overwrite_its_argument():
    def logp(x):
        x -= 3
        return bowl(x)

    np.testing.assert_allclose(pc.fit_vi(logp, dim=2).sample(4000)["x"].mean(0), 3, atol=0.07)
