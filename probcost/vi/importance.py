"""Importance sampling: it corrects the approximation, gives the evidence, and judges both.

The verdict rests on the Pareto k of the weights (Yao, Vehtari, Simpson and Gelman 2018), and on
the standard errors of the corrected means and standard deviations.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._util.chunks import row_chunks
from ..sampling.adaptive import LogDensity, WeightedSample, adaptive_samples
from ..sampling.estimate import Estimate
from ..sampling.mixture import Mixture
from ..sampling.pareto import k_limit

_SAFE_K = 0.5  # below this Pareto k, the weights have a variance
_FEWEST_USEFUL = 100  # effective draws; with fewer, q's own draws are the better answer
_HOPELESS = 10  # effective draws; with fewer, further rounds only waste evaluations
_NAN_SHARE = 1e-3  # of the draws; fewer NaNs are stray overflows far in the tails
_MOST_COMPONENTS = 12  # more cost time in every density, and gain little
_EM_STEPS = 6


def improve(
    sample: WeightedSample,
    logp: LogDensity,
    sizes: Sequence[int],
    wanted_error: float,
    adapt: bool,
    rng: np.random.Generator,
) -> WeightedSample:
    """Draw new samples, of the given sizes in turn, until one is clearly good or hope is gone.

    Draws from a Gaussian cannot show that the posterior has heavier tails, so they are trusted only
    if their weights are nearly equal.
    """
    trusted = len(sample.proposal.layers) > 1 or sample.ess > 0.95 * len(sample.points)
    sample = replace(sample, proposal=Mixture(sample.proposal.components, sample.proposal.shares))
    steps = _EM_STEPS if adapt else 0
    rounds = adaptive_samples(
        logp, sample, sizes, rng, em_steps=steps, most_components=_MOST_COMPONENTS
    )
    for turn, sample in enumerate(rounds):
        if (trusted or turn) and sample.pareto_k < _SAFE_K and moment_error(sample) <= wanted_error:
            break
        if sample.ess < _HOPELESS and (turn > 1 or not adapt):
            break
    return sample


def is_usable(sample: WeightedSample) -> bool:
    """Whether the weighted draws describe the posterior better than q's own."""
    return sample.ess >= _FEWEST_USEFUL


def moment_error(sample: WeightedSample) -> float:
    """The largest standard error of any mean or sd, in posterior sds."""
    if not is_usable(sample):
        return np.inf
    points, w, worst = sample.points, sample.weights, 0.0
    for columns in row_chunks(points.shape[1], len(w), 2**18):
        squares = np.square(points[:, columns] - w @ points[:, columns])
        squares /= w @ squares
        worst = np.max([worst, *(w**2 @ squares), *(w**2 @ np.square(squares - 1) / 4)])
    return float(np.sqrt(worst))


def problem(sample: WeightedSample, allowed_error: float) -> str:
    """Why the weighted draws cannot be trusted; empty if they can."""
    n, undefined = len(sample.points), np.count_nonzero(~(sample.log_weights < np.inf))
    if undefined > _NAN_SHARE * n:
        return f"The log density is NaN or +inf at {undefined} of {n} importance draws."
    facts = f"Pareto k = {sample.pareto_k:.2f}, and {n} draws are worth {sample.ess:.0f}"
    if sample.pareto_k >= k_limit(n) or not is_usable(sample):
        return (
            f"The approximation is a poor fit, and importance sampling cannot mend it "
            f"({facts}). Means and spreads may be wrong, and spreads are usually too small."
        )
    if not (error := moment_error(sample)) <= allowed_error:
        return (
            f"The approximation may be a poor fit: importance sampling leaves some mean or sd "
            f"with a standard error of {error:.3f} sd ({facts})."
        )
    return ""


def log_evidence(sample: WeightedSample, reason: str) -> Estimate:
    """The log of the mean weight. It is unreliable if there is a `reason`."""
    n, value = len(sample.points), sample.log_mass
    variance = np.square(sample.weights - 1 / n).sum() if sample.ess else np.inf
    stderr = np.hypot(np.sqrt(variance), 1e-14 * (1 + abs(value)))
    nonfinite = int(np.count_nonzero(~np.isfinite(sample.log_weights)))
    return Estimate(value, stderr, n, n_nonfinite=nonfinite, reliable=not reason, reason=reason)
