"""The evidence lower bound of any approximation, with its standard error."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._data.checks import Array, Seed, as_count, as_rng
from ..integration.distributions import Distribution, as_distribution
from ..sampling.estimate import Estimate
from ..sampling.pareto import pareto_k
from .dispatch import as_target

_REPLICATES = 32
_ELEMENTS_PER_REPLICATE = 2**20


def elbo(target: Any, q: Any, n: int = 4096, rng: Seed = 0) -> Estimate:
    """The evidence lower bound, E_q[log p(x) - log q(x)] = log evidence - KL(q, posterior).

    Parameters
    ----------
    target : LogDensity, pymc.Model, bambi.Model or callable
        The unnormalised log density; a callable maps (n, dim) to (n,). No gradient is needed. For
        a PyMC model, x is the unconstrained vector in ``model.value_vars`` order.
    q : Gaussian or SciPy distribution
        The approximation. A list of distributions stands for their independent product.
    n : int
        The number of draws, taken as independent sets of scrambled Sobol points.
    rng : int, Generator or None
        The seed.

    Returns
    -------
    Estimate
        -inf if any draw falls outside the target's support, and NaN if the target is NaN at any;
        `n_nonfinite` counts those draws.

    Warns
    -----
    AccuracyWarning
        If some draws are not finite, or a few of them decide the average.

    Examples
    --------
    With q equal to the posterior, the bound is the log evidence, here log sqrt(2 pi):

    >>> import probcost as pc
    >>> def logp(x):
    ...     return -0.5 * x[:, 0] ** 2
    >>> round(pc.elbo(logp, pc.Gaussian(0, 1)).value, 6)
    0.918939
    >>> round(pc.elbo(logp, pc.Gaussian(1, 1)).value, 2)
    0.42
    """
    n = as_count(n, "n", minimum=2)
    distribution = as_distribution(q, "q")
    if distribution.nullity:
        raise ValueError("q has a singular covariance, so it has no density and no finite ELBO.")
    density = as_target(target, distribution.dim)
    density.revise(distribution.sobol(_REPLICATES, np.random.default_rng(0)))
    draws = replicates(density.logp, distribution, n, as_rng(rng))
    return average([log_weights for _, log_weights in draws]).warn_if_unreliable()


def replicates(
    logp: Callable[[Array], Array], q: Distribution, n: int, rng: np.random.Generator
) -> Iterator[tuple[Array, Array]]:
    """`n` draws in independent sets: the points of each, and their log p - log q."""
    count = min(n, max(_REPLICATES, math.ceil(n * q.dim / _ELEMENTS_PER_REPLICATE)))
    sizes = np.diff(np.linspace(0, n, count + 1).round().astype(int))
    # Small sets go to the target together, as each call of it has a fixed cost.
    for group in np.array_split(sizes, min(count, math.ceil(n * q.dim / _ELEMENTS_PER_REPLICATE))):
        x = np.vstack([q.sobol(int(size), rng) for size in group])
        with np.errstate(invalid="ignore"):
            log_weights = logp(x) - q.logpdf(x)
        cuts = np.cumsum(group)[:-1]
        yield from zip(np.split(x, cuts), np.split(log_weights, cuts), strict=True)


def average(sets: list[Array]) -> Estimate:
    """The ELBO from independent sets of log weights."""
    values = np.concatenate(sets)
    n, bad = len(values), values[~np.isfinite(values)]
    if len(bad):
        outside = bool(np.all(bad == -np.inf))
        cause = (
            "fall outside the target's support, so the ELBO is -inf. Transform the parameters so "
            "that every real value is allowed"
            if outside
            else "have a log density of NaN or +inf, so the ELBO is undefined. Look for overflow "
            "or an invalid operation in the target"
        )
        reason = f"{len(bad)} of {n} draws from q {cause}."
        value = -np.inf if outside else np.nan
        return Estimate(value, np.inf, n, n_nonfinite=len(bad), reliable=False, reason=reason)
    centre = np.median(values)
    with np.errstate(over="ignore", divide="ignore"):
        spread = np.std([(s - centre).mean() for s in sets], ddof=1) / np.sqrt(len(sets))
        stderr = np.hypot(spread, 1e-14 * (1 + abs(centre)))  # an exact q leaves only rounding
        k = pareto_k(np.log(np.abs(values - centre)))
    heavy = stderr > 0.1 and k > 0.7
    reason = (
        f"A few draws decide the ELBO (Pareto k = {k:.2f}), so it may be far lower, or -inf. "
        "Use more draws, or a q with lighter tails."
    )
    return Estimate(
        values.mean(), stderr, n, reliable=not heavy, reason=reason * bool(heavy), dof=len(sets) - 1
    )
