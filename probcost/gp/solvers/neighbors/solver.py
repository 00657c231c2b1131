"""The likelihood of Vecchia (1988): a product of each row's density given a few earlier ones.

Its gradient and information come from one pass over the rows, as in Guinness (2021).
"""

from collections.abc import Iterator
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...._data.checks import Array, as_count
from ...._util.memory import refuse_if_too_large
from ....kernels import Kernel
from ..base import Choices, Evidence, Noise, Plan, Posterior, Solver, residual_weights
from ..workers import Shared, added
from .blocks import Blocks, batches, tasks
from .kriging import Kriging
from .nearness import ABSENT, Embedding, Indices, earlier_neighbours
from .posterior import NeighborsPosterior
from .predictor import Predictor

_MAX_REFRESHES = 2  # times that neighbours are chosen again, as the length scales change
_GROWING_ROWS = 50_000  # up to here the default number of neighbours may double
_LARGE_GAIN = 0.15  # nats for each left-out row, above which it does


class Neighbors(Solver):
    r"""The Vecchia approximation: O(n m^3) time and O(n m) memory, for any kernel.

    The evidence is :math:`\sum_i \log p(y_i \mid y_{N(i)})`, where N(i) are the m nearest of
    the rows before i in a random order, and distance is measured in length scales. It is exact
    when m is n - 1. Predictions use at least m neighbours, and more while held-out rows gain.

    Parameters
    ----------
    neighbors : int, optional
        By default 30, or 60 where left-out rows gain much from that and the cost is moderate.

    Examples
    --------
    >>> import numpy as np
    >>> import probcost as pc
    >>> X = np.random.default_rng(0).random((300, 2))
    >>> gp = pc.GPRegressor(solver=pc.solvers.Neighbors(20)).fit(X, np.sin(6 * X[:, 0]) * X[:, 1])
    >>> gp.predict([[0.26, 0.5]]).round(2)
    array([0.5])
    """

    name = "neighbors"
    evidence_is = "an approximation"
    serves_sites = keeps_effects = False

    def __init__(self, neighbors: int | None = None) -> None:
        self.neighbors = neighbors

    def check(self, rows: int, kernel: Kernel) -> None:
        count = min(self._least(), rows)
        what = f"A fit to {rows:,} rows with {count:,} neighbours"
        refuse_if_too_large(rows * (count + 30) + 400 * count**2, what, "Use fewer neighbours.")

    def prepare(self, X: Array, targets: Array, kernel: Kernel, noise: Array) -> Plan:
        count = self._least()
        if self.neighbors is None and 2 * count < len(X) <= _GROWING_ROWS:
            predictor = Predictor(Kriging(kernel, X, targets, noise), targets)
            last = np.eye(targets.shape[1])[-1]
            gains = predictor.log_scores(2 * count, last) - predictor.log_scores(count, last)
            observed, expected, _ = gains.mean(axis=1)
            count *= 2 if min(observed, expected) > _LARGE_GAIN else 1
        return NeighborsPlan(X, targets, kernel, count)

    def resumed(self, X: Array, targets: Array, kernel: Kernel, choices: Choices) -> Plan:
        chooser = kernel.with_values(np.array(choices["chosen_at"]))
        return NeighborsPlan(X, targets, chooser, choices["neighbors"])

    def noise_floor(self, rows: int) -> float:
        return 1e-12 * min(rows, 10 * self._least()) ** 0.5  # only small blocks are factorised

    def _least(self) -> int:
        return 30 if self.neighbors is None else as_count(self.neighbors, "neighbors")


class _Rows(NamedTuple):
    X: Array
    targets: Array
    blocks: Indices


