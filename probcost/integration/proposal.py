"""A mixture in a space's chart, as a proposal for the run."""

from dataclasses import dataclass, replace

import numpy as np

from .._data.checks import Array
from ..sampling.component import Component, Ellipsoid
from ..sampling.mixture import Mixture, Normal
from .spaces import Draws, Proposal, Space, outside

_FAR = 300  # sds from every component; mass beyond means a tail too heavy to follow


@dataclass(frozen=True)
class _MovedBase:
    """A layer that is the space's base, moved and scaled onto a component.

    It gives the mixture the base's tails. Student's t would reach much further than a distribution
    ever does, to where the user's function may overflow.
    """

    share: float
    space: Space

    def place(self, component: Component, u: Array, spare: Array) -> Array:
        return component.mean + self._scale(component) * self.space.place(u)

    def logpdf(self, component: Component, x: Array, distances: Array) -> Array:
        scale = self._scale(component)
        return self.space.logpdf((x - component.mean) / scale) - np.log(scale).sum()

    def _scale(self, component: Component) -> Array:
        return np.maximum(component.std, self.space.least_spread)


def empty_mixture(space: Space, defensive: Proposal) -> Mixture:
    """A mixture with no components yet, which draws from `defensive` alone."""
    layers = Normal(11 / 16), Normal(2 / 16, 1.5), Normal(1 / 16, 3.0), _MovedBase(2 / 16, space)
    return Mixture([], np.ones(1), layers, defensive)


class MixtureProposal:
    """Draws from a mixture. The first uniform coordinate picks one of its parts."""

    def __init__(self, space: Space, mixture: Mixture) -> None:
        self._space, self.dim = space, space.dim + 1
        self.mixture = replace(mixture, components=[_aligned(c) for c in mixture.components])
        means = np.array([c.mean for c in mixture.components])
        far = _FAR * np.maximum([c.std for c in mixture.components], space.least_spread)
        self._low, self._high = (means - far).min(axis=0), (means + far).max(axis=0)

    def draw(self, u: Array) -> Draws:
        y = self.place(u)
        draws = self._space.weigh(y, self.logpdf(y))
        beyond = outside(y, self._low, self._high)
        return draws._replace(at_edge=beyond | np.asarray(draws.at_edge))

    def place(self, u: Array) -> Array:
        return self.mixture.place(u)

    def logpdf(self, y: Array) -> Array:
        return self.mixture.logpdf(y)


def _aligned(component: Component) -> Ellipsoid:
    """The same Gaussian, with its widest axes first, where Sobol points are the most even."""
    axes, lengths, _ = np.linalg.svd(component.factor)
    return Ellipsoid(component.mean, axes * lengths)
