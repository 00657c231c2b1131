"""A fitted model in words."""

from collections.abc import Iterator

import numpy as np

from .._table import Schema
from ..kernels import Kernel
from ..kernels.hyperparameters import show
from .means import spread
from .model import Model


def summarise(model: Model, kernel: Kernel, schema: Schema) -> str:
    """A table of the fit, then its hyperparameters, then anything that a user should know."""
    hyperparameters, solver = model.hyperparameters, model.solver
    facts = {
        "rows": f"{len(model.stands_for):,}",
        "kernel": repr(kernel),
        "mean": show(model.fitted_mean),
        "noise": f"{hyperparameters.noise:.6g} (sd {hyperparameters.noise**0.5:.4g})",
        "solver": f"{solver.name}, {model.reason}",
        "log evidence": f"{model.posterior.evidence.value:.3f} ({solver.evidence_is})",
        "converged": "no" if model.doubt else "yes",
    }
    values = map(show, np.exp(hyperparameters.theta).tolist())
    tuned = dict(zip(hyperparameters.names(schema), values, strict=True))
    parts = [_table(facts), _table(tuned), "\n".join(_notes(model, schema))]
    return "\n\n".join(filter(None, parts))


def _table(entries: dict[str, str]) -> str:
    width = max(map(len, entries), default=0)
    return "\n".join(f"{name:<{width}}  {value}" for name, value in entries.items())


def _notes(model: Model, schema: Schema) -> Iterator[str]:
    if repeats := len(model.stands_for) - len(model.data.X):
        yield (
            f"{repeats:,} rows repeat others exactly and were counted once: as independent "
            "measurements they would drive the noise to 0."
        )
    yield from filter(None, [model.posterior.note, model.doubt])
    if model.jitter.any():
        yield f"Jitter of up to {model.jitter.max():.3g} was added to the noise, against rounding."
    for column, size in zip(schema.columns, spread(model.data.X), strict=True):
        if not size:
            yield f"Column {column.name!r} is constant, so its effect is unknown."
        elif column.kind in ("dates", "durations"):
            yield f"Column {column.name!r} is measured in days."
