"""PyTensor operations as NumPy calls on arrays with a leading batch axis.

A rule takes a node, example inputs and which of them vary, and gives a kernel, or None when it does
not apply. Rules are looked up by class name, as the classes move between PyTensor's versions.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, reduce
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np
import scipy
from pytensor.graph import Op
from pytensor.tensor.subtensor import indices_from_subtensor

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
            rule = _RULES.get(kind.__name__)
            if rule and (kernel := rule(node, examples, varying)):
                return kernel
    return _loop(node, examples, varying)


def _rule(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


def _perform(node: Any, point: Sequence[Any]) -> list[Any]:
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
    traced = [as_batch(value) for value in _perform(node, [example[0] for example in examples])]
    if not any(varying):
        return lambda *_: traced
    if not all(isinstance(value, np.ndarray) for value in traced):
        raise NotBatchable(f"{node.op} does not give an array")

    def kernel(*batches: Any) -> list[Any]:
        rows = max(map(len, batches))
        results = [np.empty((rows, *value.shape[1:]), value.dtype) for value in traced]
        for i in range(rows):
            try:
                values = _perform(node, [batch[i % len(batch)] for batch in batches])
            except np.linalg.LinAlgError:
                values = [np.full(value.shape[1:], np.nan) for value in traced]
            for result, value in zip(results, values, strict=True):
                if np.shape(value) != result.shape[1:]:
                    raise NotBatchable(f"the shape of {node.op} depends on the parameters")
                result[i] = value
        return results

    return kernel


# Element by element


def _softplus(x: Any) -> Any:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _log1mexp(x: Any) -> Any:
    return np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


def _switch(condition: Any, yes: Any, no: Any) -> Any:
    """Most switches guard a bound that no draw breaks, and so need no pass over the data."""
    always = condition.all()
    if always or not condition.any():
        chosen, shape = yes if always else no, np.broadcast(condition, yes, no).shape
        return chosen if chosen.shape == shape else np.broadcast_to(chosen, shape)
    return np.where(condition, yes, no)


_zero_absorbs = ContextVar("zero_absorbs", default=False)


@contextmanager
def zero_absorbs() -> Iterator[None]:
    """Make 0 * x and 0 / x always 0, so that a branch not taken adds no NaN to a gradient."""
    token = _zero_absorbs.set(True)
    try:
        yield
    finally:
        _zero_absorbs.reset(token)


def _multiply(*factors: Any) -> Any:
    product = reduce(np.multiply, sorted(factors, key=np.size))
    if _zero_absorbs.get():
        return np.where(reduce(np.logical_or, [factor == 0 for factor in factors]), 0, product)
    return product


def _divide(top: Any, bottom: Any) -> Any:
    return np.where(top == 0, 0, top / bottom) if _zero_absorbs.get() else top / bottom


_SCALAR_FUNCTIONS: dict[str, Any] = {
    "Add": lambda *terms: reduce(np.add, sorted(terms, key=np.size)),
    "Mul": _multiply,
    "TrueDiv": _divide,
    "Cast": lambda x: x,
    "Identity": lambda x: x,
    "Second": lambda like, x: np.broadcast_to(x, np.broadcast(like, x).shape),
    "Switch": _switch,
    "Clip": lambda x, low, high: np.where(x < low, low, np.minimum(x, high)),
    "Softplus": _softplus,
    "Log1mexp": _log1mexp,
    "TriGamma": lambda x: scipy.special.zeta(2, x),
    "PolyGamma": lambda order, x: scipy.special.polygamma(order.astype(int), x),
}


def _scalar_function(op: Any, examples: list[Any], varying: list[bool]) -> Kernel:
    name = type(op).__name__
    if name == "Pow" and not varying[1] and examples[1].size == 1:
        exponent = examples[1].item()  # NumPy is fast on squares and roots only with a scalar
        return lambda base, _: base**exponent
    if name in _SCALAR_FUNCTIONS:
        return _SCALAR_FUNCTIONS[name]
    if spec := getattr(op, "nfunc_spec", None):
        path = spec[0].removeprefix("numpy.").removeprefix("scipy.")
        return attrgetter(path)(scipy if spec[0].startswith("scipy.") else np)
    if type(op).__module__ == "pytensor.scalar.loop" or op.nout > 1:
        raise NotBatchable(f"{op} is too slow in Python")
    return np.vectorize(op.impl, otypes=[float])


@_rule("Elemwise", "ScalarOp")
def _elementwise(node: Any, examples: list[Any], varying: list[bool]) -> Kernel:
    op = getattr(node.op, "scalar_op", node.op)
    function = _scalar_function(op, examples, varying)
    dtype = as_batch(np.zeros((), node.outputs[0].type.dtype)).dtype
    # NumPy would compute exp of an int8 in half precision, and the sum of booleans as their "or".
    promote = dtype.kind != "b" and type(op).__name__ != "Switch"
    if promote and any(example.dtype != dtype for example in examples):
        return lambda *xs: function(*[x.astype(dtype, copy=False) for x in xs])
    if function is _switch or function(*examples).dtype != dtype:
        return lambda *xs: function(*xs).astype(dtype, copy=False)
    return function


@_rule("TypeCastingOp", "SpecifyShape", "ScalarFromTensor", "TensorFromScalar", "DeepCopyOp")
def _unchanged(node: Any, examples: list[Any], varying: list[bool]) -> Kernel:
    return lambda x, *_: x


@_rule("CheckParameterValue")
def _parameter_check(node: Any, examples: list[Any], varying: list[bool]) -> Kernel:
    """PyMC's check that parameters are valid: where they are not, the density is zero."""
    invalid = np.array(-np.inf if node.op.can_be_replaced_by_ninf else np.nan)

    def kernel(x: Any, *conditions: Any) -> Any:
        valid = reduce(np.logical_and, conditions)
        return _switch(valid.reshape(-1, *[1] * (x.ndim - 1)), x, invalid)

    return kernel


