"""A model's hyperparameters, and their layout in named blocks of one vector, theta."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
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
from .transform import Transform


class Block(NamedTuple):
    """The entries of theta that hold one hyperparameter; its logs, unless its role has a sign."""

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
    """Theta holds what is tunable in a bound kernel, the transform of y, and the noise, in turn."""

    kernel: Kernel
    noise: NoiseModel
    transform: Transform = field(default_factory=Transform)
    headroom: float = 1.0  # the multiple of the solver's noise floor that the noise keeps above

    @cached_property
    def theta(self) -> Array:
        return np.hstack(
            [np.log(self.kernel.tuned_values()), self.transform.theta, self.noise.theta]
        )

    @property
    def tunes_shape(self) -> bool:
        return self.transform.is_tuned or self.noise.tunes_pattern

    def at(self, theta: Array) -> Self:
        kernel, transform = self.kernel.with_values(np.exp(theta)), self.transform
        rest = theta[len(theta) - self.noise.size - transform.is_tuned :]
        noise = self.noise.at(rest[int(transform.is_tuned) :])
        return type(self)(kernel, noise, transform.at(rest), self.headroom)

    @cached_property
    def blocks(self) -> list[Block]:
        blocks, end = [], 0
        for leaf, owner in zip(self.kernel.leaves(), self.kernel.leaf_names(), strict=True):
            for name in leaf.tuned:
                entries = slice(end, end := end + np.size(getattr(leaf, name)))
                role = leaf.roles[name]
                blocks.append(Block(f"{owner}.{name}", role, entries, leaf.measured_columns, leaf))
        columns = self.noise.pattern.columns
        for name, role, size in (
            ("power", Role.POWER, self.transform.is_tuned),
            ("noise.pattern", Role.NOISE_PATTERN, self.noise.tunes_pattern * len(columns)),
            ("noise", Role.NOISE, self.noise.is_tuned),
        ):
            if size:
                blocks.append(Block(name, role, slice(end, end := end + size), columns))
        return blocks

    def names(self, schema: Schema) -> list[str]:
        """A name for each entry of theta, such as ``Matern.lengthscale[age]``."""
        names = []
        for block in self.blocks:
            each = [str(schema.names[column]) for column in block.columns]
            if block.role is Role.CORRELATION:
                each = [*map(", ".join, combinations(each, 2))]
            names += [f"{block.name}[{name}]" for name in each] if block.size > 1 else [block.name]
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
        own = self.noise.of_rows(data).jacobian[0] / self.noise.level
        level = self.noise.level + float((self.jitter(data, solver) / own).max())
        return replace(self, noise=replace(self.noise, level=level), headroom=1.0)
