"""What users give (arguments, names and labels) as JSON, and back.

None, booleans, integers, finite floats, text and lists stand for themselves. Anything else is
``{tag: content}``, and only the tags listed here are read: a file never names code to import.
"""

import datetime
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any, Self
from uuid import UUID

import numpy as np

from ... import kernels
from ..._util.optional import require
from ...kernels import Fixed, Kernel
from ...kernels.log_matern import LogMatern
from .. import solvers
from ..inference.choice import CLASSES
from ..solvers.base import Solver
from .archive import LoadError

_KERNELS = {name: getattr(kernels, name) for name in kernels.__all__ if name != "Fixed"}
_KERNELS["LogMatern"] = LogMatern
_BIT_GENERATORS = {
    name: getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
}

# By tag: a class, the plain content of a value, and the value from that. Subclasses come first.
_SIMPLE: dict[str, tuple[Any, Callable, Callable]] = {
    "float": (float, lambda x: repr(float(x)), float),
    "tuple": (tuple, list, tuple),
    "range": (range, lambda x: [x.start, x.stop, x.step], lambda x: range(*x)),
    "dict": (dict, lambda x: [[*item] for item in x.items()], dict),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "fraction": (Fraction, lambda x: [x.numerator, x.denominator], lambda x: Fraction(*x)),
    "uuid": (UUID, str, UUID),
    "datetime": (datetime.datetime, lambda x: x.isoformat(), datetime.datetime.fromisoformat),
    "date": (datetime.date, lambda x: x.isoformat(), datetime.date.fromisoformat),
    "time": (datetime.time, lambda x: x.isoformat(), datetime.time.fromisoformat),
    "timedelta": (
        datetime.timedelta,
        lambda x: [x.days, x.seconds, x.microseconds],
        lambda x: datetime.timedelta(*x),
    ),
    "fixed": (Fixed, lambda x: x.value, Fixed),
    "seed_sequence": (
        np.random.SeedSequence,
        lambda x: x.state,
        lambda x: np.random.SeedSequence(**x),
    ),
    "bit_generator": (
        np.random.BitGenerator,
        lambda x: [x.state, x.seed_seq],
        lambda x: _bit_generator(*x),
    ),
    "generator": (np.random.Generator, lambda x: x.bit_generator, np.random.Generator),
    "random_state": (
        np.random.RandomState,
        lambda x: x.get_state(legacy=False),
        lambda x: _random_state(x),
    ),
}

# By the name of a pandas class: the arguments that make a value again.
_PANDAS: dict[str, Callable[[Any], list]] = {
    "Timestamp": lambda x: [x.isoformat()],
    "Timedelta": lambda x: [x.to_timedelta64()],
    "Period": lambda x: [x.start_time, x.freqstr],
    "Interval": lambda x: [x.left, x.right, x.closed],
}


def encode(value: Any) -> Any:
    """JSON values, with NumPy arrays among them."""
    kind = type(value)
    if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
        return value
    if isinstance(value, list):
        return list(map(encode, value))
    if isinstance(value, np.generic):
        return {"scalar": np.array(value)}
    if isinstance(value, Kernel):
        return _encode_kernel(value)
    if isinstance(value, Solver) and CLASSES.get(value.name) == kind.__name__ and _is_ours(kind):
        return {"solver": {"name": value.name, "arguments": encode_each(value.get_params(False))}}
    if kind.__module__.partition(".")[0] == "pandas" and kind.__name__ in _PANDAS:
        return {"pandas": [kind.__name__, *map(encode, _PANDAS[kind.__name__](value))]}
    for tag, (cls, content, _) in _SIMPLE.items():
        if isinstance(value, cls):
            return {tag: encode(content(value))}
    if isinstance(value, int | str):  # such as the members of an IntEnum, which equal their values
        return int(value) if isinstance(value, int) else str.__str__(value)
    if hasattr(value, "__array__"):
        return _encode_array(np.asarray(value))
    raise TypeError(
        f"Cannot save {value!r}: a file holds no code, and so no {kind.__name__}. "
        "Use a plain value in its place, such as text or a number."
    )


