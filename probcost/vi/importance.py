"""Importance sampling: it corrects the approximation, gives the evidence, and judges both.

The verdict rests on the Pareto k of the weights (Yao, Vehtari, Simpson and Gelman 2018), on their
efficiency, and on the standard errors of the corrected means and standard deviations.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from .._data.checks import Array
from .._util.chunks import row_chunks
from ..integration.distributions import Distribution
from ..sampling.adaptive import WeightedSample, adaptive_samples
from ..sampling.estimate import Estimate
from ..sampling.mixture import Mixture, Normal
from ..sampling.pareto import k_limit
from .bound import average, replicates
from .budget import LARGEST_ARRAY, Budget, budget_of
from .optimize import Optimizer, Outcome
from .target import LogDensity

_SAFE_K = 0.5  # below this Pareto k, the weights have a variance
_FEWEST_USEFUL = 100  # effective draws; with fewer, q's own draws are the better answer
_EVEN = 0.75  # efficiency, above which the largest weights are too small for their k to matter
_GAIN = 3  # the most by which one refit can be hoped to multiply the efficiency
_REFITS = 2  # after which the efficiency has all but stopped rising
_ADAPTIVE_LIMIT = 100  # parameters; with more, the weights are too few to refit a proposal
_NAN_SHARE = 1e-3  # of the draws; fewer NaNs are stray overflows far in the tails
_MOST_COMPONENTS = 12  # more cost time in every density, and gain little
_EM_STEPS = 6


def weigh(
    modes: list[Optimizer], family: str, rng: np.random.Generator
) -> tuple[Estimate, WeightedSample]:
    """The ELBO of the best mode's q on fresh draws, and weighted draws that cover all the modes."""
    logp, target = modes[0].evaluator.logp, modes[0].evaluator.target
    components, budget = [mode.q.gaussian() for mode in modes] + target.guides, budget_of(target)
    q, (first, *later) = components[0], budget.sample_sizes
    most = max(2 * LARGEST_ARRAY // q.dim, 256)
    distribution = Distribution((q.dim,), q.logpdf, q.sample, q.unwhiten, q.dim)
    points, sets = zip(*replicates(logp, distribution, min(first, most), rng), strict=True)
    own = Mixture([q], np.ones(1), [Normal(1.0)])
    sample = WeightedSample(own, np.vstack(points), np.concatenate(sets))
    if (elbo := average(list(sets))).n_nonfinite:  # no chains will follow, so do not give up
        budget = replace(budget, least_efficiency=0.0)
    if len(components) > 1:
        masses = softmax(
            [mode.value for mode in modes] + [-np.inf] * (len(components) - len(modes))
        )
        mixture = Mixture(components, (masses + 1 / len(components)) / 2)
        sample = WeightedSample.draw(logp, mixture, len(sample.points), rng)
    if modes[0].outcome is not Outcome.DIVERGED:
        adapt = family == "fullrank" and q.dim <= _ADAPTIVE_LIMIT
        sample = _improve(sample, logp, [n for n in later if n <= most], budget, adapt, rng)
        for doublings in range(1, target.patience + 1):
            if is_usable(sample) and problem(sample, target, family):
                n, more = min(later[-1] << doublings, most), replace(budget, wanted_error=0.0)
                sample = _improve(sample, logp, [n], more, adapt, rng)
    return elbo, sample


def _improve(
    sample: WeightedSample,
    logp: Callable[[Array], Array],
    sizes: Sequence[int],
    budget: Budget,
    adapt: bool,
    rng: np.random.Generator,
) -> WeightedSample:
    """Draw new samples, of the given sizes in turn, until one is clearly good or none can be.

    Draws from a Gaussian cannot show that the posterior has heavier tails, so they are trusted only
    if their weights are nearly equal.
    """
    trusted = len(sample.proposal.layers) > 1 or _efficiency(sample) > 0.95
    sample = replace(sample, proposal=Mixture(sample.proposal.components, sample.proposal.shares))
    steps, refits = (_EM_STEPS, _REFITS) if adapt else (0, 0)
    rounds = adaptive_samples(
        logp, sample, sizes, rng, em_steps=steps, most_components=_MOST_COMPONENTS
    )
    for turn, sample in enumerate(rounds):
        if _efficiency(sample) * _GAIN ** max(refits - turn, 0) < budget.least_efficiency:
            break
        safe_k = k_limit(len(sample.points)) if _efficiency(sample) > _EVEN else _SAFE_K
        is_safe = (trusted or turn) and sample.pareto_k < safe_k
        if is_safe and _moment_errors(sample).max() <= budget.wanted_error:
            break
    return sample


def _efficiency(sample: WeightedSample) -> float:
    return sample.ess / len(sample.points)


def is_usable(sample: WeightedSample) -> bool:
    """Whether the weighted draws describe the posterior better than q's own."""
    return sample.ess >= _FEWEST_USEFUL


def _moment_errors(sample: WeightedSample) -> Array:
    """For each coordinate, the larger of the standard errors of its mean and its sd, in sds."""
    points, w, variances = sample.points, sample.weights, []
    for columns in row_chunks(points.shape[1], len(w), 2**18):
        squares = np.square(points[:, columns] - w @ points[:, columns])
        squares /= w @ squares
        variances.append(np.maximum(w**2 @ squares, w**2 @ np.square(squares - 1) / 4))
    return np.sqrt(np.concatenate(variances))


def problem(sample: WeightedSample, target: LogDensity, family: str) -> str:
    """Why the weighted draws cannot be trusted, and what to try; empty if they can."""
    n, undefined = len(sample.points), np.count_nonzero(~(sample.log_weights < np.inf))
    if undefined > _NAN_SHARE * n:
        return f"The log density is NaN or +inf at {undefined} of {n} importance draws."
    budget, errors = budget_of(target), _moment_errors(sample)
    is_even = sample.pareto_k < k_limit(n) and _efficiency(sample) >= budget.least_efficiency
    if is_even and is_usable(sample) and errors.max() <= budget.allowed_error:
        return ""
    richer = "" if family == "fullrank" else ", or try family='fullrank'"
    return (
        f"q is a poor fit, and importance sampling cannot mend it (Pareto k = {sample.pareto_k:.2f}"
        f", and {n} draws are worth {sample.ess:.0f}). Means and spreads may be wrong, above all "
        f"those of {target.name_worst(errors)}. Let chains correct it (refine=True){richer}."
    )


def log_evidence(sample: WeightedSample, reason: str) -> Estimate:
    """The log of the mean weight. It is unreliable if there is a `reason`."""
    n, value = len(sample.points), sample.log_mass
    variance = np.square(sample.weights - 1 / n).sum() if sample.ess else np.inf
    stderr = np.hypot(np.sqrt(variance), 1e-14 * (1 + abs(value)))
    nonfinite = int(np.count_nonzero(~np.isfinite(sample.log_weights)))
    return Estimate(value, stderr, n, n_nonfinite=nonfinite, reliable=not reason, reason=reason)
