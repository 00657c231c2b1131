"""Predictions as a PyTensor operation.

It calls the fits themselves, so it serves every model and agrees with `predict` to the last digit.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op, Variable

from ..._data.checks import Array
from ..._data.columns import Column
from ..._data.table import LARGEST, Schema
from ..._numerics.differences import STEP, either_side
from ..inference.fit import Fit
from ..prediction.query import Query

# In spreads of a column. It is longer than usual, since the variance of a simulator's surrogate is
# a small difference of large numbers.
_STEP = 10 * STEP


def as_rows(X: Any, schema: Schema) -> Any:
    """A matrix of the encoded rows, from a tensor, a dict of columns, or any table."""
    columns = schema.columns
    if isinstance(X, Mapping):
        by_position = {schema.position(key): value for key, value in X.items()}
        if missing := [c.name for i, c in enumerate(columns) if i not in by_position]:
            raise ValueError(f"X must give every column, but lacks {missing}.")
        values = [_as_column(by_position[i], column) for i, column in enumerate(columns)]
        return pt.stack(pt.broadcast_arrays(*values), axis=1)
    if not _is_symbolic(X):
        return pt.as_tensor(schema.encode(X, "the model", gaps=True)[1])
    if labelled := [column.name for column in columns if column.kind == "labels"]:
        raise ValueError(
            f"A tensor cannot hold the labels of {labelled}. Pass a dict from each column to its "
            "tensor or its values."
        )
    X = pt.as_tensor(X).astype("float64")
    X = X if X.ndim > 1 else X.reshape((-1, 1)) if len(columns) == 1 else pt.atleast_2d(X)
    if X.ndim > 2 or X.type.shape[1] not in (None, len(columns)):
        raise ValueError(f"X must have shape (rows, {len(columns)}), not {X.type.shape}.")
    return pt.specify_shape(X, (None, len(columns)))


def _is_symbolic(X: Any) -> bool:
    return isinstance(X, Variable) or (isinstance(X, list | tuple) and any(map(_is_symbolic, X)))


def _as_column(values: Any, column: Column) -> Any:
    if not _is_symbolic(values):
        return pt.as_tensor(column.encode(np.ravel(values), "X")[1])
    if column.kind == "labels":
        raise ValueError(f"Column {column.name!r} holds labels, so it cannot be a tensor.")
    return pt.as_tensor(values).astype("float64").ravel()


class _OfFits(Op):
    def __init__(self, fits: Sequence[Fit], latent: bool) -> None:
        self.fits, self.latent = tuple(fits), latent

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: list[list[Any]]) -> None:
        output_storage[0][0] = self.batched(*(each[None] for each in inputs))[0]

    @abstractmethod
    def batched(self, *inputs: Array) -> Array:
        """The operation with a leading batch axis, by which `fit_vi` takes many points at once."""

    def moments(self, X: Array) -> Array:
        """Means and sds, of shape (2, rows, outputs). They are NaN where a sampler went astray."""
        is_sane = ~(np.abs(X) > LARGEST).any(axis=1)
        moments = np.full((2, len(X), len(self.fits)), np.nan)
        for output, fit in enumerate(self.fits if is_sane.any() else ()):
            mean, variance = Query(fit, X[is_sane], self.latent).moments()
            moments[:, is_sane, output] = mean, np.sqrt(variance)
        return moments


class Prediction(_OfFits):
    """From rows to their `moments`."""

    def make_node(self, *inputs: Any) -> Apply:
        shape = (2, inputs[0].type.shape[0], len(self.fits))
        return Apply(self, inputs, [pt.tensor(dtype="float64", shape=shape)])

    def batched(self, *inputs: Array) -> Array:
        (X,) = inputs
        moments = self.moments(X.reshape(-1, X.shape[2]))
        return moments.reshape(2, *X.shape[:2], len(self.fits)).swapaxes(0, 1)

    def pullback(self, inputs: Any, outputs: Any, output_grads: Any) -> list[Any]:
        return [_Pullback(self.fits, self.latent)(inputs[0], output_grads[0])]

    L_op = pullback  # its name before PyTensor 3


class _Pullback(_OfFits):
    """The gradient in the rows of a weighted sum of the moments."""

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, inputs, [inputs[0].type()])

    def batched(self, *inputs: Array) -> Array:
        count = max(map(len, inputs))
        X, weights = (np.broadcast_to(each, (count, *each.shape[1:])) for each in inputs)
        is_exact = all(fit.is_plain for fit in self.fits) and np.abs(X).max() <= LARGEST
        pull_back = self._exactly if is_exact else self._by_differences
        return pull_back(np.vstack([*X]), np.hstack([*weights])).reshape(X.shape)

    def _exactly(self, X: Array, weights: Array) -> Array:
        gradient, stds = np.zeros(X.shape), self.moments(X)[1]
        for fit, (of_mean, of_std), std in zip(
            self.fits, weights.transpose(2, 0, 1), stds.T, strict=True
        ):
            d_mean, d_var = Query(fit, X).gradients()
            of_var = of_std / np.where(std > 0, 2 * std, np.inf)
            gradient += of_mean[:, None] * d_mean + of_var[:, None] * d_var
        return gradient

    def _by_differences(self, X: Array, weights: Array) -> Array:
        spreads = self.fits[0].inputs.spreads
        gradient, moved = np.zeros(X.shape), np.flatnonzero(spreads)
        if len(moved):
            ahead, behind, spans = zip(
                *(either_side(X, (..., c), _STEP * spreads[c]) for c in moved), strict=True
            )
            values = self.moments(np.vstack([*ahead, *behind]))
            values = values.reshape(2, 2, len(moved), len(X), -1)
            changes = np.einsum("mcro,mro->cr", values[:, 0] - values[:, 1], weights)
            gradient[:, moved] = np.where(np.isnan(spans), 0.0, changes / spans).T
        return gradient