@_rule("CheckAndRaise")
def _assertion(node: Any, examples: list[Any], varying: list[bool]) -> Kernel:
    def kernel(x: Any, *conditions: Any) -> Any:
        if not all(condition.all() for condition in conditions):
            raise node.op.exc_type(node.op.msg)
        return x

    return kernel


@_rule("IfElse")
def _branch(node: Any, examples: list[Any], varying: list[bool]) -> Kernel:
    half = len(node.outputs)
    if not varying[0]:
        return lambda condition, *xs: list(xs[:half] if condition[0] else xs[half:])
    raise NotBatchable("a lazy branch depends on the parameters")


# Along axes


def _axes(op: Any, example: Any) -> tuple[int, ...]:
    core = range(1, example.ndim)
    return tuple(core) if op.axis is None else tuple(core[i] for i in np.atleast_1d(op.axis))


@_rule("CAReduce")
def _reduction(node: Any, examples: list[Any], varying: list[bool]) -> Kernel | None:
    spec = getattr(node.op.scalar_op, "nfunc_spec", None)
    if not spec:
        return None
    ufunc, axes = getattr(np, spec[0]), _axes(node.op, examples[0])
    dtype = as_batch(np.zeros((), node.outputs[0].type.dtype)).dtype
    return partial(ufunc.reduce, axis=axes, dtype=dtype)


@_rule("Softmax", "LogSoftmax")
def _softmax(node: Any, examples: list[Any], varying: list[bool]) -> Kernel:
    log = type(node.op).__name__ == "LogSoftmax"
    function = scipy.special.log_softmax if log else scipy.special.softmax
    return partial(function, axis=_axes(node.op, examples[0]))


@_rule("SoftmaxGrad")
def _softmax_gradient(node: Any, examples: list[Any], varying: list[bool]) -> Kernel:
    axes = _axes(node.op, examples[1])
    return lambda dy, p: p * (dy - (dy * p).sum(axes, keepdims=True))


@_rule("CumOp")
def _cumulative(node: Any, examples: list[Any], varying: list[bool]) -> Kernel | None:
    axes = _axes(node.op, examples[0])
    function = np.cumsum if node.op.mode == "add" else np.cumprod
    return partial(function, axis=axes[0]) if len(axes) == 1 else None


# Moving elements


@_rule("DimShuffle")
def _dimshuffle(node: Any, examples: list[Any], varying: list[bool]) -> Kernel:
    order = (0, *(axis + 1 for axis in (*node.op.shuffle, *node.op.drop)))
    shape = [1 if axis == "x" else examples[0].shape[axis + 1] for axis in node.op.new_order]
    return lambda x: x.transpose(order).reshape(len(x), *shape)


def _labels(example: Any, start: int = 0) -> Any:
    """The flat position of each element of one point."""
    return np.arange(start, start + example.size).reshape(example.shape[1:])


def _flat(batch: Any) -> Any:
    return batch.reshape(len(batch), -1)


def _gather(node: Any, examples: list[Any], varying: list[bool], data: slice) -> Kernel | None:
    """For an operation that only copies elements: run it on their labels, to see where they go."""
    if not any(varying) or sum(varying) > sum(varying[data]):
        return None
    starts = np.cumsum([0] + [example.size for example in examples[data]])
    point = [example[0] for example in examples]
    point[data] = [
        _labels(example, start).astype(float)
        for example, start in zip(examples[data], starts, strict=False)
    ]
    sources = [np.asarray(labels).astype(np.intp) for labels in _perform(node, point)]

    def kernel(*batches: Any) -> list[Any]:
        parts, rows = [_flat(batch) for batch in batches[data]], max(map(len, batches))
        if len(parts) > 1:
            parts = [np.hstack([np.broadcast_to(p, (rows, p.shape[1])) for p in parts])]
        return [parts[0].take(source, axis=1) for source in sources]

    return kernel


@_rule("Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1", "Reshape", "ExtractDiag", "Split")
@_rule("Repeat", "Alloc")
def _select(node: Any, examples: list[Any], varying: list[bool]) -> Kernel | None:
    return _gather(node, examples, varying, slice(1))


