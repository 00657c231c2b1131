"""Rows that the model cannot tell apart."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..._data.checks import Array
from ...kernels import Kernel
from .data import Data
from .hyperprior import is_series
from .noise import NoiseModel
from .ties import is_coarse

_RARE = 0.1  # of the disagreements that chance would give; groups with no more are unanimous
_FEWEST_DISTINCT = 10  # rows; fewer may be the levels of a factor that alone decides y
_TWIN = 1e-3  # sds; rows that differ by more in any column are no copies
_MOST_ROWS = 5000  # with more, smooth data have near twins of their own
_FINE = 1e-5  # sds; single precision is only used where it rounds by less than this


def without_copies(kernel: Kernel, data: Data) -> tuple[Data, NDArray[np.intp]]:
    """The rows with copies counted once, and each row's place among those.

    As independent measurements, copies would drive the noise to 0. Replicates differ, or agree no
    more often than chance has it, as ratings do; they tell the noise, and are all kept. A file may
    have rounded a copy, or given it a row number of its own.
    """
    inputs = _inputs(kernel, data)
    inputs, y = _joined(inputs if is_series(kernel) else _unnumbered(inputs, data.y), data.y)
    rows = np.arange(len(data))
    first, y = first_equal(_single(inputs)), _single(y)
    if data.y_var[first != rows].all() or not are_unanimous(first, y, least=0):
        return data, rows
    is_split = np.isin(first, first[y != y[first]])
    kept, places = np.unique(np.where(is_split, rows, first), return_inverse=True)
    weights = np.bincount(places, data.weights) / np.bincount(places)
    return replace(data.take(kept), weights=weights), places


def are_unanimous(first: NDArray[np.intp], y: Array, least: float = 10) -> bool:
    """Whether rows agree with the `first` of their group far more often than chance has it.

    Chance must give at `least` so many disagreements, or their absence proves nothing.
    """
    is_first = first == np.arange(len(y))
    shares = np.unique(y[is_first], return_counts=True)[1] / is_first.sum()
    expected = (1 - shares @ shares) * (~is_first).sum()
    allowed = _RARE * (3 if shares @ shares < 0.05 else 1)  # a continuous y never agrees by chance
    return bool(expected >= least and (y != y[first]).sum() <= allowed * expected)


def refuse_contradictions(kernel: Kernel, noise: NoiseModel, data: Data) -> None:
    """Without noise, one input cannot have two observations."""
    if noise.level != 0 or not data.likelihood.is_additive:
        return
    rows = np.flatnonzero(data.y_var + data.unexplained == 0)
    first = rows[first_equal(_inputs(kernel, data)[rows])]
    y = data.residual
    differs = np.abs(y[rows] - y[first]) > 1e-8 * np.abs(y).max()
    if differs.any():
        raise ValueError(
            f"Rows {first[differs][0]} and {rows[differs][0]} have the same inputs but different "
            "y, which is impossible with noise 0. Use noise=None, or average them."
        )


def _inputs(kernel: Kernel, data: Data) -> Array:
    """All that the model sees of each row."""
    return np.column_stack([data.X[:, kernel.read_columns()], data.targets[:, :-1], data.offset])


def _unnumbered(X: Array, y: Array) -> Array:
    """Without row numbers and ids, if the other columns still tell many rows apart."""
    is_serial = np.array([not (x % 1).any() and np.diff(np.sort(x)).all() for x in X.T])
    if is_serial.all() or not is_serial.any() or is_coarse(y):
        return X
    rest = X[:, ~is_serial]
    return rest if len(np.unique(first_equal(rest))) >= _FEWEST_DISTINCT else X


def _joined(X: Array, y: Array) -> tuple[Array, Array]:
    """With twins made equal, if many rows have one that is far nearer than any other row."""
    if not 10 <= len(y) <= _MOST_ROWS:
        return X, y
    table = np.column_stack([X, y])
    table = (table - table[0]) / np.where(np.ptp(table, axis=0) > 0, table.std(axis=0), 1.0)
    keys = table @ np.cos(np.arange(table.shape[1]))  # twins lie side by side in any projection
    order = np.argsort(keys, kind="stable")
    gaps = np.abs(np.diff(table[order], axis=0)).max(axis=1)
    is_twin = (gaps < _TWIN) & (gaps < 0.01 * np.quantile(gaps, 0.9))
    if is_twin.mean() < 0.1 or not gaps[is_twin].any():
        return X, y
    starts = np.flatnonzero(np.r_[True, ~is_twin])
    first = np.empty_like(order)
    first[order] = np.minimum.reduceat(order, starts).repeat(np.diff(starts, append=len(y)))
    return X[first], y[first]


def _single(x: Array) -> Array:
    """Rounded to single precision, in the columns where that loses next to nothing."""
    mantissa, exponent = np.frexp(x)
    rounded = np.ldexp(mantissa.astype(np.float32).astype(float), exponent)
    return np.where(np.abs(rounded - x).max(axis=0) < _FINE * x.std(axis=0), rounded, x)


def first_equal(table: Array) -> NDArray[np.intp]:
    """For each row, the first that equals it."""
    if np.diff(np.sort(table[:, 0])).all():
        return np.arange(len(table))  # sorting whole rows is far slower
    keys = np.ascontiguousarray(table + 0.0).view(f"V{table.itemsize * table.shape[1]}").ravel()
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first[inverse]
