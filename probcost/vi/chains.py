"""Markov chains from q, for where importance sampling cannot correct it, and their verdict."""

from collections.abc import Sequence

import numpy as np

from .._data.checks import Array
from ..sampling.convergence import has_variance, moment_errors, split_r_hat
from ..sampling.hmc import Chains, run_chains
from .budget import budget_of
from .evaluator import Evaluator
from .families import Family
from .target import LogDensity, worst_names

_FEWEST_CHAINS = 16  # where points are dear, fewer chains spend less on warm-up
_MOST_DRAWS = 4000  # of each chain
_MOST_ELEMENTS = 2**26  # in the table of draws: half a gigabyte
_SD_SLACK = 1.5  # an sd may be off by 15%, where a mean may be off by 0.1 sd
_CHAIN_SLACK = 1.35  # the errors are noisy estimates, so their largest overstates the truth
_LARGEST_R_HAT = 1.05  # the usual 1.01 is for a few long chains; short ones exceed it by chance
_DIVERGENT_SHARE = 0.005  # of the paths; more mean that the chains are kept out of some region
_HOPELESS = 2  # budgets; chains that would need more than this to pass are stopped


def sample_chains(
    evaluator: Evaluator, modes: Sequence[Family], rng: np.random.Generator
) -> Chains:
    """Run HMC from draws of each mode's fit, until it is accurate or the budget ends."""
    target, q = evaluator.target, modes[0]
    budget = budget_of(target)
    count, calls = min(max(target.batch_size, _FEWEST_CHAINS), budget.chains), 0
    starts = np.vstack([mode.gaussian().sample(2 * count, rng) for mode in modes])
    starts = rng.permutation(starts)
    starts = starts[np.argsort(~np.isfinite(evaluator.logp(starts)), kind="stable")]

    def value_and_grad(x: Array) -> tuple[Array, Array]:
        nonlocal calls
        calls += 1
        return evaluator.value_and_grad(x, lambda: q.conditional_std)

    def is_enough(chains: Chains) -> bool:
        # R-hat's excess over 1 falls in inverse proportion to the chains' length.
        excess = (split_r_hat(chains.points).max() ** 2 - 1) / (_LARGEST_R_HAT**2 - 1)
        needed = excess * chains.steps[0].sum()
        if calls >= budget.most_steps or not needed < _HOPELESS * budget.most_steps:
            return True
        wanted = _CHAIN_SLACK * budget.wanted_error
        is_mixed = excess <= 1 and _errors(chains.points).max() <= wanted
        return bool(is_mixed and _tail_errors(chains, target)[1].max() <= wanted)

    return run_chains(
        value_and_grad,
        q.gaussian(),
        starts[:count],
        rng,
        draws=int(np.clip(_MOST_ELEMENTS // (count * target.dim), 32, _MOST_DRAWS)),
        is_enough=is_enough,
        warm_up=(12, 24, 12),
        acceptance=0.88,
        divergent_share=_DIVERGENT_SHARE,
    )


def diagnose(chains: Chains, r_hat: float, target: LogDensity) -> tuple[str, str]:
    """Why the draws cannot be trusted, and what to try. Both are empty if they can."""
    allowed, x = budget_of(target).allowed_error, chains.points
    facts = f"R-hat {r_hat:.2f}, {chains.ess.min():.0f} effective draws"
    if chains.diverged.mean() > _DIVERGENT_SHARE:
        shifts = np.abs(x[chains.diverged].mean(axis=0) - x.mean(axis=(0, 1)))
        return (
            f"q is a poor fit, and {chains.diverged.mean():.1%} of the chains' paths diverged "
            f"({facts}), mostly at extreme values of "
            f"{target.name_worst(shifts / x[:, -32:].std(axis=(0, 1)))}.",
            "The draws may miss a narrow part of the posterior. If a scale near 0 is the cause, "
            "write what it scales as scale * standard normal (non-centred), or give it a prior "
            "that avoids 0.",
        )
    if (errors := _errors(x)).max() > allowed or not r_hat <= _LARGEST_R_HAT:
        errors = errors if r_hat <= _LARGEST_R_HAT else split_r_hat(x) - 1
        return (
            f"q is a poor fit, and the chains disagree on {target.name_worst(errors)} ({facts}).",
            "If that is the scale of other variables, try their other form: centred where each has "
            "much data, non-centred where little. Otherwise give it a tighter prior.",
        )
    names, errors = _tail_errors(chains, target)
    if errors.max() > allowed:
        return (
            f"A long tail leaves the mean and sd of {worst_names(names, errors)} uncertain.",
            f"The chains agree ({facts}), so use quantiles, or a prior with lighter tails.",
        )
    return "", ""


def _tail_errors(chains: Chains, target: LogDensity) -> tuple[list[str], Array]:
    """Names, and the largest error of each, on the model's own scale: exp stretches a tail.

    An sd that does not exist cannot be estimated, and is not asked for.
    """
    count, length, dim = chains.points.shape
    worst, wanted = {"": 0.0}, budget_of(target).wanted_error
    for name, values in target.transformed(chains.points.swapaxes(0, 1).reshape(-1, dim)).items():
        if not values.size:
            continue
        draws = values.reshape(length, count, -1).swapaxes(0, 1)
        errors = _errors(draws)
        columns = (j for j in np.argsort(-errors) if errors[j] > wanted)
        worst[name] = next((errors[j] for j in columns if has_variance(draws[..., j])), 0.0)
    return list(worst), np.array([*worst.values()])


def _errors(draws: Array) -> Array:
    of_means, of_sds = moment_errors(draws)
    return np.nan_to_num(np.maximum(of_means, of_sds / _SD_SLACK))
