"""Tables as people hold them (arrays, lists, data frames), read into one array of floats."""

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

from .._util.warnings import warn_accuracy
from .checks import Array, first_index
from .columns import Column

LARGEST = 1e120  # squares of larger values, or of smaller spreads' reciprocals, come near overflow


@dataclass(frozen=True)
class _Cells:
    """A table split into columns, its values not yet interpreted."""

    columns: Any  # a list of arrays, or one array of shape (columns, rows)
    names: list[Hashable] | None = None
    categories: frozenset[int] = frozenset()  # the columns whose type declares them to be labels
    is_vector: bool = False
    zones: tuple[str | None, ...] = ()  # of each column, if its type can have one

    @property
    def is_numeric_array(self) -> bool:
        return isinstance(self.columns, np.ndarray) and self.columns.dtype.kind in "iuf"

    def take(self, order: list[int]) -> "_Cells":
        categories = frozenset(i for i, place in enumerate(order) if place in self.categories)
        return _Cells([self.columns[place] for place in order], None, categories, self.is_vector)


@dataclass(frozen=True)
class Schema:
    """The columns of a training table, with which later tables are checked and encoded."""

    columns: tuple[Column, ...]
    is_named: bool
    is_vector: bool

    @classmethod
    def read(
        cls, table: Any, what: str = "X", parse_text: bool = True, gaps: bool = False
    ) -> tuple["Schema", Array]:
        """A table's schema, and a copy of its values as floats of shape (rows, columns).

        Without `parse_text`, all text is labels. With `gaps`, missing values are allowed, as NaN.
        """
        cells = _split(table, what)
        names = cells.names or range(len(cells.columns))
        columns = tuple(
            Column(name, "labels")
            if i in cells.categories
            else Column.infer(name, values, what, parse_text, *cells.zones[i : i + 1])
            for i, (name, values) in enumerate(zip(names, cells.columns, strict=True))
        )
        return cls(columns, cells.names is not None, cells.is_vector)._encode(cells, what, gaps)

    def encode(
        self, table: Any, reader: str, what: str = "X", gaps: bool = False
    ) -> tuple["Schema", Array]:
        """Another table's values, and this schema with that table's new labels added.

        Columns are matched by name if both tables have names, and otherwise by position.
        """
        cells = self._at_once(table) or _split(table, what)
        may_be_a_row = cells.is_vector and len(self.columns) > 1
        if self.is_named and cells.names and not may_be_a_row:
            cells = cells.take(self.order_of(cells.names, what))
        if len(cells.columns) != len(self.columns):
            advice = " Reshape your data: one row is [[a, b, ...]]." if may_be_a_row else ""
            raise ValueError(
                f"{what} has {len(cells.columns)} features, but {reader} is expecting "
                f"{len(self.columns)} features as input.{advice}"
            )
        return self._encode(cells, what, gaps)

    def order_of(self, names: list[Hashable], what: str) -> list[int]:
        """Where each column is among another table's `names`, which must be the same ones."""
        places = {name: place for place, name in enumerate(names)}
        if places.keys() != set(self.names):
            missing = [name for name in self.names if name not in places]
            unknown = [name for name in names if name not in self.names]
            raise ValueError(
                f"The columns of {what} differ from the training columns. Missing: {missing}. "
                f"Unknown: {unknown}. Rename them, or pass an array to match them by position."
            )
        return [places[name] for name in self.names]

    @cached_property
    def names(self) -> list[Hashable]:
        return [column.name for column in self.columns]

    def position(self, key: Any) -> int:
        """The position of a column given by position or by name. A position comes first."""
        named = self.names.index(key) if self.is_named and key in self.names else None
        count = len(self.columns)
        if isinstance(key, Integral) and not isinstance(key, bool) and -count <= int(key) < count:
            position = int(key) % count
            if named not in (None, position):
                warn_accuracy(
                    f"Column {key} is taken as a position, which is the column named "
                    f"{self.names[position]!r}, though another is named {key}. "
                    "To go by name, make the names text, as with X.rename(columns=str)."
                )
            return position
        if named is None:
            raise ValueError(f"X has no column {key!r}; its columns are {self.names}.")
        return named

    def key(self, position: int) -> Any:
        """How a user would refer to a column: the inverse of `position`."""
        name, position = self.names[position], int(position)
        if isinstance(name, str):
            return name
        is_ambiguous = name != position and position in self.names
        return position - len(self.columns) if is_ambiguous else position

    @cached_property
    def _is_numeric(self) -> bool:
        return all(column.kind == "numbers" for column in self.columns)

    def _at_once(self, table: Any) -> _Cells | None:
        """Numbers from pandas under the known names. Taking each column out is far slower."""
        if not self._is_numeric or isinstance(table, np.ndarray):
            return None
        is_frame = is_pandas_dataframe(table)
        if not (is_frame or is_pandas_series(table)):
            return None
        names = table.columns.tolist() if is_frame else [table.name]
        if names not in (self.names, [None]):
            return None
        array = table.to_numpy()
        if array.dtype.kind not in "iuf" or not array.size:
            return None
        return _Cells(array.reshape(len(array), -1).T, is_vector=not is_frame)

    def _encode(self, cells: _Cells, what: str, gaps: bool) -> tuple["Schema", Array]:
        if self._is_numeric and cells.is_numeric_array:
            schema, values = self, np.array(cells.columns.T, dtype=np.float64, order="C")
        else:
            pairs = enumerate(zip(self.columns, cells.columns, strict=True))
            encoded = [column.encode(x, what, i in cells.categories) for i, (column, x) in pairs]
            schema = replace(self, columns=tuple(column for column, _ in encoded))
            values = np.column_stack([floats for _, floats in encoded])
        if not np.abs(values).max() <= LARGEST:
            self._refuse_missing_or_huge(np.where(np.isnan(values) & gaps, 0, values), what)
        return schema, values

    def _refuse_missing_or_huge(self, values: Array, what: str) -> None:
        if not (wrong := ~(np.abs(values) <= LARGEST)).any():
            return
        row, position = first_index(wrong)
        where = f"in column {self.names[position]!r} of {what}, at row {row}"
        if np.isnan(values[row, position]):
            raise ValueError(f"There is a missing value (NaN) {where}. Drop or fill it.")
        found = "an infinity" if np.isinf(values[row, position]) else f"a value over {LARGEST}"
        raise ValueError(f"There is {found} {where}.")


