"""Write draws as ArviZ data, on either generation of ArviZ."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._data.checks import Array
from .._util.optional import require
from ..sampling.hmc import Chains
from .target import LogDensity


def to_arviz(
    target: LogDensity,
    points: Array,
    statistics: dict[str, Any],
    var_names: Sequence[str] | None,
    log_likelihood: bool,
    attrs: dict[str, Any],
) -> Any:
    """Points (chains, draws, dim), with the target's likelihood terms, data, dims and coords."""
    arviz, rows = require("arviz", "pymc"), points.reshape(-1, target.dim)
    drawn = {"posterior": target.select(rows, var_names)}
    if log_likelihood:
        drawn["log_likelihood"] = target.log_likelihood(rows)
    groups = {
        group: {name: x.reshape(points.shape[:2] + x.shape[1:]) for name, x in variables.items()}
        for group, variables in drawn.items()
    } | {"sample_stats": statistics}
    data, labels = target.data_and_labels()
    groups = {group: variables for group, variables in (groups | data).items() if variables}
    if arviz.__version__.startswith("0."):
        result = arviz.from_dict(**groups, **labels)
    else:
        result = arviz.from_dict(groups, **labels)
    result["posterior"].attrs.update(attrs)
    return result


def thinned(chains: Chains, draws: int) -> tuple[Array, dict[str, Any]]:
    """At most about `draws` evenly spaced points, and their statistics under PyMC's names."""
    count = min(len(chains.points), math.isqrt(draws))  # ArviZ warns of more chains than draws
    length = chains.points.shape[1]
    kept = np.linspace(0, length, min(math.ceil(draws / count), length), endpoint=False).astype(int)
    return chains.points[:count, kept], {
        "lp": chains.log_densities[:count, kept],
        "acceptance_rate": chains.acceptance[:count, kept],
        # A draw answers for the divergences of those that are left out after it.
        "diverging": np.logical_or.reduceat(chains.diverged[:count], kept, axis=1),
        "n_steps": chains.steps[:count, kept],
        "step_size": np.full((count, len(kept)), chains.step_size),
    }


def in_runs(points: Array, draws: int) -> Array:
    """The points as one chain of length `draws`, with repeats together, where ArviZ sees them."""
    _, firsts, groups = np.unique(points[:, 0], return_index=True, return_inverse=True)
    order = np.argsort(firsts[groups], kind="stable")
    return points[None, order[np.arange(draws) * len(points) // draws]]
