"""Choosing a method: a table's sum, a closed form, summation, quadrature or sampling."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._data.probabilities import Axis
from ..integration.distributions import Distribution, as_distribution
from ..integration.scipy_families import as_gaussian, exact_entropy
from . import formulas
from .formulas import Formula
from .gaussians import closed_form, simplest_pair
from .lattice import Discrete, lattice_divergence
from .line import line_divergence
from .logits import logit_divergence
from .operands import (
    as_density,
    as_domain,
    check_domain_applies,
    independent_parts,
    is_function,
    is_table,
    log_of_function,
    univariate_distribution,
    univariate_function,
)
from .sampling import Boxed, Sampling, sampled_divergence
from .table_arguments import as_tables
from .tables import plain_divergence, table_divergence

# Between products of independent parts, these are the sums over the parts.
_ADDITIVE = {formulas.ENTROPY, formulas.CROSS_ENTROPY, formulas.KL, formulas.JEFFREYS}


def divergence(
    formula: Formula,
    operands: Sequence[Any],
    axis: Axis,
    logits: bool,
    normalize: bool,
    domain: Any,
    sampling: Sampling,
) -> Any:
    """Add up `formula` over p, or over p and q."""
    if axis is None and domain is None and not logits:
        value = plain_divergence(formula, operands)
        if value is not None:
            return value
    functions = any(map(is_function, operands))
    check_domain_applies(domain, functions)
    if all(map(is_table, operands)):
        tables = as_tables(operands)
        if logits:
            return logit_divergence(formula, tables, axis)
        return table_divergence(formula, tables, axis, normalize)
    if any(map(is_table, operands)):
        raise TypeError(
            "An array cannot be compared with a distribution or a callable. If it holds "
            "probabilities, make the other a table too, as with q.pmf(values). If it holds "
            "samples, use empirical_cross_entropy."
        )
    if axis is not None:
        raise ValueError("axis is for tables, not for distributions or callables.")
    if functions:
        return _numerical(formula, operands, domain, logits, normalize or logits, sampling)
    if logits:
        raise ValueError("logits is for tables and callables, not for distributions.")
    return _of_distributions(formula, operands, sampling)


def _of_distributions(formula: Formula, operands: Sequence[Any], sampling: Sampling) -> Any:
    gaussians = [as_gaussian(dist, name) for name, dist in zip("pq", operands, strict=False)]
    p, q = gaussians[0], gaussians[-1]
    if p is not None and q is not None:
        _check_dimensions(p.dim, q.dim)
        value = closed_form(formula, p, q)
        if value is not None:
            return value
        operands = simplest_pair(p, q)
    adapted = [as_distribution(dist, name) for name, dist in zip("pq", operands, strict=False)]
    _check_dimensions(adapted[0].dim, adapted[-1].dim)
    if adapted[0].dim > 1 and formula in _ADDITIVE:
        parts = [part for dist in operands if (part := independent_parts(dist))]
        if len(parts) == len(operands):
            return sum(
                _of_distributions(formula, pair, sampling) for pair in zip(*parts, strict=True)
            )
    if formula is formulas.ENTROPY and (value := exact_entropy(operands[0])) is not None:
        return value
    return _numerical(formula, operands, None, False, False, sampling)


def _numerical(
    formula: Formula,
    operands: Sequence[Any],
    domain: Any,
    logits: bool,
    normalize: bool,
    sampling: Sampling,
) -> Any:
    named = list(zip("pq", operands, strict=False))
    sides: list[Distribution | Boxed] = [
        Boxed(name, log_of_function(operand, name, logits, np.ndim(domain) == 2), as_domain(domain))
        if is_function(operand)
        else as_density(operand, name)
        for name, operand in named
    ]
    _check_dimensions(sides[0].dim, sides[-1].dim)
    if mixed := set(sides[0].discrete_axes) ^ set(sides[-1].discrete_axes):
        where = f", in coordinate {min(mixed)}" if sides[0].dim > 1 else ""
        raise ValueError(f"One of p and q is discrete and the other continuous{where}.")
    if sides[0].dim > 1:
        return sampled_divergence(formula, sides, normalize, sampling)
    densities = [
        univariate_function(side.formula, name, side.box)
        if isinstance(side, Boxed)
        else univariate_distribution(operand, side, name)
        for (name, operand), side in zip(named, sides, strict=True)
    ]
    if masses := [d for d in densities if isinstance(d, Discrete)]:
        return lattice_divergence(formula, masses)
    return line_divergence(formula, densities, normalize)


def _check_dimensions(p: int, q: int) -> None:
    if p != q:
        raise ValueError(f"p and q differ in dimension: {p} and {q}.")
