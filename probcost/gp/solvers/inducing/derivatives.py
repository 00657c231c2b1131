"""The bound's derivatives, from a second pass over the rows.

Let w be the coefficients for the residual r, v = L^-T w and alpha = D^-1 (r - Phi' w). The bound's
derivative is L^-T (I - B^-1) Phi D^-1 + v alpha' in K(Z, X), L^-T (I - B^-1 - A - w w') L^-1 / 2 in
K(Z, Z), and -D^-1 / 2 in the diagonal of K(X, X). The curvature is the average information
(Gilmour, Thompson and Cullis 1995).
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from ...._data.checks import Array
from ....kernels.base import Pullback, input_gradient
from ....kernels.pairs import ByRow, Diagonal, Grid, Points, TimesBoth, TimesRight, Total
from ..base import Evidence, Noise
from ..workers import Shared, added
from .basis import JITTER, Basis, lower_times
from .bound import Bound, Rows


class _Adjoint(NamedTuple):
    """What every row needs of the first pass."""

    basis: Basis
    noise: Array
    to_residual: Array  # targets times this is r
    w: Array
    v: Array
    pull: Array  # L^-T (I - B^-1)

    @classmethod
    def of(cls, bound: Bound) -> "_Adjoint":
        upper, w = bound.basis.inverse.T, bound.coefficients @ bound.weights
        return cls(bound.basis, bound.noise, bound.weights, w, upper @ w, upper @ bound.learnt)


class _Strip(NamedTuple):
    """A few rows, and the bound's derivative in their covariance with the points."""

    rows: slice
    pairs: Grid
    pullback: Pullback
    weights: Array
    features: Array
    alpha: Array
    explained: Array  # each row's prior variance less its posterior one


def hyperparameter_derivatives(
    rows: Shared[Rows], bound: Bound, noise: Noise, order: int
) -> Evidence:
    """The evidence with its gradient and, at order 2, the information and the data's gradient."""
    adjoint, chunks = _Adjoint.of(bound), bound.basis.chunks(len(bound.noise))
    gradient, *moments = added(rows.map(_chunk_gradient, chunks, adjoint, noise, order))
    pairs, pullback, weights = _among_points(bound, adjoint.w)
    gradient[:-1] += pullback(weights, Total(pairs))
    if order < 2:
        return replace(bound.evidence, gradient=gradient)
    among = np.reshape(pullback(None, TimesRight(pairs, adjoint.v)), (-1, len(adjoint.v)))
    information, data_gradient = _average_information(bound, among, *moments)
    return replace(
        bound.evidence, gradient=gradient, information=information, data_gradient=data_gradient
    )


def point_gradient(rows: Shared[Rows], bound: Bound, shape: tuple[int, ...]) -> Array:
    """The gradient in the points, which were given as an array of this shape."""
    adjoint, chunks = _Adjoint.of(bound), bound.basis.chunks(len(bound.noise))
    pairs, pullback, weights = _among_points(bound, adjoint.w)
    gradient = np.zeros(shape)
    gradient[bound.basis.order] = sum(
        rows.map(_chunk_point_gradient, chunks, adjoint),
        start=2 * input_gradient(pullback, weights, pairs, shape[1]),
    )
    return gradient


def _among_points(bound: Bound, w: Array) -> tuple[Grid, Pullback, Array]:
    """The pairs of points, the kernel's pullback on them, and the bound's derivative there."""
    basis = bound.basis
    pairs = Grid(basis.points, basis.points)
    inner = 0.5 * (bound.learnt - bound.sums.precision - np.outer(w, w))
    weights = basis.inverse.T @ inner @ basis.inverse
    np.fill_diagonal(weights, weights.diagonal() * (1 + JITTER))
    return pairs, basis.kernel.evaluate(pairs)[1], weights


