"""Kernels that depend on the distance between points, measured in length scales.

The formulas are those of Rasmussen and Williams (2006), section 4.2.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from .._data.checks import Array
from .._data.table import Schema
from .._numerics.differences import derivative
from .base import Leaf, Partial
from .hyperparameters import Role
from .metric import Metric
from .pairs import Contraction, Pairs, Weights, times
from .state_space import Form
from .subclassing import forget_shortcuts

_COINCIDENT = 1e-18  # squared distances below this count as zero, where a slope may be singular


@dataclass(kw_only=True, eq=False, repr=False)
class Radial(Leaf):
    r"""The base of kernels :math:`v\,f(r^2)`, with :math:`r^2 = \sum_c (x_c - z_c)^2 / l_c^2`.

    Subclass it and define `profile` to add a kernel. Defining `slope` too makes tuning faster.
    A subclass of any radial kernel that redefines `profile` does not inherit its parent's `slope`.

    Parameters
    ----------
    lengthscale : None, float, timedelta, sequence or Fixed
        None gives one for each column; a scalar is shared by all columns.
    variance : None, float or Fixed
    columns : sequence of positions or names, optional
        By default, all columns that are not categorical.

    Examples
    --------
    >>> from probcost.kernels import Radial
    >>> class Cauchy(Radial):
    ...     def profile(self, r2):
    ...         return 1 / (1 + r2)
    >>> Cauchy(lengthscale=2.0)([0], [2, 4])
    array([[0.5, 0.2]])
    """

    lengthscale: Any = None
    variance: Any = None
    columns: Any = None

    shapes: ClassVar[tuple[str, ...]] = ()  # further positive hyperparameters of the profile
    roles: ClassVar[dict[str, Role]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        shapes = dict.fromkeys(cls.shapes, Role.SHAPE)
        cls.roles = {**shapes, "lengthscale": Role.LENGTH, "variance": Role.VARIANCE}
        shortcuts = ["slope", "shape_slope", "profile_and_slope", "_is_smooth", "state_space"]
        forget_shortcuts(cls, "profile", shortcuts, Radial)

    @abstractmethod
    def profile(self, r2: Array) -> Array:
        """f at the squared scaled distances `r2`, which it must not modify."""

    def slope(self, r2: Array, profile: Array) -> Array:
        """The derivative of f in `r2`, given f there. It may be infinite or NaN at zero."""
        return derivative(lambda h: self.profile(r2 * np.exp(h))) / r2

    def shape_slope(self, name: str, r2: Array, profile: Array) -> Array:
        """The derivative of f in the log of one of `shapes`."""
        value = getattr(self, name)
        return derivative(lambda h: self.replacing(**{name: value * np.exp(h)}).profile(r2))

    @property
    def _is_smooth(self) -> bool:
        """Whether the slope is known to be finite at 0."""
        return False

    def profile_and_slope(self, r2: Array) -> tuple[Array, Callable[[], Array]]:
        """The profile, and a function for its finite slope, which may reuse the profile's work."""
        profile = self.profile(r2)

        def slope() -> Array:
            if self._is_smooth:
                return self.slope(r2, profile)
            with np.errstate(divide="ignore", invalid="ignore"):
                return np.where(r2 > _COINCIDENT, self.slope(r2, profile), 0.0)

        return profile, slope

    def formula(self, pairs: Pairs) -> tuple[Array, dict[str, Partial]]:
        scale = np.full(len(self.positions), self.lengthscale**-2.0)
        measure = pairs.quick_squared_distance if self._is_smooth else pairs.squared_distance
        r2 = measure(self.positions, scale)
        profile, find_slope = self.profile_and_slope(r2)
        v = self.variance
        slopes: list[Array] = []

        def sloped(weights: Weights) -> Array:
            if not slopes:  # a solver may pull back more than once
                slopes.append(find_slope())
            return times(weights, slopes[0])

        def lengthscale(weights: Weights, over: Contraction) -> Any:
            if len(self.lengthscale) == 1:
                return [-2 * v * over.total(sloped(weights), r2)]
            return -2 * v * over.squares(sloped(weights), self.positions, scale)

        def inputs(weights: Weights, over: Contraction) -> list:
            totals = over.differences(sloped(weights), self.positions)
            return [2 * v * s * total for s, total in zip(scale, totals, strict=True)]

        def shape(name: str, weights: Weights, over: Contraction) -> list:
            return [v * over.total(weights, self.shape_slope(name, r2, profile))]

        return v * profile, {
            **{name: partial(shape, name) for name in self.shapes},
            "lengthscale": lengthscale,
            "variance": lambda weights, over: [v * over.total(weights, profile)],
            "inputs": inputs,
        }

    def metric(self, X: Array, weight: float) -> Metric:
        return Metric.along(X, self.positions, weight * self.variance / self.lengthscale**2)


