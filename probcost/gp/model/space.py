"""Where hyperparameters may lie and where they are likely to, judged from the data alone.

Every figure scales with the data, so that no fit depends on the units of X or y.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._data.checks import Array
from ...kernels import Constant, Kernel, Product, Sum
from ...kernels.base import Leaf
from ...kernels.correlations import pair_count
from ...kernels.hyperparameters import Role
from .data import Data
from .means import spread
from .noise import UNKNOWN, NoiseModel
from .parameters import Block, Hyperparameters
from .periods import strongest_periods

_IGNORED = 1e12  # a constant column's length scale, relative to its value
_LEAST_POWER = -0.25  # of y; with less, the inverse transform makes slight errors vast
_NOISE_START, _NOISE_FREE = 0.05, 1e-4  # of the variance of y


class Range(NamedTuple):
    """For the entries of one block: their bounds, and between them the part worth starting in."""

    lower: Array
    low: Array
    high: Array
    upper: Array

    @classmethod
    def of(cls, *limits: Any) -> "Range":
        """From four numbers, or four arrays of one size."""
        return cls(*np.log(limits).reshape(4, -1))

    @property
    def varies(self) -> np.ndarray:
        """False for the entries of constant columns."""
        return self.lower < self.upper

    def shared(self) -> "Range":
        """The range of one value that serves all columns."""
        ends = np.array(self)[:, self.varies] if self.varies.any() else np.array(self)
        return Range(*ends[:2].min(axis=1, keepdims=True), *ends[2:].max(axis=1, keepdims=True))


class Space:
    """The start, bounds and likely ranges of a model's hyperparameters.

    The kernel is bound. What is None in it gets a start from the data, as does an unknown noise.
    """

    def __init__(self, kernel: Kernel, noise: NoiseModel, data: Data) -> None:
        self.data, self.spreads = data, spread(data.X)
        # A y that the mean explains in full has no scale but its own size.
        sizes = np.mean(data.residual**2), data.y_var.mean(), data.offset[0] ** 2, 1.0
        self.y_variance = float(next(filter(None, sizes)))
        self.given: set[str] = set()  # the hyperparameters to which the user gave a value
        for leaf, owner in zip(kernel.leaves(), kernel.leaf_names(), strict=True):
            self.given |= {f"{owner}.{x}" for x in leaf.tuned if getattr(leaf, x) is not None}
        if np.isnan(noise.level):
            noise = replace(noise, level=_NOISE_START * self._noise_unit)
        elif data.likelihood.takes_noise:
            self.given.add("noise")
        if noise.least:
            noise = replace(noise, level=max(noise.level, noise.least))
        self.start = Hyperparameters(self._filled(kernel), noise, data.transform)

    @cached_property
    def ranges(self) -> list[tuple[Block, Range]]:
        ranges = [(block, self._range(block)) for block in self.start.blocks]
        return [(block, r if len(r.low) == block.size else r.shared()) for block, r in ranges]

    def with_role(self, *roles: Role) -> Iterator[tuple[Block, Range]]:
        return ((block, limits) for block, limits in self.ranges if block.role in roles)

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        """The bounds, widened to take in the user's own start."""
        lower, _, _, upper = np.hstack([np.zeros((4, 0)), *(limits for _, limits in self.ranges)])
        theta = np.where(np.isfinite(self.start.theta), self.start.theta, lower)
        return np.minimum(lower, theta), np.maximum(upper, theta)

    @cached_property
    def scaling(self) -> Array | None:
        """The direction in theta that multiplies the whole covariance, if there is one."""
        noise, carriers = self.start.noise, _carriers(self.start.kernel)
        has_fixed_part = self.data.known_noise.any() or (noise.level and not noise.is_tuned)
        if not carriers or has_fixed_part or not self.data.likelihood.is_conjugate:
            return None
        direction = np.zeros(len(self.bounds[0]))
        for block, _ in self.ranges:
            is_carrier = block.leaf in carriers and block.name.endswith(".variance")
            direction[block.entries] = is_carrier or block.role is Role.NOISE
        return direction

    @property
    def is_noise_free(self) -> bool:
        """Whether the noise at the start is too small for anything that was measured."""
        noise = self.start.noise.of_rows(self.data).variance.mean()
        return self.data.likelihood.is_additive and bool(noise < _NOISE_FREE * self.y_variance)

    def blank(self) -> "Space":
        """The space of the same model with no tuned value known, except the periods."""
        kernel = self.start.kernel.map(
            lambda leaf: leaf.replacing(
                **{name: None for name in leaf.tuned if leaf.roles[name] is not Role.PERIOD}
            )
        )
        noise = self.start.noise
        return Space(kernel, replace(noise, level=np.nan) if noise.is_tuned else noise, self.data)

    def periods(self, column: int) -> Array:
        return strongest_periods(self.data.X[:, column], self.data.residual)

    @cached_property
    def robust_spreads(self) -> Array:
        """Like `_sizes`, but unmoved by a few wild values."""
        middle = np.ptp(np.quantile(self.data.X, [0.1, 0.9], axis=0), axis=0)
        return np.where(middle * self.spreads > 0, np.minimum(middle, self._sizes), self._sizes)

    def _filled(self, kernel: Kernel) -> Kernel:
        """The kernel with a start for all that the user left open."""
        seen: Counter = Counter()

        def fill(leaf: Leaf) -> Leaf:
            values = {}
            for name, role in leaf.roles.items():
                if getattr(leaf, name) is None:
                    values[name] = self._seen_by(leaf)._start(role, leaf.measured_columns)
                    if role is Role.LENGTH:  # twin terms with one start would stay twins for ever
                        twins = (type(leaf), *leaf.positions)
                        values[name] = values[name] / 5 ** seen[twins]
                        seen[twins] += 1
            return leaf.placed(self.data.X).replacing(**values)

        filled = kernel.map(fill)
        pairs = zip(kernel.leaves(), filled.leaves(), strict=True)
        unset = [new for old, new in pairs if old.variance is None]
        self._share_variance(filled, self.y_variance, unset)
        return filled

    def _seen_by(self, leaf: Any) -> "Space":
        """With the columns in the units of a leaf's length scales."""
        if (X := leaf.measured(self.data.X)) is self.data.X:
            return self
        return Space(
            Constant().replacing(positions=np.zeros(0, int), tuned=()),
            UNKNOWN,
            replace(self.data, X=X),
        )

    def _start(self, role: Role, columns: np.ndarray) -> Array | float:
        """For a kernel of unit variance."""
        count = max(len(columns), 1)
        match role:
            case Role.LENGTH:
                return self.robust_spreads[columns] * self._count_varying(columns) ** 0.5
            case Role.SLOPE_VARIANCE:
                return self._sizes[columns] ** -2.0 / count
            case Role.EFFECT_VARIANCE:
                return np.full(count, 1 / count)
            case Role.PERIOD:
                return np.array([self.periods(c)[0] if self.spreads[c] else 1.0 for c in columns])
            case Role.RELATIVE_LENGTH:
                return np.full(count, count**0.5)
            case Role.CORRELATION:
                return np.ones(pair_count(count))
        return 1.0

    def _range(self, block: Block) -> Range:
        match block.role:
            case Role.LENGTH | Role.PERIOD:
                return self._seen_by(block.leaf)._length_range(block.columns)
            case Role.CORRELATION:
                return Range.of(
                    *np.outer([1e-9, 0.2, 5, 1e9], np.ones(pair_count(len(block.columns))))
                )
            case Role.RELATIVE_LENGTH:
                return Range.of(*np.outer([1e-3, 0.3, 3, 1e6], np.ones(len(block.columns))))
            case Role.SHAPE:
                return Range.of(1e-4, 0.3, 3, 1e6)
            case Role.NOISE:
                limits = self._noise_unit * np.array([1e-14, 1e-3, 0.5, 1e2])
                return Range.of(*np.maximum(limits, self.start.noise.least))
            case Role.POWER:
                return Range(*np.array([[_LEAST_POWER], [1.0], [1.0], [3.0]]))
            case Role.NOISE_PATTERN:
                return Range(*np.outer([-5, 0, 0, 5], np.ones(block.size)))
        # A variance may be given far off, so its range covers the data's scale as well.
        value = np.exp(self.start.theta[block.entries])
        natural = self.y_variance * self._start(block.role, block.columns)
        value, natural = np.broadcast_arrays(value, natural)
        least, most = np.minimum(value, natural), np.maximum(value, natural)
        return Range.of(1e-12 * least, 1e-2 * value, value, 1e10 * most)

    def _length_range(self, columns: np.ndarray) -> Range:
        """Likely lengths run from the spacing of the rows to a few times their spread."""
        count, gaps = self._count_varying(columns), self._gaps[columns]
        sizes, robust = self._sizes[columns], self.robust_spreads[columns]
        spacing = gaps if count == 1 else robust * len(self.data) ** (-1 / count)
        limits = 1e-2 * gaps, np.minimum(spacing, robust), 3 * sizes * count**0.5, 1e6 * sizes
        return Range.of(*(np.where(self.spreads[columns] > 0, limit, sizes) for limit in limits))

    def _share_variance(self, kernel: Kernel, total: float, unset: list[Leaf]) -> None:
        """Scale the open variances in place, so that the kernel's is about `total`."""
        if isinstance(kernel, Sum):
            self._share_variance(kernel.left, total / 2, unset)
            self._share_variance(kernel.right, total / 2, unset)
        elif isinstance(kernel, Product):
            left_is_open = any(leaf in unset for leaf in kernel.left.leaves())
            taker, other = (kernel.left, kernel.right)[:: 1 if left_is_open else -1]
            self._share_variance(taker, total / (other.diagonal(self.data.X).mean() or 1), unset)
        elif isinstance(kernel, Leaf) and kernel in unset:
            kernel.variance = kernel.variance * total

    @property
    def _noise_unit(self) -> float:
        """The level at which a row of average weight would be all noise."""
        data = self.data
        return self.y_variance * (data.weights.mean() if data.likelihood.is_conjugate else 1.0)

    def _count_varying(self, columns: np.ndarray) -> int:
        return max(int(np.count_nonzero(self.spreads[columns])), 1)

    @cached_property
    def _sizes(self) -> Array:
        """Each column's spread. A constant column gets one so large that it has no effect."""
        return np.where(self.spreads, self.spreads, _IGNORED * (1 + np.abs(self.data.X[0])))

    @cached_property
    def _gaps(self) -> Array:
        """The median gap between each column's distinct values."""
        gaps = [np.diff(np.unique(column)) for column in self.data.X.T]
        return np.array([np.median(gap) if len(gap) else 1.0 for gap in gaps])


def _carriers(kernel: Kernel) -> list[Leaf]:
    """Leaves whose variances together scale the whole kernel; none if fixed ones prevent it."""
    if isinstance(kernel, Sum):
        left, right = _carriers(kernel.left), _carriers(kernel.right)
        return left + right if left and right else []
    if isinstance(kernel, Product):
        return _carriers(kernel.left) or _carriers(kernel.right)
    return [leaf for leaf in kernel.leaves() if "variance" in leaf.tuned]
