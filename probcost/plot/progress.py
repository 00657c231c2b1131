"""The ELBO after each step of a variational fit."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from .._data.checks import Array
from ..vi import VIResult
from .canvas import INK, PLAIN, add_legend, axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TICKS = 7


def elbo(fit: VIResult, ax: Axes | None = None) -> Axes:
    """Draw the ELBO after each step of `fit_vi`, with its final value and the log evidence.

    The scale is linear within about a nat of the final value and logarithmic beyond, so that the
    last steps show however low the first were. The curve is on the search's own draws: it may pass
    the final value, which is on fresh ones, and it drops where they are renewed.

    Parameters
    ----------
    fit : VIResult
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import probcost as pc
    >>> from matplotlib.figure import Figure
    >>> fit = pc.fit_vi(lambda x: -((x - 100) ** 4).sum(axis=1), dim=2)
    >>> ax = pc.plot.elbo(fit, Figure().subplots())
    >>> bool((ax.lines[0].get_ydata() == fit.history).all())
    True
    """
    if not isinstance(fit, VIResult):
        raise TypeError(f"fit must be the result of fit_vi, not {type(fit).__name__}.")
    ax, history = axes(ax), fit.history
    (line,) = ax.plot(np.arange(len(history)), history, ".-", color="C0", zorder=3)
    entries, levels = [(line, "during the search")], []
    for estimate, name, color in (
        (fit.elbo, "final", INK),
        (fit.log_evidence, "log evidence", "C1"),
    ):
        if np.isfinite(estimate.value):
            level = ax.axhline(estimate.value, color=color, linestyle="--", linewidth=1)
            entries.append((level, f"{name}: {estimate}"))
            levels.append(estimate.value)
    _zoom_in(ax, history[-1], np.append(history, levels))
    ax.locator_params(axis="x", integer=True)
    ax.set_xlabel("step")
    ax.set_ylabel("ELBO (log scale away from its last value)")
    if not fit.reliable:
        ax.set_title("This fit is not reliable: see its reason", **PLAIN)
    add_legend(ax, entries)
    return ax


def _zoom_in(ax: Axes, centre: float, values: Array) -> None:
    """An inverse hyperbolic sine about the centre, with ticks at powers of ten from it."""
    low, high = _to_axis(np.array([values.min(), values.max()]), centre)
    margin = 0.05 * max(high - low, 2)
    ax.set_ylim(*_from_axis(np.array([low - margin, high + margin]), centre))
    functions = partial(_to_axis, centre=centre), partial(_from_axis, centre=centre)
    ax.set_yscale("function", functions=functions)
    decades = (high - low) / math.log(10)
    step = max(math.ceil(decades / _MOST_TICKS), 1)
    powers = 10.0 ** np.arange(step - 1, min(decades + step, 308), step)
    gaps = np.r_[-powers[::-1], 0, powers] if decades > 1 else np.arange(-10, 11) / 2
    gaps = gaps[(low - margin <= np.arcsinh(gaps)) & (np.arcsinh(gaps) <= high + margin)]
    ticks, labels = zip(*(_tick(centre + gap, gap) for gap in gaps), strict=True)
    ax.set_yticks(ticks, labels, **PLAIN)


def _tick(value: float, gap: float) -> tuple[float, str]:
    """The value, rounded to about a tenth of its distance from the centre, and its label."""
    places = 1 - math.floor(math.log10(max(abs(gap), 1)))
    value = round(float(value), places) + 0.0
    if abs(gap) >= 1e6:
        digits = max(math.floor(math.log10(max(abs(value / gap), 1))), 0)
        return value, f"{value:.{digits}e}".replace("-", "\N{MINUS SIGN}")
    return value, f"{value:,.{max(places, 0)}f}".replace("-", "\N{MINUS SIGN}")


def _to_axis(values: Array, centre: float) -> Array:
    return np.arcsinh(values - centre)


def _from_axis(values: Array, centre: float) -> Array:
    return centre + np.sinh(np.clip(values, -700, 700))
