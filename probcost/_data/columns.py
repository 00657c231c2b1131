"""One column of a user's table, read as floats: numbers, dates in days, or codes of labels.

A missing value of any kind becomes NaN.
"""

import datetime
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import calendar, text
from .checks import Array

Kind: TypeAlias = Literal["numbers", "dates", "durations", "booleans", "labels"]

_EPOCH = np.datetime64("1970-01-01")
_DAY = np.timedelta64(1, "D")
_DTYPE_KINDS: dict[str, Kind] = {
    **dict.fromkeys("iuf", "numbers"),
    "b": "booleans",
    "M": "dates",
    "m": "durations",
}
# In order: a bool is a Real, and so is a NumPy timedelta.
_OBJECT_KINDS: dict[Kind, Any] = {
    "booleans": bool | np.bool_,
    "durations": datetime.timedelta | np.timedelta64,
    "numbers": Real | Decimal,
    "dates": datetime.date | np.datetime64,
}


@dataclass(frozen=True)
class Column:
    """What a column holds. `levels` are its labels, in the order of their codes."""

    name: Hashable
    kind: Kind
    levels: tuple[Hashable, ...] = ()
    zone: str | None = field(default=None, compare=False)  # of dates, as they were first read

    @property
    def is_categorical(self) -> bool:
        return self.kind in ("booleans", "labels")

    @classmethod
    def infer(
        cls, name: Hashable, values: NDArray, table: str, parse_text: bool, zone: Any = None
    ) -> "Column":
        where = f"column {name!r} of {table}"
        present = _present(values, where)
        kind = _kind(values, present, where)
        if kind == "labels" and parse_text:
            kind = text.kind_behind(values[present].tolist(), where)
        zone = zone or getattr(values[present.argmax()], "tzinfo", None)
        return cls(name, kind, zone=calendar.zone_name(zone))

    def encode(
        self, values: NDArray, table: str, is_category: bool = False
    ) -> tuple["Column", Array]:
        """The values as floats, and this column with any new labels added.

        `is_category` tells that the values' own type declares them to be labels.
        """
        where = f"column {self.name!r} of {table}"
        present, floats, column = _present(values, where), np.full(len(values), np.nan), self
        if self.kind == "labels":
            column, floats[present] = self._encode_labels(values[present], where, is_category)
        elif present.any():
            floats[present] = self._read(values[present], _kind(values, present, where), where)
        return column, floats

    def _read(self, values: NDArray, kind: Kind, where: str) -> Array:
        """Values of some `kind` as floats of this column's kind, which is not labels."""
        mismatch = f"Expected {self.kind} in {where}, but it holds {kind}"
        if kind == self.kind or {kind, self.kind} == {"numbers", "booleans"}:
            return as_floats(values, kind)
        if kind != "labels":
            raise ValueError(f"{mismatch}.")
        parsed = [text.parse(value, self.kind) for value in values.tolist()]
        if None in parsed:
            hint = ' Text must be like "2024-03-31".' if self.kind == "dates" else ""
            raise ValueError(f"{mismatch}, such as {str(values[parsed.index(None)])!r}.{hint}")
        return as_floats(np.array(parsed), self.kind)

    def _encode_labels(
        self, values: NDArray, where: str, is_category: bool
    ) -> tuple["Column", Array]:
        if values.dtype.kind in "Mm":  # the same instant must give the same label in any unit
            values = as_floats(values, _DTYPE_KINDS[values.dtype.kind])
        labels = values.tolist()
        levels = tuple(dict.fromkeys([*self.levels, *labels]))
        if new := levels[len(self.levels) :]:
            self._refuse_other_types(new, where)
            text.warn_of_lookalikes(self.levels, new, where)
            if not is_category:
                text.warn_of_new_figures(self.levels, new[0], where)
        codes = {level: code for code, level in enumerate(levels)}
        return replace(self, levels=levels), np.array([codes[x] for x in labels], dtype=float)

    def _refuse_other_types(self, labels: tuple[Hashable, ...], where: str) -> None:
        """Text where the known labels are not text, or the reverse, can only be a mistake."""
        textual = {isinstance(level, str) for level in self.levels}
        for label in labels:
            if textual and isinstance(label, str) not in textual:
                raise ValueError(
                    f"Expected labels like {self.levels[0]!r} in {where}, but it holds {label!r}."
                )


def as_floats(values: NDArray, kind: Kind) -> Array:
    """Numbers as they are, durations in days, and dates in days since 1970 (UTC)."""
    if kind == "dates":
        if values.dtype == object:
            values = np.array([_without_zone(value) for value in values], dtype="datetime64[us]")
        return (values - _EPOCH) / _DAY
    if kind == "durations":
        if values.dtype.kind == "m" and np.datetime_data(values.dtype)[0] in ("Y", "M"):
            values = values.astype("timedelta64[s]")  # at their average lengths
        return (values.astype("timedelta64[us]") if values.dtype == object else values) / _DAY
    return values.astype(np.float64)


def kind_of_type(cls: type) -> Kind:
    if hasattr(cls, "start_time"):  # a pandas Period, such as a month, which counts from its start
        return "dates"
    return next((kind for kind, types in _OBJECT_KINDS.items() if issubclass(cls, types)), "labels")


def _present(values: NDArray, where: str) -> NDArray[np.bool_]:
    """Which cells are not missing. Cells that hold several values are refused."""
    types = set(map(type, values)) if values.dtype == object else set()
    if values.ndim > 1 or not all(issubclass(cls, Hashable) for cls in types):
        raise ValueError(
            f"The cells in {where} hold vectors or other collections. "
            "Give each of their entries a column of its own."
        )
    if types <= {str, int, bool, float}:
        return values == values
    return ~np.array([_is_missing(value) for value in values])


def _kind(values: NDArray, present: NDArray[np.bool_], where: str) -> Kind:
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, in {where}.")
    if values.dtype != object:
        return _DTYPE_KINDS.get(values.dtype.kind, "labels")
    kinds = {kind_of_type(cls) for cls in set(map(type, values[present]))}
    if not kinds or kinds == {"numbers", "booleans"}:
        return "numbers"
    if len(kinds) > 1:
        first, *rows = np.flatnonzero(present)
        kind = kind_of_type(type(values[first]))
        other = next(row for row in rows if kind_of_type(type(values[row])) != kind)
        raise ValueError(
            f"Values of different kinds are mixed in {where}: "
            f"{values[first]!r} at row {first}, but {values[other]!r} at row {other}."
        )
    return kinds.pop()


def _without_zone(moment: Any) -> Any:
    moment = getattr(moment, "start_time", moment)
    if getattr(moment, "tzinfo", None) is None:
        return moment
    return moment.astimezone(datetime.UTC).replace(tzinfo=None)


def _is_missing(value: Any) -> bool:
    equal = value == value  # pandas' NA gives NA, which is neither true nor false
    return value is None or not isinstance(equal, bool | np.bool_) or not equal
