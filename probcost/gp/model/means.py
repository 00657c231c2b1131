"""Prior means: a known offset, plus basis functions whose coefficients are estimated."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from ..._data.checks import Array, as_finite
from ..._data.table import LARGEST, Schema
from ..._numerics.differences import STEP, jacobian
from ...kernels.hyperparameters import unwrap
from .transform import Transform


class Mean(ABC):
    @abstractmethod
    def offset(self, X: Array) -> Array:
        """The known part, of shape (rows,)."""

    def basis(self, X: Array) -> Array:
        """The estimated part's functions, of shape (rows, q). The first, if any, is 1."""
        return np.empty((len(X), 0))

    @abstractmethod
    def gradients(self, X: Array) -> tuple[Array, Array]:
        """The gradient of the offset, broadcastable to X, and the basis's, of shape (q, d)."""

    def transformed(self, transform: Transform) -> "Mean":
        """The same mean of y, on the scale of a transform."""
        return self if transform.is_identity else Transformed(self, transform)

    @abstractmethod
    def report(self, coefficients: Array) -> Any:
        """The fitted mean as the user sees it."""


@dataclass(frozen=True)
class Level(Mean):
    """A known constant."""

    value: float

    def offset(self, X: Array) -> Array:
        return np.full(len(X), self.value)

    def gradients(self, X: Array) -> tuple[Array, Array]:
        return np.zeros(1), np.empty((0, X.shape[1]))

    def report(self, coefficients: Array) -> float:
        return self.value


@dataclass(frozen=True)
class Function(Mean):
    """A known function of the encoded rows."""

    function: Callable[[Array], Any]
    spread: Array  # of each column, which sets the step of finite differences

    def offset(self, X: Array) -> Array:
        values = as_finite(self.function(X.copy()), "The result of mean(X)")
        if values.shape not in ((), (len(X),), (len(X), 1)):
            raise ValueError(f"mean(X) must give {len(X)} values, but gave shape {values.shape}.")
        return np.broadcast_to(values.ravel(), len(X))

    def gradients(self, X: Array) -> tuple[Array, Array]:
        return jacobian(self.offset, X, STEP * self.spread), np.empty((0, X.shape[1]))

    def report(self, coefficients: Array) -> Callable[[Array], Any]:
        return self.function


@dataclass(frozen=True)
class Transformed(Mean):
    """A known mean of y, taken through its transform."""

    mean: Mean
    transform: Transform

    def offset(self, X: Array) -> Array:
        return self.transform(self.mean.offset(X))

    def gradients(self, X: Array) -> tuple[Array, Array]:
        of_offset, of_basis = self.mean.gradients(X)
        return np.exp(self.transform.log_slope(self.mean.offset(X)))[:, None] * of_offset, of_basis

    def report(self, coefficients: Array) -> Any:
        return self.mean.report(coefficients)


@dataclass(frozen=True)
class Trend(Mean):
    """An estimated constant, and estimated slopes along `directions` if there are any.

    Its offset is the ordinary least-squares fit, so the solver sees only small numbers however
    large the data's own offset or trend.
    """

    center: Array  # (d,)
    directions: Array  # (d, q - 1), which make the training inputs uncorrelated
    pilot: Array  # (q,)
    has_slopes: bool

    @classmethod
    def fit(cls, X: Array, y: Array, sloped: list[int] | None) -> "Trend":
        center = X.mean(axis=0)
        directions = _whitening(X - center, sloped) if sloped else np.zeros((X.shape[1], 0))
        if 0 < directions.shape[1] >= len(X) - 1:
            raise ValueError(
                f"mean='linear' fits these {len(X)} rows exactly and leaves nothing to estimate "
                "the noise from. Use more rows, or a Linear kernel."
            )
        trend = cls(center, directions, np.zeros(0), sloped is not None)
        level = np.median(y)  # unlike the mean, it cancels a constant y exactly
        pilot = trend.basis(X).T @ (y - level) / len(y)
        pilot[0] += level
        return replace(trend, pilot=pilot)

    def offset(self, X: Array) -> Array:
        return self.basis(X) @ self.pilot if self.directions.size else self.pilot.repeat(len(X))

    def basis(self, X: Array) -> Array:
        basis = np.ones((len(X), 1 + self.directions.shape[1]))
        if self.directions.size:
            basis[:, 1:] = (X - self.center) @ self.directions
        return basis

    def gradients(self, X: Array) -> tuple[Array, Array]:
        slopes = np.vstack([np.zeros(X.shape[1]), self.directions.T])
        return self.pilot @ slopes, slopes

    def transformed(self, transform: Transform) -> Mean:
        return self  # it is estimated on whichever scale

    def report(self, coefficients: Array) -> float | Array:
        total = self.pilot + coefficients
        slopes = self.directions @ total[1:]
        intercept = float(total[0] - slopes @ self.center)
        return np.array([intercept, *slopes]) if self.has_slopes else intercept


def _whitening(centred: Array, columns: list[int]) -> Array:
    """A map to uncorrelated columns of unit variance, without the redundant ones."""
    part = centred[:, columns] / centred[:, columns].std(axis=0)
    _, sizes, axes = np.linalg.svd(part / len(part) ** 0.5, full_matrices=False)
    real = sizes > 1e-7
    directions = np.zeros((centred.shape[1], real.sum()))
    directions[columns] = axes[real].T / sizes[real] / centred[:, columns].std(axis=0)[:, None]
    return directions


def spread(X: Array) -> Array:
    """Each column's standard deviation, or 0 where it varies by no more than rounding."""
    widths = np.ptp(X, axis=0)
    varies = widths > 4 * np.spacing(np.abs(X).max(axis=0))
    if (widths[varies] < 1 / LARGEST).any():
        raise ValueError(f"A column varies by less than {1 / LARGEST:.0e}. Rescale it.")
    return np.where(varies, X.std(axis=0), 0.0)


def reads_columns(mean: Any) -> bool:
    """Whether an estimator's `mean` argument is a function of the columns as the user gave them."""
    return callable(unwrap(mean)) or (isinstance(mean, str) and mean == "linear")


def read_mean(mean: Any, schema: Schema, X: Array, y: Array) -> Mean:
    """The mean that an estimator's `mean` argument stands for."""
    mean = unwrap(mean)
    if isinstance(mean, Real) and np.isfinite(float(mean)):
        return Level(float(mean))
    if isinstance(mean, str) and mean == "constant":
        return Trend.fit(X, y, None)
    spreads = spread(X) * [column.kind != "labels" for column in schema.columns]
    if isinstance(mean, str) and mean == "linear":
        return Trend.fit(X, y, np.flatnonzero(spreads).tolist())
    if callable(mean):
        return Function(mean, spreads)
    raise ValueError(
        f"mean must be 'constant', 'linear', a finite number or a callable, not {mean!r}."
    )
