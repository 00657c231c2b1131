"""One face for `Gaussian` and for SciPy's several kinds of distribution."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from scipy import special

from .._checks import Array
from ..gaussian import Gaussian
from .points import sobol_points
from .quantiles import (
    FARTHEST,
    SMALLEST,
    continuous_quantiles,
    discrete_quantiles,
    from_nearer_tail,
    interpolated,
    reach,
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
        (n, dim) -> (n,). The log mass if `discrete`.
    sample : callable
        (n, generator) -> (n, dim) independent draws.
    from_normal : callable or None
        (n, latent_dim) standard normal points -> (n, dim) draws. It stays exact far into both
        tails. None for the few distributions that can only be sampled.
    latent_dim : int
        How many numbers make one draw.
    discrete : bool
    reach : callable
        () -> the lowest and highest normal points at which `from_normal` is exact.
    """

    shape: tuple[int, ...]
    logpdf: Callable[[Array], Array]
    sample: Callable[[int, np.random.Generator], Array]
    from_normal: Callable[[Array], Array] | None
    latent_dim: int
    discrete: bool = False
    reach: Callable[[], Reach] = lambda: (-FARTHEST, FARTHEST)

    @property
    def dim(self) -> int:
        return math.prod(self.shape)

    def from_uniform(self, u: Array) -> Array:
        """(n, latent_dim) points inside the unit cube -> (n, dim) draws."""
        if self.from_normal is None:
            raise TypeError("This distribution can only be sampled; it has no quantile map.")
        return self.from_normal(special.ndtri(u))

    def sobol(self, n: int, rng: np.random.Generator) -> Array:
        """(n, dim) draws, spread evenly where that is possible. Calls are independent."""
        if self.from_normal is None:
            return self.sample(n, rng)
        return self.from_uniform(sobol_points(n, self.latent_dim, rng))


def as_distribution(dist: Any, name: str = "dist") -> Distribution:
    """Adapt a `Gaussian`, a SciPy distribution, or a list of independent ones."""
    from scipy import stats

    if isinstance(dist, Distribution):
        return dist
    if isinstance(dist, Gaussian):
        return _gaussian(dist, dist.logpdf)
    if isinstance(dist, list | tuple) and dist:
        return _independent([as_distribution(d, f"{name}[{i}]") for i, d in enumerate(dist)])
    if isinstance(dist, stats.rv_continuous | stats.rv_discrete) and dist.numargs:
        raise TypeError(f"{name} needs its parameters, as in {dist.name}({dist.shapes}).")
    if hasattr(dist, "ppf") or (hasattr(dist, "icdf") and not isinstance(dist, type)):
        return _univariate(dist, name)
    if isinstance(dist, type(stats.multivariate_normal())):
        return _gaussian(Gaussian(dist.mean, dist.cov), dist.logpdf)
    if isinstance(dist, type(stats.multivariate_t())):
        return _student(dist)
    if isinstance(dist, type(stats.dirichlet([1, 1]))):
        return _dirichlet(dist)
    if hasattr(dist, "rvs") and not callable(dist):
        return _by_sampling(dist)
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
        table = discrete_quantiles(log_density, median)
        return Distribution(shape, logpdf, sample, table, dim, discrete=True)
    lower, upper = (dist.ppf, dist.isf) if classic else (dist.icdf, dist.iccdf)
    quantiles = continuous_quantiles(lower, upper, dist.support())
    if classic and dim == 1 and _searches_for_quantiles(dist):
        return Distribution(
            shape, logpdf, sample, interpolated(quantiles), 1, reach=lambda: (-6, 6)
        )
    return Distribution(shape, logpdf, sample, quantiles, dim, reach=lambda: reach(quantiles, dim))


def is_discrete(dist: Any) -> bool:
    """Whether a univariate SciPy distribution, of either interface, has masses."""
    if hasattr(dist, "ppf") or not hasattr(dist, "pmf"):
        return hasattr(dist, "pmf")
    # In the newer interface all have a mass function, but a transformed one's never returns.
    median = dist.median()
    return bool(np.isinf(dist.pdf(median)).all() and np.all(dist.pmf(median) > 0))


def _searches_for_quantiles(dist: Any) -> bool:
    """Whether its family leaves `_ppf`, SciPy's hook for subclasses, to the generic root search."""
    from scipy import stats

    return getattr(type(getattr(dist, "dist", dist)), "_ppf", None) is stats.rv_continuous._ppf


def _gaussian(gaussian: Gaussian, logpdf: Any) -> Distribution:
    adapted = _mapped((gaussian.dim,), logpdf, gaussian.unwhiten, gaussian.dim)
    return replace(adapted, reach=lambda: (-math.inf, math.inf))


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

    return _mapped((dist.dim,), dist.logpdf, from_normal, dist.dim + 1)


def _dirichlet(dist: Any) -> Distribution:
    """Independent gamma draws over their sum."""

    def from_normal(z: Array) -> Array:
        parts = np.maximum(_gamma(dist.alpha, z), SMALLEST)
        return parts / parts.sum(axis=1, keepdims=True)

    return _mapped(dist.alpha.shape, lambda x: dist.logpdf(x.T), from_normal, len(dist.alpha))


def _by_sampling(dist: Any) -> Distribution:
    from scipy import stats

    example = np.asarray(dist.rvs(size=2, random_state=np.random.default_rng(0)))
    shape, discrete = example.shape[1:], hasattr(dist, "logpmf")
    # These two draw with the batch first, but want it last for their density.
    batch_last = isinstance(dist, type(stats.wishart(1, 1)) | type(stats.invwishart(1, 1)))

    def logpdf(x: Array) -> Array:
        points = x.reshape(len(x), *shape).astype(example.dtype)  # counts must be integers
        points = np.moveaxis(points, 0, -1) if batch_last else points
        return np.reshape((dist.logpmf if discrete else dist.logpdf)(points), len(x))

    def sample(n: int, rng: np.random.Generator) -> Array:
        return np.asarray(dist.rvs(size=n, random_state=rng), dtype=float).reshape(n, -1)

    return Distribution(shape, logpdf, sample, None, math.prod(shape), discrete)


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
        all(part.discrete for part in parts),
        joint_reach,
    )
