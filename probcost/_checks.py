"""Checks of users' arguments. Each error names the argument and the cause."""

from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[np.float64]
Seed: TypeAlias = int | np.random.Generator | np.random.SeedSequence | None


def as_real(value: ArrayLike, name: str) -> Array:
    """Convert to float64, copying only when needed. Masked entries become NaN."""
    try:
        array = np.asarray(value)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its type is {array.dtype}")
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None
    mask = getattr(value, "mask", None)
    return np.where(mask, np.nan, array) if isinstance(mask, np.ndarray) else array


def as_finite(value: ArrayLike, name: str) -> Array:
    """Convert to float64, and refuse NaN and infinity."""
    array = as_real(value, name)
    finite = np.isfinite(array)
    if not finite.all():
        index = first_index(~finite)
        raise ValueError(f"{name} contains {describe_nonfinite(array[index])}{at_index(index)}.")
    return array


def first_index(mask: NDArray[np.bool_]) -> tuple[int, ...]:
    """The index of the first true entry."""
    return tuple(int(i) for i in np.unravel_index(np.argmax(mask), np.shape(mask)))


def at_index(index: tuple[int, ...]) -> str:
    """Words that locate an entry, to end a message with."""
    if len(index) == 2:
        return f" at row {index[0]}, column {index[1]}"
    return f" at index {index[0] if len(index) == 1 else index}" if index else ""


def describe_nonfinite(value: float) -> str:
    return "NaN" if np.isnan(value) else "infinity"


def as_count(value: Any, name: str, minimum: int = 1) -> int:
    """A whole number, which may be written as a float such as ``1e6``."""
    whole = isinstance(value, Integral) or (isinstance(value, Real) and float(value).is_integer())
    if not whole or isinstance(value, bool) or value < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
    return int(value)


def as_level(level: Any) -> float:
    """The probability that an interval holds."""
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
    return float(level)
