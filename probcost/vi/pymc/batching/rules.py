"""PyTensor operations as NumPy calls on arrays with a leading batch axis.

A rule takes a node, example inputs and which of them vary, and gives a kernel, or None when it does
not apply. Rules are looked up by class name, as the classes move between PyTensor's versions.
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
    """A batch of one. Floats become float64; slices and sparse matrices go in a tuple."""
    if not isinstance(value, np.ndarray | np.generic | int | float):
        return (value,)
    array = np.asarray(value)[None]
    return array.astype(np.float64, copy=False) if array.dtype.kind == "f" else array


def find_kernel(node: Any, examples: list[Any], varying: list[bool]) -> Kernel:
    """The rule's kernel if there is one, else a loop over the batch."""
    if not any(map(scipy.sparse.issparse, (example[0] for example in examples))):
        for kind in type(node.op).__mro__:
            make = _RULES.get(kind.__name__)
            if make and (kernel := make(node, examples, varying)):
                return kernel
    return _loop(node, examples, varying)


def rule(*names: str) -> Callable[[Rule], Rule]:
    """Register a rule for the operations of these classes, and of their subclasses."""

    def register(make: Rule) -> Rule:
        _RULES.update(dict.fromkeys(names, make))
        return make

    return register


def perform(node: Any, point: Sequence[Any]) -> list[Any]:
    """PyTensor's own Python implementation, at one point."""
    if type(node.op).perform is Op.perform:
        raise NotBatchable(f"{node.op} has no Python implementation")
    arrays = [
        np.asarray(value) if getattr(v.type, "shape", None) == () else value
        for value, v in zip(point, node.inputs, strict=True)
    ]
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    try:
        node.op.perform(node, arrays, storage)
    except NotImplementedError as error:
        raise NotBatchable(f"{node.op} has no Python implementation") from error
    return [cell[0] for cell in storage]


def _loop(node: Any, examples: list[Any], varying: list[bool]) -> Kernel:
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
