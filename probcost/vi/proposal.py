"""Mixtures of Student t distributions, which importance sampling adapts to the posterior."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaincinv, gammaln, ndtri, softmax

from .._data.checks import Array
from .._numerics.constants import LOG_2PI
from ..gaussian import Gaussian
from ..sampling.points import sobol_points

_MOST_COMPONENTS = 12
_EM_STEPS = 6
_FITTED_POINTS = 4096
# Every component is partly Gaussian, for efficiency, and partly heavy-tailed, for safety.
_HEAVY_SHARE = 0.5
_DOF = 4


@dataclass(frozen=True)
class Mixture:
    """Each component is a Gaussian, and a Student t with the same centre and scale matrix."""

    components: list[Gaussian]
    shares: Array
    heavy_share: float = _HEAVY_SHARE

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        u = sobol_points(n, self.components[0].dim + 2, rng)
        z, heavy = ndtri(u[:, 2:]), u[:, 1] < self.heavy_share
        precision = gammaincinv(_DOF / 2, u[heavy, 1] / self.heavy_share) / (_DOF / 2)
        z[heavy] /= np.sqrt(precision)[:, None]
        labels = np.searchsorted(np.cumsum(self.shares)[:-1], u[:, 0])
        for label in np.unique(labels):
            z[labels == label] = self.components[label].unwhiten(z[labels == label])
        return z

    def logpdf(self, x: Array) -> Array:
        return np.logaddexp.reduce(self._joint(x), axis=0)

    def refitted(self, x: Array, weights: Array, rng: np.random.Generator) -> Self:
        """Closer to the weighted points, with as many components as they can support."""
        chosen, counts = np.unique(resample(weights, _FITTED_POINTS, rng), return_counts=True)
        x, weights = x[chosen], counts / counts.sum()
        worth = float(1 / (weights @ weights))
        mixture = self._split(min(worth / (10 * x.shape[1]), _MOST_COMPONENTS), x, weights)
        for _ in range(_EM_STEPS):
            memberships = softmax(mixture._joint(x), axis=0) * weights
            components = [
                _refit(component, x, membership, worth)
                for component, membership in zip(mixture.components, memberships, strict=True)
            ]
            # Small components guard the tails, so they get more than their due.
            shares = 0.8 * memberships.sum(axis=1) + 0.2 / len(components)
            mixture = type(self)(components, shares)
        return mixture

    def _joint(self, x: Array) -> Array:
        """The log of each component's share times its density, of shape (components, n)."""
        dim = x.shape[1]
        radii = np.array([np.square(c.whiten(x)).sum(axis=1) for c in self.components])
        shape = np.log1p(-self.heavy_share) - radii / 2
        if self.heavy_share:
            constant = gammaln((_DOF + dim) / 2) - gammaln(_DOF / 2) - dim / 2 * np.log(_DOF / 2)
            heavy = constant - (_DOF + dim) / 2 * np.log1p(radii / _DOF)
            shape = np.logaddexp(shape, np.log(self.heavy_share) + heavy)
        log_dets = np.array([c.log_det for c in self.components])
        return shape + (np.log(self.shares) - (log_dets + dim * LOG_2PI) / 2)[:, None]

    def _split(self, size: float, x: Array, weights: Array) -> Self:
        """Split the largest components in three, along the axis where they fit worst."""
        components, shares = list(self.components), list(self.shares)
        memberships = softmax(self._joint(x), axis=0) * weights
        for i in np.argsort(-self.shares)[: max(int(size) - len(shares), 0) // 2]:
            parent = components[i]
            z = parent.whiten(x)
            kurtosis = (z.T * (memberships[i] * np.square(z).sum(axis=1))) @ z
            axis = np.linalg.eigh(kurtosis).eigenvectors[:, -1]
            for mean in parent.unwhiten(np.array([axis, -axis])):
                components.append(Gaussian.from_factor(mean, parent.factor))
            shares[i] /= 3
            shares += [shares[i]] * 2
        return type(self)(components, np.array(shares))


def _refit(component: Gaussian, x: Array, weights: Array, worth: float) -> Gaussian:
    """Match the weighted moments, with the old component counting as `dim` + 2 more points."""
    z, counts, prior = component.whiten(x), weights * worth, component.dim + 2
    total = counts.sum() + prior
    mean = counts @ z / total
    cov = ((z.T * counts) @ z + prior * np.eye(component.dim)) / total - np.outer(mean, mean)
    factor = component.factor @ np.linalg.cholesky(cov)
    return Gaussian.from_factor(component.unwhiten(mean), factor)


def resample(weights: Array, n: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Indices by systematic resampling, which repeats as few points as it can, in random order."""
    order = rng.permutation(len(weights))  # a regular stride would alias with Sobol points
    edges = np.cumsum(weights[order])
    picks = np.searchsorted(edges, (np.arange(n) + rng.random()) / n * edges[-1], side="right")
    return rng.permutation(order[np.minimum(picks, len(order) - 1)])
