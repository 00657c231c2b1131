"""The function at many sorted times together: its covariance, and draws."""

from itertools import product

import numpy as np
from scipy.linalg import lapack

from ...._data.checks import Array
from ...._util.chunks import row_chunks
from .chain import Chain, Timeline
from .ordering import gaps_between
from .smoother import KalmanSmoother
from .system import System
from .terms import Term

# In numbers:
_DRAWN = 2**22  # prior draws that are conditioned together
_CHUNK = 2**18  # states of a path that are held at once


def covariance(smoother: KalmanSmoother, new: Timeline) -> Array:
    """For s <= t it is (h - N P h)(t)' L (P h)(s), where the filter moves an error in m by L."""
    chain, system, times = smoother.chain, smoother.chain.system, new.times
    result = np.zeros((len(times), len(times)))
    carried = np.empty((system.size, len(times)))  # L P h, for each earlier time
    previous = None
    for at in smoother.brackets(new):
        moments = smoother.moments(at)
        each = zip(at.cuts, moments.P, moments.N, system.loadings(at.X).T, strict=True)
        for i, (cut, P, N, h) in enumerate(each, at.places.start):
            if previous is not None:
                passage = _passage(
                    chain, slice(previous[0], cut), previous[1], *times[i - 1 : i + 1]
                )
                carried[:, :i] = passage @ carried[:, :i]
            carried[:, i], previous = P @ h, (cut, P)
            result[i, : i + 1] = result[: i + 1, i] = (h - N @ carried[:, i]) @ carried[:, : i + 1]
    return result


def _passage(chain: Chain, rows: slice, P: Array, start: float, stop: float) -> Array:
    """L between two times, given the rows between them: the filter's means, were all targets 0."""
    system, times = chain.system, chain.timeline.times[rows]
    known = np.hstack([P, np.eye(system.size)])
    for part in row_chunks(len(times), system.size, _CHUNK):
        t = times[part]
        zeros = np.zeros((system.size, len(t)))
        between = Chain(
            system, Timeline(chain.timeline.X[rows][part], t, start), chain.noise[rows][part], zeros
        )
        known, start = between.filter(slice(0, len(t)), known, every=0).last, t[-1]
    return (
        system.dense(system.transitions(gaps_between(start, np.array([stop]))))[0]
        @ known[:, system.size :]
    )


def draw(chain: Chain, new: Timeline, count: int, rng: np.random.Generator) -> Array:
    """The simulation smoother of Durbin and Koopman (2002), also called Matheron's rule.

    Each draw is one from the prior, less its conditional mean given its own noisy observations.
    """
    rows = len(chain.noise)
    order = np.argsort(times := np.append(chain.timeline.times, new.times), kind="stable")
    union, places = (
        Timeline(np.vstack([chain.timeline.X, new.X])[order], times[order]),
        order.argsort(),
    )
    draws = np.empty((len(new.X), count))
    for batch in row_chunks(count, max(len(times), _DRAWN // 64), _DRAWN):
        prior = _prior_draws(chain.system, union, draws[:, batch].shape[1], rng)[:, places]
        seen = prior[:, :rows] + np.sqrt(chain.noise) * rng.normal(size=(len(prior), rows))
        simulated = Chain(chain.system, chain.timeline, chain.noise, seen)
        smoother = KalmanSmoother(simulated)
        means = smoother.predict(new, variance=False)[0]
        draws[:, batch] = prior[:, rows:].T - means
    return draws


def _prior_draws(system: System, at: Timeline, count: int, rng: np.random.Generator) -> Array:
    draws, gaps = np.zeros((count, len(at.X))), at.gaps[:-1]
    for term in system.terms:
        state = rng.normal(size=(term.order, term.copies * count))
        for rows in row_chunks(len(gaps), state.size + term.order**2, _CHUNK):
            values = state[:1]
            if term.changing:
                path = _simulate(term, gaps[rows], state, rng)
                state, values = path[-1], path[:, 0]
            values = values.reshape(-1, term.copies, count)
            draws[:, rows] += np.einsum("cn,nck->kn", term.features(at.X[rows]), values)
    return draws


def _simulate(term: Term, gaps: Array, state: Array, rng: np.random.Generator) -> Array:
    """Paths of shape (gaps, order, paths). x[i] - A x[i - 1] = shock is a banded system."""
    order, A = term.order, term.transition(gaps)
    shocks = _roots(term.process_noise(gaps)) @ rng.normal(size=(len(gaps), *state.shape))
    shocks[0] += A[..., 0] @ state
    band = np.zeros((2 * order, len(gaps), order))
    for j, k in product(range(order), repeat=2):
        band[order + j - k, :-1, k] = -A[j, k, 1:]
    right = shocks.reshape(len(gaps) * order, -1)
    paths = lapack.dtbtrs(band.reshape(2 * order, -1), right, uplo="L", diag="U")[0]
    return paths.reshape(shocks.shape)


def _roots(covariances: Array) -> Array:
    """R with R R' = Q, for Q along the last axis that may be singular and of very mixed scales."""
    stacked = covariances.transpose(2, 0, 1)
    scales = np.sqrt(np.maximum(np.einsum("njj->nj", stacked), np.finfo(float).tiny))[..., None]
    values, vectors = np.linalg.eigh(stacked / scales / scales.mT)
    return scales * vectors * np.sqrt(np.maximum(values, 0.0))[:, None]
