"""New rows as a latent function sees them, with what is unknown of their inputs allowed for."""

from typing import Any, NamedTuple, Self

import numpy as np

from ..._data.checks import Array
from ..inference.fit import Fit
from ..inference.process import Process


class Rows(NamedTuple):
    """The model's rows. One with missing numbers is a mixture over imputations (Rubin 1987)."""

    X: Array
    incomplete: np.ndarray | None = None  # the rows with missing numbers
    imputations: Any = None  # of those, with shape (draws, rows, columns)
    novelty: Array | None = None  # each row's variance from a new value in a constant column

    @classmethod
    def of(cls, fit: Fit, X: Array) -> Self:
        rows, novelty = fit.inputs(X), None
        if rows is X and not fit.inputs.constant:
            return cls(X)
        if fit.inputs.constant and (is_novel := fit.inputs.is_novel(X)).any():
            novelty = is_novel * fit.data.residual.var()
        return cls(rows, *fit.inputs.imputations(X), novelty)

    @property
    def are_known(self) -> bool:
        return self.incomplete is None and self.novelty is None

    def predict(self, process: Process, variance: bool = True) -> tuple[Array, Array]:
        means, variances = process.predict(self.X, variance)
        if self.are_known:
            return means, variances
        shift, spread = self.uncertainty(process)
        return means + shift, variances + spread if variance else variances

    def joint(self, process: Process) -> tuple[Array, Array]:
        mean, covariance = process.joint(self.X)
        shift, spread = self.uncertainty(process)
        covariance[np.diag_indices(len(self.X))] += spread
        return mean + shift, covariance

    def sample(self, process: Process, count: int, rng: np.random.Generator) -> Array:
        draws = process.sample(self.X, count, rng)
        if self.are_known:
            return draws
        shift, spread = self.uncertainty(process)
        return draws + rng.normal(shift, np.sqrt(spread), draws.T.shape).T

    def uncertainty(self, process: Process) -> tuple[Array, Array]:
        """What unknown inputs add to the mean and to the variance of each row."""
        shift, spread = np.zeros((2, len(self.X)))
        if self.incomplete is not None:
            rows = np.concatenate([self.X[self.incomplete], *self.imputations])
            center, *means = process.predict(rows, False)[0].reshape(-1, len(self.incomplete))
            shift[self.incomplete] = np.mean(means, axis=0) - center
            spread[self.incomplete] = np.var(means, axis=0)
        return shift, spread if self.novelty is None else spread + self.novelty


def unknown_inputs(fit: Fit, X: Array) -> Array:
    """The mean square of what a fit cannot know of training rows, which acts on it as noise."""
    shift, spread = Rows.of(fit, X).uncertainty(fit.optimum.processes[0])
    return shift**2 + spread