def _strips(rows: Rows, chunk: slice, adjoint: _Adjoint) -> Iterator[_Strip]:
    basis = adjoint.basis
    for part in basis.strips(chunk):
        pairs = Grid(basis.points, Points(rows.X[part], basis.points.origin))
        values, pullback = basis.kernel.evaluate(pairs)
        cross, noise = np.broadcast_to(values + basis.tiny, pairs.shape), adjoint.noise[part]
        # One product with L^-T (I - B^-1) L^-1 would be cheaper, but rounding would swamp it.
        features = lower_times(basis.inverse, cross)
        weights = adjoint.pull @ features
        explained = np.einsum("ij,ij->j", cross, weights)
        alpha = (rows.targets[part] @ adjoint.to_residual - adjoint.w @ features) / noise
        weights /= noise
        weights += np.outer(adjoint.v, alpha)
        yield _Strip(part, pairs, pullback, weights, features, alpha, explained)


def _chunk_point_gradient(rows: Rows, chunk: slice, adjoint: _Adjoint) -> Array:
    strips, width = _strips(rows, chunk, adjoint), rows.X.shape[1]
    return reduce(np.add, (input_gradient(s.pullback, s.weights, s.pairs, width) for s in strips))


def _chunk_gradient(
    rows: Rows, chunk: slice, adjoint: _Adjoint, noise: Noise, order: int
) -> list[Array]:
    def terms(strip: _Strip) -> list[Array]:
        own = Noise(noise.variance[strip.rows], noise.jacobian[:, strip.rows])
        gradient = _strip_gradient(rows.X[strip.rows], strip, adjoint.basis, own)
        if order < 2:
            return [gradient]
        return [gradient, *_strip_moments(rows.targets[strip.rows], strip, adjoint.v, own)]

    return added(map(terms, _strips(rows, chunk, adjoint)))


def _strip_gradient(X: Array, strip: _Strip, basis: Basis, noise: Noise) -> Array:
    diagonal, precision = Diagonal(X), 1 / noise.variance
    prior, pullback = basis.kernel.evaluate(diagonal)
    by_row = np.reshape(pullback(-0.5 * precision, ByRow(diagonal)), (-1, len(X)))
    through_kernel = by_row.sum(axis=1) + strip.pullback(strip.weights, Total(strip.pairs))
    in_noise = 0.5 * (strip.alpha**2 + precision * ((prior - strip.explained) * precision - 1))
    return noise.complete(through_kernel, noise.jacobian @ in_noise)


def _strip_moments(targets: Array, strip: _Strip, v: Array, noise: Noise) -> list[Array]:
    """dK(Z, X) alpha, and the products of P = dK(X, Z) v + dD alpha with all else, over D."""
    over = TimesBoth(strip.pairs, v, strip.alpha)
    both = np.reshape(strip.pullback(None, over), (-1, sum(strip.pairs.shape)))
    products = noise.complete(both[:, len(v) :], noise.jacobian * strip.alpha)
    scaled = products / noise.variance
    return [both[:, : len(v)], scaled @ products.T, scaled @ targets, scaled @ strip.features.T]


def _average_information(
    bound: Bound, among: Array, across: Array, own: Array, on_targets: Array, on_features: Array
) -> tuple[Array, Array]:
    """U' C^-1 U / 2 less what the mean absorbs, and U' alpha / 2, for U = dC alpha and C = Q + D.

    U is P + Phi' G, with G = L^-1 (dK(Z, X) alpha - dK(Z, Z) v), so sums over the rows suffice.
    """
    g = np.vstack([(across - among) @ bound.basis.inverse.T, np.zeros(len(bound.basis))])
    excess = on_features - g
    whitened = excess @ bound.root.T
    solved = on_targets - excess @ bound.coefficients  # U' C^-1 targets
    absorbed = solved[:, :-1] @ np.linalg.solve(bound.gram[:-1, :-1], solved[:, :-1].T)
    values, vectors = np.linalg.eigh(own + g @ g.T - whitened @ whitened.T - absorbed)
    # The subtraction may leave eigenvalues just below zero.
    return 0.5 * (vectors * np.maximum(values, 0.0)) @ vectors.T, 0.5 * solved @ bound.weights
