"""What the search knows of the rows, and the terms and penalties that follow from it."""

from functools import cached_property, reduce
from operator import mul

import numpy as np

from ..._checks import Array
from ..._table import Schema
from ...kernels import Categorical, Fixed, Kernel, Linear, Matern, Periodic, Radial
from ..means import spread
from ..objective import Data
from ..periods import most_cycles
from .terms import Structure, drift, head

LEAST_CYCLES = 2.5  # any smooth curve can pass for fewer
_LEAST_VALUES = 10  # in a column, for a period to be told from chance

# In nats. An extra number gains half a nat by chance, and more than 2 about once in twenty.
_PER_NUMBER = 2.0
_FOR_CHANGE = 1.5  # for any kernel but the default
CAUTION = 2.0  # given up for a wandering slope, which puts it at the end of its 95% interval


class Table:
    def __init__(self, inputs: Schema, data: Data) -> None:
        self.inputs, self.data = inputs, data
        self.spans = np.ptp(data.X, axis=0)
        labelled = np.array([column.is_categorical for column in inputs.columns])
        self.numeric = np.flatnonzero(~labelled)
        self.varying = np.flatnonzero(~labelled & (spread(data.X) > 0)).tolist()
        self._labels = [inputs.key(i) for i in np.flatnonzero(labelled).tolist()]

    @cached_property
    def cycles(self) -> dict[int, float]:
        """For each column that could show a period, how many cycles it could show."""
        columns = {c: self.data.X[:, c] for c in self.varying}
        return {c: most_cycles(x) for c, x in columns.items() if len(np.unique(x)) >= _LEAST_VALUES}

    @cached_property
    def luck(self) -> float:
        """The nats that the best of all periods gains in pure noise."""
        return float(np.log(max(sum(self.cycles.values()), 1)))

    def column(self, term: Kernel) -> int:
        """That of a trend or a season."""
        return self.inputs.position(head(term).columns[0])

    def trend(self, column: int, variance: float) -> Kernel:
        center = float(self.data.X[:, column].mean())
        return Linear(variance=variance, center=center, columns=[self.inputs.key(column)])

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

    def penalty(self, structure: Structure) -> float:
        """Minus the log of a structure's prior, with the choices that were made to find it."""
        return (
            _PER_NUMBER * self.size(structure)
            - CAUTION * (structure.wandering is not None)
            + _FOR_CHANGE * (not structure.is_default)
            + len(structure.places(Linear)) * np.log(2 * len(self.varying))
            + len(structure.places(Periodic)) * (self.luck - _PER_NUMBER)
        )

    def size(self, structure: Structure) -> int:
        """How many numbers its kernel has to tune."""
        constant = len(self.numeric) - len(self.varying)
        leaves = structure.kernel.bind(self.inputs).leaves()
        count = sum(np.size(getattr(leaf, name)) for leaf in leaves for name in leaf.tuned)
        return count - constant * len(structure.places(Radial))

    def is_plausible(self, structure: Structure) -> bool:
        """Whether every season is seen to repeat, and outlasts its own period."""
        for place in structure.places(Periodic):
            season = structure.terms[place]
            period, change = head(season).period, drift(season)
            if self.spans[self.column(season)] < LEAST_CYCLES * period:
                return False
            if change and change.lengthscale < period:
                return False
        return True
