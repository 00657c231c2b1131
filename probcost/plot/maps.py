"""Predictions over two columns, as colours."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.checks import Array
from ..gp.inference.fit import Fit
from ..gp.prediction.rows import Rows
from .canvas import PLAIN, add_legend, palette
from .scales import Scale
from .subject import Subject
from .view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CELLS = 80  # along each side
_MOST_RINGED = 600  # with more rows, their outlines would hide the map
_STRONGEST = 0.7  # share of a class's colour, so that its rows stand out
_FADES_FROM, _FAINTEST = 0.5, 0.1  # a share of the variance when nothing is known; an opacity
_LONGEST_MAP = 5  # the ratio of its sides; beyond it the columns are taken to differ in unit


def draw_map(ax: Axes, view: View, std: bool, latent: bool) -> None:
    """The mean or the std, under the rows; these share its colours where that makes sense."""
    subject, (across, up) = view.subject, view.shown
    xs, ys = across.grid(_CELLS), up.grid(_CELLS)
    X, rows = view.along((across, xs), (up, ys[:, None])), view.rows(across, up)
    values = subject.std(X, latent)[:, None] if std else subject.means(X)
    cells, image = (across.place(xs), up.place(ys)), values.reshape(len(ys), len(xs), -1)
    y = rows.y[:0] if std or view.is_slice(across, up) else rows.y
    if subject.classes:
        colors = _class_map(ax, cells, image, subject)[y.astype(int)]
    else:
        mesh = _value_map(ax, cells, image[..., 0], y, subject.name, std)
        colors = mesh.to_rgba(y)
        if not std:
            mesh.set_alpha(_opacity(subject.fit, X).reshape(image.shape[:2]))
    ax.set_aspect(_aspect(subject.fit, across, up))
    spots = across.scatter(rows.X[:, across.position]), up.scatter(rows.X[:, up.position])
    _spots(ax, spots, colors)
    across.label(ax.xaxis)
    up.label(ax.yaxis)
    notes = [view.caption(across, up), "" if rows.label == "data" else rows.label]
    if any(notes):
        ax.set_title("; ".join(filter(None, notes)), loc="left", fontsize="small", **PLAIN)


def _opacity(fit: Fit, X: Array) -> Array:
    """It falls to 0 as the function's variance nears that of y, or its own under the prior.

    There the model knows no more than it would from the level of y alone.
    """
    rows, member = Rows.of(fit, X), fit.optimum
    variance = rows.predict(member.processes[0])[1]
    prior = member.hyperparameters.kernel.diagonal(rows.X)
    unknown = np.minimum(prior, fit.data.residual.var() or np.inf)
    if variance.min() > _FADES_FROM * unknown.max():  # a fit of noise would leave nothing to see
        return np.ones(len(X))
    return np.interp(variance / unknown, [_FADES_FROM, 1], [1, _FAINTEST])


def _aspect(fit: Fit, across: Scale, up: Scale) -> Any:
    """Distances look alike in both directions, if the columns seem to have one unit."""
    if (across.column.kind, up.column.kind) != ("numbers", "numbers"):
        return "auto"
    for leaf in fit.hyperparameters.kernel.leaves():
        if getattr(leaf, "sphere", None) is not None:
            for longitude, latitude, sign in ((across, up, -1), (up, across, 1)):
                if [longitude.position, latitude.position] == leaf.positions[:2].tolist():
                    return np.cos(np.radians(np.mean(latitude.ends))) ** sign
    ratio = np.ptp(across.ends) / np.ptp(up.ends)
    return "equal" if 1 / _LONGEST_MAP <= ratio <= _LONGEST_MAP else "auto"


def _value_map(ax: Axes, cells: tuple, image: Array, y: Array, name: str, std: bool) -> Any:
    """The colours also span the bulk of y, so that a flat mean looks flat."""
    spanned = np.append(image, np.quantile(y, [0.1, 0.9]) if len(y) else [])
    style = {"cmap": "magma_r" if std else "viridis", "vmin": spanned.min(), "vmax": spanned.max()}
    return _mesh(ax, cells, image, f"std of {name}" if std else name, **style)


def _class_map(ax: Axes, cells: tuple, chances: Array, subject: Subject) -> Array:
    """The likeliest class's colour, fading to white as it falls to chance. Gives the colours."""
    from matplotlib.colors import LinearSegmentedColormap
    from matplotlib.patches import Patch

    count = len(subject.classes)
    colors = palette(count)
    ink = _STRONGEST * (1 - colors)
    if count == 2:
        shades = LinearSegmentedColormap.from_list("classes", [1 - ink[0], "white", 1 - ink[1]])
        _mesh(ax, cells, chances[..., 0], subject.quantity, cmap=shades, vmin=0, vmax=1)
        return colors
    lead = (chances.max(axis=2, keepdims=True) * count - 1) / (count - 1)
    _mesh(ax, cells, 1 - lead.clip(0, 1) * ink[chances.argmax(axis=2)])
    patches = [Patch(color=color) for color in colors]
    add_legend(ax, list(zip(patches, subject.classes, strict=True)), subject.name)
    return colors


def _mesh(ax: Axes, cells: tuple, image: Array, bar: str | None = None, **style: Any) -> Any:
    mesh = ax.pcolormesh(*cells, image, shading="nearest", rasterized=True, **style)
    if bar is not None:
        ax.figure.colorbar(mesh, ax=ax).set_label(bar, **PLAIN)
    return mesh


def _spots(ax: Axes, spots: tuple, colors: Array) -> None:
    """Without colours, they only show where the rows are."""
    size, ring = (22, 0.6) if len(spots[0]) <= _MOST_RINGED else (4, 0)
    if not len(colors):
        size, colors = size // 2, np.zeros((1, 3))
    ax.scatter(spots[0], spots[1], s=size, c=colors, edgecolors="white", linewidths=ring)
