"""A PyTensor graph as a function of batches: in NumPy if that agrees with PyTensor, or compiled."""

import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
from pymc.logprob.utils import CheckParameterValue
from pymc.pytensorf import compile as compile_graph
from pymc.pytensorf import find_rng_nodes, reseed_rngs
from pytensor.compile import Mode
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Constant, FunctionGraph, ancestors
from pytensor.ifelse import IfElse
from pytensor.link.vm import VMLinker
from pytensor.scalar import Add, Mul
from pytensor.scan.op import Scan
from pytensor.tensor.blockwise import Blockwise

from ..._data.checks import Array
from ..time_limit import lift_time_limit
from .batching import NotBatchable, batched_function

# The relative difference that is no disagreement. PyTensor computes some constants in single
# precision, and NumPy in double.
_TOLERANCE = 1e-5


class GraphFunction:
    """Maps points (n, dim) to one (n, ...) array for each of the graphs `outputs` of the vector x.

    The batched form is traced at `example`, and checked at the first point that it is given.
    """

    def __init__(self, x: Any, outputs: list[Any], example: Array) -> None:
        self._x, self._outputs, self._generators = x, outputs, find_rng_nodes(outputs)
        self._batched: Callable[[Array], list[Any]] | None = None
        self._is_checked = False
        if not self._generators:
            with suppress(Exception):  # if the model is at fault, PyTensor will say so itself
                self._batched = batched_function([x], outputs, [example])

    def __call__(self, x: Array) -> list[Any]:
        if not self._is_checked:
            self.check(x[:1])
        if self._batched:
            try:
                return self._batched(x)
            except NotBatchable:  # a shape changed only now, away from the example
                self._batched = None
        function = self._compiled
        if self._generators:  # the same points give the same draws
            reseed_rngs(self._generators, zlib.crc32(x.tobytes()))
        return [np.stack(column) for column in zip(*map(function, x), strict=True)]

    @property
    def batch_size(self) -> int:
        """How many points it evaluates at once."""
        return getattr(self._batched, "rows", 1)

    def check(self, points: Array) -> bool:
        """Give up the batched form if it differs from PyTensor. False if that happened."""
        self._is_checked = True
        if self._batched is None or all(map(self._agrees, points)):
            return True
        self._batched = None
        return False

    def _agrees(self, point: Array) -> bool:
        assert self._batched
        # Points that differ by rounding alone show how far an ill-conditioned graph magnifies it.
        nudges = np.random.default_rng(0).standard_normal((4, len(point)))
        nudges[0] = 0
        with np.errstate(all="ignore"):
            try:
                expected = self._interpreted(point)
            except Exception:  # PyTensor has no answer here, as for a singular matrix
                return True
            try:
                found = self._batched(point + self._rounding * (1 + np.abs(point)) * nudges)
            except Exception:
                return False
            return all(map(_is_close, found, expected))

    @cached_property
    def _rounding(self) -> float:
        """The relative error of PyTensor's arithmetic on this graph."""
        dtypes = {getattr(v.type, "dtype", None) for v in ancestors(self._outputs) if v.owner}
        return 1e-7 if "float32" in dtypes else 1e-13

    @cached_property
    def _interpreted(self) -> Callable[..., list[Any]]:
        return _interpreter([self._x], self._outputs)

    @cached_property
    def _compiled(self) -> Callable[[Array], list[Any]]:
        lift_time_limit()
        return compile_graph([self._x], self._outputs, random_seed=0, on_unused_input="ignore")


def _is_close(found: Any, expected: Any) -> bool:
    """Whether the first row is as expected, to within the scatter of the other rows."""
    if found.shape[1:] != np.shape(expected):
        return False
    found, expected = found * 1.0, expected * 1.0  # booleans do not subtract
    finite = np.isfinite(expected)
    # An entry that PyTensor leaves NaN sets no standard, and -inf and NaN both mean no density.
    infinite_alike = np.isnan(expected) | ~np.isfinite(found[0])
    size = np.abs(expected).max(where=finite, initial=1e-9)
    scatter = np.nan_to_num(np.abs(found - found[0])).max(axis=0)
    close = np.abs(found[0] - expected) <= _TOLERANCE * size + 100 * scatter
    return bool(np.where(finite, close, infinite_alike).all())


def _interpreter(inputs: Sequence[Any], outputs: Sequence[Any]) -> Callable[..., list[Any]]:
    """Run PyTensor's own Python code for each node, at one point.

    ``pytensor.function`` does the same, but building one takes longer than a small fit can spare.
    """
    graph = FunctionGraph(list(inputs), list(outputs), clone=False)
    steps = [(node, _implementation(node)) for node in graph.toposort()]
    constants = {v: v.data for v in [*graph.variables, *outputs] if isinstance(v, Constant)}

    def run(*point: Any) -> list[Any]:
        values = constants | dict(zip(inputs, point, strict=True))
        for node, step in steps:
            values.update(zip(node.outputs, step(*[values[v] for v in node.inputs]), strict=True))
        return [values[v] for v in outputs]

    return run


def _implementation(node: Any) -> Callable[..., Sequence[Any]]:
    """A node's Python thunk, unless that would compile, or raise where PyMC gives -inf."""
    op, count = node.op, len(node.outputs)
    if type(op).perform is OpFromGraph.perform:
        return _interpreter(op.inner_inputs, op.inner_outputs)
    if type(op) is Blockwise and isinstance(op.core_op, OpFromGraph):
        core = _interpreter(op.core_op.inner_inputs, op.core_op.inner_outputs)
        vectorized = np.vectorize(lambda *xs: (*core(*xs), 0), signature=f"{op.signature},()")
        return lambda *xs: vectorized(*xs)[:-1]  # with the spare output, it is always a tuple
    if type(op) is CheckParameterValue and op.can_be_replaced_by_ninf:
        return lambda x, *conditions: [np.where(all(conditions), x, -np.inf)]
    if type(op) is IfElse:
        return lambda condition, *xs: xs[:count] if condition else xs[count:]
    if type(getattr(op, "scalar_op", None)) in (Add, Mul) and len(node.inputs) > 2:
        # PyTensor's Python code takes at most 31 terms, and may loop over their elements.
        combine = partial(getattr(np, op.scalar_op.nfunc_spec[0]), dtype=node.outputs[0].dtype)
        return lambda *xs: [np.asarray(reduce(combine, xs))]
    if isinstance(op, Scan):
        op = copy(op.clone())
        op.mode, op._fn = Mode(VMLinker(use_cloop=False, c_thunks=False), "None"), None
    cells: dict[Any, list[Any]] = {v: [None] for v in [*node.inputs, *node.outputs]}
    thunk = op.make_thunk(node, cells, {v: [False] for v in cells}, [], impl="py")

    def step(*xs: Any) -> list[Any]:
        for variable, x in zip(node.inputs, xs, strict=True):
            cells[variable][0] = x
        thunk()
        return [cells[variable][0] for variable in node.outputs]

    return step
