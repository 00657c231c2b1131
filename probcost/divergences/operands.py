"""From what users pass as p and q to what each method needs."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._data.callables import evaluate
from .._data.checks import Array, as_box, first_index
from ..gaussian import Gaussian
from ..integration.distributions import Distribution, as_distribution
from ..integration.scipy_families import family_of, is_univariate
from .lattice import Discrete
from .survey import Univariate


def is_distribution(value: Any) -> bool:
    """Whether this is a Gaussian, a SciPy distribution, or a list of independent ones."""
    if isinstance(value, list | tuple):
        return bool(value) and is_distribution(value[0])
    if callable(value) and not (hasattr(value, "rvs") or isinstance(value, type)):
        return False  # a kernel density estimate has a logpdf too, but is used as a callable
    return hasattr(value, "logpdf") or hasattr(value, "logpmf")


def is_function(value: Any) -> bool:
    return callable(value) and not is_distribution(value)


def is_table(value: Any) -> bool:
    return isinstance(value, np.ndarray) or not (callable(value) or is_distribution(value))


def as_density(dist: Any, name: str) -> Distribution:
    adapted = as_distribution(dist, name)
    if adapted.nullity:
        raise ValueError(
            f"{name} is singular (rank {adapted.dim - adapted.nullity} of {adapted.dim}), so it "
            "has no density. Only two Gaussians can be compared without one."
        )
    return adapted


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


def check_domain_applies(domain: Any, to_function: bool) -> None:
    if domain is not None and not to_function:
        raise ValueError("domain is for density callables; anything else has its own support.")


def as_domain(domain: Any) -> Array:
    """The (d, 2) ends of a box."""
    if domain is None:
        raise ValueError(
            "A density callable needs domain=(lower, upper), or a pair for each dimension. "
            "The ends may be infinite."
        )
    return as_box(domain, "domain")


def log_of_function(
    function: Callable[..., Any], name: str, logits: bool, columns: bool = False
) -> Callable[..., Array]:
    """A callable's log density at n points, with what it returns checked.

    With `columns`, even points on the line reach it with shape (n, 1).
    """

    def log_density(x: Array) -> Array:
        with np.errstate(all="ignore"):
            values = evaluate(function, x.reshape(len(x), -1) if columns else x, name)
        if values.ndim and values.shape not in {(len(x),), (len(x), 1)}:
            raise ValueError(
                f"{name} must return one value a point, but gave shape {values.shape} for points "
                f"of shape {x.shape}."
            )
        values = np.broadcast_to(values.ravel(), len(x))
        if logits:
            return values
        # A formula such as 1 - x**2 can round to just below zero where it ends.
        if (negative := values < -1e-14 * np.fmax.reduce(values, initial=0)).any():
            (i,) = first_index(negative)
            raise ValueError(
                f"{name} is negative, {values[i]:g}, at x = {x[i]}. For a log density, pass "
                "logits=True."
            )
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(values, 0))

    return log_density


def univariate_function(log_density: Callable[..., Array], name: str, box: Array) -> Univariate:
    lower, upper = box[0].tolist()
    centre = 0.0 if lower <= 0 <= upper else lower if math.isfinite(lower) else upper
    return Univariate(name, log_density, (lower, upper), (centre,), known=False)


def univariate_distribution(dist: Any, adapted: Distribution, name: str) -> Univariate:
    def formula(x: Array) -> Array:
        return adapted.logpdf(x[:, None])

    if isinstance(dist, list | tuple):
        return univariate_distribution(dist[0], adapted, name)
    if not is_univariate(dist):  # a multivariate family, in one dimension
        centre = adapted.sample(1, np.random.default_rng(0)).item()
        return Univariate(name, formula, (-math.inf, math.inf), (centre,), known=True)
    lower, upper = (float(np.ravel(end)[0]) for end in dist.support())
    centre = float(np.ravel(dist.median())[0])
    family = family_of(dist)
    if getattr(family, "name", None) == "vonmises":  # SciPy repeats it along the whole line
        return Univariate(name, formula, (-math.pi, math.pi), (0.0,), known=True)
    if not adapted.discrete_axes:
        marks = (centre, *(float(part.median()) for part in getattr(dist, "components", ())))
        return Univariate(name, formula, (lower, upper), marks, known=True)
    if hasattr(family, "xk"):
        return _listed_mass(name, family.xk + (lower - family.xk[0]), family.pk)
    return Discrete(name, formula, (lower, upper), (centre,), known=True, offset=centre % 1)


def _listed_mass(name: str, atoms: Array, masses: Array) -> Discrete:
    """SciPy compares every point with every atom; a search takes less time and memory."""

    def formula(x: Array) -> Array:
        i = np.minimum(np.searchsorted(atoms, x), len(atoms) - 1)
        return np.where(atoms[i] == x, np.log(masses[i]), -np.inf)

    return Discrete(name, formula, (atoms[0], atoms[-1]), (atoms[0],), known=True, atoms=atoms)