@_rule("Join", "MakeVector")
def _join(node: Any, examples: list[Any], varying: list[bool]) -> Kernel | None:
    axis_comes_first = examples[0].ndim < examples[-1].ndim
    return _gather(node, examples, varying, slice(int(axis_comes_first), None))


@_rule("IncSubtensor", "AdvancedIncSubtensor", "AdvancedIncSubtensor1")
def _update(node: Any, examples: list[Any], varying: list[bool]) -> Kernel | None:
    if node.op.set_instead_of_inc:
        return _gather(node, examples, varying, slice(2))
    if any(varying[2:]) or getattr(node.op, "ignore_duplicates", False):
        return None
    x, y, *indices = examples
    layout: Any = getattr(node.op, "idx_list", None)  # PyTensor 2's advanced indexing has none
    targets = _labels(x)[indices_from_subtensor([i[0] for i in indices], layout)]
    sources = np.broadcast_to(_labels(y), targets.shape)
    scatter = scipy.sparse.csr_array(
        (np.ones(targets.size, x.dtype), (targets.ravel(), sources.ravel())), (x.size, y.size)
    )
    return lambda x, y, *_: x + (scatter @ _flat(y).T).T.reshape(len(y), *x.shape[1:])


# Linear algebra


@_rule("Dot")
def _product(node: Any, examples: list[Any], varying: list[bool]) -> Kernel | None:
    a, b = examples
    shape, inner = a.shape[1:-1] + b.shape[2:], a.shape[-1]
    left, right = (a.size // max(inner, 1), inner), (inner, b.size // max(inner, 1))

    def kernel(a: Any, b: Any) -> Any:
        a, b = a.reshape(len(a), *left), b.reshape(len(b), *right)
        # With one side shared, the whole batch is a single matrix product.
        if len(b) == 1:
            return (a.reshape(-1, inner) @ b[0]).reshape(len(a), *shape)
        if len(a) == 1:
            flipped = b.mT.reshape(-1, inner) @ a[0].T
            return flipped.reshape(len(b), right[1], left[0]).mT.reshape(len(b), *shape)
        return (a @ b).reshape(len(a), *shape)

    return kernel if a.size and b.size else None


def _nan_if_singular(function: Kernel, examples: list[Any]) -> Kernel:
    """NumPy refuses a whole batch for one bad matrix, so halve the batch to find it."""

    def kernel(*batches: Any) -> Any:
        rows = max(map(len, batches))
        try:
            return function(*batches)
        except np.linalg.LinAlgError:
            if rows == 1:
                return np.full(examples[-1].shape, np.nan)
            halves = slice(rows // 2), slice(rows // 2, rows)
            parts = [kernel(*[b[half] if len(b) > 1 else b for b in batches]) for half in halves]
            return np.concatenate(parts)

    return kernel


@_rule("Cholesky")
def _cholesky(node: Any, examples: list[Any], varying: list[bool]) -> Kernel:
    return _nan_if_singular(partial(np.linalg.cholesky, upper=not node.op.lower), examples)


@_rule("MatrixInverse")
def _inverse(node: Any, examples: list[Any], varying: list[bool]) -> Kernel:
    return _nan_if_singular(np.linalg.inv, examples)


@_rule("Solve")
def _solve(node: Any, examples: list[Any], varying: list[bool]) -> Kernel:
    def solve(a: Any, b: Any) -> Any:
        return np.linalg.solve(a, b.reshape(*b.shape[:2], -1)).reshape(-1, *b.shape[1:])

    return _nan_if_singular(solve, examples)


@_rule("Det", "SLogDet")
def _determinant(node: Any, examples: list[Any], varying: list[bool]) -> Kernel:
    return np.linalg.det if len(node.outputs) == 1 else lambda a: list(np.linalg.slogdet(a))


def _substitute(a: Any, b: Any, lower: bool) -> Any:
    """Solve triangular systems, looping over the batch or over the rows, whichever is shorter."""
    rows, n = max(len(a), len(b)), a.shape[1]
    x = np.array(np.broadcast_to(b, (rows, *b.shape[1:])), dtype=float).reshape(rows, n, -1)
    if rows < n:
        for i in range(rows):
            x[i] = scipy.linalg.blas.dtrsm(1.0, a[i % len(a)], x[i], lower=lower)
    else:
        for i in range(n) if lower else reversed(range(n)):
            solved = slice(i) if lower else slice(i + 1, n)
            x[:, i] = (x[:, i] - (a[:, i, None, solved] @ x[:, solved])[:, 0]) / a[:, i, i, None]
    return x.reshape(rows, *b.shape[1:])


@_rule("SolveTriangular")
def _triangular_solve(node: Any, examples: list[Any], varying: list[bool]) -> Kernel | None:
    if node.op.unit_diagonal or getattr(node.op, "trans", 0):
        return None
    return partial(_substitute, lower=node.op.lower)


@_rule("CholeskySolve")
def _cholesky_solve(node: Any, examples: list[Any], varying: list[bool]) -> Kernel:
    def kernel(factor: Any, b: Any) -> Any:
        lower = factor if node.op.lower else factor.mT
        return _substitute(lower.mT, _substitute(lower, b, lower=True), lower=False)

    return kernel
