"""Where hyperparameters may lie and where they are likely to, judged from the data alone.

Every figure scales with the data, so that no fit depends on the units of X or y.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._data.checks import Array
from ...kernels import Kernel, Linear, Product, Sum
from ...kernels.base import Leaf
from ...kernels.hyperparameters import Role
from ..hyperparameters.periods import strongest_periods
from ..inference.objective import Data, Hyperparameters
from .likelihoods import Normal
from .means import spread

_IGNORED = 1e12  # a constant column's length scale, relative to its value
_LENGTH_SD, _LEVEL_SD, _VARIANCE_SD = 1.0, 1.5, 2.5  # of logs, for labels and counts


class Range(NamedTuple):
    """Logs of one hyperparameter's entries: its bounds, and the part worth starting in."""

    lower: Array
    low: Array
    high: Array
    upper: Array

    @classmethod
    def of(cls, *limits: Array | float) -> "Range":
        return cls(*np.log(np.broadcast_arrays(*np.atleast_1d(*limits))))

    @property
    def blind(self) -> Array:
        """For a length scale: below this no two values of its column are related."""
        return np.minimum(self.lower + np.log(50), self.upper)

    def shared(self) -> "Range":
        """The range of one value that serves all columns."""
        wide = self.lower < self.upper
        ends = np.array(self)[:, wide] if wide.any() else np.array(self)
        return Range(*ends[:2].min(axis=1, keepdims=True), *ends[2:].max(axis=1, keepdims=True))


@dataclass
class Group:
    """The entries of theta that belong to one hyperparameter."""

    entries: slice
    role: Role | None  # None for the noise
    range: Range
    given: bool  # by the user, as a start
    columns: np.ndarray


