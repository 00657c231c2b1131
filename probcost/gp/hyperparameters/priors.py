"""The prior behind the hyperparameters' posterior: the hyperprior, and any of the user's own."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
import scipy
from scipy.special import expit, log_expit, logit

from ..._data.checks import Array
from ..._numerics.differences import derivative
from ...gaussian import Gaussian
from ...integration.scipy_families import family_of
from ..inference.fit import Fit
from ..model.hyperprior import WEAK, Hyperprior

_FAR = 1e-6  # a tail probability that the evidence must still reach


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

    def slope(self, u: Array) -> Array:
        return derivative(lambda shift: self.logpdf(u + shift))

    def outline(self) -> tuple[float, float]:
        """The centre and the width of the coordinate's distribution."""
        below, centre, above = self.coordinate(self.quantile([0.16, 0.5, 0.84]))
        return centre, (above - below) / 2


@dataclass(frozen=True)
class Prior:
    """A density on coordinates that are theta, but for entries whose given prior is bounded."""

    names: list[str]
    given: dict[int, Given]
    outline: Gaussian  # exact, but for the given entries
    bounds: tuple[Array, Array]  # on theta; further out, the evidence counts as level
    y_scale: float

    @classmethod
    def of(cls, fit: Fit, priors: Any = None) -> "Prior":
        names, space = fit.names, fit.space()
        given, (lower, upper) = _read_priors(priors, names), space.bounds
        mean, precision, _ = Hyperprior.of(space, fit.preset if fit.is_automatic else WEAK)
        covariance = np.linalg.inv(precision)
        covariance[[*given]] = covariance[:, [*given]] = 0.0
        for i, prior in given.items():
            mean[i], width = prior.outline()
            covariance[i, i] = width**2
            least, most = np.log(np.clip(prior.quantile([_FAR, 1 - _FAR]), 1e-150, 1e150))
            lower[i], upper[i] = min(lower[i], least), max(upper[i], most)
        outline: Any = Gaussian(mean, covariance) if names else None
        return cls(names, given, outline, (lower, upper), space.y_variance**0.5)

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
            gradients[:, i] = prior.slope(points[:, i])
        return gradients

    @property
    def variable_names(self) -> list[str]:
        """ArviZ refuses a slash in a name."""
        return [name.replace("/", "_") for name in self.names]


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
