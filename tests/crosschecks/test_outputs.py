"""Two correlated outputs against NUTS on PyMC's own coregionalised model, at fixed values."""

import numpy as np
import pymc as pm
import pytest

import probcost as pc
from probcost.kernels import Matern
from tests.crosschecks import nuts

pytestmark = pytest.mark.pymc


@pytest.mark.slow
def test_a_sparse_output_has_the_posterior_that_nuts_finds():
    rng, x, new = np.random.default_rng(0), np.linspace(0, 1, 16), np.array([0.15, 0.5, 0.9])
    Y = np.outer(np.sin(9 * x), [1, -40]) + rng.normal(0, [0.2, 8], (16, 2))
    Y[8:, 1] = np.nan
    gp = pc.GPRegressor(Matern(), mean=0.0, average=False).fit(x, Y)
    assert gp.correlation_[0, 1] < -0.5

    rows, outputs = np.nonzero(~np.isnan(Y))
    X = np.column_stack([np.r_[np.repeat(new, 2), x[rows]], np.r_[[0, 1] * 3, outputs]])
    covariance, leaves = 0, gp.kernel_.leaves()
    for shape, between in zip(leaves[::2], leaves[1::2], strict=True):
        stds = np.sqrt(shape.variance * between.variance * np.nanmean(Y**2, axis=0))
        correlation = (between.odds - 1) / (between.odds + 1)
        B = np.outer(stds, stds) * [[1, correlation], [correlation, 1]]
        kind = {0.5: pm.gp.cov.Matern12, 2.5: pm.gp.cov.Matern52}[shape.nu]
        along = kind(2, ls=shape.lengthscale, active_dims=[0])
        covariance += along * pm.gp.cov.Coregion(2, B=B, active_dims=[1])
    root = np.linalg.cholesky(covariance(X).eval(mode="FAST_COMPILE"))
    with pm.Model() as model:
        f = pm.Deterministic("f", root @ pm.Normal("z", shape=len(X)))
        pm.Normal("y", f[6:], np.sqrt(gp.noise_[outputs]), observed=Y[rows, outputs])
    draws = nuts.sample(model, draws=1000)["f"][..., :6]

    mean, std = gp.predict(new, return_std=True, latent=True)
    nuts.assert_mean(draws, mean.ravel())
    nuts.assert_mean((draws - mean.ravel()) ** 2, std.ravel() ** 2)
    nuts.assert_covariance(draws, np.cov(gp.sample_y(new, 30_000, latent=True).reshape(6, -1)))
