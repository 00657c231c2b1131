"""What the search found, in plain words."""

from collections.abc import Iterator

import numpy as np

from ..._data.calendar import amount
from ...kernels import Kernel, Linear, Periodic, Radial
from .table import Table
from .terms import Structure, drift, head, smoothness

TOO_LITTLE = "There is too little in the data to search for a kernel."
UNBEATEN = (
    "The kernel search kept the default: no other smoothness, second scale, trend or period "
    "explains the data clearly better."
)
_WANDERING = (
    "It gave up {:.1f} of those nats for its last three terms, which let the trend's level and "
    "slope wander, so that forecasts are not too sure of them."
)

_SMOOTHNESS = {
    0.5: "rough variation (Matern 1/2)",
    1.5: "fairly rough variation (Matern 3/2)",
    2.5: "fairly smooth variation (Matern 5/2)",
    3.5: "smooth variation (Matern 7/2)",
    np.inf: "very smooth variation (RBF)",
}


def describe(table: Table, structure: Structure, gain: float) -> tuple[str, ...]:
    gain += structure.forgone
    opening = f"The kernel search beat a single Matern by {gain:,.1f} nats. It found:"
    notes = (opening, *(f"- {finding}." for finding in _findings(table, structure)))
    return (*notes, _WANDERING.format(structure.forgone)) if structure.wandering else notes


def _findings(table: Table, structure: Structure) -> Iterator[str]:
    for season in structure.of_kind(Periodic):
        yield _season(table, season)
    for trend in structure.of_kind(Linear):
        yield f"a linear trend in column {table.inputs.names[table.column(trend)]!r}"
    if structure.wandering and not structure.places(Linear):
        yield f"a slow trend in column {table.inputs.names[table.varying[0]]!r}"
    kinds = [_scale(table, k) for k in structure.of_kind(Radial) if _shows(table, k, structure)]
    if len(kinds) == 2:
        yield f"two scales: {kinds[0]}, and {kinds[1]}"
    else:
        yield kinds[0] if kinds else "little else but noise"


def _shows(table: Table, scale: Kernel, structure: Structure) -> bool:
    """Whether a scale is told from a constant, and in one column from noise."""
    x, lengths = np.unique(table.data.X[:, table.varying[0]]), table.lengths(scale)[table.varying]
    if len(lengths) == 1 and lengths[0] < 0.5 * np.median(np.diff(x)):
        return False
    return table.change(scale) > 0.05 * structure.noise + 1e-6 * table.variance


def _season(table: Table, season: Kernel) -> str:
    column, period = table.column(season), head(season).period
    name = table.inputs.names[column]
    found = f"a period of {amount(table.inputs, column, period, 5)} in column {name!r}"
    if change := drift(season):
        return f"{found}, whose pattern drifts over {change.lengthscale / period:,.1f} cycles"
    return f"{found}, which repeats exactly"


def _scale(table: Table, scale: Kernel) -> str:
    kind = _SMOOTHNESS[smoothness(head(scale))]
    if len(table.varying) > 1:
        return kind
    (column,) = table.varying
    return (
        f"{kind} with length scale {amount(table.inputs, column, table.lengths(scale)[column], 3)}"
    )
