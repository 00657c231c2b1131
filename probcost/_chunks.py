"""Passes over large arrays in pieces that stay in the processor's cache.

A chain of whole-array operations reads and writes main memory at every step. The same chain on
one piece at a time reads the input once, and its temporaries stay small.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

CHUNK_SIZE = 16384  # Elements: a few float64 arrays of this size fit in a level-2 cache.


def row_chunks(n_rows: int, row_size: int = 1, size: int = CHUNK_SIZE) -> list[slice]:
    """Slices that cover the rows, each of about `size` elements and of at least one row."""
    step = max(1, size // max(1, row_size))
    return [slice(start, start + step) for start in range(0, n_rows, step)]


def map_chunks(function: Callable[..., Any], *arrays: Any) -> list[Any]:
    """The results of `function` on matching pieces of the arrays, cut along their first axis.

    The first array sets the size of the pieces. None is passed on as it is.
    """
    first = arrays[0]
    if first.size <= CHUNK_SIZE:
        return [function(*arrays)]
    return [
        function(*[None if array is None else array[rows] for array in arrays])
        for rows in row_chunks(len(first), first.size // len(first))
    ]


def map_rows(function: Callable[..., Any], *arrays: Any) -> Any:
    """`function(*arrays)`, a piece at a time, where each row of the result needs only its own."""
    first = arrays[0]
    if first.size <= CHUNK_SIZE:
        return function(*arrays)
    result = None
    for rows in row_chunks(len(first), first.size // len(first)):
        piece = function(*[array[rows] for array in arrays])
        if result is None:
            result = np.empty((len(first), *piece.shape[1:]), piece.dtype)
        result[rows] = piece
    return result
