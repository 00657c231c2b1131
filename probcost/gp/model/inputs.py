"""From the user's columns to the model's: gaps filled, and skewed columns on a log scale."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from ..._data.checks import Array
from ..._data.columns import Column
from ..._data.table import Schema
from .means import spread

MISSING_LABEL = -1.0  # the code of a label that is missing, which is a label of its own
_MOST_ROWS = 5000  # that the columns' distribution is estimated from
_SHIFTS = np.geomspace(1e-7, 10, 49)  # that are tried for a log, in ranges of the column
_SKEWED = 1.0  # the skewness from which a column gets a log
_LEFT = 0.4  # the skewness after it times that before; the worse a column, the less may be left
_DRAWS = 16  # of a row's missing values
_EM_STEPS = 8


class ShiftedLog(NamedTuple):
    """The log of the distance from just beyond one `end` of a column, mirrored past that end.

    It is scaled to slope 1 at the column's median, so that length scales keep the column's unit.
    """

    column: int
    end: float
    shift: float
    scale: float

    @classmethod
    def fit(cls, column: int, x: Array) -> Self | None:
        """The mildest log that leaves the column's values little skewed, if they need one."""
        x = np.unique(x[~np.isnan(x)])  # many rows at one value, such as 0, are no skew
        if len(x) < 5 or abs(skew := float(_skewness(x))) < _SKEWED:
            return None
        end = x.min() if skew > 0 else x.max()
        distances, shifts = np.abs(x - end), _SHIFTS * np.ptp(x)
        left = _skewness(np.log1p(distances / shifts[:, None]))
        enough = np.flatnonzero(left <= max(_LEFT / abs(skew), left.min()))
        shift = shifts[enough[-1]]
        return cls(column, float(end), float(shift), float(np.median(distances) + shift))

    def __call__(self, x: Array) -> Array:
        gap = x - self.end
        return self.scale * np.sign(gap) * np.log1p(np.abs(gap) / self.shift)


