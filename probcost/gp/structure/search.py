"""kernel="auto": a greedy search for the sum of terms with the greatest penalised evidence.

It follows the compositional kernel search of Duvenaud et al. (2013), from the fit of one Matern.
Structures are compared on a few hundred rows, then on more, and the winner must beat the default
on all rows. Periods are always sought in all rows, where that costs one FFT.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._util.threads import blas_threads
from ...kernels import RBF, Kernel
from ..hyperparameters.optimize import Optimiser
from ..hyperparameters.starts import subset_order, without_repeats
from ..hyperparameters.surface import Optimum
from ..inference.choice import QUICK_ROWS, Chooser
from ..model.data import Data
from ..model.noise import NoiseModel
from ..model.parameters import Hyperparameters
from ..model.settings import Settings
from ..model.space import Space
from ..solvers.base import Solver
from ..solvers.exact import Exact
from ..solvers.state_space import state_size
from . import moves
from .judge import Judge, Scored
from .seasons import leads_in_y
from .table import Table
from .terms import Structure, head, with_smoothness
from .trend import with_wandering_slope
from .wording import TOO_LITTLE, UNBEATEN, describe

_LEAST_ROWS = 8
_FIRST_ROWS = 500
_ROWS_PER_NUMBER = 4
_MAX_ROUNDS = 3
_GROWTH = 8
_QUICK_STATES = 40

# By how much a peak's prominence must pass that of the highest peak in noise, to be tried.
_FIRST_MARGIN, _MARGIN, _LAST_MARGIN = -np.inf, 2.0, 8.0


class Found(NamedTuple):
    """A kernel at its best hyperparameters."""

    template: Kernel
    optimum: Optimum
    reason: str  # why that solver
    notes: tuple[str, ...] = ()


def choose_kernel(settings: Settings, default: Found, optimise: Optimiser) -> Found:
    """The best structure found, or `default` itself, with notes that say which."""
    data = default.optimum.objective.data
    table = Table(settings.inputs, data)
    if len(data.X) < _LEAST_ROWS or not table.varying or not np.ptp(data.residual):
        return default._replace(notes=(TOO_LITTLE,))
    return _KernelSearch(settings, table, default, optimise.tick).run(optimise.rng)


def _is_comparable(solver: Solver) -> bool:
    """Whether its evidence can be set against that of another solver."""
    return solver.evidence_is != "an approximation"


class _KernelSearch:
    def __init__(
        self, settings: Settings, table: Table, default: Found, tick: Callable[[], Any]
    ) -> None:
        self.settings, self.table, self.default, self.tick = settings, table, default, tick
        self.data, self.solver = table.data, default.optimum.objective.solver
        self.plain = Structure((default.template,), 0.0).at(
            default.optimum.objective.hyperparameters
        )
        self.choose = Chooser(settings.solver, default.optimum.objective.hyperparameters, self.data)
        self.is_series = self.solver.is_sequential
        self.leads = leads_in_y(table)

    def run(self, rng: np.random.Generator) -> Found:
        structure, rows = self.plain, len(self.data.X)
        sizes = [min(rows, QUICK_ROWS)]
        if rows > 1.2 * _FIRST_ROWS:
            sizes.insert(0, min(rows // 2, _FIRST_ROWS))
        order = self._order(sizes[-1], rng)
        with blas_threads(1):  # threads gain little here, and would make rounding depend on n_jobs
            for size in sizes:
                data = self.data if size == rows else self.data.subset(order[:size])
                judge = self._judge(data, self._exact_solver)
                best = self._improve(judge, structure, size == sizes[0])
                structure = best.structure
            structure = with_wandering_slope(judge, self._servable(judge, best))
        if rows > _GROWTH * sizes[-1] and not structure.is_default:
            size = rows // _GROWTH  # which leaves few steps for all rows
            judge = self._judge(self.data.subset(order[:size]), partial(self.choose, size))
            structure = judge.tune(structure).structure
        return self._confirm(structure, rows > sizes[-1])

    def _improve(self, judge: Judge, structure: Structure, is_first: bool) -> Scored:
        """Make every move in turn, until a round changes nothing."""
        least = self.table.chance_gain + (_FIRST_MARGIN if is_first else _MARGIN)
        steps: list[Callable[[Judge, Scored], Scored]] = [
            moves.change_smoothness,
            moves.rotate,
            partial(moves.add_seasons, leads=self.leads, least=least),
            moves.add_trends,
            moves.add_scale,
            moves.change_drift,
            moves.prune,
        ]
        best, idle = judge.tune(structure), 0
        for step in steps * _MAX_ROUNDS:
            before, best = best, step(judge, best)
            idle = idle + 1 if best is before else 1
            if idle == len(steps):
                break
        return best

    def _servable(self, judge: Judge, best: Scored) -> Scored:
        """With Matern 7/2 for any RBF, which a state space cannot hold.

        RBFs take part until here. Without them, waves would stand in for a very smooth function.
        """
        for place in best.structure.places(RBF) if self.is_series else ():
            starts = best.structure.smoothed(head(best.structure.terms[place]), 3.5)
            best = judge.tune(max(starts, key=lambda start: judge.score(start).score))
        return best

    def _confirm(self, structure: Structure, has_unseen_rows: bool) -> Found:
        """Tune on all rows, and keep the result only if it beats the default there."""
        unbeaten = self.default._replace(notes=(UNBEATEN,))
        if has_unseen_rows:
            structure = self._with_faint_seasons(structure)
        if structure.is_default:
            return unbeaten
        solver = self._solver_for_all(structure)
        judge = self._judge(self.data, lambda _: solver)
        ours, optimum = judge.finish(structure)
        # A product of neighbours' densities compares only with another. A bound that passes an
        # evidence proves its point, so otherwise each kernel keeps the solver that suits it.
        if not _is_comparable(self.solver) and _is_comparable(solver):
            ours = self._judge(self.data, lambda _: self.solver).score(ours.structure)
        other = self.solver if _is_comparable(solver) else solver
        theirs = self._judge(self.data, lambda _: other).score(self.plain)
        if ours.score <= theirs.score:
            return unbeaten
        notes = describe(self.table, ours.structure, ours.evidence - theirs.evidence)
        return Found(ours.structure.template, optimum, self.choose.reason, notes)

    def _with_faint_seasons(self, structure: Structure) -> Structure:
        """Add periods that take all rows to see. Only a peak beyond doubt is tried."""
        structure = self.plain if structure.is_default else structure
        solver = self._solver_for_all(structure)
        judge = self._judge(self.data, lambda _: solver)
        least = self.table.chance_gain + _LAST_MARGIN
        # What neighbours leave unexplained has peaks that are due to the approximation.
        if not _is_comparable(solver) or not moves.leads_for(judge, structure, [], least):
            return structure
        best = judge.tune(structure)
        if self.is_series and solver.is_sequential:  # the subsets may have misled
            best = max(best, judge.score(self.plain), key=lambda scored: scored.score)
        return moves.add_seasons(judge, best, [], least).structure

    def _judge(self, data: Data, solver_for: Callable[[Hyperparameters], Solver]) -> Judge:
        return Judge(
            self.table,
            data,
            self.settings.noise.is_tuned,
            self.default.optimum.objective.hyperparameters.noise.pattern,
            solver_for,
            self._allows,
            self.tick,
        )

    def _solver_for_all(self, structure: Structure) -> Solver:
        return self.choose(len(self.data.X), self._bound(structure))

    def _exact_solver(self, start: Hyperparameters) -> Solver:
        """Whichever is faster of two that give the same evidence."""
        states = state_size(start.kernel) if self.is_series else None
        return self.solver if states and states <= _QUICK_STATES else Exact()

    def _allows(self, structure: Structure) -> bool:
        """Whether the rows can settle it, and the default's solver can serve it."""
        most = max(len(self.data.X) / _ROWS_PER_NUMBER, self.table.size(self.plain))
        if self.table.size(structure) > most or not self.table.is_plausible(structure):
            return False
        if not self.is_series:
            return True
        kernel = structure.kernel.map(lambda k: with_smoothness(k, 3.5) if type(k) is RBF else k)
        return state_size(kernel.bind(self.settings.inputs)) is not None

    def _bound(self, structure: Structure) -> Hyperparameters:
        kernel = structure.kernel.bind(self.settings.inputs)
        return Hyperparameters(kernel, NoiseModel(structure.noise, self.settings.noise.is_tuned))

    def _order(self, size: int, rng: np.random.Generator) -> NDArray[np.intp]:
        """Rows whose first few show every scale. In one column, some are near at each distance."""
        rows = len(self.data.X)
        if len(self.table.varying) > 1:
            start = self.default.optimum.objective.hyperparameters
            return subset_order(Space(start.kernel, start.noise, self.data), size, rng)
        distances = np.geomspace(1, rows / 100 + 2, 1000).astype(int)
        steps = rng.choice(distances, (size, 8))  # a short walk through the sorted rows
        steps[::3] = 1  # unbroken runs show how smooth the function is
        steps[:, 0] = rng.integers(rows, size=size)
        ranks = without_repeats(np.r_[steps.cumsum(axis=1).ravel() % rows, rng.permutation(rows)])
        return np.argsort(self.data.X[:, self.table.varying[0]], kind="stable")[ranks]
