"""The target as a fit sees it: evaluations are counted, and a gradient is always to be had."""

from collections.abc import Callable

import numpy as np

from .._checks import Array
from .._chunks import row_chunks
from .target import LogDensity

# In standard deviations. That is far above rounding, even in single precision, and the error of a
# central difference, about a sixth of its square, is far below anything a fit can resolve.
_DIFFERENCE_STEP = 0.01
_CHECK_STEPS = np.array([1e-1, 1e-2, 1e-3, 1e-4, 1e-5])
_CHECK_POINTS = 3


class Evaluator:
    """Evaluates a target, counting the points and telling `on_points` of them."""

    def __init__(self, target: LogDensity, on_points: Callable[[int], object]) -> None:
        self.target, self._on_points = target, on_points
        self.n_values = self.n_gradients = 0

    def logp(self, x: Array) -> Array:
        self.n_values += len(x)
        self._on_points(len(x))
        return self.target.logp(x)

    def value_and_grad(self, x: Array, scale: Callable[[], Array]) -> tuple[Array, Array]:
        """`scale` gives each coordinate's own length, should finite differences need it."""
        if not self.target.has_grad:
            return self.logp(x), self._differences(x, _DIFFERENCE_STEP * scale())
        self.n_gradients += len(x)
        self._on_points(len(x))
        return self.target.value_and_grad(x)

    def check_gradient(self, centre: Array, scale: Array, rng: np.random.Generator) -> None:
        """Raise if, near `centre`, finite differences agree with each other but not with it.

        The points are random because many wrong gradients are right at zero or at the mode.
        """
        if not self.target.checks_grad:
            return
        points = centre + scale * rng.standard_normal((_CHECK_POINTS, len(centre)))
        directions = scale * rng.standard_normal(points.shape)
        values, gradients = self.value_and_grad(points, lambda: scale)
        for x, direction, value, gradient in zip(
            points, directions, values, gradients, strict=True
        ):
            offsets = _CHECK_STEPS[:, None] * direction
            ahead, behind = np.split(self.logp(x + np.vstack([offsets, -offsets])), 2)
            slopes = (ahead - behind) / (2 * _CHECK_STEPS)
            spreads = np.abs(np.diff(slopes)) + 1e-15 * abs(value) / _CHECK_STEPS[1:]
            best = np.argmin(np.nan_to_num(spreads, nan=np.inf))
            size = np.abs(gradient * direction).sum() + abs(slopes[best])
            allowed = 20 * spreads[best] + 1e-3 * np.nan_to_num(size)
            settled = spreads[best] < 0.01 * abs(slopes[best])
            if settled and not np.any(np.abs(slopes - gradient @ direction) <= allowed):
                self._refuse(x, gradient, _CHECK_STEPS[best + 1] * scale)

    def _refuse(self, x: Array, gradient: Array, steps: Array) -> None:
        (expected,) = self._differences(x[None], steps)
        j = np.argmax(np.abs(gradient - expected) * steps)
        raise ValueError(
            f"grad is not the gradient of logp: at x = {np.array2string(x, threshold=6)} its "
            f"component {j} is {gradient[j]:.6g}, but finite differences give {expected[j]:.6g}. "
            "Correct it, or leave it out to use finite differences."
        )

    def _differences(self, x: Array, steps: Array) -> Array:
        n, dim = x.shape
        gradients = np.empty(n * dim)
        for chunk in row_chunks(n * dim, dim, 2**18):
            rows, columns = np.divmod(np.arange(*chunk.indices(n * dim)), dim)
            moved, centre = (np.arange(len(rows)), columns), x[rows, columns]
            step = np.maximum(steps[columns], 1e-13 * np.abs(centre))
            ahead, behind = x[rows], x[rows]
            ahead[moved], behind[moved] = centre + step, centre - step
            rise = np.subtract(*np.split(self.logp(np.vstack([ahead, behind])), 2))
            gradients[chunk] = rise / (ahead[moved] - behind[moved])
        return gradients.reshape(n, dim)
