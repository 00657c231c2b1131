"""A few weighted values of the hyperparameters that stand for their posterior.

Adaptive importance sampling is cheapest, and weighs separate modes. Where its weights collapse, as
they do among many hyperparameters, a Hamiltonian chain takes over.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax

from ..._data.checks import Array
from ..._data.table import Schema
from ..._numerics.trust_region import Point
from ...gaussian import Gaussian
from ...vi.proposal import Mixture
from ..inference.fit import Average, Fit
from ..model.priors import Prior
from .chain import run_chain
from .density import Density

_MOST_MEMBERS, _FEWEST_MEMBERS = 48, 8
_WEIGHABLE = 16  # hyperparameters
_ROUNDS = 8
_PRIOR_SHARE = 0.25  # of the first draws, to find what the climbs did not


def averaged(fit: Fit, inputs: Schema, rng: np.random.Generator, tick: Callable[[], Any]) -> Fit:
    """The fit, with members for its predictions to mix."""
    density = Density(fit, Prior.of(fit, inputs), tick, tolerance=2e-3)
    count = _member_count(fit)
    shapes = [_laplace(mode, density.prior) for mode in density.modes()]
    drawn = _weighed(density, shapes, count, rng) if shapes[0].dim <= _WEIGHABLE else None
    points, weights = drawn or run_chain(density, shapes[0], count, rng)
    average = _thinned(density.thetas(points), weights, count, rng)
    note = f"Predictions average over {len(average.weights)} sets of hyperparameters."
    doubt = fit.doubt or _doubt(weights, count)
    return replace(fit, average=average, notes=(*fit.notes, note), doubt=doubt)


def _member_count(fit: Fit) -> int:
    """Fewer where each hyperparameter has many rows: members then cost more, and differ less."""
    rows_each = len(fit.data.X) / len(fit.hyperparameters.theta)
    return int(np.clip(8 * round(25 / rows_each**0.5), _FEWEST_MEMBERS, _MOST_MEMBERS))


def _laplace(mode: Point, prior: Prior) -> Gaussian:
    if mode.information is None:
        return Gaussian(mode.theta, prior.outline.cov)
    precision = (mode.information + mode.information.T) / 2
    precision += np.diag(1e-10 * np.abs(precision.diagonal()))
    return Gaussian.from_precision(mode.theta, precision)


def _weighed(
    density: Density, shapes: list[Gaussian], count: int, rng: np.random.Generator
) -> tuple[Array, Array] | None:
    """Draws worth `count`, and their weights; or None if they stay worth less than half that.

    Each round draws from the moments found so far. All draws are kept, and weighed against the
    mixture of all rounds.
    """
    size, latest = 1 << count.bit_length(), shapes[0]
    components, shares = [*shapes], [1 / len(shapes)] * len(shapes)
    if count == _MOST_MEMBERS:
        components.append(density.prior.outline)
        shares = [*((1 - _PRIOR_SHARE) * share for share in shares), _PRIOR_SHARE]
    points = Mixture(components, np.array(shares)).sample(size, rng)
    values = density.values(points)
    for rounds in range(1, _ROUNDS + 1):
        logs = values - Mixture(components, np.array(shares) / rounds).logpdf(points)
        if not np.isfinite(logs.max()):
            return None
        weights = softmax(logs)
        if _worth(weights) >= count or rounds == _ROUNDS:
            break
        latest = _matched(latest, points, weights)
        components.append(latest)
        shares.append(1.0)
        new = Mixture([latest], np.ones(1)).sample(size, rng)
        points, values = np.vstack([points, new]), np.append(values, density.values(new))
    return (points, weights) if _worth(weights) >= count / 2 else None


def _matched(old: Gaussian, points: Array, weights: Array) -> Gaussian:
    """The weighted moments, with the old ones counting as `dim` + 2 more points."""
    z, kept = old.whiten(points), (old.dim + 2) / (old.dim + 2 + _worth(weights))
    mean = (1 - kept) * weights @ z
    second = (1 - kept) * (z.T * weights) @ z + kept * np.eye(old.dim)
    factor = old.factor @ np.linalg.cholesky(second - np.outer(mean, mean))
    return Gaussian.from_factor(old.unwhiten(mean), factor)


def _thinned(thetas: Array, weights: Array, count: int, rng: np.random.Generator) -> Average:
    """Systematic resampling in order of the last entry, the noise, on which intervals hang most."""
    order = np.argsort(thetas[:, -1])
    edges = np.cumsum(weights[order])
    picks = np.searchsorted(edges, (np.arange(count) + rng.random()) / count * edges[-1])
    members, repeats = np.unique(thetas[order[picks]], axis=0, return_counts=True)
    return Average(members, repeats / count)


def _worth(weights: Array) -> float:
    """The effective number of draws."""
    return float(1 / (weights @ weights))


def _doubt(weights: Array, count: int) -> str:
    if _worth(weights) >= count / 5:
        return ""
    return (
        "The posterior of the hyperparameters could not be explored, so intervals may be too "
        "narrow. Try a simpler kernel, or fix the hyperparameters that you know."
    )
