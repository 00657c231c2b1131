"""What all costs share: their arguments, and the weighted mean over rows.

Checking every entry first would cost as much as the cost itself. So each formula is written to
turn a bad entry into a result that is not finite, and only then are the entries searched.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from .._data.checks import Array, Numbers, as_finite, refuse
from .._util.chunks import CHUNK_SIZE, row_chunks


def shape_mismatch(name: str, array: Numbers, other_name: str, other: Numbers) -> ValueError:
    return ValueError(
        f"{name} has shape {array.shape} but {other_name} has shape {other.shape}. "
        "They must match: shapes are never broadcast."
    )


def as_weights(sample_weight: ArrayLike, n_rows: int) -> Array:
    weights = as_finite(sample_weight, "sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have shape ({n_rows},), not {weights.shape}.")
    refuse(weights < 0, weights, "sample_weight must not be negative")
    if not weights.any():
        raise ValueError("sample_weight is zero for every row.")
    return weights


def as_shares(sample_weight: ArrayLike, n_rows: int) -> Array:
    """The weights, scaled to sum to 1."""
    weights = as_weights(sample_weight, n_rows)
    shares = weights / weights.max()
    shares /= shares.sum()
    return shares


def weigh(values: Array, weights: Array) -> Array:
    """Each row times its weight. A row of no weight gives 0 even if infinite; NaN stays."""
    weighted = (values.T * weights).T
    if not weights.all():
        weighted[(np.isinf(values).T & (weights == 0)).T] = 0
    return weighted


def mean_over_rows(
    formula: Callable[..., tuple[Array, ...]],
    arrays: tuple[Numbers, ...],
    sample_weight: ArrayLike | None,
    grad: bool,
) -> tuple[float, list[Array]]:
    """The weighted mean of the rows' costs, and its gradients.

    ``formula(*pieces, grad)`` takes some rows of each array. It returns their costs, summed over
    any further axes here, then their derivatives if asked.
    """
    n_rows = len(arrays[0])
    shares = None if sample_weight is None else as_shares(sample_weight, n_rows)
    total, gradients = 0.0, list[Array]()
    row_size = sum(array.size for array in arrays) // n_rows
    for rows in row_chunks(n_rows, row_size, 3 * CHUNK_SIZE):
        costs, *slopes = formula(*[array[rows] for array in arrays], grad)
        total += costs.sum() / n_rows if shares is None else weigh(costs, shares[rows]).sum()
        gradients = gradients or [np.empty((n_rows, *slope.shape[1:])) for slope in slopes]
        for gradient, slope in zip(gradients, slopes, strict=True):
            gradient[rows] = slope / n_rows if shares is None else weigh(slope, shares[rows])
    return float(total), gradients
