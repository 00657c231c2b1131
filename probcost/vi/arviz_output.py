"""Write draws as ArviZ data, on either generation of ArviZ."""

from typing import Any

from .._data.checks import Array
from .._util.optional import require
from .target import LogDensity


def to_arviz(target: LogDensity, points: Array, log_likelihood: bool, attrs: dict[str, Any]) -> Any:
    """One chain, with whatever else the target knows: likelihood terms, data, dims and coords."""
    arviz = require("arviz", "pymc")
    drawn = {"posterior": target.to_variables(points)}
    if log_likelihood:
        drawn["log_likelihood"] = target.log_likelihood(points)
    groups = {
        group: {name: values[None] for name, values in variables.items()}
        for group, variables in drawn.items()
    }
    data, labels = target.data_and_labels()
    groups = {group: variables for group, variables in (groups | data).items() if variables}
    if arviz.__version__.startswith("0."):
        result = arviz.from_dict(**groups, **labels)
    else:
        result = arviz.from_dict(groups, **labels)
    result["posterior"].attrs.update(attrs)
    return result
