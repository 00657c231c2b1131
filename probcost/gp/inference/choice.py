"""Which solver to use, for all rows and for the subsets that a search goes through."""

from typing import Any

from sklearn.base import clone

from .. import solvers
from ..model.data import Data
from ..model.parameters import Hyperparameters
from ..solvers.base import Solver
from ..solvers.exact import Exact
from .elbo import objective_type
from .objective import Objective

CLASSES = {
    "exact": "Exact",
    "neighbors": "Neighbors",
    "inducing": "Inducing",
    "state_space": "StateSpace",
}
QUICK_ROWS = 1500  # so quick to solve exactly that nothing else is worth loading
_EXACT_ROWS = 5000
_INDUCING_POINTS = 500  # with more, neighbours are much faster
_ROWS_PER_POINT = 50  # with fewer, neighbours can average out the noise just as well
_STATE_SIZE = 128


class Chooser:
    """Gives each stage of a search its solver. A solver that the user named is checked at once."""

    def __init__(self, setting: Any, start: Hyperparameters, data: Data) -> None:
        self.data = data
        self.requested = _read(setting)
        self.reason = "as requested"
        self._is_latent = not data.likelihood.is_conjugate
        if self._is_latent and self.requested and not self.requested.serves_sites:
            raise ValueError(
                f"The {self.requested.name} solver needs Gaussian noise. "
                "Use solver='auto' or 'inducing'."
            )
        if self.requested:
            self.requested.check(len(data), start.kernel)

    def __call__(self, rows: int, best: Hyperparameters) -> Solver:
        """The solver for this many of the rows, given the best hyperparameters so far."""
        if rows < len(self.data) and rows <= QUICK_ROWS:
            return Exact()
        if self.requested:
            return self.requested
        solver, self.reason = self._automatic(rows, best)
        solver.check(rows, best.kernel)
        return solver

    def objective(self, best: Hyperparameters, data: Data) -> Objective:
        """The evidence of some or all of the rows, on the solver for that many."""
        return objective_type(data).prepare(best, data, self(len(data), best))

    def _automatic(self, rows: int, best: Hyperparameters) -> tuple[Solver, str]:
        total = len(self.data)
        if total > QUICK_ROWS and _suits_state_space(best, total):
            return solvers.StateSpace(), "since the kernel has a short state in one column"
        if self._is_latent and total > QUICK_ROWS:
            return self._for_many_solves(rows, best)
        if total <= _EXACT_ROWS:
            return Exact(), f"since there are at most {_EXACT_ROWS:,} rows"
        limit = min(_INDUCING_POINTS, total // _ROWS_PER_POINT)
        # Subsets use neighbours, which see detail that inducing points would put down to noise.
        if rows == total and (points := _points_needed(best, self.data, limit)):
            return solvers.Inducing(), f"since about {points} points capture the kernel"
        return solvers.Neighbors(), "since the kernel has too much detail for inducing points"

    def _for_many_solves(self, rows: int, best: Hyperparameters) -> tuple[Solver, str]:
        """Other likelihoods cannot use neighbours, and their noisy sites need few points."""
        total = len(self.data)
        if rows > (_EXACT_ROWS if rows == total else _EXACT_ROWS / 2):
            return solvers.Inducing(), f"since there are over {_EXACT_ROWS:,} rows"
        if points := _points_needed(best, self.data, rows // 6):
            return solvers.Inducing(), f"since about {points} points capture the kernel"
        return Exact(), "since the kernel has too much detail for inducing points"


def keeps_effects(setting: Any, rows: int, columns: int) -> bool:
    """Whether the solver that such a table will get can serve terms that relate distant rows."""
    solver = _read(setting)
    return rows <= (QUICK_ROWS if columns == 1 else _EXACT_ROWS) and (
        not solver or solver.keeps_effects
    )


def _suits_state_space(best: Hyperparameters, rows: int) -> bool:
    from ..solvers.state_space import state_size

    size = state_size(best.kernel)
    return size is not None and size <= _STATE_SIZE and 3 * size**3 < rows**2


def _points_needed(best: Hyperparameters, data: Data, limit: int) -> int | None:
    from ..solvers.inducing import points_needed

    noise = objective_type(data).expected_noise(best, data, solvers.Inducing())
    return points_needed(best.kernel, data.X, noise, limit)


def _read(setting: Any) -> Solver | None:
    if isinstance(setting, Solver):
        return clone(setting)
    if not isinstance(setting, str) or setting not in ("auto", *CLASSES):
        raise ValueError(
            f"solver must be 'auto', one of {[*CLASSES]} or a Solver, not {setting!r}."
        )
    return getattr(solvers, CLASSES[setting])() if setting in CLASSES else None
