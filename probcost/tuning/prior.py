"""Kernels and weak priors on their log hyperparameters, for unit inputs and standard values."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from .._data.checks import Array
from .._numerics.trust_region import Point
from ..gp.inference.objective import Objective
from ..gp.model.hyperprior import AUTOMATIC, Hyperprior, pooled
from ..gp.model.noise import NoiseModel, Pattern
from ..gp.model.parameters import Hyperparameters
from ..kernels import Categorical, Kernel, Matern
from ..kernels.hyperparameters import Role
from .polynomials import Polynomials

_NOISE, _LEAST_NOISE = 1e-2, 1e-10  # the median and the bound, as shares of the values' variance
# How far each log may stray is as in the automatic model; the medians suit the unit box.
_LENGTHS, _EFFECTS = AUTOMATIC[Role.LENGTH], AUTOMATIC[Role.SLOPE_VARIANCE]
_VARIANCE_SD, _NOISE_SD = AUTOMATIC[Role.VARIANCE].own, AUTOMATIC[Role.NOISE].own
_POLYNOMIAL_SD = 2.0  # of the logs of their detail and of their shared curvature
# The log noise rises along a smooth step in the normal score of a trial's value. These are the
# score at its middle, and the prior sd of its weight; a weight of 1 is a factor of 17 in all.
_WILD_SCORE, _WILD_SD = 0.5, 1.5
_RELEVANCE = -0.7  # correlates a column's length scale with the size of its main effect


@dataclass(frozen=True)
class Prior:
    """A Gaussian about the `template`'s log hyperparameters."""

    template: Hyperparameters
    hyperprior: Hyperprior
    bounds: tuple[Array, Array]

    @classmethod
    def smooth(cls, is_categorical: NDArray[np.bool_]) -> Self:
        """For objectives and constraints: a Matérn kernel plus main effects.

        The noise reads one more column than the kernel: the normal score of each row's value.
        """
        kernel, covariance = _local(is_categorical, nu=2.5)
        numeric = np.flatnonzero(~is_categorical)
        if count := len(numeric):
            effects = Polynomials(
                variance=np.full(count, 0.14 / count), detail=0.14, bowl=0.2 / count
            )
            kernel += effects.replacing(positions=numeric, tuned=tuple(effects.roles))
            lengths, sizes = np.arange(count), len(covariance) + np.arange(count)
            blocks = pooled(count, _EFFECTS.own, _EFFECTS.shared), _POLYNOMIAL_SD**2 * np.eye(2)
            covariance = block_diag(covariance, *blocks)
            link = _RELEVANCE * _LENGTHS.own * _EFFECTS.own
            covariance[lengths, sizes] = covariance[sizes, lengths] = link
        by_score = Pattern.of(len(is_categorical), 1.0, _WILD_SCORE, 1.0, _WILD_SD)
        prior = cls._with_noise(kernel, covariance, by_score)
        prior.bounds[0][-2] = 0.0  # the best trials may not be written off as noise
        return prior

    @classmethod
    def rough(cls, is_categorical: NDArray[np.bool_]) -> Self:
        """For a quantity that jumps.

        The evidence would shorten the length scales, or raise the variance, to fit the jump, and
        the model would forget the wide regions on either side. The bounds forbid both.
        """
        prior = cls._with_noise(*_local(is_categorical, nu=0.5), Pattern())
        lower, upper = (bound.copy() for bound in prior.bounds)
        lower[:-2], upper[-2] = prior.hyperprior.mean[:-2], prior.hyperprior.mean[-2]
        return replace(prior, bounds=(lower, upper))

    @classmethod
    def _with_noise(cls, kernel: Kernel, covariance: Array, pattern: Pattern) -> Self:
        noise = NoiseModel(_NOISE, is_tuned=True, pattern=pattern, tunes_pattern=len(pattern) > 0)
        template = Hyperparameters(kernel, noise)
        covariance = block_diag(covariance, *pattern.prior_sds**2, _NOISE_SD**2)
        mean, precision = template.theta, np.linalg.inv(covariance)
        bounds = np.append(mean[:-1] - 12, np.log(_LEAST_NOISE)), np.append(mean[:-1] + 9, 1.0)
        return cls(template, Hyperprior(mean, precision, may_be_noise_free=True), bounds)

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
            (Categorical(), np.flatnonzero(is_categorical), 8 * length),
        )
        if len(columns)
    ]
    covariance = block_diag(
        *(pooled(len(f.positions), _LENGTHS.own, _LENGTHS.shared) for f in factors), _VARIANCE_SD**2
    )
    last = factors.pop().replacing(tuned=("lengthscale", "variance"), variance=1.6)
    return (factors[0].replacing(tuned=("lengthscale",)) * last if factors else last), covariance
