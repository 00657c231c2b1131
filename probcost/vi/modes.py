"""Where to start, and a multistart search for other modes, which importance weights cannot see.

The starts ascend together, with the step lengths of Barzilai and Borwein (1988).
"""

from functools import partial

import numpy as np

from .._data.checks import Array
from .evaluator import Evaluator
from .families import Family
from .optimize import Optimizer, Outcome
from .time_limit import unless_slow

_START_RADII = (0.1, 1, 2, 5, 10, 30, 100, 1e3, 1e4, 1e6)  # tried in turn, for a finite density
_ASCENT_STEPS = 40  # a start that is still far below the mode after these is dropped
_VALLEY = 1.0  # nats by which the density must dip between two modes, for them to be separate
_TINY = 1e-3  # q's first sd; a wider q would overflow a model whose predictors are large


def find_start(evaluator: Evaluator, rng: np.random.Generator) -> Array:
    """The target's own guess if the density is finite around it, else a good point nearby."""
    target = evaluator.target
    guess = target.guess
    # A batch that is not square exposes a function that confuses rows with columns.
    nudges = 1e-9 * tiny_scale(guess) * rng.standard_normal((1 + (target.dim == 3), target.dim))
    value, *around = evaluator.logp(np.vstack([guess, guess + nudges, guess - nudges]))
    if np.isfinite([value, *around]).all():
        return guess
    if target.start is not None and not np.isfinite(value):
        raise ValueError(f"The log density must be finite at start, but it is {value}.")
    for radius in _START_RADII:
        offsets = radius * rng.uniform(-1, 1, (32, target.dim))
        points = guess + np.vstack([offsets, np.abs(offsets), -np.abs(offsets)])
        values = evaluator.logp(points)
        if np.isfinite(values).any():
            return points[np.argmax(np.where(np.isfinite(values), values, -np.inf))]
    raise ValueError(
        f"Found no start with a finite log density: it is {value} at the initial point, and not "
        f"finite at any point tried around it.{target.describe_nonfinite(guess)} Check the data "
        "for NaN and for values outside the likelihood's support, or give a valid start "
        "(start= for a LogDensity, initval= in PyMC)."
    )


def tiny_scale(start: Array) -> Array:
    """The sds of the first q. They grow with a large start, so as not to be lost to rounding."""
    return _TINY * np.maximum(1, _TINY * np.abs(start))


def find_modes(
    first: Optimizer, start: Array, n_starts: int, most_climbs: int, rng: np.random.Generator
) -> list[Optimizer]:
    """The optima that hold a share of the posterior, best first.

    Dispersed starts ascend the density together. Most come back to the first optimum. From those
    that end high up elsewhere, at most `most_climbs` new approximations are fitted.
    """
    if not np.isfinite(first.value):
        return [first]
    modes, climbs = [first], 0

    def is_known(point: Array) -> bool:
        return any(mode.fits_closely and _is_near(point, mode.q) for mode in modes)

    for point in _ascend_in_time(first, _dispersed(first.q, start, n_starts, rng)):
        if climbs == most_climbs or is_known(point):
            continue
        climbs += 1
        search = Optimizer(first.evaluator, first.q.diagonal(point, first.q.conditional_std / 100))
        if search.use_noise(first.z):
            search.climb(stop=lambda q: is_known(q.mean))
            settled = search.outcome is Outcome.CONVERGED and not is_known(search.q.mean)
            if settled or search.value > max(mode.value for mode in modes) + 1:
                modes.append(search)
    best, *others = sorted(modes, key=lambda mode: -mode.value)
    return [best, *(other for other in others if _matters(other, best))]


def find_peaks(modes: list[Optimizer]) -> list[Array]:
    """The centres of those optima that valleys of the density part: the hill-valley test.

    The ELBO can have more optima than the density has modes, such as one that straddles two.
    """
    if len(modes) == 1:
        return [modes[0].q.mean]
    logp, centres = modes[0].evaluator.logp, np.array([mode.q.mean for mode in modes])
    peaks: list[Array] = []
    for centre in centres[np.argsort(-logp(centres))]:
        lines = (logp(np.linspace(centre, peak, 17)) for peak in peaks)
        if not any(line.min() > line[0] - _VALLEY for line in lines):
            peaks.append(centre)
    return peaks


