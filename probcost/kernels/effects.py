"""Additive kernels, in which each column acts by itself (Duvenaud, Nickisch and Rasmussen 2011).

Among many columns no two rows are near each other, and a radial kernel learns little. With these,
every row tells something of every column's effect.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy.special import ndtr

from .._data.checks import Array
from .._data.columns import Kind
from .._data.table import Schema
from .._util.chunks import row_chunks
from .base import Leaf, Partial, per_entry
from .hyperparameters import Role, read_vector
from .pairs import Contraction, Diagonal, Pairs, Weights
from .state_space import MAX_STATES, EffectForm, Form, TableForm
from .structured import Categorical

ORDERS = np.arange(1.0, 9.0)  # of the cosines; finer detail is left to other terms


def cosines(z: Array, orders: Array) -> Array:
    """Waves over the normal quantiles of standard scores z, which level off far from the data."""
    return -(2**0.5) * np.cos(np.pi * orders * ndtr(z))


@dataclass(kw_only=True, eq=False, repr=False)
class MainEffects(Leaf):
    r"""A smooth curve for each column, :math:`\sum_c v_c \sum_j w_j \phi_j(x_c) \phi_j(z_c)`.

    The features are :math:`\phi_j(x) = \sqrt 2 \cos(\pi j \Phi((x - m) / s))` for j from 1 to 8.
    Their weights are proportional to :math:`j^{-2 a}`, and sum to 1.

    Parameters
    ----------
    variance : None, float, sequence or Fixed
        None gives one for each column.
    decay : None, float or Fixed
        The exponent a. The larger it is, the smoother the curves are.
    center, scale : None, float or sequence
        m and s, which are never tuned. By default each column's mean and standard deviation, or 0
        and 1 outside a fit.
    columns
        As for `Radial`.

    Examples
    --------
    >>> from probcost.kernels import MainEffects
    >>> MainEffects(decay=20.0)([[-9, 0]], [[-9, 5], [9, 5]]).round(4)
    array([[ 2., -2.]])
    """

    variance: Any = None
    decay: Any = None
    center: Any = None
    scale: Any = None
    columns: Any = None

    roles: ClassVar[dict[str, Role]] = {"variance": Role.EFFECT_VARIANCE, "decay": Role.SHAPE}

    def bound_to(self, schema: Schema) -> Self:
        bound = super().bound_to(schema)
        kinds: list[Kind] = ["numbers"] * len(bound.positions)
        for name in ("center", "scale"):
            if (value := getattr(self, name)) is not None:
                setattr(bound, name, read_vector(value, f"{name} of MainEffects", kinds))
        return bound

    def placed(self, X: Array) -> Self:
        columns = X[:, self.positions]
        return self._standardised(columns.mean(axis=0), columns.std(axis=0))

    def with_defaults(self) -> Self:
        return super().with_defaults()._standardised(np.zeros(1), np.ones(1))

    def unbound(self, template: Leaf) -> Leaf:
        return super().unbound(template).set_params(center=+self.center, scale=+self.scale)

    def terms(self) -> list[Leaf]:
        return self.by_column("variance", "center", "scale")

    def formula(self, pairs: Pairs) -> tuple[Array, dict[str, Partial]]:
        """Features have shape (columns * orders, ...), with each column's orders together."""
        count = len(self.positions)
        sizes = np.outer(np.broadcast_to(self.variance, count), self.shares).ravel()
        key = (self.positions.tobytes(), self.center.tobytes(), self.scale.tobytes())
        sides = cache(lambda: pairs.features(self.positions, self.features, key))
        sums: list = []
        if isinstance(pairs, Diagonal):  # the features of a million rows would take gigabytes
            chunks = (
                pairs.X[rows].T[self.positions] for rows in row_chunks(len(pairs.X), len(sizes))
            )
            values = np.concatenate([[], *(sizes @ self.features(x) ** 2 for x in chunks)])
        else:
            values = pairs.dot(sides()[0], sides()[1], sizes)

        def by_feature(weights: Weights, over: Contraction, left: Array) -> Array:
            totals = (over.products(weights, left, sides()[1]).T * sizes).T
            return totals.reshape(count, len(ORDERS), *totals.shape[1:])

        def once(weights: Weights, over: Contraction) -> Array:
            if not (sums and sums[0] is weights and sums[1] is over):
                sums[:] = weights, over, by_feature(weights, over, sides()[0])
            return sums[2]

        def decay(weights: Weights, over: Contraction) -> list:
            return [self.share_slopes @ once(weights, over).sum(axis=0)]

        def inputs(weights: Weights, over: Contraction) -> Array:
            slopes = pairs.features(self.positions, self._slopes)[0]
            return by_feature(weights, over, slopes).sum(axis=1)

        return values, {
            "variance": lambda *at: per_entry(once(*at).sum(axis=1), self.variance),
            "decay": decay,
            "inputs": inputs,
        }

    def state_space(self) -> Form | None:
        return EffectForm(self)

    def _standardised(self, center: Array, scale: Array) -> Self:
        return self.replacing(
            center=center if self.center is None else self.center,
            scale=np.where(scale > 0, scale, 1.0) if self.scale is None else self.scale,
        )

    @property
    def shares(self) -> Array:
        """The weights of the orders."""
        shares = ORDERS ** (-2 * self.decay)
        return shares / shares.sum()

    @property
    def share_slopes(self) -> Array:
        """The derivatives of their logs in the log of the decay."""
        return -2 * self.decay * (np.log(ORDERS) - self.shares @ np.log(ORDERS))

    def features(self, x: Array) -> Array:
        """Of columns that lie along the first axis."""
        z = (x.T - self.center) / self.scale
        # These are the `cosines`, by a recurrence that takes a fifth of the time.
        waves = -(2**0.5) * chebvander(np.cos(np.pi * ndtr(z)), len(ORDERS))[..., 1:]
        return waves.reshape(*z.shape[:-1], -1).T

    def _slopes(self, x: Array) -> Array:
        z = ((x.T - self.center) / self.scale)[..., None]
        rates = np.pi**0.5 * ORDERS * np.exp(-0.5 * z**2) / self.scale[:, None]
        return (rates * np.sin(np.pi * ORDERS * ndtr(z))).reshape(*z.shape[:-2], -1).T


