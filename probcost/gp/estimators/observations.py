"""Reading the observations that go with a table of inputs."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import column_or_1d

from ..._data.checks import Array, as_finite, as_real, at_index, first_index, refuse
from ..._data.table import Schema
from ..fitting import Observed
from ..model.likelihoods import Likelihood


def read_y(y: Any, rows: int, trained: Schema | None = None) -> tuple[Schema, Array]:
    """The observations as floats of shape (rows, outputs), in the order of a `trained` schema.

    With several outputs, values may be missing.
    """
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    read = partial(trained.encode, y, "the model", "y") if trained else partial(Schema.read, y, "y")
    schema, values = read(gaps=True)
    if len(schema.columns) == 1 and np.isnan(values).any():
        read(gaps=False)  # which refuses them
    for column in schema.columns:
        if column.kind not in ("numbers", "booleans"):
            raise ValueError(
                f"y must hold numbers, but column {column.name!r} holds {column.kind}."
            )
    if len(values) != rows:
        raise ValueError(f"X has {rows} rows, but y has {len(values)}.")
    return schema, values


def by_output(X: Array, Y: Array, noise: Array, sample_weight: Any) -> list[Observed]:
    """Each output's rows, without those of weight 0 and those where it is missing."""
    weights = (
        np.ones(len(X)) if sample_weight is None else as_finite(sample_weight, "sample_weight")
    )
    if weights.shape not in ((), (len(X),)):
        raise ValueError(
            f"sample_weight must have one value for each of {len(X)} rows, not {weights.shape}."
        )
    weights = np.full(len(X), weights)
    refuse(weights < 0, weights, "sample_weight must be 0 or more")
    if not weights.any():
        raise ValueError("Every sample_weight is zero, which leaves no rows to fit.")
    columns = []
    for y, known in zip(Y.T, noise.T, strict=True):
        is_kept = (weights > 0) & ~np.isnan(y)
        kept = slice(None) if is_kept.all() else is_kept
        columns.append(Observed(X[kept], y[kept], known[kept], weights[kept]))
    return columns


def observed_cells(Y: Array, sample_weight: Any) -> np.ndarray:
    """For each row that `by_output` does not drop for its weight, which outputs it holds."""
    return ~np.isnan(Y[np.full(len(Y), 1.0 if sample_weight is None else sample_weight) > 0])


def read_noise(
    y_var: Any, trials: Any, rows: int, trained: Schema, likelihood: Likelihood, missing: Any = None
) -> Array:
    """The known part of each observation's noise, with shape (rows, outputs).

    It need not be given for the cells of y that are `missing`.
    """
    known = likelihood.known_noise(
        None if y_var is None else _by_cell(y_var, "y_var", rows, trained, missing),
        None if trials is None else _by_cell(trials, "trials", rows, trained, missing),
    )
    return np.zeros((rows, len(trained.columns))) if known is None else known


def _by_cell(given: Any, name: str, rows: int, trained: Schema, missing: Any) -> Array:
    """One value for all rows, each row or each cell, with shape (rows, outputs).

    Columns that bear the outputs' names are matched by them. Other names, such as "a_var", are not.
    """
    outputs = len(trained.columns)
    values = as_real(given, name)
    if values.shape not in ((), (rows,), (rows, 1), (rows, outputs)):
        raise ValueError(f"{name} must have one value for each of {rows} rows, not {values.shape}.")
    if (values < 0).any():
        raise ValueError(f"{name} is negative{at_index(first_index(values < 0))}.")
    if outputs > 1 and values.shape == (rows, outputs) and trained.is_named:
        schema = Schema.read(given, name, gaps=True)[0]
        if schema.is_named and set(schema.names) & set(trained.names):
            values = values[:, trained.order_of(schema.names, name)]
    cells = np.full((rows, outputs), values.reshape(-1, 1) if values.ndim < 2 else values)
    if missing is not None and missing.any():
        values = cells = np.where(missing, 1.0, cells)
    as_finite(values, name)
    return cells


def read_labels(y: Any, rows: int) -> tuple[Schema, np.ndarray, Array]:
    """A column of labels: its schema, the sorted classes, and each row's place among them."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    schema = Schema.read(y, "y", parse_text=False)[0]  # refuses missing values, and mixed kinds
    labels = column_or_1d(np.asarray(y), warn=True)
    if len(labels) != rows:
        raise ValueError(f"X has {rows} rows, but y has {len(labels)}.")
    classes, codes = np.unique(labels, return_inverse=True)
    if classes.dtype.kind == "f" and (classes % 1).any() and len(classes) > min(rows**0.5, 20):
        raise ValueError(
            f"Unknown label type: y looks continuous, with {len(classes)} distinct values. "
            "Use GPRegressor for numbers."
        )
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}, but needs two or more.")
    return schema, classes, codes.astype(float)
