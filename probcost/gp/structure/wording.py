"""What the search found, in plain words."""

from collections.abc import Iterator

import numpy as np

from ...kernels import Kernel, Linear, Periodic, Radial
from .table import Table
from .terms import Structure, drift, head, smoothness

UNBEATEN = (
    "The kernel search kept the default: no other smoothness, second scale, trend or period "
    "explains the data clearly better."
)
_WANDERING = (
    "The last term lets the trend's slope wander as much as the data allow, so that forecasts are "
    "not too sure of it."
)

_SMOOTHNESS = {
    0.5: "rough variation (Matern 1/2)",
    1.5: "fairly rough variation (Matern 3/2)",
    2.5: "fairly smooth variation (Matern 5/2)",
    3.5: "smooth variation (Matern 7/2)",
    np.inf: "very smooth variation (RBF)",
}


def describe(table: Table, structure: Structure, gain: float) -> tuple[str, ...]:
    opening = f"The kernel search beat the default kernel by {gain:,.1f} nats. It found:"
    notes = (opening, *(f"- {finding}." for finding in _findings(table, structure)))
    return (*notes, _WANDERING) if structure.wandering else notes


def _findings(table: Table, structure: Structure) -> Iterator[str]:
    for place in structure.places(Periodic):
        yield _season(table, structure.terms[place])
    for place in structure.places(Linear):
        yield f"a linear trend in column {table.inputs.names[table.column(structure.terms[place])]!r}"
    scales = [structure.terms[place] for place in structure.places(Radial)]
    kinds = [_scale(table, scale) for scale in scales if _shows(table, scale, structure.noise)]
    if len(kinds) == 2:
        yield f"two scales: {kinds[0]}, and {kinds[1]}"
    else:
        yield kinds[0] if kinds else "little else but noise"


def _shows(table: Table, scale: Kernel, noise: float) -> bool:
    """Whether a scale is told from a constant, and in one column from noise."""
    spans = table.spans[table.varying] / table.lengths(scale)[table.varying]
    if len(spans) == 1 and spans[0] > 2 * len(table.data.X):
        return False
    change = min(
        float(spans @ spans) ** min(smoothness(head(scale)), 1) + len(scale.leaves()) - 1, 1
    )
    return head(scale).variance * change > 0.01 * noise + 1e-10 * table.data.targets[:, -1].var()


def _season(table: Table, season: Kernel) -> str:
    column, period = table.column(season), head(season).period
    name = table.inputs.names[column]
    found = f"a period of {_amount(table, column, period, 5)} in column {name!r}"
    if change := drift(season):
        return f"{found}, whose pattern drifts over about {change.lengthscale / period:,.0f} cycles"
    return f"{found}, which repeats exactly"


def _scale(table: Table, scale: Kernel) -> str:
    kind = _SMOOTHNESS[smoothness(head(scale))]
    if len(table.varying) > 1:
        return kind
    (column,) = table.varying
    return f"{kind} with length scale {_amount(table, column, table.lengths(scale)[column], 3)}"


def _amount(table: Table, column: int, value: float, digits: int) -> str:
    """A distance in a column. Numbers are in the column's own unit, which has no name."""
    if table.inputs.columns[column].kind not in ("dates", "durations"):
        return f"{value:.{digits}g}"
    units = {"years": 365.2425, "days": 1.0, "hours": 1 / 24, "minutes": 1 / 1440}
    unit, days = next(((u, d) for u, d in units.items() if value >= 2 * d), ("seconds", 1 / 86400))
    return f"{value / days:.{digits}g} {unit}"
