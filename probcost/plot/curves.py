"""Predictions along one column: alone, for each label of a second, or in panels."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.checks import Array
from .canvas import INK, PLAIN, Legend, add_heading, add_legend, palette, percent
from .scales import Scale
from .subject import Curve, some_of
from .view import Rows, View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_EVEN_POINTS, _DATA_POINTS, _SLICE_POINTS = 400, 1600, 200  # at which a curve is predicted
_RUG_ROWS = 300  # more ticks would merge into a bar
_OUTLYING = 0.25  # of the band's whole height; rows further from it go to the edge
_MOST_GROWTH = 3  # times the largest count or lower bound: where the y axis cuts off a band


@dataclass(frozen=True)
class Curves:
    """Draws a view's predictions, with bands of this probability."""

    view: View
    level: float
    latent: bool
    drawn: list[Curve] = field(default_factory=list)

    def single(self, ax: Axes, scale: Scale) -> None:
        self._finish(ax, self._panel(ax, scale, not self.view.is_slice(scale)), scale)

    def slices(self, panels: list[Axes]) -> None:
        legends = []
        for ax, scale in zip(panels, self.view.shown, strict=True):
            entries = self._panel(ax, scale, with_y=False)
            held = self.view.anchor[[scale.position]]
            if scale.holds(held)[0]:
                mark = ax.axvline(scale.place(held)[0], color=INK, linestyle=":", linewidth=1)
                entries.append((mark, "value in other panels"))
            legends.append(entries)
        self._scale_y(panels[0])
        add_heading(panels[0], max(legends, key=len), self.view.caption(*self.view.shown))

    def by_label(self, ax: Axes, scale: Scale, labels: Scale) -> None:
        rows, with_y = self.view.rows(scale, labels), not self.view.is_slice(scale, labels)
        entries, outliers = [], []
        for code, color in zip(labels.codes, palette(len(labels.codes)), strict=True):
            own = rows.X[:, labels.position] == code
            its_rows = Rows(rows.X[own], rows.y[own], rows.label)
            grid = _grid(scale, its_rows, with_y)
            (curve,) = self._predict(self.view.along((scale, grid), (labels, code)))
            entries.append((draw_curve(ax, scale, grid, curve, color), labels.describe(code)))
            outliers += self._data(ax, scale, its_rows, [curve], with_y, color)[1:]
        scale.label(ax.xaxis)
        title = f"{labels.title}, with {percent(self.level)} bands"
        title += "" if rows.label == "data" else f"\n{rows.label}"
        self._finish(ax, entries + outliers[:1], scale, labels, title=title)

    def _panel(self, ax: Axes, scale: Scale, with_y: bool) -> Legend:
        rows, entries = self.view.rows(scale), []
        grid = _grid(scale, rows, with_y)
        curves = self._predict(self.view.along((scale, grid)))
        for curve, color in zip(curves, palette(len(curves)), strict=True):
            line, *band = draw_curve(ax, scale, grid, curve, color)
            entries += [(line, curve.name), *((artist, self._band_name) for artist in band)]
        entries += self._data(ax, scale, rows, curves, with_y, INK)
        scale.label(ax.xaxis)
        return entries

    def _predict(self, X: Array) -> list[Curve]:
        curves = self.view.subject.curves(X, self.level, self.latent)
        self.drawn.extend(curves)
        return curves

    @property
    def _band_name(self) -> str:
        is_function = self.latent or self.view.subject.classes
        return f"{percent(self.level)} {'credible band' if is_function else 'of new rows'}"

    def _data(
        self, ax: Axes, scale: Scale, rows: Rows, curves: list[Curve], with_y: bool, color: Any
    ) -> Legend:
        x, y = scale.scatter(rows.X[:, scale.position]), rows.y
        if not with_y:
            if not scale.is_categorical:
                _rug(ax, x, color)
            return []
        if len(curves) > 1:  # a row of ticks for each class, under the probabilities
            for code, shade in enumerate(palette(len(curves))):
                height = np.full((y == code).sum(), -0.04 * (code + 1))
                ax.plot(x[y == code], height, "|", color=shade, markersize=6, alpha=0.7)
            return []
        low, high = self._reach(curves[0])
        inside = (low <= y) & (y <= high)
        entries = [(ax.plot(x[inside], y[inside], color=color, **_dots(len(y)))[0], rows.label)]
        for beyond, edge, marker in ((y > high, high, "^"), (y < low, low, "v")):
            if beyond.any():
                style: Any = {"color": "C3" if color is INK else color, "markersize": 4}
                (marks,) = ax.plot(x[beyond], np.full(beyond.sum(), edge), marker, **style)
                entries[1:] = [(marks, "outliers, off the scale")]
        return entries

    def _reach(self, curve: Curve) -> tuple[float, float]:
        """The range in which rows are drawn where they are."""
        subject = self.view.subject
        if subject.fit.likelihood.is_concave or curve.band is None:
            return -np.inf, np.inf
        noise = 6 * np.sqrt(subject.fit.hyperparameters.noise.level)
        low, high = curve.band[0].min(), curve.band[1].max()
        margin = max(_OUTLYING * (high - low), noise * self.latent)
        return low - margin, high + margin

    def _finish(self, ax: Axes, entries: Legend, *varied: Scale, title: str = "") -> None:
        self._scale_y(ax)
        if caption := self.view.caption(*varied):
            ax.set_title(caption, loc="left", fontsize="small", **PLAIN)
        add_legend(ax, entries, title, ncols=1 + len(entries) // 9)

    def _scale_y(self, ax: Axes) -> None:
        subject = self.view.subject
        ax.set_ylabel(subject.quantity, **PLAIN)
        if subject.classes:
            ax.set_ylim(min(ax.dataLim.y0, 0) - 0.05, 1.05)
            ax.set_yticks(np.linspace(0, 1, 5))
        elif not subject.fit.likelihood.is_additive:
            sure = max(curve.band[0].max() for curve in self.drawn if curve.band)
            ceiling = _MOST_GROWTH * max(subject.fit.data.y.max(), sure, 1)
            if ax.get_ylim()[1] > ceiling:  # far from the data, the band grows exponentially
                ax.set_ylim(-0.05 * ceiling, ceiling)


def _grid(scale: Scale, rows: Rows, with_y: bool) -> Array:
    """Even steps alone would miss detail where rows crowd, and could beat against a period."""
    if scale.is_categorical or not with_y:
        return scale.grid(_SLICE_POINTS)
    some = some_of(np.arange(len(rows.X)), _DATA_POINTS)
    return np.union1d(scale.grid(_EVEN_POINTS), rows.X[some, scale.position])


def draw_curve(ax: Axes, scale: Scale, grid: Array, curve: Curve, color: Any) -> tuple:
    """The artists of the centre and of any band. Labels have no order, so nothing joins them."""
    x = scale.place(grid)
    artists: list[Any] = []
    if scale.is_categorical:
        artists += ax.plot(x, curve.centre, "o", color=color, zorder=3)
        if curve.band:
            artists.append(ax.vlines(x, *curve.band, color=color, alpha=0.3, linewidth=9))
        ax.set_xlim(-0.6, len(x) - 0.4)
        return tuple(artists)
    artists += ax.plot(x, curve.centre, color=color, zorder=3)
    if curve.band:
        artists.append(ax.fill_between(x, *curve.band, color=color, alpha=0.25, linewidth=0))
    ax.margins(x=0.01)
    return tuple(artists)


def _dots(count: int) -> dict[str, Any]:
    """Smaller and fainter as they grow in number."""
    size = float(np.interp(np.log10(count + 1), [1.5, 3.7], [4, 1.5]))
    return {"marker": "o", "linestyle": "", "markersize": size, "mew": 0, "alpha": 0.2 * size + 0.1}


def _rug(ax: Axes, x: Any, color: Any) -> None:
    x = x[some_of(np.arange(len(x)), _RUG_ROWS)]
    style: Any = {"color": color, "alpha": 0.4, "markersize": 5, "mew": 0.6}
    ax.plot(x, np.full(len(x), 0.015), "|", transform=ax.get_xaxis_transform(), **style)
