"""The evidence's derivatives, from a second pass over the blocks.

With alpha = C^-1 r and W = alpha alpha' - C^-1, the gradient is trace(W dC) / 2. Within a block dC
is the kernel's own, and between blocks it is that of the points' Nyström approximation Q. The
curvature is the average information (Gilmour, Thompson and Cullis 1995), which needs dC alpha.
"""

from dataclasses import replace

import numpy as np

from ...._data.checks import Array
from ....kernels.pairs import Grid, TimesBoth, TimesRight, Total
from ..base import Evidence, Noise, residual_weights
from ..workers import Shared, added
from .system import System, block_pairs

_ROUGHLY = 0.03  # the tolerance of the solve for the information, which only steers a search


def with_derivatives(system: System, targets: Array, noise: Noise, order: int) -> Evidence:
    solution, terms, layout, basis = (
        system.solve(targets),
        system.terms,
        system.layout,
        system.basis,
    )
    weights, points = residual_weights(solution.gram), len(basis)
    w, b, alpha = (part @ weights for part in (solution.w, solution.b, solution.solved))
    results = list(Shared(system).map(_of_task, layout.tasks, w[:points], alpha, order))
    gradient, among, shifts = added(result[:3] for result in results)
    pairs = Grid(basis.points, basis.points)
    pullback = terms.rest.evaluate(pairs)[1]
    gradient += pullback(-0.25 * basis.inverse.T @ (among + among.T) @ basis.inverse, Total(pairs))
    rows = np.concatenate(layout.blocks)
    in_noise = noise.jacobian[:, rows] @ np.concatenate([result[3] for result in results])

    def in_order(*groups: Array) -> Array:
        """The derivatives of the rest, the curves and the labels, as the kernel has them."""
        return np.concatenate(groups)[np.argsort(np.argsort(terms.of_entries, kind="stable"))]

    of_curves, of_labels = terms.jacobian(1), np.repeat(terms.jacobian(2), layout.levels.counts, 1)
    gradient = in_order(
        gradient,
        0.5 * of_curves @ (w**2 + system.covariance.diagonal() - 1)[points:],
        0.5 * of_labels @ (b**2 + system.label_variances - 1),
    )
    evidence = replace(system.evidence(solution), gradient=noise.complete(gradient, in_noise))
    if order < 2:
        return evidence
    F, Z = system.loadings
    products = shifts @ F[:, :points].T
    products[:, rows] += np.hstack([result[4] for result in results])
    products = in_order(products, (of_curves * w[points:]) @ F[:, points:].T, (of_labels * b) @ Z.T)
    products = noise.complete(products, noise.jacobian * alpha)
    absorbed = products @ solution.solved[:, :-1]  # by the estimated mean
    information = system.solve(products.T.copy(), _ROUGHLY).gram
    information -= absorbed @ np.linalg.solve(solution.gram[:-1, :-1], absorbed.T)
    return replace(evidence, information=0.5 * information, data_gradient=0.5 * products @ alpha)


def _of_task(system: System, task: range, w: Array, alpha: Array, order: int) -> list[Array]:
    """Sums over some blocks: the gradient through their rows, what pulls on the points' covariance,
    and the coefficients of the part of dC alpha that all blocks share. Then for their rows: the
    derivative in the noise, and the rest of dC alpha.
    """
    basis, kernel, points = system.basis, system.terms.rest, len(system.basis)
    grid = Grid(basis.points, basis.points)
    among_points = kernel.evaluate(grid)[1]

    def of_block(i: int) -> tuple[Array, ...]:
        rows = system.layout.blocks[i]
        features, own = system.loadings.dense[rows, :points], alpha[rows]
        inverse, with_w, uncertain = system.block(i)
        within = np.outer(own, own) - inverse + uncertain @ inverse
        across = np.outer(own, w) - inverse @ with_w[:, :points] - within @ features
        pairs = block_pairs(system.layout.X[rows], basis)
        pullback = kernel.evaluate(pairs)[1]
        gradient = pullback(np.hstack([across @ basis.inverse, 0.5 * within]), Total(pairs))
        shift, products = np.zeros((len(gradient), points)), np.zeros((len(gradient), len(rows)))
        if order == 2 and gradient:
            inside = own @ features
            others = np.append((w - inside) @ basis.inverse, own)
            both = np.array(pullback(None, TimesBoth(pairs, own, others)))
            moved = np.array(among_points(None, TimesRight(grid, inside @ basis.inverse)))
            shift = (both[:, len(rows) : len(rows) + points] - moved) @ basis.inverse.T
            products = both[:, : len(rows)] - shift @ features.T
        return np.array(gradient), across.T @ features, shift, 0.5 * within.diagonal(), products

    *sums, in_noise, products = zip(*map(of_block, task), strict=True)
    return [*map(np.add.reduce, map(np.array, sums)), np.concatenate(in_noise), np.hstack(products)]
