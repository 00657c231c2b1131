"""Reading SciPy's frozen distributions: their family, their parameters and their parts."""

from typing import Any

import numpy as np
import scipy  # its submodules load on first use

from .._data.checks import Array
from .._numerics.constants import SMALLEST
from ..gaussian import Gaussian
from ..integration.scipy_families import family_name, family_of, is_discrete, is_univariate

# The attributes in which multivariate families keep their parameters.
_ATTRIBUTES = {
    "dirichlet": ["alpha"],
    "multinomial": ["n", "p"],
    "wishart": ["df", "scale"],
    "invwishart": ["df", "scale"],
}


def parameters(dist: Any) -> list[Array] | None:
    """A named family's parameters, in SciPy's order and with defaults filled in.

    None unless they are valid, finite, and describe a single distribution.
    """
    if name_list := _ATTRIBUTES.get(family_name(dist)):
        values = [getattr(dist, name) for name in name_list]
        single = family_name(dist) != "multinomial" or (np.ndim(dist.n), dist.p.ndim) == (0, 1)
        valid = not np.any(getattr(dist, "npcond", False))  # a multinomial's verdict on n and p
    elif family_of(dist) is dist and dist.numargs:
        return None
    else:
        defaults = {"loc": 0} if is_discrete(dist) else {"loc": 0, "scale": 1}
        names = [*(family_of(dist).shapes or "").replace(",", " ").split(), *defaults]
        given = dict(zip(names, getattr(dist, "args", ()), strict=False))
        values = [(defaults | given | getattr(dist, "kwds", {}))[name] for name in names]
        single, valid = not any(map(np.ndim, values)), not np.isnan(dist.support()).any()
    arrays = [np.asarray(value, dtype=float) for value in values]
    return arrays if single and valid and all(np.isfinite(a).all() for a in arrays) else None


def is_named_count(dist: Any) -> bool:
    """Whether it is a single, valid member of one of SciPy's discrete univariate families."""
    named = isinstance(family_of(dist), scipy.stats.rv_discrete) and family_name(dist)
    return bool(named and parameters(dist))


def independent_parts(dist: Any) -> list[Any] | None:
    """The univariate distributions of which `dist` is the product, if it plainly is one."""
    if isinstance(dist, Gaussian):
        plain = dist.is_diagonal or dist.dim == 1
        return list(map(Gaussian, dist.mean, dist.variance)) if plain else None
    if isinstance(dist, list | tuple):
        parts = [independent_parts(member) for member in dist]
        return [part for group in parts for part in group or ()] if all(parts) else None
    shape = np.shape(dist.support()[0]) if is_univariate(dist) else None
    if shape == ():
        return [dist]
    if shape is None or len(shape) > 1 or not hasattr(dist, "kwds"):
        return None

    def entry(parameter: Any, i: int) -> Any:
        return np.broadcast_to(parameter, shape)[i]

    return [
        dist.dist(
            *(entry(a, i) for a in dist.args), **{k: entry(a, i) for k, a in dist.kwds.items()}
        )
        for i in range(shape[0])
    ]


def mass_at_ends(dist: Any) -> float:
    """The chance, about, that a draw is nearer to an end of its support than floats can tell."""
    if family_name(dist) == "dirichlet":
        return scipy.special.betainc(dist.alpha, dist.alpha.sum() - dist.alpha, SMALLEST).sum()
    total = 0.0
    for part in independent_parts(dist) or ():
        if is_univariate(part) and not is_discrete(part):
            ends = np.array(part.support())
            inner = ends + np.array([1, -1]) * np.maximum(np.abs(np.spacing(ends)), SMALLEST)
            total += np.nansum(np.abs(part.cdf(inner) - [0, 1]))
    return total


def extreme_counts(dist: Any) -> Array | None:
    """For counts with a fixed total: a row for each class, in which it has as many as it can."""
    if family_name(dist) not in ("multinomial", "multivariate_hypergeom"):
        return None
    most = np.ravel(dist.m if hasattr(dist, "m") else dist.n * (dist.p > 0))
    rows = []
    for i in range(len(most)):
        filled = np.minimum(np.cumsum(np.roll(most, -i)), np.ravel(dist.n))
        rows.append(np.roll(np.diff(filled, prepend=0), i))
    return np.array(rows, dtype=float)
