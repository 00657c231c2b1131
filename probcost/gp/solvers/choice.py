"""Which solver to use, for all rows and for the subsets that a search goes through."""

from typing import Any

from sklearn.base import clone

from .. import solvers
from ..objective import Data, Hyperparameters
from .base import Solver
from .exact import Exact

_CLASSES = {
    "exact": "Exact",
    "neighbors": "Neighbors",
    "inducing": "Inducing",
    "state_space": "StateSpace",
}
_SMALL_SUBSET = 1200  # rows that are quickest to solve exactly


class Chooser:
    def __init__(self, setting: Any, start: Hyperparameters, data: Data) -> None:
        self.data = data
        self.reason = "as requested"
        self.solver = Exact() if setting == "auto" else _read(setting)
        self.solver.check(len(data.X), start.kernel)

    def __call__(self, rows: int, best: Hyperparameters) -> Solver:
        return Exact() if rows < len(self.data.X) and rows <= _SMALL_SUBSET else self.solver


def _read(setting: Any) -> Solver:
    if isinstance(setting, Solver):
        return clone(setting)
    if isinstance(setting, str) and setting in _CLASSES:
        return getattr(solvers, _CLASSES[setting])()
    raise ValueError(
        f"solver must be 'auto', one of {list(_CLASSES)} or a Solver, not {setting!r}."
    )
