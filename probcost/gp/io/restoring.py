"""A fitted estimator from the description that a file holds."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..._data.checks import Array
from ..._data.columns import Column
from ..._data.table import Schema
from ...kernels import Kernel
from ..estimators.classifier import GPClassifier
from ..estimators.regressor import GPRegressor
from ..inference.elbo import LatentData, LatentObjective
from ..inference.fit import Average, Fit, parts
from ..inference.objective import Conditioned, Data, Hyperparameters, Objective
from ..inference.settings import LIKELIHOODS
from ..inference.sites import Sites
from ..model.likelihoods import Bernoulli, Likelihood, Normal, Softmax
from ..model.means import Function, Level, Mean, Trend
from ..solvers.base import Solver
from ..solvers.workers import using_jobs
from .archive import LoadError
from .values import Code

ESTIMATORS = {"GPRegressor": GPRegressor, "GPClassifier": GPClassifier}

_ROUNDING = 1e-8  # how far another machine's values may differ, relative to the largest


def restore(description: dict, code: Code) -> Any:
    estimator = ESTIMATORS[description["estimator"]](**code.decode_each(description["settings"]))
    inputs, outputs = (_table(description[key], code) for key in ("inputs", "outputs"))
    classes, fits = code.decode(description["classes"]), description["fits"]
    if len(fits) != len(outputs.columns):
        raise ValueError(f"There are {len(fits)} fits for {len(outputs.columns)} outputs.")
    if code.mean and not (callable(estimator.mean) or fits[0]["mean"]["kind"] == "function"):
        raise LoadError("This model's mean is not a function, so load takes no mean.")
    with using_jobs(estimator.n_jobs):
        estimator._fits = [_fit(fit, inputs, classes, code) for fit in fits]
    estimator._inputs, estimator._outputs = inputs, outputs
    if classes is not None:
        estimator._classes = classes
    return estimator


def agree(values: Array, stored: Array) -> bool:
    return bool((np.abs(values - stored) <= _ROUNDING * np.abs(stored).max()).all())


def _table(table: dict, code: Code) -> Schema:
    columns = (
        Column(code.decode(column["name"]), column["kind"], tuple(code.decode(column["labels"])))
        for column in table["columns"]
    )
    return Schema(tuple(columns), table["named"], table["vector"])


def _fit(fit: dict, inputs: Schema, classes: Any, code: Code) -> Fit:
    rows, summary, average = fit["rows"], fit["summary"], fit["average"]
    _check_shapes(rows, len(inputs.columns))
    likelihood = _likelihood(fit["likelihood"], classes)
    kernel = _fitted_kernel(fit["fitted_kernel"], inputs, rows["X"], code)
    mean = _mean(fit["mean"], rows["X"], code)
    values = Hyperparameters(kernel, fit["noise"]["variance"], fit["noise"]["tuned"])
    solver = code.decode(fit["solver"])
    solver.check(len(rows["X"]), kernel)
    return Fit(
        template=code.decode(fit["kernel"]),
        **parts(mean, _conditioned(fit, likelihood, values, solver)),
        stands_for=rows["places"],
        reason=summary["reason"],
        notes=tuple(summary["notes"]),
        doubt=summary["doubt"],
        average=average and Average(average["thetas"], average["weights"]),
    )


def _check_shapes(rows: dict[str, np.ndarray], columns: int) -> None:
    """Compiled loops would read past the end of an array that is too short."""
    count = len(rows["X"])
    lengths = {
        len(x.T if key.startswith("site") else x) for key, x in rows.items() if key != "places"
    }
    if lengths != {count} or rows["X"].shape != (count, columns) or rows["places"].max() >= count:
        raise ValueError("The arrays of the rows do not match.")


def _likelihood(name: str, classes: Any) -> Likelihood:
    if name == "softmax":
        return Softmax(len(classes))
    return Bernoulli() if name == "bernoulli" else LIKELIHOODS[name]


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


def _conditioned(
    fit: dict, likelihood: Likelihood, values: Hyperparameters, solver: Solver
) -> Conditioned:
    rows, choices = fit["rows"], fit["choices"]
    X, targets, y_var = rows["X"], rows["targets"], rows["y_var"]
    plan = solver.resumed(X, targets, values.kernel, choices)
    if isinstance(likelihood, Normal):
        posterior = plan.replayed(values.kernel, rows["noise"], choices)
        objective = Objective(values, Data(X, targets, y_var), solver, plan)
        return objective.given(posterior)._replace(evidence=fit["evidence"])
    data = LatentData(X, targets, y_var, y=rows["y"], offset=rows["offset"], likelihood=likelihood)
    sites = Sites(rows["site_values"], rows["site_noise"])
    latent = LatentObjective(values, data, solver, plan, [sites], is_settled=True)
    return Conditioned(latent, latent.posteriors(), fit["evidence"])
