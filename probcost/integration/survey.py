"""Every point that adaptation has evaluated, as one importance sample of the integrand.

The points come from many distributions. Each is weighed against the mixture of them all, which is
the balance heuristic of multiple importance sampling (Veach and Guibas 1995).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._data.checks import Array
from ..sampling.weights import log_sum


class Forecast(NamedTuple):
    """The terms that a proposal would give at surveyed points, and the mass that each stands for.

    Both are logs, of shape (k, n). They tell what a sample from that proposal has failed to meet.
    """

    log_terms: Array
    log_masses: Array

    def unseen(self, log_largest: Array) -> Array:
        """The log masses where the terms are over twice a sample's largest, (k,); else -inf."""
        beyond = self.log_terms > log_largest[:, None] + math.log(2)
        return np.where(beyond, self.log_masses, -np.inf)


class Survey:
    """Chart points `y` (n, dim), and `log_sizes` (k, n): logs of |f| times the measure there."""

    def __init__(self, y: Array, log_sizes: Array, logpdf: Callable[[Array], Array]) -> None:
        self.y, self.log_sizes = y, log_sizes
        self._sources = [(math.log(len(y)), logpdf)]
        self._log_intensity = self._log_intensity_at(y)
        self._find_totals()

    def add(self, y: Array, log_sizes: Array, logpdf: Callable[[Array], Array] | None) -> None:
        """Add draws from a density. Without one they show where mass lies, but stand for none."""
        intensity = np.full(len(y), np.inf)
        if logpdf:
            self._sources.append((math.log(len(y)), logpdf))
            more = math.log(len(y)) + logpdf(self.y)
            self._log_intensity = np.logaddexp(self._log_intensity, more)
            intensity = self._log_intensity_at(y)
        self.y = np.hstack([self.y.T, y.T]).T  # columns stay contiguous
        self.log_sizes = np.hstack([self.log_sizes, log_sizes])
        self._log_intensity = np.append(self._log_intensity, intensity)
        self._find_totals()

    def heights(self, log_sizes: Array) -> Array:
        """The log of the target: the mean over outputs of their normalised densities."""
        return log_sum(log_sizes - self._log_totals[:, None]) - math.log(len(log_sizes))

    def masses(self) -> Array:
        """The share of the target's mass that each point stands for."""
        return np.exp(self.heights(self.log_sizes) - self._log_intensity)

    def forecast(self, logpdf: Callable[[Array], Array]) -> Forecast:
        """For the proposal with this log density. Points of no weight are left out."""
        kept = self.masses() > 1e-16
        log_sizes = self.log_sizes[:, kept]
        return Forecast(log_sizes - logpdf(self.y[kept]), log_sizes - self._log_intensity[kept])

    def _log_intensity_at(self, y: Array) -> Array:
        """The log of the expected number of points per unit volume."""
        return log_sum(np.array([log_count + logpdf(y) for log_count, logpdf in self._sources]))

    def _find_totals(self) -> None:
        """Estimate each output's integral. Until points stand for some mass, any unit will do."""
        totals = log_sum((self.log_sizes - self._log_intensity).T)
        highest = np.nan_to_num(self.log_sizes.max(axis=1), neginf=0)
        self._log_totals = np.where(np.isfinite(totals), totals, highest)
