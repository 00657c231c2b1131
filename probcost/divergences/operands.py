"""What kind of thing p or q is, and how a callable one is called."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._data.callables import evaluate
from .._data.checks import Array, as_box, first_index


def is_distribution(value: Any) -> bool:
    """Whether this is a Gaussian, a SciPy distribution, or a list of independent ones."""
    if isinstance(value, list | tuple):
        return bool(value) and is_distribution(value[0])
    if callable(value) and not (hasattr(value, "rvs") or isinstance(value, type)):
        return False  # a kernel density estimate has a logpdf too, but is used as a callable
    return hasattr(value, "logpdf") or hasattr(value, "logpmf")


def is_function(value: Any) -> bool:
    return callable(value) and not is_distribution(value)


def is_table(value: Any) -> bool:
    return isinstance(value, np.ndarray) or not (callable(value) or is_distribution(value))


def check_domain_applies(domain: Any, to_function: bool) -> None:
    if domain is not None and not to_function:
        raise ValueError("domain is for density callables; anything else has its own support.")


def as_domain(domain: Any) -> Array:
    """The (d, 2) ends of a box."""
    if domain is None:
        raise ValueError(
            "A density callable needs domain=(lower, upper), or a pair for each dimension. "
            "The ends may be infinite."
        )
    return as_box(domain, "domain")


def log_of_function(
    function: Callable[..., Any], name: str, logits: bool, columns: bool = False
) -> Callable[..., Array]:
    """A callable's log density at n points, with what it returns checked.

    With `columns`, even points on the line reach it with shape (n, 1). Callers silence
    floating-point warnings.
    """

    def log_density(x: Array) -> Array:
        values = evaluate(function, x.reshape(len(x), -1) if columns else x, name)
        if values.ndim and values.shape not in {(len(x),), (len(x), 1)}:
            raise ValueError(
                f"{name} must return one value a point, but gave shape {values.shape} for points "
                f"of shape {x.shape}."
            )
        values = np.broadcast_to(values.ravel(), len(x))
        if logits:
            return values
        # A formula such as 1 - x**2 can round to just below zero where it ends.
        if (negative := values < -1e-14 * np.fmax.reduce(values, initial=0)).any():
            (i,) = first_index(negative)
            raise ValueError(
                f"{name} is negative, {values[i]:g}, at x = {x[i]}. For a log density, pass "
                "logits=True."
            )
        return np.log(np.maximum(values, 0))

    return log_density
