"""Calling a user's function of points, whether it takes a batch of them or one at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .checks import Array, as_real

_PROBES = 256  # points at which a function that gave one number must give it again


def evaluate(function: Callable[[Any], Any], x: Array, name: str) -> Array:
    """What `function` gives for the points along the first axis of `x`, as real numbers.

    A constant function may give a single number.
    """
    try:
        values = function(x.copy())
    except (TypeError, ValueError):  # as from math.exp, or from `if x > 0`
        values = _one_by_one(function, x)
    array = as_real(values, f"What {name} returns")
    if array.ndim or len(x) == 1 or _is_constant(function, x, array.item()):
        return array
    return as_real(_one_by_one(function, x), f"What {name} returns")


def overflows(function: Callable[[Array], Any], point: Any) -> bool:
    """Whether some step of a formula overflows at a point, even if its result is finite."""
    events: list[Any] = []
    with np.errstate(over="call", call=lambda *event: events.append(event)):
        function(np.array([point, point]))  # A batch of one could pass for a scalar.
    return bool(events)


def _is_constant(function: Callable[[Any], Any], x: Array, value: float) -> bool:
    """A function of one point, written with np.sum or a norm, also gives a batch one number."""
    return all(function(probe) == value for probe in x[:: 1 + len(x) // _PROBES, None].copy())


def _one_by_one(function: Callable[[Any], Any], x: Array) -> list[Any]:
    return [_at_point(function, point) for point in x.copy()]


def _at_point(function: Callable[[Any], Any], point: Any) -> Any:
    try:
        return function(point)
    except ArithmeticError:  # `math` raises where NumPy would give a value that is not finite
        return np.nan
