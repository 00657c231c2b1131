"""Draws as a table of text."""

from itertools import islice
from typing import Any

import numpy as np

from .._data.checks import Array


def table(variables: dict[str, Any], labels: dict[str, Any], longest: int | None) -> list[str]:
    """A line for each of the first `longest` entries of each variable, under ArviZ's `labels`."""
    rows = [["", "mean", "sd", "2.5%", "50%", "97.5%"]]
    for name, draws in variables.items():
        shape, dims = draws.shape[1:], labels.get("dims", {}).get(name, ())
        axes: list[Any] = [range(size) for size in shape]
        for axis, dim in enumerate(dims[: len(shape)]):
            if len(coords := labels["coords"].get(dim, ())) == shape[axis]:
                axes[axis] = coords
        for index in islice(np.ndindex(shape), longest):
            entry = [axis[i] for axis, i in zip(axes, index, strict=True)]
            label = f"{name}[{', '.join(map(str, entry))}]" if index else name
            rows.append([label, *_statistics(draws[(slice(None), *index)].astype(float))])
        if longest and np.prod(shape) > longest:
            rows.append([f"({np.prod(shape) - longest} more)", *[""] * 5])
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]).rstrip() for row in rows
    ]


def _statistics(values: Array) -> list[str]:
    """Each with enough digits to resolve a tenth of the sd, or better."""
    with np.errstate(all="ignore"):
        mean, std = values.mean(), values.std(ddof=1)
        digits = int(np.clip(np.nan_to_num(np.log10(abs(mean) / std)), 0, 12)) + 3
        quantiles = np.quantile(values, [0.025, 0.5, 0.975])
    return [f"{mean:.{digits}g}", f"{std:.3g}", *(f"{value:.{digits}g}" for value in quantiles)]
