"""Rewrites that keep the log of a saturated logistic or probit link finite.

PyTensor misses some of these forms, and then log(1 - p) is -inf as soon as p rounds to 1.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.rewriting.basic import PatternNodeRewriter, in2out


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


# Both links are symmetric: 1 - p(x) = p(-x).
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
