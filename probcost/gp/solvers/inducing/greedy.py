"""Greedy variance selection (Burt, Rasmussen and van der Wilk 2020), in a sample of the rows.

Each new inducing point is the row whose prior variance the earlier ones explain least.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from ...._data.checks import Array
from ...._util.threads import blas_threads
from ....kernels import Kernel
from ..base import NEGLIGIBLE
from .basis import (
    JITTER,
    Resolution,
    beyond_jitter,
    column_squares,
    label_columns,
    pivoted_cholesky,
)

Indices: TypeAlias = NDArray[np.intp]

# Levels of `Resolution.coarseness`:
AIM = 0.01  # points are added until this is reached
FINE = 0.03  # above this they are chosen again
TOO_COARSE = 0.1  # above this the fit is flagged

_SAMPLE = 3000  # rows that may become points
_SECOND_SAMPLE = 6  # times as many, to see how the points needed grow with the rows
_ROWS_PER_POINT = 4  # at least, or the points would suit the sample far better than other rows
_BINS = 64  # stretches of a column, each of which gets a row in the sample
_POOL = 256  # rows that compete in one round
_NEARLY_BEST = 0.4  # a round takes points that remove this share of what the best row would
_SPEED_UP = 3  # times its recent rate, at which the error is assumed to go on falling at best


class Sample(NamedTuple):
    """Rows that may become points, and how many rows each stands for."""

    rows: Indices
    counts: Array

    @classmethod
    def of(cls, kernel: Kernel, X: Array, noise: Array, points: int, size: int = _SAMPLE) -> Self:
        """Random rows, and one for each label, stretch of a column or noise level they miss."""
        size = min(len(X), max(size, _ROWS_PER_POINT * points))
        rows = np.random.default_rng(0).choice(len(X), size, replace=False)
        sample = cls(rows, np.full(size, len(X) / size))
        if size == len(X):
            return sample
        for strata in _strata(kernel, X, noise):
            rare = np.flatnonzero(~np.isin(strata, strata[sample.rows]))
            firsts = np.unique(strata[rare], return_index=True)[1]
            sample = sample.including(rare[firsts[:points]])
        return sample

    def including(self, rows: Indices) -> Self:
        new = np.setdiff1d(rows, self.rows)
        return type(self)(np.append(self.rows, new), np.append(self.counts, np.ones(len(new))))


def _strata(kernel: Kernel, X: Array, noise: Array) -> Iterator[Indices]:
    labels = label_columns(kernel, X)
    for column in kernel.read_columns():
        values = X[:, column]
        yield np.unique(values, return_inverse=True)[1] if column in labels else _bins(values)
    yield _bins(np.log(noise))


def _bins(values: Array) -> Indices:
    return ((values - values.min()) * (_BINS / (np.ptp(values) or 1.0))).astype(np.intp)


def greedy(
    kernel: Kernel, X: Array, noise: Array, sample: Sample, most: int
) -> Iterator[tuple[Indices, Resolution]]:
    """Ever more rows, each time with an estimate of how well they resolve all rows.

    This is a pivoted Cholesky factorisation of the covariance in units of the noise. It takes
    several pivots a round, so that its work is in matrix products. It ends at `most` points, or
    when they leave nothing.
    """
    X, noise, rng = X[sample.rows], noise[sample.rows], np.random.default_rng(0)
    scale, prior = noise**-0.5, kernel.diagonal(X) / noise
    features = np.empty((min(most, len(X)), len(X)))
    residual, chosen, resolved = prior.copy(), np.zeros(0, dtype=np.intp), 0.0
    missed = beyond_jitter(residual, prior)

    def remaining(left: Indices, right: Indices | slice) -> Array:
        known = features[: len(chosen)]
        covariance = kernel.matrix(X[left], X[right]) * scale[left, None] * scale[right]
        return covariance + NEGLIGIBLE - known[:, left].T @ known[:, right]

    while len(chosen) < len(features) and missed.max() > 0:
        pool = _pool(missed, rng)
        matrix = remaining(pool, pool)
        np.fill_diagonal(matrix, residual[pool] + JITTER * prior[pool])
        factor, pivots = pivoted_cholesky(matrix, _NEARLY_BEST * missed.max())
        count = min(len(pivots), max(4, len(chosen) // 8), len(features) - len(chosen))
        new = pool[pivots[:count]]
        block = solve_triangular(factor[:count, :count], remaining(new, slice(None)), lower=True)
        features[len(chosen) : len(chosen) + count] = block
        chosen = np.append(chosen, new)
        residual -= column_squares(block)
        missed = beyond_jitter(residual, prior)
        precisions = block**2 @ sample.counts  # as if the features were orthogonal over the rows
        resolved += float(np.sum(precisions / (1 + precisions)))
        total = float(missed @ sample.counts)
        yield sample.rows[chosen], Resolution(total, missed.max(), resolved)


def _pool(missed: Array, rng: np.random.Generator) -> Indices:
    """The worst row, and a spread of nearly as bad ones: the very worst tend to be neighbours."""
    rivals = np.flatnonzero(missed > _NEARLY_BEST * missed.max())
    return np.union1d(rng.permutation(rivals)[:_POOL], [missed.argmax()])


@blas_threads(1)
def points_needed(kernel: Kernel, X: Array, noise: Array, limit: int) -> int | None:
    """About how many points resolve all rows, or None if it is more than `limit`.

    Apart from a look at each column, the cost does not grow with the number of rows.
    """
    small = Sample.of(kernel, X, noise, limit)
    first = _count(kernel, X, noise, small, limit)
    if first is None or len(small.rows) == len(X):
        return first
    # With heavy tails, more rows bring more that lie alone. A larger sample shows how fast.
    large = Sample.of(kernel, X, noise, limit, _SECOND_SAMPLE * len(small.rows))
    second = _count(kernel, X, noise, large, limit)
    if second is None:
        return None
    steps_left = np.log(len(X) / len(large.rows)) / np.log(_SECOND_SAMPLE)
    count = round(second * max(second / first, 1.0) ** steps_left)
    return count if count <= limit else None


def _count(kernel: Kernel, X: Array, noise: Array, sample: Sample, limit: int) -> int | None:
    """How many points resolve one sample, or None if it is more than `limit`."""
    counts, log_shares = [], []
    for chosen, resolution in greedy(kernel, X, noise, sample, limit):
        if resolution.coarseness <= AIM:
            return len(chosen)
        counts.append(len(chosen))
        log_shares.append(np.log(resolution.share / AIM))
        if _cannot_reach_aim(counts, log_shares, limit):
            break
    return None if counts or limit < 1 else 1


def _cannot_reach_aim(counts: list[int], log_shares: list[float], limit: int) -> bool:
    """Whether the error, extrapolated exponentially, is still above the aim at `limit` points."""
    count, excess = counts[-1], log_shares[-1]
    if count < max(32, limit / 8) or excess <= 0:
        return False
    rate = (np.interp(count / 2, counts, log_shares) - excess) / (count / 2)
    return bool(_SPEED_UP * rate * (limit - count) < excess)
