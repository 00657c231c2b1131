"""Reading the distribution of the inputs, over which a sensitivity analysis averages."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from ..._data.checks import Array
from ..._data.columns import Column
from ..._data.table import Schema
from ..prediction.sensitivity import Quantile, empirical


def read_quantiles(inputs: Any, schema: Schema, X: Array) -> list[Quantile]:
    """A quantile function for each column. Those left open follow the training rows X."""
    if isinstance(inputs, list | tuple) and any(map(_inverse_cdf, inputs)):
        if len(inputs) != len(schema.columns):
            raise ValueError(
                f"inputs must have one distribution for each of {len(schema.columns)} columns, "
                f"but has {len(inputs)}."
            )
        given = dict(enumerate(inputs))
    elif isinstance(inputs, Mapping):
        given = {schema.position(key): value for key, value in inputs.items()}
    elif _inverse_cdf(inputs):
        given = dict.fromkeys(range(len(schema.columns)), inputs)
    else:
        rows = X if inputs is None else schema.encode(inputs, "the model", "inputs", gaps=True)[1]
        return [*map(empirical, rows.T)]
    return [
        empirical(X[:, i]) if given.get(i) is None else _quantile(column, given[i])
        for i, column in enumerate(schema.columns)
    ]


def _inverse_cdf(distribution: Any) -> Any:
    """SciPy's older and newer distributions name it differently."""
    return getattr(distribution, "ppf", None) or getattr(distribution, "icdf", None)


def _quantile(column: Column, given: Any) -> Quantile:
    if inverse_cdf := _inverse_cdf(given):
        return partial(_drawn, column, inverse_cdf)
    return empirical(_encoded(column, np.array(given, dtype=object).ravel()))


def _drawn(column: Column, inverse_cdf: Any, levels: Array) -> Array:
    values = np.asarray(inverse_cdf(levels[:, None]), float)
    if values.shape != (len(levels), 1) or not np.isfinite(values).all():
        raise ValueError(
            f"The distribution of column {column.name!r} must have valid, scalar parameters."
        )
    return _encoded(column, values[:, 0]) if column.is_categorical else values[:, 0]


def _encoded(column: Column, values: np.ndarray) -> Array:
    if not len(values):
        raise ValueError(f"inputs has no values for column {column.name!r}.")
    extended, numbers = column.encode(values, "inputs")
    if new := extended.levels[len(column.levels) :]:
        raise ValueError(f"inputs has {new[0]!r}, which is no label of column {column.name!r}.")
    if column.kind == "booleans" and (numbers * (1 - numbers) != 0).any():
        raise ValueError(f"Column {column.name!r} holds booleans, so inputs must give it 0 or 1.")
    return numbers
