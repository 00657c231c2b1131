"""Tables as people hold them (arrays, lists, data frames), read into one array of floats."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Set
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_pandas_index, is_pandas_series
from numpy.typing import NDArray
from scipy.sparse import issparse

from .checks import Array, first_index
from .columns import Column, missing_value

LARGEST = 1e120  # squares of larger values, or of smaller spreads' reciprocals, come near overflow


@dataclass(frozen=True)
class _Cells:
    """A table split into columns, its values not yet interpreted."""

    columns: Any  # a list of arrays, or one array of shape (columns, rows)
    names: list[Hashable] | None = None
    declared_labels: frozenset[int] = frozenset()
    is_vector: bool = False

    @property
    def is_numeric_array(self) -> bool:
        return isinstance(self.columns, np.ndarray) and self.columns.dtype.kind in "iuf"


@dataclass(frozen=True)
class Schema:
    """The columns of a training table, with which later tables are checked and encoded."""

    columns: tuple[Column, ...]
    is_named: bool
    is_vector: bool

    @classmethod
    def read(cls, table: Any, what: str = "X") -> tuple["Schema", Array]:
        """A table's schema, and a copy of its values as floats of shape (rows, columns)."""
        cells = _split(table, what)
        names = cells.names or range(len(cells.columns))
        columns = tuple(
            Column(name, "labels") if i in cells.declared_labels else Column.infer(name, data, what)
            for i, (name, data) in enumerate(zip(names, cells.columns, strict=True))
        )
        return cls(columns, cells.names is not None, cells.is_vector)._encode(cells, what)

    def encode(self, table: Any, reader: str, what: str = "X") -> tuple["Schema", Array]:
        """Another table's values, and this schema with that table's new labels added."""
        cells = self._at_once(table) or _split(table, what)
        if self.is_named and cells.names and not (cells.is_vector or self.is_vector):
            cells = self._in_own_order(cells, what)
        if len(cells.columns) != len(self.columns):
            advice = " Reshape your data: one row is [[a, b, ...]]." if cells.is_vector else ""
            raise ValueError(
                f"{what} has {len(cells.columns)} features, but {reader} is expecting "
                f"{len(self.columns)} features as input.{advice}"
            )
        return self._encode(cells, what)

    @cached_property
    def names(self) -> list[Hashable]:
        return [column.name for column in self.columns]

    def position(self, key: Any) -> int:
        """The position of a column given by position or by name."""
        if isinstance(key, Integral) and not isinstance(key, bool):
            if -len(self.columns) <= int(key) < len(self.columns):
                return int(key) % len(self.columns)
        elif self.is_named and key in self.names:
            return self.names.index(key)
        raise ValueError(f"X has no column {key!r}; its columns are {self.names}.")

    def key(self, position: int) -> Any:
        """How a user would refer to a column: the inverse of `position`."""
        name = self.columns[position].name
        return name if isinstance(name, str) else int(position)

    @cached_property
    def _is_numeric(self) -> bool:
        return all(column.kind == "numbers" for column in self.columns)

    def _at_once(self, table: Any) -> _Cells | None:
        """Numbers from pandas under the known names. Taking each column out is far slower."""
        if not self._is_numeric or isinstance(table, np.ndarray):
            return None
        is_frame = is_pandas_dataframe(table)
        if not (table.columns.tolist() == self.names if is_frame else is_pandas_series(table)):
            return None
        array = table.to_numpy()
        if array.dtype.kind not in "iuf" or not array.size:
            return None
        return _Cells(array.reshape(len(array), -1).T, is_vector=not is_frame)

    def _in_own_order(self, cells: _Cells, what: str) -> _Cells:
        given = dict(zip(cells.names or (), cells.columns, strict=True))
        missing = [name for name in self.names if name not in given]
        unknown = [name for name in given if name not in self.names]
        if missing or unknown:
            raise ValueError(
                f"The columns of {what} differ from the training columns. "
                f"Missing: {missing}. Unknown: {unknown}."
            )
        return _Cells([given[name] for name in self.names])

    def _encode(self, cells: _Cells, what: str) -> tuple["Schema", Array]:
        if self._is_numeric and cells.is_numeric_array:
            schema, values = self, np.array(cells.columns.T, dtype=np.float64, order="C")
        else:
            encoded = [c.encode(x, what) for c, x in zip(self.columns, cells.columns, strict=True)]
            schema = replace(self, columns=tuple(column for column, _ in encoded))
            values = np.column_stack([floats for _, floats in encoded])
        if not np.abs(values).max() <= LARGEST:
            row, position = first_index(~(np.abs(values) <= LARGEST))
            where = f"column {self.names[position]!r} of {what}"
            if np.isnan(values[row, position]):
                raise missing_value(where, row)
            found = "an infinity" if np.isinf(values[row, position]) else f"a value over {LARGEST}"
            raise ValueError(f"There is {found} in {where}, at row {row}.")
        return schema, values


def _split(table: Any, what: str) -> _Cells:
    if not isinstance(table, np.ndarray | list | tuple):
        if is_pandas_index(table) and table.name is not None:
            table = table.to_series()
        if issparse(table):
            raise TypeError(f"{what} is sparse; pass {what}.toarray() instead.")
        repeated = [name for name, n in Counter(getattr(table, "columns", ())).items() if n > 1]
        if repeated:
            raise ValueError(f"{what} has several columns named {repeated[0]!r}.")
        frame = nw.from_native(table, eager_only=True, allow_series=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            _refuse_empty(frame.shape, what)
            return _split_series(
                [frame.get_column(name) for name in frame.columns], list(frame.columns)
            )
        if isinstance(frame, nw.Series):
            _refuse_empty((len(frame), 1), what)
            names: Any = [frame.name] if frame.name else None
            return replace(_split_series([frame], names), is_vector=True)
    array = _as_array(table, what)
    if array.dtype.names:
        _refuse_empty(array.shape, what)
        return _Cells([array[name].ravel() for name in array.dtype.names], [*array.dtype.names])
    if array.ndim > 2:
        raise ValueError(f"{what} must have one or two dimensions, but has shape {array.shape}.")
    matrix = array if array.ndim == 2 else array.reshape(-1, 1)
    _refuse_empty(matrix.shape, what)
    return _Cells(matrix.T, is_vector=array.ndim < 2)


def _split_series(series: list[nw.Series], names: list[Hashable] | None) -> _Cells:
    declared = [i for i, one in enumerate(series) if one.dtype in (nw.Categorical, nw.Enum)]
    return _Cells([one.to_numpy() for one in series], names, frozenset(declared))


def _as_array(table: Any, what: str) -> NDArray:
    if not hasattr(table, "__array__") and isinstance(table, Mapping | Set | Iterator):
        raise TypeError(f"{what} must be an array, list or data frame, not {type(table).__name__}.")
    if np.ma.is_masked(table):
        return np.array(table.tolist(), dtype=object)  # with None where masked
    try:
        array = np.asarray(table)
    except ValueError:
        raise ValueError(f"The rows of {what} differ in length.") from None
    # NumPy turns a list that mixes numbers and text into text.
    return np.array(table, dtype=object) if array.dtype.kind in "US" else array


def _refuse_empty(shape: tuple[int, ...], what: str) -> None:
    if 0 in shape:
        noun = "feature" if shape[0] else "sample"
        raise ValueError(
            f"{what} is empty: 0 {noun}(s) (shape={shape}) while a minimum of 1 is required."
        )
