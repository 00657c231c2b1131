"""From class labels, or soft targets, to the columns of a table of predictions."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._data.checks import Numbers, as_finite, as_numbers, at_index, first_index, refuse
from .._data.probabilities import sum_tolerance
from .._util.chunks import map_chunks

Columns: TypeAlias = NDArray[np.intp]


def as_targets(labels: ArrayLike, table: Any, shape: tuple[int, ...], classes: Any) -> Numbers:
    """For a table of shape (..., k): each row's column, (n,), or its soft target, (n, k)."""
    array = np.asanyarray(labels)
    if array.shape == shape[:-1] or (len(shape) == 1 and array.shape == (1,)):
        return as_columns(array, table, shape[-1], classes).ravel()
    if array.shape != shape:
        raise ValueError(
            f"labels has shape {array.shape}, but predictions of shape {shape} need class labels "
            f"of shape {shape[:-1]} or soft targets of shape {shape}."
        )
    targets = as_numbers(array, "labels")
    check_distributions(targets, "labels, as soft targets,")
    return targets.reshape(-1, shape[-1])


def as_columns(labels: NDArray[Any], table: Any, width: int, classes: Any) -> Columns:
    """The column of each label."""
    if classes is None and type(labels) is np.ndarray and labels.dtype.kind in "iub":
        columns = labels.astype(np.intp, copy=False)
        if columns.min() >= 0 and columns.max() < width:
            return columns
    distinct, inverse = _distinct(labels)
    names = (
        _class_names(distinct, table, width) if classes is None else np.asarray(classes).tolist()
    )
    if np.ndim(names) != 1 or len(set(names)) != len(names) or len(names) != width:
        raise ValueError(f"classes must name the {width} columns once each, not {classes!r}.")
    position = {name: column for column, name in enumerate(names)}
    columns = np.array([position.get(label, -1) for label in distinct], np.intp)[inverse]
    if columns.min() < 0:
        index = first_index(columns < 0)
        hint = " Name the columns with classes=." if classes is None else ""
        raise ValueError(
            f"The label {distinct[inverse[index]]!r}{at_index(index)} is out of range: the "
            f"classes are {np.array2string(np.array(names), separator=', ', threshold=10)}.{hint}"
        )
    return columns


def _distinct(labels: NDArray[Any]) -> tuple[list[Any], Columns]:
    """The sorted distinct labels, and where each label stands among them."""
    if labels.dtype.kind in "fiub":
        as_finite(labels, "labels")
    try:
        distinct, inverse = np.unique(np.asarray(labels), return_inverse=True)
    except TypeError:
        raise ValueError("labels has missing values, or mixes strings with numbers.") from None
    return distinct.tolist(), inverse.reshape(labels.shape)


def _class_names(distinct: list[Any], table: Any, width: int) -> list[Any]:
    """Numbers are positions. Strings are a frame's column names, or else in sorted order."""
    if not isinstance(distinct[0], str | bytes):
        return list(range(width))
    headings = list(getattr(table, "columns", []))
    if set(distinct) <= set(headings):
        return headings
    if len(distinct) != width:
        raise ValueError(
            f"labels has {len(distinct)} distinct values for {width} columns. Name the columns "
            "with classes=."
        )
    return distinct


def check_distributions(table: Numbers, name: str) -> None:
    """Refuse a table unless its last axis holds probabilities that sum to 1."""
    tolerance = sum_tolerance(table)

    def valid(rows: Numbers) -> bool:
        return rows.min() >= 0 and np.abs(_row_sums(rows) - 1).max() <= tolerance

    if all(map_chunks(valid, table.reshape(-1, table.shape[-1]))):
        return
    as_finite(table, name)
    refuse(table < 0, table, f"{name} must not be negative")
    sums = _row_sums(table)
    refuse(np.abs(sums - 1) > tolerance, sums, f"Each row of {name} must sum to 1")


def _row_sums(table: Numbers) -> Numbers:
    return np.einsum("...j->...", table.astype(np.float64, copy=False))  # Quick on short rows too.
