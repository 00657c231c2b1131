"""A model's hyperparameters, and their layout in named blocks of one vector, theta."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ..._data.checks import Array
from ..._data.table import Schema
from ...kernels import Kernel
from ...kernels.base import Leaf
from ...kernels.hyperparameters import Role
from ...kernels.pairs import ByRow, Diagonal, Positions
from ..solvers.base import Noise, Solver
from .data import Data
from .noise import NoiseModel


class Block(NamedTuple):
    """The entries of theta that hold the logs of one hyperparameter."""

    name: str  # such as "Matern.lengthscale"
    role: Role
    entries: slice
    columns: Positions
    leaf: Leaf | None = None  # the kernel that it belongs to

    @property
    def size(self) -> int:
        return self.entries.stop - self.entries.start


@dataclass(frozen=True)
class Hyperparameters:
    """A bound kernel and a noise model. Theta holds what is tunable in them, in that order."""

    kernel: Kernel
    noise: NoiseModel
    headroom: float = 1.0  # the multiple of the solver's noise floor that the noise keeps above

    @property
    def theta(self) -> Array:
        return np.append(np.log(self.kernel.tuned_values()), self.noise.theta)

    def at(self, theta: Array) -> Self:
        kernel = self.kernel.with_values(np.exp(theta))
        return type(self)(kernel, self.noise.at(theta), self.headroom)

    @property
    def blocks(self) -> list[Block]:
        blocks, end = [], 0
        for leaf, owner in zip(self.kernel.leaves(), self.kernel.leaf_names(), strict=True):
            for name in leaf.tuned:
                entries = slice(end, end := end + np.size(getattr(leaf, name)))
                role = leaf.roles[name]
                blocks.append(Block(f"{owner}.{name}", role, entries, leaf.positions, leaf))
        if self.noise.is_tuned:
            blocks.append(Block("noise", Role.NOISE, slice(end, end + 1), np.zeros(0, np.intp)))
        return blocks

    def names(self, schema: Schema) -> list[str]:
        """A name for each entry of theta, such as ``Matern.lengthscale[age]``."""
        names = []
        for block in self.blocks:
            by_column = [f"{block.name}[{schema.names[column]}]" for column in block.columns]
            names += by_column if block.size > 1 else [block.name]
        return names

    def row_noise(self, data: Data, solver: Solver) -> Noise:
        """Each row's noise variance, raised where needed to the least that the solver allows."""
        floor = self.headroom * solver.noise_floor(len(data)) * data.likelihood.is_additive
        variance, jacobian = noise = self.noise.of_rows(data)
        pairs = Diagonal(data.X)
        prior, pullback = self.kernel.evaluate(pairs)
        least = floor * prior
        if (variance >= 2 * least).all():
            return noise
        # A parabola joins the two smoothly; a search would zigzag along a kink.
        slope = np.divide(variance, 2 * least, np.ones_like(variance), where=variance < 2 * least)
        jacobian = np.vstack([*pullback(floor * (1 - slope**2), ByRow(pairs)), jacobian * slope])
        return Noise(np.where(slope < 1, least * (1 + slope**2), variance), jacobian)

    def jitter(self, data: Data, solver: Solver) -> Array:
        """For each row, the variance that `row_noise` adds to keep rounding error in check."""
        return self.row_noise(data, solver).variance - self.noise.of_rows(data).variance

    def with_headroom(self) -> Self:
        """For a search. A tuned noise that keeps above twice the floor needs no jitter later."""
        return replace(self, headroom=2.0 if self.noise.is_tuned else 1.0)

    def without_headroom(self, data: Data, solver: Solver) -> Self:
        """After a search: with a tuned noise raised to what was in effect."""
        if self.headroom == 1:
            return self
        level = self.noise.level + float(self.jitter(data, solver).max())
        return type(self)(self.kernel, replace(self.noise, level=level))
