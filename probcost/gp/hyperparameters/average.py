"""A few weighted values of the hyperparameters that stand for their posterior.

Adaptive importance sampling is cheapest, and weighs separate modes. Where its weights collapse, as
they do among many hyperparameters, a Hamiltonian chain takes over.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..._data.checks import Array
from ..._numerics.trust_region import Point
from ...gaussian import Gaussian
from ...sampling.adaptive import WeightedSample, adaptive_samples
from ...sampling.hmc import run_chains
from ...sampling.mixture import Mixture
from ...sampling.weights import effective_size, resample
from ..inference.fit import Ensemble, Fit
from .density import Density
from .priors import Prior

_MOST_MEMBERS, _FEWEST_MEMBERS = 48, 8
_WEIGHABLE = 16  # hyperparameters
_ROUNDS = 8
_PRIOR_SHARE = 0.25  # of the first draws, to find what the climbs did not


def averaged(fit: Fit, rng: np.random.Generator, tick: Callable[[], Any]) -> Fit:
    """The fit, with members for its predictions to mix."""
    density = Density(fit, Prior.of(fit), tick, tolerance=2e-3)
    count = _member_count(fit)
    shapes = [_laplace(mode, density.prior) for mode in density.modes()]
    drawn = _weighed(density, shapes, count, rng) if shapes[0].dim <= _WEIGHABLE else None
    points, weights = drawn or _chained(density, shapes[0], count, rng)
    average = _thinned(density.thetas(points), weights, count, rng)
    note = f"Predictions average over {len(average.weights)} sets of hyperparameters."
    warning = fit.warning or _warning(weights, count)
    return replace(fit.noting(note), ensemble=average, warning=warning)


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
    """Weighted draws by adaptive importance sampling, of effective size `count` if possible.

    None if the effective sample size stays below count / 2.
    """
    size = 1 << count.bit_length()
    components, shares = [*shapes], [1 / len(shapes)] * len(shapes)
    if count == _MOST_MEMBERS:
        components.append(density.prior.outline)
        shares = [*((1 - _PRIOR_SHARE) * share for share in shares), _PRIOR_SHARE]
    first = WeightedSample.draw(density.values, Mixture(components, np.array(shares)), size, rng)
    sizes = [size] * (_ROUNDS - 1)
    for sample in adaptive_samples(density.values, first, sizes, rng, em_steps=1, memory=_ROUNDS):
        if sample.ess >= count:
            break
    return (sample.points, sample.weights) if sample.ess >= count / 2 else None


def _chained(
    density: Density, shape: Gaussian, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The distinct points among `count` draws of HMC, and their shares.

    Each point costs a factorisation, so there is one short chain, steered by the cheaper sketch.
    """

    def sketch(points: Array) -> tuple[Array, Array]:
        here = density.sketch(points[0], 1)
        gradient = np.full(shape.dim, np.nan) if here.gradient is None else here.gradient
        return np.array([here.value]), gradient[None]

    budget: dict[str, Any] = {"draws": count, "warm_up": [max(count // 2, 8)], "most_steps": 8}
    chain = run_chains(
        sketch, shape, shape.mean[None], rng, acceptance=0.75, logp=density.values, **budget
    )
    points, repeats = np.unique(chain.points[0], axis=0, return_counts=True)
    return points, repeats / count


def _thinned(thetas: Array, weights: Array, count: int, rng: np.random.Generator) -> Ensemble:
    """Systematic resampling in order of the last entry, the noise, on which intervals hang most."""
    picks = resample(weights, count, rng, order=np.argsort(thetas[:, -1]))
    members, repeats = np.unique(thetas[picks], axis=0, return_counts=True)
    return Ensemble(members, repeats / count)


def _warning(weights: Array, count: int) -> str:
    if effective_size(weights) >= count / 5:
        return ""
    return (
        "The posterior of the hyperparameters could not be explored, so intervals may be too "
        "narrow. Try a simpler kernel, or fix the hyperparameters that you know."
    )
