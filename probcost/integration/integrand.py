"""The user's function: called, checked and counted in one place."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._data.checks import Array, as_real
from ..sampling.weights import effective_size, log_sum
from .spaces import Draws

EVEN = 0.6  # the evenness at which importance sampling has little left to gain


class Terms(NamedTuple):
    """Weighted values, sign * exp(log_size), with one row for each of the k outputs."""

    log_size: Array  # (k, n); -inf where the value is 0 or not finite
    sign: Array | float
    nonfinite: Array | float  # (k,): the sum of the values that are not finite, or 0
    at_edge: NDArray[np.bool_] | None


def log_totals(log_size: Array) -> Array:
    """Each output's log total, of shape (k, 1). In these units, all outputs have an equal say."""
    totals = log_sum(log_size.T)
    return np.where(np.isfinite(totals), totals, 0)[:, None]


def evenness(log_size: Array) -> float:
    """The effective sample size over the number of points, for the output where it is least."""
    return min(map(effective_size, np.exp(log_size - log_totals(log_size)))) / log_size.shape[1]


class Integrand:
    """Calls `f` on batches of points of shape `point_shape`, and counts its evaluations."""

    def __init__(
        self, f: Callable[[Array], ArrayLike], point_shape: tuple[int, ...], log: bool
    ) -> None:
        if not callable(f):
            raise TypeError(f"f must be a function of a batch of points, not {type(f).__name__}.")
        self._f, self.point_shape, self.log = f, point_shape, log
        self.shape: tuple[int, ...] | None = None  # of one value, once known
        self.n = 0
        self.n_nonfinite = 0
        self.first_nonfinite = ""  # the first such value that was not forgiven

    def __call__(self, draws: Draws, remote: NDArray[np.bool_] | bool = False) -> Terms:
        """The terms. Values that are not finite are counted, but forgiven at `remote` points.

        The search goes where no sample would, and where a sound formula may overflow.
        """
        values = self._evaluate(draws.x)
        bad = ~(values < np.inf) if self.log else ~np.isfinite(values)
        nonfinite: Array | float = 0.0
        if bad.any():
            self.n_nonfinite += int(bad.any(axis=0).sum())
            self._describe_first(draws.x, values, bad & np.logical_not(remote))
            nonfinite = np.where(bad, values, 0).sum(axis=1)
            values = np.where(bad, -np.inf if self.log else 0, values)
        if self.log:
            return Terms(values + draws.log_weight, 1.0, nonfinite, draws.at_edge)
        log_size = np.log(np.abs(values)) + draws.log_weight
        return Terms(log_size, np.sign(values), nonfinite, draws.at_edge)

    def _evaluate(self, x: Array) -> Array:
        """The values, of shape (k, n)."""
        n = len(x)
        points = x.reshape(n, *self.point_shape)
        values = as_real(self._f(points), "The result of f")
        if n == 1 and self.shape is not None and values.size == math.prod(self.shape):
            values = values.reshape(1, *self.shape)  # SciPy's densities squeeze a batch of one
        if (
            values.shape[:1] != (n,)
            or not values.size
            or self.shape not in (None, values.shape[1:])
        ):
            wanted = f"({n},) or ({n}, k)" if self.shape is None else (n, *self.shape)
            raise ValueError(
                f"f was given {n} points in an array of shape {points.shape}, and must return one "
                f"value or row for each, shape {wanted}, but returned shape {values.shape}."
            )
        self.shape = values.shape[1:]
        self.n += n
        return np.ascontiguousarray(values.reshape(n, -1).T)

    def _describe_first(self, x: Array, values: Array, bad: NDArray[np.bool_]) -> None:
        columns = np.flatnonzero(bad.any(axis=0))
        if len(columns) and not self.first_nonfinite:
            i = columns[0]
            point = np.array2string(x[i], precision=6, threshold=8, separator=", ")
            self.first_nonfinite = f"f({point}) = {values[bad[:, i], i][0]}"
