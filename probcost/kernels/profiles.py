"""The standard radial kernels, as in Rasmussen and Williams (2006), section 4.2."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from .._data.checks import Array
from .._data.table import Schema
from .radial import COINCIDENT, Radial
from .state_space import Form


class RBF(Radial):
    r"""The squared exponential kernel, :math:`v \exp(-r^2 / 2)`, for very smooth functions.

    Parameters
    ----------
    lengthscale, variance, columns, rotate, tilt, sphere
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
    lengthscale, variance, columns, rotate, tilt, sphere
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
        return Form(self, self.nu) if self._is_along_columns else None

    def profile_and_slope(self, r2: Array) -> tuple[Array, Callable[[], Array]]:
        nu = self.nu
        s = np.multiply(r2, 2 * nu)
        np.sqrt(s, out=s)
        tail = np.negative(s)
        np.exp(tail, out=tail)

        def slope() -> Array:
            if nu == 0.5:
                return np.divide(-0.5 * tail, s, out=np.zeros_like(s), where=r2 > COINCIDENT)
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
    lengthscale, variance, columns, rotate, tilt, sphere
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
