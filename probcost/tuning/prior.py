"""Kernels and weak priors on their log hyperparameters, for unit inputs and standard values."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from .._data.checks import Array
from .._numerics.trust_region import Point
from ..gp.inference.objective import Objective
from ..gp.model.hyperprior import Hyperprior, pooled
from ..gp.model.noise import NoiseModel
from ..gp.model.parameters import Hyperparameters
from ..kernels import Categorical, Kernel, Matern
from .polynomials import Polynomials

_NOISE, _LEAST_NOISE = 1e-4, 1e-10
# Standard deviations of logs. Each column has its own, about a level that all columns share.
_LENGTH_SD, _VARIANCE_SD, _EFFECT_SD, _DETAIL_SD, _NOISE_SD = 1.0, 1.5, 2.5, 2.0, 4.0
_RELEVANCE = -0.7  # correlates a column's length scale with the size of its main effect


@dataclass(frozen=True)
class Prior:
    """A Gaussian about the `template`'s log hyperparameters."""

    template: Hyperparameters
    hyperprior: Hyperprior
    bounds: tuple[Array, Array]

    @classmethod
    def smooth(cls, is_categorical: NDArray[np.bool_]) -> Self:
        """For objectives and constraints: a Matérn kernel plus main effects."""
        kernel, covariance = _local(is_categorical, nu=2.5)
        numeric = np.flatnonzero(~is_categorical)
        if count := len(numeric):
            effects = Polynomials(
                variance=np.full(count, 0.14 / count), detail=0.14, bowl=0.4 / count
            )
            kernel += effects.replacing(positions=numeric, tuned=tuple(effects.roles))
            lengths, sizes = np.arange(count), len(covariance) + np.arange(count)
            blocks = pooled(count, _EFFECT_SD, _EFFECT_SD), _DETAIL_SD**2, _EFFECT_SD**2
            covariance = block_diag(covariance, *blocks)
            link = _RELEVANCE * _LENGTH_SD * _EFFECT_SD
            covariance[lengths, sizes] = covariance[sizes, lengths] = link
        return cls._with_noise(kernel, covariance)

    @classmethod
    def rough(cls, is_categorical: NDArray[np.bool_]) -> Self:
        """For a quantity that jumps.

        The evidence would shorten the length scales, or raise the variance, to fit the jump, and
        the model would forget the wide regions on either side. The bounds forbid both.
        """
        prior = cls._with_noise(*_local(is_categorical, nu=0.5))
        lower, upper = (bound.copy() for bound in prior.bounds)
        lower[:-2], upper[-2] = prior.hyperprior.mean[:-2], prior.hyperprior.mean[-2]
        return replace(prior, bounds=(lower, upper))

    @classmethod
    def _with_noise(cls, kernel: Kernel, covariance: Array) -> Self:
        template = Hyperparameters(kernel, NoiseModel(_NOISE, is_tuned=True))
        mean, precision = template.theta, np.linalg.inv(block_diag(covariance, _NOISE_SD**2))
        bounds = np.append(mean[:-1] - 12, np.log(_LEAST_NOISE)), np.append(mean[:-1] + 9, 1.0)
        return cls(template, Hyperprior(mean, precision), bounds)

    def log_posterior(self, objective: Objective, theta: Array) -> Point:
        evidence = objective(theta, order=2)
        point = Point(theta, evidence.value, evidence.gradient, evidence.information)
        return self.hyperprior.added_to(point)


def _local(is_categorical: NDArray[np.bool_], nu: float) -> tuple[Kernel, Array]:
    """A bound kernel of the distance between points, and the covariance of its log parameters."""
    length = 0.25 * len(is_categorical) ** 0.5  # distances grow as the root of the dimension
    factors = [
        leaf.replacing(positions=columns, lengthscale=np.full(len(columns), scale), variance=1.0)
        for leaf, columns, scale in (
            (Matern(nu=nu), np.flatnonzero(~is_categorical), length),
            (Categorical(), np.flatnonzero(is_categorical), 3 * length),
        )
        if len(columns)
    ]
    covariance = block_diag(
        *(pooled(len(f.positions), _LENGTH_SD, _LENGTH_SD) for f in factors), _VARIANCE_SD**2
    )
    last = factors.pop().replacing(tuned=("lengthscale", "variance"), variance=1.6)
    return (factors[0].replacing(tuned=("lengthscale",)) * last if factors else last), covariance
