"""How hyperparameters are given, checked and shown."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np

from .._data.checks import Array
from .._data.columns import Kind, as_floats, kind_of_type


@dataclass(frozen=True, repr=False)
class Fixed:
    """A hyperparameter that a fit must leave as it is.

    Parameters
    ----------
    value : float, timedelta, or a sequence with one for each column

    Examples
    --------
    >>> import probcost as pc
    >>> pc.kernels.Periodic(period=pc.Fixed(365.25))
    Periodic(period=Fixed(365.25))
    """

    value: Any

    def __float__(self) -> float:
        return float(self.value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.value, dtype=dtype)

    def __repr__(self) -> str:
        return f"Fixed({show(self.value)})"


class Role(Enum):
    """What a hyperparameter measures, which decides its shape and where a search looks for it."""

    VARIANCE = auto()  # in squared units of y
    SHAPE = auto()  # a pure number
    SLOPE_VARIANCE = auto()  # in squared units of y per squared unit of a column
    EFFECT_VARIANCE = auto()  # in squared units of y, for each column
    LENGTH = auto()  # in units of a column
    PERIOD = auto()  # in units of a column
    RELATIVE_LENGTH = auto()  # a pure number for each column
    CORRELATION = auto()  # the odds of a partial correlation, for each pair of columns
    NOISE = auto()  # the noise level, which belongs to no kernel
    NOISE_PATTERN = auto()  # a weight of the noise's pattern
    POWER = auto()  # of the transform of y

    @property
    def is_signed(self) -> bool:
        """Whether theta holds it as it is, and not its log."""
        return self in (Role.NOISE_PATTERN, Role.POWER)

    @property
    def is_per_column(self) -> bool:
        return self not in (Role.VARIANCE, Role.SHAPE)


def unwrap(value: Any) -> Any:
    return value.value if isinstance(value, Fixed) else value


def read_vector(value: Any, name: str, kinds: list[Kind], each: str = "columns") -> Array:
    """One number, or one for each column; `kinds` says what each column accepts beside numbers."""
    items = list(value) if np.ndim(value) else [value[()] if hasattr(value, "ndim") else value]
    if len(items) not in (1, len(kinds)):
        options = f" or one for each of its {len(kinds)} {each}" if len(kinds) > 1 else ""
        raise ValueError(f"{name} must be one number{options}, but has {len(items)}.")
    numbers = []
    for i, item in enumerate(items):
        kind = kind_of_type(type(item))
        if kind != "numbers" and {kind} != set(kinds if len(items) == 1 else [kinds[i]]):
            hint = ": its column does not hold dates" if kind in ("dates", "durations") else ""
            hint = hint or (": for dates, give days or a timedelta" if "durations" in kinds else "")
            raise ValueError(f"{name} must be a number, not {item!r}{hint}.")
        numbers.append(as_floats(np.array([item]), kind)[0])
    if not np.isfinite(numbers).all():
        raise ValueError(f"{name} must be finite, not {show(value)}.")
    return np.array(numbers)


def show(value: Any) -> str:
    """A short form of a kernel's argument."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "iuf":
        value = value.tolist()
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(show, value))}]"
    return f"{value:.6g}" if isinstance(value, float) else repr(value)
