"""Closed forms between Gaussians, each written as a sum of parts that cannot be negative."""

import math

import numpy as np
from scipy import linalg

from .._data.checks import Array
from ..gaussian import Gaussian
from ..gaussian.cholesky import triangularise
from . import formulas
from .formulas import Formula, exp_remainder

# Gaussians on different subspaces share no mass.
_DISJOINT = {formulas.L1: 2.0, formulas.HELLINGER: 2.0, formulas.JENSEN_SHANNON: math.log(2)}


@np.errstate(over="ignore", under="ignore")
def gaussian_divergence(formula: Formula, p: Gaussian, q: Gaussian) -> float | None:
    """The divergence, or None if it has no closed form."""
    if formula is formulas.ENTROPY:
        return p.entropy()
    if formula is formulas.CROSS_ENTROPY:
        return _cross_entropy(p, q) if _lies_within(p, q) else math.inf
    if p.rank != q.rank or not _lies_within(p, q):
        return _DISJOINT.get(formula, math.inf)
    if q.rank == 0:
        return 0.0
    if formula is formulas.KL:
        return _kl(p, q)
    if formula is formulas.JEFFREYS:
        return _kl(p, q) + _kl(q, p)
    if formula is formulas.HELLINGER:
        spread, distance = _bhattacharyya(p, q)
        return -2 * math.expm1(-spread - distance / 8)
    if formula is formulas.SQUARED_L2:
        return _squared_l2(p, q)
    if formula is formulas.L1 and _same_covariance(p, q):
        return 2 * math.erf(math.hypot(*_whitened(p, q)[0]) / math.sqrt(8))
    return None


def simplest_pair(p: Gaussian, q: Gaussian) -> tuple[Gaussian, Gaussian]:
    """Diagonal Gaussians, in as few dimensions as may be, with the same L1 and Jensen-Shannon."""
    if p.log_det < q.log_det:
        p, q = q, p  # floats are finest at 0, so the narrower one goes there
    shift, factor = _whitened(p, q)
    if _same_covariance(p, q):
        return Gaussian(math.hypot(*shift), 1), Gaussian(0, 1)
    if factor.ndim == 2:
        rotation, factor, _ = np.linalg.svd(factor)
        shift = shift @ rotation
    return Gaussian(shift, factor**2), Gaussian(np.zeros_like(shift), 1)


def _same_covariance(p: Gaussian, q: Gaussian) -> bool:
    same_variances = np.array_equal(p.variance, q.variance)
    return same_variances and ((p.is_diagonal and q.is_diagonal) or np.array_equal(p.cov, q.cov))


def _lies_within(p: Gaussian, q: Gaussian) -> bool:
    """Whether p's subspace is part of q's."""
    if q.rank == q.dim:
        return True
    return _mean_covariance(p, q).rank == q.rank and q.logpdf(p.mean) > -math.inf


def _mean_covariance(p: Gaussian, q: Gaussian) -> Gaussian:
    """The centred Gaussian whose covariance is the mean of p's and q's."""
    if p.is_diagonal and q.is_diagonal:
        return Gaussian(0, p.variance / 2 + q.variance / 2)
    return Gaussian.from_factor(0, np.hstack([p.factor, q.factor]) / math.sqrt(2))


def _whitened(p: Gaussian, q: Gaussian) -> tuple[Array, Array]:
    """p's mean and covariance factor (a vector, if diagonal) where q is standard normal."""
    if p.is_diagonal and q.is_diagonal:
        free = q.std > 0
        return (p.mean - q.mean)[free] / q.std[free], p.std[free] / q.std[free]
    whiten = q._covariance.whiten
    return whiten((p.mean - q.mean)[None])[0], whiten(p.factor.T).T


def _cross_entropy(p: Gaussian, q: Gaussian) -> float:
    shift, factor = _whitened(p, q)
    return q.entropy() + float(shift @ shift + np.square(factor).sum() - q.rank) / 2


def _scales(factor: Array) -> tuple[Array, float]:
    """The logs of a triangular factor's diagonal, and the sum of its other entries' squares."""
    if factor.ndim == 1:
        return np.log(factor), 0.0
    lower = np.array(triangularise(factor) if linalg.bandwidth(factor)[1] else factor)
    log_scales = np.log(np.abs(lower.diagonal()))
    np.fill_diagonal(lower, 0)
    return log_scales, float(np.einsum("ij,ij->", lower, lower))


def _spread(factor: Array) -> float:
    """KL from N(0, factor factor') to the standard normal."""
    log_scales, shear = _scales(factor)
    return (float(exp_remainder(-2 * log_scales).sum()) + shear) / 2


def _kl(p: Gaussian, q: Gaussian) -> float:
    shift, factor = _whitened(p, q)
    return _spread(factor) + float(shift @ shift) / 2


def _bhattacharyya(p: Gaussian, q: Gaussian) -> tuple[float, float]:
    """With S the mean covariance: log(|S| / sqrt(|Sp| |Sq|)) / 2, and the means' distance^2 in S.

    The first is also the mean KL of the centred p and q to N(0, S), which does not cancel.
    """
    middle = _mean_covariance(p, q)
    spread = (
        0.0 if _same_covariance(p, q) else sum(_spread(_whitened(g, middle)[1]) for g in (p, q))
    )
    shift = middle.whiten(p.mean - q.mean)
    return spread / 2, float(shift @ shift)


def _squared_l2(p: Gaussian, q: Gaussian) -> float:
    """(|p| - |q|)^2 + 2 |p| |q| (1 - cosine), in logs, as the norms can pass the float range."""
    spread, distance = _bhattacharyya(p, q)
    log_largest = -(q.rank * math.log(4 * math.pi) + min(p.log_det, q.log_det)) / 2
    log_ratio = -abs(_scales(_whitened(p, q)[1])[0].sum()) / 2
    share = math.expm1(log_ratio) ** 2
    share -= 2 * math.exp(log_ratio) * math.expm1(-spread - distance / 4)
    return float(np.exp(log_largest + math.log(share))) if share else 0.0
