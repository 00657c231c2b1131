"""Find an integrand's peaks by incremental mixture importance sampling (Raftery and Bao 2010).

One loop does it: take the points of largest weight, move them uphill, and add a component to the
mixture wherever a weight is then too large. What is climbed is the part of the integrand that the
mixture leaves *uncovered*. So a second peak, a spike, a penalty in the tail and the far end of a
curved ridge are all found alike.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import islice, repeat

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit

from .._data.checks import Array
from ..sampling.adaptive import WeightedSample, adaptive_samples, refitted
from ..sampling.component import Component, Ellipsoid, log_height, squared_distance
from ..sampling.mixture import Mixture, Normal
from ..sampling.points import power_of_two
from ..sampling.weights import effective_size
from .ascent import ENCLOSING_COST, ascend, ascent_cost, enclosed
from .climb import batch_size, climb, denoised
from .integrand import EVEN, Integrand
from .proposal import empty_mixture
from .spaces import Space
from .survey import Survey

# Weights are the normalised integrand over the mixture's density, so they average 1.
_UNCOVERED = math.log(5)  # the log weight above which the mixture fits badly
_COSTLY = math.log(10)  # the log weight at which much mass adds much variance
_MUCH = 0.05  # of the mass; less is not worth a refit, or a component at merely costly weights
_FEW = 200  # a weight towers if this many of its like would outweigh the whole run
_LEAST_MASS = 5  # in points of the run; a hill with less only widens the error
_NEGLIGIBLE = 0.01  # in points of the run; a hill with less is not even measured
_MOST_COMPONENTS = 32  # each costs time at every point of the run
_MOST_SPLIT = 9  # components; splitting into more costs more time than it saves
_SPLIT_BELOW = 0.2  # evenness; above it, Sobol points lose more from further parts than they gain
_SHELLS = 32  # starts in each round; fewer would more often miss a peak with a small basin
_MOST_FAILURES = 2  # climbs in a round that find no mass, after which lower starts will not either
_MOST_STEPS = 40  # of one climb
_MOST_REFITS = 6  # rounds of draws in one refit
_ENOUGH_HITS = 24  # points where an output is not 0; with fewer, whole regions may be missing
_MOST_SCOUTINGS = 64  # batches of ever bolder points, in search of those


class PeakSearch:
    """Grows a `mixture` that covers the integrand, for a run of about `run_size` points.

    It stops before the integrand has been evaluated `limit` times in all.
    """

    def __init__(
        self,
        integrand: Integrand,
        space: Space,
        survey: Survey,
        run_size: int,
        rng: np.random.Generator,
    ) -> None:
        self._integrand, self._space, self.survey, self._rng = integrand, space, survey, rng
        self.mixture, self.limit, self._run_size = empty_mixture(space, space), 0, run_size
        self._towering = math.log(np.clip(run_size / 2 / _FEW, 20, 1000))
        self._origin = Ellipsoid(np.zeros(space.dim), np.eye(space.dim))
        self._fitted = 0  # the components that were there before this round
        self._tried: list[int] = []  # the survey's points that have been starts
        self._rescued: list[float] = []  # on each new hill: the mass that a run would have lost

    @property
    def left(self) -> int:
        return self.limit - self._integrand.n

    def explore(self) -> None:
        """Survey the tails of the base. While an output is 0 nearly everywhere, look further."""
        self._survey_around(self._origin, self._run_size / 32)
        size, boldness, reserve = min(power_of_two(self._run_size / 32), 2048), 0, self.left // 2
        for _ in range(_MOST_SCOUTINGS):
            hits = np.isfinite(self.survey.log_sizes).sum(axis=1)
            if hits.min() >= _ENOUGH_HITS or self.left - size < reserve / (1 if hits.all() else 2):
                break
            y = self._space.from_score(scout_scores(boldness, size, self._space.dim, self._rng))
            log_sizes = self._log_sizes(y)
            new = np.isfinite(log_sizes[hits < _ENOUGH_HITS]).any(axis=0)
            self.survey.add(y[new], log_sizes[:, new], None)
            boldness += not new.any() and not hits.all()

    def add_highest(self) -> None:
        """Add a component on the hill of the highest point, however well that is covered."""
        heights = self.survey.heights(self.survey.log_sizes)
        if np.isfinite(heights).any():
            top = self._ascend(self.survey.y[[heights.argmax()]], -np.inf)[0]
            self.add(self._enclosed(top, -np.inf)[0], -np.inf)

    def grow(self) -> float:
        """Add components until no start leads to a new hill, or the budget ends.

        Returns 0, or in the latter case a guess at the share of the mass that is still missing:
        three more hills like the least of the last three.
        """
        while self._can_add:
            starts, level = self._starts()
            unsettled = self._add_above(self._ascend(starts, level), level)
            if self.mixture.shares[self._fitted : -1].sum() > _MUCH:
                unsettled |= self._refit()
            self._fitted = len(self.mixture.components)
            if not unsettled:
                return 0.0
        return 3 * min(self._rescued[-3:]) if len(self._rescued) > 3 else 0.0

    def follow(self, y: Array, least_mass: float) -> Ellipsoid | None:
        """A Gaussian on the hill above one point, if that towers and holds this share of mass."""
        top = self._ascend(y[None], self._towering)
        if self.left <= ENCLOSING_COST or self._uncovered_heights(top, self._towering) == -np.inf:
            return None
        start, log_mass = self._enclosed(top[0], self._towering)
        return start if log_mass > math.log(least_mass) else None

    def add(self, start: Ellipsoid, level: float = _UNCOVERED) -> bool:
        """Fit a component to the uncovered hill under `start`. False if that has no mass."""
        size = batch_size(self._space.dim, self.left)
        steps = climb(partial(self._log_uncovered, level=level), start, size, self._rng)
        *_, component = start, *islice(steps, min(3 * self.left // (4 * size), _MOST_STEPS))
        count = self._run_size / (32 * (1 + len(self.mixture.components)))
        y, heights, masses = self._survey_around(component, count)
        log_weights = heights - self.mixture.logpdf(y)
        masses *= _is_near(component, y)
        uncovered = masses * np.exp(_log_step(log_weights, level))
        if not (share := uncovered.sum()) > _LEAST_MASS / self._run_size:
            return False
        if effective_size(uncovered) > 2 * self._space.dim:  # more points than the climb had
            component = denoised(component, y, uncovered / share)
        if not any(_is_near(known, component.mean[None]) for known in self.mixture.components):
            lost = masses * np.exp(_log_step(log_weights, self._towering))
            self._rescued.append(float(lost.sum()))
        self.mixture = self.mixture.with_component(component, np.clip(share, 0.02, 0.9))
        return True

    def _refit(self) -> bool:
        """Refit the mixture to rounds of its own draws, while that helps. True if it did."""
        size = power_of_two(min(max(self._run_size / 64, 64 * self._space.dim), self.left / 4))
        best = first = WeightedSample.draw(self._heights, self.mixture, size, self._rng)
        sizes, stalls = repeat(size, min(self.left // size, _MOST_REFITS)), 0
        most = _MOST_SPLIT if first.ess < _SPLIT_BELOW * size else 0
        rounds = partial(adaptive_samples, em_steps=3, most_components=most, match=_matched_nearby)
        for sample in rounds(self._heights, first, sizes, self._rng):
            if sample.ess > 1.1 * best.ess:  # a smaller gain may be luck, and costs components
                best, stalls = sample, 0
            elif sample is not first:
                stalls += 1
            if best.ess >= EVEN * size or stalls == 2:
                break
        if best.ess:
            self.mixture = refitted(best, 1, 0, _unchanged, self._rng)
        return best is not first

    @property
    def _components(self) -> Sequence[Component]:
        """What distances are measured from: the base's centre, until there is a component."""
        return self.mixture.components or [self._origin]

    @property
    def _can_add(self) -> bool:
        cost = 2 * ENCLOSING_COST + 4 * batch_size(self._space.dim, self.left)
        return self.left >= cost and len(self.mixture.components) < _MOST_COMPONENTS

    def _starts(self) -> tuple[Array, float]:
        """Points to move uphill, and the log weight that they must reach to gain a component.

        Each has the largest weight in its shell of distance from the components. The largest of all
        would not do: on the far flank of an unknown peak, weights are tiny.
        """
        y, masses = self.survey.y, self.survey.masses()
        log_weights = self.survey.heights(self.survey.log_sizes) - self.mixture.logpdf(y)
        badly_fitted = masses[log_weights > _COSTLY].sum() > _MUCH
        log_weights[self._tried] = -np.inf
        rows = np.flatnonzero(np.isfinite(log_weights))
        straight = partial(self._space.straighten, y[rows])  # bumps are round in x, not in y
        distances = [squared_distance(c, straight(c.mean)) for c in self._components]
        rows = rows[np.argsort(np.min(distances, axis=0))]
        count = np.clip(self.left // (16 * ascent_cost(self._space.dim)), 1, _SHELLS)
        shells = [shell for shell in np.array_split(rows, count) if len(shell)]
        chosen = [shell[log_weights[shell].argmax()] for shell in shells]
        self._tried += chosen
        return y[chosen], _COSTLY + 1 if badly_fitted else self._towering

    def _add_above(self, tops: Array, level: float) -> bool:
        """Add components at the highest tops that stay uncovered. False if none is left to do.

        A top near a new component waits for the next round, since the refit may well cover it.
        """
        unsettled, failures = False, 0
        while len(tops) and failures < _MOST_FAILURES:
            heights = self._uncovered_heights(tops, level)
            for component in self.mixture.components[self._fitted :]:
                waiting = _is_near(component, tops) & (heights > -np.inf)
                heights[waiting], unsettled = -np.inf, unsettled or bool(waiting.any())
            order = np.argsort(-heights)[: np.count_nonzero(heights > -np.inf)]
            if not len(order):
                break
            if not self._can_add:
                return True
            start, log_mass = self._enclosed(tops[order[0]], _UNCOVERED)
            added = log_mass > self._log_least_guess and self.add(start)
            tops, unsettled, failures = tops[order[1:]], unsettled or added, failures + (not added)
        return unsettled

    def _uncovered_heights(self, tops: Array, level: float) -> Array:
        """The height of each top, or -inf if it is covered or far too low to hold any mass."""
        heights = self._heights(tops)
        uncovered = heights - self.mixture.logpdf(tops) > level - 1
        widest = min(map(log_height, self._components))
        return np.where(uncovered & (heights - widest > self._log_least_guess), heights, -np.inf)

    @property
    def _log_least_guess(self) -> float:
        """The negligible mass, less two nats an axis by which a guess before the climb may err."""
        return math.log(_NEGLIGIBLE / self._run_size) - 2 * self._space.dim

    def _ascend(self, y: Array, level: float) -> Array:
        target = partial(self._log_uncovered, level=level)
        return ascend(target, y, self._frames(y), self.left // 2) if len(y) else y

    def _enclosed(self, y: Array, level: float) -> tuple[Ellipsoid, float]:
        target = partial(self._log_uncovered, level=level)
        return enclosed(target, Ellipsoid(y, self._frames(y[None])[0]), self._rng)

    def _frames(self, y: Array) -> Array:
        """Local units, (n, dim, dim): the nearest component's factor, scaled to reach the point."""
        distances = np.array([squared_distance(c, y) for c in self._components])
        factors = np.array([c.factor for c in self._components])
        scales = np.sqrt(np.maximum(distances.min(axis=0), 1))
        return factors[distances.argmin(axis=0)] * scales[:, None, None]

    def _survey_around(self, centre: Ellipsoid, count: float) -> tuple[Array, Array, Array]:
        """Add points near and far to the survey. Returns them, their heights and their masses."""
        near = Normal(3 / 8, 1 + 1 / math.sqrt(self._space.dim))
        layers = [near, *(Normal(1 / 8, width) for width in (2, 3, 5, 10, 25))]
        wide = Mixture([centre], np.ones(1), layers)
        y = wide.sample(power_of_two(min(max(count, 64), 2048, self.left / 2)), self._rng)
        log_sizes = self._log_sizes(y)
        self.survey.add(y, log_sizes, wide.logpdf)
        heights = self.survey.heights(log_sizes)
        return y, heights, np.exp(heights - wide.logpdf(y)) / len(y)

    def _log_uncovered(self, y: Array, level: float) -> Array:
        """The log of the target, faded out wherever the log weight is below `level`."""
        heights = self._heights(y)
        return heights + _log_step(heights - self.mixture.logpdf(y), level)

    def _heights(self, y: Array) -> Array:
        return self.survey.heights(self._log_sizes(y))

    def _log_sizes(self, y: Array) -> Array:
        return self._integrand(self._space.weigh(y, 0.0), self._space.is_remote(y)).log_size


def _matched_nearby(component: Component, y: Array, counts: Array) -> Ellipsoid:
    """The M step, without the far points that only the wide layers reach: they are other hills."""
    return denoised(component, y, counts * _is_near(component, y))


def _is_near(component: Component, y: Array) -> NDArray[np.bool_]:
    """Which points lie less than 3 sds beyond the component's typical radius."""
    return squared_distance(component, y) < (math.sqrt(y.shape[1]) + 3) ** 2


def _unchanged(component: Component, y: Array, counts: Array) -> Ellipsoid:
    """An M step that leaves EM to fit the shares alone."""
    return Ellipsoid(component.mean, component.factor)


def _log_step(log_weights: Array, level: float) -> Array:
    """The log of a smooth step from 0 to 1, as the log weights pass a level."""
    return log_expit(3 * (log_weights - level)) if level > -np.inf else np.zeros_like(log_weights)


def scout_scores(boldness: int, n: int, dim: int, rng: np.random.Generator) -> Array:
    """Normal scores of a widened base; when bold, also near the diagonals and near the centre."""
    e = rng.standard_normal((n, dim))
    z = e * np.exp(rng.uniform(0.4, min(1.3 + 0.6 * boldness, 3.0), (n, 1)))
    if boldness > 1:  # for mass at a corner, or at a like distance along every axis
        m = n // 2
        signs = np.sign(e[:m] + rng.choice([-9, 0, 9], (m, 1)))
        jitter = rng.standard_normal((m, dim)) * 10 ** rng.uniform(-3, -0.5, (m, 1))
        z[:m] = signs * (rng.gamma(3, 1.2, (m, 1)) + jitter)
        z[-n // 16 :] = e[-n // 16 :] * 10 ** rng.uniform(-15, 0, (math.ceil(n / 16), 1))
    return z
