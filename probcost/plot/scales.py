"""An input column as an axis: its encoded floats shown as numbers, dates, durations or labels."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._data.checks import Array
from .._data.columns import Column
from .canvas import PLAIN

if TYPE_CHECKING:
    from matplotlib.axis import Axis

_LETTERS_ACROSS = 30  # more than this in all the labels, and they are slanted
_UNITS_A_DAY = {"days": 1, "hours": 24, "minutes": 1440, "s": 86400, "ms": 864e5, "µs": 864e8}


@dataclass(frozen=True)
class Scale:
    """A column, its training values, and its range if the user chose one."""

    column: Column
    position: int
    name: str
    values: Array
    limits: tuple[float, float] | None = None
    most_labels: int = 24  # that are shown; rarer ones are left out

    @property
    def is_categorical(self) -> bool:
        return self.column.is_categorical

    @cached_property
    def present(self) -> Array:
        return self.values[~np.isnan(self.values)]

    @cached_property
    def ends(self) -> tuple[float, float]:
        low, high = self.limits or (float(self.present.min()), float(self.present.max()))
        return (low, high) if low < high else (low - 1, high + 1)

    @cached_property
    def codes(self) -> Array:
        """Those of the labels that are shown: the most common, in the order of the labels."""
        common = np.argsort(-self._counts, kind="stable")[: self.most_labels]
        return np.array(sorted(common, key=self._sort_key), dtype=float)

    @cached_property
    def typical(self) -> float:
        """The most common label, or the median; always a value that occurs."""
        if self.is_categorical:
            return float(self._counts.argmax())
        return float(np.quantile(self.present, 0.5, method="lower"))

    @property
    def title(self) -> str:
        if self.is_categorical and len(self.codes) < len(self._counts):
            return f"{self.name} (the {len(self.codes)} most common of {len(self._counts):,})"
        return self.name

    def most_common(self, count: int) -> Scale:
        return replace(self, most_labels=count)

    def grid(self, count: int) -> Array:
        return self.codes if self.is_categorical else np.linspace(*self.ends, count)

    def holds(self, values: Array) -> NDArray[np.bool_]:
        if self.is_categorical:
            return np.isin(values, self.codes)
        return (self.ends[0] <= values) & (values <= self.ends[1])

    def place(self, values: Array) -> NDArray:
        """Encoded values as coordinates on the axis."""
        if self.is_categorical:
            return (values[:, None] == self.codes).argmax(axis=1).astype(float)
        if self.column.kind == "dates":
            return np.rint(values * _UNITS_A_DAY["µs"]).astype("datetime64[us]")
        return values * _UNITS_A_DAY[self._unit] if self.column.kind == "durations" else values

    def scatter(self, values: Array) -> NDArray:
        """As `place`, with the rows of one label spread sideways so that they can be seen."""
        if not self.is_categorical:
            return self.place(values)
        return self.place(values) + np.random.default_rng(self.position).uniform(
            -0.2, 0.2, len(values)
        )

    def describe(self, value: float) -> str:
        """One encoded value as text."""
        if self.is_categorical:
            return str(self._label(int(value)))
        if self.column.kind == "dates":
            second = np.datetime64(round(value * _UNITS_A_DAY["s"]), "s")
            return str(np.datetime_as_string(second, unit="auto"))
        if self.column.kind == "durations":
            return f"{value * _UNITS_A_DAY[self._unit]:.4g} {self._unit}"
        steps = max(abs(value) / (np.ptp(self.present) or np.inf), 1)
        return f"{value:.{4 + int(np.log10(steps))}g}"

    def label(self, axis: Axis) -> None:
        """Give an axis this column's name and ticks."""
        from matplotlib import dates

        name = self.title
        if self.is_categorical:
            labels = [self.describe(code) for code in self.codes]
            is_crowded = axis is axis.axes.xaxis and len("".join(labels)) > _LETTERS_ACROSS
            slant: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
            axis.set_ticks(range(len(labels)), labels, **PLAIN, **(slant if is_crowded else {}))
        elif self.column.kind == "dates":
            locator = dates.AutoDateLocator(minticks=3, maxticks=7)
            axis.set_major_locator(locator)
            axis.set_major_formatter(dates.ConciseDateFormatter(locator))
        elif self.column.kind == "durations":
            name += f" ({self._unit})"
        axis.set_label_text(name, **PLAIN)

    @cached_property
    def _counts(self) -> NDArray[np.intp]:
        return np.bincount(self.present.astype(int))

    @cached_property
    def _unit(self) -> str:
        """The largest unit in which the longest duration is at least 3."""
        longest = np.abs(self.present).max()
        return next((unit for unit, count in _UNITS_A_DAY.items() if longest * count >= 3), "µs")

    def _label(self, code: int) -> Any:
        return bool(code) if self.column.kind == "booleans" else self.column.levels[code]

    def _sort_key(self, code: int) -> tuple:
        label = self._label(code)
        return (0, label) if isinstance(label, int | float) else (1, str(label))


def encode(column: Column, value: Any, what: str) -> float:
    """One of the user's values as the model sees it."""
    extended, (number,) = column.encode(np.array([value], dtype=object), what)
    if extended.levels != column.levels:
        raise ValueError(f"{what} has {value!r}, which is no label of column {column.name!r}.")
    if not np.isfinite(number):
        raise ValueError(f"{what} must be finite, but has {value!r} for column {column.name!r}.")
    return float(number)
