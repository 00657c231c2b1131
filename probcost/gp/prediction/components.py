"""The terms of a sum of kernels, predicted one by one."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._data.checks import Array
from ...kernels import Categorical, Constant, Kernel, Linear, Product, Sum
from ..inference.fit import Fit, Member
from ..solvers.parts import Part, Piece
from .predictive import mixed_moments


class Component(NamedTuple):
    """The posterior of one term at some rows."""

    mean: Array
    std: Array


def components(fit: Fit, X: Array) -> dict[str, Array]:
    """Each term's mean and std, stacked."""
    terms = _named_terms(fit.optimum)
    sizes = {name: term.kernel.diagonal(fit.data.X).mean() for name, term in terms.items()}
    ranking = sorted(terms, key=lambda name: (_is_seasonal(terms[name]), -sizes[name]))
    each = np.array([_moments(member, ranking, X) for member in fit.members()])
    means, variances = mixed_moments(fit.ensemble.weights[:, None], *each.transpose(2, 1, 0, 3))
    return dict(zip(terms, np.stack([means, np.sqrt(variances)], axis=1), strict=True))


def _moments(member: Member, ranking: list[str], X: Array) -> list[tuple[Array, Array]]:
    """Each term's mean and variance. The first in the `ranking` takes the prior mean."""
    process, terms = member.processes[0], _named_terms(member)
    if len(terms) == 1:
        return [process.predict(X)]
    ranked, pieces = [terms[name] for name in ranking], {term: [term] for term in terms.values()}
    for season in filter(_is_seasonal, ranked):
        if (host := _host(season, ranked)) is not season:
            pieces[season].append(season.level(-1.0))
            pieces[host].append(season.level(1.0))
    return [
        process.predict_part(X, Part(tuple(p)), term is ranked[0]) for term, p in pieces.items()
    ]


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
