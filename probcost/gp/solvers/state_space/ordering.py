"""Putting rows in time order, and back."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...._data.checks import Array
from ....kernels.state_space import APART

# A slice if the rows are sorted, so that none is copied.
Order: TypeAlias = NDArray[np.intp] | slice


class Axis(NamedTuple):
    """The column that holds time, and any labels that tell several series apart.

    Those are filtered one after another. Their times are complex numbers, series + i time, since
    NumPy sorts and searches those by their real part first.
    """

    column: int
    keys: list[int]

    def times(self, X: Array) -> Array:
        if not self.keys:
            return np.array(X[:, self.column])
        radix = 2.0 ** (52 // len(self.keys))
        return X[:, self.keys] @ radix ** np.arange(len(self.keys)) + 1j * X[:, self.column]


def gaps_between(earlier: Any, later: Any) -> Array:
    gaps = later - earlier
    return np.where(gaps.real, APART, gaps.imag) if np.iscomplexobj(gaps) else gaps


def time_order(times: Array) -> Order:
    return slice(None) if (times[1:] >= times[:-1]).all() else np.argsort(times)


def unsorted(values: Array, order: Order) -> Array:
    """The inverse of ``values[order]``."""
    if isinstance(order, slice):
        return values
    result = np.empty_like(values)
    result[order] = values
    return result
