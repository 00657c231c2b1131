"""Which solver an estimator's `solver` argument stands for."""

from typing import Any

from sklearn.base import clone

from .base import Solver
from .exact import Exact

_BY_NAME = {"auto": Exact, "exact": Exact}


def choose_solver(solver: Any, rows: int, outputs: int) -> Solver:
    if isinstance(solver, Solver):
        chosen = clone(solver)
    elif isinstance(solver, str) and solver in _BY_NAME:
        chosen = _BY_NAME[solver]()
    else:
        raise ValueError(f"solver must be one of {list(_BY_NAME)} or a Solver, not {solver!r}.")
    chosen.check(rows, outputs)
    return chosen