class NeighborsPlan(Plan):
    def __init__(
        self, X: Array, targets: Array, kernel: Kernel, count: int, refreshes: int = 0
    ) -> None:
        self.X, self.targets, self.count, self.refreshes = X, targets, count, refreshes
        self.kernel, self.embedding = kernel, Embedding.of(kernel, X)
        self.tasks = tasks(len(X), min(count + 1, len(X)))
        self._last_weights: Array | None = None

    @cached_property
    def rows(self) -> Shared[_Rows]:
        """Found on first use, since a loaded model can predict without them."""
        blocks = earlier_neighbours(self.embedding(self.X), min(self.count, len(self.X) - 1))
        return Shared(_Rows(self.X, self.targets, blocks))

    def evidence(self, kernel: Kernel, noise: Noise, order: int) -> Evidence:
        noise = _compact(noise)
        if order == 0:
            return self.value(kernel, noise.variance)[0]
        # Derivatives need the estimated mean first, which takes a pass of its own. A search does
        # without: the mean barely moves between its steps, so the last one serves.
        if self.targets.shape[1] == 1:
            weights = np.ones(1)
        elif order == 2 and self._last_weights is not None:
            weights = self._last_weights
        else:
            weights = residual_weights(self.value(kernel, noise.variance)[1])
        log_determinant, gram, *derivatives = added(
            self.rows.map(_derivatives, self.tasks, kernel, noise, weights, order)
        )
        if order == 2:
            self._last_weights = residual_weights(gram)
        evidence = self._evidence(log_determinant, gram)
        return Evidence(evidence.value, evidence.misfit, *derivatives)

    def value(self, kernel: Kernel, noise: Array) -> tuple[Evidence, Array]:
        """The evidence, and targets' C^-1 targets."""
        log_determinant, gram = added(self.rows.map(_moments, self.tasks, kernel, noise))
        return self._evidence(log_determinant, gram), gram

    def posterior(self, kernel: Kernel, noise: Array) -> Posterior:
        return NeighborsPosterior(self, kernel, noise)

    def replayed(self, kernel: Kernel, noise: Array, choices: Choices) -> Posterior:
        chosen = choices["prediction_neighbors"], choices["narrowing"]
        value = Evidence(choices["evidence"], choices["misfit"]), np.array(choices["gram"])
        return NeighborsPosterior(self, kernel, noise, chosen, value)

    def with_targets(self, targets: Array) -> Plan:
        plan = copy(self)
        plan.targets, plan.rows = targets, Shared(self.rows.value._replace(targets=targets))
        plan._last_weights = None
        return plan

    def refreshed(self, kernel: Kernel, noise: Array) -> Plan | None:
        if self.refreshes >= _MAX_REFRESHES or self.count >= len(self.X) - 1:
            return None
        if not Embedding.of(kernel, self.X).differs_from(self.embedding, self.X):
            return None
        return NeighborsPlan(self.X, self.targets, kernel, self.count, self.refreshes + 1)

    def _evidence(self, log_determinant: float, gram: Array) -> Evidence:
        weights = residual_weights(gram)
        return Evidence.of_gaussian(len(self.X), log_determinant, float(weights @ gram @ weights))


def _compact(noise: Noise) -> Noise:
    """One row's noise in place of all, if they are alike: there is less to send and to gather."""
    alike = all((part == part[..., :1]).all() for part in noise)
    return Noise(*(part[..., :1].copy() for part in noise)) if alike else noise


def _batches(
    rows: _Rows, task: slice, kernel: Kernel, noise: Array
) -> Iterator[tuple[Indices, Blocks, Array]]:
    """Each batch's row numbers, its factors, and its whitened targets."""
    indices = rows.blocks[:, task]
    for batch in batches(indices.shape[1], len(indices)):
        members = indices[:, batch]
        variances = noise.take(members, mode="clip")
        blocks = Blocks(kernel, rows.X.take(members, axis=0), variances, members == ABSENT)
        yield members, blocks, blocks.solve(rows.targets.take(members, axis=0).transpose(2, 0, 1))


def _batch_moments(blocks: Blocks, whitened: Array) -> tuple[float, Array]:
    return 2 * np.log(blocks.std).sum(), whitened[:, -1] @ whitened[:, -1].T


def _moments(rows: _Rows, task: slice, kernel: Kernel, noise: Array) -> list[Any]:
    """One task's share of the log determinant and of targets' C^-1 targets."""
    return added(_batch_moments(*batch[1:]) for batch in _batches(rows, task, kernel, noise))


def _derivatives(
    rows: _Rows, task: slice, kernel: Kernel, noise: Noise, weights: Array, order: int
) -> list[Any]:
    """One task's share of the moments and of `Evidence`'s derivatives.

    A row has density N(mean, std^2) given its neighbours, and whitened residual e. With u the last
    row of its block's inverse factor and a its neighbours' solved residuals, a change C_i in the
    covariance moves the mean by u' C_i a std, and the log variance by u' C_i u.
    """

    def of_batch(members: Indices, blocks: Blocks, whitened: Array) -> tuple:
        residual = np.einsum("k,kij->ij", weights, whitened)
        e, a, u = residual[-1], blocks.solve_neighbours(residual[None])[0], blocks.last_row()
        jacobian = noise.jacobian.take(members, axis=1, mode="clip")

        def form(v: Array) -> Array:
            return noise.complete(blocks.derivatives(u, v), (jacobian * (u * v)).sum(axis=1))

        value = _batch_moments(blocks, whitened)
        if order == 1:
            return *value, form(e * a + 0.5 * (e**2 - 1) * u).sum(axis=1)
        of_mean, of_variance = form(a), form(u)
        data_gradient = of_mean @ e + 0.5 * of_variance @ e**2
        information = of_mean @ of_mean.T + 0.5 * (of_variance * e**2) @ of_variance.T
        return *value, data_gradient - 0.5 * of_variance.sum(axis=1), information, data_gradient

    return added(of_batch(*batch) for batch in _batches(rows, task, kernel, noise.variance))