def _dispersed(q: Family, start: Array, n: int, rng: np.random.Generator) -> Array:
    """Mirrored pairs: around the start, at the distance travelled from it, and at many widths."""
    noise = rng.standard_normal((3, n // 6, len(start)))
    reach = np.maximum(np.abs(q.mean - start), q.std)
    near_start = noise[0] * np.geomspace(1, 10, n // 6)[:, None]
    travelled = np.vstack([q.mean - start, noise[1, 1:] * reach])
    wide = noise[2] * q.std * np.geomspace(4, 100, n // 6)[:, None]
    around_start = np.vstack([near_start, -near_start, travelled, -travelled])
    return np.vstack([start + around_start, q.mean + wide, q.mean - wide])


def _ascend_in_time(first: Optimizer, x: Array) -> Array:
    """`_ascend`, begun again from nearer to q whenever it takes far longer than it should."""
    q, seconds = first.q, _ASCENT_STEPS * first.seconds * len(x) / len(first.z)
    for reach in (1, 1 / 4, 1 / 16):
        ends = unless_slow(partial(_ascend, first, q.mean + reach * (x - q.mean)), seconds)
        if ends is not None:
            return ends
    return x[:0]


def _ascend(first: Optimizer, x: Array) -> Array:
    """Gradient ascent in q's metric. Gives the end points that are far from q, highest first."""
    q, gaussian, scale = first.q, first.q.gaussian(), first.q.conditional_std
    values, gradients = first.evaluator.value_and_grad(x, lambda: scale)
    away = np.isfinite(values) & np.isfinite(gradients).all(axis=1)
    # A start that comes within q's radius is done, unless q may be straddling several modes.
    rates, home = np.ones(len(x)), _radius(q) if first.fits_closely else 0
    for _ in range(_ASCENT_STEPS):
        distances = np.linalg.norm(gaussian.whiten(x), axis=1)
        away &= distances > home
        directions = q.times_cov(gradients)
        slopes = (directions * gradients).sum(axis=1)
        (i,) = np.nonzero(away & (slopes > 1e-4) & (slopes < np.inf))
        if not len(i):
            break
        rates[i] = np.minimum(rates[i], (1 + distances[i]) / np.sqrt(slopes[i]))
        trial = x[i] + rates[i, None] * directions[i]
        new_values, new_gradients = first.evaluator.value_and_grad(trial, lambda: scale)
        better = (new_values > values[i]) & np.isfinite(new_values + new_gradients.sum(axis=1))
        fall = 1 - (directions[i] * new_gradients).sum(axis=1) / slopes[i]
        rates[i] /= np.where(better, np.maximum(fall, 0.1), 4)
        i = i[better]
        x[i], values[i], gradients[i] = trial[better], new_values[better], new_gradients[better]
    # In nats below q's centre. Lower ends hold no mass, and fitting from them doubles the cost.
    floor = first.evaluator.logp(q.mean[None])[0] - 30 - len(q.mean)
    (i,) = np.nonzero(away & ~(values < floor))
    return x[i[np.argsort(-values[i])]]


def _radius(q: Family) -> float:
    """In standard deviations, the distance within which q's own draws would notice a mode."""
    return 2 + np.sqrt(len(q.mean))


def _is_near(point: Array, q: Family) -> bool:
    return bool(np.linalg.norm(q.gaussian().whiten(point)) <= _radius(q))


def _matters(other: Optimizer, best: Optimizer) -> bool:
    """Whether it is a separate mode that would add a percent to the mass or to some variance."""
    if other.outcome is not Outcome.CONVERGED or best.outcome is Outcome.DIVERGED:
        return False
    gap = np.abs(other.q.mean - best.q.mean) / best.q.std
    share = np.exp(other.value - best.value)
    return share * (1 + gap.max() ** 2) > 0.01 and not _is_near(other.q.mean, best.q)
