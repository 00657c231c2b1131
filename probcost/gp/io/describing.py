"""A fitted estimator as the description that a file holds. The manual defines every key."""

from dataclasses import asdict
from typing import Any, cast

import numpy as np

from ..._data.checks import Array
from ..._data.table import Schema
from ...kernels import Fixed, Kernel
from ...kernels.base import Leaf
from ...kernels.hyperparameters import unwrap
from ..inference.fit import Fit
from ..model.likelihoods.warped import Tails
from ..model.means import Function, Level, Mean, Transformed, Trend
from ..outputs.correlated import Correlated
from .restoring import DEFAULTS, agree
from .values import Code, encode, encode_each

_PROBED_ROWS = 8


def describe(estimator: Any) -> dict:
    """JSON values and arrays, from which `restore` makes the estimator again."""
    fits, name = estimator._alone(), type(estimator).__name__
    settings = estimator.get_params(deep=False)
    mean, is_observed = settings.pop("mean"), vars(estimator).get("_is_observed")
    return {
        "estimator": name,
        "settings": encode_each(settings) | {"mean": _mean_setting(mean)},
        "inputs": _table(estimator._inputs),
        "outputs": _table(estimator._outputs),
        "classes": encode(getattr(estimator, "classes_", None)),
        "fits": [_fit(fit) for fit in fits],
        "observed": None if is_observed is None or is_observed.all() else is_observed,
        "correlated": estimator._correlated and _correlated(estimator._correlated),
    }


def _correlated(correlated: Correlated) -> dict:
    return correlated._asdict() | {
        "joint": _fit(correlated.joint),
        "inputs": _table(correlated.joint.inputs.table),
        "tails": [tails and _numbers(tails._asdict()) for tails in correlated.tails],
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


def _fit(fit: Fit) -> dict:
    data, values, posterior = fit.data, fit.hyperparameters, fit.optimum.processes[0].posterior
    noise, transform, tails = values.noise, asdict(values.transform), fit.tails._asdict()
    is_plain = len(fit.ensemble.weights) == 1 and fit.ensemble.root is None
    return {
        "likelihood": fit.likelihood.name,
        "automatic": fit.is_automatic,
        "columns": _columns(fit),
        "kernel": encode(fit.template),
        "fitted_kernel": _fitted_kernel(values.kernel, fit.inputs.schema, data.X),
        "noise": {"variance": float(noise.level), "tuned": bool(noise.is_tuned)},
        "pattern": asdict(noise.pattern) if len(noise.pattern) else None,
        "transform": None if values.transform.is_identity else _numbers(transform),
        "tails": None if fit.tails == Tails() else _numbers(tails),
        "mean": _mean(fit.mean, data.X),
        "rows": _rows(fit),
        "solver": encode(fit.objective.solver),
        "choices": posterior.choices(),
        "average": None if is_plain else fit.ensemble._asdict(),
        "evidence": float(fit.optimum.evidence),
        "summary": {"reason": fit.reason, "notes": [*fit.notes], "doubt": fit.warning},
    }


def _rows(fit: Fit) -> dict[str, Array]:
    """Arrays that hold only their default value are left out."""
    data, objective = fit.data, cast(Any, fit.objective)
    rows: dict[str, Any] = {"X": data.X, "y": data.y, "targets": data.targets, "places": fit.places}
    rows |= {
        n: getattr(data, n) for n, usual in DEFAULTS.items() if (getattr(data, n) != usual).any()
    }
    if fit.likelihood.is_conjugate:
        return rows | {"noise": fit.optimum.processes[0].posterior.noise}
    sites = {"site_values": objective.sites.values, "site_noise": objective.sites.noise}
    return rows | sites | {"offset": data.offset}


def _columns(fit: Fit) -> dict:
    inputs = fit.inputs
    return {
        "given": None if np.array_equal(inputs.X, fit.data.X[fit.places]) else inputs.X,
        "logs": [[*log] for log in inputs.logs],
        **{name: [*getattr(inputs, name)] for name in ("copied", "flagged", "constant")},
    }


def _numbers(values: dict[str, Any]) -> dict:
    values.pop("is_tuned", None)
    return encode_each({name: np.asarray(x, float).tolist() for name, x in values.items()})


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
    if isinstance(mean, Transformed):
        return _mean(mean.mean, X)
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
