"""Softmax, and the losses of predicted class probabilities."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.checks import Array, Numbers, as_finite, refuse
from .._data.probabilities import as_table, check_logits, odds_against, softmax_rows
from .._util.chunks import row_chunks
from .labels import Columns, as_columns, as_targets, check_distributions
from .rows import mean_over_rows, shape_mismatch


@np.errstate(all="ignore")
def softmax(logits: ArrayLike, axis: int = -1) -> Array:
    """Probabilities in proportion to ``exp(logits)``, along `axis`.

    Logits may be of any size, and -inf gives a probability of 0.

    Examples
    --------
    >>> import numpy as np
    >>> from probcost import costs
    >>> costs.softmax([1e17, 1e17, -np.inf])
    array([0.5, 0.5, 0. ])
    """
    array = as_table(logits, "logits")
    table = array.swapaxes(axis, -1)
    rows = table.reshape(-1, table.shape[-1])
    probabilities = np.empty(rows.shape)
    for piece in row_chunks(*rows.shape):
        probabilities[piece] = softmax_rows(rows[piece])
    if np.isnan(probabilities[:, 0]).any():  # A bad logit spoils its whole row.
        check_logits("logits", array, axis)
    return probabilities.reshape(table.shape).swapaxes(axis, -1)


@np.errstate(all="ignore")
def softmax_loss(
    labels: ArrayLike,
    logits: ArrayLike,
    classes: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    grad: bool = False,
) -> Any:
    """The mean over rows of ``-log softmax(logits)[label]``.

    It keeps its relative accuracy for logits of any size, however near 0 the loss is.

    Parameters
    ----------
    labels : array of shape (n,) or (n, k)
        Each row's class, or a soft target: probabilities t, which cost ``-sum t log softmax``.
    logits : array of shape (n, k), or (k,) for one row
        -inf rules a class out. Any further leading axes are rows too.
    classes : array of shape (k,), optional
        The label of each column. By default numbers are positions, and strings are the column
        names of a data frame, or else are taken in sorted order, as scikit-learn's are.
    sample_weight : array of shape (n,), optional
        Makes the mean a weighted one.
    grad : bool
        Also return the gradient in `logits`.

    Returns
    -------
    float, or (float, array like `logits`)

    Examples
    --------
    >>> from probcost import costs
    >>> costs.softmax_loss([0], [[50, 0]])
    1.928749847963...e-22
    """
    table = as_table(logits, "logits")
    targets = as_targets(labels, logits, table.shape, classes)
    formula = _label_losses if targets.ndim == 1 else _soft_losses
    rows = table.reshape(len(targets), -1)
    value, gradients = mean_over_rows(formula, (targets, rows), sample_weight, grad)
    if not math.isfinite(value):
        check_logits("logits", table, -1)
    return (value, gradients[0].reshape(table.shape)) if grad else value


def _label_losses(labels: Columns, logits: Numbers, grad: bool) -> tuple[Array, ...]:
    """With the true class as the pivot, no search for the largest logit is needed."""
    odds, against = odds_against(logits, labels)
    if not np.isfinite(against).all():
        return _soft_losses(labels[:, None] == np.arange(logits.shape[1]), logits, grad)
    if not grad:
        return (np.log1p(against),)
    odds[np.arange(len(labels)), labels] = -against
    return np.log1p(against), odds / (1 + against[:, None])


def _soft_losses(targets: Numbers, logits: Numbers, grad: bool) -> tuple[Array, ...]:
    top = np.arange(len(logits)), logits.argmax(axis=1)
    odds, against = odds_against(logits, top[1])
    shortfalls = np.subtract(logits[top][:, None], logits, dtype=np.float64)
    shortfalls[targets == 0] = 0  # A class that is ruled out costs nothing unless it occurs.
    losses = np.log1p(against) + np.einsum("ij,ij->i", targets, shortfalls)
    if not grad:
        return (losses,)
    slopes = odds / (1 + against[:, None]) - targets
    slopes[top] = (1.0 - targets[top]) - against / (1 + against)
    return losses, slopes


@np.errstate(all="ignore")
def log_loss(
    labels: ArrayLike,
    probabilities: ArrayLike,
    classes: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    grad: bool = False,
) -> Any:
    """The mean over rows of ``-log probabilities[label]``.

    Nothing is clipped: a true class with probability 0 costs infinity.

    Parameters
    ----------
    labels : array of shape (n,) or (n, k)
        Each row's class, or a soft target.
    probabilities : array of shape (n, k) or (n,)
        Rows that sum to 1; or, for two classes, the probability of the second.
    classes, sample_weight
        As for `softmax_loss`.
    grad : bool
        Also return the gradient in `probabilities`, each entry taken as free.

    Returns
    -------
    float, or (float, array like `probabilities`)

    Examples
    --------
    >>> from probcost import costs
    >>> round(costs.log_loss(["z", "a"], [[0.9, 0.1], [0.2, 0.8]], classes=["z", "a"]), 6)
    0.164252
    """
    table = as_table(probabilities, "probabilities")
    if table.ndim == 1 and np.ndim(labels):
        formula, arrays = _binary_log_losses, _as_binary(np.asanyarray(labels), table, classes)
    else:
        check_distributions(table, "probabilities")
        targets = as_targets(labels, probabilities, table.shape, classes)
        formula, arrays = _log_losses, (targets, table.reshape(len(targets), -1))
    value, gradients = mean_over_rows(formula, arrays, sample_weight, grad)
    return (value, gradients[0].reshape(table.shape)) if grad else value


def _as_binary(labels: Any, chances: Numbers, classes: Any) -> tuple[Numbers, Numbers]:
    if labels.shape != chances.shape:
        raise shape_mismatch("labels", labels, "probabilities", chances)
    if not (chances.min() >= 0 and chances.max() <= 1):
        as_finite(chances, "probabilities")
        refuse((chances < 0) | (chances > 1), chances, "probabilities must lie between 0 and 1")
    return as_columns(labels, None, 2, classes), chances


def _binary_log_losses(labels: Numbers, table: Numbers, grad: bool) -> tuple[Array, ...]:
    chances = table.astype(np.float64, copy=False)
    losses = -np.where(labels, np.log(chances), np.log1p(-chances))
    return (losses, np.where(labels, -1 / chances, 1 / (1 - chances))) if grad else (losses,)


def _log_losses(labels: Numbers, table: Numbers, grad: bool) -> tuple[Array, ...]:
    if labels.ndim == 2:
        chances = np.where(labels > 0, table, np.float64(1))
        losses = -np.einsum("ij,ij->i", labels, np.log(chances))
        return (losses, -(labels / chances)) if grad else (losses,)
    cells = np.arange(len(labels)), labels
    chances = table[cells].astype(np.float64, copy=False)
    if not grad:
        return (-np.log(chances),)
    slopes = np.zeros(table.shape)
    slopes[cells] = -1 / chances
    return -np.log(chances), slopes
