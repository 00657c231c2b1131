"""The sampler: the only part that Optuna talks to."""

from collections.abc import Callable, Sequence
from typing import Any
from zlib import crc32

import numpy as np
from scipy.stats import qmc

from .._data.checks import Array, Seed, as_count, as_real, as_rng
from .._util.threads import blas_threads
from ._optuna import CONSTRAINTS, ENQUEUED, Distribution, State, Trial, optuna, record
from .acquisition import Modeller
from .history import PROPOSAL, History
from .proposal import Proposer, clashes
from .space import Space, recent_distributions, widest

# Workers that choose at the same moment want the same point, and the later ones choose again.
# One that keeps losing settles for a random new point, which no other worker will pick.
_MODELLED_ATTEMPTS, _ATTEMPTS = 4, 20
# Trials take turns to search everywhere, in a trust region about the best point, and for its last
# digits. Each turn has a radius, as a share of the ranges, and a factor on the model's std.
_TURNS = (np.inf, 1.0), (0.25, 1.0), (0.25, 0.2)


class GPSampler(optuna.samplers.BaseSampler):
    r"""An Optuna sampler that picks each trial by Gaussian process regression on those so far.

    It maximises :math:`\log EI(x) + \log P(x \text{ succeeds}) + \sum_j \log P(c_j(x) \le 0)`.
    With several objectives, EI is the expected improvement of their hypervolume. It takes every
    kind of parameter, conditional spaces, noisy objectives and parallel workers, and does not
    repeat a point while new ones remain.

    Parameters
    ----------
    seed : int, Generator, RandomState or None, default 0
        With the trial's number, it decides every random choice, so workers may share a seed.
        None draws a fresh one.
    n_startup_trials : int, optional
        How many trials must finish before the model takes over from evenly spread points.
        By default from 5 to 10, growing with the number of parameters.
    constraints_func : callable, optional
        Maps a finished trial to a sequence of numbers, all at most 0 if the trial is feasible.
        Constraints given by ``trial.set_constraint`` are used with or without it.

    Examples
    --------
    >>> import optuna
    >>> import probcost as pc
    >>> def objective(trial):
    ...     return (trial.suggest_float("x", -10, 10) - 2) ** 2
    >>> study = optuna.create_study(sampler=pc.tuning.GPSampler(seed=0))
    >>> study.optimize(objective, n_trials=15)
    >>> round(study.best_params["x"], 1)
    2.0
    """

    def __init__(
        self,
        seed: Seed = 0,
        n_startup_trials: int | None = None,
        constraints_func: Callable[[Trial], Sequence[float]] | None = None,
    ) -> None:
        if isinstance(seed, np.random.Generator | np.random.RandomState | np.random.SeedSequence):
            seed = int(as_rng(seed).integers(2**63))
        elif seed is not None:
            seed = as_count(seed, "seed", minimum=0)
        if n_startup_trials is not None:
            n_startup_trials = as_count(n_startup_trials, "n_startup_trials", minimum=0)
        if constraints_func is not None and not callable(constraints_func):
            raise TypeError(f"constraints_func must be callable, not {constraints_func!r}.")
        self._entropy = np.random.SeedSequence(seed).entropy
        self._n_startup_trials = n_startup_trials
        self._constraints_func = constraints_func
        self._modellers: dict[tuple, Modeller] = {}

    def infer_relative_search_space(
        self, study: optuna.Study, trial: Trial
    ) -> dict[str, Distribution]:
        """Every parameter seen so far, but for those whose range changes from trial to trial."""
        return _settled(recent_distributions(_others(study, trial)))

    def sample_relative(
        self, study: optuna.Study, trial: Trial, search_space: dict[str, Distribution]
    ) -> dict[str, Any]:
        """Choose the parameters together, and tell other workers of the choice."""
        if not search_space:
            return {}
        for attempt in range(_ATTEMPTS):
            proposer = self._proposer(study, trial, search_space)
            modelled = attempt < _MODELLED_ATTEMPTS
            x = (
                self._choose(proposer, trial.number, study.study_name)
                if modelled
                else proposer.any_new()
            )
            setting = proposer.space.decode(x)
            record(study, trial, PROPOSAL, setting)
            if not _was_taken(proposer, x, study, trial):
                break
        return {name: value for name, value in setting.items() if name in search_space}

    def sample_independent(
        self, study: optuna.Study, trial: Trial, param_name: str, param_distribution: Distribution
    ) -> Any:
        """Choose an unforeseen parameter, or one with a new range, to suit those already chosen."""
        proposer = self._proposer(study, trial, {param_name: param_distribution}, needed=param_name)
        x = self._choose(proposer, trial.number, study.study_name)
        return proposer.space.decode(x)[param_name]

    def after_trial(
        self, study: optuna.Study, trial: Trial, state: State, values: Sequence[float] | None
    ) -> None:
        """Store the constraints where ``study.best_trial`` and later trials find them."""
        if self._constraints_func is None or state != State.COMPLETE:
            return
        constraints = as_real(self._constraints_func(trial), "The result of constraints_func")
        if np.isnan(constraints).any():
            raise ValueError(f"constraints_func gave NaN for trial {trial.number}.")
        record(study, trial, CONSTRAINTS, constraints.ravel().tolist())

    def _proposer(
        self,
        study: optuna.Study,
        trial: Trial,
        distributions: dict[str, Distribution],
        needed: str | None = None,
    ) -> Proposer:
        trials = _others(study, trial)
        recent = recent_distributions([*trials, trial])
        known = {name: widest(each) for name, each in recent.items()}
        space = Space({name: d for name, d in known.items() if not d.single()} | distributions)
        # A wrapper such as PartialFixedSampler withholds the parameters that it holds still.
        withheld = set() if needed else _settled(recent).keys() - distributions.keys()
        held = {name: t.params[name] for name in withheld for t in trials if name in t.params}
        fixed = space.encode([held | _enqueued(trial, space) | trial.params])[0]
        rng = self._rng(trial.number, crc32(repr(needed).encode()))
        return Proposer(space, History.read(trials, space, study.directions), fixed, rng, needed)

    def _choose(self, proposer: Proposer, number: int, study_name: str) -> Array:
        space = proposer.space
        if proposer.needs_unseen:
            return proposer.any_new()
        if not self._can_model(proposer.history, len(space)):
            return proposer.first_new(self._spread_point(space, number))
        key = (study_name, *space.names, *space.is_categorical)
        modeller = self._modellers.get(key) or Modeller(space)
        self._modellers = {key: modeller}
        radius, std_scale = _TURNS[number % len(_TURNS)]
        with blas_threads(1):
            return proposer.maximise(modeller.acquisition(proposer.history, std_scale), radius)

    def _can_model(self, history: History, width: int) -> bool:
        wanted = self._n_startup_trials
        if wanted is None:
            wanted = min(max(width + 2, 5), 10)
        return len(history.X) >= wanted and history.is_informative

    def _spread_point(self, space: Space, number: int) -> Array:
        sobol = qmc.Sobol(len(space), rng=self._rng())
        return space.from_uniform((sobol.fast_forward(number) if number else sobol).random(1))

    def _rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self._entropy, spawn_key=key))


def _settled(recent: dict[str, list[Distribution]]) -> dict[str, Distribution]:
    return {
        name: latest
        for name, (*earlier, latest) in recent.items()
        if not latest.single() and all(each == latest for each in earlier)
    }


def _enqueued(trial: Trial, space: Space) -> dict[str, Any]:
    """The values that the user fixed. One that the trial will never ask for may be anything."""
    given = trial.system_attrs.get(ENQUEUED, {})
    return {name: value for name, value in given.items() if space.can_encode(name, value)}


def _others(study: optuna.Study, trial: Trial) -> list[Trial]:
    return [other for other in study.get_trials(deepcopy=False) if other.number != trial.number]


def _was_taken(proposer: Proposer, x: Array, study: optuna.Study, trial: Trial) -> bool:
    """Whether another worker took this spot during the search. It may even have finished."""
    trials = _others(study, trial)
    if sum(t.state != State.WAITING for t in trials) == len(proposer.history.X):
        return False
    now = History.read(trials, proposer.space, study.directions)
    point = proposer.space.filled(x[None])
    return clashes(point, now)[0] > clashes(point, proposer.history)[0]
