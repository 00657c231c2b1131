"""A kernel for what each parameter does by itself, wherever the others are."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.polynomial import Legendre, Polynomial

from .._data.checks import Array
from ..kernels.base import Leaf, Partial
from ..kernels.hyperparameters import Role
from ..kernels.pairs import Contraction, Diagonal, Weights

_DEGREE = 4
_CURVATURE = 1  # its place among the orders
_IS_DETAIL = (np.arange(_DEGREE) > _CURVATURE)[:, None]


def _legendre(order: int) -> Array:
    """The coefficients of 1, u, u^2, ... in a Legendre polynomial of unit variance on [-1, 1]."""
    coefficients = Legendre.basis(order).convert(kind=Polynomial).coef
    return (2 * order + 1) ** 0.5 * np.pad(coefficients, (0, _DEGREE - order))


_VALUES = np.array([_legendre(order) for order in range(1, _DEGREE + 1)])
_SLOPES = 2 * np.pad(np.polynomial.polynomial.polyder(_VALUES, axis=1), [(0, 0), (0, 1)])


@dataclass(kw_only=True, eq=False, repr=False)
class Polynomials(Leaf):
    """A sum of one polynomial for each column of [0, 1], plus a curvature that all columns share.

    With many parameters and few trials, no two trials are near each other and a radial kernel
    learns next to nothing. This one lets every trial inform every parameter's effect.
    It works on grids and diagonals, which is all that the exact solver asks for.
    """

    variance: Any = None  # of each column's slope and curvature
    detail: Any = None  # the variance of higher orders, relative to that
    bowl: Any = None  # the variance of the shared curvature

    roles: ClassVar[dict[str, Role]] = {
        "variance": Role.SLOPE_VARIANCE,
        "detail": Role.SHAPE,
        "bowl": Role.VARIANCE,
    }

    def formula(self, pairs: Any) -> tuple[Array, dict[str, Partial]]:
        """Arrays of features have the shape (columns, orders, points)."""
        is_diagonal = isinstance(pairs, Diagonal)
        powers = self._powers(pairs.X if is_diagonal else pairs.left.values)
        left = _VALUES @ powers
        right = left if is_diagonal else _VALUES @ self._powers(pairs.right.values)
        own = self.variance[:, None, None] * np.where(_IS_DETAIL, self.detail, 1.0) * right
        shared = self.bowl * right[:, _CURVATURE].sum(axis=0)
        both = own.copy()
        both[:, _CURVATURE] += shared

        def inner(a: Array, b: Array) -> Array:
            a, b = a.reshape(-1, a.shape[-1]), b.reshape(-1, b.shape[-1])
            return (a * b).sum(axis=0) if is_diagonal else a.T @ b

        def variance(weights: Weights, over: Contraction) -> list:
            return [over.total(weights, inner(a, b)) for a, b in zip(left, own, strict=True)]

        def detail(weights: Weights, over: Contraction) -> list:
            return [over.total(weights, inner(left, _IS_DETAIL * own))]

        def bowl(weights: Weights, over: Contraction) -> list:
            return [over.total(weights, inner(left[:, _CURVATURE].sum(axis=0), shared))]

        def inputs(weights: Any, over: Contraction) -> Array:
            pulled = both if is_diagonal else both @ np.atleast_2d(weights).T
            return (_SLOPES @ powers * pulled).sum(axis=1)

        partials: dict[str, Partial] = {
            "variance": variance,
            "detail": detail,
            "bowl": bowl,
            "inputs": inputs,
        }
        return inner(left, both), partials

    def _powers(self, X: Array) -> Array:
        u = 2 * X.T[self.positions] - 1
        powers = np.ones((len(u), _DEGREE + 1, len(X)))
        for order in range(_DEGREE):
            np.multiply(powers[:, order], u, out=powers[:, order + 1])
        return powers
