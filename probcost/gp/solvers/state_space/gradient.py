"""The gradient of the evidence, from one pass back over the rows for all hyperparameters.

This is the score from the smoother's output, as in Koopman and Shephard (1992).
Every derivative comes in two parts: what is due to -misfit / 2, and what is due to -log det C / 2.
At each row, [P | m] takes in that row and [N | r] all later ones.
"""

import numpy as np

from ...._data.checks import Array
from .chain import Filtered, ForwardPass, Smoothed
from .terms import Term, tuned_slots


def gradients(forward: ForwardPass, noise_jacobian: Array) -> tuple[Array, Array]:
    """Derivatives in the kernel's log hyperparameters, and through the noise: each (size, 2)."""
    system = forward.chain.system
    slots = tuned_slots(system.kernel)
    of_kernel, of_noise = np.zeros((len(slots), 2)), np.zeros((len(noise_jacobian), 2))
    for filtered, smoothed in forward.back(halfway=True):
        stretch = _Stretch(forward, filtered, smoothed)
        jacobian = noise_jacobian[:, filtered.rows]
        of_noise[:, 0] += 0.5 * (jacobian @ stretch.alpha**2)
        of_noise[:, 1] -= 0.5 * (jacobian @ smoothed.diagonal)
        for term in system.terms:
            of_kernel += stretch.through(term, slots)
    return of_kernel, of_noise


class _Stretch:
    """Some rows' share of the gradient."""

    def __init__(self, forward: ForwardPass, filtered: Filtered, smoothed: Smoothed) -> None:
        timeline, weights = forward.chain.timeline, forward.weights
        size, rows = len(filtered.gains), filtered.rows
        self.X, self.origin = timeline.X[rows], timeline.X[len(timeline.X) // 2]
        self.gaps = timeline.gaps[rows.start + 1 : rows.stop + 1]
        self.gains, self.alpha = filtered.gains, weights @ smoothed.solved[: len(weights)]

        def split(record: Array) -> tuple[Array, Array]:
            """The square part, and the residual's column."""
            columns = record[:, size : size + len(weights)]
            return record[:, :size], np.einsum("k,jkn->jn", weights, columns)

        (self.P, self.mean), (self.N, self.r) = split(filtered.record), split(smoothed.record)
        self.mean += np.einsum("jkn,kn->jn", self.P, self.r)  # given all rows
        self.N_gain = np.einsum("jkn,kn->jn", self.N, self.gains)

    def through(self, term: Term, slots: list[tuple[int, str]]) -> Array:
        """The part of the kernel's gradient that one term gives."""
        gradient = np.zeros((len(slots), 2))
        in_loadings = self._in_loadings(term)
        rates = [(place, "lengthscale") for place in term.changing]
        in_drift = self._in_drift(term) if set(rates) & set(slots) else np.empty(0)
        for entry, (place, name) in enumerate(slots):
            if (place, name) in rates:
                gradient[entry] = -np.einsum("pjk,jk->p", in_drift, term.drift(place))
            elif place in term.factors:
                form = term.factors[place]
                factor = form.log_derivative(name, self.X[:, form.column], self.origin[form.column])
                slopes = term.features(self.X, {place: factor})
                gradient[entry] = [np.einsum("jn,jn->", part, slopes) for part in in_loadings]
        return gradient

    def _in_loadings(self, term: Term) -> tuple[Array, Array]:
        """Derivatives in each row's h: alpha (m + P r), and P N gain - gain."""
        states = term.observed
        determinant = np.einsum("jkn,kn->jn", self.P[states], self.N_gain)
        determinant -= self.gains[states]
        return self.alpha * self.mean[states], determinant

    def _in_drift(self, term: Term) -> Array:
        """Derivatives in one copy's F, for changes that keep the stationary covariance at I.

        Such a change G moves m by gap G m, and P by gap (G P + P G' - G - G'), where G + G' is
        diagonal. Neither A nor Q need be differentiated.
        """

        def by_copy(array: Array) -> Array:
            return array[term.states].reshape(term.copies, term.order, *array.shape[1:])

        r, N = by_copy(self.r), by_copy(self.N)
        spanned = r * self.gaps
        misfit = np.einsum("cjn,cln->jl", spanned, by_copy(self.mean))
        misfit -= np.diag(np.einsum("cjn,cjn->j", spanned, r))
        determinant = np.einsum("cjkn,clkn->jln", N, by_copy(self.P)) @ self.gaps
        own = by_copy(np.einsum("jjn->jn", self.N) @ self.gaps).sum(axis=0)
        return np.array([misfit, np.diag(own) - determinant])
