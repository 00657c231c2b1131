"""Minimax fits: the least possible largest error.

Sequential linear programming in a trust region (Madsen 1975), with SciPy's SLSQP to take over
where that stalls.
"""

import numpy as np
from scipy import optimize

from .._data.checks import Array
from .least_squares import least_squares, projection
from .model import STALLED, Model, Solution, idle_parameters, tangent

_TOLERANCES = {"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9}


def minimax(model: Model, z: Array) -> Solution:
    """Minimise ``max |model(w) - z|``, starting from the least-squares fit."""
    ones = np.ones(len(z))
    start = least_squares(model, z, ones).w if model.design is None else projection(model, z, ones)
    solution = _linear_programs(model, start, z)
    for _ in range(5):
        if solution.problem != STALLED:
            break
        solution = _linear_programs(model, _follow_curvature(model, solution.w, z), z)
    return solution


def _linear_programs(model: Model, w: Array, z: Array) -> Solution:
    """Solve the problem on the tangent plane, repeatedly, within a trust region.

    For a linear model the first program is the whole problem.
    """
    radius = 1.0 if model.design is None else np.inf
    size = np.sqrt(len(z))  # A step of 1 then moves a typical prediction by the worst error.
    for _ in range(40):
        values, jacobian = model(w), model.jacobian(w)
        errors, plane = values - z, tangent(jacobian)
        worst, rounding = np.abs(errors).max(), 8 * model.rounding(w, values, jacobian) / size
        if worst <= rounding:
            return Solution(w, model.rank(plane))
        limits = np.minimum(radius * plane.strengths, 2)
        u, predicted = _chebyshev_step(size * plane.basis, errors / worst, limits)
        trial = w + plane.steps @ u * (size * worst)
        gain = 1 - np.abs(model(trial) - z).max() / worst
        w = trial if gain > 0 else w
        solved = model.design is not None and abs(gain - predicted) < 1e-10
        if solved or predicted <= 1e-10 + rounding / worst:
            problem = idle_parameters(jacobian) if model.design is None else None
            return Solution(w, model.rank(plane), problem)
        if not gain > predicted / 4:
            radius = np.abs(u / plane.strengths).max() / 4
        elif gain > predicted * 3 / 4:
            radius *= 3
    return Solution(w, model.rank(plane), STALLED)


def _follow_curvature(model: Model, w: Array, z: Array) -> Array:
    """A better w. Linear programs crawl when no more errors are worst than there are parameters."""
    sizes, plane = np.abs(model(w) - z), tangent(model.jacobian(w))
    worst, rows = sizes.max(), np.argsort(-sizes)[:1000]
    steps = plane.steps[:, : model.rank(plane)] * worst

    def margins(v: Array) -> Array:
        """v holds the step, and then the bound on the errors."""
        errors = (model(w + steps @ v[:-1]) - z)[rows] / worst
        return v[-1] + np.concatenate([errors, -errors])

    def slopes(v: Array) -> Array:
        jacobian = model.jacobian(w + steps @ v[:-1])[rows] @ steps / worst
        return np.column_stack([np.vstack([jacobian, -jacobian]), np.ones(2 * len(rows))])

    start = np.append(np.zeros(steps.shape[1]), 1)
    result = optimize.minimize(
        lambda v: (v[-1], start.copy()),
        start,
        jac=True,
        method="SLSQP",
        constraints={"type": "ineq", "fun": margins, "jac": slopes},
        options={"ftol": 1e-13, "maxiter": 200},
    )
    trial = w + steps @ result.x[:-1]
    return trial if np.abs(model(trial) - z).max() < worst else w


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
            options=_TOLERANCES | {"presolve": False},  # It would find nothing to remove.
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