def _split(table: Any, what: str) -> _Cells:
    if not isinstance(table, np.ndarray | list | tuple):
        frame = _as_frame(table, what)
        if isinstance(frame, nw.DataFrame):
            _refuse_empty(frame.shape, what)
            names = list(frame.columns)
            return _split_series([frame.get_column(name) for name in names], names)
        if isinstance(frame, nw.Series):
            _refuse_empty((len(frame), 1), what)
            cells = _split_series([frame], None if frame.name in (None, "") else [frame.name])
            return replace(cells, is_vector=True)
    array = _as_array(table, what)
    if array.dtype.names:
        _refuse_empty(array.shape, what)
        return _Cells([array.ravel()[name] for name in array.dtype.names], [*array.dtype.names])
    if array.ndim > 2:
        raise ValueError(f"{what} must have one or two dimensions, but has shape {array.shape}.")
    matrix = array if array.ndim == 2 else array.reshape(-1, 1)
    _refuse_empty(matrix.shape, what)
    return _Cells(matrix.T, is_vector=array.ndim < 2)


def _as_frame(table: Any, what: str) -> Any:
    """A frame or series of any library in Narwhals' wrapping; anything else as it is."""
    if issparse(table):
        raise TypeError(f"{what} is sparse; pass {what}.toarray() instead.")
    if is_pandas_index(table) and table.name is not None:
        table = table.to_series()
    elif is_pandas_dataframe(table):
        if not table.columns.is_unique:
            repeated = table.columns[table.columns.duplicated()]
            raise ValueError(f"{what} has several columns named {repeated[0]!r}.")
    elif hasattr(table, "__arrow_c_array__") and hasattr(table, "column_names"):  # a record batch
        return nw.from_arrow(table, backend="pyarrow")
    frame = nw.from_native(table, allow_series=True, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"{what} is a lazy frame; collect or compute it first.")
    return frame


def _split_series(series: list[nw.Series], names: list[Any] | None) -> _Cells:
    declared = [i for i, one in enumerate(series) if one.dtype in (nw.Categorical, nw.Enum)]
    columns = [one.to_numpy() for one in series]
    for i in declared:
        if series[i].null_count():  # Arrow gives some category in place of a missing one
            columns[i] = np.where(series[i].is_null().to_numpy(), np.nan, columns[i].astype(object))
    zones = tuple(getattr(one.dtype, "time_zone", None) for one in series)
    return _Cells(columns, names, frozenset(declared), zones=zones)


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
