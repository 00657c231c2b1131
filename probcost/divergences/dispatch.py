"""Choosing a method: a table's sum, a closed form, summation, quadrature or sampling."""

from collections.abc import Sequence
from typing import Any

from .._data.checks import Seed
from .._data.probabilities import Axis
from ..integration.distributions import as_distribution
from ..integration.runs import Method
from ..integration.scipy_families import as_gaussian, exact_entropy
from . import formulas
from .families import family_divergence
from .formulas import Formula
from .gaussians import gaussian_divergence, simplest_pair
from .lattice import Discrete, lattice_divergence, short_sum
from .line import line_divergence
from .logits import logit_divergence
from .monte_carlo import Sampling, sampled_divergence
from .operands import check_domain_applies, is_function, is_table
from .scipy_objects import independent_parts
from .sides import as_sides, check_dimensions, on_line
from .table_arguments import as_tables
from .tables import table_divergence

# Between products of independent parts, these are the sums over the parts.
_ADDITIVE = {formulas.ENTROPY, formulas.CROSS_ENTROPY, formulas.KL, formulas.JEFFREYS}


def divergence(
    formula: Formula,
    operands: Sequence[Any],
    axis: Axis = None,
    logits: bool = False,
    normalize: bool = False,
    domain: Any = None,
    n: int = 65536,
    rng: Seed = 0,
    method: Method = "auto",
) -> Any:
    """Add up `formula` over p, or over p and q."""
    functions, sampling = any(map(is_function, operands)), (n, rng, method)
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
        check_dimensions(p.dim, q.dim)
        if (value := gaussian_divergence(formula, p, q)) is not None:
            return value
        operands = simplest_pair(p, q)
    if (value := family_divergence(formula, operands[0], operands[-1])) is not None:
        return value
    if (value := short_sum(formula, operands)) is not None:
        return value
    dims = [as_distribution(dist, name).dim for name, dist in zip("pq", operands, strict=False)]
    check_dimensions(dims[0], dims[-1])
    if dims[0] > 1 and formula in _ADDITIVE:
        parts = [part for dist in operands if (part := independent_parts(dist))]
        if len(parts) == len(operands):
            return sum(
                _of_distributions(formula, pair, sampling) for pair in zip(*parts, strict=True)
            )
    if formula is formulas.ENTROPY and (value := exact_entropy(operands[0])) is not None:
        return value
    # KL may have a closed form where the cross entropy has none.
    kl = family_divergence(formulas.KL, *operands) if formula is formulas.CROSS_ENTROPY else None
    if kl is not None:
        return kl + _of_distributions(formulas.ENTROPY, operands[:1], sampling)
    return _numerical(formula, operands, None, False, False, sampling)


def _numerical(
    formula: Formula,
    operands: Sequence[Any],
    domain: Any,
    logits: bool,
    normalize: bool,
    sampling: Sampling,
) -> Any:
    sides = as_sides(operands, domain, logits)
    if len(sides[0].box) > 1:
        return sampled_divergence(formula, sides, normalize, sampling)
    densities = [on_line(side) for side in sides]
    if masses := [d for d in densities if isinstance(d, Discrete)]:
        return lattice_divergence(formula, masses)
    return line_divergence(formula, densities, normalize)
