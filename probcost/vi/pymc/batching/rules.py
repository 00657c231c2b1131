"""PyTensor operations as NumPy calls on arrays with a leading batch axis.

A rule takes a node, example inputs and which of them vary, and gives a kernel, or None when it does
not apply. Rules are looked up by class name, as the classes move between PyTensor's versions. They
never apply to a user's class, whatever it is called and whatever it inherits from.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import scipy
from pytensor.graph import Op

Kernel: TypeAlias = Callable[..., Any]  # gives an array, or a list of one array per output
Rule: TypeAlias = Callable[[Any, list[Any], list[bool]], Kernel | None]

_RULES: dict[str, Rule] = {}


class NotBatchable(Exception):
    """The graph has to be compiled, and run one point at a time."""


def as_batch(value: Any) -> Any:
    """A batch of one. Floats become doubles; slices and sparse matrices go in a tuple."""
    if not isinstance(value, np.ndarray | np.generic | int | float):
        return (value,)
    array = np.asarray(value)[None]
    return array.astype(working_dtype(array.dtype), copy=False)


def working_dtype(dtype: Any) -> Any:
    """The type in which values of this type are held: double precision, if they are inexact."""
    return np.promote_types(dtype, float) if np.dtype(dtype).kind in "fc" else np.dtype(dtype)


def is_built_in(op: Any) -> bool:
    """Whether PyTensor or PyMC defines the operation's class."""
    return type(op).__module__.partition(".")[0] in ("pytensor", "pymc")


def find_kernel(node: Any, examples: list[Any], varying: list[bool]) -> Kernel | None:
    """The kernel from the rule for this operation, if one applies. Our own ops bring theirs."""
    if type(node.op).__module__.startswith("probcost."):
        return node.op.batched
    if is_built_in(node.op) and not any(scipy.sparse.issparse(e[0]) for e in examples):
        for kind in type(node.op).__mro__:
            make = _RULES.get(kind.__name__)
            if make and (kernel := make(node, examples, varying)):
                return kernel
    return None


def rule(*names: str) -> Callable[[Rule], Rule]:
    """Register a rule for the operations of these classes, and of their built-in subclasses."""

    def register(make: Rule) -> Rule:
        _RULES.update(dict.fromkeys(names, make))
        return make

    return register


def perform(node: Any, point: Sequence[Any]) -> list[Any]:
    """PyTensor's own Python implementation, at one point."""
    if type(node.op).perform is Op.perform:
        raise NotBatchable(f"{node.op} has no Python implementation")
    arrays = [
        np.asarray(value, v.type.dtype) if isinstance(value, np.ndarray | np.generic) else value
        for value, v in zip(point, node.inputs, strict=True)
    ]
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    try:
        node.op.perform(node, arrays, storage)
    except NotImplementedError as error:
        raise NotBatchable(f"{node.op} has no Python implementation") from error
    return [cell[0] for cell in storage]


def loop(node: Any, examples: list[Any], varying: list[bool]) -> Kernel:
    """The kernel of last resort: PyTensor's own implementation, at one point after another."""
    traced = [as_batch(value) for value in perform(node, [example[0] for example in examples])]
    if not any(varying):
        return lambda *_: traced
    if not all(isinstance(value, np.ndarray) for value in traced):
        raise NotBatchable(f"{node.op} does not give an array")

    def kernel(*batches: Any) -> list[Any]:
        rows = max(map(len, batches))
        results = [np.empty((rows, *value.shape[1:]), value.dtype) for value in traced]
        for i in range(rows):
            try:
                values = perform(node, [batch[i % len(batch)] for batch in batches])
            except np.linalg.LinAlgError:
                values = [np.full(value.shape[1:], np.nan) for value in traced]
            for result, value in zip(results, values, strict=True):
                if np.shape(value) != result.shape[1:]:
                    raise NotBatchable(f"the shape of {node.op} depends on the parameters")
                result[i] = value
        return results

    return kernel