class RBF(Radial):
    r"""The squared exponential kernel, :math:`v \exp(-r^2 / 2)`, for very smooth functions.

    Parameters
    ----------
    lengthscale, variance, columns
        As for `Radial`.

    Examples
    --------
    >>> from probcost.kernels import RBF
    >>> RBF(lengthscale=2.0, variance=3.0)([0], [0, 2]).round(4)
    array([[3.    , 1.8196]])
    """

    _is_smooth = True

    def profile(self, r2: Array) -> Array:
        exponent = -0.5 * r2
        return np.exp(exponent, out=exponent)

    def slope(self, r2: Array, profile: Array) -> Array:
        return -0.5 * profile


@dataclass(kw_only=True, eq=False, repr=False)
class Matern(Radial):
    r"""The Matérn kernel, :math:`v\,p(s) e^{-s}` with :math:`s = \sqrt{2 \nu}\,r`.

    For `nu` = 0.5, 1.5, 2.5 and 3.5, p is :math:`1`, :math:`1 + s`, :math:`1 + s + s^2/3` and
    :math:`1 + s + 2s^2/5 + s^3/15`, and functions have 0, 1, 2 and 3 derivatives.

    Parameters
    ----------
    nu : {0.5, 1.5, 2.5, 3.5}, default 2.5
    lengthscale, variance, columns
        As for `Radial`.

    Examples
    --------
    >>> from probcost.kernels import Matern
    >>> Matern(nu=0.5)([0], [0, 1]).round(4)
    array([[1.    , 0.3679]])
    """

    nu: float = 2.5

    # Coefficients from the highest power down.
    _POLYNOMIALS: ClassVar[dict[float, tuple[float, ...]]] = {
        0.5: (1,),
        1.5: (1, 1),
        2.5: (1 / 3, 1, 1),
        3.5: (1 / 15, 2 / 5, 1, 1),
    }

    def bound_to(self, schema: Schema) -> Self:
        if self.nu not in list(self._POLYNOMIALS):
            raise ValueError(
                f"nu must be 0.5, 1.5, 2.5 or 3.5, not {self.nu!r}. For more, use RBF."
            )
        return super().bound_to(schema)

    @property
    def _is_smooth(self) -> bool:
        return self.nu > 1

    def profile(self, r2: Array) -> Array:
        return Matern.profile_and_slope(self, r2)[0]  # a subclass's own would call this again

    def state_space(self) -> Form | None:
        return Form(self, self.nu)

    def profile_and_slope(self, r2: Array) -> tuple[Array, Callable[[], Array]]:
        nu = self.nu
        s = np.multiply(r2, 2 * nu)
        np.sqrt(s, out=s)
        tail = np.negative(s)
        np.exp(tail, out=tail)

        def slope() -> Array:
            if nu == 0.5:
                return np.divide(-0.5 * tail, s, out=np.zeros_like(s), where=r2 > _COINCIDENT)
            # The slope is a multiple of the next rougher profile, at the same s.
            factor = -nu / (2 * nu - 2)
            return _polynomial_times([factor * c for c in self._POLYNOMIALS[nu - 1]], s, tail)

        return _polynomial_times(self._POLYNOMIALS[nu], s, tail), slope


@dataclass(kw_only=True, eq=False, repr=False)
class RationalQuadratic(Radial):
    r"""A mixture of RBFs of many length scales, :math:`v (1 + r^2 / (2 \alpha))^{-\alpha}`.

    Parameters
    ----------
    alpha : None, float or Fixed
        The larger it is, the closer the kernel comes to one `RBF`.
    lengthscale, variance, columns
        As for `Radial`.

    Examples
    --------
    >>> from probcost.kernels import RationalQuadratic
    >>> RationalQuadratic(alpha=2.0)([0], [0, 2])
    array([[1.  , 0.25]])
    """

    alpha: Any = None

    shapes: ClassVar[tuple[str, ...]] = ("alpha",)
    _is_smooth = True

    def profile(self, r2: Array) -> Array:
        return np.exp(-self.alpha * np.log1p(r2 / (2 * self.alpha)))

    def slope(self, r2: Array, profile: Array) -> Array:
        return profile / (-2 - r2 / self.alpha)

    def shape_slope(self, name: str, r2: Array, profile: Array) -> Array:
        u = r2 / (2 * self.alpha)
        return self.alpha * profile * (u / (1 + u) - np.log1p(u))


def _polynomial_times(coefficients: Any, s: Array, factor: Array) -> Array:
    """Horner's rule in place, which takes a third of the time of `np.polyval`."""
    if len(coefficients) == 1:
        return coefficients[0] * factor
    result = coefficients[0] * s
    for coefficient in coefficients[1:-1]:
        result += coefficient
        result *= s
    result += coefficients[-1]
    result *= factor
    return result
