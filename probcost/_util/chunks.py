"""Passes over large arrays in pieces that stay in the processor's cache.

A chain of whole-array operations reads and writes main memory at every step. The same chain on
one piece at a time reads the input once, and its temporaries stay small.
"""

from collections.abc import Callable
from typing import Any

# In elements. A few float64 arrays of this size fit in a level-2 cache, and OpenBLAS takes their
# dot products on one thread.
CHUNK_SIZE = 10_000


def row_chunks(n_rows: int, row_size: int = 1, size: int = CHUNK_SIZE) -> list[slice]:
    """Slices that cover the rows, each of about `size` elements and of at least one row."""
    step = max(1, size // max(1, row_size))
    return [slice(start, start + step) for start in range(0, n_rows, step)]


def map_chunks(function: Callable[..., Any], *arrays: Any) -> list[Any]:
    """The results of `function` on matching pieces of the arrays, cut along their first axis.

    The first array sets the size of the pieces.
    """
    first = arrays[0]
    if first.size <= CHUNK_SIZE:
        return [function(*arrays)]
    return [
        function(*[array[rows] for array in arrays])
        for rows in row_chunks(len(first), first.size // len(first))
    ]
