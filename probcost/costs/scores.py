"""Scores of forecasts that say how sure they are: Gaussians and intervals."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import erf

from .._data.checks import (
    Array,
    Numbers,
    as_finite,
    as_level,
    as_numbers,
    at_index,
    first_index,
    refuse,
)
from .rows import mean_over_rows, shape_mismatch

_ROOT_2PI = math.sqrt(2 * math.pi)


def nll(
    y: ArrayLike,
    mean: ArrayLike,
    std: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    grad: bool = False,
) -> Any:
    """The mean negative log density of y under Gaussian forecasts.

    With ``z = (y - mean) / std``, each entry costs ``z^2 / 2 + log(std) + log(2 pi) / 2``.

    Parameters
    ----------
    y : array of shape (n,) or (n, outputs)
        Outputs are summed, and rows averaged.
    mean, std : arrays like `y`, or scalars
    sample_weight : array of shape (n,), optional
        Makes the mean a weighted one.
    grad : bool
        Also return the gradients in `mean` and in `std`.

    Returns
    -------
    float, or (float, (array like `mean`, array like `std`))

    Examples
    --------
    >>> from probcost import costs
    >>> round(costs.nll([0, 2], mean=[0, 0], std=1), 6)
    1.918939
    """
    return _gaussian_score(_nll, y, mean, std, sample_weight, grad)


def crps(
    y: ArrayLike,
    mean: ArrayLike,
    std: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    grad: bool = False,
) -> Any:
    """The mean continuous ranked probability score of Gaussian forecasts, in the units of y.

    With ``z = (y - mean) / std``, each entry costs
    ``std (z (2 Phi(z) - 1) + 2 phi(z) - 1 / sqrt(pi))``, which is the absolute error when
    ``std = 0``. The arguments and results are those of `nll`.

    Examples
    --------
    >>> from probcost import costs
    >>> round(costs.crps([0, 2], mean=[0, 0], std=1), 6)
    0.843243
    """
    return _gaussian_score(_crps, y, mean, std, sample_weight, grad)


def _nll(y: Numbers, mean: Numbers, std: Numbers, grad: bool) -> tuple[Array, ...]:
    z = np.subtract(mean, y, dtype=np.float64)
    z /= std
    costs = np.log(np.multiply(std, _ROOT_2PI, dtype=np.float64))
    costs += 0.5 * z * z
    return (costs, z / std, (1 - z * z) / std) if grad else (costs,)


def _crps(y: Numbers, mean: Numbers, std: Numbers, grad: bool) -> tuple[Array, ...]:
    errors = np.subtract(mean, y, dtype=np.float64)
    t = errors / np.abs(std, dtype=np.float64)
    t *= math.sqrt(0.5)
    t[errors == 0] = 0
    d_mean, d_std = erf(t), np.exp(-t * t) * (2 / _ROOT_2PI) - 1 / math.sqrt(math.pi)
    costs = errors * d_mean + std * d_std
    costs[std < 0] = np.nan
    return (costs, d_mean, d_std) if grad else (costs,)


@np.errstate(all="ignore")
def _gaussian_score(
    formula: Callable[..., tuple[Array, ...]],
    y: ArrayLike,
    mean: ArrayLike,
    std: ArrayLike,
    sample_weight: ArrayLike | None,
    grad: bool,
) -> Any:
    arrays = _as_forecast(y, mean=mean, std=std)
    value, gradients = mean_over_rows(formula, arrays, sample_weight, grad)
    # Rows of no weight can hide an infinite entry from the result.
    if not math.isfinite(value) or sample_weight is not None:
        as_finite(y, "y")
        as_finite(mean, "mean")
        spread = as_finite(std, "std")
        refuse(spread < 0, spread, "std must not be negative")
        if formula is _nll:
            refuse(spread == 0, spread, "std must be positive for y to have a density")
    if not grad:
        return value
    pairs = zip(gradients, (mean, std), strict=True)
    return value, tuple(gradient if np.ndim(given) else gradient.sum() for gradient, given in pairs)


@np.errstate(all="ignore")
def interval_score(
    y: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    level: float,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The mean width of central intervals, plus ``2 / (1 - level)`` times the distance they miss.

    It is least, on average, when the ends are the true quantiles.

    Parameters
    ----------
    y : array of shape (n,) or (n, outputs)
        Outputs are summed, and rows averaged.
    lower, upper : arrays like `y`, or scalars
    level : float
        The probability that each interval claims to hold, such as 0.95.
    sample_weight : array of shape (n,), optional
        Makes the mean a weighted one.

    Examples
    --------
    >>> from probcost import costs
    >>> costs.interval_score([0, 3], lower=-1, upper=1, level=0.5)
    6.0
    """
    penalty = 2 / (1 - as_level(level))

    def formula(y: Numbers, lower: Numbers, upper: Numbers, _: bool) -> tuple[Array]:
        y = y.astype(np.float64, copy=False)
        widths = np.subtract(upper, lower, dtype=np.float64)
        costs = widths + penalty * np.abs(y - np.minimum(np.maximum(y, lower), upper))
        return (_spoil_invalid(costs, y, lower, upper),)

    return _interval_mean(formula, _as_forecast(y, lower=lower, upper=upper), sample_weight)


def coverage(
    y: ArrayLike, lower: ArrayLike, upper: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """The share of the entries of y that lie in their intervals, ends included.

    The arguments are those of `interval_score`. Ends may be infinite.

    Examples
    --------
    >>> from probcost import costs
    >>> costs.coverage([0, 1, 2, 3], lower=-1, upper=2)
    0.75
    """

    def formula(y: Numbers, lower: Numbers, upper: Numbers, _: bool) -> tuple[Array]:
        inside = (lower <= y) & (y <= upper)
        return (_spoil_invalid(inside.astype(np.float64), y, lower, upper),)

    arrays = _as_forecast(y, lower=lower, upper=upper)
    outputs = arrays[0].size // len(arrays[0])
    return _interval_mean(formula, arrays, sample_weight) / outputs


def _spoil_invalid(costs: Array, y: Numbers, lower: Numbers, upper: Numbers) -> Array:
    costs[~((lower <= upper) & np.isfinite(y))] = np.nan
    return costs


def _interval_mean(
    formula: Callable[..., tuple[Array]],
    arrays: tuple[Numbers, ...],
    sample_weight: ArrayLike | None,
) -> float:
    value = mean_over_rows(formula, arrays, sample_weight, grad=False)[0]
    if not math.isnan(value):
        return value
    y, lower, upper = arrays
    as_finite(y, "y")
    for name, end in (("lower", lower), ("upper", upper)):
        as_finite(np.where(np.isinf(end), 0, end), name)
    if (lower > upper).any():
        raise ValueError(f"lower is above upper{at_index(first_index(lower > upper))}.")
    return math.inf  # Both ends of an interval are at the same infinity.


def _as_forecast(y: ArrayLike, **forecast: ArrayLike) -> tuple[Numbers, ...]:
    """y, and each part of its forecast in the same shape."""
    truth = as_numbers(y, "y")
    arrays = [truth if truth.ndim else truth[None]]
    for name, value in forecast.items():
        array = as_numbers(value, name)
        if array.ndim and array.shape != arrays[0].shape:
            raise shape_mismatch("y", truth, name, array)
        arrays.append(array if array.ndim else np.broadcast_to(array, arrays[0].shape))
    return tuple(arrays)
