"""Which solver to use, for all rows and for the subsets that a search goes through."""

from typing import Any

import numpy as np
from sklearn.base import clone

from ...kernels import Kernel
from .. import solvers
from ..model.data import Data
from ..model.hyperprior import is_series
from ..model.parameters import Hyperparameters
from ..solvers.base import Solver
from ..solvers.exact import Exact
from .elbo import objective_type
from .objective import Objective

CLASSES = {
    "exact": "Exact",
    "full_scale": "FullScale",
    "neighbors": "Neighbors",
    "inducing": "Inducing",
    "state_space": "StateSpace",
}
QUICK_ROWS = 1500  # so quick to solve exactly that nothing else is worth loading
# Up to here an exact solve takes at most about twice as long as a full-scale one. Other likelihoods
# solve many times for each kernel, so for them that holds only up to QUICK_ROWS.
EXACT_ROWS = 2000
_SERIES_ROWS = 5000  # of a series with no short state; more would take minutes to solve exactly
_INDUCING_POINTS = 250  # with more, the full-scale solver is faster
_ROWS_PER_POINT = 50  # with fewer, the points would be too easily satisfied
_TUNING_ROWS = 20_000  # more would move the hyperparameters too little to matter to predictions
_TUNING_SHARE = 16  # but at least one row in so many, or detail that all show would pass for noise
_STATE_SIZE, _SERIES_STATE_SIZE = 128, 400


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
                "Use solver='auto' or 'full_scale'."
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

    def tuning_rows(self, start: Hyperparameters) -> int:
        """How many rows to tune on. A named solver, a series and the state space get all."""
        total = len(self.data)
        rows = rows_worth(self.data, max(_TUNING_ROWS, total // _TUNING_SHARE))
        if rows == total or self.requested or is_series(start.kernel):
            return total
        return total if _suits_state_space(start, total) else rows

    def _automatic(self, rows: int, best: Hyperparameters) -> tuple[Solver, str]:
        total = len(self.data)
        if total > QUICK_ROWS and _suits_state_space(best, total):
            return solvers.StateSpace(), "since the kernel has a short state along one column"
        if rows <= (QUICK_ROWS if self._is_latent else EXACT_ROWS):
            return Exact(), "since an approximation would save little time on so few rows"
        if is_series(best.kernel) and total <= _SERIES_ROWS and not self._is_latent:
            return Exact(), "since a forecast rests on distant rows, and these are few enough"
        limit = min(_INDUCING_POINTS, total // _ROWS_PER_POINT)
        # Subsets keep the local part, which inducing points alone would put down to noise.
        if rows == total and (points := _points_needed(best, self.data, limit)):
            return solvers.Inducing(), f"since about {points} points capture 99% of the posterior"
        reason = f"since {limit} inducing points alone would miss over 1% of the posterior"
        return solvers.FullScale(), f"{reason}, and an exact solve would take far longer"


def rows_worth(data: Data, rows: int) -> int:
    """How many of these rows tell as much as so many ordinary ones. Rare classes need more."""
    return min(len(data), int(rows / data.likelihood.informative_share(data.y)))


def keeps_effects(setting: Any, rows: int, is_one_number: bool) -> bool:
    """Whether the solver that such a table will get can serve terms that relate distant rows."""
    solver = _read(setting)
    return not (is_one_number and rows > QUICK_ROWS) and (not solver or solver.keeps_effects)


def has_short_state(kernel: Kernel) -> bool:
    """Whether a series' kernel suits the state space, as on many rows it does no other solver."""
    from ..solvers.state_space import state_size

    return (state_size(kernel) or np.inf) <= _SERIES_STATE_SIZE


def _suits_state_space(best: Hyperparameters, rows: int) -> bool:
    from ..solvers.state_space import state_size

    if is_series(best.kernel) and rows > EXACT_ROWS:
        return has_short_state(best.kernel)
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
