"""One interface to `Gaussian` and to SciPy's several kinds of distribution."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import scipy  # its submodules load on first use
from scipy import special

from .._data.checks import Array, as_real
from .._numerics.constants import SMALLEST
from ..gaussian import Gaussian
from ..sampling.points import normal_points
from .quantiles import (
    FARTHEST,
    USUAL_REACH,
    continuous_quantiles,
    discrete_quantiles,
    from_nearer_tail,
    interpolated,
    reach,
)
from .scipy_families import (
    as_gaussian,
    family_name,
    is_circular,
    is_discrete,
    is_univariate,
    searches_for_quantiles,
)

Reach: TypeAlias = tuple[Array | float, Array | float]


@dataclass(frozen=True)
class Distribution:
    """A distribution whose points are always rows of an (n, dim) array.

    Attributes
    ----------
    shape : tuple of int
        The shape of one point to the distribution's owner: () if it is univariate.
    logpdf : callable
        (n, dim) -> (n,). The log mass, along any `discrete_axes`.
    sample : callable
        (n, generator) -> (n, dim) independent draws.
    from_normal : callable or None
        (n, latent_dim) standard normal points -> (n, dim) draws. It stays exact far into both
        tails. None for the few distributions that can only be sampled.
    latent_dim : int
        How many numbers make one draw.
    discrete_axes : tuple of int
        The coordinates that have masses.
    reach : callable
        () -> the lowest and highest normal points at which `from_normal` is exact.
    nullity : int
        The dimensions that a singular covariance takes away. `logpdf` refers to those left.
    """

    shape: tuple[int, ...]
    logpdf: Callable[[Array], Array]
    sample: Callable[[int, np.random.Generator], Array]
    from_normal: Callable[[Array], Array] | None
    latent_dim: int
    discrete_axes: tuple[int, ...] = ()
    reach: Callable[[], Reach] = lambda: (-FARTHEST, FARTHEST)
    nullity: int = 0

    @property
    def dim(self) -> int:
        return math.prod(self.shape)

    def sobol(self, n: int, rng: np.random.Generator) -> Array:
        """(n, dim) draws, spread evenly where that is possible. Calls are independent."""
        if self.from_normal is None:
            return self.sample(n, rng)
        return self.from_normal(normal_points(n, self.latent_dim, rng))


def as_distribution(dist: Any, name: str = "dist") -> Distribution:
    """Adapt a `Gaussian`, a SciPy distribution, or a list of independent ones."""
    if isinstance(dist, Distribution):
        return dist
    if isinstance(dist, Gaussian):
        return _gaussian(dist)
    if isinstance(dist, list | tuple) and dist:
        return _independent([as_distribution(d, f"{name}[{i}]") for i, d in enumerate(dist)])
    if isinstance(dist, scipy.stats.rv_continuous | scipy.stats.rv_discrete) and dist.numargs:
        raise TypeError(f"{name} needs its parameters, as in {dist.name}({dist.shapes}).")
    if is_univariate(dist):
        return _univariate(dist, name)
    if gaussian := as_gaussian(dist, name):
        return _gaussian(gaussian)
    if family_name(dist) == "multivariate_t":
        return _student(dist)
    if family_name(dist) == "dirichlet":
        return _dirichlet(dist)
    if hasattr(dist, "rvs") and not callable(dist):
        return _by_sampling(dist, name)
    raise TypeError(
        f"{name} must be a probcost.Gaussian or a SciPy distribution with its parameters set, "
        f"such as scipy.stats.norm(0, 1), not {type(dist).__name__}."
    )


def _mapped(
    shape: tuple[int, ...],
    logpdf: Callable[[Array], Any],
    from_normal: Callable[[Array], Array],
    latent_dim: int,
) -> Distribution:
    return Distribution(
        shape,
        lambda x: np.reshape(logpdf(x), len(x)),
        lambda n, rng: from_normal(rng.standard_normal((n, latent_dim))),
        from_normal,
        latent_dim,
    )


def _univariate(dist: Any, name: str) -> Distribution:
    """From either of SciPy's interfaces. Vector parameters give independent coordinates."""
    if np.isnan(dist.support()).any():
        raise ValueError(f"{name} has parameters outside their range.")
    median = np.asarray(dist.median(), dtype=float)
    if median.ndim > 1:
        raise ValueError(f"{name} must have scalar or vector parameters, not {median.shape}.")
    classic, shape, dim = hasattr(dist, "ppf"), median.shape, median.size
    discrete = is_discrete(dist)
    log_density = dist.logpmf if discrete else dist.logpdf

    def logpdf(x: Array) -> Array:
        return log_density(x).sum(axis=1)

    def sample(n: int, rng: np.random.Generator) -> Array:
        x = dist.rvs(size=(n, *shape), random_state=rng) if classic else dist.sample(n, rng=rng)
        return np.asarray(x, dtype=float).reshape(n, dim)

    if discrete:
        axes = tuple(range(dim))
        if table := discrete_quantiles(log_density, median):  # `rvs` would drop a fraction in loc
            return replace(_mapped(shape, logpdf, table, dim), discrete_axes=axes)
        return Distribution(shape, logpdf, sample, None, dim, axes)
    lower, upper = (dist.ppf, dist.isf) if classic else (dist.icdf, dist.iccdf)
    quantiles = continuous_quantiles(lower, upper, dist.support())
    adapted = replace(_mapped(shape, logpdf, quantiles, dim), reach=lambda: reach(quantiles, dim))
    if classic and dim == 1 and searches_for_quantiles(dist):
        adapted = _mapped(shape, logpdf, interpolated(quantiles), dim)
        adapted = replace(adapted, reach=lambda: (-USUAL_REACH, USUAL_REACH))
    return adapted if is_circular(dist) else replace(adapted, sample=sample)


