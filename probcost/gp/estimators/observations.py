"""Reading the observations that go with a table of inputs."""

from typing import Any

import numpy as np
from sklearn.utils import column_or_1d

from ..._data.checks import Array, as_finite, at_index, first_index, refuse
from ..._data.table import Schema
from ..fitting import Observed
from ..model.likelihoods import Likelihood


def read_y(y: Any, rows: int, trained: Schema | None = None) -> tuple[Schema, Array]:
    """The observations as floats of shape (rows, outputs), in the order of a `trained` schema."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    schema, values = trained.encode(y, "the model", "y") if trained else Schema.read(y, "y")
    for column in schema.columns:
        if column.kind not in ("numbers", "booleans"):
            raise ValueError(
                f"y must hold numbers, but column {column.name!r} holds {column.kind}."
            )
    if len(values) != rows:
        raise ValueError(f"X has {rows} rows, but y has {len(values)}.")
    return schema, values


def by_output(X: Array, Y: Array, noise: Array, sample_weight: Any) -> list[Observed]:
    """Each output's rows, without those of weight 0."""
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
    kept = slice(None) if weights.all() else weights > 0
    X, weights = X[kept], weights[kept]
    return [
        Observed(X, y, known, weights) for y, known in zip(Y[kept].T, noise[kept].T, strict=True)
    ]


def read_noise(
    y_var: Any, trials: Any, rows: int, trained: Schema, likelihood: Likelihood
) -> Array:
    """The known part of each observation's noise, with shape (rows, outputs)."""
    known = likelihood.known_noise(
        None if y_var is None else _by_cell(y_var, "y_var", rows, trained),
        None if trials is None else _by_cell(trials, "trials", rows, trained),
    )
    return np.zeros((rows, len(trained.columns))) if known is None else known


def _by_cell(given: Any, name: str, rows: int, trained: Schema) -> Array:
    """One value for all rows, each row or each cell, with shape (rows, outputs).

    Columns that bear the outputs' names are matched by them. Other names, such as "a_var", are not.
    """
    outputs = len(trained.columns)
    values = as_finite(given, name)
    if values.shape not in ((), (rows,), (rows, 1), (rows, outputs)):
        raise ValueError(f"{name} must have one value for each of {rows} rows, not {values.shape}.")
    if (values < 0).any():
        raise ValueError(f"{name} is negative{at_index(first_index(values < 0))}.")
    if outputs > 1 and values.shape == (rows, outputs) and trained.is_named:
        schema = Schema.read(given, name)[0]
        if schema.is_named and set(schema.names) & set(trained.names):
            return values[:, trained.order_of(schema.names, name)]
    return np.full((rows, outputs), values.reshape(-1, 1) if values.ndim < 2 else values)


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
