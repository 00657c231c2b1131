"""The difference between two functions on a box, which `sup_error` and `l2_error` measure."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.callables import evaluate
from .._data.checks import Array, as_box
from .._numerics.constants import EPSILON

ACCURACY = 1e-6  # the relative error above which a result gets a warning
SCAN_SIZE = 65536  # points in a scan; a spike between two of them is missed
FAR = 1e15  # An infinite interval is scanned this far out.

_PEAKS = 64  # how many of a scan's local maxima are refined
_ZOOM = np.array(sorted(range(-7, 8), key=abs))  # steps from a peak; of equals, the nearest wins


class Difference:
    """``y_pred - y_true``, at points of shape (n,) on an interval and (n, d) on a box."""

    def __init__(self, true: Any, pred: Any, domain: ArrayLike | None, on_points: bool) -> None:
        if not (callable(true) and callable(pred)) or domain is None:
            raise ValueError("Give either two arrays, or two functions and a domain.")
        if on_points:
            raise ValueError("grad and sample_weight apply to arrays, not to functions.")
        self.bounds = as_box(domain, "domain")
        self._functions = {"y_true": true, "y_pred": pred}
        self._columns = np.ndim(domain) == 2

    def __call__(self, x: Array) -> Array:
        """The differences at n points, of shape (n, outputs)."""
        true, pred = self._values("y_true", x), self._values("y_pred", x)
        if true.ndim and pred.ndim and true.shape != pred.shape:
            raise ValueError(f"y_true gives {true.shape[1]} outputs, but y_pred {pred.shape[1]}.")
        gaps = pred - true
        return gaps if gaps.ndim else np.full((len(x), 1), gaps)

    def largest(self, x: Array) -> Array:
        """The largest difference at each point. A lone NaN, like sin(x) / x at 0, counts as 0."""
        sizes = np.abs(self(x)).max(axis=1)
        missing = np.isnan(sizes)
        if len(x) >= SCAN_SIZE and (missing[1:] & missing[:-1]).any():
            raise ValueError(f"y_pred - y_true is NaN at x = {x[missing][0]}. Narrow the domain.")
        return np.where(missing, 0, sizes)

    def squared(self, x: Array) -> Array:
        gaps = self(x)
        return np.einsum("ij,ij->i", gaps, gaps)

    def rounding(self, x: Array) -> Array:
        """The error that rounding in the functions could leave in their difference."""
        true = np.atleast_2d(self._values("y_true", x))
        return 100 * EPSILON * np.abs(true).max(axis=1) + np.zeros(len(x))

    def grid(self) -> Array:
        """Even points on a finite interval; points at every scale on an infinite one."""
        lower, upper = self.bounds[0]
        if math.isfinite(upper - lower):
            return np.linspace(lower, upper, SCAN_SIZE + 1)
        steps = np.concatenate([[0], np.geomspace(1e-9, FAR, SCAN_SIZE)])
        centres = [point for point in (lower, 0.0, upper) if math.isfinite(point)]
        x = np.unique(np.add.outer(centres, [-steps, steps]))
        return x[(lower <= x) & (x <= upper)]

    def peaks(self, x: Array, sizes: Array) -> tuple[Array, Array]:
        """The places and heights of the highest local maxima, by zooming in from the grid."""
        padded = np.pad(sizes, 1, constant_values=-1)
        found = np.flatnonzero((sizes > padded[:-2]) & (sizes >= padded[2:]))
        found = found[np.argsort(-sizes[found])[:_PEAKS]]
        best, step = x[found], np.gradient(x)[found]
        for _ in range(15):
            step /= 8
            trials = np.clip(best + np.multiply.outer(_ZOOM, step), x[0], x[-1])
            heights = self.largest(trials.ravel()).reshape(trials.shape)
            best = trials[heights.argmax(axis=0), np.arange(len(best))]
        return best, heights.max(axis=0)

    def _values(self, name: str, x: Array) -> Array:
        """Values of shape (n, outputs), or a constant."""
        x = x.reshape(len(x), -1) if self._columns else x
        values = evaluate(self._functions[name], x, name)
        if values.ndim and len(values) != len(x):
            raise ValueError(
                f"{name} must return a row for each point, but gave shape {values.shape} for "
                f"points of shape {x.shape}."
            )
        return values.reshape(len(x), -1) if values.ndim else values
