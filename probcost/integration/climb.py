"""Move a Gaussian up one hill of a log density, until it has that hill's place and shape.

A Newton step fits a quadratic to the log density at the Gaussian's own draws: it is bold, and exact
on a Gaussian hill. A moment step matches the moments under tempered weights, as the cross-entropy
method does (Rubinstein and Kroese 2004): it is slow, and safe at cliffs.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._data.checks import Array
from ..sampling.adaptive import LogDensity
from ..sampling.component import (
    Component,
    Ellipsoid,
    log_height,
    moved,
    squared_distance,
    whitened_moments,
)
from ..sampling.points import normal_points, power_of_two
from ..sampling.weights import effective_size, normalized

_ELITE = 0.25  # the effective share of points that tempered weights keep
_MISFIT = 3.0  # nats of scatter about the quadratic, beyond which a Newton step is shortened
_STRIDE = 4.0  # the longest step along any axis, in standard deviations
_MAX_FEATURES = 1000  # coefficients; a larger quadratic is slow to fit, so only its diagonal is
_PATIENCE = 4  # steps without a better fit, after which the climb ends


def batch_size(dim: int, budget: int) -> int:
    """Points for one step: enough to fit a full quadratic, if several such steps are affordable."""
    features = _features(dim)
    if features <= min(_MAX_FEATURES, budget / 12):
        return max(power_of_two(3 * features), 32)
    return max(power_of_two(min(12 * dim, budget / 12)), 32)


class _Batch(NamedTuple):
    """A Gaussian's own draws, as standard normal `z`, and the log target there."""

    gaussian: Ellipsoid
    z: Array
    heights: Array

    @property
    def hits(self) -> int:
        return int(np.isfinite(self.heights).sum())

    @property
    def log_weights(self) -> Array:
        return self.heights + (self.z * self.z).sum(axis=1) / 2 - log_height(self.gaussian)

    @property
    def fit(self) -> float:
        """The typical log weight: like an ELBO, it grows as the Gaussian comes to fit the hill."""
        log_weights = self.log_weights[np.isfinite(self.heights)]
        return np.median(log_weights) + np.log(self.hits / len(self.z))


def climb(
    log_target: LogDensity, gaussian: Ellipsoid, size: int, rng: np.random.Generator
) -> Iterator[Ellipsoid]:
    """Yield ever better Gaussians, for `size` evaluations each, and end once they have settled."""
    last: _Batch | None = None
    smooth, bold, record, stalls = True, False, -np.inf, 0
    while stalls < _PATIENCE:
        z = normal_points(size, len(gaussian.mean), rng)
        batch = _Batch(gaussian, z, log_target(gaussian.unwhiten(z)))
        if last and batch.hits < max(min(size / 6, last.hits / 2), 4):  # a step over a cliff
            gaussian = Ellipsoid((gaussian.mean + last.gaussian.mean) / 2, gaussian.factor)
            smooth = bold = False
            last = None if squared_distance(gaussian, last.gaussian.mean[None]) < 0.5 else last
        elif batch.hits < 4:  # the hill is much smaller than the Gaussian
            centre = gaussian.unwhiten(z)[batch.heights.argmax()] if batch.hits else gaussian.mean
            gaussian = Ellipsoid(centre, gaussian.factor / 3)
        elif last and bold and batch.fit < last.fit - 1:  # the quadratic misled
            gaussian, bold = _moment_step(last), False
        else:
            newton = _newton_step(batch) if smooth else None
            last, gaussian, bold = batch, newton or _moment_step(batch), bool(newton)
            record, stalls = (batch.fit, 0) if batch.fit > record + 0.3 else (record, stalls + 1)
            if effective_size(normalized(batch.log_weights)) > _ELITE * batch.hits:
                stalls = _PATIENCE if _is_near(batch.gaussian, gaussian) else stalls
            elif stalls == _PATIENCE:  # no Gaussian fits well, so do not end on an untried leap
                gaussian = _moment_step(batch)
        yield gaussian


def _is_near(old: Ellipsoid, new: Ellipsoid) -> bool:
    dim, distance = len(old.mean), squared_distance(old, new.mean[None])[0]
    return distance < 0.5 + dim / 8 and abs(new.log_det - old.log_det) < 0.8 + dim / 8


def _features(dim: int) -> int:
    return (dim + 1) * (dim + 2) // 2


def _newton_step(batch: _Batch) -> Ellipsoid | None:
    """Step to the Gaussian that a quadratic fit implies. None where no quadratic describes it."""
    gaussian, z, heights = batch
    finite, dim = np.isfinite(heights), z.shape[1]
    full = finite.sum() >= 1.4 * _features(dim)
    if not full and finite.sum() < 4 * dim + 2:
        return None
    i, j = np.triu_indices(dim) if full else np.diag_indices(dim)
    design = np.hstack([np.ones((len(z), 1)), z, z[:, i] * z[:, j]])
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
    return moved(gaussian, directions @ np.clip(steps, -_STRIDE, _STRIDE), variances, directions)


def _moment_step(batch: _Batch) -> Ellipsoid:
    """Match the moments under the highest power of the weights that leaves enough points."""
    gaussian, finite = batch.gaussian, np.isfinite(batch.heights)
    y, log_weights = gaussian.unwhiten(batch.z[finite]), batch.log_weights[finite]
    for power in 0.7 ** np.arange(200):
        weights = normalized(power * log_weights)
        if effective_size(weights) >= _ELITE * len(y):
            break
    new = denoised(gaussian, y, weights)
    if power == 1:
        return new
    # Widen along the step, or the Gaussian would shrink to nothing on its way up a long slope.
    step = new.whiten(gaussian.mean[None])[0]
    variances, directions = np.linalg.eigh(np.eye(len(step)) + np.outer(step, step) / 2)
    return moved(new, np.zeros_like(step), np.minimum(variances, _STRIDE), directions)


def denoised(old: Component, y: Array, counts: Array) -> Ellipsoid:
    """The Gaussian with the moments of weighted points, as far as they differ beyond chance.

    Chance is judged against the `old` shape, or against the unit Gaussian if that fits as well: in
    many dimensions, an integrand leaves most directions as the base has them.
    """
    dim, total = y.shape[1], counts.sum()
    if total < 1e-3:
        return Ellipsoid(old.mean, old.factor)
    mean, size = counts @ y / total, effective_size(counts)
    own, _, own_count = _pooled(Ellipsoid(mean, old.factor), y, counts * (size / total))
    if dim <= 2 or not 0.3 < own.std.mean() < 3:
        return own
    unit, typical, count = _pooled(Ellipsoid(mean, np.eye(dim)), y, counts * (size / total))
    return unit if abs(math.log(typical)) < 0.3 and count <= own_count + 1 else own


def _pooled(shape: Ellipsoid, y: Array, counts: Array) -> tuple[Ellipsoid, float, int]:
    """Match the moments, but pool the variances that lie in the Marchenko-Pastur band of chance.

    Also returns their median relative to `shape`, and how many lay outside the band.
    """
    step, variances, axes = whitened_moments(shape, y, counts, inertia=2)
    band = 1.2 * math.sqrt(len(variances) / counts.sum())
    chance = np.abs(np.sqrt(variances / variances.mean()) - 1) < band
    variances[chance] = variances[chance].mean() if chance.any() else 0
    return moved(shape, step, variances, axes), variances[len(step) // 2], int((~chance).sum())
