"""Reasons not to trust a fit, each with what to do. An empty one means that there is none."""

import numpy as np

from ..._data.checks import Array
from ..._data.table import Schema
from ...kernels import Kernel
from ..model.hyperprior import tuning_preset
from .fit import Fit

_FEW_HYPERPARAMETERS = 12


def about_tuning(fit: Fit, converged: bool, is_averaged: bool) -> str:
    tuned, rows = len(fit.hyperparameters.theta), len(fit.data)
    has_prior = is_averaged or fit.is_automatic or tuning_preset(fit.likelihood)
    if tuned > max(rows / 2, _FEW_HYPERPARAMETERS) and not has_prior:
        return (
            f"{rows} rows cannot settle {tuned} hyperparameters, so intervals will be too narrow. "
            "Use average='auto', fewer columns, or one shared length scale, as in "
            "Matern(lengthscale=1.0)."
        )
    if not converged:
        return (
            "The search for hyperparameters ended before it reached an optimum. "
            "Try a simpler kernel, or fix the hyperparameters that you know."
        )
    return ""


def about_periods(kernel: Kernel, inputs: Schema, X: Array) -> str:
    """Of a bound kernel as it was given. Twelve, on monthly dates, is seldom meant as 12 days."""
    for leaf in kernel.leaves():
        if not isinstance(periods := getattr(leaf, "period", None), np.ndarray | float):
            continue
        for column, period in np.broadcast(leaf.positions, periods):
            gaps = np.diff(np.unique(X[:, column]))
            if inputs.columns[column].kind == "dates" and len(gaps) and period < gaps.min():
                return (
                    f"Dates count in days, and a period of {period:.4g} days is shorter than any "
                    f"gap between rows, {gaps.min():.4g} or more. For a year, give period=365.25."
                )
    return ""


def about_posterior(fit: Fit) -> str:
    of_solver = next(filter(None, (each.posterior.warning for each in fit.optimum.processes)), "")
    return of_solver or _about_jitter(fit) or fit.likelihood.warning(fit.data.y) or _about_mean(fit)


def _about_mean(fit: Fit) -> str:
    """A slope that alone separates zeros from other counts grows without bound."""
    if fit.likelihood.is_additive or fit.data.targets.shape[1] <= 2:
        return ""
    prior = fit.hyperparameters.kernel.diagonal(fit.data.X).max()
    if all(each.mean_covariance.max() < 1e3 * (1 + prior) for each in fit.optimum.processes):
        return ""
    return (
        "The data leave the slopes of mean='linear' unbounded, so predictions are far too vague. "
        "Use mean='constant' with a Linear term in the kernel."
    )


def _about_jitter(fit: Fit) -> str:
    """If jitter, not the noise, is what explains the data, intervals are too narrow."""
    if not fit.jitter.any():
        return ""
    process, y = fit.optimum.processes[0], fit.data.residual
    missed = np.abs(fit.jitter * (process.posterior.solved @ process.weights)).max()
    if missed <= 1e-3 * np.abs(y).max():
        return ""
    return (
        f"With so little noise this kernel cannot pass through the data: it misses by up to "
        f"{missed:.3g}, and its intervals are too narrow. Use noise=None, or a rougher kernel."
    )
