"""Rules for operations that work along axes, or move elements about."""

from functools import partial
from typing import Any

import numpy as np
import scipy
from pytensor.graph import Apply
from pytensor.tensor.subtensor import indices_from_subtensor

from .rules import Kernel, perform, rule, working_dtype

# Along axes


def _axes(op: Any, example: Any) -> tuple[int, ...]:
    core = range(1, example.ndim)
    return tuple(core) if op.axis is None else tuple(core[i] for i in np.atleast_1d(op.axis))


@rule("CAReduce")
def _reduction(node: Any, examples: list[Any], varying: list[bool]) -> Kernel | None:
    spec = getattr(node.op.scalar_op, "nfunc_spec", None)
    if not spec:
        return None
    ufunc, axes = getattr(np, spec[0]), _axes(node.op, examples[0])
    return partial(ufunc.reduce, axis=axes, dtype=working_dtype(node.outputs[0].type.dtype))


@rule("Softmax", "LogSoftmax")
def _softmax(node: Any, examples: list[Any], varying: list[bool]) -> Kernel:
    log = type(node.op).__name__ == "LogSoftmax"
    function = scipy.special.log_softmax if log else scipy.special.softmax
    return partial(function, axis=_axes(node.op, examples[0]))


@rule("SoftmaxGrad")
def _softmax_gradient(node: Any, examples: list[Any], varying: list[bool]) -> Kernel:
    axes = _axes(node.op, examples[1])
    return lambda dy, p: p * (dy - (dy * p).sum(axes, keepdims=True))


@rule("CumOp")
def _cumulative(node: Any, examples: list[Any], varying: list[bool]) -> Kernel | None:
    axes = _axes(node.op, examples[0])
    function = np.cumsum if node.op.mode == "add" else np.cumprod
    return partial(function, axis=axes[0]) if len(axes) == 1 else None


# Moving elements


@rule("DimShuffle")
def _dimshuffle(node: Any, examples: list[Any], varying: list[bool]) -> Kernel:
    order = (0, *(axis + 1 for axis in (*node.op.shuffle, *node.op.drop)))
    shape = [1 if axis == "x" else examples[0].shape[axis + 1] for axis in node.op.new_order]
    return lambda x: x.transpose(order).reshape(len(x), *shape)


def _positions(example: Any, start: int = 0) -> Any:
    """The flat position of each element of one point."""
    return np.arange(start, start + example.size).reshape(example.shape[1:])


def _retyped(variable: Any) -> Any:
    return variable.type.clone(dtype="int64")()


def _flat(batch: Any) -> Any:
    return batch.reshape(len(batch), -1)


def _gather(node: Any, examples: list[Any], varying: list[bool], data: slice) -> Kernel | None:
    """For an operation that only copies elements: run it on their positions, to trace them."""
    if not any(varying) or sum(varying) > sum(varying[data]):
        return None
    starts = np.cumsum([0] + [example.size for example in examples[data]])
    point = [example[0] for example in examples]
    point[data] = map(_positions, examples[data], starts)
    # The node is retyped, or it would cast the positions to its own type, such as bool or int8.
    inputs = list(node.inputs)
    inputs[data] = map(_retyped, inputs[data])
    sources = perform(Apply(node.op, inputs, [*map(_retyped, node.outputs)]), point)

    def kernel(*batches: Any) -> list[Any]:
        parts, rows = [_flat(batch) for batch in batches[data]], max(map(len, batches))
        joined = np.hstack([p if len(p) == rows else p.repeat(rows, axis=0) for p in parts])
        return [joined.take(source, axis=1) for source in sources]

    if len(starts) == 2 and len(sources) == 1:  # by far the commonest case
        return lambda *batches: _flat(batches[data][0]).take(sources[0], axis=1)
    return kernel


@rule("Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1", "Reshape", "ExtractDiag", "Split")
@rule("Repeat", "Alloc")
def _select(node: Any, examples: list[Any], varying: list[bool]) -> Kernel | None:
    return _gather(node, examples, varying, slice(1))


@rule("Join", "MakeVector")
def _join(node: Any, examples: list[Any], varying: list[bool]) -> Kernel | None:
    axis_comes_first = examples[0].ndim < examples[-1].ndim
    return _gather(node, examples, varying, slice(int(axis_comes_first), None))


@rule("IncSubtensor", "AdvancedIncSubtensor", "AdvancedIncSubtensor1")
def _update(node: Any, examples: list[Any], varying: list[bool]) -> Kernel | None:
    if node.op.set_instead_of_inc:
        return _gather(node, examples, varying, slice(2))
    if any(varying[2:]) or getattr(node.op, "ignore_duplicates", False):
        return None
    x, y, *indices = examples
    layout: Any = getattr(node.op, "idx_list", None)  # PyTensor 2's advanced indexing has none
    targets = _positions(x)[indices_from_subtensor([i[0] for i in indices], layout)]
    sources = np.broadcast_to(_positions(y), targets.shape)
    scatter = scipy.sparse.csr_array(
        (np.ones(targets.size, x.dtype), (targets.ravel(), sources.ravel())), (x.size, y.size)
    )
    places, picks = targets.ravel(), sources.ravel()

    def add_once(x: Any, y: Any, *_: Any) -> Any:
        total = np.empty((max(len(x), len(y)), *x.shape[1:]), x.dtype)
        total[:] = x
        _flat(total)[:, places] += _flat(y).take(picks, axis=1)
        return total

    if len(np.unique(places)) == len(places):  # then the fixed cost of a sparse product is spared
        return add_once
    return lambda x, y, *_: x + (scatter @ _flat(y).T).T.reshape(len(y), *x.shape[1:])
