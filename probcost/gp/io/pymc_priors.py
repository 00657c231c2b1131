"""The priors of the hyperparameters as PyMC variables."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..model.priors import Given, Prior, Related


def hyperparameter_variables(prior: Prior) -> list[Any]:
    """A variable for each entry of theta, on its natural scale, in the current model."""
    groups = {entry: related for related in prior.defaults for entry in related.entries}
    deviations: dict[int, Any] = {}  # of a group's logs so far, summed, by its first entry
    variables = []
    for i, name in enumerate(prior.variable_names):
        if i in prior.given:
            variables.append(_given(name, prior.given[i]))
            continue
        related = groups[i]
        first, earlier = related.entries[0], related.entries.index(i)
        centre, so_far = related.centres[earlier], deviations.get(first, 0.0)
        pull, sd = _given_earlier(related, earlier)
        variables.append(pm.LogNormal(name, centre + pull * so_far, sd))
        deviations[first] = so_far + (pt.log(variables[-1]) - centre)
    return variables


def _given_earlier(related: Related, earlier: int) -> tuple[np.float64, np.float64]:
    """An entry's regression on the sum of the earlier ones, and the sd that is left."""
    rho = np.float64(related.correlation)
    pull = rho / (1 + (earlier - 1) * rho)
    return pull, related.sd * np.sqrt(1 - earlier * rho * pull)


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
