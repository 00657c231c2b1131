"""Putting rows in time order, and back."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...._data.checks import Array

# A slice if the rows are sorted, so that none is copied.
Order: TypeAlias = NDArray[np.intp] | slice


def read_times(X: Array, columns: list[int]) -> Array:
    """The one column that a kernel reads. A constant kernel reads none."""
    return np.array(X[:, columns[0]]) if columns else np.zeros(len(X))


def time_order(times: Array) -> Order:
    return slice(None) if (times[1:] >= times[:-1]).all() else np.argsort(times)


def unsorted(values: Array, order: Order) -> Array:
    """The inverse of ``values[order]``."""
    if isinstance(order, slice):
        return values
    result = np.empty_like(values)
    result[order] = values
    return result
