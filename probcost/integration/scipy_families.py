"""What SciPy's distribution objects leave unsaid, or say in different ways.

There are three kinds: classic univariate ones, frozen or not; the newer univariate ones, such as
``stats.Normal``; and multivariate ones. `scipy.stats` is slow to import, so it loads on first use.
"""

import math
from typing import Any

import numpy as np
import scipy

from ..gaussian import Gaussian


def family_of(dist: Any) -> Any:
    """What a frozen classic distribution was made from. Any other is its own family."""
    return getattr(dist, "dist", dist)


def family_name(dist: Any) -> str:
    """The name in `scipy.stats` of the distribution's family. Empty for a user's own class."""
    kind = type(family_of(dist))
    if not kind.__module__.startswith("scipy.stats."):
        return ""
    if not is_univariate(dist):
        return kind.__name__.removesuffix("_frozen")
    name = getattr(family_of(dist), "name", "")
    return name if type(getattr(scipy.stats, name, None)) is kind else ""


def is_univariate(dist: Any) -> bool:
    """Whether it is univariate, perhaps with arrays of parameters."""
    return hasattr(dist, "support") and not isinstance(dist, type)


def is_discrete(dist: Any) -> bool:
    """Whether a univariate distribution has masses."""
    if hasattr(dist, "ppf") or not hasattr(dist, "pmf"):
        return hasattr(dist, "pmf")
    # In the newer interface all have a mass function, but a transformed one's never returns.
    median = dist.median()
    return bool(np.isinf(dist.pdf(median)).all() and np.all(dist.pmf(median) > 0))


def is_circular(dist: Any) -> bool:
    """Whether `rvs` wraps its draws onto a fixed turn, while quantiles follow loc and scale."""
    return isinstance(family_of(dist), type(scipy.stats.vonmises) | type(scipy.stats.wrapcauchy))


def searches_for_quantiles(dist: Any) -> bool:
    """Whether each quantile takes a root search.

    No public name tells. `_ppf` is the hook that `rv_continuous` documents for its subclasses.
    """
    return getattr(type(family_of(dist)), "_ppf", None) is scipy.stats.rv_continuous._ppf


def as_gaussian(dist: Any, name: str) -> Gaussian | None:
    """The `Gaussian` that equals a distribution, if there is one."""
    if isinstance(dist, Gaussian):
        return dist
    newer = isinstance(dist, scipy.stats.Normal)
    if newer or isinstance(family_of(dist), type(scipy.stats.norm)):
        mean = dist.mean()
        if np.isnan(mean).any():
            raise ValueError(f"{name} has parameters outside their range: its mean is NaN.")
        return Gaussian(mean, dist.variance() if newer else dist.var())
    return Gaussian(dist.mean, dist.cov) if family_name(dist) == "multivariate_normal" else None


def exact_entropy(dist: Any) -> float | None:
    """The closed form of a multivariate family. SciPy's univariate entropies may be rough."""
    if family_name(dist) == "invwishart":  # SciPy's is too large in more than one dimension
        dim, half = len(dist.scale), dist.df / 2
        digammas = scipy.special.digamma(half - np.arange(dim) / 2).sum()
        log_det = np.linalg.slogdet(dist.scale).logabsdet - dim * math.log(2)
        shape = scipy.special.multigammaln(half, dim) + half * (dim - digammas)
        return float(shape + (dim + 1) / 2 * (log_det - digammas))
    return float(dist.entropy()) if hasattr(dist, "entropy") and not is_univariate(dist) else None
