"""Run a PyTensor graph on a whole batch of points in NumPy, with nothing to compile.

Compiling a model takes longer than fitting it, and PyTensor's own Python backend loops over
elements or draws in many common operations. So the graph is traced once at an example point. What
does not depend on the inputs' values, shapes included, is computed then; every other node becomes
one NumPy call from its rule, or a loop over the batch if it has none.

Shapes are thus taken to be fixed. Rules apply only where they must be, and loops check that they
are. Every value carries a leading batch axis, of length 1 if it is the same for all points.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Constant, FunctionGraph
from pytensor.scalar import Second
from pytensor.scan.op import Scan
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.shape import Shape, Shape_i

from .rules import Kernel, NotBatchable, as_batch, find_kernel, is_built_in, loop, working_dtype

# What sets the size of a batch.
_ELEMENTS_PER_CALL = 2**13  # on average: enough to hide NumPy's overhead, and still in cache
_FEWEST_ROWS = 16  # with fewer, matrix products are slow
_LARGEST_ARRAY = 2**22  # elements, to bound the memory

_NARROW = 8  # columns; a long table with no more is stored by columns


class Program:
    """A traced graph: call it with one batch per input, and get one batch per output.

    Parameters
    ----------
    inputs, outputs : sequences of PyTensor variables
    examples : sequence of arrays
        One batch of a single point per input.
    varying : sequence of bool
        Inputs that are not varying keep their example's value for good.
    """

    def __init__(
        self,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        examples: Sequence[Any],
        varying: Sequence[bool],
    ) -> None:
        self.calls, self.elements, self.largest = 1, 1, 1
        self._inputs, self._outputs = list(inputs), list(outputs)
        self._steps: list[tuple[Kernel, list[Any], list[Any], list[Any]]] = []
        self._guards: set[Any] = set()  # outputs whose shapes could depend on values
        values = dict(zip(inputs, examples, strict=True))
        live = {variable for variable, varies in zip(inputs, varying, strict=True) if varies}
        graph = FunctionGraph(self._inputs, self._outputs, clone=False)
        values |= {v: as_batch(v.data) for v in graph.variables if isinstance(v, Constant)}
        values |= {v: as_batch(v.data) for v in outputs if isinstance(v, Constant)}
        for node in graph.toposort():
            self._trace(node, values, live)
        self._constants = {v: values[v] for v in self._prune() if v not in live}

    def __call__(self, *batches: Any) -> list[Any]:
        values = dict(zip(self._inputs, batches, strict=True)) | self._constants
        read = values.__getitem__
        for kernel, inputs, outputs, spent in self._steps:
            result = kernel(*map(read, inputs))
            if isinstance(result, list):
                values.update(zip(outputs, result, strict=True))
            else:
                values[outputs[0]] = result
            for variable in spent:
                del values[variable]
        return [values[variable] for variable in self._outputs]

    @property
    def rows(self) -> int:
        """The batch size at which it runs best."""
        efficient = max(_ELEMENTS_PER_CALL * self.calls // self.elements, _FEWEST_ROWS)
        return max(1, min(efficient, _LARGEST_ARRAY // self.largest))

    def _trace(self, node: Any, values: dict[Any, Any], live: set[Any]) -> None:
        examples = [values[variable] for variable in node.inputs]
        varying = [variable in live for variable in node.inputs]
        kernel, calls, by_rule = _kernel(node, examples, varying)
        results = _listed(kernel(*examples))
        if (
            by_rule
            and any(varying)
            and results[0].dtype != (dtype := working_dtype(node.outputs[0].type.dtype))
        ):
            kernel = _cast(kernel, dtype)
            results = kernel(*examples)
        if by_rule and len(results) == 1 and _is_narrow(results[0]):
            kernel = _by_columns(kernel)
        values.update(zip(node.outputs, results, strict=True))
        if any(varying[_shape_inputs(node.op) :]):
            live.update(node.outputs)
            self._guards.update([] if by_rule else node.outputs)
            self._steps.append((kernel, node.inputs, node.outputs, []))
            self.calls += calls
            self.elements += sum(np.size(result) for result in results)
            self.largest = max(self.largest, *map(np.size, results))

    def _prune(self) -> set[Any]:
        """Drop steps that only fed fixed shapes, and mark last uses. Returns what is needed."""
        needed, steps = {*self._outputs, *self._guards}, []
        for kernel, inputs, outputs, _ in reversed(self._steps):
            if not needed.isdisjoint(outputs):
                steps.append((kernel, inputs, outputs, list(set(inputs) - needed)))
                needed.update(inputs)
        self._steps = steps[::-1]
        return needed


def _listed(result: Any) -> list[Any]:
    return result if isinstance(result, list) else [result]


def _cast(kernel: Kernel, dtype: Any) -> Kernel:
    return lambda *batches: [result.astype(dtype) for result in _listed(kernel(*batches))]


def _is_narrow(batch: Any) -> bool:
    """Whether each point has many rows of a few entries, as the terms of a mixture do."""
    return batch.ndim > 2 and 1 < batch.shape[-1] <= _NARROW <= batch.shape[-2] / _NARROW


def _by_columns(kernel: Kernel) -> Kernel:
    """Keep the result's columns contiguous: NumPy is slow when its innermost loop is short."""
    return lambda *batches: np.ascontiguousarray(_listed(kernel(*batches))[0].mT).mT


def _shape_inputs(op: Any) -> int:
    """How many leading inputs give only their shape."""
    return type(getattr(op, "scalar_op", op)) in (Shape, Shape_i, Second)


