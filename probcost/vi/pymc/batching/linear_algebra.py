"""Rules for products, factorisations and solves."""

from functools import partial
from typing import Any

import numpy as np
import scipy

from .rules import Kernel, rule


@rule("Dot")
def _product(node: Any, examples: list[Any], varying: list[bool]) -> Kernel | None:
    a, b = examples
    shape, inner = a.shape[1:-1] + b.shape[2:], a.shape[-1]
    left, right = (a.size // max(inner, 1), inner), (inner, b.size // max(inner, 1))

    def kernel(a: Any, b: Any) -> Any:
        a, b = a.reshape(len(a), *left), b.reshape(len(b), *right)
        # With one side shared, the whole batch is a single matrix product.
        if len(b) == 1:
            return (a.reshape(-1, inner) @ b[0]).reshape(len(a), *shape)
        if len(a) == 1:
            flipped = b.mT.reshape(-1, inner) @ a[0].T
            return flipped.reshape(len(b), right[1], left[0]).mT.reshape(len(b), *shape)
        return (a @ b).reshape(len(a), *shape)

    return kernel if a.size and b.size else None


def _nan_if_singular(function: Kernel, examples: list[Any]) -> Kernel:
    """NumPy refuses a whole batch for one bad matrix, so halve the batch to find it."""

    def kernel(*batches: Any) -> Any:
        rows = max(map(len, batches))
        try:
            return function(*batches)
        except np.linalg.LinAlgError:
            if rows == 1:
                return np.full(examples[-1].shape, np.nan)
            halves = slice(rows // 2), slice(rows // 2, rows)
            parts = [kernel(*[b[half] if len(b) > 1 else b for b in batches]) for half in halves]
            return np.concatenate(parts)

    return kernel


@rule("Cholesky")
def _cholesky(node: Any, examples: list[Any], varying: list[bool]) -> Kernel:
    return _nan_if_singular(partial(np.linalg.cholesky, upper=not node.op.lower), examples)


@rule("MatrixInverse")
def _inverse(node: Any, examples: list[Any], varying: list[bool]) -> Kernel:
    return _nan_if_singular(np.linalg.inv, examples)


@rule("Solve")
def _solve(node: Any, examples: list[Any], varying: list[bool]) -> Kernel | None:
    symmetric = node.op.assume_a in ("sym", "her", "pos")
    if not (symmetric or node.op.assume_a == "gen"):
        return None
    lower = np.tri(examples[0].shape[-1], dtype=bool)
    given = lower if node.op.lower else lower.T  # of a symmetric matrix, one triangle is read

    def solve(a: Any, b: Any) -> Any:
        a = np.where(given, a, a.mT) if symmetric else a
        return np.linalg.solve(a, b.reshape(*b.shape[:2], -1)).reshape(-1, *b.shape[1:])

    return _nan_if_singular(solve, examples)


@rule("Det", "SLogDet")
def _determinant(node: Any, examples: list[Any], varying: list[bool]) -> Kernel:
    return np.linalg.det if len(node.outputs) == 1 else lambda a: list(np.linalg.slogdet(a))


def _substitute(a: Any, b: Any, lower: bool) -> Any:
    """Solve triangular systems, looping over the batch or over the rows, whichever is shorter."""
    rows, n = max(len(a), len(b)), a.shape[1]
    x = np.array(np.broadcast_to(b, (rows, *b.shape[1:])), dtype=float).reshape(rows, n, -1)
    if rows < n:
        for i in range(rows):
            x[i] = scipy.linalg.blas.dtrsm(1.0, a[i % len(a)], x[i], lower=lower)
    else:
        for i in range(n) if lower else reversed(range(n)):
            solved = slice(i) if lower else slice(i + 1, n)
            x[:, i] = (x[:, i] - (a[:, i, None, solved] @ x[:, solved])[:, 0]) / a[:, i, i, None]
    return x.reshape(rows, *b.shape[1:])


@rule("SolveTriangular")
def _triangular_solve(node: Any, examples: list[Any], varying: list[bool]) -> Kernel | None:
    if node.op.unit_diagonal:
        return None
    return partial(_substitute, lower=node.op.lower)


@rule("CholeskySolve")
def _cholesky_solve(node: Any, examples: list[Any], varying: list[bool]) -> Kernel:
    def kernel(factor: Any, b: Any) -> Any:
        lower = factor if node.op.lower else factor.mT
        return _substitute(lower.mT, _substitute(lower, b, lower=True), lower=False)

    return kernel
