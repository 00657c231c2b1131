"""Maximising the ELBO over the posterior, at fixed hyperparameters.

The best Gaussian q is the posterior given one pseudo-observation, a *site*, for each row. Its
precision and value follow from the likelihood's derivatives under q. So finding q is a fixed-point
iteration, each round of which is one Gaussian solve: a natural-gradient step of length 1. That is
conjugate-computation variational inference (Khan and Lin 2017), here with Anderson acceleration
(Walker and Ni 2011).
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ..._data.checks import Array
from ..._numerics.constants import LOG_2PI
from ..model.likelihoods import Expectation
from ..solvers.base import Marginals

_MAX_ROUNDS = 200
_MEMORY = 7  # rounds that an extrapolation draws on
_SHORTEST_STEP = 1e-4
# Acceleration does not rise at every round. It starts again only when the ELBO falls by this many
# times the predicted increase; starting again at every fall would waste what it had learnt.
_SLACK = 3
_ROUNDING = 1e-13  # of the ELBO's largest terms


class Sites(NamedTuple):
    """Pseudo-observations and their noise variances, of shape (functions, rows)."""

    values: Array
    noise: Array

    def about(self, mean: Array) -> Array:
        """The natural parameters: the slope at `mean`, and the precision."""
        return np.array([(self.values - mean) / self.noise, 1 / self.noise])

    @classmethod
    def of(cls, mean: Array, slope: Array, precision: Array) -> "Sites":
        return cls(mean + slope / precision, 1 / precision)


class Round(NamedTuple):
    """The q that some sites give."""

    sites: Sites
    elbo: float
    mean: Array  # at the rows
    variance: Array
    wanted: Sites  # by the likelihood, under this q
    predicted_increase: float  # about the most nats that the next round can gain


@dataclass(frozen=True)
class Ascent:
    """The ELBO's ascent for one kernel."""

    solve: Callable[[Array, Array], Marginals]  # of one function's sites
    expect: Callable[[Array, Array], Expectation]  # of means and variances
    least_noise: Array
    most_noise: float

    def visit(self, sites: Sites) -> Round:
        sites = Sites(sites.values, np.maximum(sites.noise, self.least_noise))
        evidence, errors, variance = map(np.array, zip(*map(self.solve, *sites), strict=True))
        mean = sites.values - errors
        expected = self.expect(mean, variance)
        # The Gaussian evidence is the sites' ELBO; their likelihood gives way to the real one.
        of_sites = (errors**2 + variance) / sites.noise + np.log(sites.noise) + LOG_2PI
        elbo = evidence.sum() + 0.5 * of_sites.sum() + expected.values.sum()
        noise = 1 / (expected.precision + 1 / self.most_noise)
        # The softmax is blind to what its functions share, which the prior undoes only slowly.
        shared = mean.mean(axis=0) if len(mean) > 1 else 0.0
        wanted = Sites(mean - shared + noise * expected.slope, np.maximum(noise, self.least_noise))
        # Weak rows that miss alike move the function together, by up to what each would alone.
        alone = np.minimum(sites.noise, wanted.noise)
        miss = wanted.about(mean) - sites.about(mean)
        increase = np.sum(alone * (miss[0] ** 2 + 0.5 * variance * miss[1] ** 2)) / 2
        return Round(sites, elbo, mean, variance, wanted, float(increase))

    def run(self, best: Round, tolerance: float) -> Round:
        """Extrapolate from the last few rounds while that goes well; if not, take short steps."""
        recent, step = deque([best], _MEMORY), 1.0
        for _ in range(_MAX_ROUNDS):
            if best.predicted_increase < tolerance or step < _SHORTEST_STEP:
                break
            trial = self.visit(_extrapolated(recent, best) if step == 1 else _shortened(best, step))
            rounding = _ROUNDING * (abs(best.elbo) + best.mean.size)
            if trial.elbo > best.elbo - rounding * (
                trial.predicted_increase < best.predicted_increase
            ):
                best, step = trial, 1.0
            elif step < 1 or not trial.elbo > best.elbo - _SLACK * best.predicted_increase:
                recent, step = deque([best], _MEMORY), step / 2
                continue
            recent.append(trial)
        return best


def _scaled(natural: Array, variance: Array) -> Array:
    """Changes in natural parameters, such that their squares are about twice q's divergence."""
    return natural * [np.sqrt(variance), 0.5**0.5 * variance]


def _shortened(best: Round, step: float) -> Sites:
    """Part of a natural-gradient step, along which the ELBO at first rises."""
    old, new = best.sites.about(best.mean), best.wanted.about(best.mean)
    return Sites.of(best.mean, *(old + step * (new - old)))


def _extrapolated(recent: deque[Round], best: Round) -> Sites:
    """Anderson's guess at the fixed point: the blend of rounds whose misses cancel best."""
    if len(recent) == 1:
        return recent[0].wanted
    both = np.array([(round.sites, round.wanted) for round in recent]).transpose(2, 1, 0, 3, 4)
    given, wanted = Sites(*both).about(best.mean).transpose(1, 2, 0, 3, 4)
    misses = _scaled(wanted - given, best.variance).reshape(len(recent), -1)
    changes = misses[-1] - misses[:-1]
    normal = changes @ changes.T
    normal.flat[:: len(normal) + 1] *= 1 + 1e-10
    *_, shares, failed = lapack.dposv(normal, changes @ misses[-1])
    if failed:
        return recent[-1].wanted
    slope, precision = wanted[-1] - np.einsum("i,i...", shares, wanted[-1] - wanted[:-1])
    return Sites.of(best.mean, slope, np.maximum(precision, wanted[-1, 1] / 3))
