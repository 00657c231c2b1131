"""The public class."""

import math
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._data.checks import Array, Seed, as_count, as_finite, as_rng, at_index, first_index
from . import updates
from .arguments import (
    as_covariance,
    as_indices,
    as_inverse,
    as_linear_map,
    as_mean,
    as_noise,
    as_points,
    as_square,
    as_variances,
    as_vector,
)
from .cholesky import Root
from .covariance import Covariance, Dense, Diagonal, Matrix, diagonal_plus_factor, plus_factor
from .updates import ImpossibleError, apply


class Gaussian:
    """An immutable multivariate normal distribution.

    No result depends on the units of the coordinates. The covariance may be singular; the
    density is then that on the subspace which holds the mass. A diagonal covariance costs
    O(dim) in every operation that keeps it diagonal.

    Parameters
    ----------
    mean : float or array of shape (dim,)
    cov : float, or array of shape (dim,) or (dim, dim)
        One variance for all coordinates, a variance for each, or a covariance matrix.

    Examples
    --------
    >>> import probcost as pc
    >>> g = pc.Gaussian([0, 0], [[4, 2], [2, 2]])
    >>> g.condition([0], [2.0])
    Gaussian(mean=[1.], cov=[[1.]])
    >>> g.sample(1000, rng=0).shape
    (1000, 2)
    """

    _mean: Array
    _covariance: Covariance

    def __init__(self, mean: ArrayLike, cov: ArrayLike) -> None:
        mean, dim = as_mean(mean)
        self._set(mean, as_covariance(cov, "cov", dim))

    def _set(self, mean: Array, covariance: Covariance) -> None:
        if len(mean) < covariance.dim:
            mean = np.repeat(mean, covariance.dim)
        vars(self).update(_mean=mean, _covariance=covariance)

    @classmethod
    def _of(cls, mean: Array, covariance: Covariance) -> Self:
        gaussian = cls.__new__(cls)
        gaussian._set(mean, covariance)
        return gaussian

    @classmethod
    def from_precision(cls, mean: ArrayLike, precision: ArrayLike) -> Self:
        """The Gaussian with this inverse covariance: a scalar, a vector or a matrix.

        >>> Gaussian.from_precision([0, 0], [4, 100]).std
        array([0.5, 0.1])
        """
        mean, dim = as_mean(mean)
        return cls._of(mean, as_inverse(precision, "precision", dim))

    @classmethod
    def from_factor(cls, mean: ArrayLike, factor: ArrayLike, diagonal: ArrayLike = 0.0) -> Self:
        """The Gaussian with covariance ``factor @ factor.T + diag(diagonal)``.

        `factor` has shape (dim, k). With a positive `diagonal` and a small k, storage, draws and
        densities cost O(dim k). A Cholesky factor is used as it is.

        >>> Gaussian.from_factor(0, [[1], [2]], diagonal=1).cov
        array([[2., 2.],
               [2., 5.]])
        """
        factor = np.array(as_finite(factor, "factor"), order="F")
        if factor.ndim != 2 or not len(factor):
            raise ValueError(f"factor must have shape (dim, k), not {factor.shape}.")
        mean = as_vector(mean, "mean", len(factor))
        diagonal = as_variances(diagonal, "diagonal", len(factor))
        if not diagonal.any() and _is_cholesky(factor):
            return cls._of(mean, Dense(Root(factor)))
        return cls._of(mean, diagonal_plus_factor(diagonal, factor))

    @classmethod
    def from_rounded(cls, mean: ArrayLike, cov: ArrayLike, prior_variance: ArrayLike) -> Self:
        """The Gaussian with a covariance matrix that came from subtracting larger ones.

        Such a matrix, a Gaussian process's posterior for one, is positive semidefinite only up
        to rounding in `prior_variance`, a scalar or a vector. Its negative eigenvalues count as
        zero, whatever their size. It is factorised only when that is needed.

        >>> Gaussian.from_rounded(0, [[1, 0], [0, -1e-17]], prior_variance=2).std
        array([1., 0.])
        """
        mean, dim = as_mean(mean)
        matrix = as_square(cov, "cov", dim)
        matrix = matrix + matrix.T
        matrix *= 0.5
        np.fill_diagonal(matrix, np.maximum(matrix.diagonal(), 0))
        prior = as_variances(prior_variance, "prior_variance", len(matrix))
        return cls._of(mean, Matrix(matrix, np.sqrt(np.maximum(prior, matrix.diagonal()))))

    @property
    def dim(self) -> int:
        """The number of coordinates."""
        return self._covariance.dim

    @property
    def rank(self) -> int:
        """The dimension of the subspace that holds the mass."""
        return self._covariance.rank

    @property
    def is_diagonal(self) -> bool:
        """Whether the covariance is held as a vector of variances."""
        return isinstance(self._covariance, Diagonal)

    @property
    def mean(self) -> Array:
        """The mean, of shape (dim,)."""
        return _read_only(self._mean)

    @property
    def variance(self) -> Array:
        """The variance of each coordinate, of shape (dim,)."""
        return _read_only(self._covariance.variances)

    @cached_property
    def std(self) -> Array:
        """The standard deviation of each coordinate, of shape (dim,)."""
        return _read_only(np.sqrt(self.variance))

    @cached_property
    def cov(self) -> Array:
        """The covariance, of shape (dim, dim) however it is held."""
        return _read_only(self._covariance.matrix())

    @cached_property
    def precision(self) -> Array:
        """The inverse of the covariance, of shape (dim, dim)."""
        if self.rank < self.dim:
            raise ValueError(f"A singular Gaussian (rank {self.rank}) has no precision matrix.")
        return _read_only(self._covariance.precision())

    @cached_property
    def factor(self) -> Array:
        """The F of shape (dim, rank) that `unwhiten` applies: ``cov = F @ F.T``."""
        return _read_only(self._covariance.factor())

    @property
    def log_det(self) -> float:
        """The log determinant of the covariance; if singular, over its non-zero eigenvalues."""
        return self._covariance.log_det

    def entropy(self) -> float:
        """The entropy in nats, ``(rank log(2 pi e) + log_det) / 2``."""
        return self.rank / 2 - self._covariance.log_peak

    def logpdf(self, x: ArrayLike) -> Any:
        """The log density: a float for x of shape (dim,), an array for shape (n, dim).

        It is -inf off the support. In one dimension, x may also be a scalar or n values.

        >>> Gaussian(0, [[1, 1], [1, 1]]).logpdf([[1, 1], [1, 0]])
        array([-1.76551212,        -inf])
        """
        points, single = as_points(x, "x", self.dim)
        values = self._covariance.log_densities(points, self._mean)
        if math.isnan(values.sum()):
            if np.isnan(points).any():
                raise ValueError(f"x contains NaN{at_index(first_index(np.isnan(points)))}.")
            values[np.isnan(values)] = -np.inf  # Points at infinity.
        return float(values[0]) if single else values

    def pdf(self, x: ArrayLike) -> Any:
        """The density, ``exp(logpdf(x))``."""
        return np.exp(self.logpdf(x))

    def sample(self, n: int, rng: Seed = 0) -> Array:
        """Draws of shape (n, dim). A seed repeats its draws; a Generator or None gives new ones."""
        generator = as_rng(rng)
        draws = np.empty((as_count(n, "n", minimum=0), self.dim))
        for rows in self._covariance.chunks(len(draws)):
            z = generator.standard_normal((len(draws[rows]), self.rank))
            np.add(self._covariance.unwhiten(z), self._mean, out=draws[rows])
        return draws

    def unwhiten(self, z: ArrayLike) -> Array:
        """Map standard normals to draws: ``mean + factor @ z``.

        z has shape (dim,) or (n, dim). Only its first `rank` columns are used, or needed.

        >>> Gaussian([1, 1], [4, 9]).unwhiten([1, -1])
        array([ 3., -2.])
        """
        z = as_finite(z, "z")
        points, single = as_points(z, "z", self.rank if z.shape[-1:] == (self.rank,) else self.dim)
        draws = self._mean + self._covariance.unwhiten(points[:, : self.rank])
        return draws[0] if single else draws

    def whiten(self, x: ArrayLike) -> Array:
        """Map points on the support to standard normals, of shape (rank,) or (n, rank).

        >>> Gaussian([1, 1], [4, 9]).whiten([3, -2])
        array([ 1., -1.])
        """
        points, single = as_points(as_finite(x, "x"), "x", self.dim)
        z = self._covariance.whiten(points - self._mean)
        return z[0] if single else z

    def marginal(self, indices: ArrayLike) -> Self:
        """The distribution of some coordinates, in the order given.

        >>> Gaussian([1, 2, 3], [4, 5, 6]).marginal([2, 0])
        Gaussian(mean=[3., 1.], cov=[6., 4.])
        """
        kept = as_indices(indices, self.dim)
        if not len(kept):
            raise ValueError("indices is empty: a marginal needs at least one coordinate.")
        return self._of(self._mean[kept], self._covariance.take(kept))

    def condition(self, indices: ArrayLike, values: ArrayLike) -> Self:
        """The distribution of the other coordinates, in their order, given ``x[indices] = values``.

        With b given and a the rest, it is
        ``N(m_a + S_ab S_bb^-1 (values - m_b), S_aa - S_ab S_bb^-1 S_ba)``.
        Values that a singular Gaussian cannot take raise a ValueError.

        >>> Gaussian(0, [[1, 1], [1, 1]]).condition([0], [2])
        Gaussian(mean=[2.], cov=[[0.]])
        """
        given = as_indices(indices, self.dim)
        values = as_vector(values, "values", len(given))
        if len(given) == self.dim:
            raise ValueError("indices names every coordinate, which leaves none to describe.")
        if not len(given):
            return self
        try:
            update = updates.condition(self._mean, self._covariance, given, values)
        except ImpossibleError:
            raise ValueError(
                "These values are impossible: the covariance of their coordinates is singular, "
                "and they lie outside its support."
            ) from None
        return self._of(update.mean, update.covariance)

    def affine(
        self,
        A: ArrayLike,
        b: ArrayLike = 0.0,
        noise: ArrayLike | None = None,
        *,
        noise_precision: ArrayLike | None = None,
    ) -> Self:
        """The distribution of ``y = A x + b + noise``: ``N(A mean + b, A cov A' + noise)``.

        Parameters
        ----------
        A : array of shape (m, dim)
            It may be sparse. A vector is one row (in one dimension, one column), and a scalar
            multiplies every coordinate.
        b : float or array of shape (m,)
        noise, noise_precision : float, or array of shape (m,) or (m, m), optional
            The covariance of the noise, or its inverse. With neither, there is no noise.

        Examples
        --------
        >>> Gaussian([1, 2], [1, 4]).affine([[1, 1]], b=10, noise=4)
        Gaussian(mean=[13.], cov=[[9.]])
        """
        A = as_linear_map(A, self.dim)
        mean = apply(A, self._mean) + as_vector(b, "b", len(A))
        added = as_noise(noise, noise_precision, len(A))
        if not isinstance(added, Diagonal):
            return self._of(mean, plus_factor(added, *updates.image(self._covariance, A)))
        if A.ndim == 1 and self.is_diagonal:
            return self._of(mean, Diagonal(A**2 * self.variance + added.variances))
        factor, blur = updates.image(self._covariance, A)
        return self._of(mean, diagonal_plus_factor(added.variances, factor, blur))

    def observe(
        self,
        y: ArrayLike,
        A: ArrayLike,
        b: ArrayLike = 0.0,
        noise: ArrayLike | None = None,
        *,
        noise_precision: ArrayLike | None = None,
    ) -> tuple[Self, float]:
        """The posterior of x given ``y = A x + b + noise``, and the log evidence, log p(y).

        With P this Gaussian's precision and L that of the noise, the posterior is
        ``N(S (A' L (y - b) + P mean), S)``, where ``S = (P + A' L A)^-1``. Either covariance may
        be singular. y has shape (m,); the other arguments are those of `affine`.

        >>> posterior, log_evidence = Gaussian(0, 1).observe([3, 3, 6], [[1], [1], [1]], noise=1)
        >>> posterior
        Gaussian(mean=[3.], cov=[[0.25]])
        """
        A = as_linear_map(A, self.dim)
        y, b = as_vector(np.atleast_1d(y), "y", len(A)), as_vector(b, "b", len(A))
        try:
            return self._observe(y, A, b, as_noise(noise, noise_precision, len(A)))
        except ImpossibleError:
            raise ValueError(
                "y is impossible: it contradicts itself or the prior in a direction that has no "
                "noise. Give it some noise."
            ) from None

    def _observe(self, y: Array, A: Array, b: Any, noise: Covariance) -> tuple[Self, float]:
        update = updates.observe(self._mean, self._covariance, y, A, b, noise)
        return self._of(update.mean, update.covariance), update.log_evidence

    def product(self, other: "Gaussian") -> tuple[Self, float]:
        """The normalised product of two densities, and the log of its normaliser c.

        ``N(m1, S1) N(m2, S2) = c N(m, S)``, with ``S = (S1^-1 + S2^-1)^-1``,
        ``m = S (S1^-1 m1 + S2^-1 m2)`` and ``c = N(m1; m2, S1 + S2)``.

        >>> density, log_scale = Gaussian(0, 2).product(Gaussian(4, 2))
        >>> density
        Gaussian(mean=[2.], cov=[1.])
        """
        if not isinstance(other, Gaussian):
            raise TypeError(f"other must be a Gaussian, not {type(other).__name__}.")
        if other.dim != self.dim:
            raise ValueError(f"The Gaussians differ in dimension: {self.dim} and {other.dim}.")
        try:
            return self._observe(other._mean, np.ones(self.dim), 0.0, other._covariance)
        except ImpossibleError:
            raise ValueError("The product is zero: the two supports do not meet.") from None

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"A Gaussian is immutable: make a new one to change {name}.")

    def __getstate__(self) -> dict[str, Any]:
        """Leave out cached arrays, which would come back writable."""
        return {"_mean": self._mean, "_covariance": self._covariance}

    def __repr__(self) -> str:
        if self.dim > 6:
            return f"<Gaussian: dim={self.dim}, mean={_show(self.mean)}, std={_show(self.std)}>"
        cov = self.variance if self.is_diagonal else self.cov
        start, matrix = f"Gaussian(mean={_show(self.mean)},", f"cov={_show(cov)})"
        line = f"{start} {matrix}".replace("\n", "")
        if len(line) <= 100:
            return line
        return f"{start}\n{'':9}" + matrix.replace("\n", f"\n{'':13}")


def _is_cholesky(factor: Array) -> bool:
    rows, columns = factor.shape
    return bool(rows == columns and factor.diagonal().min() > 0 and not np.triu(factor, 1).any())


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def _show(array: Array) -> str:
    return np.array2string(array, separator=", ", threshold=6**array.ndim, max_line_width=200)
