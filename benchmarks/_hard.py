"""Families of hard integrals with known values. Each maps a generator to a random member."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

import probcost as pc

UNIT, HALF_LINE, LINE = [(0, 1)], [(0, np.inf)], [(-np.inf, np.inf)]


class Problem(NamedTuple):
    function: Callable
    f: Callable
    domain: Any
    exact: float

    def solve(self, **options):
        return self.function(self.f, self.domain, **options)


def bump(x, centre, width):
    logs = -0.5 * ((x - centre) / width) ** 2 - np.log(width * np.sqrt(2 * np.pi))
    return np.exp(logs.sum(axis=1))


def direction(dim, rng):
    return stats.uniform_direction(dim).rvs(random_state=rng) if dim > 1 else np.ones(1)


def bumps(dim, count, distance, rng, widths=(1, 1)):
    """One bump at the origin, and the rest in random directions."""
    centres = [0, *(distance * rng.uniform(0.7, 1.3) * direction(dim, rng) for _ in range(count))]
    parts = list(zip(centres[:count], rng.uniform(*widths, (count, dim)), strict=True))
    return Problem(pc.integrate, lambda x: sum(bump(x, *p) for p in parts), LINE * dim, count)


def student_bumps(dim, rng):
    shift, one = 20 * direction(dim, rng), stats.multivariate_t(np.zeros(dim), df=5)
    return Problem(pc.integrate, lambda x: one.pdf(x) + one.pdf(x - shift), LINE * dim, 2)


def tilted_bumps(dim, rng):
    covs = stats.wishart(dim + 3, np.eye(dim) / (dim + 3)).rvs(2, rng)
    a, b = map(pc.Gaussian, [np.zeros(dim), 12 * direction(dim, rng)], covs)
    return Problem(pc.integrate, lambda x: a.pdf(x) + 0.1 * b.pdf(x), LINE * dim, 1.1)


def positive_bumps(dim, rng):
    a, b = rng.uniform(7, 25, (2, dim))
    return Problem(pc.integrate, lambda x: bump(x, a, 1) + bump(x, b, 1), HALF_LINE * dim, 2)


def boxed_bumps(dim, count, width, rng):
    centres = rng.uniform(6 * width, 1 - 6 * width, (count, dim))
    return Problem(
        pc.integrate, lambda x: sum(bump(x, c, width) for c in centres), UNIT * dim, count
    )


def two_likelihoods(dim, rng):
    centres = 4 * np.array([direction(dim, rng), direction(dim, rng)])
    exact = bump(centres, 0, np.sqrt(1 + 0.3**2)).sum()
    prior = pc.Gaussian(np.zeros(dim), 1.0)
    return Problem(pc.expectation, lambda x: sum(bump(x, c, 0.3) for c in centres), prior, exact)


def spike(dim, width, rng):
    centre = rng.uniform(0.2, 0.8, dim)

    def f(x):
        return 1 + np.cos(2 * np.pi * x.sum(axis=1)) / 2 + bump(x, centre, width)

    return Problem(pc.integrate, f, UNIT * dim, 2)


def spike_on_a_bump(dim, width, rng):
    centre = rng.uniform(0.3, 0.7, dim)
    return Problem(
        pc.integrate, lambda x: bump(x, 0.5, 0.08) + bump(x, centre, width), UNIT * dim, 2
    )


def penalty(dim, mass, rng, background=1.0):
    """A smooth cost, and a penalty of the given mean beyond a far plane."""
    normal, edge = direction(dim, rng), rng.uniform(4, 6)

    def f(x):
        return background * x[:, 0] ** 2 + mass * (x @ normal > edge) / special.ndtr(-edge)

    return Problem(pc.expectation, f, pc.Gaussian(np.zeros(dim), 1.0), background + mass)


def skewed_penalty(rng):
    dist, tail = stats.gamma(rng.uniform(1, 4)), 10 ** rng.uniform(-10, -5)
    edge = dist.isf(tail)
    return Problem(pc.expectation, lambda x: 1 + (x > edge) / tail, dist, 2)


def any_exceeds(dim, rng):
    edge, dist = rng.uniform(4, 5), pc.Gaussian(np.zeros(dim), 1.0)
    exact = -np.expm1(dim * special.log_ndtr(edge))
    return Problem(pc.expectation, lambda x: x.max(axis=1) > edge, dist, exact)


def banana(rng):
    width = rng.uniform(0.2, 0.6)

    def f(x):
        return bump(x[:, :1], 0, 3) * bump(x[:, 1:], x[:, :1] ** 2 / 2, width)

    return Problem(pc.integrate, f, LINE * 2, 1)


def funnel(dim, rng):
    spread = rng.uniform(1.5, 3)

    def f(x):
        return bump(x[:, :1], 0, spread) * bump(x[:, 1:], 0, np.exp(np.clip(x[:, :1], -99, 99) / 2))

    return Problem(pc.integrate, f, LINE * dim, 1)


def shell(dim, rng):
    radius, sphere = rng.uniform(3, 6), 2 * np.pi ** (dim / 2) / special.gamma(dim / 2)

    def f(x):
        r = np.linalg.norm(x, axis=1, keepdims=True)
        return bump(r, radius, 0.2) / radius ** (dim - 1) / sphere

    return Problem(pc.integrate, f, LINE * dim, stats.norm(1, 0.2 / radius).moment(dim - 1))


def cauchy_product(dim, rng):
    centre, width = rng.normal(0, 3, dim), rng.uniform(0.3, 3, dim)

    def f(x):
        return (width / np.pi / (width**2 + (x - centre) ** 2)).prod(axis=1)

    return Problem(pc.integrate, f, LINE * dim, 1)


def gamma_product(dim, rng):
    a = rng.uniform(0.5, 4, dim)

    def f(x):
        return np.exp(np.log(x) @ (a - 1) - x.sum(axis=1))

    return Problem(pc.integrate, f, HALF_LINE * dim, special.gamma(a).prod())


def singular_faces(dim, rng):
    a = rng.uniform(0.2, 0.7, dim)
    return Problem(pc.integrate, lambda x: (a * x ** (a - 1)).prod(axis=1), UNIT * dim, 1)


def inner_pole(rng):
    c = rng.uniform(0.2, 0.8)
    exact = (c**0.6 + (1 - c) ** 0.6) / 0.6
    return Problem(pc.integrate, lambda x: np.abs(x[:, 0] - c) ** -0.4, UNIT, exact)


def exponential_moment(dim, rng):
    slope, dist = rng.uniform(0.5, 3) * direction(dim, rng), pc.Gaussian(np.zeros(dim), 1.0)
    return Problem(pc.expectation, lambda x: np.exp(x @ slope), dist, np.exp(slope @ slope / 2))


def smooth_mean(dim, rng):
    slope, dist = direction(dim, rng), pc.Gaussian(np.zeros(dim), 1.0)
    return Problem(pc.expectation, lambda x: 2 + np.cos(x @ slope), dist, 2 + np.exp(-0.5))


def squared_norm(dim, rng):
    dist = pc.Gaussian(np.zeros(dim), rng.uniform(0.5, 2, dim))
    return Problem(pc.expectation, lambda x: (x * x).sum(axis=1), dist, dist.variance.sum())


def log_of_tiny_draws(rng):
    a = 10 ** rng.uniform(-2.5, -1.5)
    return Problem(pc.expectation, np.log, stats.gamma(a), special.digamma(a))


def log_near_a_bound(rng):
    b = rng.uniform(0.05, 0.3)
    exact = special.digamma(b) - special.digamma(2 + b)
    return Problem(pc.expectation, lambda x: np.log1p(-x), stats.beta(2, b), exact)


FAMILIES = {
    "2 bumps, 1-D": partial(bumps, 1, 2, 40),
    "2 bumps, 3-D": partial(bumps, 3, 2, 17),
    "2 bumps, 5-D": partial(bumps, 5, 2, 13),
    "2 bumps, 10-D": partial(bumps, 10, 2, 15),
    "2 bumps, 20-D": partial(bumps, 20, 2, 12),
    "2 far bumps, 3-D": partial(bumps, 3, 2, 60),
    "3 unequal bumps, 4-D": partial(bumps, 4, 3, 12, widths=(0.5, 2)),
    "3 unequal bumps, 8-D": partial(bumps, 8, 3, 12, widths=(0.5, 2)),
    "2 Student bumps, 5-D": partial(student_bumps, 5),
    "2 tilted bumps, 5-D": partial(tilted_bumps, 5),
    "2 bumps on half lines, 4-D": partial(positive_bumps, 4),
    "3 bumps in a box, 6-D": partial(boxed_bumps, 6, 3, 0.02),
    "12 bumps in a box, 3-D": partial(boxed_bumps, 3, 12, 0.01),
    "50 bumps in a box, 2-D": partial(boxed_bumps, 2, 50, 0.004),
    "2 likelihoods, 5-D": partial(two_likelihoods, 5),
    "spike on a wave, 2-D": partial(spike, 2, 1e-3),
    "spike on a wave, 5-D": partial(spike, 5, 0.02),
    "spike on a bump, 3-D": partial(spike_on_a_bump, 3, 0.004),
    "penalty, 1-D": partial(penalty, 1, 1.0),
    "small penalty, 2-D": partial(penalty, 2, 0.003),
    "penalty, 10-D": partial(penalty, 10, 1.0),
    "penalty on a gamma": skewed_penalty,
    "rare event, 5-D": partial(penalty, 5, 1.0, background=0),
    "rare event, 40-D": partial(penalty, 40, 1.0, background=0),
    "any of 6 rare events": partial(any_exceeds, 6),
    "banana": banana,
    "funnel, 4-D": partial(funnel, 4),
    "shell, 3-D": partial(shell, 3),
    "Cauchy product, 4-D": partial(cauchy_product, 4),
    "gamma product, 6-D": partial(gamma_product, 6),
    "singular faces, 3-D": partial(singular_faces, 3),
    "inner pole": inner_pole,
    "exponential moment, 30-D": partial(exponential_moment, 30),
    "smooth mean, 3-D": partial(smooth_mean, 3),
    "squared norm, 5-D": partial(squared_norm, 5),
    "log of tiny draws": log_of_tiny_draws,
    "log near a bound": log_near_a_bound,
}
