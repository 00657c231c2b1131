"""Every gradient against a finite difference of its own cost."""

from functools import partial

import numpy as np
import pytest

from probcost import costs


def problems(n, rng):
    """Each is a cost of one argument, with a value of that argument."""
    y, pred, std = rng.lognormal(size=(3, n, 3))
    labels, soft, chances = rng.integers(3, size=n), *rng.dirichlet([9, 9, 9], (2, n))

    def in_part(score, part):
        def cost(value, **options):
            forecast = (value, std) if part == 0 else (pred, value)
            total, gradients = score(y, *forecast, **options)
            return total, gradients[part]

        return cost, (pred, std)[part]

    return {
        "l2": (partial(costs.l2_error, y), pred),
        "mse": (partial(costs.mse, y), pred),
        "half mse": (partial(costs.half_mse, y), pred),
        "softmax loss": (partial(costs.softmax_loss, labels), pred),
        "soft softmax loss": (partial(costs.softmax_loss, soft), pred),
        "log loss": (partial(costs.log_loss, labels), chances),
        "soft log loss": (partial(costs.log_loss, soft), chances),
        "binary log loss": (partial(costs.log_loss, labels % 2), chances[:, 0]),
        "nll in the mean": in_part(costs.nll, 0),
        "nll in the std": in_part(costs.nll, 1),
        "crps in the mean": in_part(costs.crps, 0),
        "crps in the std": in_part(costs.crps, 1),
    }


def assert_gradient(cost, point, rng):
    step = 1e-7 * rng.uniform(-1, 1, point.shape)
    slope = (cost(point + step, grad=True)[0] - cost(point - step, grad=True)[0]) / 2
    gradient = cost(point, grad=True)[1]
    assert gradient.shape == point.shape
    assert slope == pytest.approx(np.sum(gradient * step), rel=1e-4, abs=0)


@pytest.mark.parametrize("name", problems(1, np.random.default_rng(0)))
@pytest.mark.parametrize("n", [4, 4000])
@pytest.mark.parametrize("weighted", [False, True])
def test_gradient(name, n, weighted):
    rng = np.random.default_rng(0)
    cost, point = problems(n, rng)[name]
    assert_gradient(partial(cost, sample_weight=np.arange(n) if weighted else None), point, rng)


def test_the_subgradient_of_the_sup_error():
    rng = np.random.default_rng(0)
    for y, pred in rng.normal(size=(5, 2, 3, 4)):
        assert_gradient(partial(costs.sup_error, y.T), pred.T, rng)


def test_a_scalar_std_gets_a_scalar_gradient():
    _, (_, d_std) = costs.nll([1, -3], [0, 0], np.sqrt(5), grad=True)
    assert d_std == pytest.approx(0)
