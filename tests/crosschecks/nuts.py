"""Sample a PyMC model with NUTS, and judge exact answers against the draws.

Draws have shape (chains, draws, ...). Errors are measured in ArviZ's Monte Carlo standard errors,
so they allow for autocorrelation. Compiling a model costs more than sampling it: put independent
problems in one model, and sample it in a module's fixture.
"""

import arviz as az
import numpy as np
import pymc as pm
import xarray as xr

MAX_STANDARD_ERRORS = 4.5  # A right answer fails one comparison in 150,000.
MAX_R_HAT = 1.01
MIN_EFFECTIVE_DRAWS = 400  # With fewer, a wide standard error could excuse a wrong answer.


def sample(model, draws=2000, tune=500, seed=0, **options):
    """Two chains of draws of each variable and deterministic, by name."""
    with model:
        trace = pm.sample(
            draws,
            tune=tune,
            chains=2,
            cores=1,
            random_seed=seed,
            nuts_sampler="pymc",
            progressbar=False,
            compute_convergence_checks=False,
            **options,
        )
    assert not trace.sample_stats["diverging"].values.any(), "NUTS diverged"
    return {name: values.values for name, values in trace.posterior.data_vars.items()}


def _diagnose(statistic, draws, **options):
    columns = draws.reshape(*draws.shape[:2], -1)
    dataset = xr.Dataset({"x": (("chain", "draw", "column"), columns)})
    return statistic(dataset, **options)["x"].values.reshape(draws.shape[2:])


def assert_mean(draws, expected):
    """The chains have mixed, and their mean is `expected` to within Monte Carlo error."""
    assert np.shape(expected) == draws.shape[2:]
    assert _diagnose(az.rhat, draws).max() < MAX_R_HAT
    assert _diagnose(az.ess, draws, method="mean").min() > MIN_EFFECTIVE_DRAWS
    errors = (draws.mean(axis=(0, 1)) - expected) / _diagnose(az.mcse, draws, method="mean")
    assert np.abs(errors).max() < MAX_STANDARD_ERRORS, f"off by {errors} standard errors"


def assert_covariance(draws, expected):
    """Draws of shape (chains, draws, dim) have the covariance `expected`."""
    centred = draws - draws.mean(axis=(0, 1))
    assert_mean(centred[..., :, None] * centred[..., None, :], expected)


def assert_moments(draws, mean, cov):
    assert_mean(draws, mean)
    assert_covariance(draws, cov)
