"""A fit as a PyMC model."""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..hyperparameters.priors import Prior
from ..inference.fit import Fit
from ..model.means import Trend
from ..solvers.exact import Exact
from .pymc_kernels import check_kernel, covariance
from .pymc_priors import hyperparameter_variables

_MOST_ROWS = 5000
_JITTER = 1e-9  # on a latent function's variance, and relative to it


def build_model(fit: Fit, priors: Any) -> pm.Model:
    data, X, fitted = fit.data, fit.data.X, fit.hyperparameters
    if len(X) > _MOST_ROWS:
        raise ValueError(
            f"PyMC would factorise the covariance of all {len(X):,} rows at every step, so to_pymc "
            f"takes at most {_MOST_ROWS:,}. Fit a subset, or use hyperposterior()."
        )
    check_kernel(fitted.kernel)
    prior = Prior.of(fit, priors)
    with pm.Model(model=None) as model:
        variables = hyperparameter_variables(prior)
        matrix = covariance(fitted.kernel, X, iter(variables))
        level = variables[-1] if fitted.noise.is_tuned else fitted.noise.level
        relative = replace(fitted.noise, level=1.0).of_rows(data).jacobian[0]
        noise, means = level * relative + data.known_noise, _means(fit, prior.y_scale)
        if fit.likelihood.is_conjugate:
            floor = Exact().noise_floor(len(X)) * pt.diag(matrix)
            matrix += pt.diag(pt.maximum(noise, floor))
            pm.MvNormal("y", means[:, 0], matrix, observed=data.transform(data.y))
        else:
            y = fit.likelihood.in_pymc(pm, _latent(fit, means, matrix), noise, data.y)
            if (data.weights != 1).any():
                pm.Potential("weights", (data.weights - 1) * pm.logp(y, model.rvs_to_values[y]))
        if data.log_jacobian:
            pm.Potential("jacobian", pt.as_tensor(data.log_jacobian))
    return model


def _means(fit: Fit, scale: float) -> Any:
    """Each function's prior mean, of shape (rows, functions).

    The sampler moves the coefficients of an orthonormal basis, in units of y's spread. Only
    differences between classes matter, so with the softmax their coefficients sum to 0.
    """
    mean, offset = fit.mean, fit.data.offset[:, None]
    if not isinstance(mean, Trend):
        return pt.as_tensor(offset)
    if len(fit.optimum.processes) == 1:
        coefficients = scale * pm.Flat("mean_raw", shape=len(mean.pilot))[:, None]
    else:
        free = scale * pm.Flat("mean_raw", shape=(len(mean.pilot), len(fit.optimum.processes) - 1))
        coefficients = pt.concatenate([-free.sum(axis=1, keepdims=True), free], axis=1)
    total = mean.pilot[:, None] + coefficients
    shown = total[0]
    if mean.has_slopes:
        slopes = pt.dot(mean.directions, total[1:])
        shown = pt.concatenate([(total[0] - pt.dot(mean.center, slopes))[None], slopes]).T
    pm.Deterministic("mean", shown[0] if len(fit.optimum.processes) == 1 else shown)
    return offset + pt.dot(mean.basis(fit.data.X), coefficients)


def _latent(fit: Fit, means: Any, matrix: Any) -> Any:
    """The function, as its mean plus the covariance's factor times standard normals."""
    X, count = fit.data.X, len(fit.optimum.processes)
    jitter = _JITTER * pt.diag(matrix).mean() * np.eye(len(X))
    normals = pm.Normal("f_raw", shape=(len(X), count))
    f = means + pt.dot(pt.linalg.cholesky(matrix + jitter), normals)
    return pm.Deterministic("f", f[:, 0] if count == 1 else f)