class Space:
    """The start, bounds and likely ranges of a model's hyperparameters."""

    def __init__(
        self,
        kernel: Kernel,
        noise: float | None,
        tunes_noise: bool,
        data: Data,
        y_size: float = 1.0,
    ) -> None:
        self.data = data
        self.spreads = spread(data.X)
        y = data.targets[:, -1]
        # A y that the mean explains in full has no scale but its own size.
        self.y_variance = float(y @ y) / len(y) or float(data.y_var.mean()) or y_size**2 or 1.0
        leaves = kernel.leaves()
        seen: Counter = Counter()
        kernel = kernel.map(lambda leaf: self._filled(leaf, seen))
        unset = [
            new for old, new in zip(leaves, kernel.leaves(), strict=True) if old.variance is None
        ]
        self._share_variance(kernel, self.y_variance, unset)
        start_noise = 0.05 * self.y_variance if noise is None else noise
        self.start = Hyperparameters(kernel, start_noise, tunes_noise)
        self._given = [getattr(leaf, name) is not None for leaf in leaves for name in leaf.tuned]
        self._given.append(noise is not None)

    @cached_property
    def groups(self) -> list[Group]:
        groups, end = [], 0
        for (leaf, name), given in zip(self.start.slots(), self._given, strict=False):
            role, size = leaf.roles[name], np.size(getattr(leaf, name))
            limits = self._range(leaf, name)
            limits = limits if len(limits.low) == size else limits.shared()
            groups.append(Group(slice(end, end + size), role, limits, given, leaf.positions))
            end += size
        if self.start.tunes_noise:
            limits = Range.of(*(self.y_variance * np.array([1e-14, 1e-3, 0.5, 1e2])))
            groups.append(Group(slice(end, end + 1), None, limits, self._given[-1], np.zeros(0)))
        return groups

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        """The bounds, widened to take in the user's own start."""
        lower = np.concatenate([group.range.lower for group in self.groups])
        upper = np.concatenate([group.range.upper for group in self.groups])
        theta = np.where(np.isfinite(self.start.theta), self.start.theta, lower)
        return np.minimum(lower, theta), np.maximum(upper, theta)

    @cached_property
    def scaling(self) -> Array | None:
        """The direction in theta that multiplies the whole covariance, if there is one."""
        start = self.start
        carriers = _carriers(start.kernel)
        if not isinstance(self.data.likelihood, Normal):  # an ELBO does not scale so simply
            return None
        if not carriers or self.data.y_var.any() or (start.noise and not start.tunes_noise):
            return None
        flags = [
            np.full(np.size(getattr(leaf, name)), name == "variance" and leaf in carriers)
            for leaf, name in start.slots()
        ]
        return np.hstack([*flags, [1.0] * start.tunes_noise])

    @cached_property
    def restraint(self) -> tuple[Array, Array] | None:
        """For labels and counts, the mean and precision of a weak prior on theta.

        One of them tells so little that a kernel tuned freely fits the training rows with a few
        lucky columns and a huge variance, and is then sure of itself where it is wrong.
        """
        if self.data.likelihood.has_noise:
            return None
        mean = np.concatenate([group.range.high for group in self.groups])
        precision = np.zeros((len(mean), len(mean)))
        for group in self.groups:
            entries = group.entries.start + np.flatnonzero(group.range.low < group.range.high)
            if group.role in (Role.VARIANCE, Role.SLOPE_VARIANCE):
                precision[entries, entries] = _VARIANCE_SD**-2
            elif group.role in (Role.LENGTH, Role.RELATIVE_LENGTH) and len(entries) > 1:
                covariance = _LENGTH_SD**2 * np.eye(len(entries)) + _LEVEL_SD**2
                precision[np.ix_(entries, entries)] = np.linalg.inv(covariance)
        return mean, precision

    @cached_property
    def is_variance(self) -> np.ndarray:
        """Which entries of theta are variances of the kernel."""
        roles = [group.role for group in self.groups for _ in group.range.low]
        return np.array([role is Role.VARIANCE for role in roles])

    def periods(self, column: int) -> Array:
        return strongest_periods(self.data.X[:, column], self.data.targets[:, -1])

    def _filled(self, leaf: Leaf, seen: Counter) -> Leaf:
        """A leaf with a start for all that the user left open, of unit variance if that is open."""
        values: dict[str, Array | float] = {}
        if isinstance(leaf, Linear) and leaf.center is None:
            values["center"] = self.data.X[:, leaf.positions].mean(axis=0)
        for name, role in leaf.roles.items():
            if getattr(leaf, name) is None:
                values[name] = self._start(role, leaf.positions)
                if role is Role.LENGTH:  # twin terms with one start would stay twins for ever
                    twins = (type(leaf), *leaf.positions)
                    values[name] = values[name] / 5 ** seen[twins]
                    seen[twins] += 1
        return leaf.replacing(**values)

    def _start(self, role: Role, columns: np.ndarray) -> Array | float:
        count = max(len(columns), 1)
        match role:
            case Role.LENGTH:
                return self.bulks[columns] * self._count_varying(columns) ** 0.5
            case Role.SLOPE_VARIANCE:
                return self._sizes[columns] ** -2.0 / count
            case Role.PERIOD:
                return np.array([self.periods(c)[0] if self.spreads[c] else 1.0 for c in columns])
            case Role.RELATIVE_LENGTH:
                return np.full(count, count**0.5)
        return 1.0

    def _range(self, leaf: Leaf, name: str) -> Range:
        columns, value = leaf.positions, getattr(leaf, name)
        sizes, varies = self._sizes[columns], self.spreads[columns] > 0
        match leaf.roles[name]:
            case Role.LENGTH | Role.PERIOD:
                count = self._count_varying(columns)
                gaps = self._gaps[columns]
                bulks = self.bulks[columns]
                typical = gaps if count == 1 else bulks * len(self.data.X) ** (-1 / count)
                limits = (
                    1e-2 * gaps,
                    np.minimum(typical, bulks),
                    3 * sizes * count**0.5,
                    1e6 * sizes,
                )
                return Range.of(*(np.where(varies, limit, sizes) for limit in limits))
            case Role.RELATIVE_LENGTH:
                return Range.of(*np.outer([1e-3, 0.3, 3, 1e6], np.ones(len(columns))))
            case Role.SHAPE:
                return Range.of(1e-4, 0.3, 3, 1e6)
        # A variance may be given far off, so its range covers the data's scale as well.
        natural = self.y_variance * self._start(leaf.roles[name], columns)
        least, most = np.minimum(value, natural), np.maximum(value, natural)
        return Range.of(1e-12 * least, 1e-2 * value, value, 1e10 * most)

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

    def _count_varying(self, columns: np.ndarray) -> int:
        return max(int(np.count_nonzero(self.spreads[columns])), 1)

    @cached_property
    def _sizes(self) -> Array:
        """Each column's spread. A constant column gets one so large that it has no effect."""
        return np.where(self.spreads, self.spreads, _IGNORED * (1 + np.abs(self.data.X[0])))

    @cached_property
    def bulks(self) -> Array:
        """Like `_sizes`, but unmoved by a few wild values."""
        middle = np.ptp(np.quantile(self.data.X, [0.1, 0.9], axis=0), axis=0)
        return np.where(middle * self.spreads > 0, np.minimum(middle, self._sizes), self._sizes)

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