@dataclass(kw_only=True, eq=False, repr=False)
class LabelEffects(Leaf):
    r"""An independent offset for each label of each column, :math:`\sum_c v_c [x_c = z_c]`.

    These are the random intercepts of a multilevel model.

    Parameters
    ----------
    variance : None, float, sequence or Fixed
        None gives one for each column.
    columns : sequence of positions or names, optional
        As for `Categorical`.

    Examples
    --------
    >>> from probcost.kernels import LabelEffects
    >>> LabelEffects(variance=[1, 2])([["a", "x"]], [["a", "x"], ["b", "x"]])
    array([[3., 2.]])
    """

    variance: Any = None
    columns: Any = None

    roles: ClassVar[dict[str, Role]] = {"variance": Role.EFFECT_VARIANCE}

    select_columns = Categorical.select_columns
    labels: ClassVar[int]  # once bound, how many its first column has; 0 if it holds numbers

    def bound_to(self, schema: Schema) -> Self:
        bound = super().bound_to(schema)
        column = schema.columns[bound.positions[0]]
        return bound.replacing(labels=2 if column.kind == "booleans" else len(column.levels))

    def state_space(self) -> Form | None:
        """One further effect serves all later labels, and another the missing ones."""
        if not 0 < self.labels < MAX_STATES:
            return None
        return TableForm(self, table=np.eye(self.labels + 2))

    def terms(self) -> list[Leaf]:
        return self.by_column("variance")

    def formula(self, pairs: Pairs) -> tuple[Array, dict[str, Partial]]:
        sizes = np.broadcast_to(self.variance, len(self.positions))
        matches = pairs.matches(self.positions)

        def variance(weights: Weights, over: Contraction) -> list:
            return per_entry((over.totals(weights, matches).T * sizes).T, self.variance)

        return np.tensordot(sizes, matches, 1), {"variance": variance}
