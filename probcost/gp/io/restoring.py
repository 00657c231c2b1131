"""A fitted estimator from the description that a file holds."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..._data.checks import Array
from ..._data.columns import Column
from ..._data.table import Schema
from ...kernels import Kernel
from ..inference.elbo import LatentObjective
from ..inference.fit import Ensemble, Fit, Member
from ..inference.objective import Conditioned, Objective
from ..inference.sites import Sites
from ..model.data import Data
from ..model.inputs import InputTransform, ShiftedLog
from ..model.likelihoods import Likelihood, for_classes, named
from ..model.likelihoods.warped import Tails
from ..model.means import Function, Level, Mean, Trend
from ..model.noise import NoiseModel, Pattern
from ..model.parameters import Hyperparameters
from ..model.transform import Transform
from ..outputs.correlated import Correlated
from ..solvers.base import Solver
from ..solvers.workers import using_jobs
from .archive import LoadError
from .values import Code

DEFAULTS = {"y_var": 0.0, "weights": 1.0, "unexplained": 0.0, "inflation": 1.0}  # of rows' arrays

_ABSENT_FROM_FORMAT_1: dict[str, Any] = {
    "automatic": False,
    "columns": {"given": None, "logs": [], "copied": [], "flagged": [], "constant": []},
    **dict.fromkeys(["pattern", "transform", "tails"]),
}
_ROUNDING = 1e-8  # how far another machine's values may differ, relative to the largest


def restore(description: dict, cls: type, code: Code) -> Any:
    estimator = cls(**code.decode_each(description["settings"]))
    inputs, outputs = (_table(description[key], code) for key in ("inputs", "outputs"))
    classes, fits = code.decode(description["classes"]), description["fits"]
    if len(fits) != len(outputs.columns):
        raise ValueError(f"There are {len(fits)} fits for {len(outputs.columns)} outputs.")
    if code.mean and not (callable(estimator.mean) or fits[0]["mean"]["kind"] == "function"):
        raise LoadError("This model's mean is not a function, so load takes no mean.")
    with using_jobs(estimator.n_jobs):
        alone = [_fit(fit, inputs, classes, code) for fit in fits]
        estimator._hold(alone, _correlated(description.get("correlated"), code))
    estimator._inputs, estimator._outputs = inputs, outputs
    if classes is not None:
        estimator._classes = classes
    elif (observed := description.get("observed")) is not None:
        estimator._is_observed = observed
    else:
        estimator._is_observed = np.ones((len(alone[0].places), len(alone)), dtype=bool)
    return estimator


def _correlated(entry: dict | None, code: Code) -> Correlated | None:
    if entry is None:
        return None
    joint = _fit(entry["joint"], _table(entry["inputs"], code), None, code)
    tails = [each and Tails(**code.decode_each(each)) for each in entry["tails"]]
    plain = (entry[key] for key in ("outputs", "leader", "keeps_powers", "scales"))
    return Correlated(joint, *plain, tails)  # type: ignore[call-arg]


def agree(values: Array, stored: Array) -> bool:
    return bool((np.abs(values - stored) <= _ROUNDING * np.abs(stored).max()).all())


def _table(table: dict, code: Code) -> Schema:
    columns = (
        Column(code.decode(column["name"]), column["kind"], tuple(code.decode(column["labels"])))
        for column in table["columns"]
    )
    return Schema(tuple(columns), table["named"], table["vector"])


def _fit(fit: dict, table: Schema, classes: Any, code: Code) -> Fit:
    fit = _ABSENT_FROM_FORMAT_1 | fit
    rows, summary, average = fit["rows"], fit["summary"], fit["average"]
    inputs = _inputs(fit["columns"], table, rows)
    _check_shapes(rows, len(inputs.schema.columns))
    transform = Transform(**code.decode_each(fit["transform"] or {}))
    mean = _mean(fit["mean"], rows["X"], code).transformed(transform)
    likelihood = named(fit["likelihood"]) if classes is None else for_classes(len(classes))
    data = _data(rows, mean, likelihood, transform)
    kernel = _fitted_kernel(fit["fitted_kernel"], inputs.schema, data.X, code)
    noise = NoiseModel(
        fit["noise"]["variance"], fit["noise"]["tuned"], Pattern(**fit["pattern"] or {})
    )
    values, solver = Hyperparameters(kernel, noise, transform), code.decode(fit["solver"])
    solver.check(len(data), kernel)
    return Fit(
        Member.of(mean, _conditioned(fit, data, values, solver)),
        Ensemble(**average) if average else Ensemble.single(values.theta),
        inputs,
        template=code.decode(fit["kernel"]),
        is_automatic=fit["automatic"],
        places=rows["places"],
        reason=summary["reason"],
        notes=tuple(summary["notes"]),
        warning=summary["doubt"],
        tails=Tails(**code.decode_each(fit["tails"] or {})),
    )


def _inputs(columns: dict, table: Schema, rows: dict) -> InputTransform:
    given = rows["X"][rows["places"]] if columns["given"] is None else columns["given"]
    logs = tuple(ShiftedLog(*log) for log in columns["logs"])
    lists = (tuple(columns[name]) for name in ("copied", "flagged", "constant"))
    return InputTransform(table, given, logs, *lists)


def _data(rows: dict, mean: Mean, likelihood: Likelihood, transform: Transform) -> Data:
    X, targets = rows["X"], rows["targets"]
    offset = rows["offset"] if "offset" in rows else np.array(mean.offset(X))
    optional = {name: rows.get(name, np.full(len(X), usual)) for name, usual in DEFAULTS.items()}
    y = rows.get("y", offset + targets[:, -1])  # format 1 has none if the noise is Gaussian
    return Data(
        X, y, offset=offset, targets=targets, likelihood=likelihood, transform=transform, **optional
    )


def _check_shapes(rows: dict[str, np.ndarray], columns: int) -> None:
    """Compiled loops would read past the end of an array that is too short."""
    count = len(rows["X"])
    lengths = {
        len(x.T if key.startswith("site") else x) for key, x in rows.items() if key != "places"
    }
    if lengths != {count} or rows["X"].shape != (count, columns) or rows["places"].max() >= count:
        raise ValueError("The arrays of the rows do not match.")


def _fitted_kernel(fitted: dict, inputs: Schema, X: Array, code: Code) -> Kernel:
    given, probed = code.decode(fitted["kernel"]), X[fitted["probed_rows"]]
    advice = "Pass the kernel classes as they were when the model was saved, or fit again."
    with _running("The kernel", advice):
        kernel = given.bind(inputs)
        values = kernel.matrix(probed, probed)
    if not agree(values, fitted["probed_values"]):
        raise LoadError(f"{given!r} gives other values than it did. {advice}")
    return kernel


def _mean(mean: dict, X: Array, code: Code) -> Mean:
    if mean["kind"] == "number":
        return Level(mean["value"])
    if mean["kind"] == "function":
        function = Function(code.function(mean["name"]), np.array(mean["spread"]))
        return _recognised(function, X, mean["values"], mean["name"])
    center, directions, pilot = (np.array(mean[key]) for key in ("center", "directions", "pilot"))
    return Trend(center, directions, pilot, has_slopes=mean["kind"] == "linear")


def _recognised(mean: Function, X: Array, stored: Array, name: str) -> Mean:
    advice = f"Pass the function that the model was saved with, {name!r}."
    with _running("mean", advice):
        values = mean.offset(X)
    if not agree(values, stored):
        gap = np.abs(values - stored).max()
        raise LoadError(f"mean differs by up to {gap:.3g} at the training rows. {advice}")
    return mean


@contextmanager
def _running(what: str, advice: str) -> Iterator[None]:
    """Around the user's code, whose failure must not be blamed on the file."""
    try:
        yield
    except Exception as error:
        raise LoadError(f"{what} fails on the training rows ({error!r}). {advice}") from error


def _conditioned(fit: dict, data: Data, values: Hyperparameters, solver: Solver) -> Conditioned:
    rows, choices = fit["rows"], fit["choices"]
    plan = solver.resumed(data.X, data.targets, values.kernel, choices)
    if data.likelihood.is_conjugate:
        posterior = plan.replayed(values.kernel, rows["noise"], choices)
        objective = Objective(values, data, solver, posterior.plan)
        return Conditioned(objective, [posterior], fit["evidence"])
    sites = Sites(rows["site_values"], rows["site_noise"])
    latent = LatentObjective(values, data, solver, plan, [sites], is_final=True)
    return Conditioned(latent, latent.posteriors(), fit["evidence"])
