"""Calling a user's function of points, whether it takes a batch of them or one at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._checks import Array, as_real


def evaluate(function: Callable[[Any], Any], x: Array, name: str) -> Array:
    """What `function` gives for the points along the first axis of `x`, as real numbers."""
    try:
        values = function(x.copy())
    except (TypeError, ValueError):  # as from math.exp, or from `if x > 0`
        values = [_at_point(function, point) for point in x.copy()]
    return as_real(values, f"What {name} returns")


def _at_point(function: Callable[[Any], Any], point: Any) -> Any:
    try:
        return function(point)
    except ArithmeticError:  # `math` raises where NumPy would give a value that is not finite
        return np.nan
