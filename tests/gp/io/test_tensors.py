"""Predictions inside PyTensor graphs and PyMC models."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import probcost as pc
from probcost.kernels import Matern
from tests.gp.models import MODELS, fitted
from tests.gp.problems import central_differences

pytestmark = pytest.mark.pymc


def evaluate(outputs, variable, value):
    return pytensor.function([variable], outputs, mode="FAST_COMPILE")(value)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "automatic"])
def test_values_and_gradients_are_those_of_predict(name):
    gp, new = fitted(name)
    X = pt.tensor(shape=new.shape)
    mean, std = gp.predict_tensor(X)
    found = evaluate([mean, std, pt.grad((mean + 3 * std).sum(), X)], X, new)
    assert_allclose(found[:2], gp.predict(new, return_std=True), rtol=1e-12)
    d_mean, d_var = gp.predict_gradient(new)
    expected = d_mean + 1.5 * d_var / found[1][:, None]
    assert_allclose(found[2], expected.reshape(new.shape), rtol=1e-3, atol=1e-5)


def test_a_dict_mixes_tensors_with_labels_and_dates():
    (gp, new), size = fitted("automatic"), pt.dscalar()
    mean, _ = gp.predict_tensor({"size": size, "kind": new.kind, "day": new.day}, latent=True)
    values, slope = evaluate([mean, pt.grad(mean.sum(), size)], size, 20.0)

    def predict(size):
        return gp.predict(new.assign(size=size[0]), latent=True)

    assert_allclose(values, predict([20.0]))
    assert_allclose(slope, central_differences(predict, np.array([20.0])).sum(), rtol=1e-5)
    with pytest.raises(ValueError, match="cannot hold the labels"):
        gp.predict_tensor(pt.dmatrix())
    with pytest.raises(ValueError, match=r"lacks \['day'\]"):
        gp.predict_tensor({"size": size, "kind": "a"})


def test_a_calibration_has_the_posterior_that_quadrature_gives():
    x, grid = np.linspace(0, 2, 6), np.linspace(0, 2, 2001)
    gp = pc.GPRegressor(Matern(), average=False).fit(x, np.exp(x))
    with pm.Model() as model:
        mean, std = gp.predict_tensor(pm.Uniform("x", 0, 2))
        pm.Normal("y", mean, pt.sqrt(std**2 + 0.3**2), observed=[3.0])
    mean, std = gp.predict(grid, return_std=True)
    density = stats.norm.pdf(3.0, mean, np.hypot(std, 0.3))
    centre = np.average(grid, weights=density)
    spread = np.average((grid - centre) ** 2, weights=density) ** 0.5
    draws = pc.fit_vi(model).sample(4000)["x"]
    assert_allclose([draws.mean(), draws.std()], [centre, spread], atol=0.1 * spread)
