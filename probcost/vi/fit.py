"""Variational inference: optimise q, look for other modes, then correct q and judge the result."""

from typing import Any, Literal, get_args

import numpy as np

from .._data.checks import Array, Seed, as_count, as_rng
from .._util.progress import Progress, progress_bar
from .._util.warnings import warn_accuracy
from .budget import LARGEST_ARRAY, budget_of
from .correction import correct
from .dispatch import as_target
from .evaluator import Evaluator
from .families import Family, FullRank, LowRank
from .modes import find_modes, find_start, tiny_scale
from .optimize import Optimizer, Outcome
from .result import VIResult

FamilyName = Literal["auto", "fullrank", "meanfield", "lowrank"]

# Limits in the number of parameters. A full-rank step costs 2 dim gradients and dim^3 arithmetic.
_FULL_RANK_LIMIT = 500
_FULL_RANK_PILOT_LIMIT = 100
_DEFAULT_RANK = 10


def fit_vi(
    target: Any,
    family: FamilyName = "auto",
    rng: Seed = 0,
    *,
    dim: int | None = None,
    rank: int | None = None,
    refine: bool = True,
    progress: Progress = "auto",
) -> VIResult:
    """Fit the Gaussian q that maximises the ELBO, E_q[log p(x) - log q(x)], and judge it.

    There is no learning rate and no step count. After the fit, importance sampling corrects what
    a Gaussian cannot capture, and estimates the evidence. Where its weights are too uneven, Markov
    chains (HMC) start from q and do both. The result tells whether to trust its draws.

    Parameters
    ----------
    target : pymc.Model, bambi.Model, LogDensity or callable
        A model with continuous free variables, or an unnormalised log density. A callable maps
        (n, dim) to (n,), and is differentiated by finite differences.
    family : {"auto", "fullrank", "lowrank", "meanfield"}
        The covariance of q: any matrix, diagonal plus low rank, or diagonal. "auto" is full rank up
        to 500 parameters, and low rank beyond that or when `rank` is given.
    rng : int, Generator or None
        The seed.
    dim : int, optional
        The number of parameters of a plain callable.
    rank : int, optional
        The rank of the low-rank family; 10 by default.
    refine : bool
        False never runs chains: a fit that needs them is flagged instead.
    progress : bool or "auto"
        "auto" shows a bar in terminals and notebooks once the fit proves long.

    Returns
    -------
    VIResult

    Raises
    ------
    ValueError
        For discrete variables, a minibatch without ``total_size``, a wrong gradient, a wrongly
        shaped return, or if no start has a finite density.

    Warns
    -----
    AccuracyWarning
        Whenever the result's `reliable` is False.

    Examples
    --------
    >>> import numpy as np
    >>> import probcost as pc
    >>> y = np.array([248.0, 249.0, 250.0, 251.0, 252.0])
    >>> fit = pc.fit_vi(lambda mu: -0.5 * ((y - mu) ** 2).sum(axis=1), dim=1)
    >>> fit.q.mean.round(3), fit.q.std.round(3), fit.reliable
    (array([250.]), array([0.447]), True)
    >>> fit.sample(1000)["x"].shape
    (1000, 1)
    """
    _check_options(family, rank)
    density = as_target(target, dim)
    if family == "auto":
        family = "fullrank" if density.dim <= _FULL_RANK_LIMIT and rank is None else "lowrank"
    rank = min(int(rank or _DEFAULT_RANK), density.dim) if family == "lowrank" else 0
    generator = as_rng(rng)
    # Trial steps overflow as a matter of course; what is not finite is rejected or counted.
    with progress_bar(progress, "fit_vi", unit=" points") as bar, np.errstate(all="ignore"):
        evaluator = Evaluator(density, bar.update)
        modes = optimize(evaluator, family, rank, generator)
        if density.revise(modes[0].q.points(modes[0].z)):
            modes = optimize(evaluator, family, rank, generator)
        result = correct(modes, family, refine, generator)
    if not result.reliable:
        warn_accuracy(result.reason)
    return result


def _check_options(family: Any, rank: Any) -> None:
    if not isinstance(family, str) or family not in get_args(FamilyName):
        raise ValueError(f"family must be one of {get_args(FamilyName)}, not {family!r}.")
    if rank is not None and as_count(rank, "rank") and family not in ("auto", "lowrank"):
        raise ValueError(f"rank belongs to family='lowrank', not to {family!r}.")


def optimize(
    evaluator: Evaluator, family: str, rank: int, rng: np.random.Generator
) -> list[Optimizer]:
    """The optimum in the family, followed by rough fits to any other modes that matter."""
    dim, budget = evaluator.target.dim, budget_of(evaluator.target)
    start = find_start(evaluator, rng)
    pilot = _pilot(evaluator, start, family, rng)
    if pilot.outcome is Outcome.DIVERGED:
        return [pilot]
    evaluator.check_gradient(pilot.q.mean, pilot.q.conditional_std, rng)
    climbs = budget.climbs if dim <= _FULL_RANK_PILOT_LIMIT else 1
    best, *others = find_modes(pilot, start, budget.starts, climbs, rng)
    q = best.q
    if family != "fullrank" and best.outcome is not Outcome.DIVERGED:
        smaller = q.reduced(rank) if isinstance(q, FullRank) else q.with_rank(rank, rng)
        if _restart(best, smaller, rng):
            best.polish()
    most_draws = budget.most_draws << evaluator.target.patience
    best.refine(max(min(most_draws, LARGEST_ARRAY // 8 // dim), 8 * len(best.z)), rng)
    return [best, *others]


def _pilot(evaluator: Evaluator, start: Array, family: str, rng: np.random.Generator) -> Optimizer:
    """A first fit, on few draws: of full rank where that is cheap or asked for, else diagonal."""
    kind = FullRank if len(start) <= _FULL_RANK_PILOT_LIMIT else LowRank
    search = Optimizer(evaluator, kind.diagonal(start, tiny_scale(start)))
    if not _restart(search, search.q, rng):
        raise ValueError(
            "The log density or its gradient is not finite around the start. Give a start well "
            "inside the support (start= for a LogDensity, initval= in PyMC)."
        )
    evaluator.errors_are_nan = True
    evaluator.check_gradient(start, 100 * tiny_scale(start), rng)
    if family == "fullrank" and kind is LowRank:
        search.climb(stop=lambda q: len(search.history) > 20)  # cheap steps get near the mode
        if not _restart(search, FullRank.diagonal(search.q.mean, search.q.std), rng):
            return search
    search.climb()
    return search


def _restart(search: Optimizer, q: Family, rng: np.random.Generator) -> bool:
    """Go on from q with new draws. False if no shrinking of q gives them a finite density."""
    search.q, search.outcome = q, Outcome.UNFINISHED
    n = max(budget_of(search.evaluator.target).first_draws, q.fewest_draws)
    return search.use_noise(q.noise(n, rng))
