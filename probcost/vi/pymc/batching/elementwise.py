"""Rules for operations on each element by itself, and for checks that pass values on."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce
from operator import attrgetter
from typing import Any

import numpy as np
import scipy

from .rules import Kernel, NotBatchable, is_built_in, rule, working_dtype


def _softplus(x: Any) -> Any:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _log1mexp(x: Any) -> Any:
    return np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


def _switch(condition: Any, yes: Any, no: Any) -> Any:
    """Most switches guard a bound that no draw breaks, and so need no pass over the data."""
    count = np.count_nonzero(condition)
    if count in (0, condition.size):
        chosen, shape = yes if count else no, np.broadcast(condition, yes, no).shape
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


_size = attrgetter("size")  # small operands go first, which spares passes over the large ones


def _multiply(*factors: Any) -> Any:
    product = reduce(np.multiply, sorted(factors, key=_size))
    if _zero_absorbs.get():
        return np.where(reduce(np.logical_or, [factor == 0 for factor in factors]), 0, product)
    return product


def _divide(top: Any, bottom: Any) -> Any:
    return np.where(top == 0, 0, top / bottom) if _zero_absorbs.get() else top / bottom


_SCALAR_FUNCTIONS: dict[str, Any] = {
    "Add": lambda *terms: reduce(np.add, sorted(terms, key=_size)),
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


def _scalar_function(op: Any, dtype: Any, examples: list[Any], varying: list[bool]) -> Kernel:
    name = type(op).__name__ if is_built_in(op) else ""
    if name == "Pow" and not varying[1] and examples[1].size == 1:
        exponent = examples[1].item()  # NumPy is fast on squares and roots only with a scalar
        return lambda base, _: base**exponent
    if name in _SCALAR_FUNCTIONS:
        return _SCALAR_FUNCTIONS[name]
    if spec := getattr(op, "nfunc_spec", None):
        if not name and "nfunc_spec" not in vars(type(op)):
            raise NotBatchable(f"{op} inherits a NumPy function that it may have overridden")
        path = spec[0].removeprefix("numpy.").removeprefix("scipy.")
        function = attrgetter(path)(scipy if spec[0].startswith("scipy.") else np)
        # A ufunc would take a third operand as the place for its result.
        return function if len(examples) == spec[1] else lambda *xs: reduce(function, xs)
    if type(op).__module__ == "pytensor.scalar.loop" or op.nout > 1:
        raise NotBatchable(f"{op} is too slow in Python")
    return np.vectorize(op.impl, otypes=[dtype])


@rule("Elemwise", "ScalarOp")
def _elementwise(node: Any, examples: list[Any], varying: list[bool]) -> Kernel:
    op = getattr(node.op, "scalar_op", node.op)
    dtype = working_dtype(node.outputs[0].type.dtype)
    function = _scalar_function(op, dtype, examples, varying)
    if function is _switch:
        return lambda *xs: _switch(*xs).astype(dtype, copy=False)
    # NumPy would compute exp of an int8 in half precision, and the sum of booleans as their "or".
    # So inputs are widened to the output's type, but never narrowed to it.
    wide = [np.promote_types(example.dtype, dtype) for example in examples]
    if wide == [example.dtype for example in examples] or isinstance(function, np.vectorize):
        return function
    return lambda *xs: function(*[x.astype(w, copy=False) for x, w in zip(xs, wide, strict=True)])


@rule("TypeCastingOp", "SpecifyShape", "ScalarFromTensor", "TensorFromScalar", "DeepCopyOp")
def _unchanged(node: Any, examples: list[Any], varying: list[bool]) -> Kernel:
    return lambda x, *_: x


@rule("CheckParameterValue")
def _parameter_check(node: Any, examples: list[Any], varying: list[bool]) -> Kernel:
    """PyMC's check that parameters are valid: where they are not, the density is zero."""
    invalid = np.array(-np.inf if node.op.can_be_replaced_by_ninf else np.nan)

    def kernel(x: Any, *conditions: Any) -> Any:
        valid = reduce(np.logical_and, conditions)
        return _switch(valid.reshape(-1, *[1] * (x.ndim - 1)), x, invalid)

    return kernel


@rule("CheckAndRaise")
def _assertion(node: Any, examples: list[Any], varying: list[bool]) -> Kernel:
    def kernel(x: Any, *conditions: Any) -> Any:
        if not all(condition.all() for condition in conditions):
            raise node.op.exc_type(node.op.msg)
        return x

    return kernel


@rule("IfElse")
def _branch(node: Any, examples: list[Any], varying: list[bool]) -> Kernel:
    half = len(node.outputs)
    if not varying[0]:
        return lambda condition, *xs: list(xs[:half] if condition[0] else xs[half:])
    raise NotBatchable("a lazy branch depends on the parameters")
