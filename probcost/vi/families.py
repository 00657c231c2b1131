"""Gaussian families, as maps from fixed standard noise to points.

With the noise z held fixed, the ELBO is ``mean(logp(points(z))) + log_scale`` plus a constant: a
smooth function that can be line-searched. Each family offers two ways up it: a `natural_path`,
which mends errors of scale however large, and local coordinates (`moved`, `pullback`) in which the
ELBO of a nearly Gaussian target has unit curvature.

The full-rank and mean-field families are those of ADVI (Kucukelbir et al. 2017), and the low-rank
one is the factor covariance of Ong, Nott and Smith (2018).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dtrtri

from .._data.checks import Array
from ..gaussian import Gaussian
from ..gaussian.cholesky import triangularise
from ..sampling.points import normal_points

# Limits on a curvature: in one step, a scale grows at most 1e4 times and shrinks at most 1e6 times.
_FLATTEST, _SHARPEST = 1e-8, 1e12
_HALF_ROOT = np.sqrt(0.5)  # the ELBO's curvature in a log scale is 2


@dataclass(frozen=True)
class FullRank:
    """x = mean + factor z. The factor is any square matrix, and `log_scale` its log determinant."""

    mean: Array
    factor: Array
    log_scale: float

    @classmethod
    def diagonal(cls, mean: Array, std: Array) -> Self:
        return cls(mean, np.diag(std), np.log(std).sum())

    @property
    def fewest_draws(self) -> int:
        return 2 * len(self.mean) + 2

    @property
    def n_coordinates(self) -> int:
        return len(self.mean) * (len(self.mean) + 3) // 2

    @property
    def std(self) -> Array:
        return np.linalg.norm(self.factor, axis=1)

    @cached_property
    def conditional_std(self) -> Array:
        """The spread of each coordinate when the others are held still."""
        inverse, singular = dtrtri(self._cholesky, lower=True)
        return np.zeros(len(inverse)) if singular else 1 / np.linalg.norm(inverse, axis=0)

    @cached_property
    def _cholesky(self) -> Array:
        return triangularise(self.factor)

    def noise(self, n: int, rng: np.random.Generator) -> Array:
        """Antithetic Sobol draws, with exactly the mean and covariance of a standard normal."""
        return _with_mirror(_whiten(normal_points(n // 2, len(self.mean), rng)))

    def points(self, z: Array) -> Array:
        return self.mean + z @ self.factor.T

    def scaled(self, ratio: float) -> Self:
        return type(self)(
            self.mean, ratio * self.factor, self.log_scale + len(self.mean) * np.log(ratio)
        )

    def times_cov(self, rows: Array) -> Array:
        return rows @ self.factor @ self.factor.T

    def gaussian(self) -> Gaussian:
        return Gaussian.from_factor(self.mean, self._cholesky)

    def natural_path(self, z: Array, gradients: Array) -> "Path":
        """A Newton step on the mean gradient and mean Hessian under q.

        By Stein's identity, the latter is E[gradient z'] (Opper and Archambeau 2009).
        """
        whitened = gradients @ self.factor
        hessian = whitened.T @ z / len(z)
        curvatures, axes = np.linalg.eigh(-(hessian + hessian.T) / 2)
        step, slope = _newton(whitened.mean(axis=0) @ axes, curvatures)
        frame = self.factor @ axes

        def at(t: float) -> FullRank:
            shift, log_stretch = step(t)
            factor = frame * np.exp(log_stretch) @ axes.T
            return FullRank(self.mean + frame @ shift, factor, self.log_scale + log_stretch.sum())

        return at, slope

    def moved(self, theta: Array) -> Self:
        """Coordinates: a shift of z, then a triangular map of it, with its diagonal in logs."""
        shift, log_diagonal, below = np.split(theta, [len(self.mean), 2 * len(self.mean)])
        triangle = np.diag(np.exp(log_diagonal * _HALF_ROOT))
        triangle[self._below] = below
        return type(self)(
            self.mean + self.factor @ shift,
            self.factor @ triangle,
            self.log_scale + log_diagonal.sum() * _HALF_ROOT,
        )

    def pullback(self, theta: Array, z: Array, gradients: Array) -> Array:
        """The ELBO's gradient in `theta`, given the target's at ``moved(theta).points(z)``."""
        whitened = gradients @ self.factor
        moment = whitened.T @ z / len(z)
        diagonal = np.exp(theta[len(self.mean) : 2 * len(self.mean)] * _HALF_ROOT)
        by_diagonal = (moment.diagonal() * diagonal + 1) * _HALF_ROOT
        return np.concatenate([whitened.mean(axis=0), by_diagonal, moment[self._below]])

    @cached_property
    def _below(self) -> NDArray[np.bool_]:
        return np.tri(len(self.mean), k=-1, dtype=bool)

    def reduced(self, rank: int) -> "LowRank":
        """A start for the low-rank family, with this factor as its preconditioner."""
        scale = self.conditional_std
        axes, spreads, _ = np.linalg.svd(self.factor / scale[:, None])
        excess = np.sqrt(np.maximum(spreads[:rank] ** 2 - 1, 0.01))
        return LowRank(self.mean, scale, scale[:, None] * axes[:, :rank] * excess, self.factor)


@dataclass(frozen=True)
class LowRank:
    """x = mean + scale * z + loadings e. Without loadings, this is the mean-field family.

    `preconditioner`, if known, is a factor of the full covariance. It speeds up the optimisation.
    """

    mean: Array
    scale: Array
    loadings: Array
    preconditioner: Array | None = None

    @classmethod
    def diagonal(cls, mean: Array, std: Array) -> Self:
        return cls(mean, std, np.empty((len(mean), 0)))

    @property
    def rank(self) -> int:
        return self.loadings.shape[1]

    @property
    def fewest_draws(self) -> int:
        return (
            6 * self.rank + 2
            if self.preconditioner is None
            else 2 * (len(self.mean) + self.rank) + 2
        )

    @property
    def n_coordinates(self) -> int:
        return len(self.mean) * (2 + self.rank)

    @property
    def std(self) -> Array:
        return np.sqrt(self.scale**2 + (self.loadings**2).sum(axis=1))

    @property
    def conditional_std(self) -> Array:
        return self.scale

    @property
    def log_scale(self) -> float:
        return np.log(self.scale).sum() + np.log1p(self._spectrum[1] ** 2).sum() / 2

    @cached_property
    def _spectrum(self) -> tuple[Array, Array, Array]:
        return np.linalg.svd(self.loadings / self.scale[:, None], full_matrices=False)

    def noise(self, n: int, rng: np.random.Generator) -> Array:
        """Columns e, then z. With too few draws to whiten all, z is at least orthogonal to e.

        Otherwise the loadings could cancel part of z, and the draws would be narrower than q.
        """
        noise = normal_points(n // 2, self.rank + len(self.mean), rng)
        if len(noise) > noise.shape[1]:
            return _with_mirror(_whiten(noise))
        e, z = _whiten(noise[:, : self.rank]), noise[:, self.rank :]
        z -= e @ (e.T @ z) / len(e)
        return _with_mirror(np.hstack([e, z / np.sqrt((z**2).mean(axis=0))]))

    def points(self, z: Array) -> Array:
        return self.mean + self.scale * z[:, self.rank :] + z[:, : self.rank] @ self.loadings.T

    def scaled(self, ratio: float) -> Self:
        return replace(self, scale=ratio * self.scale, loadings=ratio * self.loadings)

    def times_cov(self, rows: Array) -> Array:
        return rows * self.scale**2 + rows @ self.loadings @ self.loadings.T

    def gaussian(self) -> Gaussian:
        if not self.rank:
            return Gaussian(self.mean, self.scale**2)
        return Gaussian.from_factor(self.mean, self.loadings, diagonal=self.scale**2)

    def with_rank(self, rank: int, rng: np.random.Generator) -> Self:
        """Add small random loadings: at zero their gradient vanishes."""
        loadings = rng.standard_normal((len(self.mean), rank)) * 0.3 / np.sqrt(len(self.mean))
        return replace(self, loadings=self.scale[:, None] * loadings)

    def natural_path(self, z: Array, gradients: Array) -> "Path":
        """As for `FullRank`, with the Hessian's diagonal alone. For the mean-field family."""
        whitened = gradients * self.scale
        step, slope = _newton(whitened.mean(axis=0), -(whitened * z).mean(axis=0))

        def at(t: float) -> LowRank:
            shift, log_stretch = step(t)
            return self.diagonal(self.mean + self.scale * shift, self.scale * np.exp(log_stretch))

        return at, slope

    def moved(self, theta: Array) -> Self:
        """Coordinates: columns for the log scale, the mean and each loading."""
        table = theta.reshape(len(self.mean), -1)
        shifts = self._times_root(table[:, 1:])
        return replace(
            self,
            mean=self.mean + shifts[:, 0],
            scale=self.scale * np.exp(table[:, 0] * _HALF_ROOT),
            loadings=self.loadings + shifts[:, 1:],
        )

    def pullback(self, theta: Array, z: Array, gradients: Array) -> Array:
        """The ELBO's gradient in `theta`, given the target's at ``moved(theta).points(z)``."""
        q = self.moved(theta)
        axes, spreads, turn = q._spectrum
        by_scale = np.einsum("ij,ij->j", gradients, z[:, q.rank :]) * q.scale / len(z)
        by_scale += 1 - axes**2 @ (spreads**2 / (1 + spreads**2))
        by_loadings = gradients.T @ z[:, : q.rank] / len(z)
        by_loadings += axes * (spreads / (1 + spreads**2)) @ turn / q.scale[:, None]
        by_shifts = self._times_root(np.column_stack([gradients.mean(axis=0), by_loadings]), True)
        return np.column_stack([by_scale * _HALF_ROOT, by_shifts]).ravel()

    def _times_root(self, columns: Array, transpose: bool = False) -> Array:
        """Multiply by a square root of the best covariance at hand."""
        if self.preconditioner is not None:
            return (self.preconditioner.T if transpose else self.preconditioner) @ columns
        axes, spreads, _ = self._spectrum
        scale = self.scale[:, None]
        columns = scale * columns if transpose else columns
        columns = columns + axes * (np.hypot(1, spreads) - 1) @ (axes.T @ columns)
        return columns if transpose else scale * columns


