"""Sobol indices of a fit, with the doubt that its posterior leaves (Marrel et al. 2009).

Each posterior draw is a function, and has indices of its own. They come from two matrices of rows
that exchange one column at a time: the main effects by the estimator of Saltelli et al. (2010), and
the total effects by that of Jansen (1999).
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from scipy import special

from ..._data.checks import Array
from ...sampling.points import sobol_points
from ..inference.fit import Fit
from .functions import FEWEST_WAVES, Functions
from .noise_free import noise_free_rival
from .paths import WAVES
from .rows import Rows

Quantile: TypeAlias = Callable[[Array], Array]  # a column's values at some probabilities

_DRAWS = 128
_POINTS = 512  # rows in each matrix of one replicate
_FEWEST_REPLICATES, _MOST_REPLICATES = 4, 16
_PRECISION = 0.004  # the Monte Carlo error of an index that is good enough


@dataclass(frozen=True, repr=False)
class Sensitivity:
    """Each column's share of the variance of the function, were the columns independent.

    Arrays have shape (columns,), or (columns, outputs).

    Attributes
    ----------
    names : list
        Of the columns.
    main : ndarray
        The share that a column explains alone, Var E[f | x_c] / Var f.
    total : ndarray
        The share that it takes part in, with its interactions: E Var[f | the others] / Var f.
    main_std, total_std : ndarray
        Their posterior standard deviations, with the small error of integration.
    """

    names: list[Hashable]
    main: Array
    total: Array
    main_std: Array
    total_std: Array

    def __repr__(self) -> str:
        width = max(len(str(name)) for name in self.names)
        by_output = np.array([self.main, self.main_std, self.total, self.total_std]).T
        tables = (
            [f"{'':{width}}  {'main':13}  total"]
            + [
                "{!s:{}}  {:.3f} ± {:.3f}  {:.3f} ± {:.3f}".format(name, width, *row)
                for name, row in zip(self.names, table, strict=True)
            ]
            for table in by_output.reshape(-1, len(self.names), 4)
        )
        return "\n\n".join(map("\n".join, tables))


def empirical(values: Array) -> Quantile:
    """The quantiles of a column's own values, among which a missing one counts too."""
    return partial(_among, np.sort(values))


def _among(ordered: Array, levels: Array) -> Array:
    return ordered[(levels * len(ordered)).astype(np.intp)]


def sobol_indices(
    fit: Fit, quantiles: Sequence[Quantile], rng: np.random.Generator, roughly: bool = False
) -> Array:
    """The main and total indices and their sds, of shape (4, columns).

    `roughly` gives them to about 0.01, in a small part of the time.
    """
    functions, replicates = Functions(fit, _DRAWS, rng, FEWEST_WAVES if roughly else WAVES), []
    for count in range(1, (2 if roughly else _MOST_REPLICATES) + 1):
        replicates.append(_variances(lambda X: _response(fit, functions(X)), quantiles, rng))
        parts, wholes = map(np.array, zip(*replicates, strict=True))
        whole = np.where(wholes.any(axis=0), wholes.mean(axis=0), 1.0)
        indices = parts.mean(axis=0) / whole  # (2, columns, draws)
        misses = ((parts - indices * wholes[:, None, None]) / whole).mean(axis=-1)
        error = misses.std(axis=0) / max(count - 1, 1) ** 0.5
        if count >= _FEWEST_REPLICATES and error.max() < _PRECISION:
            break
    main, total = indices.mean(axis=-1).clip(0, 1)
    return np.array([np.minimum(main, total), total, *np.hypot(indices.std(axis=-1), error)])


def doubted_indices(fit: Fit, quantiles: Sequence[Quantile], rng: np.random.Generator) -> Array:
    """The same, with sds that take in how far a noise-free reading of few rows would move them."""
    found = sobol_indices(fit, quantiles, rng)
    if rival := noise_free_rival(fit):
        found[2:] = np.hypot(found[2:], sobol_indices(rival, quantiles, rng)[:2] - found[:2])
    return found


def explained_shares(fit: Fit) -> Array:
    """For each column, the share of the variance of y that it is known to take part in.

    It is the total effect of the posterior mean, on the latent scale. Sobol indices share out the
    function's variance, and so would find columns that matter even in pure noise.
    """

    def means(X: Array) -> Array:
        rows = Rows.of(fit, X).X
        return np.array([each.predict(rows, False)[0] for each in fit.optimum.processes])[..., None]

    quantiles = [*map(empirical, fit.inputs.X.T)]
    (_, total), whole = _variances(means, quantiles, np.random.default_rng(0))
    functions = len(fit.optimum.processes)
    return total[:, 0] / (max(functions * fit.data.residual.var(), whole[0]) or 1.0)


def _variances(
    function: Callable[[Array], Array], quantiles: Sequence[Quantile], rng: np.random.Generator
) -> tuple[Array, Array]:
    """The main and total variances (2, columns, draws) and the whole (draws,), over all classes."""
    levels = sobol_points(_POINTS, 2 * len(quantiles), rng).T
    columns = [quantile(p) for quantile, p in zip([*quantiles] * 2, levels, strict=True)]
    A, B = np.split(np.column_stack(columns), 2, axis=1)
    swaps = np.eye(len(quantiles), dtype=bool)
    values = function(np.vstack([A, B, *(np.where(swap, B, A) for swap in swaps)]))
    values = values.reshape(len(values), -1, _POINTS, values.shape[-1]).swapaxes(0, 1)
    values = values - values[:2].mean(axis=(0, 2), keepdims=True)
    a, b, changes = values[0], values[1], values[2:] - values[0]
    main, total = (b * changes).mean(axis=2), (changes**2).mean(axis=2) / 2
    return np.array([main, total]).sum(axis=2), (a**2 + b**2).mean(axis=1).sum(axis=0) / 2


def _response(fit: Fit, latent: Array) -> Array:
    """The mean of an observation: the function, a rate, or each class's probability."""
    likelihood: Any = fit.likelihood
    if not likelihood.is_categorical:
        return likelihood.response(latent)
    return special.expit(latent) if len(latent) == 1 else special.softmax(latent, axis=0)
