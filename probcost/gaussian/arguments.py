"""From what users pass to checked arrays and covariances."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import bandwidth, cholesky, lapack

from .._data.checks import Array, as_finite, as_real, at_index, first_index
from .._numerics.constants import EPSILON
from .cholesky import NotSemidefiniteError, Root, root_of_matrix
from .covariance import Covariance, Dense, Diagonal, Indices, Matrix


def as_vector(value: ArrayLike, name: str, size: int | None = None) -> Array:
    """A new vector. A scalar is repeated to the size."""
    array = as_finite(value, name)
    if array.ndim == 0:
        return np.full(1 if size is None else size, array)
    if array.ndim > 1 or len(array) != (size if size is not None else len(array) or 1):
        wanted = "a non-empty vector" if size is None else f"a vector of length {size}"
        raise ValueError(f"{name} must be {wanted}, but has shape {array.shape}.")
    return array.copy()


def as_mean(mean: ArrayLike) -> tuple[Array, int | None]:
    """The mean as a vector, and the dimension if it fixes one, as a scalar does not."""
    array = np.asanyarray(mean)
    vector = as_vector(array, "mean")
    return vector, len(vector) if array.ndim else None


def as_variances(value: ArrayLike, name: str, size: int | None) -> Array:
    variances = as_vector(value, name, size)
    _refuse_negative(variances, name)
    return variances


def _refuse_negative(diagonal: Array, name: str) -> None:
    if diagonal.min() < 0:
        index = first_index(diagonal < 0)
        raise ValueError(f"{name} is negative, {diagonal[index]:g}, for coordinate {index[0]}.")


def as_covariance(value: ArrayLike, name: str, dim: int | None) -> Covariance:
    """A scalar, a vector of variances or a matrix, in `dim` dimensions if that is given."""
    array = as_real(value, name)
    if array.ndim < 2:
        return Diagonal(as_variances(array, name, dim))
    matrix = as_square(array, name, dim)
    variances = matrix.diagonal()
    _refuse_negative(variances, name)
    if _is_diagonal(matrix):
        return Diagonal(variances.copy())
    std, allowance = np.sqrt(variances), _allowance(value)
    matrix = _symmetrised(matrix, std, allowance, name)
    try:
        if not std.all() and matrix[std == 0].any():
            raise NotSemidefiniteError("a coordinate with no variance has a covariance")
        return Matrix(matrix, std, root_of_matrix(matrix, std, allowance))
    except NotSemidefiniteError as error:
        raise ValueError(f"{name} is not positive semidefinite: {error}.") from None


def as_inverse(value: ArrayLike, name: str, dim: int | None) -> Covariance:
    """The covariance that has this precision."""
    precision = as_covariance(value, name, dim)
    if precision.rank < precision.dim:
        raise ValueError(
            f"{name} is singular (rank {precision.rank} of {precision.dim}), so some direction "
            "would have infinite variance."
        )
    if isinstance(precision, Diagonal):
        return Diagonal(1 / precision.variances)
    # Reversing the coordinates makes the inverse of the Cholesky factor a Cholesky factor.
    reverse = cholesky(precision.matrix()[::-1, ::-1], lower=True, check_finite=False)
    return Dense(Root(np.asfortranarray(lapack.dtrtri(reverse, lower=True)[0].T[::-1, ::-1])))


def as_noise(noise: ArrayLike | None, precision: ArrayLike | None, dim: int) -> Covariance:
    if precision is None:
        return as_covariance(0.0 if noise is None else noise, "noise", dim)
    if noise is not None:
        raise ValueError("Give noise or noise_precision, not both.")
    return as_inverse(precision, "noise_precision", dim)


def as_square(value: ArrayLike, name: str, dim: int | None) -> Array:
    matrix = as_finite(value, name)
    if matrix.ndim != 2 or matrix.shape != (dim or len(matrix) or 1,) * 2:
        wanted = "square" if dim is None else f"{dim} x {dim}"
        raise ValueError(f"As a matrix, {name} must be {wanted}, but has shape {matrix.shape}.")
    return matrix


def _allowance(value: ArrayLike) -> float:
    """The error to forgive in a correlation: half the digits of the type it was computed in."""
    dtype = np.asarray(value).dtype
    return max(EPSILON, float(np.finfo(dtype).eps) if dtype.kind == "f" else 0) ** 0.5


def _symmetrised(matrix: Array, std: Array, allowance: float, name: str) -> Array:
    """A new, exactly symmetric matrix."""
    if (matrix == matrix.T).all():
        return matrix.copy()
    uneven = np.abs(matrix - matrix.T) > np.outer(allowance * std, std)
    if uneven.any():
        index = first_index(uneven)
        raise ValueError(
            f"{name} is not symmetric: it has {matrix[index]}{at_index(index)}, "
            f"but {matrix.T[index]} across the diagonal."
        )
    return 0.5 * matrix + 0.5 * matrix.T


def as_linear_map(A: Any, dim: int) -> Array:
    """A matrix with `dim` columns. A diagonal one comes back as its diagonal."""
    if hasattr(A, "toarray"):  # A SciPy sparse matrix.
        if A.shape == (dim, dim) and A.count_nonzero() == np.count_nonzero(A.diagonal()):
            return as_finite(A.diagonal(), "The diagonal of A")
        A = A.toarray()
    array = as_finite(A, "A")
    if array.ndim == 0:
        return np.full(dim, array)
    if array.ndim == 1 and dim == 1:  # It cannot be a longer row.
        array = array[:, None]
    if array.ndim > 2 or array.shape[-1] != dim or not array.size:
        raise ValueError(f"A must have shape (m, {dim}), not {array.shape}.")
    matrix = np.atleast_2d(array)
    return matrix.diagonal() if len(matrix) == dim and _is_diagonal(matrix) else matrix


def _is_diagonal(matrix: Array) -> bool:
    return bandwidth(matrix) == (0, 0)


def as_indices(indices: ArrayLike, dim: int) -> Indices:
    """Distinct positions, from integers, a boolean mask or a slice."""
    if isinstance(indices, slice):
        return np.arange(dim)[indices]
    array = np.atleast_1d(indices)
    if array.dtype == bool and array.shape == (dim,):
        return np.flatnonzero(array)
    if array.ndim > 1 or (array.size and array.dtype.kind not in "iu"):
        raise ValueError(f"indices must be integers, a slice or {dim} booleans, not {indices!r}.")
    outside = (array < -dim) | (array >= dim)
    if outside.any():
        raise ValueError(f"Index {array[outside][0]} is out of range for {dim} dimensions.")
    positions = array.astype(np.intp) % dim
    counts = np.bincount(positions, minlength=1)
    if counts.max() > 1:
        raise ValueError(f"indices name coordinate {counts.argmax()} more than once.")
    return positions


def as_points(x: ArrayLike, name: str, dim: int) -> tuple[Array, bool]:
    """Points as rows, and whether there was just one, without an axis of its own."""
    array = as_real(x, name)
    if array.ndim == 2 and array.shape[1] == dim:
        return array, False
    if array.shape == (dim,):
        return array[None], True
    if dim == 1 and array.ndim < 2:
        return array.reshape(-1, 1), array.ndim == 0
    raise ValueError(f"{name} must have shape ({dim},) or (n, {dim}), not {array.shape}.")
