"""The cross entropy of samples under a model."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.checks import Array, as_finite, at_index, first_index
from .._data.probabilities import as_table, check_logits, log_softmax_rows
from ..gaussian import Gaussian
from ..integration.distributions import as_distribution
from ..integration.scipy_families import is_discrete, is_univariate
from ..integration.spaces import outside
from .operands import as_domain, check_domain_applies, is_function, is_table, log_of_function
from .table_arguments import check_entries, check_masses


def empirical_cross_entropy(
    samples: ArrayLike, q: Any, *, logits: bool = False, normalize: bool = False, domain: Any = None
) -> float:
    """The mean of ``-log q(sample)``, in nats. The maximum-likelihood model minimises it.

    Parameters
    ----------
    samples : array_like of shape (n,) or (n, d)
    q : Gaussian, SciPy distribution, callable or array_like
        The model. A callable gives densities, and is trusted to integrate to 1. A table of shape
        (k,) gives the probabilities of the samples 0 to k - 1.

        A conditional model has one distribution for each of n scalar samples: a SciPy
        distribution with parameters of length n, a `Gaussian` in n dimensions, or an (n, k) table.
    logits : bool
        If True, a table holds logits, and a callable gives log densities.
    normalize : bool
        If True, a table is divided by its row totals, which otherwise must be 1.
    domain : array_like of shape (2,) or (d, 2), optional
        The (lower, upper) ends outside which a callable is zero.

    Examples
    --------
    >>> from probcost import divergences
    >>> from scipy import stats
    >>> round(divergences.empirical_cross_entropy([0, 1, 1], [0.25, 0.75]), 6)
    0.653886
    >>> round(divergences.empirical_cross_entropy([1.0, 5.0], stats.norm(loc=[1, 5])), 6)
    0.918939
    """
    x = as_samples(samples, "samples")
    with np.errstate(all="ignore"):
        logs = _log_likelihoods(x, q, logits, normalize, domain)
        total = float(logs.sum())
    if np.isnan(total) and np.isnan(logs).any():
        raise ValueError(
            f"q gives NaN for the sample{at_index(first_index(np.isnan(logs)))}. Its parameters "
            "may be outside their range."
        )
    return np.inf if np.isnan(total) else 0.0 - total / len(x)  # One impossible sample decides.


def as_samples(samples: ArrayLike, name: str) -> Array:
    """Samples along the first axis."""
    x = as_finite(samples, name)
    if not x.ndim or not x.size:
        raise ValueError(f"{name} must have shape (n,) or (n, d), not {x.shape}.")
    return x


def _log_likelihoods(samples: Array, q: Any, logits: bool, normalize: bool, domain: Any) -> Array:
    """Numbers that add up to the log likelihood."""
    check_domain_applies(domain, is_function(q))
    x = samples[:, 0] if samples.shape[1:] == (1,) else samples  # a single column counts as scalars
    if is_table(q):
        return _from_table(x, q, logits, normalize)
    if normalize or (logits and not is_function(q)):
        raise ValueError("normalize is for tables, and logits for tables and callables.")
    if is_function(q):
        logs = log_of_function(q, "q", logits, np.ndim(domain) == 2)(x)
        return logs if domain is None else np.where(_in_domain(x, domain), logs, -np.inf)
    if is_univariate(q):  # the adapter would find a median for every row, which is slow
        parameters = np.shape(q.support()[0])
        points = samples if len(parameters) > 1 else x
        _check_shape(parameters, points)
        log_density = q.logpmf if is_discrete(q) else q.logpdf
        # SciPy makes a dozen passes over its input, which are quicker on pieces in the cache.
        pieces = [points] if parameters else np.array_split(points, len(points) // 2**15 + 1)
        return np.concatenate([log_density(piece) for piece in pieces])
    model = q if isinstance(q, Gaussian) else as_distribution(q, "q")
    if x.ndim == 1 and model.dim == len(x):
        return model.logpdf(x[None])
    if x[0].size != model.dim:
        raise ValueError(f"q has {model.dim} dimensions, but the samples have shape {x.shape}.")
    return model.logpdf(x.reshape(len(x), -1))


def _in_domain(x: Array, domain: Any) -> Any:
    points, box = x.reshape(len(x), -1), as_domain(domain)
    if points.shape[1] != len(box):
        raise ValueError(f"domain has {len(box)} dimensions, but the samples have shape {x.shape}.")
    return ~outside(points, box[:, 0], box[:, 1])


def _check_shape(parameters: tuple[int, ...], x: Array) -> None:
    trailing = x.shape[x.ndim - len(parameters) :]
    if len(parameters) > x.ndim or any(
        size not in (1, wanted) for size, wanted in zip(parameters, trailing, strict=True)
    ):
        raise ValueError(f"q has parameters of shape {parameters}, but the samples {x.shape}.")


def _from_table(x: Array, q: Any, logits: bool, normalize: bool) -> Array:
    table = as_table(q, "q")
    if x.ndim > 1 or table.shape[:-1] not in {(), x.shape}:
        raise ValueError(
            f"For samples of shape (n,), a table q must have shape (k,) or (n, k). These have "
            f"{x.shape} and {table.shape}."
        )
    if (wrong := (x < 0) | (x >= table.shape[-1]) | (x % 1 != 0)).any():
        index = first_index(wrong)
        raise ValueError(
            f"The sample {x[index]:g}{at_index(index)} is not one of the table's outcomes, the "
            f"whole numbers from 0 to {table.shape[-1] - 1}."
        )
    chosen = (x.astype(np.intp),) if table.ndim == 1 else (np.arange(len(x)), x.astype(np.intp))
    if logits:
        check_logits("q", table, -1)
        return log_softmax_rows(np.atleast_2d(table)).reshape(table.shape)[chosen]
    check_entries("q", table)
    masses = np.asarray(table.sum(axis=-1, dtype=float))
    check_masses("q", table, masses, normalize)
    return np.log(table[chosen] / masses)
