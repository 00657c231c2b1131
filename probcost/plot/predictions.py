"""The picture of a fit, and the choice of its kind."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .._data.checks import as_level
from ..gp.solvers.workers import using_jobs
from .canvas import axes, panels
from .curves import Curves
from .maps import draw_map
from .subject import Subject
from .view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CURVES = 6


def fit(
    gp: Any,
    ax: Axes | None = None,
    *,
    columns: Any = None,
    output: Any = 0,
    at: Mapping[Any, Any] | None = None,
    limits: Any = None,
    level: float = 0.95,
    latent: bool = False,
    std: bool = False,
) -> Axes:
    """Draw a fitted model's predictions with its data.

    One column gives the mean and its band. Two give a map, or a curve for each label if one of them
    has up to six or the other holds dates. More give slices: a panel for each column, with the
    others held fixed. A classifier shows probabilities. Of more than 5,000 rows, a random 5,000
    are drawn.

    Parameters
    ----------
    gp : GPRegressor or GPClassifier
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure. Slices share its place, and it becomes the first.
    columns : name, position or a list of them, optional
        By default all that vary; of more than six, those along which the mean changes most.
    output : name or position, default 0
        The column of y.
    at : dict from column to value, optional
        Where to hold columns. By default, at the median or the most common label.
    limits : (low, high), or a dict from column to such pairs, optional
        The range to predict over, to forecast or to zoom. None stands for the data's own end.
    level : float, default 0.95
        The probability that the band holds a new observation.
    latent : bool, default False
        Give the band of the function instead, without noise; for counts, that of their rate.
    std : bool, default False
        Colour a regressor's map by the std that `predict` gives, not by the mean.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import numpy as np
    >>> import probcost as pc
    >>> from matplotlib.figure import Figure
    >>> days = np.arange("2024-01-01", "2024-03-01", dtype="datetime64[D]")
    >>> sales = np.sin(np.arange(60) / 5) + np.random.default_rng(0).normal(0, 0.2, 60)
    >>> gp = pc.GPRegressor().fit(days, sales)
    >>> ax = pc.plot.fit(gp, Figure().subplots(), limits=(None, "2024-03-15"))
    >>> print(ax.lines[0].get_xdata()[-1])
    2024-03-15T00:00:00.000000
    """
    subject, level = Subject.of(gp, output), as_level(level)
    with using_jobs(gp.n_jobs):
        view = View.read(subject, gp._inputs, columns, at, limits)
        if std and (len(view.shown) != 2 or subject.classes):
            raise ValueError("std=True is for a regressor's map. Choose two columns for it.")
        return _draw(Curves(view, level, latent), ax, std)


def _draw(curves: Curves, ax: Axes | None, std: bool) -> Axes:
    view = curves.view
    if len(view.shown) > 2:
        grid = panels(ax, len(view.shown))
        curves.slices(grid)
        return grid[0]
    ax = axes(ax)
    if len(view.shown) == 1:
        curves.single(ax, *view.shown)
    elif not std and _suits_curves(view):
        curves.by_label(ax, *sorted(view.shown, key=lambda scale: scale.is_categorical))
    else:
        draw_map(ax, view, std, curves.latent)
    return ax


def _suits_curves(view: View) -> bool:
    """Whether one of two columns has labels, few or beside dates, and classes need no colours."""
    counts = [len(scale.codes) for scale in view.shown if scale.is_categorical]
    is_dated = any(scale.column.kind == "dates" for scale in view.shown)
    suits = len(counts) == 1 and (is_dated or counts[0] <= _MOST_CURVES)
    return suits and len(view.subject.classes) <= 2
