"""Priors on the hyperparameters: weak ones that scale with the data, and the user's own."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np
import scipy
from scipy.special import expit, log_expit, logit

from ..._data.checks import Array
from ..._data.table import Schema
from ...gaussian import Gaussian
from ...integration.scipy_families import family_of
from ...kernels.hyperparameters import Role
from ..inference.fit import Fit
from .space import Space

# The standard deviation of each default prior, on the log scale. None is the noise.
_SDS = {
    Role.LENGTH: 1.5,
    Role.RELATIVE_LENGTH: 1.5,
    Role.SHAPE: 1.5,
    Role.VARIANCE: 2.0,
    Role.SLOPE_VARIANCE: 2.0,
    Role.PERIOD: 0.1,
    None: 2.5,
}
_STEP = 1e-5  # for the slope of a user's prior
_FAR = 1e-6  # a tail probability that the evidence must still reach


class Related(NamedTuple):
    """The entries of one hyperparameter. Their logs are normal, and share a level."""

    entries: list[int]
    centres: Array
    sd: float
    correlation: float


class Given:
    """A user's prior on one entry, and a coordinate that maps its support onto the whole line.

    The coordinate is the log of the value, unless the support ends somewhere above 0.
    """

    def __init__(self, name: str, distribution: Any) -> None:
        family = family_of(distribution)
        if family is distribution or not isinstance(family, scipy.stats.rv_continuous):
            raise TypeError(
                f"The prior of {name!r} must be a frozen continuous SciPy distribution, such as "
                f"stats.lognorm(1.0, scale=5.0), not {distribution!r}."
            )
        low, high = distribution.support()
        if np.ndim(low) or np.ndim(high) or not distribution.sf(0) > 0:
            raise ValueError(
                f"The prior of {name!r} must have valid scalar parameters, and mass above 0."
            )
        self.distribution, self.low, self.high = distribution, max(float(low), 0.0), float(high)
        self._mass = float(distribution.sf(0))

    def quantile(self, p: Any) -> Array:
        return self.distribution.isf((1 - np.asarray(p)) * self._mass)

    def value(self, u: Array) -> Array:
        return self.low + (np.exp(u) if np.isinf(self.high) else (self.high - self.low) * expit(u))

    def coordinate(self, value: Array) -> Array:
        above = value - self.low
        return np.log(above) if np.isinf(self.high) else logit(above / (self.high - self.low))

    def log_stretch(self, u: Array) -> Array:
        """The log of the value's derivative in the coordinate."""
        if np.isinf(self.high):
            return u
        return np.log(self.high - self.low) + log_expit(u) + log_expit(-u)

    def logpdf(self, u: Array) -> Array:
        return self.distribution.logpdf(self.value(u)) + self.log_stretch(u) - np.log(self._mass)

    def outline(self) -> tuple[float, float]:
        """The centre and the width of the coordinate's distribution."""
        below, centre, above = self.coordinate(self.quantile([0.16, 0.5, 0.84]))
        return centre, (above - below) / 2


