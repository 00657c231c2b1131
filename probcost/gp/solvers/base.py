"""The seam between a model and its linear algebra.

A solver works with the covariance C = K + diag(noise) of some rows, and with `targets` of shape
(rows, q + 1): q basis functions of an estimated mean, then the observations. It knows nothing of
what kind of mean or noise those came from.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from scipy.linalg import blas, lapack
from sklearn.base import BaseEstimator

from ..._data.checks import Array
from ..._util.chunks import row_chunks
from ..._util.memory import refuse_if_too_large
from ...gaussian import Gaussian
from ...kernels import Kernel
from .parts import Part

NEGLIGIBLE = 1e-100  # added to covariances, relative to their size, to keep out slow subnormals
_ABOVE = ~np.tri(64, dtype=bool)
NOT_POSITIVE_DEFINITE = (
    "The covariance matrix is not finite and positive definite. "
    "Check that the kernel is a valid covariance function."
)


class Noise(NamedTuple):
    """Each row's noise variance, and its derivatives in the last few log hyperparameters."""

    variance: Array  # (rows,)
    jacobian: Array  # (few, rows)

    def complete(self, kernel_part: Array, noise_part: Array) -> Array:
        """Join derivatives through the kernel with those through the noise, noise level last."""
        joined = np.zeros((len(kernel_part) + 1, *noise_part.shape[1:]))
        joined[:-1] = kernel_part
        joined[-len(noise_part) :] += noise_part
        return joined


class Further(NamedTuple):
    """Derivatives in further parameters, which come before the noise level. Each is (few, rows)."""

    variance: Array  # of each row's noise
    residual: Array


@dataclass
class Evidence:
    """The log marginal likelihood, or what a solver offers in its place."""

    value: float
    misfit: float  # r' C^-1 r for the residual r, which tells how far off the overall scale is
    gradient: Array | None = None  # in the log hyperparameters, the noise level last
    information: Array | None = None  # a positive semidefinite stand-in for minus the Hessian
    data_gradient: Array | None = None  # the part of the gradient that comes from -misfit / 2

    @classmethod
    def of_gaussian(cls, rows: int, log_determinant: float, misfit: float) -> Self:
        return cls(-0.5 * float(misfit + log_determinant + rows * np.log(2 * np.pi)), misfit)

    def plus(self, constant: float) -> "Evidence":
        return replace(self, value=self.value + constant) if constant else self

    def leading(self, size: int) -> "Evidence":
        """With derivatives in the first `size` hyperparameters only."""
        derivatives = (self.gradient, self.information, self.data_gradient)
        kept = (x if x is None else x[(slice(size),) * x.ndim] for x in derivatives)
        return Evidence(self.value, self.misfit, *kept)


class Marginals(NamedTuple):
    """What a solve says of the function at its own rows, with the mean taken as known."""

    evidence: float
    errors: Array  # the observations less the posterior mean
    variance: Array

    @classmethod
    def of(cls, evidence: Evidence, noise: Array, solved: Array, diagonal: Array) -> "Marginals":
        """From C^-1 residual and the diagonal of C^-1."""
        return cls(evidence.value, noise * solved, noise * np.maximum(1 - noise * diagonal, 0.0))


Smoother: TypeAlias = Callable[[Array, Array], Marginals]  # of targets and noise

# What a solver decided, as numbers and arrays. The keys are part of the format of saved models.
Choices: TypeAlias = dict[str, Any]


class Posterior(ABC):
    """A zero-mean process conditioned on each column of the targets. It never changes."""

    plan: "Plan"  # for the same rows
    kernel: Kernel
    noise: Array  # each row's variance
    evidence: Evidence
    solved: Array  # C^-1 targets
    gram: Array  # targets' C^-1 targets
    note: str = ""  # for the summary: how fine an approximation is
    warning: str = ""  # why it is too coarse to trust, and what to do

    @abstractmethod
    def predict(self, X: Array, variance: bool) -> tuple[Array, Array | None]:
        """Conditional means, of shape (rows, q + 1), and the latent variance if asked for."""

    @abstractmethod
    def predict_part(self, X: Array, part: Part) -> tuple[Array, Array | None]:
        """The conditional means and the variance of one part of the process."""

    @abstractmethod
    def covariance(self, X: Array) -> Array:
        """The joint latent covariance."""

    def joint(self, X: Array) -> tuple[Array, Array]:
        """The conditional means and the covariance. A solver may share work between them."""
        return self.predict(X, False)[0], self.covariance(X)

    def draw(self, X: Array, count: int, rng: np.random.Generator) -> Array:
        """Joint draws of the function less its conditional mean, of shape (rows, count)."""
        check_joint(len(X))
        zero, prior = np.zeros(len(X)), self.kernel.diagonal(X)
        return Gaussian.from_rounded(zero, self.covariance(X), prior).sample(count, rng).T

    @abstractmethod
    def gradients(self, X: Array, first: Array, second: Array) -> tuple[Array, Array]:
        """Gradients in X of ``means @ first`` and of ``variance + (means * second).sum(1)``."""

    @abstractmethod
    def inverse_diagonal(self) -> Array:
        """The diagonal of C^-1, from which leave-one-out follows."""

    def solved_at(self, rows: Any) -> tuple[Array, Array]:
        """`solved` and the `inverse_diagonal` at some rows, which may cost less than all."""
        return self.solved[rows], self.inverse_diagonal()[rows]

    def at(self, kernel: Kernel, noise: Array) -> "Posterior":
        """The same rows under nearby hyperparameters, with no choice made anew."""
        return self.plan.posterior(kernel, noise)

    @abstractmethod
    def extended(self, X: Array, targets: Array, noise: Array) -> "Posterior":
        """The posterior given these further rows."""

    def choices(self) -> Choices:
        """What `Solver.resumed` and `Plan.replayed` need to make this again, to the last bit."""
        return {}


