"""The part of the input space that a picture of a fit shows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._data.checks import Array
from .._data.table import Schema
from .canvas import counted
from .scales import Scale, encode
from .subject import Subject, column_name, some_of

_MOST_PANELS = 6
_MOST_ROWS = 5000  # that are drawn; more only hide each other
_LONGEST_CAPTION = 70  # characters


class Rows(NamedTuple):
    """Training rows to draw."""

    X: Array
    y: Array
    label: str


@dataclass(frozen=True)
class View:
    """The columns that vary, and the row at which the others are held."""

    subject: Subject
    scales: list[Scale]
    shown: list[Scale]
    anchor: Array

    @classmethod
    def read(cls, subject: Subject, inputs: Schema, columns: Any, at: Any, limits: Any) -> "View":
        scales = [
            Scale(column, i, column_name(inputs, i, "x"), values)
            for i, (column, values) in enumerate(
                zip(inputs.columns, subject.fit.rows.T, strict=True)
            )
        ]
        given = {inputs.position(key): value for key, value in _mapping(at, "at").items()}
        anchor = [
            encode(scale.column, given[i], "at") if i in given else scale.typical
            for i, scale in enumerate(scales)
        ]
        if columns is None:
            free = [i for i in range(len(scales)) if i not in given]
            positions = [i for i in free if np.ptp(scales[i].present)] or free[:1]
        else:
            keys = [columns] if np.ndim(columns) == 0 else columns
            positions = list(dict.fromkeys(map(inputs.position, keys)))
        if not positions:
            raise ValueError("No column is left to plot: check columns= and at=.")
        for position, pair in _limits_by_position(limits, inputs, scales, positions).items():
            scales[position] = _limited(scales[position], pair)
        view = cls(subject, scales, [scales[i] for i in positions], np.array(anchor))
        return view._most_influential() if columns is None else view

    def along(self, *varied: tuple[Scale, Any]) -> Array:
        """The anchor with some columns replaced by values that broadcast together, as rows."""
        grids = np.broadcast_arrays(*(values for _, values in varied))
        X = np.tile(self.anchor, (grids[0].size, 1))
        for (scale, _), grid in zip(varied, grids, strict=True):
            X[:, scale.position] = grid.ravel()
        return X

    def held(self, *varied: Scale) -> list[Scale]:
        """The other columns, but for those in which every row agrees with the anchor."""
        positions = {scale.position for scale in varied}
        others = (scale for scale in self.scales if scale.position not in positions)
        return [scale for scale in others if (scale.present != self.anchor[scale.position]).any()]

    def is_slice(self, *varied: Scale) -> bool:
        """Whether a numeric column is held. The rows' y then belongs to other values of it."""
        return not all(scale.is_categorical for scale in self.held(*varied))

    def caption(self, *varied: Scale) -> str:
        held = self.held(*varied)
        values = ", ".join(f"{s.name} = {s.describe(self.anchor[s.position])}" for s in held)
        if len(values) > _LONGEST_CAPTION:
            return f"with {len(held)} other columns held fixed"
        return values and f"at {values}"

    def rows(self, *varied: Scale) -> Rows:
        """Those in range; unless this is a slice, only those with the labels that are held."""
        fit = self.subject.fit
        inside = np.all([scale.holds(scale.values) for scale in varied], axis=0)
        for scale in [] if self.is_slice(*varied) else self.held(*varied):
            inside &= scale.values == self.anchor[scale.position]
        rows = some_of(np.flatnonzero(inside), _MOST_ROWS)
        total = int(inside.sum())
        label = "data" if len(rows) == total else counted(len(rows), total)
        return Rows(fit.rows[rows], fit.data.y[rows], label)

    def _most_influential(self) -> "View":
        """Keep the columns along which the prediction changes most."""
        if len(self.shown) <= _MOST_PANELS:
            return self
        slices = [self.along((scale, scale.grid(15))) for scale in self.shown]
        starts = np.cumsum([len(X) for X in slices[:-1]])
        means = np.split(self.subject.means(np.vstack(slices)), starts)
        order = np.argsort([-np.ptp(mean, axis=0).max() for mean in means], kind="stable")
        return replace(self, shown=[self.shown[i] for i in order[:_MOST_PANELS]])


def _mapping(value: Any, what: str) -> Mapping:
    if not isinstance(value, Mapping | None):
        raise TypeError(f"{what} must be a dict from columns to values, not {value!r}.")
    return value or {}


def _limits_by_position(
    limits: Any, inputs: Schema, scales: list[Scale], shown: Sequence[int]
) -> dict[int, Any]:
    if isinstance(limits, Mapping | None):
        return {inputs.position(key): pair for key, pair in (limits or {}).items()}
    ranged = [i for i in shown if not scales[i].is_categorical] or shown
    if len(ranged) > 1:
        raise ValueError("With several columns, limits must be a dict from columns to (low, high).")
    return {ranged[0]: limits}


def _limited(scale: Scale, pair: Any) -> Scale:
    if scale.is_categorical:
        raise ValueError(f"Column {scale.column.name!r} holds labels, so it takes no limits.")
    if np.shape(np.array(pair, dtype=object)) != (2,):
        raise ValueError(f"limits must be (low, high), with None for the data's end, not {pair!r}.")
    low, high = (None if end is None else encode(scale.column, end, "limits") for end in pair)
    low = float(scale.present.min()) if low is None else low
    high = float(scale.present.max()) if high is None else high
    if not low < high:
        raise ValueError(
            f"The limits of {scale.name} must rise, but they run from "
            f"{scale.describe(low)} to {scale.describe(high)}."
        )
    return replace(scale, limits=(low, high))
