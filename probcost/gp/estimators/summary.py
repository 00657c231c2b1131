"""A fitted model in words."""

import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..._data.checks import Array
from ..._data.table import Schema
from ...kernels.hyperparameters import show
from ..inference.fit import Fit
from ..model.means import spread
from ..model.transform import Transform
from ..outputs.correlated import Correlated
from ..prediction.components import named_parts
from ..prediction.output import OutputFit
from ..prediction.sensitivity import empirical, explained_shares, sobol_indices

_WIDTH = 88
_MATTERS = 0.003  # of the variance of y; a column with less does next to nothing
_VARIES = 1.5  # the ratio of the noise's sds from which it is worth telling of
_HEAVY = 12  # degrees of freedom; with fewer, tails are plainly heavier than a Gaussian's
_POWERS = {-1.0: "the reciprocal", 0.0: "the log", 0.5: "the square root", 2.0: "the square"}


def summarise(fit: Fit) -> str:
    """A table of the fit, then what was chosen or tuned, then anything that a user should know."""
    values, is_alone = fit.hyperparameters, not isinstance(fit, OutputFit)
    noise = values.noise.level
    facts = {
        "rows": f"{len(fit.places):,}",
        "kernel": _kernel(fit) if is_alone else "that of the correlated outputs",
        "mean": show(fit.fitted_mean),
        "likelihood": fit.likelihood.name,
        "noise": f"{noise:.6g} (sd {noise**0.5:.4g})" * fit.likelihood.takes_noise,
    }
    if not is_alone:
        return "\n\n".join(filter(None, [_table(facts), _table(_choices(fit))]))
    facts |= _outcome(fit)
    tuned = dict(zip(fit.names, map(show, np.exp(values.theta).tolist()), strict=True))
    notes = _paragraphs(_notes(fit))
    parts = _table(facts), _table(_choices(fit)), "" if fit.is_automatic else _table(tuned), notes
    return "\n\n".join(filter(None, parts))


def summarise_joint(correlated: Correlated, names: list, log_jacobian: float) -> str:
    """What correlated outputs share, and their correlations."""
    joint, matrix = correlated.joint, correlated.correlation(len(names))
    facts = {"values": f"{len(joint.data):,}"} | _outcome(joint, log_jacobian)
    rows = {}
    for i in correlated.outputs:
        others = (j for j in np.argsort(-np.abs(matrix[i]), kind="stable") if j != i)
        rows[str(names[i])] = ", ".join(f"{matrix[i, j]:.2f} with {names[j]}" for j in others)
    pairs = zip(correlated.outputs, correlated.tails, strict=True)
    notes = [f"Output {names[i]!r} is better predicted alone." for i, tails in pairs if not tails]
    parts = (
        "Correlated outputs",
        _table(facts),
        _table(rows),
        _paragraphs([*notes, *_about_solving(joint)]),
    )
    return "\n\n".join(filter(None, parts))


def _outcome(fit: Fit, log_jacobian: float = 0.0) -> dict[str, str]:
    solver = fit.objective.solver
    evidence_is = solver.evidence_is if fit.likelihood.is_conjugate else "a lower bound"
    return {
        "solver": f"{solver.name}, {fit.reason}",
        "log evidence": f"{fit.optimum.evidence + log_jacobian:.3f} ({evidence_is})",
        "converged": "no" if fit.warning else "yes",
    }


def _paragraphs(notes: Iterable[str]) -> str:
    return "\n".join(textwrap.fill(note, _WIDTH) for note in notes)


def _table(entries: dict[str, str]) -> str:
    entries = {name: value for name, value in entries.items() if value}
    indent = max(map(len, entries), default=0) + 2
    return "\n".join(
        textwrap.fill(
            value, _WIDTH, initial_indent=name.ljust(indent), subsequent_indent=" " * indent
        )
        for name, value in entries.items()
    )


def _names(schema: Schema) -> list[str]:
    return [name if isinstance(name, str) else f"column {name}" for name in schema.names]


def _kernel(fit: Fit) -> str:
    if not fit.is_automatic:
        return repr(fit.kernel)
    parts = named_parts(fit, fit.optimum)
    terms = dict.fromkeys("columns' own effects" if "effect of " in x else x for x in parts)
    return f"automatic: {', '.join(terms)}; see kernel_"


