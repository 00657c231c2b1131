"""Maximising the ELBO over the posterior, at fixed hyperparameters.

The best Gaussian q is the posterior given one pseudo-observation, a *site*, for each row. Its
precision and value follow from the likelihood's derivatives under q. So finding q is a fixed-point
iteration, each round of which is one Gaussian solve: a natural-gradient step of length 1.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._checks import Array
from .likelihoods import Expectation
from .likelihoods.base import LOG_2PI
from .solvers.base import Marginals

_MAX_ROUNDS = 200
_MEMORY = 6  # rounds that an extrapolation draws on
_SHORTEST_STEP = 1e-4


class Sites(NamedTuple):
    """Pseudo-observations and their noise variances, of shape (functions, rows)."""

    values: Array
    noise: Array

    def towards(self, other: "Sites", step: float) -> "Sites":
        """A step in the natural parameters, along which the ELBO at first rises."""
        kept, taken = (1 - step) / self.noise, step / other.noise
        return Sites(
            (kept * self.values + taken * other.values) / (kept + taken), 1 / (kept + taken)
        )


class Round(NamedTuple):
    """The q that some sites give."""

    sites: Sites
    elbo: float
    moments: Array  # its means and variances at the rows, stacked
    wanted: Sites  # by the likelihood, under it

    @property
    def promise(self) -> float:
        """Roughly the nats that are still to gain."""
        (mean, variance), old, new = self.moments, self.sites, self.wanted
        pull = (new.values - mean) / new.noise - (old.values - mean) / old.noise
        squeeze = variance * (1 / new.noise - 1 / old.noise)
        return float(np.sum(variance * pull**2 + 0.5 * squeeze**2)) / 2


class Ascent:
    """The ELBO's ascent for one kernel."""

    def __init__(
        self,
        solve: Callable[[Array, Array], Marginals],
        expect: Callable[[Array, Array], Expectation],
        limits: tuple[Array, float],
    ) -> None:
        self._solve, self._expect, self._limits = solve, expect, limits

    def sites_at(self, moments: Array) -> Sites:
        return self._sites(moments[0], self._expect(*moments))

    def visit(self, sites: Sites) -> Round:
        sites = Sites(sites.values, np.maximum(sites.noise, self._limits[0]))
        evidence, errors, variance = map(np.array, zip(*map(self._solve, *sites), strict=True))
        mean = sites.values - errors
        expected = self._expect(mean, variance)
        # The Gaussian evidence is the sites' ELBO; their likelihood gives way to the real one.
        of_sites = (errors**2 + variance) / sites.noise + np.log(sites.noise) + LOG_2PI
        elbo = evidence.sum() + 0.5 * of_sites.sum() + expected.value
        return Round(sites, elbo, np.array([mean, variance]), self._sites(mean, expected))

    def run(self, best: Round, tolerance: float) -> Round:
        """Extrapolate from the last few rounds while that gains, and take short steps if not."""
        history: list[tuple[Array, Array]] = []
        asked, step = best.moments, 1.0
        for _ in range(_MAX_ROUNDS):
            if best.promise < tolerance or step < _SHORTEST_STEP:
                break
            if step == 1:
                asked = _extrapolated(history) if len(history) > 1 else best.moments
                trial = self.visit(self.sites_at(asked) if len(history) > 1 else best.wanted)
                history = [*history[-_MEMORY:], (asked, trial.moments)]
            else:
                trial = self.visit(best.sites.towards(best.wanted, step))
            if trial.elbo > best.elbo - min(tolerance, best.promise / 10):
                best, step = trial, min(2 * step, 1.0)
            else:
                history, step = [], step / 2 if step < 1 or len(history) < 3 else 0.5
        return best

    def _sites(self, mean: Array, expected: Expectation) -> Sites:
        least, most = self._limits
        noise = np.maximum(1 / np.maximum(expected.precision, 1 / most), least)
        return Sites(mean + noise * expected.slope, noise)


def _extrapolated(history: list[tuple[Array, Array]]) -> Array:
    """Anderson's guess at the fixed point, from the moments that went in and that came out."""
    asked, got = np.array(history).swapaxes(0, 1)
    variance = got[-1, 1] + 1e-300
    misses = ((got - asked) / [np.sqrt(variance), 2**0.5 * variance]).reshape(len(got), -1)
    shares = np.linalg.lstsq((misses[-1] - misses[:-1]).T, misses[-1], rcond=1e-8)[0]
    guess = got[-1] - np.tensordot(shares, got[-1] - got[:-1], 1)
    guess[1] = np.maximum(guess[1], variance / 4)
    return guess
