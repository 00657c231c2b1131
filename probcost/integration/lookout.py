"""Notice a peak that adaptation missed, from one point of the run that fell on its flank.

The run has many more points than the pilot, and a peak's flank is far larger than the part that
holds its mass. So a term that stands out from the others is followed uphill, for a few evaluations.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from .._data.checks import Array
from .integrand import Terms
from .peak import Peak
from .search import Search
from .spaces import Proposal
from .tally import Tally

_FEW = 200  # a term towers if this many of its like would outweigh the whole run
_CENTRE = 0.5  # of a peak, as a squared distance in its standard deviations
_ROUNDS = 3
_SUSPECTS = 2  # the known peaks, densest at a point, to which it might belong
_STEP_RATIO = 1.6  # along a ray; some step then lands well inside any peak that it crosses
_LONGEST_STEP = 3.0
_FARTHEST = 4.0  # in normal scores, since f may overflow further out than the run goes
_FALL = math.log(10)  # beyond the top, which tells a peak from a rise towards a bound


class Lead(NamedTuple):
    """A small Gaussian near the top of a peak of one output."""

    start: Peak
    output: int


class Lookout:
    """Watches a run of about `budget` points, and spends at most `allowance` evaluations more.

    It moves in the normal scores of the uniform points, so it serves every proposal alike.
    """

    def __init__(self, search: Search, known: Sequence[Peak], budget: int, allowance: int) -> None:
        self._search, self._known, self._allowance = search, known, allowance
        self._dim = search.space.dim
        self._log_tower = math.log(max(budget / _FEW, 100))
        shortest = 0.03 * budget ** (-1 / self._dim)  # a small part of the gap between points
        self._steps = np.exp(np.arange(*np.log([shortest, _LONGEST_STEP, _STEP_RATIO])))

    def inspect(self, proposal: Proposal, u: Array, terms: Terms, tally: Tally) -> Lead | None:
        """The peak, if any, that a batch has touched. The tally has counted the batch."""
        if not self._can_afford_round or (output := tally.standout(terms)) is None:
            return None
        top = terms.log_size[output].argmax()
        point, height = u[top], terms.log_size[output, top]
        tower = tally.log_mean_size[output] + self._log_tower
        for _ in range(_ROUNDS):
            ray, heights = self._uphill(proposal, point, height, output)
            best = int(heights.argmax())
            if heights[best] > max(tower, heights[-1] + _FALL):
                centre, beyond = proposal.sample(ray[best : best + 2])
                width = np.linalg.norm(beyond - centre) / 4
                start = Peak(centre, width * np.eye(self._dim))
                return None if self._is_known(centre) else Lead(start, output)
            if heights[best] < height + math.log(2) or not self._can_afford_round:
                break
            point, height = ray[best], heights[best]
        return None

    @property
    def _can_afford_round(self) -> bool:
        return self._dim + len(self._steps) + 1 + 4 * _SUSPECTS <= self._allowance

    def _is_known(self, point: Array) -> bool:
        """Whether it is part of a hill that was mapped, which a new run would fit no better.

        A spike on the side of a hill is new. One at its very centre is a singularity.
        """
        if not self._known:
            return False
        distances = np.array([peak.squared_distance(point[None])[0] for peak in self._known])
        densest = np.argsort(distances / 2 - [peak.log_height for peak in self._known])[:_SUSPECTS]
        rises = np.where(distances[densest] < _CENTRE, np.inf, _FALL)
        self._allowance -= 1 + 4 * len(densest)
        return self._search.on_known_hill(point, [self._known[i] for i in densest], rises)

    def _uphill(
        self, proposal: Proposal, point: Array, height: float, output: int
    ) -> tuple[Array, Array]:
        """Points ever further along the steepest way up, and their log terms."""

        def visit(moves: Array) -> tuple[Array, Array]:
            u = np.tile(point, (len(moves), 1))
            scores = ndtri(point[-self._dim :])  # a mixture's first coordinate only picks a part
            reach = np.hypot(scores, _FARTHEST)  # unequal, as f may be singular on a diagonal
            u[:, -self._dim :] = ndtr(np.clip(scores + moves, -reach, reach))
            self._allowance -= len(u)
            return u, self._search.integrand(proposal.draw(u)).log_size[output]

        slopes = np.maximum(visit(self._steps[0] / 8 * np.eye(self._dim))[1] - height, -1)
        return visit(np.outer(self._steps, slopes / (np.linalg.norm(slopes) or 1)))
