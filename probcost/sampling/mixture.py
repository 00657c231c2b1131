"""Mixtures to draw importance samples from, with tails wide enough to keep the weights bounded.

Each component is sampled in several *layers*: a Gaussian core for efficiency, and wider ones for
safety. A fixed *defensive* distribution may take a share too (Hesterberg 1995). A *part* is one
layer of one component, or the defensive distribution.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaincinv, gammaln, ndtri

from .._data.checks import Array
from .component import Component, log_height, squared_distance
from .points import sobol_points
from .weights import log_sum

_SLOTS = 256  # shares are rounded to this many slots, so that each part gets whole Sobol nets
_DEFENSIVE_SLOTS = 16  # at least; with fewer, what the components miss has too large a weight


class Layer(Protocol):
    """A distribution about a component's centre, and its `share` of that component's draws."""

    @property
    def share(self) -> float: ...

    def place(self, component: Component, u: Array, spare: Array) -> Array:
        """Draws (n, dim) from uniform points of that shape, and a spare uniform for each."""

    def logpdf(self, component: Component, x: Array, distances: Array) -> Array:
        """The log density at points whose squared Mahalanobis `distances` are known."""


class Defensive(Protocol):
    """A distribution that adaptation leaves as it is."""

    def place(self, u: Array) -> Array: ...

    def logpdf(self, x: Array) -> Array: ...


@dataclass(frozen=True)
class Normal:
    """The component's Gaussian, widened by a factor."""

    share: float
    width: float = 1.0

    def place(self, component: Component, u: Array, spare: Array) -> Array:
        return component.unwhiten(ndtri(u) * self.width)

    def logpdf(self, component: Component, x: Array, distances: Array) -> Array:
        height = log_height(component) - x.shape[1] * np.log(self.width)
        return height - distances * (0.5 / self.width**2)


@dataclass(frozen=True)
class StudentT:
    """Student's t, with the component's covariance as its scale matrix."""

    share: float
    dof: float = 4.0

    def place(self, component: Component, u: Array, spare: Array) -> Array:
        precision = gammaincinv(self.dof / 2, spare) / (self.dof / 2)
        return component.unwhiten(ndtri(u) / np.sqrt(precision)[:, None])

    def logpdf(self, component: Component, x: Array, distances: Array) -> Array:
        half, power = self.dof / 2, (self.dof + x.shape[1]) / 2
        constant = gammaln(power) - gammaln(half) - x.shape[1] / 2 * np.log(half)
        return log_height(component) + constant - power * np.log1p(distances / self.dof)


@dataclass(frozen=True, eq=False)
class Mixture:
    """Components in `layers`. Any `defensive` distribution has the last of the `shares`."""

    components: Sequence[Component]
    shares: Array
    layers: Sequence[Layer] = (Normal(0.5), StudentT(0.5))
    defensive: Defensive | None = None

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        """Evenly spread draws, of shape (n, dim)."""
        return self.place(sobol_points(n, len(self.components[0].mean) + 1, rng))

    def place(self, u: Array) -> Array:
        """Draws (n, dim) from uniform points (n, dim + 1), whose first coordinate picks a part."""
        position, rest = u[:, 0] * _SLOTS, u[:, 1:].T
        parts = np.repeat(np.arange(len(self._slots)), self._slots)[position.astype(np.intp)]
        starts, x = np.cumsum(self._slots) - self._slots, np.empty_like(rest)
        for part in np.flatnonzero(np.bincount(parts)).tolist():
            rows, (i, layer) = np.flatnonzero(parts == part), divmod(part, len(self.layers))
            points = rest.take(rows, axis=1).T
            if self.defensive and i == len(self.components):
                x[:, rows] = self.defensive.place(points).T
            else:
                spare = (position[rows] - starts[part]) / self._slots[part]
                x[:, rows] = self.layers[layer].place(self.components[i], points, spare).T
        return x.T

    def logpdf(self, x: Array) -> Array:
        return log_sum(self.log_joint(x))

    def log_joint(self, x: Array) -> Array:
        """The log of share times density at each point, with one row for each of the `shares`."""
        with np.errstate(divide="ignore"):
            log_shares = np.log(self._slots / _SLOTS)
        rows, count = [], len(self.layers)
        for i, component in enumerate(self.components):
            distances = squared_distance(component, x)
            logs = np.array([layer.logpdf(component, x, distances) for layer in self.layers])
            rows.append(log_sum(logs + log_shares[i * count : (i + 1) * count, None]))
        if self.defensive:
            rows.append(self.defensive.logpdf(x) + log_shares[-1])
        return np.array(rows)

    def with_component(self, component: Component, share: float) -> Self:
        """The mixture with one more component, to which the rest give up `share` in proportion."""
        shares = np.insert((1 - share) * self.shares, len(self.components), share)
        return replace(self, components=[*self.components, component], shares=shares)

    @cached_property
    def _slots(self) -> NDArray[np.int_]:
        """Each part's number of slots. Every core has at least one."""
        count = len(self.components)
        layered = np.outer(self.shares[:count], [layer.share for layer in self.layers])
        shares = np.append(layered, self.shares[count:])
        slots = np.zeros(len(shares), dtype=int)
        slots[:: len(self.layers)] = 1
        slots[layered.size :] = _DEFENSIVE_SLOTS
        wanted = np.maximum(shares / shares.sum() * _SLOTS - slots, 0)
        ends = np.round(np.cumsum(wanted) / wanted.sum() * (_SLOTS - slots.sum())).astype(int)
        return slots + np.diff(ends, prepend=0)