def encode_each(values: dict[str, Any]) -> dict[str, Any]:
    return {name: encode(value) for name, value in values.items()}


@dataclass(frozen=True)
class Code:
    """What a file cannot hold, so that the user gives it: kernel classes, and a callable mean."""

    kernels: dict[str, type[Kernel]]
    mean: Callable | None = None

    @classmethod
    def given(cls, classes: Iterable[type], mean: Callable | None) -> Self:
        listed: Any = list(classes) if isinstance(classes, Iterable) else None
        if listed is None or not all(isinstance(x, type) and issubclass(x, Kernel) for x in listed):
            raise TypeError(f"kernels must be a list of kernel classes, not {classes!r}.")
        if not (mean is None or callable(mean)):
            raise TypeError(f"mean must be the function that the model was given, not {mean!r}.")
        return cls({each.__name__: each for each in listed}, mean)

    def decode(self, value: Any) -> Any:
        """The inverse of `encode`."""
        if isinstance(value, list):
            return list(map(self.decode, value))
        if not isinstance(value, dict):
            return value
        ((tag, content),) = value.items()
        match tag:
            case "scalar":
                return content[()]
            case "objects":
                items = self.decode(content["items"])
                return np.fromiter(items, object, len(items)).reshape(content["shape"])
            case "kernel" | "own_kernel":
                return self._kernel(content["name"], content["arguments"], tag == "own_kernel")
            case "solver":
                cls = getattr(solvers, CLASSES[content["name"]])
                return cls(**self.decode_each(content["arguments"]))
            case "pandas" if content[0] in _PANDAS:
                return getattr(require("pandas", "all"), content[0])(*self.decode(content[1:]))
            case "function":
                return self.function(content)
        return _SIMPLE[tag][2](self.decode(content))

    def decode_each(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decode(value) for name, value in values.items()}

    def function(self, name: str) -> Callable:
        if self.mean is None:
            raise LoadError(
                f"This model's mean is a function, {name!r}, and a file holds no code. "
                "Pass it, as in load(path, mean=function)."
            )
        return self.mean

    def _kernel(self, name: str, arguments: dict[str, Any], is_own: bool) -> Kernel:
        values = self.decode_each(arguments)
        if not is_own:
            return _KERNELS[name](**values)
        if name not in self.kernels:
            raise LoadError(
                f"This model uses the kernel class {name!r}, and a file holds no code. "
                f"Pass the class, as in load(path, kernels=[{name}])."
            )
        try:
            return self.kernels[name](**values)
        except TypeError as error:
            raise LoadError(f"{name} does not take the arguments {[*values]}: {error}") from error


def _is_ours(cls: type) -> bool:
    return cls.__module__.startswith("probcost.")


def _encode_kernel(kernel: Kernel) -> dict:
    name = type(kernel).__name__
    tag = "kernel" if _KERNELS.get(name) is type(kernel) else "own_kernel"
    arguments = kernel.get_params(deep=False)
    if tag == "kernel":  # for ours, these are the defaults
        arguments = {key: x for key, x in arguments.items() if x is not None and x is not False}
    return {tag: {"name": name, "arguments": encode_each(arguments)}}


def _encode_array(array: np.ndarray) -> Any:
    if not array.dtype.hasobject:
        return array
    return {"objects": {"shape": [*array.shape], "items": encode(array.ravel().tolist())}}


def _bit_generator(state: dict, seed: np.random.SeedSequence | None = None) -> Any:
    generator = _BIT_GENERATORS[state["bit_generator"]](seed)
    generator.state = state
    return generator


def _random_state(state: Any) -> np.random.RandomState:
    legacy = np.random.RandomState(_bit_generator(state))
    legacy.set_state(state)
    return legacy
