"""Divergences between tables of logits, which never pass through rounded probabilities."""

from typing import Any

import numpy as np

from .._data.checks import Array, Numbers
from .._data.probabilities import Axis, check_logits, log_softmax_rows
from .._util.chunks import row_chunks
from .formulas import KL, Formula, FromLogs
from .table_arguments import as_rows
from .tables import SHORTCUTS, add_up, total

_CLOSE = 1e-3  # in nats: log ratios below this lose digits if the logs are simply subtracted


@np.errstate(all="ignore")
def logit_divergence(formula: Formula, tables: list[Numbers], axis: Axis) -> Any:
    """The divergence of the softmaxes of tables of one shape, over `axis`."""
    for name, table in zip("pq", tables, strict=False):
        check_logits(name, table, axis)
    rows, shape = as_rows(tables, axis)
    values = np.concatenate(
        [
            _of_rows(formula, [np.asarray(table[band], dtype=float) for table in rows])
            for band in row_chunks(*rows[0].shape)
        ]
    )
    return values.reshape(shape) if shape else float(values[0])


def _of_rows(formula: Formula, logits: list[Array]) -> Array:
    logs = [log_softmax_rows(rows) for rows in logits]
    if len(logs) == 1:
        return add_up(lambda log_p: [total(formula.terms(FromLogs(log_p)))], logs)[0]
    if formula is KL:  # the commonest use, so it tries the textbook sum first
        values = add_up(lambda log_p, log_q: [total(np.exp(log_p) * (log_p - log_q))], logs)[0]
        _, floor = SHORTCUTS[KL]
        if floor <= values.min() and values.max() < np.inf:
            return values

    def sums(log_p: Array, log_q: Array, log_ratio: Array) -> list[Array]:
        at = FromLogs(log_p, log_q)
        at.log_ratio = log_ratio
        return [total(formula.terms(at))]

    return add_up(sums, [*logs, _log_ratio(logits, logs)])[0]


def _log_ratio(logits: list[Array], logs: list[Array]) -> Array:
    """log p - log q. For close rows it comes from the logits, before rounding swamps it."""
    ratio = FromLogs(logs[0], logs[1]).log_ratio
    close = np.abs(ratio).max(axis=1) < _CLOSE
    if close.any():
        log_q = logs[1][close]
        shift = logits[0][close] - logits[1][close]
        shift -= np.take_along_axis(shift, log_q.argmax(axis=1)[:, None], axis=1)
        shift[np.isneginf(log_q)] = 0.0
        shift -= np.log1p(np.vecdot(np.exp(log_q), np.expm1(shift)))[:, None]
        ratio[close] = shift
    return ratio
