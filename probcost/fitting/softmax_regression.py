"""Softmax regression, by trust-region steps on the Gauss-Newton Hessian."""

import numpy as np
from scipy import optimize

from .._data.checks import Array, Numbers
from .._numerics.norms import column_norms
from ..costs.classification import softmax, softmax_loss
from .model import Model, Solution, tangent

_STILL_FALLING = (
    "the loss is still falling. If some classes can be told apart without error, it has no "
    "minimum; soft targets, such as 0.99 for the true class, give it one"
)


def softmax_regression(model: Model, targets: Numbers, shares: Array) -> Solution:
    linear = model.design is not None
    # From zero, no linear model starts with saturated probabilities, and so with no curvature.
    w = np.zeros(len(model.start)) if linear else model.start
    for _ in range(1 if linear else 3):  # A restart measures the scales anew.
        solution = _ScaledLoss(model, w, targets, shares).minimize()
        if not solution.problem:
            break
        w = solution.w
    return solution


class _ScaledLoss:
    """The loss at ``w = start + steps @ u``, in coordinates u that have no units."""

    def __init__(self, model: Model, start: Array, targets: Numbers, shares: Array) -> None:
        self.model, self.start, self.targets, self.shares = model, start, targets, shares
        self.linear = model.design is not None
        contrasts = self._contrasts(start)
        # Whitening cures a linear model's ill-conditioning for good. Elsewhere it would not last.
        scaling = np.diag(1 / column_norms(contrasts))
        self.steps = tangent(contrasts).steps if self.linear else scaling
        self.steps *= np.sqrt(len(targets))
        self._slopes_at, self._slopes = np.zeros(self.steps.shape[1]), contrasts @ self.steps

    def _contrasts(self, w: Array) -> Array:
        """Derivatives of logits less the first class's, since a shift of them all has no effect."""
        jacobian = self.model.jacobian(w).reshape(*self.model.first.shape, -1)
        contrasts = jacobian - jacobian[:, :1]
        contrasts[self.shares == 0] = 0
        return contrasts.reshape(-1, len(w))

    def slopes(self, u: Array) -> Array:
        if not self.linear and not np.array_equal(u, self._slopes_at):
            self._slopes_at, self._slopes = u.copy(), self._contrasts(self.w(u)) @ self.steps
        return self._slopes

    def w(self, u: Array) -> Array:
        return self.start + self.steps @ u

    def logits(self, u: Array) -> Array:
        return self.model(self.w(u)).reshape(self.model.first.shape)

    def loss(self, u: Array) -> tuple[float, Array]:
        logits = self.logits(u)
        if not np.isfinite(logits).all():
            return np.inf, np.zeros(len(u))
        value, gradient = softmax_loss(self.targets, logits, sample_weight=self.shares, grad=True)
        return value, gradient.ravel() @ self.slopes(u)

    def hessian(self, u: Array) -> Array:
        chances = softmax(np.nan_to_num(self.logits(u)))
        slopes = self.slopes(u).reshape(*chances.shape, -1)
        spread = slopes - chances[:, None] @ slopes
        spread *= np.sqrt(self.shares[:, None] * chances)[..., None]
        rows = spread.reshape(-1, len(u))
        return rows.T @ rows + 1e-14 * np.eye(len(u))

    def minimize(self) -> Solution:
        if not self.steps.size:
            return Solution(self.start, 0)
        result = optimize.minimize(
            self.loss,
            np.zeros(self.steps.shape[1]),
            jac=True,
            hess=self.hessian,
            method="trust-exact",
            options={"gtol": 1e-10, "maxiter": 300},
        )
        u, step = result.x, -np.linalg.solve(result.hess, result.jac)
        rank = len(u) if self.linear else self.model.rank(tangent(self.slopes(u)))
        # On separable classes the gradient vanishes too, but Newton's step does not.
        if not np.abs(self.slopes(u) @ step).max() < 1e-3:
            return Solution(self.w(u), rank, _STILL_FALLING)
        # The loss is flat to rounding near its minimum, but its gradient still points the way.
        return Solution(self.w(u + step if self.linear else u), rank)
