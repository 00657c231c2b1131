"""A fitted model in words."""

from collections.abc import Iterator

import numpy as np

from ..._data.table import Schema
from ...kernels.hyperparameters import show
from ..inference.fit import Fit
from ..model.means import spread


def summarise(fit: Fit, schema: Schema) -> str:
    """A table of the fit, then its hyperparameters, then anything that a user should know."""
    hyperparameters, solver = fit.hyperparameters, fit.objective.solver
    evidence_is = solver.evidence_is if fit.likelihood.is_conjugate else "a lower bound"
    noise = hyperparameters.noise.level
    facts = {
        "rows": f"{len(fit.places):,}",
        "kernel": repr(fit.kernel),
        "mean": show(fit.fitted_mean),
        "likelihood": fit.likelihood.name,
        "noise": f"{noise:.6g} (sd {noise**0.5:.4g})",
        "solver": f"{solver.name}, {fit.reason}",
        "log evidence": f"{fit.optimum.evidence:.3f} ({evidence_is})",
        "converged": "no" if fit.warning else "yes",
    }
    if not fit.likelihood.takes_noise:
        del facts["noise"]
    values = map(show, np.exp(hyperparameters.theta).tolist())
    tuned = dict(zip(hyperparameters.names(schema), values, strict=True))
    parts = [_table(facts), _table(tuned), "\n".join(_notes(fit, schema))]
    return "\n\n".join(filter(None, parts))


def _table(entries: dict[str, str]) -> str:
    width = max(map(len, entries), default=0)
    return "\n".join(f"{name:<{width}}  {value}" for name, value in entries.items())


def _notes(fit: Fit, schema: Schema) -> Iterator[str]:
    if repeats := len(fit.places) - len(fit.data.X):
        yield (
            f"{repeats:,} rows repeat others exactly and were counted once: as independent "
            "measurements they would drive the noise to 0."
        )
    yield from filter(None, [*fit.notes, fit.optimum.processes[0].posterior.note, fit.warning])
    if fit.jitter.any():
        yield f"Jitter of up to {fit.jitter.max():.3g} was added to the noise, against rounding."
    for column, size in zip(schema.columns, spread(fit.data.X), strict=True):
        if not size:
            yield f"Column {column.name!r} is constant, so its effect is unknown."
        elif column.kind in ("dates", "durations"):
            yield f"Column {column.name!r} is measured in days."
