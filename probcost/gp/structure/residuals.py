"""What the left-out errors of a fit show: its tails, its outliers, and any bounds on y."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from ..._data.checks import Array
from ...kernels import DampedTrend
from ..hyperparameters.surface import Optimum
from ..inference.fit import Fit, Member
from ..model.hyperprior import is_series
from ..model.likelihoods.warped import MOST_HEAVINESS, Tails
from ..model.means import Mean
from ..model.ties import is_coarse

_MOST_ROWS = 1500  # that the tails are judged from; on a large table each costs a prediction
_HEAVINESS = np.linspace(1e-3, MOST_HEAVINESS, 17)  # one over the degrees of freedom
_USUAL_HEAVINESS, _HEAVINESS_SD = 0.05, 0.12  # its prior
_PRIOR_ROWS = 22  # the weight of the belief that the errors are as large as the fit says
_EM_STEPS = 12
_OUTLIERS = 10  # degrees of freedom; with more, no row is worth discounting
_NARROW = 0.95  # of a Gaussian interval's width
_DEGREES_A_DAMPING = 9  # of freedom in a trend's size, from a record as long as its slope lasts
_NEAR_ZERO = 0.07  # the share of rows within three sds of zero, from which it is taken for a floor
_NEARLY_LOG = 0.5  # a power below this shows the same


class Residuals(NamedTuple):
    """Each row's error given the others, on the transformed scale, and its variance."""

    errors: Array
    variance: Array  # of the function
    noise: Array

    @classmethod
    def of(cls, member: Member, rows: slice = slice(None)) -> Self:
        (means,), (variances,), noise = member.left_out(rows)
        data = member.objective.data
        return cls((data.offset + data.residual)[rows] - means, variances, noise)

    @classmethod
    def at(cls, optimum: Optimum, mean: Mean) -> Self:
        return cls.of(Member.of(mean, optimum.objective.conditioned()))

    @property
    def standardised(self) -> Array:
        return self.errors / np.sqrt(self.variance + self.noise)

    def inflation(self) -> Array | None:
        """The factor on each row's noise that makes it Student's t, if there are outliers.

        It is the E step of the scale mixture's EM (Lange, Little and Taylor 1989).
        """
        tails = tails_of(self.standardised)
        if tails.degrees > _OUTLIERS or not np.isfinite(self.errors).all():
            return None
        noise, factors = self.noise * tails.scale**2, 1 + self.standardised**2
        for _ in range(_EM_STEPS):
            share = noise * factors / (noise * factors + self.variance)
            squares = (share * self.errors) ** 2 + share * self.variance
            factors = (tails.degrees + squares / noise) / (tails.degrees + 1)
        return np.maximum(factors, 1.0)


def with_tails(fit: Fit, finds_bounds: bool) -> Fit:
    """The fit with tails from its left-out errors and, if asked, with bounds on y."""
    rows = slice(None, None, len(fit.data) // _MOST_ROWS + 1)
    residuals, y, transform = Residuals.of(fit.optimum, rows), fit.data.y[rows], fit.data.transform
    if finds_bounds and np.isfinite(transform.knots).all():
        to_zero = residuals._replace(errors=residuals.errors - transform(y) + transform(0 * y))
        is_log = transform.origin == 0 and transform.power < _NEARLY_LOG
        is_floor = is_log or bool(np.mean(to_zero.standardised > -3) > _NEAR_ZERO)
        fit = fit.with_transform(transform := transform.bounded(fit.data.y, is_floor))
    is_inside = (transform.floor < y) & (y < transform.ceiling)
    if is_coarse(fit.data.y):  # most rows may lie on a bound, so go by where they were expected
        mean, std = y - residuals.errors, np.sqrt(residuals.variance + residuals.noise)
        is_inside = (transform.floor < mean - std) & (mean + std < transform.ceiling)
    tails = tails_of(residuals.standardised[is_inside])
    if is_series(fit.template):
        return replace(fit, tails=_for_forecasts(tails, fit))
    return replace(fit, tails=with_reach(tails, residuals.variance))


def with_reach(tails: Tails, variances: Array) -> Tails:
    """Narrow tails hold only up to about the function's largest `variances` at left-out rows."""
    reach = float(np.quantile(variances, 0.95, method="lower"))
    return tails._replace(reach=reach) if tails.width < _NARROW else tails


def _for_forecasts(tails: Tails, fit: Fit) -> Tails:
    """Widened, if need be, to the 95% interval of a Student-t whose scale the trend tells.

    Left-out errors are those of filling a gap. An error far ahead is the sum of the trend's
    changes, whose size is known only as well as the record is long.
    """
    leaves = fit.hyperparameters.kernel.leaves()
    trend = next(leaf for leaf in leaves if isinstance(leaf, DampedTrend))
    degrees = _DEGREES_A_DAMPING * np.ptp(fit.data.X[:, trend.positions]) / trend.damping
    ratio = Tails(1.0, degrees).quantile(0.975) / tails.quantile(0.975)
    return tails._replace(scale=tails.scale * max(float(ratio), 1.0))


def tails_of(errors: Array) -> Tails:
    """The posterior mean of a Student-t's heaviness on a grid, with its scale by EM."""
    errors = errors[np.isfinite(errors)]
    if not errors.any():
        return Tails()
    squares, heaviness = errors**2, _HEAVINESS[:, None]
    scales = usual = 1 - 1.5 * heaviness  # squared; about what leaves the errors their size
    for _ in range(_EM_STEPS):
        weighted = (1 + heaviness) * squares / (1 + heaviness * squares / scales)
        scales = (weighted.sum(axis=1, keepdims=True) + _PRIOR_ROWS * usual) / (
            len(errors) + _PRIOR_ROWS
        )
    logs = Tails(np.sqrt(scales), 1 / heaviness).log_density(errors).sum(axis=1)
    chances = softmax(logs - 0.5 * ((_HEAVINESS - _USUAL_HEAVINESS) / _HEAVINESS_SD) ** 2)
    return Tails(
        float(np.exp(chances @ np.log(scales[:, 0]) / 2)), float(1 / (chances @ _HEAVINESS))
    )
