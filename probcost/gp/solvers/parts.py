"""Parts of a process that are independent under its prior, as solvers take them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ..._data.checks import Array
from ...kernels import Kernel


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
        return self.term.map(lambda leaf: leaf.level()) if self.is_level else self.term


@dataclass(frozen=True)
class Part:
    """Pieces added up. A level is only ever taken from its own term, so this is a covariance."""

    pieces: tuple[Piece, ...]

    def matrix(self, X: Array, Z: Any) -> Array:
        return self._total(lambda kernel: kernel.matrix(X, Z))

    def diagonal(self, X: Array) -> Array:
        return self._total(lambda kernel: kernel.diagonal(X))

    def _total(self, function: Any) -> Any:
        return sum(piece.sign * function(piece.kernel) for piece in self.pieces)
