"""The rows in time order, and their evidence."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...._data.checks import Array
from ...._util.threads import blas_threads
from ....kernels import Kernel
from ..base import Evidence, Marginals, Noise, Plan, Posterior, Smoother
from .chain import Chain, ForwardPass, Timeline
from .gradient import gradients
from .ordering import Axis, Order, time_order, unsorted
from .posterior import StateSpacePosterior
from .system import System
from .terms import axis_of, tuned_slots

_STEP = 1e-3  # in a log hyperparameter; large, so that rounding cannot swamp the differences


@dataclass(frozen=True)
class StateSpacePlan(Plan):
    axis: Axis
    order: Order  # puts the rows in time order
    timeline: Timeline
    targets: Array  # (c, rows), in time order

    @classmethod
    def of(cls, X: Array, targets: Array, kernel: Kernel) -> Self:
        times = (axis := axis_of(kernel)).times(X)
        order = time_order(times)
        timeline = Timeline(X[order], times[order])
        return cls(axis, order, timeline, np.ascontiguousarray(targets[order].T))

    def evidence(self, kernel: Kernel, noise: Noise, order: int) -> Evidence:
        with blas_threads(1):
            forward = ForwardPass(self.chain(kernel, noise.variance), returns=order > 0)
            evidence = forward.evidence()
            if order > 0:
                parts = noise.complete(*gradients(forward, noise.jacobian[:, self.order]))
                evidence.gradient = parts.sum(axis=1)
            if order > 1:
                evidence.data_gradient = parts[:, 0]
                evidence.information = self._information(kernel, noise, forward)
        return evidence

    def posterior(self, kernel: Kernel, noise: Array) -> Posterior:
        return StateSpacePosterior(self, self.chain(kernel, noise.copy()))

    def with_targets(self, targets: Array) -> Self:
        return replace(self, targets=np.ascontiguousarray(targets[self.order].T))

    def smoother(self, kernel: Kernel) -> Smoother:
        system = System(kernel)
        memo: dict = {}

        @blas_threads(1)
        def smooth(targets: Array, noise: Array) -> Marginals:
            columns = self.with_targets(targets).targets
            chain = Chain(system, self.timeline, noise[self.order], columns, memo)
            forward = ForwardPass(chain, returns=True, every=0)
            both = np.empty((2, len(noise)))
            for filtered, smoothed in forward.back():
                both[0, filtered.rows] = forward.weights @ smoothed.solved[: chain.columns]
                both[1, filtered.rows] = smoothed.diagonal
            solved, diagonal = (unsorted(part, self.order) for part in both)
            return Marginals.of(forward.evidence(), noise, solved, diagonal)

        return smooth

    def chain(self, kernel: Kernel, noise: Array) -> Chain:
        return Chain(System(kernel), self.timeline, noise[self.order], self.targets)

    def _information(self, kernel: Kernel, noise: Noise, forward: ForwardPass) -> Array:
        """The sum of each row's Fisher information given the earlier rows, by differences.

        A row predicted with error e and variance s gives de de' / s + ds ds' / (2 s^2). The second
        part is scaled by the mean of e^2 / s, so that the whole scales with the data.
        """
        spread = np.sqrt(np.mean(forward.residual**2) / 2)
        slopes = np.empty((len(tuned_slots(kernel)) + 1, 2, len(noise.variance)))
        for slope, (step, moved, variance) in zip(slopes, self._nearby(kernel, noise), strict=True):
            other = ForwardPass(self.chain(moved, variance), returns=False)
            ratio = other.variances / forward.variances
            slope[0] = (other.residual * np.sqrt(ratio) - forward.residual) / step
            slope[1] = (ratio - 1) * (spread / step)
        flat = slopes.reshape(len(slopes), -1)
        return flat @ flat.T

    def _nearby(self, kernel: Kernel, noise: Noise) -> Iterator[tuple[float, Kernel, Array]]:
        """For each log hyperparameter, a small step, and the kernel and noise after it."""
        values = np.append(kernel.tuned_values(), 1.0)
        leaves, spans = kernel.leaves(), np.ptp(self.timeline.X, axis=0)
        slots = tuned_slots(kernel)
        cycles = np.r_[[spans[leaves[i].positions].sum() * (x == "period") for i, x in slots], 0]
        cycles /= values
        for shift in np.diag(_STEP / (1 + cycles)):  # a period's change adds up over its cycles
            variance = noise.variance + shift[-len(noise.jacobian) :] @ noise.jacobian
            yield shift.sum(), kernel.with_values(values * np.exp(shift)), variance
