"""Move a Gaussian up one hill of a log density, until it has that hill's place and shape."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import ndtri

from .._checks import Array
from .mixture import Peak
from .pareto import effective_sample_size
from .points import power_of_two, sobol_points

_ELITE = 0.25  # the effective share of points that tempered weights keep
_MISFIT = 3.0  # nats of scatter about a quadratic that one step may ignore
_STRIDE = 4.0  # the longest step along any axis, in standard deviations
_MAX_FEATURES = 1000


def batch_size(dim: int, budget: int) -> int:
    """Points for one step: enough to fit a full quadratic, if several such steps are affordable."""
    features = _features(dim)
    if features <= min(_MAX_FEATURES, budget / 12):
        return max(power_of_two(3 * features), 32)
    return max(power_of_two(min(12 * dim, budget / 12)), 32)


def climb(
    log_target: Callable[[Array], Array], peak: Peak, size: int, rng: np.random.Generator
) -> Iterator[Peak]:
    """Yield ever better peaks, for `size` evaluations each, and end once they have settled."""
    previous = -np.inf
    while True:
        e = ndtri(sobol_points(size, len(peak.mean), rng))
        y = peak.place(e)
        heights = log_target(y)
        log_weights = heights + (e * e).sum(axis=1) / 2
        if np.isfinite(heights).sum() < 4:  # the hill is much smaller than the peak
            centre = y[heights.argmax()] if np.isfinite(heights).any() else peak.mean
            yield (peak := Peak(centre, peak.root / 3))
            continue
        # The weights' mean estimates the mass under the peak, which grows until it has arrived.
        level = np.quantile(log_weights[np.isfinite(heights)], 0.75) - peak.log_height
        new = _newton_step(peak, e, heights) or _moment_step(peak, y, log_weights)
        yield new
        even = effective_sample_size(log_weights) > _ELITE * np.isfinite(heights).sum()
        if (even or abs(level - previous) < 0.5) and _is_near(peak, new):
            return
        peak, previous = new, level


def _is_near(old: Peak, new: Peak) -> bool:
    dim = len(old.mean)
    moved = old.squared_distance(new.mean[None])[0]
    return moved < 0.5 + dim / 8 and abs(new.log_height - old.log_height) < 0.4 + dim / 16


def _features(dim: int) -> int:
    return (dim + 1) * (dim + 2) // 2


def _newton_step(peak: Peak, e: Array, heights: Array) -> Peak | None:
    """Step to the Gaussian that a quadratic fit implies. None where no quadratic describes it."""
    finite, dim = np.isfinite(heights), e.shape[1]
    full = finite.sum() >= 1.4 * _features(dim)
    if not full and finite.sum() < 4 * dim + 2:
        return None
    i, j = np.triu_indices(dim) if full else np.diag_indices(dim)
    design = np.hstack([np.ones((len(e), 1)), e, e[:, i] * e[:, j]])
    known, values = design[finite], heights[finite] - heights.max()
    gram = known.T @ known + 1e-12 * np.eye(known.shape[1])
    coefficients = np.linalg.solve(gram, known.T @ values)
    fitted = design @ coefficients
    misfit = np.linalg.norm(fitted[finite] - values) / np.sqrt(len(known) - known.shape[1])
    # Zeros where the fit is high are a cliff, such as the border of an event, and not underflow.
    if (fitted[~finite] > np.median(values)).any() or not misfit < 0.7 * values.std():
        return None
    trust = min(1.0, _MISFIT / misfit)
    curvature = np.zeros((dim, dim))
    curvature[i, j] = -coefficients[dim + 1 :]
    precisions, directions = np.linalg.eigh(curvature + curvature.T)
    slopes = trust * coefficients[1 : dim + 1] @ directions
    precisions = np.maximum(1 - trust + trust * precisions, 1 / _STRIDE)
    steps = slopes / precisions
    # Where the top is out of reach, widen instead, so that the next stride is longer.
    variances = np.where(np.abs(steps) > _STRIDE, _STRIDE**2, 1 / precisions)
    return peak.moved(directions @ np.clip(steps, -_STRIDE, _STRIDE), variances, directions)


def _moment_step(peak: Peak, y: Array, log_weights: Array) -> Peak:
    """Match the moments under the highest power of the weights that leaves enough points."""
    finite = np.isfinite(log_weights)
    y, log_weights = y[finite], log_weights[finite] - log_weights.max()
    for power in 0.7 ** np.arange(200):
        weights = np.exp(power * log_weights)
        if weights.sum() ** 2 >= _ELITE * len(y) * (weights @ weights):
            break
    new = peak.matched(y, weights)
    if power == 1:
        return new
    # Widen along the step, or the peak would shrink to nothing on its way up a long slope.
    step = new.whiten(peak.mean[None])[0]
    variances, directions = np.linalg.eigh(np.eye(len(step)) + np.outer(step, step) / 2)
    return new.moved(np.zeros_like(step), np.minimum(variances, _STRIDE), directions)
