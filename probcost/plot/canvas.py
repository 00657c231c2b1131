"""Axes, and text on them that is never read as markup."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.checks import Array
from .._util.optional import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
INK = "0.25"

_PANELS_ACROSS = 3
_PANEL_INCHES, _STACKED_INCHES = 2.9, 1.7
_LEGEND_ACROSS = 4

Legend = list[tuple[Any, str]]  # artists and their labels


def axes(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    """The user's axes, or those of a new figure."""
    if ax is not None:
        return ax
    return require("matplotlib.pyplot", "plot").subplots(figsize=size, layout="constrained")[1]


def panels(ax: Axes | None, count: int) -> list[Axes]:
    """A grid with one y axis in the place of `ax`, which becomes its first panel."""
    if count == 1:
        return [axes(ax)]
    down = math.ceil(count / _PANELS_ACROSS)
    across = math.ceil(count / down)
    first = axes(ax, (_PANEL_INCHES * across + 0.5, _PANEL_INCHES * down))
    grid = _divided(first, down, across)
    others = [first.figure.add_subplot(grid[i], sharey=first) for i in range(1, count)]
    for i, other in enumerate(others, start=1):
        other.tick_params(labelleft=i % across == 0)
    return [first, *others]


def stack(ax: Axes | None, count: int) -> list[Axes]:
    """Panels one above the other in the place of `ax`, which becomes the first."""
    first = axes(ax, (7.5, 0.6 + _STACKED_INCHES * count))
    grid = _divided(first, count, 1)
    return [first, *(first.figure.add_subplot(grid[i]) for i in range(1, count))]


def _divided(ax: Axes, down: int, across: int) -> Any:
    if (place := ax.get_subplotspec()) is None:
        raise ValueError("Panels need an ax from subplots. Or choose one or two with columns=.")
    grid = place.subgridspec(down, across)
    ax.set_subplotspec(grid[0])
    return grid


def add_legend(ax: Axes, entries: Legend, title: str = "", **options: Any) -> Any:
    """Labels go in afterwards, as Matplotlib drops any that start with an underscore."""
    artists, labels = zip(*entries, strict=True)
    style: Any = {"loc": "best", "fontsize": "small", "title_fontsize": "small"} | options
    legend = ax.legend(artists, ["-"] * len(labels), **style)
    legend.set_title(title)
    legend.get_title().set(**PLAIN)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **PLAIN)
    return legend


def add_heading(ax: Axes, entries: Legend, title: str) -> None:
    """A legend above a first panel, which may run on over the next."""
    place = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0, "alignment": "left"}
    add_legend(ax, entries, title, ncols=_LEGEND_ACROSS, frameon=False, **place).set_in_layout(
        False
    )
    lines = math.ceil(len(entries) / _LEGEND_ACROSS) + bool(title)
    ax.set_title("\n".join(" " * lines))  # room for its height, but not for its width


def palette(count: int) -> Array:
    """A colour for each of so many classes, of shape (count, 4); the usual ten, if they suffice."""
    from matplotlib import colormaps, colors

    if count <= 10:
        return colors.to_rgba_array([f"C{i}" for i in range(count)])
    return colormaps["turbo"](np.linspace(0, 1, count))


def percent(share: float) -> str:
    return f"{100 * share:.6g}%"


def counted(shown: int, total: int) -> str:
    return f"{total:,} rows" if shown == total else f"{shown:,} of {total:,} rows"
