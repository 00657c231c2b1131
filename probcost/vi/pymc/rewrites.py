"""Our own rewrites of a model's graph."""

from functools import cache
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph import ancestors, clone_replace, rewrite_graph
from pytensor.graph.rewriting.basic import PatternNodeRewriter, in2out, node_rewriter

from ..._numerics.differences import STEP, derivative


@cache  # PyTensor wants one constraint for each name in a pattern
def _constant(value: float) -> dict[str, Any]:
    """A pattern that matches this number, however it is broadcast."""

    def matches(variable: Any) -> bool:
        found = pt.get_underlying_scalar_constant_value(variable, raise_not_constant=False)
        return bool(found == value)

    return {"pattern": f"constant {value}", "constraint": matches}


def _log_logistic(x: Any) -> Any:
    return pt.neg, (pt.softplus, (pt.neg, x))


def _log_probit(x: Any) -> Any:
    return pt.add, pt.constant(np.log(0.5)), (pt.log, (pt.erfc, x))  # PyTensor stabilises log erfc


# The log of a logistic or probit link, kept finite. PyTensor misses some of these forms, and then
# log(1 - p) is -inf as soon as p rounds to 1. Both links are symmetric: 1 - p(x) = p(-x).
STABLE_LINKS = in2out(
    *[
        PatternNodeRewriter(naive, log_link(argument), allow_multiple_clients=True)
        for link, log_link in [
            ((pt.sigmoid, "x"), _log_logistic),
            ((pt.mul, _constant(0.5), (pt.erfc, "x")), _log_probit),
        ]
        for naive, argument in [
            ((pt.log, link), "x"),
            ((pt.log1p, (pt.neg, link)), (pt.neg, "x")),
            ((pt.log, (pt.sub, _constant(1), link)), (pt.neg, "x")),
        ]
    ]
)


def _minus_softplus(x: Any) -> Any:
    return pt.mul, _constant(-1), (pt.softplus, x)


# These halve the cost of a logistic likelihood: each row needs only one of its two logs, and the
# check that a probability is at most 1 needs no sigmoid.
LEAN_LOGISTIC = in2out(
    PatternNodeRewriter(
        (pt.switch, "c", _minus_softplus("a"), _minus_softplus("b")),
        (pt.neg, (pt.softplus, (pt.switch, "c", "a", "b"))),
    ),
    PatternNodeRewriter(
        (pt.le, (pt.sigmoid, "x"), _constant(1)), (pt.eq, "x", "x"), allow_multiple_clients=True
    ),
)

_SERIES = [pt.gammainc, pt.gammaincc, pt.betainc, pt.hyp2f1]


@node_rewriter(_SERIES)
def _difference_shapes(graph: Any, node: Any) -> list[Any]:
    """The same value, with central differences as its derivatives in the shape parameters.

    PyTensor sums series for those, which must be compiled, and can take minutes at a far point.
    """
    *shapes, x = node.inputs
    fixed = [disconnected_grad(shape) for shape in shapes]
    value = node.op(*fixed, x)
    for i, (shape, at) in enumerate(zip(shapes, fixed, strict=True)):
        if not isinstance(shape, pt.TensorConstant):
            slope = derivative(
                lambda shift: node.op(*fixed[:i], at + shift, *fixed[i + 1 :], x),  # noqa: B023
                STEP * (abs(at) + STEP),
            )
            value += (shape - at) * disconnected_grad(slope)
    return [value.astype(node.outputs[0].dtype)]


def with_differenced_shapes(graph: Any) -> Any:
    """An equal graph whose gradient needs no series; the graph itself, if it needs none anyway."""
    if not any(v.owner and v.owner.op in _SERIES for v in ancestors([graph])):
        return graph
    return rewrite_graph(clone_replace(graph), (), in2out(_difference_shapes, ignore_newtrees=True))