Family: TypeAlias = FullRank | LowRank
# The approximation after a step of length t, and the ELBO's slope at t = 0 along a Newton step.
Path: TypeAlias = tuple[Callable[[float], Family], float]


def _whiten(z: Array) -> Array:
    """The nearest points with exactly unit second moments: then a Gaussian target is exact."""
    left, _, right = np.linalg.svd(z, full_matrices=False)
    return np.sqrt(len(z)) * left @ right


def _with_mirror(z: Array) -> Array:
    return np.vstack([z, -z])


def _newton(
    gradient: Array, curvature: Array
) -> tuple[Callable[[float], tuple[Array, Array]], float]:
    """Shifts and log stretches along independent axes, as a function of the step length.

    Length 1 is Newton's step. Shorter ones bend towards the gradient, so that flat axes, along
    which the step is least trustworthy, give way first. Longer ones move only the mean.
    """
    size = np.maximum(np.abs(curvature), _FLATTEST)
    log_stretch = -np.log(np.minimum(size, np.where(curvature > 0, _SHARPEST, 0.5))) / 2

    def step(t: float) -> tuple[Array, Array]:
        part = min(t, 1)
        return t * gradient / np.maximum(size, size**part), part * log_stretch

    return step, float(gradient**2 @ (1 / size) + (1 - curvature) @ log_stretch)
