"""Integrals over boxes, and expectations under distributions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.checks import Array, Seed
from ..sampling.estimate import Estimate
from ..sampling.points import random_points
from .distributions import as_distribution
from .integrand import Integrand
from .rounding import Correction, rounding_correction
from .runs import FEWEST_SOBOL_POINTS, Method, Plan, Sampler, adaptive_run, independent_run
from .spaces import Draws, Space, box_space, distribution_space
from .tally import Tally

_ROUNDED = (
    "is heavy-tailed where the draws underflow, overflow or round onto a bound. The mean may "
    "diverge; if not, try a larger n, or change variables."
)


def integrate(
    f: Callable[[Array], ArrayLike],
    bounds: ArrayLike,
    n: int = 65536,
    rng: Seed = 0,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    log: bool = False,
    method: Method = "auto",
) -> Estimate:
    """The integral of `f` over a box, with its standard error.

    The estimate is the mean of f(x) / q(x) over scrambled Sobol points x from a density q. By
    default q is fitted to the integrand first, which finds peaks and flattens smooth trends.

    Parameters
    ----------
    f : callable
        Maps points of shape (m, d) to values of shape (m,), or (m, k) for k integrals at once.
        It is called several times, on batches of bounded size.
    bounds : array_like of shape (d, 2)
        The (lower, upper) ends of each axis. They may be infinite.
    n : int
        The most evaluations of `f` to spend, adaptation included.
    rng : int, numpy.random.Generator or None
        The seed. None draws a fresh one.
    rtol, atol : float, optional
        Stop as soon as the 95% interval is within ``atol + rtol * |integral|`` of the value. If
        `n` runs out first, the result is flagged. Both refer to the integral, not to its log.
    log : bool
        If True, `f` returns the log of the integrand, and the result is the log of the integral.
    method : {"auto", "sobol", "plain"}
        Adapt, then use Sobol points; use Sobol points as they are; or use independent points.

    Returns
    -------
    Estimate
        Its value has the shape of one value of `f`.

    Warns
    -----
    AccuracyWarning
        If the result is not reliable, with the reason.

    See Also
    --------
    expectation : The mean of a function under a distribution.

    Examples
    --------
    >>> import numpy as np
    >>> import probcost as pc
    >>> estimate = pc.integrate(lambda x: np.exp(-(x**2).sum(axis=1)), [(-np.inf, np.inf)] * 2)
    >>> round(estimate.value, 3), estimate.reliable
    (3.142, True)
    """
    space = box_space(bounds)
    return _estimate(
        Integrand(f, (space.dim,), log),
        space,
        lambda size, rng: space.draw(random_points(size, space.dim, rng)),
        Plan.checked(n, rng, rtol, atol, method),
    )


def expectation(
    f: Callable[[Array], ArrayLike],
    dist: Any,
    n: int = 65536,
    rng: Seed = 0,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    log: bool = False,
    method: Method = "auto",
) -> Estimate:
    """The mean of f(x) for x drawn from `dist`, with its standard error.

    The estimate is the mean of f(x) p(x) / q(x) over scrambled Sobol points x from a density q.
    By default q is fitted to the integrand first, which finds rare events and narrow likelihoods.

    Parameters
    ----------
    f : callable
        Maps a batch of m draws to values of shape (m,), or (m, k) for k means at once. The batch
        has the shape that `dist` gives its own samples: (m,) for a univariate SciPy distribution,
        and (m, d) for a `Gaussian`, a multivariate distribution or a list.
    dist : Gaussian, SciPy distribution, or list of them
        Continuous or discrete. The members of a list are independent.
    n, rng, rtol, atol, method
        As for `integrate`.
    log : bool
        If True, `f` returns logs, and the result is log E[exp f(x)].

    Returns
    -------
    Estimate
        Its value has the shape of one value of `f`.

    Warns
    -----
    AccuracyWarning
        If the result is not reliable, with the reason.

    Examples
    --------
    A probability of one in a billion:

    >>> import probcost as pc
    >>> from scipy import stats
    >>> estimate = pc.expectation(lambda x: x > 6, stats.norm())
    >>> print(f"{estimate:.1e}")
    9.9e-10
    """
    adapted = as_distribution(dist)
    return _estimate(
        Integrand(f, adapted.shape, log),
        distribution_space(adapted) if adapted.from_normal else None,
        lambda size, rng: Draws(adapted.sample(size, rng), 0.0),
        Plan.checked(n, rng, rtol, atol, method),
    )


def _estimate(integrand: Integrand, space: Space | None, sample: Sampler, plan: Plan) -> Estimate:
    # Far-flung points overflow and underflow, in f too. What is not finite is counted and reported.
    with np.errstate(all="ignore"):
        correction = Correction()
        if space is None or plan.method == "plain" or plan.n < FEWEST_SOBOL_POINTS:
            tally, doubt = independent_run(integrand, sample, plan), ""
        else:
            if space.is_distribution:
                correction = rounding_correction(integrand, space, plan.n // 16, plan.rng)
            tally, doubt = adaptive_run(integrand, space, plan)
        if np.isinf(correction.error).any():
            doubt = doubt or _ROUNDED
        estimate = _summarise(integrand, tally, correction, _reason(integrand, tally, plan, doubt))
    return estimate.warn_if_unreliable()


def _reason(integrand: Integrand, tally: Tally, plan: Plan, doubt: str) -> str:
    """Why the estimate is not reliable; empty if it is."""
    if integrand.first_nonfinite:
        return (
            f"f was NaN or infinite at {integrand.n_nonfinite} of {integrand.n} points, first "
            f"{integrand.first_nonfinite}. If it overflows, rewrite it or use log=True; if it is "
            "heavy-tailed, the integral may diverge."
        )
    for output, reason in tally.doubts().items():
        return f"{f'Output {output} of f' if len(tally.total) > 1 else 'The integrand'} {reason}"
    if doubt:
        return f"The integrand {doubt}"
    if plan.has_tolerance and not plan.is_met(tally):
        return (
            f"The tolerance was not reached within n={plan.n} evaluations. Raise n, or give atol "
            "if the integral is near 0."
        )
    return ""


def _summarise(integrand: Integrand, tally: Tally, correction: Correction, reason: str) -> Estimate:
    error, dof = tally.error()
    scale = np.exp(correction.log_unit - tally.shift)
    mean, error = tally.mean + correction.value * scale, np.hypot(error, correction.error * scale)
    if integrand.log:
        value, stderr = np.log(mean) + tally.shift, error / mean
    else:  # in halves, since the unit may overflow where the integral does not
        half = np.exp(tally.shift / 2)
        value, stderr = mean * half * half, error * half * half
    broken = tally.nonfinite != 0
    if not reason and not (np.isfinite(value) & (stderr > 0)).all():
        reason = "The integral is beyond the range of floating point. Use log=True."
    assert integrand.shape is not None
    return Estimate(
        np.where(broken, tally.nonfinite, value).reshape(integrand.shape),
        np.where(broken | (tally.absolute == 0), np.inf, stderr).reshape(integrand.shape),
        integrand.n,
        n_nonfinite=integrand.n_nonfinite,
        reliable=not reason,
        reason=reason,
        dof=dof,
    )