def _gaussian(gaussian: Gaussian) -> Distribution:
    dim = gaussian.dim
    adapted = _mapped((dim,), gaussian.logpdf, gaussian.unwhiten, dim)
    return replace(adapted, reach=lambda: (-math.inf, math.inf), nullity=dim - gaussian.rank)


def _gamma(shape: Any, z: Array) -> Array:
    return from_nearer_tail(
        lambda p: special.gammaincinv(shape, p), lambda p: special.gammainccinv(shape, p), z
    )


def _student(dist: Any) -> Distribution:
    """A Gaussian whose precision is drawn from a gamma distribution."""
    half, normal = dist.df / 2, Gaussian(0 * dist.loc, dist.shape)

    def from_normal(z: Array) -> Array:
        precision = np.maximum(_gamma(half, z[:, :1]) / half, SMALLEST)
        return normal.unwhiten(z[:, 1:]) / np.sqrt(precision) + dist.loc

    adapted = _mapped((dist.dim,), dist.logpdf, from_normal, dist.dim + 1)
    return replace(adapted, nullity=normal.dim - normal.rank)


def _dirichlet(dist: Any) -> Distribution:
    """Independent gamma draws over their sum."""

    def from_normal(z: Array) -> Array:
        parts = np.maximum(_gamma(dist.alpha, z), SMALLEST)
        return parts / parts.sum(axis=1, keepdims=True)

    dim = len(dist.alpha)
    adapted = _mapped((dim,), lambda x: dist.logpdf(x.T), from_normal, dim)
    return replace(adapted, reach=lambda: reach(lambda z: _gamma(dist.alpha, z), dim))


def _by_sampling(dist: Any, name: str) -> Distribution:
    in_parts = family_name(dist) == "normal_inverse_gamma"  # its points are a tuple of two arrays
    batch_last = family_name(dist) in ("wishart", "invwishart")  # in the density, not the draws

    def draw(n: int, rng: np.random.Generator) -> Any:
        x = dist.rvs(size=n, random_state=rng)
        return np.column_stack(x) if in_parts else np.asarray(x)

    example, discrete = draw(2, np.random.default_rng(0)), hasattr(dist, "logpmf")
    shape, dim = example.shape[1:], example[0].size

    def logpdf(x: Array) -> Array:
        points = x.reshape(len(x), *shape).astype(example.dtype)  # counts must be integers
        arguments = points.T if in_parts else [np.moveaxis(points, 0, -1) if batch_last else points]
        return np.reshape((dist.logpmf if discrete else dist.logpdf)(*arguments), len(x))

    def sample(n: int, rng: np.random.Generator) -> Array:
        return as_real(draw(n, rng), f"A sample from {name}").reshape(n, dim)

    return Distribution(shape, logpdf, sample, None, dim, tuple(range(dim)) if discrete else ())


def _independent(parts: list[Distribution]) -> Distribution:
    """The joint distribution of independent parts, side by side."""
    ends = np.cumsum([part.dim for part in parts])
    latent_ends = np.cumsum([part.latent_dim for part in parts])
    maps = [part.from_normal for part in parts if part.from_normal]

    def logpdf(x: Array) -> Array:
        blocks = np.hsplit(x, ends[:-1])
        return np.sum([p.logpdf(block) for p, block in zip(parts, blocks, strict=True)], axis=0)

    def from_normal(z: Array) -> Array:
        blocks = np.hsplit(z, latent_ends[:-1])
        return np.hstack([draw(block) for draw, block in zip(maps, blocks, strict=True)])

    def joint_reach() -> Reach:
        ends = [[np.broadcast_to(end, p.latent_dim) for end in p.reach()] for p in parts]
        low, high = np.hstack(ends)
        return low, high

    return Distribution(
        (int(ends[-1]),),
        logpdf,
        lambda n, rng: np.hstack([part.sample(n, rng) for part in parts]),
        from_normal if len(maps) == len(parts) else None,
        int(latent_ends[-1]),
        tuple(
            int(end) - p.dim + i
            for p, end in zip(parts, ends, strict=True)
            for i in p.discrete_axes
        ),
        joint_reach,
        sum(part.nullity for part in parts),
    )
