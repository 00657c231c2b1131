"""A kernel for parameters on a log scale, which takes their raw values."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from .._data.checks import Array
from . import Matern
from .base import Leaf, Partial, per_entry, proportional
from .hyperparameters import Role
from .pairs import Contraction, Pairs, Weights, times


@dataclass(kw_only=True, eq=False, repr=False)
class LogMatern(Leaf):
    """The Matérn 5/2 kernel of the natural logs of positive columns."""

    lengthscale: Any = None
    variance: Any = None
    columns: Any = None

    roles: ClassVar[dict[str, Role]] = {
        "lengthscale": Role.RELATIVE_LENGTH,
        "variance": Role.VARIANCE,
    }

    def formula(self, pairs: Pairs) -> tuple[Array, dict[str, Partial]]:
        terms = list(np.broadcast(self.positions, self.lengthscale))
        gaps = [
            np.subtract(*pairs.sides(column, positive_log)) / length for column, length in terms
        ]
        profile, slope = Matern().profile_and_slope(np.sum(np.square(gaps), axis=0))
        values = self.variance * profile

        def lengthscale(weights: Weights, over: Contraction) -> list:
            weighted = times(weights, -2 * self.variance * slope())
            return per_entry([over.total(weighted, gap**2) for gap in gaps], self.lengthscale)

        def inputs(weights: Weights, over: Contraction) -> list:
            weighted = times(weights, 2 * self.variance * slope())
            return [
                over.total(weighted, gap / (length * pairs.sides(column)[0]))
                for gap, (column, length) in zip(gaps, terms, strict=True)
            ]

        return values, {
            "lengthscale": lengthscale,
            "variance": proportional(values),
            "inputs": inputs,
        }


def positive_log(x: Array) -> Array:
    if (x <= 0).any():
        raise ValueError(
            f"A log-scale parameter must be positive, not {x.min():g}. Pass its raw value."
        )
    return np.log(x)
