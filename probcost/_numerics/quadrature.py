"""Adaptive quadrature along rays, in the log of the distance from where each ray starts.

In that variable a peak of any width is about 1 wide, and both a power-law singularity and a
power-law tail decay exponentially. SciPy's `quad` and `cubature` call the integrand once a point or
once a panel, and a SciPy density costs as much for one point as for thousands; here one call
serves a whole round of panels. Each panel takes the rule of Clenshaw and Curtis (1960).
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Self, TypeAlias

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray

from .._data.checks import Array

Indices: TypeAlias = NDArray[np.intp]
# Which ray and the log distance along it, (n,) each -> (k, n), the Jacobian included.
Integrand: TypeAlias = Callable[[Indices, Array], Array]

_HORIZON = 1e60  # a power law has long taken over, and a cube of x does not overflow
_TOLERANCE = 1e-11  # the relative error aimed at
_ROUNDING = 1e-16  # the absolute error that is always accepted, so that an integral of 0 converges
_MAX_PANELS = 100_000  # A noisy integrand would otherwise be split for ever.
_MAX_ROUNDS = 30  # of splitting in four, after which a panel is as narrow as floats allow
_PANELS_PER_CALL = 512  # bounds the memory that one call of the integrand takes

# Clenshaw-Curtis nodes include a panel's ends, so no jump or kink hides beyond the outermost.
_NODES = chebyshev.chebpts2(33)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1))
_WEIGHTS = chebyshev.chebval(1, chebyshev.chebint(_TO_COEFFICIENTS, lbnd=-1))


@dataclass(frozen=True)
class Rays:
    """Ray i covers the points origin[i] + direction[i] * t for t in (0, length[i])."""

    origin: Array
    direction: Array
    length: Array

    @classmethod
    def covering(cls, intervals: list[tuple[float, float]]) -> Self:
        """A ray from each finite end of each interval to its middle."""
        rays = [
            (end, direction, (upper - lower) / 2)
            for lower, upper in intervals
            for end, direction in ((lower, 1.0), (upper, -1.0))
            if np.isfinite(end)
        ]
        return cls(*np.reshape(rays, (-1, 3)).T)


def integrate_rays(f: Integrand, rays: Rays, start: Array, controlled: int) -> tuple[Array, Array]:
    """The k integrals of `f` over all rays, and their errors. A divergent one is infinite.

    Panels cover the log distances from `start` on. The first `controlled` integrals decide where
    to refine, and are extrapolated before `start` and past the horizon. The others are rough.
    """
    endless = np.isinf(rays.length)
    stop = np.log(np.where(endless, _HORIZON, rays.length))
    panels = [(i, *ends) for i in range(len(stop)) for ends in pairwise(_cuts(start[i], stop[i]))]
    values, errors = _refine(f, np.array(panels), controlled)
    ray = np.concatenate([np.arange(len(stop)), np.flatnonzero(endless)])
    edge = np.concatenate([start, stop[endless]])
    inward = np.where(np.arange(len(ray)) < len(stop), 1.0, -1.0)
    rest, rest_errors = _remainders(f, ray, edge, inward, np.abs(values))
    values[:controlled] += rest[:controlled]
    errors[:controlled] += rest_errors[:controlled]
    return values, errors


def smooth_integral(f: Callable[[Array], Array], lower: float, upper: float, n: int) -> float:
    """The integral on even panels of about n points in all; NaN if they do not resolve `f`."""
    cuts = np.linspace(lower, upper, n // (len(_NODES) - 1) + 1)
    panels = np.column_stack([np.zeros(len(cuts) - 1), cuts[:-1], cuts[1:]])
    values, errors = _apply_rule(lambda _, x: f(x.clip(lower, upper)), panels)
    return float(values.sum()) if errors.sum() < _TOLERANCE * abs(values.sum()) else np.nan


def _cuts(start: float, stop: float) -> Array:
    """Even panels where distances are floats, and doubling ones below that."""
    knee = max(start, min(stop, 0) - 240)
    even = np.linspace(knee, stop, int(np.ceil((stop - knee) / 16)) + 1)
    deep = knee - 16 * 2.0 ** np.arange(12)
    return np.unique(np.concatenate([[start], deep[deep > start], even]))


def _refine(f: Integrand, panels: Array, controlled: int) -> tuple[Array, Array]:
    """Split the worst panels, rows of (ray, lower, upper), until their errors are negligible."""
    values, errors = _apply_rule(f, panels)
    history = [np.inf] * 3
    for _ in range(_MAX_ROUNDS):
        scale = np.abs(values[:controlled]).sum(axis=1, keepdims=True) + _ROUNDING / _TOLERANCE
        share = np.nan_to_num(errors[:controlled] / scale, nan=0.0, posinf=0.0).max(axis=0)
        total = share.sum()
        split = share > max(_TOLERANCE, total / 4) / len(panels)
        only_noise = history[-3] / 4 < total < 1e-7
        if total < _TOLERANCE or only_noise or len(panels) + 3 * split.sum() > _MAX_PANELS:
            break
        parts = _quarters(panels[split])
        new_values, new_errors = _apply_rule(f, parts)
        panels = np.vstack([panels[~split], parts])
        values = np.hstack([values[:, ~split], new_values])
        errors = np.hstack([errors[:, ~split], new_errors])
        history.append(total)
    return values.sum(axis=1), errors.sum(axis=1)


def _quarters(panels: Array) -> Array:
    cuts = np.linspace(panels[:, 1], panels[:, 2], 5, axis=1)
    return np.column_stack([np.repeat(panels[:, 0], 4), cuts[:, :-1].ravel(), cuts[:, 1:].ravel()])


def _apply_rule(f: Integrand, panels: Array) -> tuple[Array, Array]:
    """Each panel's integrals, and their errors as told by the last Chebyshev coefficients."""
    values, errors = [], []
    for first in range(0, len(panels), _PANELS_PER_CALL):
        ray, lower, upper = panels[first : first + _PANELS_PER_CALL].T
        half = (upper - lower) / 2
        u = lower[:, None] + half[:, None] * (1 + _NODES)
        heights = f(np.repeat(ray.astype(np.intp), len(_NODES)), u.ravel()).reshape(-1, *u.shape)
        values.append(heights @ _WEIGHTS * half)
        errors.append(np.abs(heights @ _TO_COEFFICIENTS[-4:].T).max(axis=-1) * half)
    return np.hstack(values), np.hstack(errors)


def _remainders(
    f: Integrand, ray: Indices, edge: Array, inward: Array, scale: Array
) -> tuple[Array, Array]:
    """The integrals beyond `edge`, were `f` to keep decaying at the rate it has there."""
    u = edge + inward * np.arange(3)[:, None]
    last, inner, innermost = f(np.tile(ray, 3), u.ravel()).reshape(-1, *u.shape).swapaxes(0, 1)
    rate, earlier_rate = np.log(np.abs(inner / last)), np.log(np.abs(innermost / inner))
    decays = rate > 1e-6
    rest = np.where(decays, last / rate, last * np.inf)
    error = np.where(decays, np.abs(rest * (rate - earlier_rate)) / rate**2, 0.0)
    matters = np.abs(last) > _ROUNDING * np.minimum(scale[:, None], 1)
    return np.where(matters, rest, 0.0).sum(axis=1), np.where(matters, error, 0.0).sum(axis=1)
