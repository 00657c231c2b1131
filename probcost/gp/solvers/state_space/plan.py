"""The rows in time order, and their evidence."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...._checks import Array
from ...._runtime import blas_threads
from ....kernels import Kernel
from ..base import Evidence, Noise, Plan, Posterior
from .chain import Chain, ForwardPass, Timeline
from .gradient import gradients
from .ordering import Order, read_times, time_order
from .system import System
from .terms import columns_read

_STEP = 1e-3  # in a logarithm; large, since the information needs few digits and no noise


@dataclass(frozen=True)
class StateSpacePlan(Plan):
    columns: list[int]  # the one that holds time, or none if the kernel is constant
    order: Order  # puts the rows in time order
    timeline: Timeline
    targets: Array  # (c, rows), in time order

    @classmethod
    def of(cls, X: Array, targets: Array, kernel: Kernel) -> Self:
        columns = columns_read(kernel)
        return cls.sorting(columns, read_times(X, columns), targets)

    @classmethod
    def sorting(cls, columns: list[int], times: Array, targets: Array) -> Self:
        order = time_order(times)
        return cls(columns, order, Timeline(times[order]), np.ascontiguousarray(targets[order].T))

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
        from .posterior import StateSpacePosterior  # which makes plans too

        return StateSpacePosterior(self, self.chain(kernel, noise.copy()))

    def chain(self, kernel: Kernel, noise: Array) -> Chain:
        return Chain(System(kernel), self.timeline, noise[self.order], self.targets)

    def _information(self, kernel: Kernel, noise: Noise, forward: ForwardPass) -> Array:
        """The sum of each row's Fisher information given the earlier rows, by differences.

        A row predicted with error e and variance s gives de de' / s + ds ds' / (2 s^2). The second
        part is scaled by the mean of e^2 / s, so that the whole scales with the data.
        """
        slots = [(leaf, name) for leaf in kernel.leaves() for name in leaf.tuned]
        values = np.array([np.ravel(getattr(leaf, name))[0] for leaf, name in slots] + [1.0])
        span = np.ptp(self.timeline.times)
        cycles = [
            span / x if name == "period" else 0 for (_, name), x in zip(slots, values, strict=False)
        ]
        steps = _STEP / (1 + np.array([*cycles, 0]))
        shifts = noise.complete(
            np.zeros((len(slots), len(noise.jacobian))), np.eye(len(noise.jacobian))
        )
        spread = np.sqrt(np.mean(forward.residual**2) / 2)
        slopes = np.empty((len(values), 2, len(noise.variance)))
        for entry, step in enumerate(np.diag(steps)):
            moved = kernel.with_values(values * np.exp(step))
            variance = noise.variance + steps[entry] * shifts[entry] @ noise.jacobian
            other = ForwardPass(self.chain(moved, variance), returns=False)
            ratio = other.variances / forward.variances
            slopes[entry, 0] = other.residual * np.sqrt(ratio) - forward.residual
            slopes[entry, 1] = spread * (ratio - 1)
        flat = slopes.reshape(len(values), -1)
        return flat @ flat.T / np.outer(steps, steps)
