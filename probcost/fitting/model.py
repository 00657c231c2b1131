"""A user's function of parameters, with derivatives that do not depend on their units."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._data.checks import Array, as_finite, as_real
from .._numerics.constants import EPSILON
from .._numerics.differences import AdaptiveJacobian
from .._numerics.norms import column_norms, gram, norm

STALLED = "the search stopped before it reached a minimum. Try another w0"


class Solution(NamedTuple):
    w: Array
    rank: int
    problem: str | None = None  # Why w is not a minimum, and what to try.
    normal_residual: float | None = None


class Tangent(NamedTuple):
    """The directions in which the parameters can move the predictions.

    The step ``steps @ u`` changes the predictions by ``basis @ u``, to first order.
    """

    basis: Array  # (m, rank), orthonormal
    steps: Array  # (p, rank)
    strengths: Array  # (rank,): singular values, once every parameter has the same effect


def tangent(jacobian: Array) -> Tangent:
    scales, negligible = column_norms(jacobian), 8 * jacobian.shape[1] * EPSILON
    basis, strengths, axes = _decomposed(jacobian / scales, negligible)
    rank = np.count_nonzero(strengths > negligible * strengths.max(initial=0))
    steps = axes[:rank].T / strengths[:rank] / scales[:, None]
    return Tangent(basis[:, :rank], steps, strengths[:rank])


def _decomposed(matrix: Array, negligible: float) -> tuple[Array, Array, Array]:
    """The thin SVD. If each direction is strong or null, the Gram matrix gives it far faster."""
    squares, axes = (part.T[::-1] for part in np.linalg.eigh(gram(matrix.T)))
    strong = squares > 1e-4 * squares[0]
    if not norm((axes[~strong] @ matrix.T).ravel()) <= negligible * math.sqrt(squares[0]):
        return np.linalg.svd(matrix, full_matrices=False)
    strengths, axes = np.sqrt(squares[strong]), axes[strong]
    return (axes / strengths[:, None] @ matrix.T).T, strengths, axes


def idle_parameters(jacobian: Array) -> str | None:
    """On a plateau every test of a minimum passes, so a plateau is a problem of its own."""
    idle = np.flatnonzero(~jacobian.any(axis=0)).tolist()
    if not idle:
        return None
    return f"the parameters at {idle} have no effect where the search ended. Try another w0"


class Model:
    """``f(w, x)`` as a map from a flat w to flat predictions.

    Attributes
    ----------
    first : array
        The predictions at the start, in their own shape.
    design : array of shape (m, p), or None
        The Jacobian, for as long as f is taken to be linear in w.
    """

    def __init__(
        self, f: Callable[[Any, Any], Any], x: Any, w0: Array, z_shape: tuple[int, ...]
    ) -> None:
        self._f, self._w_shape = f, w0.shape
        self._x = _as_inputs(x, np.float64)
        try:
            first = f(w0.copy(), self._x)
        except (IndexError, TypeError):  # Integers in x may be indices.
            self._x = _as_inputs(x, np.int64)
            first = f(w0.copy(), self._x)
        self.first = as_finite(first, "f(w0, x)")
        if self.first.shape in {(), (1,)} and math.prod(z_shape) > 1:  # one constant for all rows
            self.first = np.full(z_shape, self.first.item())
        self.start = w0.ravel()
        self._last = self.start.tobytes(), self.first.flatten()
        self._differences = AdaptiveJacobian(self, self.start)
        self._offset = self(np.zeros(w0.size))
        self.design = self._find_design()
        self.confirm_linear(self.start)

    def __call__(self, w: Array) -> Array:
        """The predictions; NaN where w is outside the function's domain. The last are kept."""
        if w.tobytes() != self._last[0]:
            self._last = w.tobytes(), self._evaluate(w)
        return self._last[1]

    def _evaluate(self, w: Array) -> Array:
        try:
            values = as_real(self._f(w.reshape(self._w_shape).copy(), self._x), "f(w, x)")
            return values.repeat(self.first.size) if values.size == 1 else values.flatten()
        except (ArithmeticError, ValueError):
            return np.full(self.first.size, np.nan)

    def _find_design(self) -> Array | None:
        design = np.empty((self.first.size, len(self.start)), order="F")
        # The huge step drowns the offset, whose rounding would otherwise blur the column.
        step = 2.0**100 if self._offset.any() else 1.0
        for column, unit in zip(design.T, np.eye(len(self.start)), strict=True):
            np.subtract(self(step * unit), self._offset, out=column)
        design /= step
        return design if np.isfinite(design).all() else None

    def confirm_linear(self, w: Array) -> bool:
        """Whether f is linear at w and at scattered points around it. If not, forget the design."""
        if self.design is None:
            return False
        effects, offset = np.array([norm(column) for column in self.design.T]), norm(self._offset)
        reach = np.abs(w) + (norm(self.first.ravel()) or 1) / np.where(effects, effects, 1)
        scatter = reach * np.random.default_rng(0).uniform(0.5, 2, len(w))
        for point in (w, w + scatter, w - scatter):
            slack = 64 * EPSILON * (offset + effects @ np.abs(point))
            if not norm(self(point) - self._offset - self.design @ point) <= slack < np.inf:
                self.design = None
                return False
        return True

    @staticmethod
    def rounding(w: Array, values: Array, jacobian: Array) -> float:
        """The norm of the error to expect in predictions, whose terms may have cancelled."""
        effects = np.array([norm(column) for column in jacobian.T])
        return EPSILON * (norm(values) + float(effects @ np.abs(w)))

    def rank(self, plane: Tangent) -> int:
        """How many of the plane's directions are real, and not errors of finite differences."""
        return int(np.count_nonzero(plane.strengths > (1e-7 if self.design is None else 0)))

    def jacobian(self, w: Array) -> Array:
        if self.design is not None:
            return self.design
        return self._differences(w)


def _as_inputs(x: Any, integer_type: type) -> Any:
    """Numbers as a wide, read-only array, so that x**2 cannot wrap around; the rest as it is."""
    if x is None or isinstance(x, dict | tuple) or hasattr(x, "columns"):
        return x
    array = np.asarray(x)
    if array.dtype.kind in "fiu":
        wide = as_finite(x, "x")
        array = wide if array.dtype.kind == "f" else array.astype(integer_type)
    array = array.view()
    array.flags.writeable = False
    return array
