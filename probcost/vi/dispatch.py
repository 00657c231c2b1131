"""Turn whatever the user calls a model into a `LogDensity`."""

import sys
from typing import Any

from .target import LogDensity


def as_target(target: Any, dim: int | None = None) -> LogDensity:
    """Adapt a `LogDensity`, a PyMC or Bambi model, or a callable on `dim` parameters."""
    if _is_model_of("bambi", target):
        from .pymc.bambi import BambiDensity

        target = BambiDensity(target)
    elif _is_model_of("pymc", target):
        from .pymc.model import ModelDensity

        target = ModelDensity(target)
    if isinstance(target, LogDensity):
        if dim is not None and dim != target.dim:
            raise ValueError(f"The target has {target.dim} unconstrained parameters, not {dim}.")
        return target
    if callable(target):
        return LogDensity(target, dim=dim)
    raise TypeError(
        "target must be a pymc.Model, a bambi.Model, a probcost.LogDensity or a function, "
        f"not {type(target).__name__}."
    )


def _is_model_of(package: str, target: Any) -> bool:
    """Nobody holds a model without having imported its package, so this imports nothing."""
    return isinstance(target, getattr(sys.modules.get(package), "Model", ()))