def _choices(fit: Fit) -> dict[str, str]:
    names, tails = _names(fit.inputs.table), fit.tails
    heavy = f"heavy: Student's t with {tails.degrees:.1f} degrees of freedom"
    choices = {
        "transform": ", ".join(_transform(fit.hyperparameters.transform)),
        "noise size": _pattern(fit),
        "tails": heavy if tails.degrees < _HEAVY else "",
        "axes": "; ".join(
            _axes(fit, leaf) for leaf in fit.hyperparameters.kernel.leaves() if "tilt" in leaf.roles
        ),
        "log scale": ", ".join(names[log.column] for log in fit.inputs.logs),
    }
    return choices | (_ranking(fit, names) if fit.is_automatic else {})


def _ranking(fit: Fit, names: list[str]) -> dict[str, str]:
    """The columns by their total Sobol indices, as `sensitivity` gives them."""
    quantiles, matters = [*map(empirical, fit.inputs.X.T)], explained_shares(fit) >= _MATTERS
    rng = np.random.default_rng(0)
    shares = sobol_indices(fit, quantiles, rng, roughly=True)[1] if len(names) > 1 else np.ones(1)
    order = np.argsort(-shares, kind="stable")
    matter = ", ".join(f"{names[c]} ({shares[c]:.1%})" for c in order if matters[c])
    idle = ", ".join(names[c] for c in order if not matters[c])
    return {"matter": matter or "no columns", "do not matter": idle}


def _axes(fit: Fit, leaf: Any) -> str:
    (lengths, directions), names = leaf.axes(), _names(fit.inputs.schema)
    along = ", ".join(
        f"{x:.3g} {names[c]}" for x, c in zip(directions[0], leaf.positions, strict=True)
    )
    return f"rotated, with lengths from {lengths[0]:.4g} along ({along}) down to {lengths[-1]:.4g}"


def _transform(transform: Transform) -> Iterator[str]:
    if (power := transform.power) != 1:
        base = f"(y - {transform.origin:.4g})".replace("- -", "+ ") if transform.origin else "y"
        near = next((name for value, name in _POWERS.items() if abs(power - value) < 0.2), "")
        yield f"log of {base}" if power == 0 else f"{base} to the power {power:.2f}"
        if power and (near or abs(power - 1) < 0.2):
            yield f"near {near}" if near else "which is nearly none"
    if transform.floor > -np.inf:
        is_piled = transform.floor == transform.knots[0]
        yield f"y stays {'at or above' if is_piled else 'above'} {transform.floor:g}"
    if transform.ceiling < np.inf:
        yield f"y stays at or below {transform.ceiling:g}"


def _pattern(fit: Fit) -> str:
    pattern, X, names = fit.hyperparameters.noise.pattern, fit.data.X, _names(fit.inputs.schema)
    if not len(pattern):
        return ""
    logs, phrases = pattern.features(X) * pattern.weights / 2, []
    for column in np.unique(pattern.columns):
        own = logs[:, pattern.columns == column].sum(axis=1)
        if (ratio := np.exp(np.ptp(own))) > _VARIES:
            is_numeric = pattern.orders[pattern.columns == column].any()
            verb = _direction(X[:, column], own) if is_numeric else "varies"
            phrases.append((ratio, f"{verb} {ratio:.1f}-fold with {names[column]}"))
    if not phrases:
        return "about the same everywhere, on the transformed scale"
    return "its sd " + ", and ".join(phrase for _, phrase in sorted(phrases, reverse=True))


def _direction(x: Array, y: Array) -> str:
    correlation = np.corrcoef(x, y)[0, 1]
    return "varies" if abs(correlation) < 0.8 else "grows" if correlation > 0 else "shrinks"


def _about_solving(fit: Fit) -> Iterator[str]:
    if fit.ensemble.root is not None:
        yield "Predictions allow for the uncertainty of the hyperparameters."
    yield from filter(None, [*fit.notes, fit.optimum.processes[0].posterior.note, fit.warning])
    if fit.jitter.any():
        yield f"Jitter of up to {fit.jitter.max():.3g} was added to the noise, against rounding."


def _notes(fit: Fit) -> Iterator[str]:
    if copies := len(fit.places) - len(fit.data):
        yield (
            f"Rows that repeat others exactly were counted once: {copies:,}. As independent "
            "measurements they would drive the noise to 0."
        )
    yield from _about_solving(fit)
    gaps, X = np.isnan(fit.inputs.X).sum(axis=0), fit.data.X
    for column, size, missing in zip(fit.inputs.table.columns, spread(X), gaps, strict=False):
        if missing:
            yield f"Column {column.name!r} is missing in {missing:,} row{'s' * int(missing > 1)}."
        if not size:
            yield f"Column {column.name!r} is constant, so its effect is unknown."
        elif column.kind in ("dates", "durations"):
            yield f"Column {column.name!r} is measured in days."
