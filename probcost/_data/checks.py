"""Checks of users' arguments. Each error names the argument and the cause."""

import math
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[np.float64]
Numbers: TypeAlias = NDArray[Any]  # of any real type
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | np.random.SeedSequence | None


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


def as_numbers(value: ArrayLike, name: str) -> Numbers:
    """A non-empty real array. It keeps its type, since widening it whole would cost a copy."""
    array = value if type(value) is np.ndarray else np.asanyarray(value)
    if type(array) is not np.ndarray or array.dtype.kind not in "fiub":
        array = as_real(array, name)
    if not array.size:
        raise ValueError(f"{name} is empty.")
    return array


def refuse(wrong: NDArray[np.bool_], array: Numbers, rule: str) -> None:
    """Raise an error that states the rule and the first entry to break it, if any does."""
    if wrong.any():
        index = first_index(wrong)
        raise ValueError(f"{rule}, but found {array[index]}{at_index(index)}.")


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


def as_rng(seed: Seed) -> np.random.Generator:
    """A generator from any kind of seed. A `RandomState` is advanced, as in scikit-learn."""
    if isinstance(seed, np.random.RandomState):  # which `default_rng` takes only since NumPy 2.2
        return np.random.default_rng(seed.randint(2**32, size=4, dtype=np.uint32))
    return np.random.default_rng(seed)


def as_level(level: Any) -> float:
    """The probability that an interval holds."""
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
    return float(level)


def as_box(value: ArrayLike, name: str) -> Array:
    """The (lower, upper) ends of each axis, of shape (d, 2). They may be infinite."""
    pairs = np.atleast_2d(as_real(value, name))
    if pairs.ndim != 2 or pairs.shape[1] != 2 or not len(pairs):
        raise ValueError(
            f"{name} must hold one (lower, upper) pair for each dimension, such as "
            f"[(0, 1), (0, np.inf)], but has shape {np.shape(value)}."
        )
    for axis, (lower, upper) in enumerate(pairs.tolist()):
        where = f"{name}[{axis}]" if np.ndim(value) == 2 else name
        if not lower < upper:
            raise ValueError(f"{where} must have lower < upper, not ({lower}, {upper}).")
        if math.isinf(upper - lower) and math.isfinite(lower) and math.isfinite(upper):
            raise ValueError(f"The width of {where} overflows; use np.inf for no bound.")
    return pairs
