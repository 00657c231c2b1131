"""Importance sampling: it corrects the approximation, gives the evidence, and judges both."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import logsumexp, softmax

from .._data.checks import Array
from .._util.chunks import row_chunks
from ..sampling.estimate import Estimate
from ..sampling.pareto import k_limit, smooth_log_weights
from .proposal import Mixture

_SAFE_K = 0.5  # below it, the weights have a variance
_FEWEST_USEFUL = 100  # effective draws; with fewer, q's own are the better answer
_HOPELESS = 10
_NAN_SHARE = 1e-3


@dataclass(frozen=True)
class Pool:
    """Draws from a proposal, and their log p - log proposal."""

    proposal: Mixture
    points: Array
    log_weights: Array

    @classmethod
    def draw(
        cls, logp: Callable[[Array], Array], proposal: Mixture, n: int, rng: np.random.Generator
    ) -> Self:
        points = proposal.sample(n, rng)
        chunks = [points[rows] for rows in row_chunks(n, points.shape[1], 2**18)]
        return cls(proposal, points, np.concatenate([logp(x) - proposal.logpdf(x) for x in chunks]))

    @cached_property
    def _smoothed(self) -> tuple[Array, float]:
        # A NaN has no weight to give; `problem` reports them if they are more than stray ones.
        return smooth_log_weights(np.where(self.log_weights < np.inf, self.log_weights, -np.inf))

    @property
    def pareto_k(self) -> float:
        return self._smoothed[1]

    @cached_property
    def weights(self) -> Array:
        """Pareto-smoothed, and summing to 1; all zero if no draw has any density."""
        logs = self._smoothed[0]
        return softmax(logs) if np.isfinite(logs).any() else np.zeros(len(logs))

    @property
    def ess(self) -> float:
        return float(1 / (self.weights @ self.weights)) if self.weights.any() else 0.0

    @property
    def usable(self) -> bool:
        return self.ess >= _FEWEST_USEFUL

    @cached_property
    def moment_error(self) -> float:
        """The largest standard error of any mean or sd, in posterior sds."""
        if not self.usable:
            return np.inf
        w, worst = self.weights, 0.0
        for columns in row_chunks(self.points.shape[1], len(w), 2**18):
            squares = np.square(self.points[:, columns] - w @ self.points[:, columns])
            squares /= w @ squares
            worst = np.max([worst, *(w**2 @ squares), *(w**2 @ np.square(squares - 1) / 4)])
        return float(np.sqrt(worst))

    def problem(self, allowed_error: float) -> str:
        """Why the weighted draws cannot be trusted; empty if they can."""
        n, undefined = len(self.points), np.count_nonzero(~(self.log_weights < np.inf))
        if undefined > _NAN_SHARE * n:
            return f"The log density is NaN or +inf at {undefined} of {n} importance draws."
        facts = f"Pareto k = {self.pareto_k:.2f}, and {n} draws are worth {self.ess:.0f}"
        if self.pareto_k >= k_limit(n) or not self.usable:
            return (
                f"The approximation is a poor fit, and importance sampling cannot mend it "
                f"({facts}). Means and spreads may be wrong, and spreads are usually too small."
            )
        if not self.moment_error <= allowed_error:
            return (
                f"The approximation may be a poor fit: importance sampling leaves some mean or sd "
                f"with a standard error of {self.moment_error:.3f} sd ({facts})."
            )
        return ""

    def log_evidence(self, problem: str) -> Estimate:
        n = len(self.points)
        value = logsumexp(self._smoothed[0]) - np.log(n)
        variance = np.square(self.weights - 1 / n).sum() if self.weights.any() else np.inf
        stderr = np.hypot(np.sqrt(variance), 1e-14 * (1 + abs(value)))
        nonfinite = int(np.count_nonzero(~np.isfinite(self.log_weights)))
        return Estimate(
            value, stderr, n, n_nonfinite=nonfinite, reliable=not problem, reason=problem
        )


def improve(
    pool: Pool,
    logp: Callable[[Array], Array],
    sizes: Sequence[int],
    wanted_error: float,
    adapt: bool,
    rng: np.random.Generator,
) -> Pool:
    """Draw new pools, of the given sizes in turn, until one is clearly good or hope is gone.

    Draws from a Gaussian cannot show that the posterior has heavier tails, so they are trusted only
    if their weights are nearly equal.
    """
    for turn, n in enumerate(sizes):
        probed = pool.proposal.heavy_share or pool.ess > 0.95 * len(pool.points)
        if probed and pool.pareto_k < _SAFE_K and pool.moment_error <= wanted_error:
            break
        if not pool.ess or (pool.ess < _HOPELESS and (turn > 1 or not adapt)):
            break
        proposal = Mixture(pool.proposal.components, pool.proposal.shares)
        if adapt:
            proposal = proposal.refitted(pool.points, _flattened(pool), rng)
        pool = Pool.draw(logp, proposal, n, rng)
    return pool


def _flattened(pool: Pool) -> Array:
    """Weights with the largest cut down, so that a few draws cannot collapse a component."""
    positive = np.sort(pool.weights[pool.weights > 0])
    cut = min(int(np.sqrt(len(pool.points))) // 4 + pool.points.shape[1], len(positive))
    return np.minimum(pool.weights, positive[-cut])
