"""From an estimator's settings and one column of observations to a `Model`."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._checks import Array
from .._table import Schema
from .._warnings import warn_accuracy
from ..kernels import Categorical, Fixed, Kernel, Matern
from ..kernels.hyperparameters import unwrap
from .means import Mean
from .model import Model
from .objective import Data, Objective
from .search import search
from .solvers.choice import Chooser
from .space import Space

_FEW_HYPERPARAMETERS = 12


def complete_kernel(kernel: Any, schema: Schema) -> Kernel:
    """The user's kernel, or the default, with a factor for categorical columns that it misses."""
    if kernel is None:
        labels_only = all(column.is_categorical for column in schema.columns)
        kernel = Categorical() if labels_only else Matern()
    if not isinstance(kernel, Kernel):
        raise TypeError(f"kernel must be None or come from probcost.kernels, not {kernel!r}.")
    bound = kernel.bind(schema)
    leaves, covered = bound.leaves(), bound.read_columns()
    missed = [i for i in range(len(schema.columns)) if i not in covered]
    # A leaf with columns=None means all columns; naming them in every leaf leaves some out.
    meant_all = any(getattr(leaf, "columns", ()) is None for leaf in leaves)
    if missed and meant_all and all(schema.columns[i].is_categorical for i in missed):
        return kernel * Categorical(variance=Fixed(1.0), columns=[schema.key(i) for i in missed])
    return kernel


def read_noise(noise: Any) -> tuple[float | None, bool]:
    """The noise variance if it is given, and whether it may be tuned."""
    if noise is None:
        return None, True
    value = unwrap(noise)
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise ValueError(
            f"noise must be None, a variance of 0 or more, or Fixed(variance), not {noise!r}. "
            "Pass variances of single rows to fit, as y_var."
        )
    return float(value), not isinstance(noise, Fixed)


def fit_model(
    kernel: Kernel,
    noise: Any,
    mean: Mean,
    data: Data,
    solver: Any,
    rng: np.random.Generator | None,
    tick: Callable[[], Any],
) -> Model:
    """Condition a bound kernel on data, after tuning it if there is an `rng` to do so with."""
    level, tunes_noise = read_noise(noise)
    stands_for = np.arange(len(data.X))
    if rng and tunes_noise:
        data, stands_for = _without_copies(kernel, data)
    elif level == 0:
        _refuse_contradictions(kernel, data)
    space = Space(kernel, level, tunes_noise, data, float(mean.offset(data.X[:1])[0]))
    choose = Chooser(solver, space.start, data)
    if rng and len(space.start.theta) and len(data.X) > 1:
        objective, converged = search(space, choose, rng, tick)
        doubt = _doubt_about_tuning(objective, converged)
    else:
        objective = Objective.prepare(space.start, data, choose(len(data.X), space.start))
        doubt = ""
    parts = (objective.template, data, objective.solver, choose.reason, objective.posterior())
    return _checked(Model(mean, *parts, stands_for), doubt)


def extend_model(model: Model, X: Array, y: Array, y_var: Array) -> Model:
    """The model given more rows, with the same hyperparameters."""
    model.solver.check(len(model.data.X) + len(X), model.hyperparameters.kernel)
    extended = model.extended(X, y, y_var)
    if model.hyperparameters.noise == 0:
        _refuse_contradictions(model.hyperparameters.kernel, extended.data)
    return _checked(extended)


def _checked(model: Model, doubt: str = "") -> Model:
    """The model, flagged with a warning if its predictions cannot be trusted."""
    if doubt := doubt or model.posterior.doubt or _doubt_about_jitter(model):
        warn_accuracy(doubt)
        return replace(model, doubt=doubt)
    return model


def _doubt_about_tuning(objective: Objective, converged: bool) -> str:
    tuned, rows = len(objective.template.theta), len(objective.data.X)
    if tuned > max(rows / 2, _FEW_HYPERPARAMETERS):
        return (
            f"{rows} rows cannot settle {tuned} hyperparameters, so intervals will be too narrow. "
            "Use fewer columns, or one shared length scale, as in Matern(lengthscale=1.0)."
        )
    if not converged:
        return (
            "The search for hyperparameters ended before it reached an optimum. "
            "Try a simpler kernel, or fix the hyperparameters that you know."
        )
    return ""


def _doubt_about_jitter(model: Model) -> str:
    """If jitter, not the noise, is what explains the data, intervals are too narrow."""
    if not model.jitter.any():
        return ""
    y = model.data.targets[:, -1]
    missed = np.abs(model.jitter * (model.posterior.solved @ model.weights)).max()
    if missed <= 1e-3 * np.abs(y).max():
        return ""
    return (
        f"With so little noise this kernel cannot pass through the data: it misses by up to "
        f"{missed:.3g}, and its intervals are too narrow. Use noise=None, or a rougher kernel."
    )


def _first_with_same_input(kernel: Kernel, data: Data) -> NDArray[np.intp]:
    """For each row, the first row that the model cannot tell from it."""
    columns = kernel.read_columns()
    if columns and np.diff(np.sort(data.X[:, columns[0]])).all():
        return np.arange(len(data.X))  # sorting whole rows is far slower
    inputs = np.column_stack([data.X[:, columns], data.targets[:, :-1], np.ones(len(data.X))]) + 0.0
    keys = np.ascontiguousarray(inputs).view(f"V{inputs.itemsize * inputs.shape[1]}").ravel()
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first[inverse]


def _without_copies(kernel: Kernel, data: Data) -> tuple[Data, NDArray[np.intp]]:
    """Count exact repeats once, if otherwise the evidence would grow without bound.

    It does so as the noise goes to 0, unless some repeated input has differing observations.
    Then repeats are replicates, which tell the noise, and every row is kept.
    """
    rows, first = np.arange(len(data.X)), _first_with_same_input(kernel, data)
    y, repeats = data.targets[:, -1], first != rows
    if not repeats.any() or (y != y[first]).any() or data.y_var[repeats].all():
        return data, rows
    kept, stands_for = np.unique(first, return_inverse=True)
    return data.take(kept), stands_for


def _refuse_contradictions(kernel: Kernel, data: Data) -> None:
    """Without noise, one input cannot have two observations."""
    rows = np.flatnonzero(data.y_var == 0)
    if not len(rows):
        return
    first = rows[_first_with_same_input(kernel, data.take(rows))]
    y = data.targets[:, -1]
    differs = np.abs(y[rows] - y[first]) > 1e-8 * np.abs(y).max()
    if differs.any():
        raise ValueError(
            f"Rows {first[differs][0]} and {rows[differs][0]} have the same inputs but different "
            "y, which is impossible with noise 0. Use noise=None, or average them."
        )
