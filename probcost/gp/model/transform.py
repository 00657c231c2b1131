"""Increasing maps of y, on whose scale the function and its noise are Gaussian.

This is the warped Gaussian process of Snelson, Rasmussen and Ghahramani (2004), with the power
family of Box and Cox (1964).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from ..._data.checks import Array, refuse
from ..._numerics.differences import derivative
from .ties import piles

_REACH = 1.0  # ranges of y beyond its largest value, up to which the power applies
_LOG_REACH = 30.0  # the multiple of the largest value up to which a log that the user named applies

_POSITIVE = "With transform='log', y must be above 0"


@dataclass(frozen=True)
class Transform:
    """z = Box-Cox(y - origin), shifted and scaled to equal y, with slope 1, at the `center`.

    Outside the `knots` it goes on straight, so that it maps the line onto the line and y has a mean
    however heavy the tails of z are. A `floor` bends the lower part so that y stays above it; if it
    lies at the knot, y piles up there, as it does at a `ceiling`.
    """

    center: float = 1.0
    origin: float = 0.0
    power: float = 1.0
    knots: tuple[float, float] = (-np.inf, np.inf)
    floor: float = -np.inf
    ceiling: float = np.inf
    is_tuned: bool = False

    @classmethod
    def log(cls, y: Array) -> Self:
        refuse(y <= 0, y, _POSITIVE)
        return cls(float(np.median(y)), 0.0, 0.0, (y.min() / 2, _LOG_REACH * y.max()), floor=0.0)

    @classmethod
    def to_learn(cls, y: Array) -> Self:
        """The identity, as a start. Its origin follows y's offset, unless zero lies nearer."""
        least, most, center = float(y.min()), float(y.max()), float(np.median(y))
        if least == most:
            return cls()
        center = center if center > least else float(np.median(y[y > least]))
        origin = least - (center - least)
        origin = max(origin, 0.0) if least > 0 and piles(y)[0] < least else origin
        knots = (origin + least) / 2, most + _REACH * (most - least)
        return cls(center, float(origin), 1.0, knots, is_tuned=True)

    @cached_property
    def is_identity(self) -> bool:
        return self.power == 1 and self.floor == -np.inf and self.ceiling == np.inf

    @cached_property
    def without_piles(self) -> Self:
        return replace(self, floor=self.floor if self._room else -np.inf, ceiling=np.inf)

    @property
    def theta(self) -> Array:
        return np.array([self.power] * self.is_tuned)

    @property
    def prior(self) -> tuple[Array, Array]:
        """The mean and sd of the power. Amounts that come near zero tend to be skewed."""
        return np.array([1.0 if self.origin else 0.7]), np.array([0.45])

    def at(self, theta: Array) -> Self:
        return replace(self, power=float(theta[0])) if self.is_tuned else self

    def bounded(self, y: Array, nears_zero: bool) -> Self:
        """With any bound at which y piles up, and a floor at zero if it nears but never passes."""
        (floor, ceiling), (low, high), least = piles(y), self.knots, float(y.min())
        if nears_zero and least >= 0:
            floor = max(floor, 0.0)
        if floor == least:
            low = least
        if self.origin == 0 and abs(self.power) < 0.15:  # growth by a steady factor goes on
            high = max(high, 10 * float(y.max()))
        return replace(self, knots=(low, high), floor=floor, ceiling=ceiling)

    def admitting(self, y: Array) -> Self:
        """Without any bound that these values disprove."""
        if self.power == 0:
            refuse(y <= 0, y, _POSITIVE)
        is_open = y.min() < self.floor or (y.min() == self.floor and self._room > 0)
        floor, ceiling = -np.inf if is_open else self.floor, self.ceiling
        return replace(self, floor=floor, ceiling=np.inf if y.max() > ceiling else ceiling)

    def __call__(self, y: Array) -> Array:
        """Beyond a floor or a ceiling, this is what it would be without them."""
        if self.is_identity:
            return y
        inside = np.clip(y, *self.knots)
        beyond = y - inside
        if room := self._room:
            bent = room * np.log1p(np.where(self._is_bent(y), beyond / room, 0.0))
            beyond = np.where(self._is_bent(y), bent, beyond)
        ratio = (inside - self.origin) / self._size
        power = self._size * special.boxcox(ratio, self.power)
        return self.center + power + ratio ** (self.power - 1) * beyond

    def log_slope(self, y: Array) -> Array:
        if self.is_identity:
            return np.zeros(np.shape(y))
        logs = (self.power - 1) * np.log((np.clip(y, *self.knots) - self.origin) / self._size)
        if room := self._room:
            logs = logs - np.log(np.where(self._is_bent(y), (y - self.floor) / room, 1.0))
        return logs

    def inverse(self, z: Array) -> Array:
        if self.is_identity:
            return z
        inside = np.clip(z, *self._images)
        ratio = special.inv_boxcox((inside - self.center) / self._size, self.power)
        beyond = (z - inside) * np.where(z < inside, *self._inverse_slopes)
        if room := self._room:
            beyond = np.where(beyond < 0, room * np.expm1(np.minimum(beyond, 0) / room), beyond)
        return np.clip(self.origin + self._size * ratio + beyond, self.floor, self.ceiling)

    def derivatives(self, y: Array) -> tuple[Array, Array]:
        """Of z and of its log slope, in the power."""
        of_z = derivative(lambda step: replace(self, power=self.power + step)(y) - self.center)
        return of_z, np.log((np.clip(y, *self.knots) - self.origin) / self._size)

    @property
    def _size(self) -> float:
        return self.center - self.origin

    @property
    def _room(self) -> float:
        """Between the floor and the lower knot, over which the map is a logarithm."""
        return self.knots[0] - self.floor if self.floor > -np.inf else 0.0

    def _is_bent(self, y: Array) -> np.ndarray:
        return (self.floor < y) & (y < self.knots[0])

    @cached_property
    def _images(self) -> Array:
        return self(np.array(self.knots))

    @cached_property
    def _inverse_slopes(self) -> Array:
        return np.exp(-self.log_slope(np.array(self.knots)))
