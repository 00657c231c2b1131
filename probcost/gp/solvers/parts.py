"""Parts of a process that are independent under its prior, as solvers take them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import i0e

from ..._data.checks import Array
from ...kernels import Constant, Kernel, Periodic
from ...kernels.base import Leaf


@dataclass(frozen=True)
class Piece:
    """A term of a bound kernel, or its level: its average over the periods of its factors."""

    term: Kernel
    places: frozenset[int]  # of the term's leaves, among those of the whole kernel
    is_level: bool = False
    sign: float = 1.0

    def level(self, sign: float) -> "Piece":
        return replace(self, is_level=True, sign=sign)

    @cached_property
    def kernel(self) -> Kernel:
        return self.term.map(_averaged) if self.is_level else self.term


@dataclass(frozen=True)
class Part:
    """Pieces added up. A level is only ever taken from its own term, so this is a covariance."""

    pieces: tuple[Piece, ...]

    def matrix(self, X: Array, Z: Array) -> Array:
        return self._total(lambda kernel: kernel.matrix(X, Z))

    def diagonal(self, X: Array) -> Array:
        return self._total(lambda kernel: kernel.diagonal(X))

    def _total(self, function: Any) -> Any:
        return sum(piece.sign * function(piece.kernel) for piece in self.pieces)


def _averaged(leaf: Leaf) -> Leaf:
    """The mean of exp(-2 sin^2 / l^2) over a period is e^-z I_0(z), for z = 1 / l^2."""
    if type(leaf) is not Periodic:
        return leaf
    shares = np.broadcast_to(i0e(leaf.lengthscale**-2.0), leaf.positions.shape)
    constant = Constant(variance=leaf.variance * shares.prod())
    return constant.replacing(positions=leaf.positions[:0], tuned=())
