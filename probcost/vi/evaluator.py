"""The target as a fit sees it: evaluations are counted, and a missing gradient is differenced."""

from collections.abc import Callable

import numpy as np

from .._data.checks import Array
from .._numerics.differences import either_side
from .._util.chunks import row_chunks
from .target import LogDensity, ShapeError
from .time_limit import is_limited

# In standard deviations. That is far above rounding, even in single precision, and the error of a
# central difference, about a sixth of its square, is far below anything a fit can resolve.
_DIFFERENCE_STEP = 0.01
_CHECK_STEPS = np.array([1e-1, 1e-2, 1e-3, 1e-4, 1e-5])  # in sds, for checking a user's gradient
_CHECK_POINTS = 3


class Evaluator:
    """Evaluates a target, counting the points and telling `on_points` of them.

    A search tries wild points, at which a sound function may well raise an error: a matrix is not
    positive definite, an exponential overflows. Such points count as NaN once `errors_are_nan` is
    set, which is after the function has been seen to work.
    """

    def __init__(
        self,
        target: LogDensity,
        on_points: Callable[[int], object] = int,
        errors_are_nan: bool = False,
    ) -> None:
        self.target, self._on_points, self.errors_are_nan = target, on_points, errors_are_nan
        self.n_values = self.n_gradients = self._reported = 0

    def logp(self, x: Array) -> Array:
        self.n_values += len(x)
        self._report()
        return self._attempt(lambda x: (self.target.logp(x), x[:, :0]), x, 0)[0]

    def value_and_grad(self, x: Array, scale: Callable[[], Array]) -> tuple[Array, Array]:
        """`scale` gives each coordinate's own length, should finite differences need it."""
        if not self.target.has_grad:
            values = self.logp(x)
            if not np.isfinite(values).any():
                return values, np.full(x.shape, np.nan)
            return values, self._differences(x, values, _DIFFERENCE_STEP * scale())
        self.n_gradients += len(x)
        self._report()
        return self._attempt(self.target.value_and_grad, x, x.shape[1])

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

    def _report(self) -> None:
        if not is_limited():  # a progress bar takes a lock that every other bar needs
            self._on_points(self.n_values + self.n_gradients - self._reported)
            self._reported = self.n_values + self.n_gradients

    def _attempt(
        self, function: Callable[[Array], tuple[Array, Array]], x: Array, width: int
    ) -> tuple[Array, Array]:
        """Values (n,) and gradients (n, width). A batch that fails is halved, to find where."""
        try:
            return function(x)
        except (ValueError, ArithmeticError) as error:
            if not self.errors_are_nan or isinstance(error, ShapeError):
                raise
        if len(x) == 1:
            return np.full(1, np.nan), np.full((1, width), np.nan)
        halves = [self._attempt(function, half, width) for half in np.array_split(x, 2)]
        values, gradients = zip(*halves, strict=True)
        return np.concatenate(values), np.concatenate(gradients)

    def _refuse(self, x: Array, gradient: Array, steps: Array) -> None:
        (expected,) = self._differences(x[None], self.logp(x[None]), steps)
        j = np.argmax(np.abs(gradient - expected) * steps)
        raise ValueError(
            f"grad is not the gradient of logp: at x = {np.array2string(x, threshold=6)} its "
            f"component {j} is {gradient[j]:.6g}, but finite differences give {expected[j]:.6g}. "
            "Correct it, or leave it out to use finite differences."
        )

    def _differences(self, x: Array, values: Array, steps: Array) -> Array:
        """Central differences in every coordinate of every row."""
        gradients = np.empty(x.shape)
        for chunk in row_chunks(x.size, x.shape[1], 2**18):
            rows, columns = np.divmod(np.arange(*chunk.indices(x.size)), x.shape[1])
            for widening in (1, 1e2, 1e4, 1e6, 1e8):
                moved = np.arange(len(rows)), columns
                *sides, span = either_side(x[rows], moved, widening * steps[columns])
                ahead, behind = np.split(self.logp(np.vstack(sides)), 2)
                gradients[rows, columns] = (ahead - behind) / span
                # Far from the mode the values are huge. Where rounding hides their curvature, the
                # step is widened.
                rounding = 1e-16 * np.abs(values[rows])
                hidden = np.abs(ahead + behind - 2 * values[rows]) < 1e3 * rounding
                again = hidden & (rounding > 1e-4 * _DIFFERENCE_STEP * widening)
                if not again.any():
                    break
                rows, columns = rows[again], columns[again]
        return gradients
