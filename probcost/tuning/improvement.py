"""Logs of the expected improvement and of the chance of one, accurate far into the tail.

This is LogEI (Ament et al. 2023), for the expected improvement of Jones, Schonlau and Welch (1998).
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import erfcx, log_ndtr, ndtr

from .._data.checks import Array, as_finite, at_index, first_index
from .._numerics.constants import LOG_2PI

_FAR = 100.0  # beyond this many standard deviations, 1 - t Mills(t) cancels, and a series is used


def log_expected_improvement(mean: ArrayLike, std: ArrayLike, best: ArrayLike) -> Array | float:
    r"""The log of :math:`E[\max(best - f, 0)]` for :math:`f \sim N(mean, std^2)`.

    That is :math:`\log std + \log(\phi(z) + z \Phi(z))` with :math:`z = (best - mean) / std`. It
    stays accurate where the improvement itself underflows. To maximise, negate `mean` and `best`.

    Parameters
    ----------
    mean, std, best : float or array
        They broadcast together. `std` may be 0.

    Returns
    -------
    float or ndarray of the broadcast shape

    Examples
    --------
    >>> import probcost as pc
    >>> pc.tuning.log_expected_improvement(mean=[0, 5, 40], std=1, best=0).round(3)
    array([  -0.919,  -16.744, -808.299])
    """
    mean, std, best = as_finite(mean, "mean"), as_finite(std, "std"), as_finite(best, "best")
    if (std < 0).any():
        raise ValueError(f"std is negative{at_index(first_index(std < 0))}.")
    gain = best - mean
    with np.errstate(all="ignore"):
        z = gain / std
        certain = np.log(np.maximum(gain, 0))
        result = np.where(np.isfinite(z), np.log(std) + log_improvement(z)[0], certain)
    return result if result.ndim else float(result)


def log_improvement(z: Array) -> tuple[Array, Array]:
    """log(phi(z) + z Phi(z)), and its derivative."""
    t, ahead = np.maximum(-z, 0), np.maximum(z, 0)
    mills = _mills_ratio(t)
    u = np.maximum(t, _FAR) ** -2.0
    tail = np.where(t < _FAR, 1 - t * mills, u * (1 - u * (3 - u * (15 - 105 * u))))
    log_density, chance = -0.5 * z**2 - LOG_2PI / 2, ndtr(ahead)
    head = np.exp(log_density) + ahead * chance
    # For z < 0 the density may underflow, so it is factored out of the value and the derivative.
    rest = np.where(z < 0, tail, head)
    return np.log(rest) + np.where(z < 0, log_density, 0), np.where(z < 0, mills, chance) / rest


def log_chance(z: Array) -> tuple[Array, Array]:
    """log Phi(z), and its derivative."""
    return log_ndtr(z), 1 / _mills_ratio(-np.minimum(z, 30))


def _mills_ratio(t: Array) -> Array:
    """Phi(-t) / phi(t)."""
    return (np.pi / 2) ** 0.5 * erfcx(t / 2**0.5)
