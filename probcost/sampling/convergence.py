"""How far many chains can be trusted. Draws have shape (chains, draws, columns).

Standard errors come from the scatter between long parts of the chains (batch means). That needs no
model of their autocorrelation, and a chain that is stuck shows as a large error.
"""

import numpy as np

from .._data.checks import Array
from .._util.chunks import row_chunks
from .pareto import pareto_k

_BATCHES = 128  # parts of chains in all; with fewer, the largest of many errors is mostly chance
_MOST_PARTS = 4  # of one chain; shorter parts would not be nearly independent


def moment_errors(draws: Array) -> tuple[Array, Array]:
    """The standard errors of each column's mean and of its sd, in sds. NaN for a constant."""
    means, variances = _moments(draws, parts=int(np.clip(_BATCHES // len(draws), 1, _MOST_PARTS)))
    squares = variances + np.square(means - means.mean(axis=0))
    total, root = squares.mean(axis=0), np.sqrt(len(means) - 1)
    return means.std(axis=0) / np.sqrt(total) / root, squares.std(axis=0) / (2 * total) / root


def split_r_hat(draws: Array) -> Array:
    """Each column's potential scale reduction over half chains (Gelman et al. 2013)."""
    half = draws.shape[1] // 2
    means, variances = _moments(draws, parts=2)
    return np.sqrt((half - 1) / half * (1 + means.var(axis=0, ddof=1) / variances.mean(axis=0)))


def has_variance(values: Array) -> bool:
    """Whether the tails of these draws of one quantity are light enough for it to have an sd."""
    return pareto_k(np.log(np.abs(values - np.median(values)).ravel())) < 0.5


def _moments(draws: Array, parts: int) -> Array:
    """The means and the variances of equal parts of each chain, a few columns at a time."""
    count, length, width = draws.shape
    blocks = (
        draws[:, length % parts :, columns].reshape(count * parts, length // parts, -1)
        for columns in row_chunks(width, count * length, 2**20)
    )
    return np.concatenate([[x.mean(axis=1), x.var(axis=1)] for x in blocks], axis=-1)
