"""The built-in kernels in PyMC, by PyMC's own formulas where it has them."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.gp import cov

from ... import kernels
from ..._data.checks import Array
from ...kernels.base import Leaf
from ...kernels.correlations import pair_count
from ...kernels.effects import ORDERS, cosines
from ...kernels.geometry import in_space
from ...kernels.hyperparameters import Role

_SERIES = kernels.DampedTrend, kernels.Season, kernels.Sizes


def check_kernel(kernel: kernels.Kernel) -> None:
    for leaf in kernel.leaves():
        if type(leaf) not in (*_FORMULAS, *_SERIES):
            known = ", ".join(kind.__name__ for kind in (*_FORMULAS, *_SERIES))
            raise ValueError(
                f"to_pymc cannot translate the kernel {type(leaf).__name__}; it knows {known}. "
                "hyperposterior() works with any kernel."
            )


def covariance(kernel: Any, X: Array, variables: Iterator[Any]) -> Any:
    """A bound kernel's matrix, with the next variables in place of its tunable numbers."""
    if isinstance(kernel, kernels.Sum | kernels.Product):
        left, right = (covariance(part, X, variables) for part in (kernel.left, kernel.right))
        return left + right if isinstance(kernel, kernels.Sum) else left * right
    values = {name: _value(kernel, name, variables) for name in kernel.roles}
    if isinstance(kernel, kernels.Season):
        return _season(kernel, kernel.waves(X[:, kernel.positions[0]]), **values)
    if isinstance(kernel, kernels.DampedTrend | kernels.Sizes):  # PyMC has neither; both only scale
        return values["variance"] * kernel.replacing(variance=1.0).matrix(X, X)
    columns = X[:, kernel.positions]
    if getattr(kernel, "sphere", None) is not None:
        columns, lengths = in_space(columns.T).T, values["lengthscale"]
        values["lengthscale"] = pt.concatenate([lengths[:1], lengths[:1], lengths])
    # PyMC expands squared distances, which loses every digit of inputs as far out as timestamps.
    if not isinstance(kernel, kernels.Coregion):
        columns = columns - getattr(kernel, "center", np.median(columns, axis=0))
    if "tilt" in values:
        size = columns.shape[1]
        columns = pt.dot(columns / values["lengthscale"], _factor(values.pop("tilt"), size))
        columns, values["lengthscale"] = pt.specify_shape(columns, (len(X), size)), 1.0
    return _FORMULAS[type(kernel)](kernel, columns, **values)


def _factor(odds: Any, size: int) -> Any:
    """The Cholesky factor of the correlation matrix with these partial correlations' odds."""
    first, second = np.triu_indices(size, 1)
    halves = pt.set_subtensor(pt.zeros((size, size))[second, first], pt.log(odds) / 2)
    logs = pt.log(pt.cosh(halves))
    return (pt.tanh(halves) + np.eye(size)) * pt.exp(logs - pt.cumsum(logs, axis=1))


def _value(leaf: Leaf, name: str, variables: Iterator[Any]) -> Any:
    """A scalar, or a vector with an entry for each column."""
    numbers = np.ravel(getattr(leaf, name))
    entries = [next(variables) if name in leaf.tuned else np.float64(x) for x in numbers]
    if not leaf.roles[name].is_per_column:
        return pt.as_tensor(entries[0])
    columns = len(leaf.measured_columns)
    size = pair_count(columns) if leaf.roles[name] is Role.CORRELATION else columns
    return pt.stack(entries * (size // len(entries)))


def _width(X: Any) -> int:
    return pt.as_tensor(X).type.shape[1]


def _rbf(leaf: Any, X: Array, lengthscale: Any, variance: Any) -> Any:
    return variance * cov.ExpQuad(_width(X), ls=lengthscale)(X)


def _matern(leaf: Any, X: Array, lengthscale: Any, variance: Any) -> Any:
    if leaf.nu == 3.5:
        s = 7**0.5 * cov.Matern52(_width(X), ls=lengthscale).euclidean_dist(X, None)
        return variance * (1 + s + 2 * s**2 / 5 + s**3 / 15) * pt.exp(-s)
    kind = {0.5: cov.Matern12, 1.5: cov.Matern32, 2.5: cov.Matern52}[leaf.nu]
    return variance * kind(_width(X), ls=lengthscale)(X)


def _rational_quadratic(leaf: Any, X: Array, alpha: Any, lengthscale: Any, variance: Any) -> Any:
    return variance * cov.RatQuad(_width(X), alpha=alpha, ls=lengthscale)(X)


def _periodic(leaf: Any, X: Array, period: Any, lengthscale: Any, variance: Any) -> Any:
    return variance * cov.Periodic(X.shape[1], period=period, ls=lengthscale / 2)(X)


def _season(leaf: Any, waves: Array, decay: Any, variance: Any) -> Any:
    shares = np.tile(leaf.orders, 2) ** (-2 * decay)
    return pt.dot(waves.T * (2 * variance * shares / shares.sum()), waves)


def _linear(leaf: Any, X: Array, variance: Any) -> Any:
    return cov.Linear(X.shape[1], c=0.0)(pt.sqrt(variance) * X)


def _constant(leaf: Any, X: Array, variance: Any) -> Any:
    return variance * np.ones((len(X), len(X)))


def _categorical(leaf: Any, X: Array, lengthscale: Any, variance: Any) -> Any:
    return variance * pt.exp(-pt.sum(pt.as_tensor(X[:, None] != X) / lengthscale, axis=2))


def _main_effects(leaf: Any, X: Array, variance: Any, decay: Any) -> Any:
    shares = ORDERS ** (-2 * decay)
    features = cosines((X / leaf.scale)[..., None], ORDERS).reshape(len(X), -1)
    return pt.dot(features * pt.outer(variance, shares / shares.sum()).ravel(), features.T)


def _label_effects(leaf: Any, X: Array, variance: Any) -> Any:
    return pt.sum(pt.as_tensor(X[:, None] == X) * variance, axis=2)


def _coregion(leaf: Any, X: Array, variance: Any, odds: Any) -> Any:
    features = pt.dot(X * pt.sqrt(variance), _factor(odds, X.shape[1]))
    return pt.dot(features, features.T)


_FORMULAS: dict[type, Callable[..., Any]] = {
    kernels.RBF: _rbf,
    kernels.Matern: _matern,
    kernels.RationalQuadratic: _rational_quadratic,
    kernels.Periodic: _periodic,
    kernels.Linear: _linear,
    kernels.MainEffects: _main_effects,
    kernels.LabelEffects: _label_effects,
    kernels.Coregion: _coregion,
    kernels.Constant: _constant,
    kernels.Categorical: _categorical,
}
