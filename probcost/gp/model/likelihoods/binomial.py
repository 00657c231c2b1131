"""Successes out of a known number of trials, whose probability is the logistic of the function."""

from typing import Any

import numpy as np
from scipy import special

from ...._data.checks import Array, refuse
from .base import Cdf, Expectation, Observable, in_chunks, log_integral
from .classes import logistic_moments

_NODES = np.arange(-8, 8.01, 0.125)  # in sds of f; even spacing copes with a sharp integrand
_WEIGHTS = special.softmax(-0.5 * _NODES**2)


class Binomial(Observable):
    """trials y ~ Binomial(trials, 1 / (1 + exp(-f))).

    As in a generalised linear model, y is the share of successes and its noise is 1 / trials. A new
    row has no noise, and stands for the probability itself.
    """

    name = "binomial"
    takes_noise = False

    def known_noise(self, y_var: Array | None, trials: Array | None) -> Array | None:
        if y_var is not None:
            raise ValueError("With likelihood='binomial' the trials set the variance; omit y_var.")
        if trials is not None:
            refuse((trials < 1) | (trials % 1 > 0), trials, "trials must be whole and at least 1")
        return None if trials is None else 1 / trials

    def read(self, y: Array, noise: Array) -> Array:
        if not noise.all():
            raise ValueError("With likelihood='binomial', give the number of trials of each row.")
        rule = "With likelihood='binomial', y must hold whole numbers from 0 to trials"
        refuse((y < 0) | (y > _trials(noise)) | (y % 1 > 0), y, rule)
        return y / _trials(noise)

    def guess(self, y: Array) -> Array:
        margin = 0.5 * np.minimum(y, 1 - y).min(initial=0.25, where=(y > 0) & (y < 1))
        return special.logit(np.clip(y, margin, 1 - margin))[None]

    def expectation(self, y: Array, mean: Array, variance: Array, noise: Array) -> Expectation:
        trials, (softplus, chance, bend) = _trials(noise), logistic_moments(mean, variance)
        values = _log_choices(y, trials) + trials * (y * mean[0] - softplus)
        return Expectation(values, (trials * (y - chance))[None], (trials * bend)[None])

    def response(self, f: Array) -> Array:
        return special.expit(f)

    def moments(self, mean: Array, variance: Array, noise: Array) -> tuple[Array, Array]:
        chances = special.expit(mean[..., None] + np.sqrt(variance)[..., None] * _NODES)
        chance = chances @ _WEIGHTS
        spread = (chances - chance[..., None]) ** 2 @ _WEIGHTS
        return chance, spread + noise * (chance * (1 - chance) - spread)

    def log_density(self, y: Array, mean: Array, variance: Array, noise: Array) -> Array:
        def mixed(y: Array, mean: Array, std: Array, trials: Array) -> Array:
            def integrand(step: Array) -> Array:
                f = mean + step
                return trials * (y * f - np.logaddexp(0, f)) - 0.5 * (step / std) ** 2

            pulled = special.logit((y * trials + 0.5) / (trials + 1)) - mean
            low, high = np.minimum(pulled, 0) - 8 * std, np.maximum(pulled, 0) + 8 * std
            constant = _log_choices(y, trials) - np.log(std * np.sqrt(2 * np.pi))
            return log_integral(integrand, low, high) + constant[:, 0]

        return in_chunks(mixed, y, mean, np.sqrt(np.maximum(variance, 1e-16)), _trials(noise))

    def mass(self, y: Array, mean: Array, variance: Array, noise: Array) -> Array:
        return np.exp(self.log_density(y, mean, variance, noise))

    def cdf(self, y: Array, mean: Array, variance: Array, noise: Array) -> Array:
        def mixed(y: Array, mean: Array, std: Array, trials: Array) -> Array:
            """Summed over f or, if that is the wider, over where the count crosses."""
            a = np.clip(np.floor(y * trials + 1e-9) + 1, 1, trials)
            b = trials - a + 1
            over_f = special.betaincc(a, b, special.expit(mean + std * _NODES))
            width = np.sqrt(1 / a + 1 / b)
            f = np.log(a / b) + 2 * width * _NODES
            weights = special.softmax(a * f - (a + b) * np.logaddexp(0, f), axis=1)
            over_chance = (weights * special.ndtr((f - mean) / std)).sum(axis=1)
            inside = np.where((std < width)[:, 0], over_f @ _WEIGHTS, over_chance)
            return np.where(y[:, 0] < 0, 0.0, np.where(y[:, 0] >= 1, 1.0, inside))

        std = np.sqrt(np.maximum(variance, 1e-30))
        if not noise.any():
            return special.ndtr((special.logit(np.clip(y, 0, 1)) - mean) / std)
        return in_chunks(mixed, y, mean, std, _trials(noise))

    def quantile(self, p: float, cdf: Cdf, mean: Array, variance: Array, noise: Array) -> Array:
        return self._crossing(p, cdf, special.expit(mean + special.ndtri(p) * np.sqrt(variance)))

    def draw(self, f: Array, noise: Array, rng: np.random.Generator) -> Array:
        return special.expit(f)

    def in_pymc(self, pm: Any, f: Any, noise: Any, y: Array) -> Any:
        trials = _trials(noise)
        return pm.Binomial("y", trials, logit_p=f, observed=np.rint(y * trials))


def _trials(noise: Array) -> Array:
    return np.rint(1 / noise)


def _log_choices(y: Array, trials: Array) -> Array:
    return -np.log1p(trials) - special.betaln(y * trials + 1, (1 - y) * trials + 1)
