"""Predicting a point from the coefficients, and from what those leave of its nearest rows.

Given w and b, the rest of the function is kriged with weights L. So a prediction is linear in w and
b, with the point's own features less L times those of its neighbours.
"""

import numpy as np
from scipy import sparse

from ...._data.checks import Array
from ....kernels import Kernel
from ..inducing.basis import label_columns
from ..neighbors.kriging import Kriging
from ..neighbors.nearness import Indices
from ..parts import Part
from .system import Loadings, System

_STEP = 1e-5  # of the central differences in X, in standard deviations of a column


class FullScaleKriging(Kriging):
    def __init__(self, system: System, targets: Array, kernel: Kernel, points: int) -> None:
        X, solution = system.layout.X, system.solve(targets)
        super().__init__(system.terms.rest, X, solution.residuals, system.noise)
        self.system, self.solution, self.whole = system, solution, kernel
        self.points, self.evidence = points, system.evidence(solution)
        self.features = system.loadings.dense[:, : len(system.basis)]
        self._steps = _STEP * X.std(axis=0)

    def features_at(self, X: Array, of: Kernel | Part | None = None) -> Array:
        basis = self.system.basis
        return basis.cross(X, of).T @ basis.inverse.T

    def moments(self, X: Array, members: Indices) -> Array:
        return self._moments(self.loadings(X), *self.regression(X, members), X)

    def part(self, X: Array, count: int, part: Part) -> Array:
        """As `predict`, for one part of the process."""
        rest, curves, labels = self.system.terms.split(part)
        weights, variance = sparse.csr_array((len(X), len(self.X))), np.zeros(len(X))
        features = np.zeros((len(X), len(self.system.basis)))
        if rest.pieces:
            features = self.features_at(X, rest)
            weights, variance = self.regression(X, self.neighbours(X, count), rest)
        own = self.loadings(X, features, curves, labels)
        return self._moments(own, weights, variance, X, labels)

    def left_out(self, rows: Indices, count: int) -> Array:
        """The row is also taken out of the coefficients' posterior, which is a rank-one change."""
        system, X = self.system, self.X[rows]
        own, (weights, variance) = self.loadings(X), self.regression(X, self.others(rows, count))
        moments, inverse = self._moments(own, weights, variance, X), system.inverse_rows(rows)
        pull = Loadings(*(inverse @ part for part in system.loadings))
        learnt, reach = system.covariances(pull, pull, own.less(weights, system.loadings))
        precision = inverse[np.arange(len(rows)), rows] - learnt
        # Where labels of several columns are all rare, their diagonal covariance takes too much.
        precision = np.maximum(precision, 1 / (self.whole.diagonal(X) + self.noise[rows]))
        change = np.column_stack([-self.solution.solved[rows], reach])
        return moments + change * (reach / precision)[:, None]

    def gradients(self, task: tuple[Array, Array], count: int, first: Array) -> Array:
        """By central differences, with each point's neighbours and labels held as they are."""
        (X, second), members = task, self.neighbours(task[0], count)
        result, labels = np.zeros((len(X), 2, X.shape[1])), self.loadings(X).labels

        def both(moved: Array) -> Array:
            own = self.loadings(moved)._replace(labels=labels)
            moments = self._moments(own, *self.regression(moved, members), X)
            means = moments[:, :-1]
            return np.column_stack([means @ first, moments[:, -1] + np.vecdot(means, second)])

        for column in np.setdiff1d(np.flatnonzero(self._steps), label_columns(self.kernel, X)):
            step = np.eye(X.shape[1])[column] * self._steps
            up, down = X + step, X - step
            result[:, :, column] = (both(up) - both(down)) / (up - down)[:, [column]]
        return result

    def unseen(self, X: Array, held: Array | float = 1.0) -> sparse.csr_array:
        return self.system.layout.levels.unseen(X, self.system.terms.label_sds * held)

    def loadings(
        self,
        X: Array,
        features: Array | None = None,
        curves: Array | float = 1.0,
        labels: Array | float = 1.0,
    ) -> Loadings:
        terms, levels = self.system.terms, self.system.layout.levels
        features = self.features_at(X) if features is None else features
        dense = np.hstack([features, terms.features(X) * curves])
        return Loadings(dense, levels.features(levels.codes(X), terms.label_sds * labels))

    def _moments(
        self,
        own: Loadings,
        weights: sparse.csr_array,
        variance: Array,
        X: Array,
        labels: Array | float = 1.0,
    ) -> Array:
        means = own.at(self.solution.w, self.solution.b) + weights @ self.targets
        net = own.less(weights, self.system.loadings)
        of_unseen = self.unseen(X, labels).power(2).sum(axis=1)
        return np.column_stack([means, variance + self.system.covariances(net, net)[0] + of_unseen])
