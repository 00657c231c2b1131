"""p and q as the numerical methods see them: a log density inside a box."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data.checks import Array
from ..integration.distributions import Distribution, as_distribution
from ..integration.scipy_families import family_name, family_of, is_univariate
from .lattice import Discrete
from .operands import as_domain, is_function, log_of_function
from .scipy_objects import independent_parts, parameters
from .survey import Univariate
from .zeros import LogDensity


@dataclass(frozen=True)
class Side:
    """One of p and q.

    Attributes
    ----------
    name : str
    operand : object
        What the user passed.
    formula : callable
        (n, d) -> (n,). The log density inside `box`, plus `log_mass`.
    box : array of shape (d, 2)
        Ends outside which the density is zero.
    distribution : Distribution or None
        None for a callable, which cannot be drawn from.
    angles : tuple of int
        The periodic coordinates, of which `box` holds one turn.
    """

    name: str
    operand: Any
    formula: LogDensity
    box: Array
    distribution: Distribution | None = None
    angles: tuple[int, ...] = ()
    log_mass: float = 0.0

    @property
    def discrete_axes(self) -> set[int]:
        return set(self.distribution.discrete_axes if self.distribution else ())

    def covers(self, x: Array) -> Any:
        return ((self.box[:, 0] <= x) & (x <= self.box[:, 1])).all(axis=1)

    def log_density(self, x: Array) -> Array:
        logs, inside = np.full(len(x), -np.inf), self.covers(x)
        if inside.any():
            logs[inside] = self.formula(x[inside]) - self.log_mass
        return logs

    def wrapped(self, x: Array) -> Array:
        """Points (n, d) with their angles turned into the box."""
        x = x.copy()
        for j in self.angles:
            lower, upper = self.box[j]
            x[:, j] = lower + (x[:, j] - lower) % (upper - lower)
        return x


def as_sides(operands: Sequence[Any], domain: Any, logits: bool) -> list[Side]:
    sides = [
        _of_function(operand, name, domain, logits)
        if is_function(operand)
        else _of_distribution(operand, name)
        for name, operand in zip("pq", operands, strict=False)
    ]
    check_dimensions(len(sides[0].box), len(sides[-1].box))
    if mixed := sides[0].discrete_axes ^ sides[-1].discrete_axes:
        where = f", in coordinate {min(mixed)}" if len(sides[0].box) > 1 else ""
        raise ValueError(f"One of p and q is discrete and the other continuous{where}.")
    sides[-1] = _turned_to(sides[-1], sides[0])
    sides[0] = _turned_to(sides[0], sides[-1])
    return sides


def check_dimensions(p: int, q: int) -> None:
    if p != q:
        raise ValueError(f"p and q differ in dimension: {p} and {q}.")


def _of_function(function: Any, name: str, domain: Any, logits: bool) -> Side:
    box = as_domain(domain)
    log_density = log_of_function(function, name, logits, columns=np.ndim(domain) == 2)
    if len(box) > 1:
        return Side(name, function, log_density, box)
    # A distribution's own pdf may underflow before its support ends, and so hide that end.
    owner: Any = getattr(function, "__self__", None)
    if is_univariate(owner) and family_name(owner) and parameters(owner):
        narrowed = np.clip(box, *owner.support())
        box = narrowed if function.__name__ in ("pdf", "logpdf") and np.ptp(narrowed) else box
    return Side(name, function, lambda x: log_density(x[:, 0]), box)


def _of_distribution(dist: Any, name: str) -> Side:
    adapted = as_distribution(dist, name)
    if adapted.nullity:
        raise ValueError(
            f"{name} is singular (rank {adapted.dim - adapted.nullity} of {adapted.dim}), so it "
            "has no density. Only two Gaussians can be compared without one."
        )
    box, angles = np.tile([-math.inf, math.inf], (adapted.dim, 1)), []
    for j, part in enumerate(independent_parts(dist) or ()):
        if family_name(part) == "vonmises" and (given := parameters(part)):
            _, loc, scale = given  # SciPy repeats the density along the whole line.
            box[j] = loc - math.pi * scale, loc + math.pi * scale
            angles.append(j)
        elif is_univariate(part):
            box[j] = part.support()
    return Side(name, dist, adapted.logpdf, box, adapted, tuple(angles))


def _turned_to(side: Side, other: Side) -> Side:
    """An angle lies on the turn around its own centre, unless the other side fits in one turn."""
    box = side.box.copy()
    for j in side.angles:
        turn, (lower, upper) = np.ptp(box[j]), other.box[j]
        if upper - lower <= turn * (1 + 1e-9):
            box[j] = lower, upper if math.isclose(upper - lower, turn) else lower + turn
    return replace(side, box=box)


def on_line(side: Side) -> Univariate:
    """A side in one dimension, with the points at which its mass is known to gather."""

    def formula(x: Array) -> Array:
        return side.formula(x[:, None])

    name, (lower, upper) = side.name, side.box[0].tolist()
    if side.distribution is None:
        centre = 0.0 if lower <= 0 <= upper else lower if math.isfinite(lower) else upper
        return Univariate(name, formula, (lower, upper), (centre,), known=False)
    (dist,) = independent_parts(side.operand) or [side.operand]
    if not is_univariate(dist):  # a multivariate family, in one dimension
        centre = side.distribution.sample(1, np.random.default_rng(0)).item()
        return Univariate(name, formula, (lower, upper), (centre,), known=True)
    centres = [np.ravel(part.median()) for part in (dist, *getattr(dist, "components", ()))]
    marks = tuple(side.wrapped(np.array(centres, dtype=float)).ravel().tolist())
    # SciPy's own families fill their supports, but for these two and for point masses.
    positive = family_name(dist) not in ("", "pearson3", "poisson_binom")
    if not side.discrete_axes:
        return Univariate(name, formula, (lower, upper), marks, known=True, positive=positive)
    if hasattr(family := family_of(dist), "xk"):
        return _listed_mass(name, family.xk + (lower - family.xk[0]), family.pk)
    if math.isnan(marks[0]):  # SciPy finds no median for a huge Poisson rate.
        marks = (lower + round(dist.mean() - lower),)
    positive &= formula(np.array(marks)).item() < 0
    return Discrete(name, formula, (lower, upper), marks, True, positive, offset=marks[0] % 1)


def _listed_mass(name: str, atoms: Array, masses: Array) -> Discrete:
    """SciPy compares every point with every atom; a search takes less time and memory."""

    def formula(x: Array) -> Array:
        i = np.minimum(np.searchsorted(atoms, x), len(atoms) - 1)
        return np.where(atoms[i] == x, np.log(masses[i]), -np.inf)

    return Discrete(name, formula, (atoms[0], atoms[-1]), (atoms[0],), known=True, atoms=atoms)
