"""A kernel as a linear system: f(t) = h(t)' x(t), and x(t + gap) = A x(t) + N(0, Q).

Before any data the state x is standard normal at every time. A and Q are block diagonal, and are
kept as bands: entry (j, i) of a band is entry (j, starts[j] + i) of the matrix. Times and gaps run
along the last axis of every array.
"""

from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import NDArray

from ...._data.checks import Array
from ....kernels import Kernel
from ..parts import Part
from .recursion import UNROLLED_SIZES
from .terms import expand, objection


class System:
    def __init__(self, kernel: Kernel) -> None:
        if message := objection(kernel):
            raise np.linalg.LinAlgError(message)  # which a search takes as a place to avoid
        self.kernel, self.terms = kernel, expand(kernel)
        # The unrolled loops take whole matrices, and a spare state costs less than not using them.
        self.size = max(self.terms[-1].states.stop, min(UNROLLED_SIZES))
        widest = max(term.order for term in self.terms)
        self.bandwidth = self.size if self.size in UNROLLED_SIZES else widest
        self.starts = np.zeros(self.size, dtype=np.intp)
        for term in self.terms:
            firsts = np.arange(self.size)[term.observed].repeat(term.order)
            self.starts[term.states] = np.minimum(firsts, self.size - self.bandwidth)
        self.coupled = max((term.states.stop for term in self.terms if term.order > 1), default=0)
        self._rows = np.arange(self.size)[:, None]
        self._columns = self.starts[:, None] + np.arange(self.bandwidth)

    def loadings(self, X: Array) -> Array:
        """h, with shape (size, rows)."""
        loadings = np.zeros((self.size, len(X)))
        for term in self.terms:
            loadings[term.observed] = term.features(X)
        return loadings

    def part_loadings(self, part: Part, X: Array) -> Array:
        """The h that picks out one part of the function."""
        loadings = np.zeros((self.size, len(X)))
        for piece, term in product(part.pieces, self.terms):
            if piece.places >= term.factors.keys():
                factors = term.factors.items() if piece.is_level else ()
                levels = {i: form.level_features(X[:, form.column]) for i, form in factors}
                loadings[term.observed] += piece.sign * term.features(X, levels)
        return loadings

    def loading_slopes(self, X: Array, column: int) -> Array:
        """The derivative of h in one column."""
        slopes = np.zeros((self.size, len(X)))
        for term in self.terms:
            for i, form in term.factors.items():
                if form.column == column:
                    slope = form.time_derivative(X[:, column])
                    slopes[term.observed] += term.features(X, {i: slope})
        return slopes

    def transitions(self, gaps: Array) -> Array:
        """The bands of A, with shape (size, bandwidth, gaps)."""
        return self._bands([term.transition(gaps) for term in self.terms])

    def process_noises(self, gaps: Array) -> Array:
        """The bands of Q, with shape (size, bandwidth, gaps)."""
        return self._bands([term.process_noise(gaps) for term in self.terms])

    def drift(self) -> Array:
        """The band of F, with shape (size, bandwidth, 1). A is exp(F gap)."""
        blocks = [sum(map(t.drift, t.changing), np.zeros((t.order, t.order))) for t in self.terms]
        return self._bands([block[..., None] for block in blocks])

    def transposed(self, bands: Array) -> Array:
        return bands[self._mirror]

    def multiply(self, bands: Array, vectors: Array) -> Array:
        """Each band times its own vector."""
        if self.bandwidth == self.size:
            return np.einsum("jin,in->jn", bands, vectors)
        return np.einsum("jin,jin->jn", bands, vectors[self._columns])

    def dense(self, bands: Array) -> Array:
        """Whole matrices, stacked along the first axis for `matmul`."""
        matrices = np.zeros((bands.shape[2], self.size, self.size))
        matrices[:, self._rows, self._columns] = bands.transpose(2, 0, 1)
        return matrices

    def _bands(self, blocks: list[Array]) -> Array:
        """From one copy's block for each term."""
        if len(blocks[0]) == self.size:
            return np.ascontiguousarray(blocks[0])
        bands = np.zeros((self.size, self.bandwidth, blocks[0].shape[2]))
        for term, block in zip(self.terms, blocks, strict=True):
            rows = self._rows[term.states].reshape(term.copies, term.order, 1)
            bands[rows, rows.swapaxes(1, 2) - self.starts[rows]] = block
        return bands

    @cached_property
    def _mirror(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Where each entry of a band's transpose is. One that falls outside is 0, as is its own."""
        places = self._rows - self.starts[self._columns]
        inside = (places >= 0) & (places < self.bandwidth)
        own = np.arange(self.bandwidth)
        return np.where(inside, self._columns, self._rows), np.where(inside, places, own)
