"""Whether predictions are as sure as they should be."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._data.checks import Array
from ..gp.prediction.left_out import left_out
from ..gp.prediction.predictive import Predictive
from ..gp.prediction.query import Query
from ..gp.solvers.workers import using_jobs
from .canvas import INK, PLAIN, Legend, add_legend, axes, counted
from .subject import Subject, some_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEVELS = np.arange(101) / 100
_MOST_ROWS = 50_000  # with more, the band of chance is thinner than the line
_BINS, _FEWEST_IN_BIN = 10, 20  # of a reliability diagram
_RISK = 0.05  # that a calibrated model leaves the band anywhere
_SIMULATIONS = 1000  # of calibrated curves, to find that band


def calibration(
    gp: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None, output: Any = 0
) -> Axes:
    """Draw how often predictions come true against how often they should.

    For a regressor, that is the share of rows inside their central intervals. A count at the end of
    an interval is inside at random (the randomised PIT of Czado, Gneiting and Held 2009), so that a
    right model gives the diagonal. For a classifier, it is how often a class occurs among rows that
    were given about the same probability of it: the second of two, or the likeliest of more.

    Independent rows from a calibrated model stay wholly in the grey band 95 times in 100. Of more
    than 50,000 rows, a random 50,000 are used.

    Parameters
    ----------
    gp : GPRegressor or GPClassifier
    X, y : optional
        Held-out rows. By default each training row is predicted from the others, as by `loo`.
    ax : matplotlib.axes.Axes, optional
        It may also be given in place of X.
    output : name or position, default 0
        The column of y.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import numpy as np
    >>> import probcost as pc
    >>> from matplotlib.figure import Figure
    >>> x = np.linspace(0, 10, 200)
    >>> gp = pc.GPRegressor().fit(x, np.sin(x) + np.random.default_rng(0).normal(0, 0.1, 200))
    >>> nominal, observed = pc.plot.calibration(gp, ax=Figure().subplots()).lines[0].get_data()
    >>> bool(abs(observed - nominal).max() < 0.1)
    True
    """
    subject = Subject.of(gp, output)
    if y is None and hasattr(X, "plot") and hasattr(X, "figure"):
        X, ax = None, X
    source = "leave-one-out" if X is None and y is None else "held out"
    with using_jobs(gp.n_jobs):
        if source == "held out":
            predictive, observed = _held_out(gp, subject, X, y)
        else:  # copies that the fit counted once are no new evidence
            predictive, observed = left_out(subject.fit), subject.fit.data.y
    rows = some_of(np.arange(total := len(observed)), _MOST_ROWS)
    predictive, observed = predictive.take(rows), observed[rows]
    scores = predictive.probabilities() if subject.classes else _ranks(predictive, observed)
    known = np.isfinite(scores.reshape(len(rows), -1)).all(axis=1)
    if not known.any():
        raise ValueError("No row can be predicted from the others, so there is nothing to check.")
    ax = axes(ax, (4.8, 4.8))
    if subject.classes:
        entries = _reliability(ax, subject, scores[known], observed[known])
    else:
        entries = _coverage(ax, scores[known])
    ax.plot([0, 1], [0, 1], color=INK, linewidth=0.8, linestyle="--", zorder=1.5)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    ax.set_title(f"{subject.name}: {source}, {counted(int(known.sum()), total)}", **PLAIN)
    add_legend(ax, entries)
    return ax


def _held_out(gp: Any, subject: Subject, X: Any, y: Any) -> tuple[Predictive, Array]:
    if X is None or y is None:
        raise ValueError("Give both X and y to check held-out rows, or neither.")
    X = gp._encode(X)[1]
    observed = gp._read_y(y, len(X))[:, subject.position]
    observed = subject.fit.likelihood.read(observed, np.zeros(len(X)))
    return Query(subject.fit, X).marginals(), observed


def _ranks(predictive: Predictive, y: Array) -> Array:
    """Where each observation falls in its predictive distribution: uniform if that is right."""
    # A spawned stream, as simulated counts may well have come from seed 0 itself.
    lots = np.random.default_rng(0).spawn(1)[0].random(len(y))
    return predictive.cdf(y) - lots * predictive.mass(y)


def _coverage(ax: Axes, ranks: Array) -> Legend:
    needed = np.sort(np.abs(2 * ranks - 1).clip(max=1))  # the least level that holds each row
    observed = np.searchsorted(needed, _LEVELS, side="right") / len(ranks)
    observed[0] = 0.0
    (line,) = ax.plot(_LEVELS, observed, color="C0")
    band = ax.fill_between(_LEVELS, *chance_band(len(ranks)), color="0.85", linewidth=0)
    ax.set_xlabel("nominal coverage")
    ax.set_ylabel("observed coverage")
    for x, y, words in ((0.2, 0.78, "intervals too wide"), (0.8, 0.16, "intervals too narrow")):
        ax.text(x, y, words, color="0.5", fontsize="small", ha="center")
    return [(line, f"95% intervals hold {observed[95]:.1%}"), (band, "what chance allows")]


def chance_band(rows: int) -> tuple[Array, Array]:
    """Binomial limits on the coverage, widened by simulation to hold at all levels at once.

    These are the simultaneous bands of Säilynoja, Bürkner and Vehtari (2022).
    """
    from scipy.stats import binom

    steps = np.random.default_rng(0).multinomial(rows, np.diff(_LEVELS), _SIMULATIONS)
    counts, inner = steps.cumsum(axis=1)[:, :-1], _LEVELS[1:-1]
    pairs, where = np.unique(counts + 1j * inner, return_inverse=True)  # most recur many times
    count, level = pairs.real, pairs.imag
    tails = np.minimum(binom.cdf(count, rows, level), binom.sf(count - 1, rows, level))[where]
    tail = np.quantile(tails.min(axis=1), _RISK, method="lower") * (1 - 1e-9)
    lower, upper = binom.interval(1 - 2 * tail, rows, inner)
    return np.r_[0, lower / rows, 1], np.r_[0, upper / rows, 1]


def _reliability(ax: Axes, subject: Subject, chances: Array, y: Array) -> Legend:
    from scipy.stats import binom

    if len(subject.classes) == 2:
        claimed, happened, event = chances[:, 1], y == 1, subject.quantity
    else:
        claimed, happened = chances.max(axis=1), chances.argmax(axis=1) == y
        event = "probability of the likeliest class"
    bins = _bins(claimed)
    sizes = np.bincount(bins)
    nominal, observed = (np.bincount(bins, values) / sizes for values in (claimed, happened))
    (line,) = ax.plot(nominal, observed, "o-", color="C0")
    limits = binom.interval((1 - _RISK) ** (1 / len(sizes)), sizes, nominal.clip(0, 1)) / sizes
    band = ax.vlines(nominal, *limits, color="0.85", linewidth=9, zorder=1)
    ax.set_xlabel(f"predicted {event}", **PLAIN)
    ax.set_ylabel("observed frequency")
    return [(line, "rows with similar predictions"), (band, "what chance allows")]


def _bins(claimed: Array) -> NDArray[np.intp]:
    """Each row's tenth of the range, with a tenth that has few rows joined to the next."""
    tenths = (claimed * _BINS).astype(int).clip(max=_BINS - 1)
    joined, current, held, left = [], 0, 0, len(claimed)
    for size in np.bincount(tenths).tolist():
        if min(held, left) >= _FEWEST_IN_BIN:
            current, held = current + 1, 0
        joined.append(current)
        held, left = held + size, left - size
    return np.array(joined)[tenths]
