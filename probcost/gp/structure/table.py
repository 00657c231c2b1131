"""What the search knows of the rows, and the terms and penalties that follow from it."""

from functools import cached_property, reduce
from operator import mul

import numpy as np
from numpy.typing import NDArray

from ..._data.checks import Array
from ..._data.table import LARGEST, Schema
from ...kernels import Categorical, Fixed, Kernel, Linear, Matern, Periodic, Radial
from ..model.data import Data
from ..model.means import spread
from ..model.periods import most_cycles
from .terms import Structure, drift, head, smoothness

LEAST_CYCLES = 2.5  # any smooth curve can pass for fewer
_LEAST_MEMORY = 1.5  # cycles over which a drifting pattern must last
_LEAST_VALUES = 10  # in a column, for a period to be told from chance
_SLOW = 0.25  # of the span: a longer length scale is seen too few times to be known

# In nats. An extra number gains half a nat by chance, and more than 2 about once in twenty.
_PER_NUMBER = 2.0
_FOR_CHANGE = 1.5  # for any kernel but the default
_FOR_SMOOTH_TREND = 3.0  # which would carry its last bend into a forecast


def in_bulk(x: Array) -> NDArray[np.bool_]:
    """All but the few wild values, if there are any."""
    low, high = np.quantile(x, [0.05, 0.95])
    return (np.abs(x - (low + high) / 2) <= 5 * (high - low)) | (low == high)


class Table:
    def __init__(self, inputs: Schema, data: Data) -> None:
        self.inputs, self.data = inputs, data
        self.spans = np.array([np.ptp(x[in_bulk(x)]) for x in data.X.T])
        self.variance = float(data.residual.var())
        labelled = np.array([column.is_categorical for column in inputs.columns])
        self.numeric = np.flatnonzero(~labelled)
        self.varying = np.flatnonzero(~labelled & (spread(data.X) > 0)).tolist()
        self._labels = [inputs.key(i) for i in np.flatnonzero(labelled).tolist()]

    @cached_property
    def cycles(self) -> dict[int, float]:
        """For each column that could show a period, how many cycles it could show."""
        columns = {c: x[in_bulk(x)] for c, x in enumerate(self.data.X.T) if c in self.varying}
        return {c: most_cycles(x) for c, x in columns.items() if len(np.unique(x)) >= _LEAST_VALUES}

    @cached_property
    def chance_gain(self) -> float:
        """The nats that the best of all periods gains in pure noise."""
        return float(np.log(max(sum(self.cycles.values()), 1)))

    def column(self, term: Kernel) -> int:
        """That of a trend or a season."""
        return self.inputs.position(head(term).columns[0])

    @cached_property
    def trends(self) -> list[Kernel]:
        """One for each column, about as steep as least squares makes it."""
        X, y = self.data.X[:, self.varying], self.data.residual
        centres, spreads = X.mean(axis=0), X.std(axis=0)
        standard = (X - centres) / spreads
        gram = standard.T @ standard + np.eye(X.shape[1])
        slopes = np.linalg.solve(gram, standard.T @ (y - y.mean()))
        sizes = np.sqrt(slopes**2 + self.variance / len(y)) / spreads
        return [
            Linear(variance=size**2, center=centre, columns=[self.inputs.key(column)])
            for column, size, centre in zip(self.varying, sizes, centres, strict=True)
            if 1 / LARGEST < size < LARGEST
        ]

    def season(self, column: int, period: float, variance: float, sharpness: float = 1.0) -> Kernel:
        """A pattern that repeats exactly. Labels may each have their own."""
        keys = [self.inputs.key(column)]
        factors: list[Kernel] = [
            Periodic(period=period, lengthscale=sharpness, variance=variance, columns=keys)
        ]
        if self._labels:
            lengths = np.full(len(self._labels), 10.0)
            factors += [Categorical(lengthscale=lengths, variance=Fixed(1.0), columns=self._labels)]
        return reduce(mul, factors)

    def drifting(self, season: Kernel, length: float) -> Kernel:
        """The pattern as a random walk, which takes no more states than one that is fixed."""
        keys = head(season).columns
        return season * Matern(nu=0.5, lengthscale=length, variance=Fixed(1.0), columns=keys)

    def lengths(self, scale: Kernel) -> Array:
        """A scale's length scale for every column; infinite for labels."""
        lengths = np.full(len(self.spans), np.inf)
        lengths[self.numeric] = head(scale).lengthscale
        return lengths

    def stretched(self, scale: Kernel, share: float) -> Array:
        """A scale's length scales, with this share of its span for each column that varies."""
        lengths = self.lengths(scale)
        lengths[self.varying] = share * self.spans[self.varying] * len(self.varying) ** 0.5
        return lengths[self.numeric]

    def change(self, scale: Kernel) -> float:
        """About how much of a scale's variance shows within the range of the data."""
        leaf, spans = head(scale), (self.spans / self.lengths(scale))[self.varying]
        squared = float(spans @ spans) + bool(self._labels)
        return leaf.variance * min(squared, 1) ** min(smoothness(leaf), 1)

    def slow_scales(self, structure: Structure) -> list[Kernel]:
        """In a series with several terms, the scales that act as a trend."""
        if len(self.varying) > 1 or len(structure.terms) == 1:
            return []
        (column,), scales = self.varying, structure.of_kind(Radial)
        return [k for k in scales if self.lengths(k)[column] > _SLOW * self.spans[column]]

    def penalty(self, structure: Structure) -> float:
        """Minus the log of a structure's prior, with the choices that were made to find it."""
        slow = self.slow_scales(structure)
        return (
            _PER_NUMBER * self.size(structure)
            - structure.forgone
            + _FOR_SMOOTH_TREND * sum(smoothness(head(scale)) > 1.5 for scale in slow)
            + _FOR_CHANGE * (not structure.is_default)
            + len(structure.places(Linear)) * np.log(2 * len(self.varying))
            + sum(map(self._for_period, structure.of_kind(Periodic)))
        )

    def _for_period(self, season: Kernel) -> float:
        """In place of one number's penalty. Of aliases, the longest costs least."""
        column = self.column(season)
        share = self.spans[column] / head(season).period / self.cycles[column]
        return self.chance_gain + 0.5 * (1 + np.log(share)) - _PER_NUMBER

    def size(self, structure: Structure) -> int:
        """How many numbers its kernel has to tune."""
        constant = len(self.numeric) - len(self.varying)
        leaves = structure.kernel.bind(self.inputs).leaves()
        count = sum(np.size(getattr(leaf, name)) for leaf in leaves for name in leaf.tuned)
        return count - constant * len(structure.places(Radial))

    def is_plausible(self, structure: Structure) -> bool:
        """Whether every season is seen to repeat, and outlasts its own period."""
        for season in structure.of_kind(Periodic):
            period, change = head(season).period, drift(season)
            column = self.column(season)
            if not LEAST_CYCLES <= self.spans[column] / period <= self.cycles[column] + 0.5:
                return False
            if change and change.lengthscale < _LEAST_MEMORY * period:
                return False
        return True
