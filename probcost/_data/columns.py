"""One column of a user's table, read as floats: numbers, dates in days, or codes of labels."""

import datetime
import re
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._util.warnings import warn_accuracy
from .checks import Array

Kind: TypeAlias = Literal["numbers", "dates", "durations", "booleans", "labels"]

_EPOCH = np.datetime64("1970-01-01")
_DAY = np.timedelta64(1, "D")
_FIGURES = re.compile(r"[-+$ ]*\d[-\d.,/:%QW ]*")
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

    @property
    def is_categorical(self) -> bool:
        return self.kind in ("booleans", "labels")

    @classmethod
    def infer(cls, name: Hashable, values: NDArray, table: str) -> "Column":
        where = f"column {name!r} of {table}"
        kind = _kind(values, where)
        return cls(name, _kind_behind_text(values, where) if kind == "labels" else kind)

    def encode(self, values: NDArray, table: str) -> tuple["Column", Array]:
        """The values as floats, and this column with any new labels added."""
        where = f"column {self.name!r} of {table}"
        if self.kind == "labels":
            return self._encode_labels(values, where)
        kind = _kind(values, where)
        if kind == "labels":
            with suppress(ValueError):
                values, kind = _parse_text(values, self.kind), self.kind
        if kind != self.kind and {kind, self.kind} != {"numbers", "booleans"}:
            example = f", such as {_unreadable(values, self.kind)!r}" if kind == "labels" else ""
            hint = ' Text must be like "2024-03-31".' if example and self.kind == "dates" else ""
            raise ValueError(
                f"Expected {self.kind} in {where}, but it holds {kind}{example}.{hint}"
            )
        return self, as_floats(values, kind)

    def _encode_labels(self, values: NDArray, where: str) -> tuple["Column", Array]:
        if values.dtype.kind in "Mm":  # the same instant must give the same label in any unit
            values = as_floats(values, _DTYPE_KINDS[values.dtype.kind])
        labels = values.tolist()
        levels = tuple(dict.fromkeys([*self.levels, *labels]))
        _refuse_missing(labels, levels, where)
        textual = {isinstance(level, str) for level in self.levels}
        for level in levels[len(self.levels) :]:
            if textual and isinstance(level, str) not in textual:
                raise ValueError(
                    f"Expected labels like {self.levels[0]!r} in {where}, but it holds {level!r}."
                )
        codes = {level: code for code, level in enumerate(levels)}
        return replace(self, levels=levels), np.array([codes[x] for x in labels], dtype=float)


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


def _kind(values: NDArray, where: str) -> Kind:
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, in {where}.")
    if values.dtype != object:
        return _DTYPE_KINDS.get(values.dtype.kind, "labels")
    examples = {type(value): value for value in values}
    _refuse_missing(values, examples.values(), where)
    kinds = {kind_of_type(cls) for cls in examples}
    if kinds == {"numbers", "booleans"}:
        return "numbers"
    if len(kinds) > 1:
        _refuse_missing(values, values, where)
        first = kind_of_type(type(values[0]))
        row = next(i for i, value in enumerate(values) if kind_of_type(type(value)) != first)
        raise ValueError(
            f"Values of different kinds are mixed in {where}: "
            f"{values[0]!r} at row 0, but {values[row]!r} at row {row}."
        )
    return kinds.pop()


def _kind_behind_text(values: NDArray, where: str) -> Kind:
    """Text that seldom repeats is of no use as labels; it may be numbers or dates from a file."""
    if len(set(values.tolist())) > max(len(values) / 2, 8):
        for kind in ("numbers", "dates"):
            if _is_readable(values, kind):
                return kind
        sample = values[:100]
        if sum(bool(_FIGURES.fullmatch(str(text))) for text in sample) > len(sample) / 2:
            is_numeric = _is_readable(values[:1], "numbers")
            culprit = _unreadable(values, "numbers" if is_numeric else "dates")
            warn_accuracy(
                f"The text in {where} looks like numbers or dates, but {culprit!r} "
                "cannot be read as either, so it is taken for labels, which have no order. Convert "
                "it, as with pd.to_numeric or pd.to_datetime; or make it a category, or drop it."
            )
    return "labels"


def _is_readable(values: NDArray, kind: Kind) -> bool:
    with suppress(ValueError):
        _parse_text(values, kind)
        return True
    return False


def _unreadable(values: NDArray, kind: Kind) -> str:
    """The first value that is not of this kind."""
    return next(str(x) for i, x in enumerate(values) if not _is_readable(values[i : i + 1], kind))


def _parse_text(values: NDArray, kind: Kind) -> NDArray:
    if kind == "numbers":
        return values.astype(str).astype(np.float64)
    if kind == "dates":
        return np.array([_parse_date(str(text)) for text in values])
    raise ValueError(f"Text cannot be read as {kind}.")


def _parse_date(text: str) -> datetime.datetime:
    """ISO 8601, in which a year or a month stands for its first day."""
    if re.fullmatch(r"\d{4}(-\d\d)?", text):
        text = f"{text}-01-01"[:10]
    return datetime.datetime.fromisoformat(text)


def _without_zone(moment: Any) -> Any:
    moment = getattr(moment, "start_time", moment)
    if getattr(moment, "tzinfo", None) is None:
        return moment
    return moment.astimezone(datetime.UTC).replace(tzinfo=None)


def _is_missing(value: Any) -> bool:
    equal = value == value  # pandas' NA gives NA, which is neither true nor false
    return value is None or not isinstance(equal, bool | np.bool_) or not equal


def _refuse_missing(values: Any, suspects: Any, where: str) -> None:
    if any(map(_is_missing, suspects)):
        raise missing_value(where, next(i for i, x in enumerate(values) if _is_missing(x)))


def missing_value(where: str, row: int) -> ValueError:
    return ValueError(f"There is a missing value (NaN) in {where}, at row {row}. Drop or fill it.")
