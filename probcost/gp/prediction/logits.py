"""What a classifier's fit predicts: its functions at some rows, and each class's probability."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..._data.checks import Array
from ..inference.fit import Fit
from .predictive import mixed_moments


class Logits(NamedTuple):
    """A mixture over the fit's members. Moments have shape (members, functions, rows)."""

    likelihood: Any
    weights: Array  # (members, rows), or broadcastable to it
    means: Array
    variances: Array

    @classmethod
    def at(cls, fit: Fit, X: Array) -> Self:
        each = [[model.predict(X) for model in member.models] for member in fit.members()]
        return cls(fit.likelihood, fit.weights[:, None], *np.moveaxis(np.array(each), 2, 0))

    @classmethod
    def left_out(cls, fit: Fit, rows: NDArray[np.intp]) -> Self:
        """At some rows of the data, each given the others and without its say in the weights."""
        each = np.array([member.left_out()[:2] for member in fit.members()])[..., rows]
        logits = cls(fit.likelihood, fit.weights[:, None], *each.swapaxes(0, 1))
        own = logits._by_member()[:, np.arange(len(rows)), fit.y[rows].astype(int)]
        weights = logits.weights / np.maximum(own, 1e-300)
        return logits._replace(weights=weights / weights.sum(axis=0))

    def moments(self) -> tuple[Array, Array]:
        """Of shape (functions, rows)."""
        return mixed_moments(self.weights[:, None], self.means, self.variances)

    def probabilities(self) -> Array:
        """Of shape (rows, classes)."""
        mixed = (self.weights[..., None] * self._by_member()).sum(axis=0)
        return mixed / mixed.sum(axis=1, keepdims=True)

    def _by_member(self) -> Array:
        return np.array(list(map(self.likelihood.probabilities, self.means, self.variances)))