class Plan(ABC):
    """What a solver keeps fixed while hyperparameters vary, so that its objective is smooth."""

    @abstractmethod
    def evidence(self, kernel: Kernel, noise: Noise, order: int) -> Evidence:
        """The value; from order 1 the gradient; from order 2 the information, if it is cheap."""

    @abstractmethod
    def posterior(self, kernel: Kernel, noise: Array) -> Posterior: ...

    def replayed(self, kernel: Kernel, noise: Array, choices: Choices) -> Posterior:
        """The posterior that made these choices."""
        return self.posterior(kernel, noise)

    @abstractmethod
    def with_targets(self, targets: Array) -> "Plan":
        """The same plan for other observations of the same rows."""

    def smoother(self, kernel: Kernel) -> Smoother:
        """For many solves with one kernel, as other likelihoods need."""
        raise NotImplementedError("This solver needs Gaussian noise.")

    def refreshed(self, kernel: Kernel, noise: Array) -> "Plan | None":
        """A plan that suits these hyperparameters better, or None if this one will do."""
        return None


class Solver(BaseEstimator, ABC):
    """The settings of one way to compute evidence and posterior."""

    name: ClassVar[str]
    evidence_is: ClassVar[Literal["exact", "a lower bound", "an approximation"]]
    serves_sites: ClassVar[bool] = True  # its plans have a `smoother`, as other likelihoods need
    keeps_effects: ClassVar[bool] = True  # it can serve terms that relate rows far apart
    is_sequential: ClassVar[bool] = False  # it takes only kernels with a state-space form

    @abstractmethod
    def check(self, rows: int, kernel: Kernel) -> None:
        """Refuse bad settings, too many rows or an unsupported kernel, before any work is done."""

    @abstractmethod
    def prepare(self, X: Array, targets: Array, kernel: Kernel, noise: Array) -> Plan:
        """A plan that suits hyperparameters near these."""

    @abstractmethod
    def resumed(self, X: Array, targets: Array, kernel: Kernel, choices: Choices) -> Plan:
        """The plan of a posterior that made these choices. Nothing is chosen again."""

    @abstractmethod
    def noise_floor(self, rows: int) -> float:
        """The least noise, relative to the prior variance, that rounding error allows."""


def check_joint(rows: int) -> None:
    what = f"The joint covariance of {rows:,} rows"
    refuse_if_too_large(4 * rows**2, what, "Use fewer rows, or return_std.")


def batch_rows(batches: Sequence[int], rows: int) -> list[slice]:
    """The rows of a first solve and of each extension, from their numbers."""
    if sum(batches) != rows or min(batches) < 1:
        raise ValueError(f"Batches of {batches} rows do not make {rows} rows.")
    return [slice(*ends) for ends in pairwise(accumulate(batches, initial=0))]


def with_products(matrix: Array, columns: Array, sign: float) -> Array:
    """A symmetric matrix plus or minus columns' columns, in place.

    It uses SciPy's BLAS, as factorisations do; NumPy's threads would fight with those.
    """
    if not columns.size:
        return matrix
    matrix = blas.dsyrk(sign, columns, 1.0, matrix.T, trans=1, overwrite_c=1).T
    for rows in row_chunks(len(matrix), 1, len(_ABOVE)):
        strip, size = matrix[rows, rows.start :], len(matrix[rows])
        strip[:, size:] = matrix[rows.stop :, rows].T
        np.copyto(strip[:, :size], strip[:, :size].T, where=_ABOVE[:size, :size])
    return matrix


def residual_weights(gram: Array) -> Array:
    """(-beta, 1) for the generalised least-squares beta; targets times this is the residual."""
    weights = np.ones(len(gram))
    if len(gram) > 1:
        weights[:-1] = lapack.dgesv(gram[:-1, :-1], -gram[:-1, -1])[2]
    return weights
