"""Adaptive importance sampling: draw from a mixture, weigh the draws, refit, and draw again.

The refit is the weighted EM of mixture population Monte Carlo (Cappe et al. 2008). Earlier rounds
are reused as in adaptive multiple importance sampling (Cornuet et al. 2012).
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np

from .._data.checks import Array
from .._util.chunks import row_chunks
from .component import Component, Ellipsoid, matched
from .mixture import Mixture
from .pareto import smooth_log_weights
from .weights import clipped, effective_size, log_sum, normalized, resample

LogDensity: TypeAlias = Callable[[Array], Array]
Match: TypeAlias = Callable[[Component, Array, Array], Ellipsoid]

_FITTED_POINTS = 4096  # EM sees a resample of this size, which bounds its cost
_POINTS_PER_AXIS = 10  # effective points that a component needs in each dimension to be fitted
_EVEN_SHARE = 0.2  # of the draws, divided equally: small components guard the tails


@dataclass(frozen=True, eq=False)
class WeightedSample:
    """Points (n, dim), the log of target over proposal at each, and the latest proposal."""

    proposal: Mixture
    points: Array
    log_weights: Array

    @classmethod
    def draw(cls, logp: LogDensity, proposal: Mixture, n: int, rng: np.random.Generator) -> Self:
        points = proposal.sample(n, rng)
        chunks = [points[rows] for rows in row_chunks(n, points.shape[1], 2**18)]
        return cls(proposal, points, np.concatenate([logp(x) - proposal.logpdf(x) for x in chunks]))

    @cached_property
    def _smoothed(self) -> tuple[Array, float]:
        return smooth_log_weights(np.where(self.log_weights < np.inf, self.log_weights, -np.inf))

    @cached_property
    def weights(self) -> Array:
        """Pareto-smoothed, and summing to 1 unless all are 0. NaN and +inf count as 0."""
        return normalized(self._smoothed[0])

    @property
    def pareto_k(self) -> float:
        return self._smoothed[1]

    @property
    def ess(self) -> float:
        """The effective sample size."""
        return effective_size(self.weights)

    @property
    def log_mass(self) -> float:
        """The estimate of the log of the target's integral."""
        return float(log_sum(self._smoothed[0])) - math.log(len(self.points))


def adaptive_samples(
    logp: LogDensity,
    sample: WeightedSample,
    sizes: Iterable[int],
    rng: np.random.Generator,
    *,
    em_steps: int,
    most_components: int = 0,
    memory: int = 1,
    match: Match = matched,
) -> Iterator[WeightedSample]:
    """Yield `sample`, and then the sample after each further round. The caller says when to stop.

    Parameters
    ----------
    logp : callable
        The unnormalised log density of the target, (n, dim) -> (n,).
    sample : WeightedSample
        The first round. The rounds end early if no point has any weight.
    sizes : iterable of int
        The evaluations of `logp` to spend in each further round.
    rng : numpy.random.Generator
    em_steps : int
        Steps of EM before each round. With 0, the proposal stays as it is.
    most_components : int
        Components are split, as far as the weights can support, until there are this many.
    memory : int
        How many of the latest rounds make up each sample.
    match : callable
        The M step: fits a component to points and their counts.
    """
    rounds = [sample]
    yield sample
    for n in sizes:
        if not sample.ess:
            return
        proposal = sample.proposal
        if em_steps:
            proposal = refitted(sample, em_steps, most_components, match, rng)
        rounds = [*rounds, WeightedSample.draw(logp, proposal, n, rng)][-memory:]
        sample = pooled(rounds)
        yield sample


def pooled(rounds: Sequence[WeightedSample]) -> WeightedSample:
    """The draws of all rounds, weighed against the mixture of all their proposals."""
    if len(rounds) == 1:
        return rounds[0]
    points, sizes = np.vstack([r.points for r in rounds]), [len(r.points) for r in rounds]
    logs = np.array([r.proposal.logpdf(points) for r in rounds])
    own = logs[np.repeat(np.arange(len(rounds)), sizes), np.arange(len(points))]
    joint = log_sum(logs + np.log(sizes)[:, None]) - math.log(len(points))
    log_weights = np.concatenate([r.log_weights for r in rounds]) + own - joint
    return WeightedSample(rounds[-1].proposal, points, log_weights)


def refitted(
    sample: WeightedSample,
    em_steps: int,
    most_components: int,
    match: Match,
    rng: np.random.Generator,
) -> Mixture:
    """The sample's proposal, moved closer to the target."""
    n, dim = sample.points.shape
    weights = clipped(sample.weights, math.isqrt(n) // 4 + dim)
    chosen, repeats = np.unique(resample(weights, _FITTED_POINTS, rng), return_counts=True)
    x, size = np.asfortranarray(sample.points[chosen]), effective_size(repeats.astype(float))
    counts: Array = repeats.astype(float) * (size / _FITTED_POINTS)
    affordable = min(int(size / (_POINTS_PER_AXIS * dim)), most_components)
    mixture = _split(sample.proposal, affordable, x, counts)
    for _ in range(em_steps):
        owned = normalized(mixture.log_joint(x)) * counts
        pairs = zip(mixture.components, owned, strict=False)  # the defensive part stays as it is
        components = [match(component, x, own) for component, own in pairs]
        shares = (1 - _EVEN_SHARE) * owned.sum(axis=1) / size + _EVEN_SHARE / len(owned)
        mixture = replace(mixture, components=components, shares=shares)
    return mixture


def _split(mixture: Mixture, most: int, x: Array, counts: Array) -> Mixture:
    """Split the largest components in three, each along the axis of its greatest kurtosis."""
    components, shares = list(mixture.components), list(mixture.shares)
    splits = (most - len(components)) // 2
    if splits <= 0:
        return mixture
    owned = normalized(mixture.log_joint(x)) * counts
    for i in np.argsort(-mixture.shares[: len(components)])[:splits]:
        parent = components[i]
        z = parent.whiten(x)
        kurtosis = (z.T * (owned[i] * np.square(z).sum(axis=1))) @ z
        axis = np.linalg.eigh(kurtosis).eigenvectors[:, -1]
        shares[i] /= 3
        for mean in parent.unwhiten(np.array([axis, -axis])):
            shares.insert(len(components), shares[i])
            components.append(Ellipsoid(mean, parent.factor))
    return replace(mixture, components=components, shares=np.array(shares))
