"""The terms of a sum of kernels, predicted one by one."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._data.checks import Array
from ...kernels import Categorical, Constant, Kernel, Linear, Periodic, Product, Sum
from ..inference.fit import Fit
from ..solvers.parts import Part, Piece
from ..solvers.workers import using_jobs
from .predictive import mixed_moments


class Component(NamedTuple):
    """The posterior of one term at some rows."""

    mean: Array
    std: Array


class Additive:
    """The regressor's method for components."""

    def predict_components(self: Any, X: Any) -> dict[str, Component]:
        r"""The posterior of each term of the kernel's sum, such as a trend and a season.

        Term t has mean :math:`K_t(x, X) C^{-1} (y - m)` and variance
        :math:`k_t(x, x) - K_t(x, X) C^{-1} K_t(X, x)`, plus what estimating m adds. The means add
        up to ``predict(X, latent=True)``; the variances do not, since the terms are correlated.

        Data cannot tell which term a constant belongs to. So the prior mean m goes to the trend:
        the term of largest prior variance that is not periodic, if there is one. So does the level
        of each season, which then averages 0 over a period.

        Parameters
        ----------
        X : table of shape (m, d) or (m,)

        Returns
        -------
        dict of str to (mean, std)
            In the order of the terms, under their kernels' names as in `theta_names_`. Each array
            has shape (m,) or (m, outputs).

        Examples
        --------
        >>> import numpy as np
        >>> import probcost as pc
        >>> from probcost.kernels import Linear, Periodic
        >>> t = np.arange(60.0)
        >>> y = np.random.default_rng(0).normal(100 + t / 2 + 3 * np.sin(np.pi * t / 6), 0.1)
        >>> gp = pc.GPRegressor(Linear() + Periodic(period=12)).fit(t, y)
        >>> parts = gp.predict_components([62, 70])
        >>> parts["Linear"].mean.round(), parts["Periodic"].mean.round()
        (array([131., 135.]), array([ 3., -3.]))
        """
        X = self._encode(X)[1]
        with using_jobs(self.n_jobs):
            outputs = [_components(fit, X) for fit in self._fits]
        # A search may give each output other terms. One that an output lacks is 0 in it.
        absent = np.zeros((2, len(X)))
        names = dict.fromkeys(name for output in outputs for name in output)
        return {
            name: Component(*self._stack([output.get(name, absent) for output in outputs]))
            for name in names
        }


def _components(fit: Fit, X: Array) -> dict[str, Array]:
    """Each term's mean and std, stacked."""
    terms = _named_terms(fit)
    sizes = {name: term.kernel.diagonal(fit.data.X).mean() for name, term in terms.items()}
    ranking = sorted(terms, key=lambda name: (_is_seasonal(terms[name]), -sizes[name]))
    each = np.array([_moments(member, ranking, X) for member in fit.members()])
    means, variances = mixed_moments(fit.weights[:, None, None], each[:, :, 0], each[:, :, 1])
    return dict(zip(terms, np.stack([means, np.sqrt(variances)], axis=1), strict=True))


def _moments(fit: Fit, ranking: list[str], X: Array) -> list[tuple[Array, Array]]:
    """Each term's mean and variance. The first in the `ranking` takes the prior mean."""
    model, terms = fit.models[0], _named_terms(fit)
    if len(terms) == 1:
        return [model.predict(X)]
    ranked, pieces = [terms[name] for name in ranking], {term: [term] for term in terms.values()}
    for season in filter(_is_seasonal, ranked):
        if (host := _host(season, ranked)) is not season:
            pieces[season].append(season.level(-1.0))
            pieces[host].append(season.level(1.0))
    return [model.predict_part(X, Part(tuple(p)), term is ranked[0]) for term, p in pieces.items()]


def _host(season: Piece, ranked: list[Piece]) -> Piece:
    """The term that takes a season's level. One that varies needs a term that can vary alike."""
    columns = set(season.level(1.0).kernel.read_columns())
    if not columns:
        return ranked[0]
    hosts = (term for term in ranked if not _is_seasonal(term) and columns <= _free_columns(term))
    return next(hosts, season)


def _is_seasonal(piece: Piece) -> bool:
    return any(type(leaf) is Periodic for leaf in piece.term.leaves())


def _free_columns(piece: Piece) -> set[int]:
    """The columns in which a term may take any shape."""
    leaves = (leaf for leaf in piece.term.leaves() if not isinstance(leaf, Linear))
    return {column for leaf in leaves for column in leaf.read_columns()}


def _named_terms(fit: Fit) -> dict[str, Piece]:
    kernel = fit.hyperparameters.kernel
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
