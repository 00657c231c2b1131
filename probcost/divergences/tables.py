"""Divergences between tables of probabilities.

One pass in cache-sized blocks checks the tables and adds up the textbook formula. Only where that
would lose digits, or meets an infinity, does a second pass add up the exact terms.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._data.checks import Array, Numbers
from .._data.probabilities import Axis
from .._numerics.constants import SMALLEST
from .._util.chunks import row_chunks
from .._util.memory import warm_allocator
from .._util.threads import blas_threads
from . import formulas
from .formulas import Formula, FromProbabilities
from .table_arguments import as_rows, check_masses

_BLOCK = 32768  # entries; a few such arrays stay in the cache
_ONES = np.ones(_BLOCK)
_ABOVE_MINUS_ONE = np.nextafter(-1.0, 0)
_SUMMING_ERROR = 2e-14  # A sum this near 1 is off by rounding alone, and is not divided out.
_LONG = 8192  # entries; longer sums round more, and would wake OpenBLAS's threads


def total(block: Array) -> Any:
    """The sum along the last axis. BLAS is several times faster than `sum` on short rows."""
    return block.dot(_ONES[: block.shape[-1]])


def _dot(a: Array, b: Array) -> Any:
    return a.dot(b) if a.ndim == 1 else total(a * b)


def _mass(block: Array) -> Any:
    """The sum along the last axis, or NaN if any entry is negative or NaN."""
    mass = total(block)
    return mass if block.item(block.argmin()) >= 0 else mass * math.nan


def _log_ratio_sum(p: Array, q: Array) -> Any:
    """The sum of p log(p / q). Raising the ratio to a tiny number settles 0 log 0 and 0 / 0."""
    ratio = p / q
    return _dot(p, np.log(np.fmax(ratio, SMALLEST, ratio), ratio))


def _kl(p: Array, q: Array) -> Any:
    """The sum of p log(p / q) - p + q, whose rounding error shrinks with the gap."""
    gap = p - q
    excess = gap / q
    return _dot(p, np.log1p(np.fmax(excess, _ABOVE_MINUS_ONE, excess), excess)) - total(gap)


def _entropy(p: Array) -> Any:
    logs = np.fmax(p, SMALLEST)
    return 0.0 - _dot(p, np.log(logs, logs))


def _l1(p: Array, q: Array) -> Any:
    gap = p - q
    return total(np.abs(gap, gap))


def _squared_l2(p: Array, q: Array) -> Any:
    gap = p - q
    return _dot(gap, gap)


def _hellinger(p: Array, q: Array) -> Any:
    gap = np.sqrt(p)
    gap -= np.sqrt(q)
    return _dot(gap, gap)


def _jeffreys(p: Array, q: Array) -> Any:
    ratio = p / q
    return _dot(p - q, np.log(ratio, ratio))


def _jensen_shannon(p: Array, q: Array) -> Any:
    middle = p + q
    middle *= 0.5
    return 0.5 * (_log_ratio_sum(p, middle) + _log_ratio_sum(q, middle))


# Each textbook sum along the last axis, and the least finite value at which it has ten good digits.
SHORTCUTS: dict[Formula, tuple[Callable[..., Any], float]] = {
    formulas.ENTROPY: (_entropy, 0.0),
    formulas.CROSS_ENTROPY: (lambda p, q: 0.0 - _dot(p, np.log(q)), 0.0),
    formulas.KL: (_kl, 1e-10),
    formulas.L1: (_l1, 0.0),
    formulas.SQUARED_L2: (_squared_l2, 0.0),
    formulas.HELLINGER: (_hellinger, 1e-9),
    formulas.JEFFREYS: (_jeffreys, 1e-9),
    formulas.JENSEN_SHANNON: (_jensen_shannon, 1e-5),
}


@np.errstate(all="ignore")
def table_divergence(formula: Formula, tables: list[Numbers], axis: Axis, normalize: bool) -> Any:
    """The divergence of tables of one shape, over `axis`."""
    rows, shape = as_rows(tables, axis)
    shortcut, floor = SHORTCUTS[formula]
    # Tables that will have to be rescaled anyway skip the shortcut on the first pass.
    tried = [shortcut] if not normalize and all(t.dtype == np.float64 for t in tables) else []
    sums = add_up(lambda *blocks: [*map(_mass, blocks), *(f(*blocks) for f in tried)], rows)
    masses, values = sums[: len(rows)], sums[-1]
    divisors = None
    slack = max(rows[0].shape[1] / _LONG, 1) ** 0.5
    if not (tried and np.abs(masses - 1).max(initial=0) <= slack * _SUMMING_ERROR):
        for name, table, mass in zip("pq", tables, masses, strict=False):
            check_masses(name, table, mass.reshape(shape), normalize)
        divisors = masses
        values = add_up(lambda *blocks: [shortcut(*blocks)], rows, divisors)[0]
    inexact = ~((slack * floor <= values) & (values < np.inf))
    if inexact.any():
        which = slice(None) if inexact.all() else inexact
        values[which] = add_up(
            lambda *blocks: [total(formula.terms(FromProbabilities(*blocks)))],
            [table[which] for table in rows],
            None if divisors is None else divisors[:, which],
        )[0]
    return values.reshape(shape) if shape else float(values[0])


def add_up(
    function: Callable[..., Any], rows: list[Numbers], divisors: Array | None = None
) -> Array:
    """The (k, n_rows) totals of `function`, which gives k row sums of matching float64 blocks."""
    warm_allocator()
    n_rows, n_columns = rows[0].shape
    by_column = n_rows > 1 and abs(rows[0].strides[0]) < abs(rows[0].strides[1])
    results = []
    with blas_threads(1 if rows[0].size > _LONG else None):
        for band in row_chunks(n_rows, min(n_columns, 16) if by_column else n_columns, _BLOCK):
            height = len(range(n_rows)[band])
            index = band if height > 1 else band.start  # vectors take a faster route than rows
            bands, sums = [table[index] for table in rows], []
            for columns in row_chunks(n_columns, height, _BLOCK):
                blocks = [part[..., columns].astype(np.float64, copy=False) for part in bands]
                if divisors is not None:
                    blocks = [b / d[index, None] for b, d in zip(blocks, divisors, strict=True)]
                sums.append(function(*blocks))
            results.append(np.add.reduce(sums).reshape(-1, height))
    return np.concatenate(results, axis=1)
