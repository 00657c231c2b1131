"""What costs and divergences share about tables of probabilities and of logits.

The softmaxes run along the last axis, unchecked: a bad logit gives a row of NaN.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .checks import Array, Numbers, as_numbers, at_index, first_index

Axis: TypeAlias = int | tuple[int, ...] | None


def as_table(value: ArrayLike, name: str) -> Numbers:
    table = as_numbers(value, name)
    if not table.ndim:
        raise ValueError(f"{name} must have an entry for each class, not be a single number.")
    return table


def sum_tolerance(table: Numbers) -> float:
    """How far from 1 a sum may be. Even float64 probabilities have often been float32 before."""
    narrow = table.dtype.kind == "f" and table.dtype.itemsize < 8
    return float(np.finfo(table.dtype).eps) ** 0.5 if narrow else 1e-6


def check_logits(name: str, table: Numbers, axis: Axis) -> None:
    """Refuse NaN, +inf, and a distribution in which every outcome is ruled out."""
    if -np.inf < table.min() and table.max() < np.inf:
        return
    if (wrong := ~(table < np.inf)).any():
        index = first_index(wrong)
        what = "NaN" if np.isnan(table[index]) else "+infinity"
        raise ValueError(f"{name} contains {what}{at_index(index)}, which is not a logit.")
    if (empty := np.isneginf(table.max(axis))).any():
        raise ValueError(f"{name} is -infinity for every class{at_index(first_index(empty))}.")


def softmax_rows(table: Numbers) -> Array:
    terms = _working_copy(table).T
    terms -= np.maximum.reduce(terms)
    np.exp(terms, out=terms)
    terms /= np.add.reduce(terms)
    return terms.T


def _working_copy(table: Numbers) -> Array:
    """A float64 copy with its longer side contiguous: NumPy's loops are slow on a short one."""
    return table.astype(np.float64, order="F" if table.shape[-1] ** 2 <= table.size else "C")


def odds_against(logits: Numbers, pivots: NDArray[np.intp]) -> tuple[Array, Array]:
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