@dataclass(frozen=True)
class Prior:
    """A density on coordinates that are theta, but for entries whose given prior is bounded."""

    names: list[str]
    defaults: list[Related]
    given: dict[int, Given]
    outline: Gaussian  # exact, but for the given entries
    bounds: tuple[Array, Array]  # on theta; further out, the evidence counts as level
    y_scale: float

    @classmethod
    def of(cls, fit: Fit, inputs: Schema, priors: Any = None) -> "Prior":
        names, space = fit.hyperparameters.names(inputs), _blank_space(fit)
        given = _read_priors(priors, names)
        related, lower, upper = _defaults(fit, space, set(given))
        mean, covariance = np.zeros(len(names)), np.zeros((len(names), len(names)))
        for entries, centres, sd, correlation in related:
            shape = correlation + (1 - correlation) * np.eye(len(entries))
            mean[entries], covariance[np.ix_(entries, entries)] = centres, sd**2 * shape
        for i, prior in given.items():
            mean[i], width = prior.outline()
            covariance[i, i] = width**2
            least, most = np.log(np.clip(prior.quantile([_FAR, 1 - _FAR]), 1e-150, 1e150))
            lower[i], upper[i] = min(lower[i], least), max(upper[i], most)
        outline: Any = Gaussian(mean, covariance) if names else None
        return cls(names, related, given, outline, (lower, upper), space.y_variance**0.5)

    def theta(self, points: Array) -> Array:
        theta = points.copy()
        for i, prior in self.given.items():
            theta[..., i] = np.log(prior.value(points[..., i]))
        return theta

    def theta_slopes(self, point: Array) -> Array:
        """The derivative of each entry of theta in its own coordinate."""
        slopes = np.ones(len(point))
        for i, prior in self.given.items():
            slopes[i] = np.exp(prior.log_stretch(point[i])) / prior.value(point[i])
        return slopes

    def plausible(self, theta: Array) -> Array:
        """Theta, with the median in place of any entry that a given prior all but rules out."""
        theta = np.clip(theta, *self.bounds)
        for i, prior in self.given.items():
            least, median, most = prior.quantile([_FAR, 0.5, 1 - _FAR])
            if not least < np.exp(theta[i]) < most:
                theta[i] = np.log(median)
        return theta

    def coordinates(self, theta: Array) -> Array:
        point = theta.copy()
        for i, prior in self.given.items():
            point[i] = prior.coordinate(np.exp(theta[i]))
        return point

    def logpdf(self, points: Array) -> Array:
        """Of shape (n,), at points of shape (n, entries)."""
        logs = self.outline.logpdf(points)
        for i, prior in self.given.items():
            outlined = self.outline.marginal([i]).logpdf(points[:, [i]])
            logs = logs - outlined + prior.logpdf(points[:, i])
        return logs

    def gradients(self, points: Array) -> Array:
        gradients = (self.outline.mean - points) @ self.outline.precision
        for i, prior in self.given.items():
            ahead, behind = prior.logpdf(points[:, i] + [[_STEP], [-_STEP]])
            gradients[:, i] = (ahead - behind) / (2 * _STEP)
        return gradients

    @property
    def variable_names(self) -> list[str]:
        """ArviZ refuses a slash in a name."""
        return [name.replace("/", "_") for name in self.names]


def _blank_space(fit: Fit) -> Space:
    """The space of the same model with no tuned value known, except the periods."""
    kernel = fit.hyperparameters.kernel.map(
        lambda leaf: leaf.replacing(
            **{name: None for name in leaf.tuned if leaf.roles[name] is not Role.PERIOD}
        )
    )
    tunes_noise, y_size = fit.hyperparameters.tunes_noise, fit.mean.offset(fit.data.X[:1])[0]
    return Space(kernel, None, tunes_noise, fit.data, float(y_size))


def _defaults(fit: Fit, space: Space, taken: set[int]) -> tuple[list[Related], Array, Array]:
    """The priors of the entries that are not taken, and bounds on all that take in the fit."""
    fitted, start = fit.hyperparameters, space.start.theta
    sizes = [np.size(getattr(leaf, name)) for leaf, name in fitted.slots()] + [1]
    related = []
    lower: list[float] = []
    upper: list[float] = []
    for group, size in zip(space.groups, sizes, strict=False):
        centres, limits = start[group.entries], group.range
        varies = limits.lower < limits.upper
        if group.role in (Role.LENGTH, Role.RELATIVE_LENGTH):
            # Of many columns a few will draw short lengths, and those must leave rows related.
            centres = centres + 0.5 * np.log(int(varies.sum()) or 1)
        if size < len(centres):
            centres = centres[varies if varies.any() else slice(1)].mean(keepdims=True)
            limits = limits.shared()
        if free := [j for j in range(size) if len(lower) + j not in taken]:
            entries, correlation = [len(lower) + j for j in free], 0.5 * (group.role != Role.PERIOD)
            related.append(Related(entries, centres[free], _SDS[group.role], correlation))
        lower.extend(limits.lower)
        upper.extend(limits.upper)
    theta = np.where(np.isfinite(fitted.theta), fitted.theta, lower)
    return related, np.minimum(lower, theta), np.maximum(upper, theta)


def _read_priors(priors: Any, names: list[str]) -> dict[int, Given]:
    """By entry of theta. An entry's own name wins over that of its whole hyperparameter."""
    if priors is None:
        return {}
    if not isinstance(priors, Mapping):
        raise TypeError(
            f"priors must be a dict from names in theta_names_ to distributions, not {priors!r}."
        )
    wholes = [name.partition("[")[0] for name in names]
    given: dict[int, Given] = {}
    for key in sorted(priors, key=lambda key: key not in wholes):
        entries = [i for i, pair in enumerate(zip(names, wholes, strict=True)) if key in pair]
        if not entries:
            close = get_close_matches(str(key), [*names, *wholes], 1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise ValueError(
                f"There is no tunable hyperparameter {key!r}; there are {names}.{hint}"
            )
        given |= dict.fromkeys(entries, Given(key, priors[key]))
    return given
