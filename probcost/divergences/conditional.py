"""Entropies of some variables of a joint table, given the others."""

import math

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike

from .._data.checks import Array, Numbers
from .._data.probabilities import sum_tolerance
from . import formulas
from .table_arguments import as_rows, as_tables, check_entries, check_masses
from .tables import table_divergence


def conditional_entropy(
    p: ArrayLike, given: int | tuple[int, ...] = 0, *, normalize: bool = False
) -> float:
    """The entropy of Z given X, ``-sum p(x, z) log p(z | x)``, in nats.

    Parameters
    ----------
    p : array_like
        The joint table, with an axis for each variable.
    given : int or tuple of int
        The axes of X. The others are Z's.
    normalize : bool
        If True, the table is divided by its total, which otherwise must be 1.

    Examples
    --------
    >>> from probcost import divergences
    >>> round(divergences.conditional_entropy([[0.25, 0.25], [0.5, 0]]), 6)
    0.346574
    """
    (rows,), weights = _by_condition(as_tables([p]), given, normalize)
    seen = slice(None) if weights.all() else weights > 0  # A mask would copy the table.
    return float(weights[seen] @ table_divergence(formulas.ENTROPY, [rows[seen]], 1, True))


def conditional_cross_entropy(
    p: ArrayLike, q: ArrayLike, given: int | tuple[int, ...] = 0, *, normalize: bool = False
) -> float:
    """The cross entropy of Z given X, ``-sum p(x, z) log q(z | x)``, in nats.

    It is the cross entropy of the joint tables p and ``p(x) q(z | x)``, less the entropy of X.

    Parameters
    ----------
    p : array_like
        The joint table, with an axis for each variable.
    q : array_like of the same shape
        The model: either q(z | x), which sums to 1 for each x, or a joint table to take it from.
    given : int or tuple of int
        The axes of X. The others are Z's.
    normalize : bool
        If True, the tables may be counts or weights.

    Examples
    --------
    >>> from probcost import divergences
    >>> p = [[0.25, 0.25], [0.5, 0]]
    >>> round(divergences.conditional_cross_entropy(p, [[0.5, 0.5], [0.5, 0.5]]), 6)
    0.693147
    """
    tables = as_tables([p, q])
    (p_rows, q_rows), weights = _by_condition(tables, given, normalize)
    check_entries("q", tables[1])
    seen, masses = weights > 0, q_rows.sum(axis=1, dtype=float)
    error = min(np.abs(masses[seen] - 1).max(), abs(masses.sum() - 1))
    if not normalize and error > sum_tolerance(q_rows):
        raise ValueError(
            "q must sum to 1, either as a whole or for each value of the given axes. To rescale "
            "counts or weights, pass normalize=True."
        )
    if not masses[seen].all():
        return math.inf
    rows = [p_rows[seen], q_rows[seen]]
    return float(weights[seen] @ table_divergence(formulas.CROSS_ENTROPY, rows, 1, True))


def _by_condition(
    tables: list[Numbers], given: int | tuple[int, ...], normalize: bool
) -> tuple[list[Numbers], Array]:
    """The tables with a row for each x, and the probability of each x."""
    p = tables[0]
    fixed = normalize_axis_tuple(given, p.ndim, "given")
    if not 0 < len(fixed) < p.ndim:
        raise ValueError(f"given must name some, but not all, of the table's {p.ndim} axes.")
    check_entries("p", p)
    rows, _ = as_rows(tables, tuple(i for i in range(p.ndim) if i not in fixed))
    weights = np.einsum("ij->i", rows[0], dtype=float, casting="same_kind")  # quick on short rows
    check_masses("p", p.ravel(), np.array(weights.sum()), normalize)
    return rows, weights / weights.sum()
