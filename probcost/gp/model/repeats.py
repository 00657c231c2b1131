"""Rows that the model cannot tell apart."""

import numpy as np
from numpy.typing import NDArray

from ...kernels import Kernel
from .data import Data
from .noise import NoiseModel


def _first_with_same_input(kernel: Kernel, data: Data) -> NDArray[np.intp]:
    """For each row, the first row that the model cannot tell from it."""
    columns = kernel.read_columns()
    if columns and np.diff(np.sort(data.X[:, columns[0]])).all():
        return np.arange(len(data.X))  # sorting whole rows is far slower
    inputs = np.column_stack([data.X[:, columns], data.targets[:, :-1], np.ones(len(data.X))]) + 0.0
    keys = np.ascontiguousarray(inputs).view(f"V{inputs.itemsize * inputs.shape[1]}").ravel()
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first[inverse]


def without_copies(kernel: Kernel, data: Data) -> tuple[Data, NDArray[np.intp]]:
    """Count exact repeats once, if otherwise the evidence would grow without bound.

    It does so as the noise goes to 0, unless some repeated input has differing observations.
    Then repeats are replicates, which tell the noise, and every row is kept.
    """
    rows = np.arange(len(data))
    first = _first_with_same_input(kernel, data) if data.likelihood.is_additive else rows
    y, repeats = data.residual, first != rows
    if not repeats.any() or (y != y[first]).any() or data.y_var[repeats].all():
        return data, rows
    kept, places = np.unique(first, return_inverse=True)
    return data.take(kept), places


def refuse_contradictions(kernel: Kernel, noise: NoiseModel, data: Data) -> None:
    """Without noise, one input cannot have two observations."""
    if noise.level or not data.likelihood.is_additive:
        return
    if not len(rows := np.flatnonzero(data.y_var == 0)):
        return
    first = rows[_first_with_same_input(kernel, data.take(rows))]
    y = data.residual
    differs = np.abs(y[rows] - y[first]) > 1e-8 * np.abs(y).max()
    if differs.any():
        raise ValueError(
            f"Rows {first[differs][0]} and {rows[differs][0]} have the same inputs but different "
            "y, which is impossible with noise 0. Use noise=None, or average them."
        )
