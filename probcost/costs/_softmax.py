"""Softmax along the last axis, unchecked: a bad logit gives a row of NaN."""

import numpy as np

from .._checks import Array
from ._labels import Columns
from ._rows import Numbers


def softmax_rows(table: Numbers) -> Array:
    terms = _working_copy(table).T
    terms -= np.maximum.reduce(terms)
    np.exp(terms, out=terms)
    terms /= np.add.reduce(terms)
    return terms.T


def _working_copy(table: Numbers) -> Array:
    """A float64 copy with its longer side contiguous: NumPy's loops are slow on a short one."""
    return table.astype(np.float64, order="F" if table.shape[-1] ** 2 <= table.size else "C")


def odds_against(logits: Numbers, pivots: Columns) -> tuple[Array, Array]:
    """Each class's odds against its row's pivot, with 0 for the pivot itself; and their sums.

    Leaving out the pivot's odds of 1 keeps a small sum accurate.
    """
    odds = _working_copy(logits)
    n, k = odds.shape
    flat = odds.ravel("K")  # One index array is much quicker than two.
    cells = (
        np.arange(0, n * k, k) + pivots if odds.flags.c_contiguous else np.arange(n) + n * pivots
    )
    odds -= flat[cells][:, None]
    np.exp(flat, out=flat)
    flat[cells] -= 1.0  # Unlike assigning 0, this keeps the NaN that an infinite pivot gives.
    return odds, np.add.reduce(odds, axis=1)


def log_softmax_rows(logits: Numbers) -> Array:
    """The log probabilities of logits of shape (n, k), accurate even where they are nearly 0."""
    top = logits.argmax(axis=1)
    shifted = np.subtract(logits, logits[np.arange(len(logits)), top, None], dtype=np.float64)
    shifted -= np.log1p(odds_against(logits, top)[1])[:, None]
    return shifted
