"""Hamiltonian Monte Carlo (Duane et al. 1987; Neal 2011), on many chains at once.

All chains take the same number of leapfrog steps, so that each step is one call of a batched
density, and they tune one step size and one metric together (as in Hoffman, Radul and Sountsov
2021). The metric starts as a Gaussian approximation's covariance. Like nutpie's, it is then matched
to both the draws and their gradients.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._data.checks import Array
from ..gaussian import Gaussian
from .convergence import moment_errors

ValueAndGrad: TypeAlias = Callable[[Array], tuple[Array, Array]]

_DIVERGENCE = 1000.0  # nats of energy error, at which a path is given up; the same as Stan's
_MOST_RESTARTS = 3  # in a funnel, no step is short enough
_SHORTENING = 0.65  # of the step at a restart
DENSE_LIMIT = 500  # dimensions; beyond it, the dim^3 cost of a dense metric outweighs its use


@dataclass(frozen=True)
class Chains:
    """The draws after warm-up (chains, draws, dim), and their statistics (chains, draws)."""

    points: Array
    log_densities: Array
    acceptance: Array  # the probability with which the proposal was accepted
    diverged: NDArray[np.bool_]
    steps: NDArray[np.int_]  # of the leapfrog integrator
    step_size: float

    @property
    def ess(self) -> Array:
        """Each coordinate's effective sample size, by batch means."""
        return moment_errors(self.points)[0] ** -2


