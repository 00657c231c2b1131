"""Sizes of the difference between predictions and the truth."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._data.checks import Array, Numbers, as_finite, as_numbers
from .._util.chunks import map_chunks, row_chunks
from .difference import Difference
from .rows import as_shares, as_weights, shape_mismatch, weigh

Function: TypeAlias = Callable[[Any], ArrayLike]


def sup_error(
    y_true: ArrayLike | Function,
    y_pred: ArrayLike | Function,
    *,
    domain: ArrayLike | None = None,
    grad: bool = False,
) -> Any:
    """The largest absolute error: ``max |y_pred - y_true|``.

    Parameters
    ----------
    y_true, y_pred : arrays of one shape, or functions
        Functions map n points, of shape (n,) on an interval and (n, d) on a box, to values of
        shape (n,) or (n, outputs).
    domain : (lower, upper), or d such pairs
        Where to compare functions. An interval may be infinite. The supremum is sought by
        scanning 65,536 points and refining the highest, so a spike between them can be missed.
    grad : bool
        Also return a subgradient in `y_pred`: the sign of the error at the first worst entry.

    Returns
    -------
    float, or (float, array like `y_pred`)

    Examples
    --------
    >>> import numpy as np
    >>> from probcost import costs
    >>> costs.sup_error([1, 2, 3], [1, 4, 2])
    2.0
    >>> round(costs.sup_error(np.sqrt, lambda x: x, domain=(0, 1)), 9)
    0.25
    """
    if domain is not None or callable(y_true) or callable(y_pred):
        from .supremum import supremum  # It needs parts of SciPy that are slow to import.

        return supremum(Difference(y_true, y_pred, domain, on_points=grad))
    true, pred = _as_pair(y_true, y_pred)
    value = float(np.max(map_chunks(_largest_error, true, pred)))
    if not math.isfinite(value):
        _refuse_nonfinite(true, pred)
    if not grad:
        return value
    errors, gradient = np.subtract(pred, true, dtype=np.float64), np.zeros(pred.shape)
    worst = np.abs(errors).argmax()
    gradient.flat[worst] = np.sign(errors.flat[worst])
    return value, gradient


def l2_error(
    y_true: ArrayLike | Function,
    y_pred: ArrayLike | Function,
    *,
    domain: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    grad: bool = False,
) -> Any:
    """The sum of squared errors, with no root: ``sum (y_pred - y_true)^2``.

    Between functions it is the integral of the squared difference.

    Parameters
    ----------
    y_true, y_pred : arrays of one shape, (n,) or (n, outputs), or functions
        Functions are as for `sup_error`.
    domain : (lower, upper), or d such pairs
        Where to integrate functions. Ends may be infinite.
    sample_weight : array of shape (n,), optional
        Multiplies each row's squared error.
    grad : bool
        Also return the gradient in `y_pred`.

    Returns
    -------
    float, or (float, array like `y_pred`)
        Over a box of several dimensions, which is sampled, an `Estimate`.

    Examples
    --------
    >>> import numpy as np
    >>> from probcost import costs
    >>> costs.l2_error([1, 2, 3], [1, 4, 2])
    5.0
    >>> round(costs.l2_error(np.sin, np.cos, domain=(0, np.pi)), 6)
    3.141593
    """
    if domain is not None or callable(y_true) or callable(y_pred):
        from .squared_integral import squared_integral

        on_points = grad or sample_weight is not None
        return squared_integral(Difference(y_true, y_pred, domain, on_points))
    true, pred = _as_pair(y_true, y_pred)
    weights = None if sample_weight is None else as_weights(sample_weight, _n_rows(true))
    return _sum_of_squares(true, pred, weights, 1.0, grad)


def mse(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    grad: bool = False,
) -> Any:
    """The mean over rows of ``||y_pred - y_true||^2``.

    Several outputs are summed, where scikit-learn averages them.

    Parameters
    ----------
    y_true, y_pred : arrays of one shape, (n,) or (n, outputs)
    sample_weight : array of shape (n,), optional
        Makes the mean a weighted one.
    grad : bool
        Also return the gradient in `y_pred`.

    Returns
    -------
    float, or (float, array like `y_pred`)

    Examples
    --------
    >>> from probcost import costs
    >>> costs.mse([1, 2], [1, 5], grad=True)
    (4.5, array([0., 3.]))
    """
    return _mean_square(y_true, y_pred, sample_weight, 1.0, grad)


def half_mse(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    grad: bool = False,
) -> Any:
    """Half of `mse`, whose arguments it takes. Its gradient is the error over n.

    Examples
    --------
    >>> from probcost import costs
    >>> costs.half_mse([1, 2], [1, 5])
    2.25
    """
    return _mean_square(y_true, y_pred, sample_weight, 0.5, grad)


def _mean_square(
    y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None, scale: float, grad: bool
) -> Any:
    true, pred = _as_pair(y_true, y_pred)
    if sample_weight is None:
        return _sum_of_squares(true, pred, None, scale / _n_rows(true), grad)
    return _sum_of_squares(true, pred, as_shares(sample_weight, _n_rows(true)), scale, grad)


@np.errstate(all="ignore")
def _sum_of_squares(
    true: Numbers, pred: Numbers, weights: Array | None, scale: float, grad: bool
) -> Any:
    n_rows, total, gradient = _n_rows(true), 0.0, np.empty(pred.shape if grad else 0)
    true_rows, pred_rows = true.reshape(n_rows, -1), pred.reshape(n_rows, -1)
    for rows in row_chunks(*true_rows.shape):
        errors = np.subtract(pred_rows[rows], true_rows[rows], dtype=np.float64)
        weighted = errors if weights is None else weigh(errors, weights[rows])
        total += float(errors.ravel().dot(weighted.ravel()))
        if grad:
            np.multiply(weighted, 2 * scale, out=gradient.reshape(n_rows, -1)[rows])
    if not math.isfinite(total):
        _refuse_nonfinite(true, pred)
    return (scale * total, gradient) if grad else scale * total


@np.errstate(all="ignore")
def _largest_error(true: Numbers, pred: Numbers) -> float:
    sizes = np.abs(np.subtract(pred, true, dtype=np.float64))
    return sizes.item(sizes.argmax())  # Quicker than max, and it finds NaN too.


def _as_pair(y_true: ArrayLike, y_pred: ArrayLike) -> tuple[Numbers, Numbers]:
    true, pred = as_numbers(y_true, "y_true"), as_numbers(y_pred, "y_pred")
    if true.shape != pred.shape:
        raise shape_mismatch("y_true", true, "y_pred", pred)
    return true, pred


def _n_rows(array: Numbers) -> int:
    return len(array) if array.ndim else 1


def _refuse_nonfinite(true: Numbers, pred: Numbers) -> None:
    as_finite(true, "y_true")
    as_finite(pred, "y_pred")