@dataclass(frozen=True)
class InputTransform:
    """The model's columns are the user's, then a copy of some, then a flag for some with gaps."""

    table: Schema
    X: Array  # the training rows as the user gave them
    logs: tuple[ShiftedLog, ...] = ()
    copied: tuple[int, ...] = ()  # columns that are also given as they were
    flagged: tuple[int, ...] = ()
    constant: tuple[int, ...] = ()  # columns that the model leaves out, as they never varied

    @classmethod
    def automatic(cls, table: Schema, X: Array, may_change: bool, has_effects: bool) -> Self:
        plain = cls(table, X)
        sample, is_constant = plain._sample, spread(plain(X)) == 0
        numeric = np.flatnonzero(plain._is_numeric & ~is_constant).tolist()
        numeric = [c for c in numeric if table.columns[c].kind != "dates"]  # seasons need them even
        logs = tuple(filter(None, (ShiftedLog.fit(c, sample[:, c]) for c in numeric if may_change)))
        if not (may_change and has_effects):
            return cls(table, X, logs, constant=tuple(np.flatnonzero(is_constant).tolist()))
        gaps = np.isnan(X).any(axis=0) & plain._is_numeric
        flagged, constant = (tuple(np.flatnonzero(mask).tolist()) for mask in (gaps, is_constant))
        return cls(table, X, logs, tuple(log.column for log in logs), flagged, constant)

    @cached_property
    def schema(self) -> Schema:
        """Of the model's columns."""
        names = self.table.names
        further = [Column(f"{names[c]} unlogged", "numbers") for c in self.copied]
        further += [Column(f"{names[c]} missing", "booleans") for c in self.flagged]
        if not further:
            return self.table
        return Schema((*self.table.columns, *further), is_named=True, is_vector=False)

    @property
    def copies(self) -> range:
        """The model's columns that hold the copies."""
        return range(self.X.shape[1], self.X.shape[1] + len(self.copied))

    @property
    def flags(self) -> range:
        return range(self.copies.stop, self.copies.stop + len(self.flagged))

    @property
    def sources(self) -> list[int]:
        """For each of the model's columns, the user's column that it comes from."""
        return [*range(self.X.shape[1]), *self.copied, *self.flagged]

    @cached_property
    def spreads(self) -> Array:
        """Of the user's numeric columns, without their tails; 0 for the others."""
        sample = np.where(self._is_numeric, self._sample, 0.0)
        middle, whole = np.ptp(np.nanquantile(sample, [[0.25, 0.75], [0, 1]], axis=0), axis=1)
        return np.where(middle > 0, middle, whole)

    def __call__(self, X: Array) -> Array:
        """The model's rows. A missing number becomes its mean given the row's other numbers."""
        if not self.logs and not self.flagged and not math.isnan(X.sum()):
            return X
        return self._completed(self._logged(X), X, 0.0)

    def imputations(self, X: Array) -> tuple[np.ndarray | None, Array | None]:
        """The rows that lack numbers, and model rows for them, of shape (draws, rows, columns)."""
        gaps = np.isnan(X) & self._is_numeric
        if not gaps.any():
            return None, None
        rows = np.flatnonzero(gaps.any(axis=1))
        logged = self._logged(X[rows])
        return rows, np.array([self._completed(logged, X[rows], z) for z in self._normals])

    def is_novel(self, X: Array) -> np.ndarray:
        """Which rows have another value in a column that was constant."""
        x, known = X[:, self.constant], self._constants
        return (np.abs(x - known) > 1e-7 * np.abs(known)).any(axis=1)  # beyond single precision

    def extended(self, X: Array) -> Self:
        return replace(self, X=np.vstack([self.X, X]))

    def _logged(self, X: Array) -> Array:
        logged = X.copy()
        for log in self.logs:
            logged[:, log.column] = log(X[:, log.column])
        return logged

    def _completed(self, logged: Array, X: Array, normals: Array | float) -> Array:
        missing, numeric = np.isnan(X), self._is_numeric
        if missing.any():
            logged = np.where(missing & ~numeric, MISSING_LABEL, logged)
        if missing[:, numeric].any():
            logged[:, numeric] = self._imputer(logged[:, numeric], normals)
        copies = X[:, self.copied]
        for i, log in enumerate(self.logs if self.copied and missing.any() else ()):
            u = logged[:, log.column] / log.scale
            filled = log.end + np.sign(u) * log.shift * np.expm1(np.abs(u))
            copies[:, i] = np.where(missing[:, log.column], filled, copies[:, i])
        return np.hstack([logged, np.clip(copies, *self._copy_limits), missing[:, self.flagged]])

    @cached_property
    def _is_numeric(self) -> np.ndarray:
        return np.array([not column.is_categorical for column in self.table.columns])

    @cached_property
    def _copy_limits(self) -> tuple[Array, Array]:
        """A skewed column has wild values, and a slope carried that far would be absurd."""
        low, high = (end(self.X[:, self.copied], axis=0) for end in (np.nanmin, np.nanmax))
        return 2 * low - high, 2 * high - low

    @cached_property
    def _constants(self) -> Array:
        return self(self.X[:1])[0, self.constant]

    @property
    def _sample(self) -> Array:
        return self.X[:: -(-len(self.X) // _MOST_ROWS)]

    @cached_property
    def _imputer(self) -> "Imputer":
        return Imputer.fit(self._logged(self._sample)[:, self._is_numeric])

    @cached_property
    def _normals(self) -> Array:
        """A Latin hypercube of standard normals, the same at every call."""
        scores = np.tile(ndtri((np.arange(_DRAWS) + 0.5) / _DRAWS), (self._is_numeric.sum(), 1))
        return np.random.default_rng(0).permuted(scores / scores.std(), axis=1).T


class Imputer(NamedTuple):
    """A Gaussian over the numeric columns, fitted by EM (Little and Rubin 2002, section 11.2)."""

    mean: Array
    sd: Array
    correlation: Array
    limits: tuple[Array, Array]

    @classmethod
    def fit(cls, X: Array) -> Self:
        masked, size = np.ma.masked_invalid(X), X.shape[1]
        mean, sd = masked.mean(axis=0).filled(0.0), masked.std(axis=0).filled(0.0)
        limits = masked.min(axis=0).filled(0.0), masked.max(axis=0).filled(0.0)
        imputer = cls(mean, np.where(sd > 0, sd, 1.0), np.eye(size), limits)
        for _ in range(_EM_STEPS if masked.mask.any() else 1):
            z = (X - mean) / imputer.sd
            scatter = np.eye(size) * size  # so many rows of uncorrelated columns keep it regular
            for rows, missing, expected, covariance in imputer._conditionals(z):
                z[np.ix_(rows, missing)] = expected
                scatter[np.ix_(missing, missing)] += len(rows) * covariance
            imputer = imputer._replace(correlation=(scatter + z.T @ z) / (len(X) + size))
        return imputer

    def __call__(self, X: Array, normals: Array | float) -> Array:
        """X with each gap filled by its conditional mean, plus `normals` conditional sds."""
        X, normals = X.copy(), np.broadcast_to(normals, len(self.mean))
        for rows, missing, expected, covariance in self._conditionals((X - self.mean) / self.sd):
            z = expected + np.linalg.cholesky(covariance) @ normals[missing]
            low, high = (limit[missing] for limit in self.limits)
            X[np.ix_(rows, missing)] = np.clip(self.mean[missing] + self.sd[missing] * z, low, high)
        return X

    def _conditionals(self, z: Array) -> list[tuple]:
        """For each pattern of gaps: its rows, its columns, and their means and covariance."""
        gaps, precision, found = np.isnan(z), np.linalg.inv(self.correlation), []
        incomplete = np.flatnonzero(gaps.any(axis=1))
        patterns, which = np.unique(gaps[incomplete], axis=0, return_inverse=True)
        groups = np.split(incomplete[np.argsort(which)], np.cumsum(np.bincount(which))[:-1])
        for missing, rows in zip(patterns, groups, strict=False):
            covariance = np.linalg.inv(precision[np.ix_(missing, missing)])
            expected = -np.nan_to_num(z[rows]) @ precision[:, missing] @ covariance
            found.append((rows, missing, expected, covariance))
        return found


def _skewness(x: Array) -> Array:
    centred = x - x.mean(axis=-1, keepdims=True)
    centred /= np.abs(centred).max(axis=-1, keepdims=True)
    squares = centred**2
    return (squares * centred).mean(axis=-1) / squares.mean(axis=-1) ** 1.5
