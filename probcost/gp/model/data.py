"""The training rows of one output."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..._data.checks import Array
from .likelihoods import GAUSSIAN, Likelihood
from .means import Mean
from .transform import Transform


@dataclass(frozen=True)
class Data:
    """Observations with their likelihood, and the `targets` that solvers take in their place."""

    X: Array
    y: Array
    y_var: Array  # the known part of each row's noise
    weights: Array
    unexplained: Array  # the variance that each row has from inputs that are missing
    inflation: Array  # the factor on a training row's noise that discounts it as an outlier
    offset: Array  # the mean's known part
    # The mean's basis functions, then the transformed y less the offset. Where y is no noisy value
    # of the function, as with labels, the likelihood's guess at the function stands in for it.
    targets: Array
    likelihood: Likelihood = GAUSSIAN
    transform: Transform = field(default_factory=Transform)

    @classmethod
    def of(
        cls,
        mean: Mean,
        X: Array,
        y: Array,
        y_var: Any = 0.0,
        likelihood: Likelihood = GAUSSIAN,
        weights: Any = 1.0,
    ) -> Self:
        offset = np.array(mean.offset(X))
        targets = np.column_stack([mean.basis(X), likelihood.guess(y)[0] - offset])
        y_var, weights, zeros = (np.full(len(y), x) for x in (y_var, weights, 0.0))
        return cls(X, y, y_var, weights, zeros, zeros + 1, offset, targets, likelihood)

    def transformed(self, transform: Transform) -> Self:
        if transform.is_identity and self.transform.is_identity:
            return replace(self, transform=transform)
        targets = self.targets_for(transform(self.y) - self.offset)
        return replace(self, targets=targets, transform=transform)

    def about(self, mean: Mean) -> Self:
        """With the known part of another mean."""
        return replace(self, offset=np.array(mean.offset(self.X))).transformed(self.transform)

    @cached_property
    def log_jacobian(self) -> float:
        return float(self.transform.log_slope(self.y).sum())

    @cached_property
    def known_noise(self) -> Array:
        """On the transformed scale."""
        if not self.y_var.any():
            return self.unexplained
        return self.y_var * np.exp(2 * self.transform.log_slope(self.y)) + self.unexplained

    def __len__(self) -> int:
        return len(self.X)

    @property
    def residual(self) -> Array:
        return self.targets[:, -1]

    def null_evidence(self) -> float:
        """The evidence of a function that is no more than its mean."""
        y = self.residual if self.likelihood.is_conjugate else self.y
        return self.likelihood.null_evidence(y, self.y_var) + self.log_jacobian

    def targets_for(self, residual: Array) -> Array:
        return np.column_stack([self.targets[:, :-1], residual])

    def take(self, rows: Any) -> Self:
        return replace(self, **{name: part[rows] for name, part in self._arrays().items()})

    def subset(self, rows: Any) -> Self:
        """Rows to tune on. Slopes of the mean stay as they are: few rows may not determine them."""
        part = self.take(rows)
        has_slopes = part.targets.shape[1] > 2
        return replace(part, targets=part.targets[:, [0, -1]]) if has_slopes else part

    def joined(self, other: Self) -> Self:
        pairs = {name: (part, getattr(other, name)) for name, part in self._arrays().items()}
        arrays: dict = {name: np.concatenate(pair) for name, pair in pairs.items()}
        return replace(self, **arrays)

    def _arrays(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.type is Array}
