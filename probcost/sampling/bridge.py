"""The integral of a density, from Markov chains on it: bridge sampling (Meng and Wong 1996).

The standard error is Fruhwirth-Schnatter's (2004), with the scatter between chains in place of
their autocorrelation.
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from .._data.checks import Array
from ..gaussian import Gaussian
from .adaptive import LogDensity
from .component import matched
from .estimate import Estimate
from .hmc import DENSE_LIMIT, Chains

_ALLOWED_ERROR = 0.2  # nats; above it, a few draws make the estimate, and its error is unsure too
_REACH = 1e4  # nats from the chains' median log ratio, within which the estimate is sought


def bridge_log_mass(
    logp: LogDensity, chains: Chains, q: Gaussian, n: int, rng: np.random.Generator
) -> Estimate:
    """The log of the integral of exp(logp), from `n` draws of a Gaussian and as many of the chains.

    The Gaussian is `q`, or one with the moments of the chains' first halves if that fits their
    second halves better.
    """
    count, length, dim = chains.points.shape
    kept = np.unique(np.linspace(length // 2, length - 1, n // count).astype(int))
    x, proposals = chains.points[:, kept].reshape(-1, dim), [q]
    if dim <= DENSE_LIMIT:
        early = chains.points[:, : length // 2].reshape(-1, dim)
        fitted = matched(q, early, np.ones(len(early)))
        proposals.append(Gaussian.from_factor(fitted.mean, fitted.factor))
    proposal = max(proposals, key=lambda gaussian: gaussian.logpdf(x).mean())
    of_chains = chains.log_densities[:, kept] - proposal.logpdf(x).reshape(count, -1)
    x = proposal.sample(len(x), rng)
    of_proposal = logp(x) - proposal.logpdf(x)
    value, stderr = _optimal_bridge(of_chains, np.where(of_proposal < np.inf, of_proposal, -np.inf))
    reason = (
        ""
        if stderr <= _ALLOWED_ERROR
        else (
            "No Gaussian overlaps the posterior enough for bridge sampling to give the evidence. "
            "Compare models by their predictions instead, as az.loo does."
        )
    )
    return Estimate(value, stderr, 2 * len(x), reliable=not reason, reason=reason, dof=count - 1)


def _optimal_bridge(of_chains: Array, of_proposal: Array) -> tuple[float, float]:
    """The estimate and its error, from log p - log q at equally many draws of p and of q."""

    def overlaps(log_mass: float) -> tuple[Array, Array]:
        """The chance that each draw came from the other side; both have the same mean."""
        return expit(log_mass - of_chains).mean(axis=1), expit(of_proposal - log_mass)

    centre = np.median(of_chains)
    if not np.isfinite(centre):
        return np.nan, np.inf
    ends = centre - _REACH, max(centre, of_proposal.max()) + _REACH
    value = brentq(lambda v: overlaps(v)[0].mean() - overlaps(v)[1].mean(), *ends, disp=False)
    with np.errstate(invalid="ignore"):  # 0 / 0, if nothing overlaps
        variance = sum(side.var(ddof=1) / len(side) / side.mean() ** 2 for side in overlaps(value))
    return value, np.sqrt(variance) if np.isfinite(variance) else np.inf
