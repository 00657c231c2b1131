"""The automatic model in PyMC, with the power of y and the noise's pattern sampled as well."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from probcost.gp.hyperparameters.priors import Prior
from probcost.gp.io.pymc_kernels import covariance
from probcost.gp.io.pymc_priors import hyperparameter_variables


def sampled_quantiles(gp, new, levels, draws=500):
    """Predictive quantiles of shape (rows, levels), from NUTS and the textbook's formulas."""
    fit = gp._fits[0]
    y, transform, pattern = fit.data.y, fit.data.transform, fit.hyperparameters.noise.pattern
    X, rows = np.vstack([fit.data.X, fit.inputs(new)]), len(y)
    size = transform.center - transform.origin
    ratios = (y - transform.origin) / size
    with pm.Model():
        *of_kernel, level = hyperparameter_variables(Prior.of(fit))
        power = pm.Normal("power", *(x.item() for x in transform.prior))
        weights = pattern.prior_sds * pm.Normal("weights", shape=len(pattern))
        noise = level * pt.exp(pt.dot(pattern.features(X), weights))
        matrix = covariance(fit.hyperparameters.kernel, X, iter(of_kernel)) + pt.diag(noise)
        matrix += 100 * y.var()  # the mean, all but flat
        z = size * pt.expm1(power * np.log(ratios)) / power
        known = pm.MvNormal.dist(np.zeros(rows), matrix[:rows, :rows])
        pm.Potential("y", pm.logp(known, z) + (power - 1) * np.log(ratios).sum())
        solved = pt.linalg.solve(matrix[:rows, :rows], matrix[:rows, rows:])
        pm.Deterministic("mean", z @ solved)
        pm.Deterministic("variance", pt.diag(matrix[rows:, rows:] - matrix[rows:, :rows] @ solved))
        found = pm.sample(draws, tune=draws, chains=2, cores=1, random_seed=0, progressbar=False)
    power, mean, variance = (
        np.concatenate(found.posterior[k].values) for k in ("power", "mean", "variance")
    )
    z = np.random.default_rng(0).normal(mean, np.sqrt(variance), (200, *mean.shape))
    inner = np.maximum(1 + power[:, None] * z / size, 1e-12)
    return np.quantile(transform.origin + size * inner ** (1 / power[:, None]), levels, (0, 1)).T
