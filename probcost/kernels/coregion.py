"""The covariance between outputs, as in the linear model of coregionalisation."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from .._data.checks import Array
from .._data.table import Schema
from . import correlations
from .base import Leaf, Partial, per_entry
from .hyperparameters import Role
from .pairs import Contraction, Pairs, Weights


@dataclass(kw_only=True, eq=False, repr=False)
class Coregion(Leaf):
    r"""The covariance B of some outputs, :math:`x^T B z`, where x and z each mark one output.

    `GPRegressor` makes it for correlated outputs, and multiplies each term of the kernel by one.

    Parameters
    ----------
    variance : None, float, sequence or Fixed
        The diagonal of B. None gives one for each output.
    odds : None, float, sequence or Fixed
        (1 + c) / (1 - c) for the correlation c of each pair (0, 1), (0, 2), ..., (1, 2), ..., given
        all outputs before the pair's first.
    columns : sequence of positions or names, optional
        One for each output, which is 1 in its rows and otherwise 0.

    Examples
    --------
    >>> from probcost.kernels import Coregion
    >>> Coregion(variance=[1, 4], odds=1 / 3)([[1, 0], [0, 1]])
    array([[ 1., -1.],
           [-1.,  4.]])
    """

    variance: Any = None
    odds: Any = None
    columns: Any = None

    roles: ClassVar[dict[str, Role]] = {"variance": Role.EFFECT_VARIANCE, "odds": Role.CORRELATION}

    def bound_to(self, schema: Schema) -> Self:
        if len(self.select_columns(schema)) < 2:
            raise ValueError("Coregion needs a column for each of two or more outputs.")
        return super().bound_to(schema)

    @property
    def root(self) -> Array:
        """The lower Cholesky factor of B."""
        return np.sqrt(self.variance)[:, None] * correlations.factor(self.odds, len(self.positions))

    def formula(self, pairs: Pairs) -> tuple[Array, dict[str, Partial]]:
        size, matrix = len(self.positions), self.root @ self.root.T
        left, right = pairs.features(self.positions, np.asarray, self.positions.tobytes())
        mixed_left, mixed_right = np.tensordot(matrix, left, 1), np.tensordot(matrix, right, 1)

        def variance(weights: Weights, over: Contraction) -> Any:
            both = over.products(weights, left, mixed_right) + over.products(
                weights, mixed_left, right
            )
            return per_entry(both / 2, self.variance)

        def odds(weights: Weights, over: Contraction) -> Array:
            first, second = np.nonzero(~np.eye(size, dtype=bool))
            stds = np.sqrt(matrix.diagonal())
            slopes = (
                correlations.slopes(self.odds, size)[:, first, second] * stds[first] * stds[second]
            )
            return slopes @ over.products(weights, left[first], right[second])

        def inputs(weights: Weights, over: Contraction) -> Array:
            return over.products(weights, np.ones_like(left), mixed_right)

        values = pairs.dot(left, mixed_right, np.ones(size))
        return values, {"variance": variance, "odds": odds, "inputs": inputs}
