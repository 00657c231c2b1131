"""Softmax regression, by trust-region steps on the Gauss-Newton Hessian."""

import numpy as np

from .._data.checks import Array, Numbers
from .._data.probabilities import softmax_rows
from .._numerics.norms import column_norms
from .._util.chunks import CHUNK_SIZE, row_chunks
from ..costs.classification import softmax_loss
from .model import Model, Solution, tangent
from .newton import newton

_STILL_FALLING = (
    "the loss is still falling. If some classes can be told apart without error, it has no "
    "minimum; soft targets, such as 0.99 for the true class, give it one"
)


def softmax_regression(model: Model, targets: Numbers, shares: Array) -> Solution:
    # From zero, no linear model starts with saturated probabilities, and so with no curvature.
    w = model.start if model.design is None else np.zeros(len(model.start))
    for _ in range(3):  # A restart measures the scales anew.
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
        classes = np.arange(model.first.shape[1])
        self._wanted = (targets.T if targets.ndim == 2 else classes[:, None] == targets)[1:]
        contrasts = self._contrasts(start)
        # Whitening cures a linear model's ill-conditioning for good. Elsewhere it would not last.
        if self.linear:
            self.slopes, self.steps, _ = tangent(contrasts)
        else:
            self.steps = np.diag(1 / column_norms(contrasts))

    def _contrasts(self, w: Array) -> Array:
        """Derivatives of logits less the first class's, since a shift of them all has no effect.

        Each parameter has a column, which holds one class after another.
        """
        jacobian = self.model.jacobian(w).T.reshape(len(w), *self.model.first.shape).mT
        contrasts = np.subtract(jacobian[:, 1:], jacobian[:, :1], order="C")
        contrasts[..., self.shares == 0] = 0
        return contrasts.reshape(len(w), -1).T

    def w(self, u: Array) -> Array:
        return self.start + self.steps @ u

    def logits(self, u: Array) -> Array:
        return self.model(self.w(u)).reshape(self.model.first.shape)

    def loss(self, u: Array) -> float:
        logits = self.logits(u)
        if not np.isfinite(logits).all():
            return np.inf
        return softmax_loss(self.targets, logits, sample_weight=self.shares)

    def derivatives(self, u: Array) -> tuple[Array, Array]:
        """The gradient and the Hessian, which is the mean covariance of a row's slopes."""
        if not self.linear:
            self.slopes = self._contrasts(self.w(u)) @ self.steps
        chances = softmax_rows(self.logits(u)).T[1:]
        slopes, hessian = self.slopes.T.reshape(len(u), *chances.shape), np.zeros((len(u), len(u)))
        for rows in row_chunks(len(self.shares), len(chances), CHUNK_SIZE // 2):
            weighted = slopes[..., rows] * chances[:, rows]
            spread = slopes[..., rows] - weighted.sum(axis=1, keepdims=True)
            weighted *= self.shares[rows]
            hessian += weighted.reshape(len(u), -1) @ spread.reshape(len(u), -1).T
        return ((chances - self._wanted) * self.shares).ravel() @ self.slopes, hessian

    def minimize(self) -> Solution:
        if not self.steps.size:
            return Solution(self.start, 0)
        # A model that bends converges more slowly, and at first moves a typical logit by only 1.
        u, step, settled = newton(
            self.loss,
            self.derivatives,
            np.zeros(self.steps.shape[1]),
            tolerance=1e-11 if self.linear else 1e-15,
            least_unit=1,
            max_steps=300,
            reach=np.inf if self.linear else np.sqrt(len(self.shares)),
        )
        rank = len(u) if self.linear else self.model.rank(tangent(self.slopes))
        # On separable classes the gradient vanishes too, but Newton's step does not.
        falling = not (settled and np.abs(self.slopes @ step).max() < 1e-3)
        return Solution(self.w(u), rank, _STILL_FALLING if falling else None)
