"""From what users pass as tables to checked rows of probabilities."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .._data.checks import Array, Numbers, as_finite, at_index, first_index
from .._data.probabilities import Axis, as_table, sum_tolerance


def as_tables(values: Sequence[Any]) -> list[Numbers]:
    """p and q as real arrays of one shape. Arrays keep their type, so they are not copied."""
    tables = [as_table(v, name) for name, v in zip("pq", _aligned(values), strict=False)]
    if tables[0].shape != tables[-1].shape:
        raise ValueError(
            f"p and q must have the same shape, not {tables[0].shape} and {tables[-1].shape}. "
            "To compare many with one, use numpy.broadcast_to."
        )
    return tables


def _aligned(values: Sequence[Any]) -> Sequence[Any]:
    """Match pandas objects by label: two `value_counts` rarely come in the same order."""
    p, q = values[0], values[-1]
    if not (hasattr(q, "axes") and hasattr(q, "reindex_like") and type(p) is type(q)):
        return values
    if all(a.equals(b) for a, b in zip(p.axes, q.axes, strict=True)):
        return values
    for a, b in zip(p.axes, q.axes, strict=True):
        if len(unshared := a.symmetric_difference(b)):
            raise ValueError(
                f"Only one of p and q has the label {unshared[0]!r}. To count what is missing as "
                "zero, use p.align(q, fill_value=0); to match by position, use to_numpy()."
            )
    return p, q.reindex_like(p)


def as_rows(tables: list[Numbers], axis: Axis) -> tuple[list[Numbers], tuple[int, ...]]:
    """The tables with one distribution a row, and the shape of the result."""
    if axis is None:
        order: Any = "F" if all(table.flags.f_contiguous for table in tables) else "C"
        return [table.reshape(1, -1, order=order) for table in tables], ()
    summed = normalize_axis_tuple(axis, tables[0].ndim)
    kept = [i for i in range(tables[0].ndim) if i not in summed]
    shape = tuple(tables[0].shape[i] for i in kept)
    return [t.transpose(*kept, *summed).reshape(math.prod(shape), -1) for t in tables], shape


def check_entries(name: str, table: Numbers) -> None:
    if (negative := as_finite(table, name) < 0).any():
        index = first_index(negative)
        raise ValueError(
            f"{name} has a negative probability, {table[index]:g}{at_index(index)}. "
            "For log probabilities or logits, pass logits=True."
        )


def check_masses(name: str, table: Numbers, masses: Array, normalize: bool) -> None:
    """Refuse a table that does not hold probabilities. `masses` is NaN if an entry is bad."""
    if not np.isfinite(masses).all():
        check_entries(name, table)
    tolerance = sum_tolerance(table)
    wrong = (masses == 0) | np.isinf(masses) if normalize else np.abs(masses - 1) > tolerance
    if not wrong.any():
        return
    index = first_index(wrong)
    problem = f"{name} sums to {masses[index]:.9g}{at_index(index)}"
    if normalize:
        raise ValueError(f"{problem}, so it cannot be normalized.")
    for axis in range(table.ndim):
        if (np.abs(table.sum(axis, dtype=float) - 1) <= tolerance).all():
            raise ValueError(f"{problem}, not 1. It does sum to 1 along axis={axis}; pass that.")
    raise ValueError(f"{problem}, not 1. To rescale counts or weights, pass normalize=True.")