def _kernel(node: Any, examples: list[Any], varying: list[bool]) -> tuple[Kernel, int, bool]:
    """The batched form of a node, about how many NumPy calls it makes, and if a rule gave it."""
    op = node.op
    if type(op).perform is OpFromGraph.perform:
        program = Program(op.inner_inputs, op.inner_outputs, examples, varying)
        return program, program.calls, False
    if isinstance(op, Scan) and is_built_in(op):
        return *_scan(op, examples, varying), False
    if isinstance(op, Blockwise) and is_built_in(op):
        return _blockwise(node, examples, varying)
    kernel = find_kernel(node, examples, varying)
    return kernel or loop(node, examples, varying), 1, bool(kernel)


def _blockwise(node: Any, examples: list[Any], varying: list[bool]) -> tuple[Kernel, int, bool]:
    """Fold the model's own batch axes into ours, and run the core operation."""
    end = 1 + node.op.batch_ndim(node)
    blocks = np.broadcast_shapes(*(example.shape[1:end] for example in examples))
    core = node.op.core_op.make_node(
        *[v.type.clone(shape=v.type.shape[end - 1 :])() for v in node.inputs]
    )
    differs = [
        v or any(n > 1 for n in e.shape[1:end]) for v, e in zip(varying, examples, strict=True)
    ]
    firsts = [example[(slice(None), *[0] * (end - 1))] for example in examples]
    inner, calls, by_rule = _kernel(core, firsts, differs)

    def kernel(*batches: Any) -> list[Any]:
        lead = (max(map(len, batches)), *blocks)
        folded = [
            np.broadcast_to(b, lead + b.shape[end:]).reshape(-1, *b.shape[end:]) if fold else first
            for b, fold, first in zip(batches, differs, firsts, strict=True)
        ]
        return [
            np.broadcast_to(r, (math.prod(lead), *r.shape[1:])).reshape(lead + r.shape[1:])
            for r in _listed(inner(*folded))
        ]

    return kernel, calls, by_rule


def _scan(op: Any, examples: list[Any], varying: list[bool]) -> tuple[Kernel, int]:
    """One loop over time for the whole batch.

    A scan's inputs are the step count, sequences, state buffers, carried values, the lengths of
    its plain outputs, and parameters. Step t reads and writes each buffer at fixed offsets from t.
    """
    info = op.info
    if info.as_while or varying[0]:
        raise NotBatchable("the length of a scan depends on the parameters")
    steps = int(examples[0][0])
    taps = [*info.mit_mot_in_slices, *info.mit_sot_in_slices, *info.sit_sot_in_slices]
    written = [*info.mit_mot_out_slices, *[(0,)] * (len(taps) - info.n_mit_mot)]
    reads = [(i, tap - min(taps[i])) for i in range(len(taps)) for tap in taps[i]]
    writes = [(i, tap - min(taps[i])) for i in range(len(taps)) for tap in written[i]]
    ends = np.cumsum([1, info.n_seqs, len(taps), info.n_untraced_sit_sot, info.n_nit_sot])
    plain = slice(len(writes), len(writes) + info.n_nit_sot)
    if any(length[0] != steps for length in examples[ends[3] : ends[4]]) or any(
        steps + offset > examples[ends[1] + i].shape[1] for i, offset in writes
    ):
        raise NotBatchable("a scan keeps only part of its output")

    def arguments(t: int, batches: Sequence[Any], buffers: Any, carried: Any) -> list[Any]:
        return [
            *[sequence[:, t] for sequence in batches[1 : ends[1]]],
            *[buffers[i][:, t + offset].copy() for i, offset in reads],
            *carried,
            *batches[ends[4] :],
        ]

    first = arguments(0, examples, examples[ends[1] : ends[2]], examples[ends[2] : ends[3]])
    changes = [True] * (len(first) - info.n_non_seqs) + varying[ends[4] :]
    body = Program(op.inner_inputs, op.inner_outputs, first, changes)

    def kernel(*batches: Any) -> list[Any]:
        rows = max(map(len, batches))
        buffers = [_time_major(b, rows) for b in batches[ends[1] : ends[2]]]
        carried, history = list(batches[ends[2] : ends[3]]), []
        for t in range(steps):
            results = body(*arguments(t, batches, buffers, carried))
            for (i, offset), result in zip(writes, results, strict=False):
                buffers[i][:, t + offset] = result
            history.append(results[plain])
            carried = results[plain.stop :]
        stacked = [np.stack(np.broadcast_arrays(*h), axis=1) for h in zip(*history, strict=True)]
        return [*buffers, *stacked, *carried]

    return kernel, steps * body.calls


def _time_major(buffer: Any, rows: int) -> Any:
    """A copy for `rows` points in which each time step is contiguous."""
    return np.broadcast_to(buffer, (rows, *buffer.shape[1:])).swapaxes(0, 1).copy().swapaxes(0, 1)


def batched_function(
    inputs: Sequence[Any], outputs: Sequence[Any], point: Sequence[Any]
) -> Callable[..., list[Any]]:
    """A function from one (n, ...) array per input to one (n, ...) array per output.

    Raises `NotBatchable`, now or when called, if shapes in the graph depend on values. The
    function's `rows` is the number of points that it evaluates at once.
    """
    with np.errstate(all="ignore"):
        program = Program(inputs, outputs, [as_batch(p) for p in point], [True] * len(inputs))
    rows = program.rows

    def function(*batches: Any) -> list[Any]:
        n = len(batches[0])
        results: list[Any] = []
        for i in range(0, n, rows):
            with np.errstate(all="ignore"):
                parts = program(*[batch[i : i + rows] for batch in batches])
            results = results or [np.empty((n, *p.shape[1:]), p.dtype) for p in parts]
            for result, part in zip(results, parts, strict=True):
                result[i : i + rows] = part
        return results

    vars(function)["rows"] = rows
    return function
