"""The joint model before it is tuned: a linear model of coregionalisation (Goovaerts 1997).

It has the kernel of the most densely observed output, in two parts if that is a sum, and a rough
term for the finest detail. Each of these has its own covariance between the outputs.
"""

from functools import cached_property, reduce
from itertools import combinations
from operator import add, mul

import numpy as np

from ..._data.checks import Array
from ..._data.columns import Column
from ..._data.table import Schema
from ...kernels import Categorical, Coregion, Fixed, Kernel, Linear, Matern, Sum
from ...kernels.base import Leaf
from ...kernels.correlations import odds_of
from ...kernels.hyperparameters import unwrap
from ..inference.fit import Fit
from ..model.data import Data
from ..model.hyperprior import is_series
from ..model.means import Level, Mean, Trend, spread
from ..model.noise import NoiseModel, Pattern
from ..model.settings import Settings
from ..prediction.output import Place
from .correlated import about

_NOISE_SD = 3.0  # of the log of each output's noise, about their common level
_LEAST_SHARE = 0.05  # in the eigenvalues of the first correlations; with less, a climb is slow
_COPY = 0.995  # the correlation of a cheap simulator with a costly one, as a start


class Stack:
    """The observed values of some outputs, one beneath the other."""

    def __init__(
        self, settings: Settings, alone: list[Fit], names: list, keeps_powers: bool, as_copies: bool
    ) -> None:
        self.settings, self.alone, self.keeps_powers = settings, alone, keeps_powers
        self._as_copies = as_copies
        self.leader = max(range(len(alone)), key=lambda i: len(alone[i].data))
        self.places, inputs = Place.of_each(alone, keeps_powers), alone[self.leader].inputs
        marks = (Column(f"output {name}", "numbers") for name in names)
        self.schema = Schema((*inputs.schema.columns, *marks), is_named=True, is_vector=False)
        self.marks = list(range(len(inputs.schema.columns), len(self.schema.columns)))
        data = reduce(Data.joined, (p.data(alone[p.position], inputs) for p in self.places))
        self.mean = self.mean_of(data)
        self.data = about(self.mean, data)

    def mean_of(self, data: Data) -> Mean:
        """A level for each output among these rows, unless the user gave the mean."""
        if not isinstance(self.settings.mean, str):
            return Level(0.0) if data.likelihood.is_additive else self.alone[0].mean
        present = [mark for mark in self.marks if spread(data.X)[mark]]
        return Trend.fit(data.X, data.likelihood.guess(data.y)[0], present)

    def log_jacobian(self, place: Place) -> float:
        return place.log_jacobian(self.alone[place.position].data.y)

    @cached_property
    def kernel(self) -> Kernel:
        """With starts for the correlations, and for the leader's length scales and periods."""
        terms, matrix = [*self._leading_terms(), self._rough_term()], self._correlations()
        if self.settings.mean == "linear" and (sloped := self._sloped()):
            terms.append(Linear(columns=sloped))  # least squares gave each output only rough slopes
        starts = [matrix] * len(terms)
        if self._as_copies:
            signs, unrelated = np.where(matrix[self.leader] < 0, -1, 1), np.eye(len(matrix))
            starts = [unrelated] * len(terms)
            starts[0] = _COPY * np.outer(signs, signs) + (1 - _COPY) * unrelated
        marks = [*map(self.schema.key, self.marks)]
        factors = (Coregion(odds=odds_of(start), columns=marks) for start in starts)
        return reduce(add, map(mul, terms, factors))

    def noise(self) -> NoiseModel:
        """A level, times a factor for each output.

        Tuned ones start from the leader's, as a sparse output alone takes much signal for noise.
        """
        is_tuned, ones = self.settings.noise.is_tuned, np.ones(len(self.alone))
        levels = np.array([fit.hyperparameters.noise.level for fit in self.alone])
        levels /= np.square([place.scale for place in self.places])
        if not levels.all():
            return NoiseModel(0.0)
        tunes_pattern = is_tuned and self.data.likelihood.is_conjugate
        logs = np.log(levels[self.leader] * ones if tunes_pattern else levels)
        sds, weights = _NOISE_SD * ones, logs - logs.mean()
        pattern = Pattern(np.array(self.marks), 0 * ones, ones, ones / len(ones), sds, weights)
        return NoiseModel(float(np.exp(logs.mean())), is_tuned, pattern, tunes_pattern)

    def some_rows(self, most: int, rng: np.random.Generator) -> Data:
        """All values at some of the user's rows. Rows that hold a sparse output come first."""
        X, marks = np.split(self.data.X, [self.marks[0]], axis=1)
        sites = np.unique(X, axis=0, return_inverse=True)[1]
        rarest = np.full(sites.max() + 1, np.inf)
        np.minimum.at(rarest, sites, marks @ marks.sum(axis=0))
        ranks = (rng.random(len(rarest)) * rarest)[sites]
        some = self.data.take(np.sort(np.argsort(ranks, kind="stable")[:most]))
        return about(self.mean_of(some), some)

    def _leading_terms(self) -> list[Kernel]:
        """Its variances are left open, since they were in the leader's units."""
        leader = self.alone[self.leader]
        if leader.is_automatic and is_series(leader.template):  # its many terms keep their shares
            return [leader.kernel.map(_fixed)]

        def opened(leaf: Leaf) -> Leaf:
            is_factor = isinstance(leaf, Categorical) and isinstance(leaf.variance, Fixed)
            if is_factor and leader.is_automatic:
                return leaf
            return leaf.replacing(variance=None, **self._columns(leaf))

        kernel = leader.kernel.map(opened)
        return [kernel.left, kernel.right] if isinstance(kernel, Sum) else [kernel]

    def _columns(self, leaf: Leaf) -> dict:
        """A kernel that reads all columns must not read the marks too."""
        positions = leaf.select_columns(self.alone[self.leader].inputs.schema)
        return {"columns": [*map(self.schema.key, positions)]} if positions else {}

    def _sloped(self) -> list:
        columns = self.alone[0].inputs.table.columns
        return [self.schema.key(i) for i, column in enumerate(columns) if not column.is_categorical]

    def _rough_term(self) -> Kernel:
        leader = self.alone[self.leader]
        columns, leaves = leader.inputs.table.columns, leader.hyperparameters.kernel.leaves()
        read = [c for c in leader.hyperparameters.kernel.read_columns() if c < len(columns)]
        labels = [self.schema.key(c) for c in read if columns[c].is_categorical]
        numbers = [self.schema.key(c) for c in read if not columns[c].is_categorical]
        sphere = next(filter(None, (getattr(leaf, "sphere", None) for leaf in leaves)), None)
        factors: list[Kernel] = [Matern(nu=0.5, columns=numbers, sphere=sphere)] * bool(numbers)
        factors += [Categorical(variance=Fixed(1.0), columns=labels)] * bool(labels)
        return reduce(mul, factors)

    def _correlations(self) -> Array:
        """Of each pair's sparser output with what the denser one's own fit predicts at its rows."""
        matrix = np.eye(len(self.alone))
        for i, j in combinations(np.argsort([len(fit.data) for fit in self.alone]), 2):
            sparse, dense = self.alone[i], self.alone[j]
            guess = dense.optimum.processes[0].predict(dense.inputs(sparse.rows), False)[0]
            a, b = guess - guess.mean(), sparse.data.residual - sparse.data.residual.mean()
            matrix[i, j] = matrix[j, i] = a @ b / (np.linalg.norm(a) * np.linalg.norm(b) or 1.0)
        values, vectors = np.linalg.eigh(matrix)
        matrix = vectors * np.maximum(values, _LEAST_SHARE) @ vectors.T
        return matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))


def _fixed(leaf: Leaf) -> Leaf:
    return leaf.replacing(**{name: Fixed(unwrap(getattr(leaf, name))) for name in leaf.roles})
