"""A fitted estimator as the description that a file holds. The manual defines every key."""

from typing import Any

import numpy as np

from ..._data.checks import Array
from ..._data.table import Schema
from ...kernels import Fixed, Kernel
from ...kernels.base import Leaf
from ...kernels.hyperparameters import unwrap
from ..inference.fit import Fit
from ..model.means import Function, Level, Mean, Trend
from .restoring import agree
from .values import Code, encode, encode_each

_PROBED_ROWS = 8


def describe(estimator: Any) -> dict:
    """JSON values and arrays, from which `restore` makes the estimator again."""
    fits, name = estimator._fitted(), type(estimator).__name__
    settings = estimator.get_params(deep=False)
    mean = settings.pop("mean")
    return {
        "estimator": name,
        "settings": encode_each(settings) | {"mean": _mean_setting(mean)},
        "inputs": _table(estimator._inputs),
        "outputs": _table(estimator._outputs),
        "classes": encode(getattr(estimator, "classes_", None)),
        "fits": [_fit(fit, estimator._inputs) for fit in fits],
    }


def _mean_setting(mean: Any) -> Any:
    return {"function": _function_name(unwrap(mean))} if callable(unwrap(mean)) else encode(mean)


def _function_name(function: Any) -> str:
    return getattr(function, "__name__", type(function).__name__)


def _table(schema: Schema) -> dict:
    columns = [
        {"name": encode(column.name), "kind": column.kind, "labels": encode([*column.levels])}
        for column in schema.columns
    ]
    return {"columns": columns, "named": schema.is_named, "vector": schema.is_vector}


def _fit(fit: Fit, inputs: Schema) -> dict:
    data, values, posterior = fit.data, fit.hyperparameters, fit.optimum.processes[0].posterior
    rows = {"X": data.X, "targets": data.targets, "y_var": data.y_var, "places": fit.places}
    objective: Any = fit.objective
    if fit.likelihood.is_conjugate:
        rows["noise"] = posterior.noise
    else:
        rows |= {"y": data.y, "offset": data.offset}
        rows |= {"site_values": objective.sites.values, "site_noise": objective.sites.noise}
    return {
        "likelihood": fit.likelihood.name,
        "kernel": encode(fit.template),
        "fitted_kernel": _fitted_kernel(values.kernel, inputs, data.X),
        "noise": {"variance": float(values.noise.level), "tuned": bool(values.noise.is_tuned)},
        "mean": _mean(fit.mean, data.X),
        "rows": rows,
        "solver": encode(objective.solver),
        "choices": posterior.choices(),
        "average": fit.ensemble._asdict() if len(fit.ensemble.weights) > 1 else None,
        "evidence": float(fit.optimum.evidence),
        "summary": {"reason": fit.reason, "notes": [*fit.notes], "doubt": fit.warning},
    }


def _fitted_kernel(bound: Kernel, inputs: Schema, X: Array) -> dict:
    """The kernel with numbers for arguments, and some of its values to recognise it by."""
    rows = np.unique(np.linspace(0, len(X) - 1, _PROBED_ROWS).astype(int))
    encoded, values = encode(bound.map(_as_given)), bound.matrix(X[rows], X[rows])
    classes = {type(part).__name__: type(part) for part in _parts(bound)}
    if not agree(Code(classes).decode(encoded).bind(inputs).matrix(X[rows], X[rows]), values):
        raise TypeError(
            f"Cannot save {bound!r}: its arguments do not determine it. Make all that a kernel "
            "depends on a field of a dataclass, and give each class its own name."
        )
    return {"kernel": encoded, "probed_rows": rows.tolist(), "probed_values": values}


def _parts(kernel: Kernel) -> list[Kernel]:
    """A kernel, and those among its arguments at any depth."""
    return [kernel, *(x for x in kernel.get_params().values() if isinstance(x, Kernel))]


def _as_given(leaf: Leaf) -> Leaf:
    """A bound leaf as a user would write it, which binding turns back into the same numbers."""
    values = {name: np.asarray(getattr(leaf, name)).tolist() for name in leaf.roles}
    return leaf.replacing(**{n: x if n in leaf.tuned else Fixed(x) for n, x in values.items()})


def _mean(mean: Mean, X: Array) -> dict:
    if isinstance(mean, Level):
        return {"kind": "number", "value": mean.value}
    if isinstance(mean, Function):
        name, values = _function_name(mean.function), np.array(mean.offset(X))
        return {"kind": "function", "name": name, "values": values, "spread": mean.spread.tolist()}
    assert isinstance(mean, Trend)
    return {
        "kind": "linear" if mean.has_slopes else "constant",
        "center": mean.center.tolist(),
        "directions": mean.directions.tolist(),
        "pilot": mean.pilot.tolist(),
    }
