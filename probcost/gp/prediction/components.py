"""The terms of a sum of kernels, predicted one by one."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import product
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from ..._data.calendar import amount
from ..._data.checks import Array
from ..._numerics.differences import STEP
from ...kernels import (
    Categorical,
    Constant,
    DampedTrend,
    Kernel,
    Linear,
    Periodic,
    Product,
    Season,
    Sizes,
    Sum,
)
from ...kernels.base import Leaf
from ..inference.fit import Fit, Member
from ..model.hyperprior import is_series
from ..model.transform import Transform
from ..solvers.parts import Part, Piece
from .predictive import mixed_moments
from .query import Query

_TREND, _INTERACTION = "trend", "interaction"
_SEASONS = {"day": "daily", "week": "weekly", "year": "yearly"}


class Component(NamedTuple):
    """The posterior of one term at some rows."""

    mean: Array
    std: Array


def components(fit: Fit, X: Array) -> dict[str, Array]:
    """Each term's mean and std, stacked."""
    names, total = [*named_parts(fit, fit.optimum)], Query(fit, X, latent=True)
    if len(names) == 1:
        mean, variance = total.moments()
        return {names[0]: np.array([mean, np.sqrt(variance)])}
    host, rows, each = _ranking(fit)[0], fit.inputs(X), []
    for member in fit.members():
        parts, process = named_parts(fit, member), member.processes[0]
        each.append([process.predict_part(rows, parts[name], name == host) for name in names])
    means, variances = mixed_moments(
        fit.ensemble.weights[:, None], *np.transpose(each, (2, 1, 0, 3))
    )
    # Terms add up on the transformed scale. A chord of the transform takes them to y's units.
    place, transform = names.index(host), fit.hyperparameters.transform
    slopes = _chord_slopes(transform, means[place], means.sum(axis=0), fit.data.residual.std())
    variances = fit.tails.allowed(variances) * fit.tails.variance
    means, stds = means * slopes, np.sqrt(variances) * slopes
    means[place] += total.mean() - means.sum(axis=0)
    return dict(zip(names, np.stack([means, stds], axis=1), strict=True))


def _chord_slopes(transform: Transform, start: Array, end: Array, scale: float) -> Array | float:
    if transform.is_identity:
        return 1.0
    low, high = np.minimum(start, end) - STEP * scale, np.maximum(start, end) + STEP * scale
    return (transform.inverse(high) - transform.inverse(low)) / (high - low)


def _ranking(fit: Fit) -> list[str]:
    """The terms' names, from the one that takes the prior mean."""
    if fit.is_automatic:
        return [_TREND if is_series(fit.template) else _INTERACTION]
    terms = _named_terms(fit.optimum)
    sizes = {name: term.kernel.diagonal(fit.data.X).mean() for name, term in terms.items()}
    return sorted(terms, key=lambda name: (_is_seasonal(terms[name]), -sizes[name]))


def named_parts(fit: Fit, member: Member) -> dict[str, Part]:
    if fit.is_automatic:
        return _automatic_parts(fit, member.hyperparameters.kernel)
    terms = _named_terms(member)
    ranked, pieces = [terms[name] for name in _ranking(fit)], {t: [t] for t in terms.values()}
    for season in filter(_is_seasonal, ranked):
        if (host := _host(season, ranked)) is not season:
            pieces[season].append(season.level(-1.0))
            pieces[host].append(season.level(1.0))
    return {name: Part(tuple(pieces[term])) for name, term in terms.items()}


def _automatic_parts(fit: Fit, kernel: Kernel) -> dict[str, Part]:
    """Its terms, grouped under names that a person knows."""
    groups: dict[str, list[Piece]] = {_ranking(fit)[0]: []}
    for factors in kernel.products():
        for leaves in product(*(leaf.terms() for leaf in factors.values())):
            piece = Piece(reduce(mul, leaves), frozenset(factors))
            groups.setdefault(_automatic_name(fit, factors, leaves), []).append(piece)
    return {name: Part(tuple(pieces)) for name, pieces in groups.items()}


def _automatic_name(fit: Fit, factors: dict[int, Leaf], leaves: tuple[Leaf, ...]) -> str:
    whole, names = fit.hyperparameters.kernel.leaves(), fit.inputs.table.names
    dated = {leaf.positions[0] for leaf in whole if isinstance(leaf, DampedTrend | Sizes)}
    columns = {fit.inputs.sources[c] for leaf in leaves for c in leaf.positions}
    for place, leaf in factors.items():
        if isinstance(leaf, Season):
            return _SEASONS[leaf.period]
        if isinstance(leaf, Periodic):  # named by the start, which every member shares
            start: Any = fit.template.leaves()[place]
            return f"cycle of {amount(fit.inputs.table, leaf.positions[0], start.period, 3)}"
    if columns <= dated:
        return "short-term" if any("lengthscale" in leaf.tuned for leaf in leaves) else _TREND
    first, *others = columns - dated
    return _INTERACTION if others or 0 in factors else f"effect of {names[first]}"


def _host(season: Piece, ranked: list[Piece]) -> Piece:
    """The term that takes a season's level. One that varies needs a term that can vary alike."""
    columns = set(season.level(1.0).kernel.read_columns())
    if not columns:
        return ranked[0]
    hosts = (term for term in ranked if not _is_seasonal(term) and columns <= _free_columns(term))
    return next(hosts, season)


def _is_seasonal(piece: Piece) -> bool:
    return any(leaf.level() is not leaf for leaf in piece.term.leaves())


def _free_columns(piece: Piece) -> set[int]:
    """The columns in which a term may take any shape."""
    leaves = (leaf for leaf in piece.term.leaves() if not isinstance(leaf, Linear))
    return {column for leaf in leaves for column in leaf.read_columns()}


def _named_terms(member: Member) -> dict[str, Piece]:
    kernel = member.hyperparameters.kernel
    return dict(_terms(kernel, kernel.leaf_names(), 0))


def _terms(kernel: Kernel, names: list[str], start: int) -> Iterator[tuple[str, Piece]]:
    """The named terms of a kernel whose leaves are those of the whole from `start` on."""
    places = range(start, start + len(kernel.leaves()))
    if isinstance(kernel, Sum | Product):
        middle = start + len(kernel.left.leaves())
        left, right = [*_terms(kernel.left, names, start)], [*_terms(kernel.right, names, middle)]
        if isinstance(kernel, Sum):
            yield from left + right
            return
        for terms, others in ((left, right), (right, left)):
            if len(terms) > 1 and len(others) == 1 and _only_scales(factor := others[0][1]):
                yield from ((name, _times(term, factor)) for name, term in terms)
                return
    yield _name(kernel, iter(names[start:])), Piece(kernel, frozenset(places))


def _only_scales(factor: Piece) -> bool:
    """Whether a factor belongs to every term of a sum alike, as the one for label columns does."""
    return all(isinstance(leaf, Categorical | Constant) for leaf in factor.term.leaves())


def _times(term: Piece, factor: Piece) -> Piece:
    return replace(term, term=term.term * factor.term, places=term.places | factor.places)


def _name(kernel: Kernel, names: Iterator[str]) -> str:
    if not isinstance(kernel, Sum | Product):
        return next(names)
    left, right = _name(kernel.left, names), _name(kernel.right, names)
    return f"({left} + {right})" if isinstance(kernel, Sum) else f"{left} * {right}"
