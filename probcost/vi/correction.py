"""Correct q, by importance sampling or else by Markov chains, and judge the draws."""

from dataclasses import replace

import numpy as np

from ..sampling.bridge import bridge_log_mass
from ..sampling.convergence import split_r_hat
from . import importance
from .budget import budget_of
from .chains import diagnose, sample_chains
from .modes import find_peaks
from .optimize import Optimizer, Outcome
from .result import VIResult


def correct(
    modes: list[Optimizer], family: str, refine: bool, rng: np.random.Generator
) -> VIResult:
    """The result of a fit whose optima are `modes`, best first. Chains run only if `refine`."""
    best, evaluator = modes[0], modes[0].evaluator
    elbo, weighted = importance.weigh(modes, family, rng)
    poor_weights = importance.problem(weighted, evaluator.target, family)
    is_improper = best.outcome is Outcome.DIVERGED
    # What is wrong with the search or with the model itself, gravest first.
    edge, several = elbo.reason if elbo.n_nonfinite else "", _several_modes(modes)
    fault = best.outcome.value if is_improper else edge or best.outcome.value or several
    reason = fault or poor_weights or elbo.reason
    fit = VIResult(
        q=best.q.gaussian(),
        family=family,
        elbo=elbo,
        log_evidence=importance.log_evidence(weighted, reason),
        pareto_k=weighted.pareto_k,
        ess=weighted.ess,
        converged=best.outcome is Outcome.CONVERGED and bool(np.isfinite(elbo.value)),
        reason=reason,
        history=np.array(best.history),
        n_values=evaluator.n_values,
        n_gradients=evaluator.n_gradients,
        _target=evaluator.target,
        _weighted=weighted if importance.is_usable(weighted) else None,
    )
    # Chains cannot follow an edge of the support, nor weigh separate modes as good weights do.
    if refine and reason and not (is_improper or edge) and (poor_weights or not several):
        fit = _with_chains(fit, modes, fault, rng)
    return replace(fit, n_values=evaluator.n_values, n_gradients=evaluator.n_gradients)


def _with_chains(
    fit: VIResult, modes: list[Optimizer], fault: str, rng: np.random.Generator
) -> VIResult:
    """The fit with the draws of chains. If they pass, no doubt about q matters to the draws."""
    evaluator = modes[0].evaluator
    chains = sample_chains(evaluator, [mode.q for mode in modes], rng)
    r_hat = float(split_r_hat(chains.points).max())
    finding, advice = diagnose(chains, r_hat, evaluator.target)
    if finding and fault and fit._weighted:  # unlike chains, weights give each mode its share
        return fit
    reason = finding and f"{finding} {fault or advice}"
    n = budget_of(evaluator.target).sample_sizes[0]
    evidence = bridge_log_mass(evaluator.logp, chains, fit.q, n, rng)
    return replace(
        fit,
        log_evidence=replace(evidence, reliable=False, reason=reason) if reason else evidence,
        ess=float(chains.ess.min()),
        r_hat=r_hat,
        divergences=int(chains.diverged.sum()),
        reason=reason,
        _weighted=None,
        _chains=chains,
    )


def _several_modes(modes: list[Optimizer]) -> str:
    if len(peaks := find_peaks(modes)) == 1:
        return ""
    gaps = np.ptp(peaks, axis=0) / np.min([mode.q.std for mode in modes], axis=0)
    return (
        f"The posterior has at least {len(peaks)} separate modes, which differ most in "
        f"{modes[0].evaluator.target.name_worst(gaps)}. The draws cover those found, but there may "
        "be more. Break the symmetry (order the components, fix a sign), or use sequential Monte "
        "Carlo."
    )
