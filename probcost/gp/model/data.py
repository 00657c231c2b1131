"""The training rows of one output."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..._data.checks import Array
from .likelihoods import GAUSSIAN, Likelihood
from .means import Mean


@dataclass(frozen=True)
class Data:
    """Observations with their likelihood, and the `targets` that solvers take in their place."""

    X: Array
    y: Array
    y_var: Array  # the known part of each row's noise
    offset: Array  # the mean's known part
    # The mean's basis functions, then y less the offset. Where y is no noisy value of the function,
    # as with labels, the likelihood's guess at the function stands in for it.
    targets: Array
    likelihood: Likelihood = GAUSSIAN

    @classmethod
    def of(
        cls, mean: Mean, X: Array, y: Array, y_var: Any = 0.0, likelihood: Likelihood = GAUSSIAN
    ) -> Self:
        offset = np.array(mean.offset(X))
        targets = np.column_stack([mean.basis(X), likelihood.guess(y)[0] - offset])
        if likelihood.is_conjugate:  # rounded as a saved file, which holds only the targets, has it
            y = offset + targets[:, -1]
        return cls(X, y, np.full(len(y), y_var), offset, targets, likelihood)

    def __len__(self) -> int:
        return len(self.X)

    @property
    def residual(self) -> Array:
        return self.targets[:, -1]

    def null_evidence(self) -> float:
        """The evidence of a function that is no more than its mean."""
        y = self.residual if self.likelihood.is_conjugate else self.y
        return self.likelihood.null_evidence(y, self.y_var)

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
        return {name: part for name, part in vars(self).items() if isinstance(part, np.ndarray)}
