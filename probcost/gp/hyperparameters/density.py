"""The posterior density of the hyperparameters, with an estimated mean integrated out.

Predictions give the mean's coefficients a flat prior, whereas the evidence is taken at their best
values. Integrating them out adds the *volume* -log det(B' C^-1 B / 2 pi) / 2, for the basis B. The
sum is the restricted likelihood (REML) of Patterson and Thompson (1971).
"""

from typing import Any

import numpy as np

from ..._data.checks import Array
from ..._numerics.constants import LOG_2PI
from ..._numerics.multistart import multistart
from ..._numerics.trust_region import Climb, Point
from ..._util.threads import blas_threads
from ..inference.fit import Fit
from ..solvers.base import Posterior
from .priors import Prior
from .surface import Tick

_MAGNIFIED = 1e5  # the gradient for targets this many sds large is all misfit, no determinant
_MODE_TOLERANCE = 0.02  # nats
_FEW_ROWS = 300  # up to here, a second climb is cheap and may well end elsewhere


class Density:
    """The unnormalised log posterior, in the prior's coordinates.

    The ELBO of another likelihood is found to within `tolerance` nats.
    """

    def __init__(self, fit: Fit, prior: Prior, tick: Tick = int, tolerance: float = 1e-4) -> None:
        self.fit, self.prior, self._tick = fit, prior, tick
        self._objective, self._basis = fit.objective.within(tolerance), fit.data.targets[:, :-1]
        functions = len(fit.optimum.processes)
        # The softmax sees only differences between classes, so one of its means is idle.
        self._share = max(functions - 1, 1) / functions
        self.has_few_rows = len(self._basis) <= _FEW_ROWS
        self._tilt = np.zeros(len(prior.names))

    def values(self, points: Array) -> Array:
        """Of shape (n,); -inf where the covariance cannot be factorised."""
        with blas_threads(1 if self.has_few_rows else None):  # once, and not for every solve
            evidences = [self._value(theta) for theta in self.thetas(points)]
        return evidences + self.prior.logpdf(points)

    def values_and_gradients(self, points: Array) -> tuple[Array, Array]:
        values, gradients = self.prior.logpdf(points), self.prior.gradients(points)
        for i, theta in enumerate(self.thetas(points)):
            evidence, (volume, slope) = self._evidence(theta, 1), self._volume_and_slope(theta)
            values[i] += evidence.value + volume
            gradients[i] += (evidence.gradient + slope) * self._slopes(points[i])
        return values, gradients

    def thetas(self, points: Array) -> Array:
        return np.clip(self.prior.theta(points), *self.prior.bounds)

    def sketch(self, point: Array, order: int = 2) -> Point:
        """The density for one evaluation: it takes the volume, which bends little, to be linear."""
        theta, slopes, row = self.thetas(point), self._slopes(point), point[None]
        try:
            evidence = self._evidence(theta, order)
        except np.linalg.LinAlgError:
            return Point(point, -np.inf)
        value = evidence.value + self._tilt @ theta + self.prior.logpdf(row)[0]
        gradient = (evidence.gradient + self._tilt) * slopes + self.prior.gradients(row)[0]
        if evidence.information is None:
            return Point(point, value, gradient)
        information = evidence.information * np.outer(slopes, slopes)
        return Point(point, value, gradient, information + self.prior.outline.precision)

    def modes(self) -> list[Point]:
        """Where climbs from the fit and from the prior's centre end, the greatest mass first."""
        theta = self.prior.plausible(self.fit.hyperparameters.theta)
        self._tilt = self._volume_and_slope(theta)[1]
        anywhere = np.full(len(theta), -np.inf), np.full(len(theta), np.inf)
        bounds = anywhere if self.prior.given else self.prior.bounds
        starts = [self.prior.coordinates(theta), np.clip(self.prior.outline.mean, *bounds)]
        climbs = (Climb(self.sketch, start, bounds) for start in starts[: 1 + self.has_few_rows])
        found = [climb.here for climb in multistart(climbs, _MODE_TOLERANCE, within=np.inf)]
        return sorted(found, key=_log_mass, reverse=True)

    def _slopes(self, point: Array) -> Array:
        theta = self.prior.theta(point)
        return self.prior.theta_slopes(point) * (theta == np.clip(theta, *self.prior.bounds))

    def _value(self, theta: Array) -> float:
        try:
            if not self.fit.likelihood.is_conjugate:
                return self._evidence(theta, 0).value + self._volume(self._grams(theta))
            self._tick()
            (posterior,) = self._solves(theta)
            evidence = posterior.evidence.value + self.fit.data.log_jacobian
            return evidence + self._volume([posterior.gram[:-1, :-1]])
        except np.linalg.LinAlgError:
            return -np.inf

    def _evidence(self, theta: Array, order: int) -> Any:
        self._tick()
        return self._objective(theta, order)

    def _volume(self, grams: list[Array]) -> float:
        logs = (len(gram) * LOG_2PI - np.linalg.slogdet(gram)[1] for gram in grams)
        return 0.5 * self._share * sum(logs)

    def _grams(self, theta: Array) -> list[Array]:
        """B' C^-1 B for each function, if there is a basis."""
        return [each.gram[:-1, :-1] for each in self._solves(theta)] if self._basis.size else []

    def _solves(self, theta: Array) -> list[Posterior]:
        point = self.fit.hyperparameters.at(theta)
        pairs = zip(self.fit.optimum.processes, self._objective.solver_noises(point), strict=True)
        return [each.posterior.at(point.kernel, noise.variance) for each, noise in pairs]

    def _volume_and_slope(self, theta: Array) -> tuple[float, Array]:
        """The slope is that of -b' C^-1 b / 2, summed over a basis that is orthonormal at theta."""
        point, plan = self.fit.hyperparameters.at(theta), self.fit.objective.plan
        grams, slope = self._grams(theta), np.zeros(len(theta))
        for gram, noise in zip(grams, self._objective.solver_noises(point), strict=False):
            for function in np.linalg.solve(np.linalg.cholesky(gram), self._basis.T):
                magnified = plan.with_targets(_MAGNIFIED * function[:, None])
                gradient: Any = magnified.evidence(point.kernel, noise, 1).gradient
                slope += gradient[: len(theta)] / _MAGNIFIED**2
        return self._volume(grams), self._share * slope


def _log_mass(mode: Point) -> float:
    """Laplace's estimate, up to a constant."""
    if mode.information is None:
        return mode.value
    return mode.value - 0.5 * np.linalg.slogdet(mode.information)[1]
