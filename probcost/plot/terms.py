"""The components of a fit, each in a panel of its own."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.checks import Array, as_level
from ..gp.prediction import components as parts
from ..gp.solvers.parts import Part
from ..gp.solvers.workers import using_jobs
from ..kernels import Periodic, Season
from .canvas import PLAIN, Legend, add_legend, palette, stack
from .curves import draw_curve
from .scales import Scale
from .subject import Curve, Subject
from .view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PANELS, _MOST_LINES = 8, 6
_POINTS = 300
_CYCLES = 2  # of a season that are shown: the latest, since more would be a blur


def components(
    gp: Any, X: Any = None, ax: Axes | None = None, *, output: Any = 0, level: float = 0.95
) -> Axes:
    """Draw each of `predict_components` with its band, one above the other.

    Each is drawn along its own column, or else along the dates. A panel of series gets a line for
    each of its six most common labels. Of more than eight components, the largest are drawn.

    Parameters
    ----------
    gp : GPRegressor
    X : table, optional
        The rows to draw at. By default each column's range, with the others held at their medians
        or most common labels; for a season, its last two cycles.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure. The panels share its place, and it becomes the first.
    output : name or position, default 0
    level : float, default 0.95
        The probability that a band holds its component.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import numpy as np
    >>> import probcost as pc
    >>> from matplotlib.figure import Figure
    >>> months = np.arange("2020-01", "2024-01", dtype="datetime64[M]")
    >>> y = np.random.default_rng(0).normal(np.arange(48) / 9 + np.sin(np.arange(48) * np.pi / 6))
    >>> ax = pc.plot.components(pc.GPRegressor().fit(months, y), ax=Figure().subplots())
    >>> [panel.get_ylabel() for panel in ax.figure.axes]
    ['trend', 'short-term', 'yearly']
    """
    subject, level = Subject.of(gp, output), as_level(level)
    if subject.classes:
        raise TypeError("A classifier has no components. Use plot.fit for it.")
    with using_jobs(gp.n_jobs):
        view = View.read(subject, gp._inputs, 0, None, None)
        rows = None if X is None else gp._encode(X)[1]
        terms = _largest(subject, parts.named_parts(subject.fit, subject.fit.optimum))
        panels = stack(ax, len(terms))
        for panel, (name, part) in zip(panels, terms.items(), strict=True):
            entries = _draw(panel, view, name, part, rows, level)
            if entries and panel is panels[0]:
                add_legend(panel, entries, ncols=3)
    return panels[0]


def _largest(subject: Subject, terms: dict[str, Part]) -> dict[str, Part]:
    if len(terms) <= _MOST_PANELS:
        return terms
    rows = subject.fit.rows
    found = parts.components(subject.fit, rows[:: len(rows) // _POINTS + 1])
    names = sorted(terms, key=lambda name: -found[name][0].std())[:_MOST_PANELS]
    return {name: part for name, part in terms.items() if name in names}


def _draw(ax: Axes, view: View, name: str, part: Part, X: Array | None, level: float) -> Legend:
    fit, (scale, labels) = view.subject.fit, _axes_of(view, part)
    width = fit.tails.quantile((1 + level) / 2) / fit.tails.variance**0.5
    groups: Any = [None] if labels is None else labels.most_common(_MOST_LINES).codes
    entries: Legend = []
    for code, color in zip(groups, palette(len(groups)), strict=True):
        if X is None:
            rows = view.along((scale, scale.grid(_POINTS)), *([(labels, code)] if labels else []))
        else:
            rows = X if labels is None else X[X[:, labels.position] == code]
            rows = rows[np.argsort(rows[:, scale.position])]
            x = rows[:, scale.position]
            rows = rows[scale.holds(x) if scale.is_categorical else ~np.isnan(x)]
        if len(rows):
            mean, std = parts.components(fit, rows)[name]
            curve = Curve(name, mean, (mean - width * std, mean + width * std))
            artists = draw_curve(ax, scale, rows[:, scale.position], curve, color)
            entries += [(artists, labels.describe(code))] if labels else []
    scale.label(ax.xaxis)
    ax.set_ylabel(name, **PLAIN)
    return entries


def _axes_of(view: View, part: Part) -> tuple[Scale, Scale | None]:
    """The column to draw a component along, and any labels that give it several lines."""
    leaves = [leaf for piece in part.pieces for leaf in piece.term.leaves()]
    sources = view.subject.fit.inputs.sources
    read = sorted({sources[c] for leaf in leaves for c in leaf.positions})
    scale, *others = sorted(
        [view.scales[c] for c in read] or view.scales,
        key=lambda scale: (scale.column.kind != "dates", scale.is_categorical),
    )
    cycles = [k.cycle for k in leaves if isinstance(k, Season)]
    cycles += [k.period[0] for k in leaves if isinstance(k, Periodic)]
    if cycles and not any(piece.is_level and piece.sign > 0 for piece in part.pieces):
        low, high = scale.ends
        scale = replace(scale, limits=(max(low, high - _CYCLES * cycles[0]), high))
    return scale, next((other for other in others if other.is_categorical), None)
