"""A kernel multiplied out into a sum of products, each of which is one block of the state."""

from functools import reduce
from math import prod
from typing import Any

import numpy as np

from ...._data.checks import Array
from ....kernels import Kernel
from ....kernels.state_space import MAX_STATES, Form, SeriesForm
from ..exact import Exact
from .ordering import Axis


def state_size(kernel: Kernel) -> int | None:
    """How many numbers a bound kernel's state has, or None if `StateSpace` would refuse it.

    Time for each row grows as its square. A periodic kernel's grows as its length scale shrinks.

    Examples
    --------
    >>> from probcost._data.table import Schema
    >>> from probcost.kernels import RBF, Linear, Matern
    >>> schema = Schema.read([0.0, 1.0])[0]
    >>> state_size((Matern(nu=2.5) + Linear()).bind(schema)), state_size(RBF().bind(schema))
    (4, None)
    """
    return None if objection(kernel) else _size(kernel.with_defaults())


def objection(kernel: Kernel) -> str:
    """Why a bound kernel has no usable state-space form; empty if it has one."""
    unsupported = [leaf for leaf in kernel.leaves() if leaf.state_space() is None]
    if unsupported:
        reason = (
            f"{type(unsupported[0]).__name__}: it takes sums and products of Matern, Periodic, "
            "Linear, Constant and the kernels for series and effects"
        )
    elif not _follows_one_axis(kernel):
        count = len(kernel.read_columns())
        reason = f"{_formula(kernel)} over {count} columns: it takes kernels that vary along one"
    elif _size(kernel.with_defaults()) > MAX_STATES:
        reason = (
            f"{_formula(kernel)}: its state would have over {MAX_STATES} numbers, from too many "
            "factors or too short a periodic length scale"
        )
    else:
        return ""
    return f"The state-space solver cannot use {reason}. Use solver='exact' or 'neighbors'."


def axis_of(kernel: Kernel) -> Axis:
    """That of the kernel's changing factors; if it has none, any column serves."""
    forms = [form for leaf in kernel.leaves() if (form := leaf.state_space()) and form.changes]
    keys = [form.leaf.positions.tolist() for form in forms if isinstance(form, SeriesForm)]
    columns = [form.column for form in forms if not isinstance(form, SeriesForm)]
    return Axis([*columns, *kernel.read_columns(), 0][0], [*keys, []][0])


def _follows_one_axis(kernel: Kernel) -> bool:
    """Each leaf must read one column, and all that changes must do so along the same series."""
    column, keys = axis_of(kernel)
    for leaves in kernel.products():
        forms: Any = [leaf.state_space() for leaf in leaves.values()]
        splits = [form.leaf.positions.tolist() for form in forms if isinstance(form, SeriesForm)]
        others = [form for form in forms if not isinstance(form, SeriesForm)]
        changing = [form.column for form in others if form.changes]
        if any(len(form.leaf.positions) > 1 for form in others) or set(changing) - {column}:
            return False
        if any(split != keys for split in splits) or (keys and changing and not splits):
            return False
    return True


def tuned_slots(kernel: Kernel) -> list[tuple[int, str]]:
    """For each tunable number, its leaf's place and its name."""
    return [(place, name) for place, leaf in enumerate(kernel.leaves()) for name in leaf.tuned]


class Term:
    """A product of basic kernels.

    Its factors that change make one process with `order` states. Each product of its factors'
    features multiplies an independent copy of that process.
    """

    def __init__(self, factors: dict[int, Form], start: int) -> None:
        self.factors = factors  # by their place among the kernel's leaves
        self.changing = {place: form for place, form in factors.items() if form.changes}
        self.order = prod(form.order for form in factors.values())
        self.copies = prod(form.feature_count for form in factors.values())
        self.states = slice(start, start + self.copies * self.order)
        self.observed = slice(start, self.states.stop, self.order)  # each copy's function value

    def features(self, X: Array, replaced: dict[int, Array] | None = None) -> Array:
        """Every product of the factors' features, or of what has `replaced` some of them."""
        given = replaced or {}
        parts = (
            given[i] if i in given else form.features(X[:, form.column])
            for i, form in self.factors.items()
        )
        return reduce(lambda a, b: (a[:, None] * b).reshape(len(a) * len(b), -1), parts)

    def transition(self, gaps: Array) -> Array:
        """One copy's, with shape (order, order, gaps)."""
        parts = [form.transition(gaps) for form in self.changing.values()]
        return reduce(_kronecker, parts) if parts else np.ones((1, 1, len(gaps)))

    def process_noise(self, gaps: Array) -> Array:
        """One copy's, with shape (order, order, gaps)."""
        parts = [form.process_noise(gaps) for form in self.changing.values()]
        return reduce(_joint_noise, parts) if parts else np.zeros((1, 1, len(gaps)))

    def drift(self, place: int) -> Array:
        """The part of one copy's drift that is due to one of its changing factors."""
        parts: Any = (
            form.drift() if i == place else np.eye(form.order) for i, form in self.changing.items()
        )
        return reduce(np.kron, parts)


def expand(kernel: Kernel) -> list[Term]:
    """The terms, those whose states move together first."""
    products = [
        {place: form for place, leaf in leaves.items() if (form := leaf.state_space())}
        for leaves in kernel.products()
    ]
    terms: list[Term] = []
    for forms in sorted(products, key=lambda forms: all(f.order == 1 for f in forms.values())):
        terms.append(Term(forms, terms[-1].states.stop if terms else 0))
    return terms


def _size(kernel: Kernel) -> int:
    return expand(kernel)[-1].states.stop


def _formula(kernel: Kernel) -> str:
    terms = (" * ".join(type(k).__name__ for k in term.values()) for term in kernel.products())
    return " + ".join(terms)


def _kronecker(a: Array, b: Array) -> Array:
    size = len(a) * len(b)
    return (a[:, None, :, None] * b[None, :, None, :]).reshape(size, size, -1)


def _joint_noise(a: Array, b: Array) -> Array:
    """I - (I - a) x (I - b), without the cancellation."""
    first, second = np.eye(len(a))[..., None], np.eye(len(b))[..., None]
    return _kronecker(a, second) + _kronecker(first - a, b)


def noise_floor(rows: int) -> float:
    """A filter's rounding does not grow with the rows. On few, the two exact solvers agree."""
    return Exact().noise_floor(min(rows, 100))
