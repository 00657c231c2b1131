"""The priors of the hyperparameters as PyMC variables."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..hyperparameters.priors import Given, Prior


def hyperparameter_variables(prior: Prior) -> list[Any]:
    """A variable for each entry of theta, on its natural scale, in the current model.

    The hyperprior is a joint Gaussian, so each entry is conditioned on the earlier ones.
    """
    variables: list[Any] = []
    for i, name in enumerate(prior.variable_names):
        if i in prior.given:
            variables.append(_given(name, prior.given[i]))
            continue
        mean, covariance = prior.outline.mean, prior.outline.cov
        related = np.flatnonzero(covariance[i, :i])
        slopes = np.linalg.solve(covariance[np.ix_(related, related)], covariance[i, related])
        shift = sum(
            b * (pt.log(variables[j]) - mean[j]) for j, b in zip(related, slopes, strict=True)
        )
        sd = np.sqrt(covariance[i, i] - slopes @ covariance[i, related])
        variables.append(pm.LogNormal(name, mean[i] + shift, sd))
    return variables


def _given(name: str, given: Given) -> Any:
    frozen = given.distribution
    family = frozen.dist.name
    shapes = (frozen.dist.shapes or "").replace(",", " ").split()
    arguments = dict(zip([*shapes, "loc", "scale"], frozen.args, strict=False)) | frozen.kwds
    loc, scale = np.float64(arguments.get("loc", 0)), np.float64(arguments.get("scale", 1))
    if family == "uniform":
        return pm.Uniform(name, given.low, given.high)
    if family in ("norm", "truncnorm"):
        upper = given.high if np.isfinite(given.high) else None
        return pm.TruncatedNormal(name, loc, scale, lower=given.low, upper=upper)
    if family not in _FROM_ZERO or loc:
        raise ValueError(
            f"to_pymc cannot translate the prior of {name!r}, {family} with loc={loc:g}. It knows "
            f"uniform, norm and truncnorm, and with loc=0 {', '.join(_FROM_ZERO)}."
        )
    kind, parameters = _FROM_ZERO[family](scale, *(np.float64(arguments[s]) for s in shapes))
    return kind(name, **parameters)


# From SciPy's scale and shapes, to PyMC's distribution and its parameters.
_FROM_ZERO: dict[str, Callable[..., tuple[Any, dict[str, Any]]]] = {
    "lognorm": lambda scale, s: (pm.LogNormal, {"mu": np.log(scale), "sigma": s}),
    "gamma": lambda scale, a: (pm.Gamma, {"alpha": a, "beta": 1 / scale}),
    "invgamma": lambda scale, a: (pm.InverseGamma, {"alpha": a, "beta": scale}),
    "expon": lambda scale: (pm.Exponential, {"lam": 1 / scale}),
    "halfnorm": lambda scale: (pm.HalfNormal, {"sigma": scale}),
    "halfcauchy": lambda scale: (pm.HalfCauchy, {"beta": scale}),
    "weibull_min": lambda scale, c: (pm.Weibull, {"alpha": c, "beta": scale}),
}
