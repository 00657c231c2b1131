"""The base of kernels that depend on the distance between points, measured in length scales."""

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
from .geometry import Geometry, along_columns, principal_axes, with_km
from .hyperparameters import Role
from .metric import Metric
from .pairs import Contraction, Pairs, Positions, Weights, times
from .subclassing import forget_shortcuts

COINCIDENT = 1e-18  # squared distances below this count as zero, where a slope may be singular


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
    rotate : bool, default False
        Learn the directions along which the function changes fastest and slowest. See `axes`.
    tilt : None, float, sequence or Fixed
        With `rotate`, :math:`r^2 = g^T R g` for the gaps g in length scales. R is a correlation
        matrix, and this holds the odds (1 + c) / (1 - c) of its partial correlations, as in
        `Coregion`. At 1 the axes are the columns.
    sphere : (longitude, latitude), optional
        Two columns in degrees, which share the first length scale, in km.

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
    rotate: bool = False
    tilt: Any = None
    sphere: Any = None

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
                return np.where(r2 > COINCIDENT, self.slope(r2, profile), 0.0)

        return profile, slope

    def formula(self, pairs: Pairs) -> tuple[Array, dict[str, Partial]]:
        if self._is_along_columns:
            r2, of_distance = along_columns(self, pairs, is_quick=self._is_smooth)
        else:
            r2, of_distance = Geometry(self).squared_distance(pairs)
        profile, find_slope = self.profile_and_slope(r2)
        v = self.variance
        slopes: list[Array] = []

        def through(of_r2: Partial, weights: Weights, over: Contraction) -> Array:
            if not slopes:  # a solver may pull back more than once
                slopes.append(find_slope())
            return v * np.asarray(of_r2(times(weights, slopes[0]), over))

        def shape(name: str, weights: Weights, over: Contraction) -> list:
            return [v * over.total(weights, self.shape_slope(name, r2, profile))]

        return v * profile, {
            **{name: partial(shape, name) for name in self.shapes},
            **{name: partial(through, of_r2) for name, of_r2 in of_distance.items()},
            "variance": lambda weights, over: [v * over.total(weights, profile)],
        }

    def metric(self, X: Array, weight: float) -> Metric:
        if self._is_along_columns:
            return Metric.along(X, self.positions, weight * self.variance / self.lengthscale**2)
        embedding = partial(Geometry(self).coordinates, X[0], (weight * self.variance) ** 0.5)
        return Metric(np.zeros(X.shape[1]), (embedding,))

    def axes(self) -> tuple[Array, Array]:
        """The length scales along a fitted kernel's own axes, longest first, and their directions.

        Returns
        -------
        lengths : ndarray of shape (d,)
        directions : ndarray of shape (d, d)
            A unit vector in each row.

        Examples
        --------
        >>> from probcost.kernels import RBF
        >>> lengths, directions = RBF(lengthscale=[1, 1], rotate=True, tilt=1 / 4).axes()
        >>> lengths.round(2), directions[0].round(2)
        (array([1.58, 0.79]), array([0.71, 0.71]))
        """
        if self.lengthscale is None or self.sphere is not None:
            raise ValueError("axes needs length scales, as gp.kernel_ has, and no sphere.")
        return principal_axes(np.ravel(self.lengthscale), self.tilt)

    def select_columns(self, schema: Schema) -> list[int]:
        chosen = super().select_columns(schema)
        if self.sphere is None:
            return chosen
        pair = [*map(schema.position, self.sphere)] if np.ndim(self.sphere) == 1 else []
        if len(set(pair)) != 2 or [schema.columns[c].kind for c in pair] != ["numbers"] * 2:
            raise ValueError(
                f"sphere must be two numeric columns, (longitude, latitude), not {self.sphere!r}."
            )
        return pair + [column for column in chosen if column not in pair]

    def bound_to(self, schema: Schema) -> Self:
        if self.rotate not in (True, False) or (self.rotate and self.sphere is not None):
            raise ValueError("rotate must be True or False, and cannot go with sphere.")
        if self.tilt is not None and not self.rotate:
            raise ValueError("tilt needs rotate=True.")
        is_tilted = self.rotate and len(self.select_columns(schema)) > 1
        leaf = self.replacing(roles=self.roles | {"tilt": Role.CORRELATION}) if is_tilted else self
        return super(Radial, leaf).bound_to(schema)

    @property
    def measured_columns(self) -> Positions:
        return self.positions if self.sphere is None else self.positions[1:]

    def measured(self, X: Array) -> Array:
        return X if self.sphere is None else with_km(X, *self.positions[:2])

    @property
    def _is_along_columns(self) -> bool:
        return self.tilt is None and self.sphere is None
