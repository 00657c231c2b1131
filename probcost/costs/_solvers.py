"""Minimisers of the squared, sup and softmax costs of a model's predictions.

Each works in coordinates in which SciPy's absolute tolerances mean the same for any units.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import optimize

from .._checks import Array
from ._model import Model, column_norms, norm, tangent
from ._rows import Numbers
from .classification import softmax, softmax_loss

_STALLED = "the search stopped before it reached a minimum. Try another w0"


class Solution(NamedTuple):
    w: Array
    rank: int
    problem: str | None = None  # Why w is not a minimum, and what to try.
    normal_residual: float | None = None


def least_squares(model: Model, z: Array, weights: Array) -> Solution:
    """Minimise ``sum weights (model(w) - z)^2``."""
    w, root = model.start, np.sqrt(weights / weights.max())
    if model.design is not None:
        plane = tangent(root[:, None] * model.design)
        for _ in range(3):  # The repeats remove the rounding error that a distant w0 leaves.
            w = w + plane.steps @ (root * (z - model(w)) @ plane.basis)
        return _judge_least_squares(model, w, z, root)
    for _ in range(4):  # A restart measures the scales anew.
        w = _descend(model, w, z, root)
        solution = _judge_least_squares(model, w, z, root)
        if not solution.problem:
            break
    return solution


def _descend(model: Model, start: Array, z: Array, root: Array) -> Array:
    size = norm(root * (model(start) - z))
    if not size:
        return start
    units = size / column_norms(root[:, None] * model.jacobian(start))
    # A parameter with little effect yet, such as the rate of a tiny term, must not leap.
    units = np.where(start == 0, units, np.minimum(units, np.abs(start)))
    result = optimize.least_squares(
        lambda u: root * (model(start + units * u) - z) / size,
        np.zeros(len(start)),
        lambda u: root[:, None] * model.jacobian(start + units * u) * (units / size),
        ftol=1e-15,
        xtol=1e-15,
        gtol=1e-15,
        max_nfev=500,
    )
    return start + units * result.x


def _judge_least_squares(model: Model, w: Array, z: Array, root: Array) -> Solution:
    """At a minimum, the residual is orthogonal to the derivative in every parameter."""
    values, jacobian = root * model(w), root[:, None] * model.jacobian(w)
    residual, rounding = values - root * z, model.rounding(w, values, jacobian)
    along = float(np.abs(residual @ jacobian / column_norms(jacobian)).max())
    plane = tangent(jacobian)
    # Finite differences cannot resolve weaker directions than this.
    removable = norm((residual @ plane.basis)[plane.strengths > 1e-7])
    problem = _STALLED if not removable <= 1e-4 * norm(residual) + 100 * rounding else None
    if model.design is None and norm(residual) > 100 * rounding:
        problem = _idle_parameters(jacobian) or problem
    # The direction of a residual that is only rounding error means nothing.
    cosine = along / norm(residual) if along > rounding else 0.0
    return Solution(w, len(plane.strengths), problem, cosine)


def _idle_parameters(jacobian: Array) -> str | None:
    idle = np.flatnonzero(~jacobian.any(axis=0)).tolist()
    if not idle:
        return None
    return f"the parameters at {idle} have no effect where the search ended. Try another w0"


def minimax(model: Model, z: Array) -> Solution:
    """Minimise ``max |model(w) - z|`` by linear programs on the tangent plane, in a trust region.

    For a linear model the first program is the whole problem.
    """
    fitted = least_squares(model, z, np.ones(len(z))).w
    w = min(fitted, model.start, key=lambda w: np.abs(model(w) - z).max())
    radius = 1.0 if model.design is None else np.inf
    for _ in range(300):
        values, jacobian = model(w), model.jacobian(w)
        errors, plane = values - z, tangent(jacobian)
        worst, rank = np.abs(errors).max(), len(plane.strengths)
        # In these units, a step of 1 moves a typical prediction by the worst error.
        size = np.sqrt(len(z))
        rounding = 8 * model.rounding(w, values, jacobian) / size
        if worst <= rounding:
            return Solution(w, rank)
        limits = np.minimum(radius * plane.strengths, 2)
        u, promised = _chebyshev_step(size * plane.basis, errors / worst, limits)
        trial = w + plane.steps @ u * (size * worst)
        gain = 1 - np.abs(model(trial) - z).max() / worst
        w = trial if gain > 0 else w
        if promised <= 1e-10 + rounding / worst:
            return Solution(w, rank, _idle_parameters(jacobian) if model.design is None else None)
        if not gain > promised / 4:
            radius = np.abs(u / plane.strengths).max() / 4
        elif gain > promised * 3 / 4:
            radius *= 3
    return Solution(w, rank, _STALLED)


def _chebyshev_step(basis: Array, errors: Array, limits: Array) -> tuple[Array, float]:
    """The u within limits that minimises ``max |errors + basis @ u|``, and 1 less that maximum.

    Few rows decide the answer, so the program starts with some and adds those that it violates.
    """
    rank, batch = len(limits), 10 * len(limits) + 50
    rows = np.union1d(np.arange(0, len(errors), len(errors) // batch + 1), np.abs(errors).argmax())
    while True:
        result = optimize.linprog(
            np.append(np.zeros(rank), 1),
            A_ub=np.column_stack([np.vstack([basis[rows], -basis[rows]]), -np.ones(2 * len(rows))]),
            b_ub=np.concatenate([-errors[rows], errors[rows]]),
            bounds=[*zip(-limits, limits, strict=True), (0, None)],
            options={"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9},
        )
        if not result.success:
            raise RuntimeError(f"The linear program of a minimax fit failed: {result.message}")
        u = result.x[:rank]
        sizes = np.abs(errors + basis @ u)
        violated = np.flatnonzero(sizes > sizes[rows].max() + 1e-11)
        if not len(violated):
            return u, 1 - float(sizes.max())
        # The worst rows are often neighbours, so take a spread of the others too.
        violated = violated[np.argsort(-sizes[violated])]
        rows = np.union1d(rows, violated[:: len(violated) // batch + 1])


def softmax_regression(model: Model, targets: Numbers, shares: Array) -> Solution:
    """Minimise the softmax loss by trust-region steps on its Gauss-Newton Hessian."""
    # From zero, no linear model starts with saturated probabilities and so no curvature.
    w = model.start if model.design is None else np.zeros(len(model.start))
    for _ in range(1 if model.design is not None else 3):
        w, rank, remaining = _newton(model, w, targets, shares)
        if remaining < 1e-3:
            return Solution(w, rank)
    separable = (
        "the logits keep growing. If some classes can be told apart without error, the loss has no "
        "minimum; soft targets, such as 0.99 for the true class, give it one"
    )
    return Solution(w, rank, separable)


def _newton(
    model: Model, start: Array, targets: Numbers, shares: Array
) -> tuple[Array, int, float]:
    """The parameters, the rank, and the most that another step would change a logit."""
    shape = len(targets), model.first.shape[-1]
    row_scale = np.sqrt(shares)[:, None, None]
    unscale = np.divide(
        1, row_scale[:, 0], out=np.zeros((len(shares), 1)), where=row_scale[:, 0] > 0
    )

    def contrasts(w: Array) -> Array:
        """Derivatives (n, k, p) against the first class: a shift of all logits has no effect."""
        jacobian = model.jacobian(w).reshape(*shape, -1)
        return row_scale * (jacobian - jacobian[:, :1])

    first = contrasts(start).reshape(-1, len(start))
    # Whitening cures a linear model's ill-conditioning for good. Elsewhere it would not last.
    steps = np.diag(1 / column_norms(first)) if model.design is None else tangent(first).steps
    del first
    if not steps.size:
        return start, 0, 0.0

    @lru_cache(maxsize=1)
    def slopes_at(key: bytes) -> Array:
        moved = start + steps @ np.frombuffer(key)
        return (contrasts(moved).reshape(-1, len(start)) @ steps).reshape(*shape, -1)

    def slopes(u: Array) -> Array:
        return slopes_at((u if model.design is None else np.zeros(len(u))).tobytes())

    def loss(u: Array) -> tuple[float, Array]:
        logits = model(start + steps @ u).reshape(shape)
        if not np.isfinite(logits).all():
            return np.inf, np.zeros(len(u))
        value, gradient = softmax_loss(targets, logits, sample_weight=shares, grad=True)
        return value, np.tensordot(gradient * unscale, slopes(u))

    def hessian(u: Array) -> Array:
        chances = softmax(np.nan_to_num(model(start + steps @ u).reshape(shape)))
        spread = slopes(u) - chances[:, None] @ slopes(u)
        spread *= np.sqrt(chances)[..., None]
        rows = spread.reshape(-1, len(u))
        return rows.T @ rows + 1e-14 * np.eye(len(u))

    options = {"gtol": 1e-10, "maxiter": 300}
    result = optimize.minimize(
        loss,
        np.zeros(steps.shape[1]),
        jac=True,
        hess=hessian,
        method="trust-exact",
        options=options,
    )
    step = -np.linalg.solve(result.hess, result.jac)
    remaining = float(np.abs(slopes(result.x) @ step * unscale).max())
    # The loss is flat to rounding near its minimum, but its gradient still points the way.
    u = result.x + step if remaining < 1e-3 and model.design is not None else result.x
    rank = len(u) if model.design is not None else _rank(slopes(u).reshape(-1, len(u)))
    return start + steps @ u, rank, remaining


def _rank(jacobian: Array) -> int:
    return int(np.count_nonzero(tangent(jacobian).strengths > 1e-7))
