"""Many solves with one kernel and one set of points, as other likelihoods need."""

from functools import reduce
from typing import TypeAlias

import numpy as np

from ...._data.checks import Array
from ...._util.threads import blas_threads
from ..base import Marginals
from ..workers import Shared
from .basis import Basis, column_squares, lower_times
from .bound import Bound, Rows, Sums

_KEPT_NUMBERS = 2**24  # more features than this are computed again in each pass

# The rows, or the features of each chunk of them under the number of its first row.
_Source: TypeAlias = Rows | dict[int, Array]


class InducingSmoother:
    """Gives the marginals for any targets and noise, in two passes over the features."""

    def __init__(self, rows: Shared[Rows], basis: Basis) -> None:
        X = rows.value.X
        self._basis, self._chunks = basis, basis.chunks(len(X))
        self._prior = basis.kernel.diagonal(X)
        self._source: Shared = rows
        if len(X) * len(basis) <= _KEPT_NUMBERS:
            kept = zip(self._chunks, rows.map(_features, self._chunks, basis), strict=True)
            self._source = Shared({chunk.start: features for chunk, features in kept})

    @blas_threads(1)
    def __call__(self, targets: Array, noise: Array) -> Marginals:
        basis, chunks = self._basis, self._chunks
        each = self._source.map(_sums, chunks, basis, self._prior, targets, noise)
        bound = Bound(basis, noise, reduce(Sums.joined, each))
        coefficients = bound.coefficients @ bound.weights
        moments = self._source.map(_moments, chunks, basis, coefficients, bound.root)
        mean, resolved = np.hstack(list(moments))
        errors = targets @ bound.weights - mean
        return Marginals(bound.evidence.value, errors, resolved + noise * bound.missed)


def _features(source: _Source, chunk: slice, basis: Basis) -> Array:
    return source[chunk.start] if isinstance(source, dict) else basis.features(source.X[chunk])


def _sums(
    source: _Source, chunk: slice, basis: Basis, prior: Array, targets: Array, noise: Array
) -> Sums:
    features = _features(source, chunk, basis).copy()
    return Sums.of(features, prior[chunk], targets[chunk], noise[chunk])


def _moments(source: _Source, chunk: slice, basis: Basis, mean: Array, root: Array) -> Array:
    features = _features(source, chunk, basis)
    return np.array([mean @ features, column_squares(lower_times(root, features))])