def run_chains(
    value_and_grad: ValueAndGrad,
    q: Gaussian,
    starts: Array,
    rng: np.random.Generator,
    *,
    draws: int,
    is_enough: Callable[[Chains], bool] = lambda chains: False,
    warm_up: Sequence[int] = (15, 30, 15),
    most_steps: int = 64,
    acceptance: float = 0.85,
    divergent_share: float = 1.0,
    logp: Callable[[Array], Array] | None = None,
) -> Chains:
    """Run one chain from each row of `starts`.

    It costs at most ``(sum(warm_up) + draws) * most_steps + 1`` calls of `value_and_grad`.

    Parameters
    ----------
    value_and_grad : callable
        Maps points (n, dim) to log densities (n,) and gradients (n, dim), which need not be finite.
    q : Gaussian
        An approximation of the target, whose covariance is the first metric.
    starts : ndarray of shape (chains, dim)
        A chain never leaves a start whose density or gradient is not finite, and so diverges.
    rng : Generator
    draws : int
        The most draws of each chain.
    is_enough : callable
        Sees the chains whenever they have grown by a sixth, and may end them early.
    warm_up : sequence of int
        The iterations in each window of tuning. The metric is renewed between windows.
    most_steps : int
        The most leapfrog steps in one iteration.
    acceptance : float
        The mean acceptance probability to which the step size is tuned.
    divergent_share : float
        If more of the paths than this diverge, the draws so far count as warm-up, and the step is
        shortened. That happens at most three times, and adds to the cost.
    logp : callable, optional
        The exact log density, if `value_and_grad` is a cheaper approximation. It is called once an
        iteration, and decides what is accepted.
    """
    sampler = _Sampler(value_and_grad, logp, q, starts, most_steps, rng)
    for window, iterations in enumerate(warm_up, start=1):
        visited = []
        for i in range(iterations):
            error = sampler.advance()[0].mean() - acceptance
            sampler.step_size *= np.exp(2 * error / (i + 2) ** 0.6)  # Robbins-Monro, in logs
            visited.append((sampler.x, sampler.gradients))
        if window < len(warm_up):
            sampler.renew_metric(*map(np.vstack, zip(*visited[iterations // 3 :], strict=True)))
    # Draws come first, so that the memory of those that are never made is never touched.
    tables: list[Any] = [np.empty((draws, *starts.shape))]
    tables += [np.empty((draws, len(starts)), kind) for kind in (float, float, bool, int)]
    length, restarts = 0, 0
    while True:
        done, length = length, min(length + max(length // 6, 16), draws)
        for i in range(done, length):
            statistics = sampler.advance()
            row = sampler.x, sampler.exact_values, *statistics
            for table, entry in zip(tables, row, strict=True):
                table[i] = entry
        x, values, chances, diverged, steps = (table[:length].swapaxes(0, 1) for table in tables)
        chains = Chains(x, values, chances, diverged, steps, sampler.step_size)
        if diverged.mean() > divergent_share and restarts < _MOST_RESTARTS:
            sampler.step_size *= _SHORTENING
            length, restarts = 0, restarts + 1
        elif length == draws or is_enough(chains):
            return chains


class _Sampler:
    """The chains' present state. Momenta are whitened twice: by q, and then by `root`."""

    def __init__(
        self,
        value_and_grad: ValueAndGrad,
        logp: Callable[[Array], Array] | None,
        q: Gaussian,
        starts: Array,
        most_steps: int,
        rng: np.random.Generator,
    ) -> None:
        self._value_and_grad, self._logp, self._q = value_and_grad, logp, q._covariance
        self._most_steps, self._rng = most_steps, rng
        self.x = starts
        self.values, self.gradients = value_and_grad(starts)
        self.exact_values = logp(starts) if logp else self.values
        self.root = np.ones(q.dim)  # a matrix, or the diagonal of one
        self.step_size = q.dim**-0.25
        self.widest = 1.0  # the target's largest sd in any direction, once whitened

    def advance(self) -> tuple[Array, NDArray[np.bool_], int]:
        """One iteration. Gives the acceptance probabilities, the divergences and the step count."""
        # A quarter turn makes a Gaussian's draws independent. Jitter prevents resonance, and frees
        # a chain from places where the common step is too long.
        length = np.pi / 2 * self.widest * self._rng.uniform(0.5, 1.5)
        count = int(np.clip(np.ceil(length / self.step_size), 1, self._most_steps))
        steps = self.step_size * self._rng.uniform(0.6, 1.4, len(self.x))
        with np.errstate(all="ignore"):
            x, values, gradients, errors = self._leapfrog(steps[:, None], count)
            sound, exact = errors < _DIVERGENCE, values.copy()
            if self._logp and sound.any():
                exact[sound] = self._logp(x[sound])
                errors += (self.exact_values - self.values) - (exact - values)
            chances = np.where(sound & ~np.isnan(errors), np.exp(-np.maximum(errors, 0)), 0)
        moves = self._rng.random(len(x)) < chances
        self.x = np.where(moves[:, None], x, self.x)
        self.gradients = np.where(moves[:, None], gradients, self.gradients)
        self.values = np.where(moves, values, self.values)
        self.exact_values = np.where(moves, exact, self.exact_values)
        return chances, ~sound, count

    def _leapfrog(self, steps: Array, count: int) -> tuple[Array, Array, Array, Array]:
        """Where each path ends, the value and gradient there, and the rise in energy."""
        x, values, gradients = self.x.copy(), self.values.copy(), self.gradients.copy()
        momenta, errors = self._rng.standard_normal(x.shape), np.zeros(len(x))
        energies = np.vecdot(momenta, momenta) / 2 - values
        forces = self._whitened_gradients(gradients)
        for _ in range(count):
            alive = (errors < _DIVERGENCE) & np.isfinite(forces).all(axis=1)
            if not alive.any():
                break
            i = slice(None) if alive.all() else alive  # a slice copies nothing
            momenta[i] += steps[i] / 2 * forces[i]
            x[i] += steps[i] * self._q.unwhiten(_times(momenta[i], self.root.T))
            values[i], gradients[i] = self._value_and_grad(x[i])
            forces[i] = self._whitened_gradients(gradients[i])
            momenta[i] += steps[i] / 2 * forces[i]
            errors = np.vecdot(momenta, momenta) / 2 - values - energies
        finite = np.isfinite(errors + forces.sum(axis=1))
        return x, values, gradients, np.where(finite, errors, np.inf)

    def _whitened_gradients(self, gradients: Array) -> Array:
        return _times(self._q.project(gradients), self.root)

    def renew_metric(self, x: Array, gradients: Array) -> None:
        """Take the geometric mean of the draws' covariance and the inverse of the gradients'.

        For a Gaussian target the two have opposite sampling errors, so few draws are enough.
        """
        z = self._q.whiten(x - x.mean(axis=0))
        forces = self._whitened_gradients(np.where(np.isfinite(gradients), gradients, 0))
        if x.shape[1] > DENSE_LIMIT:
            spread, stiffness = (_variances(rows) for rows in (z / self.root, forces))
            self.root = self.root * (spread / stiffness) ** 0.25
            self.widest = (spread * stiffness).max() ** 0.25
            return
        root = np.diag(self.root) if self.root.ndim == 1 else self.root
        spread = _covariance(np.linalg.solve(root, z.T).T)
        lower = np.linalg.cholesky(_covariance(forces))
        products, axes = np.linalg.eigh(lower.T @ spread @ lower)
        self.root = root @ np.linalg.solve(lower.T, axes * products**0.25)
        # Even a Gaussian's sample covariance has this eigenvalue (Marchenko and Pastur 1967).
        by_chance = 1 + 2 * np.sqrt(z.size) / sum(z.shape)
        self.widest = max(products[-1] ** 0.25 / np.sqrt(by_chance), 1)


def _times(rows: Array, matrix: Array) -> Array:
    return rows @ matrix if matrix.ndim == 2 else rows * matrix


def _covariance(rows: Array) -> Array:
    """Shrunk towards the present metric, the identity, which counts as one row a dimension."""
    n, dim = rows.shape
    rows = rows - rows.mean(axis=0)
    return (rows.T @ rows + dim * np.eye(dim)) / (n + dim)


def _variances(rows: Array) -> Array:
    """As `_covariance`, for each column by itself."""
    return (len(rows) * rows.var(axis=0) + 1) / (len(rows) + 1)
