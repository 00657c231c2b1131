"""Move a Gaussian up one hill of a log density, until it has that hill's place and shape."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from .._data.checks import Array
from ..sampling.points import normal_points, power_of_two
from .logs import evenness
from .peak import Peak

_ELITE = 0.25  # the effective share of points that tempered weights keep
_MISFIT = 3.0  # nats of scatter about a quadratic that one step may ignore
_STRIDE = 4.0  # the longest step along any axis, in standard deviations
_MAX_FEATURES = 1000
_PATIENCE = 4


def batch_size(dim: int, budget: int) -> int:
    """Points for one step: enough to fit a full quadratic, if several such steps are affordable."""
    features = _features(dim)
    if features <= min(_MAX_FEATURES, budget / 12):
        return max(power_of_two(3 * features), 32)
    return max(power_of_two(min(12 * dim, budget / 12)), 32)


class _Look(NamedTuple):
    """What a peak's own points saw: standard normal `e`, and the log target there."""

    peak: Peak
    e: Array
    heights: Array

    @property
    def hits(self) -> int:
        return int(np.isfinite(self.heights).sum())

    @property
    def log_weights(self) -> Array:
        return self.heights + (self.e * self.e).sum(axis=1) / 2 - self.peak.log_height

    @property
    def level(self) -> float:
        """The typical log weight: like an ELBO, it grows as the peak comes to fit the hill."""
        log_weights = self.log_weights[np.isfinite(self.heights)]
        return np.median(log_weights) + np.log(self.hits / len(self.e))


def climb(
    log_target: Callable[[Array], Array], peak: Peak, size: int, rng: np.random.Generator
) -> Iterator[Peak]:
    """Yield ever better peaks, for `size` evaluations each, and end once they have settled.

    Newton steps are bold, and exact on a Gaussian hill. Moment steps are slow, and safe.
    """
    last: _Look | None = None
    smooth, bold, record, stalls = True, False, -np.inf, 0
    while stalls < _PATIENCE:
        e = normal_points(size, len(peak.mean), rng)
        look = _Look(peak, e, log_target(peak.place(e)))
        if last and look.hits < max(min(size / 6, last.hits / 2), 4):  # a step over a cliff
            peak, smooth, bold = Peak((peak.mean + last.peak.mean) / 2, peak.root), False, False
            last = None if peak.squared_distance(last.peak.mean[None]) < 0.5 else last
        elif look.hits < 4:  # the hill is much smaller than the peak
            centre = peak.place(e)[look.heights.argmax()] if look.hits else peak.mean
            peak = Peak(centre, peak.root / 3)
        elif last and bold and look.level < last.level - 1:  # the quadratic misled
            peak, bold = _moment_step(last), False
        else:
            newton = _newton_step(look) if smooth else None
            last, peak, bold = look, newton or _moment_step(look), bool(newton)
            record, stalls = (look.level, 0) if look.level > record + 0.3 else (record, stalls + 1)
            if size * evenness(look.log_weights[None]) > _ELITE * look.hits:
                stalls = _PATIENCE if _is_near(look.peak, peak) else stalls
            elif stalls == _PATIENCE:  # no Gaussian fits well, so do not end on an untried leap
                peak = _moment_step(look)
        yield peak


def _is_near(old: Peak, new: Peak) -> bool:
    dim = len(old.mean)
    moved = old.squared_distance(new.mean[None])[0]
    return moved < 0.5 + dim / 8 and abs(new.log_height - old.log_height) < 0.4 + dim / 16


def _features(dim: int) -> int:
    return (dim + 1) * (dim + 2) // 2


def _newton_step(look: _Look) -> Peak | None:
    """Step to the Gaussian that a quadratic fit implies. None where no quadratic describes it."""
    peak, e, heights = look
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


def _moment_step(look: _Look) -> Peak:
    """Match the moments under the highest power of the weights that leaves enough points."""
    peak, log_weights, finite = look.peak, look.log_weights, np.isfinite(look.heights)
    y, log_weights = peak.place(look.e[finite]), log_weights[finite] - log_weights.max()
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
