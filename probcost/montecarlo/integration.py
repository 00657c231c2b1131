"""Integrals over boxes, and expectations under distributions."""

import math
from collections.abc import Callable, Iterator
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from .._checks import Array, Seed, as_count
from .adaptation import LEAST_BUDGET, MAX_DIM, Choice, choose
from .distributions import as_distribution
from .estimate import Estimate
from .integrand import Integrand
from .points import Sobol, power_of_two, random_points
from .spaces import Draws, Space, box_space, distribution_space
from .tally import CELLS, Tally
from .warp import Bend

Method: TypeAlias = Literal["auto", "sobol", "plain"]
_Sampler: TypeAlias = Callable[[int, np.random.Generator], Draws]

_LEAST_REPLICATES = 6
_MOST_REPLICATES = 64
_LONGEST_REPLICATE = 2**29
_LONG_PILOT, _SHORT_PILOT = 8192, 2048  # the short one is for runs that hope to stop early
_FIRST_CHECK = 128  # points in each replicate before a tolerance may stop the run
_BATCH_POINTS = 2**14
_BATCH_NUMBERS = 2**18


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
        _Plan.checked(n, rng, rtol, atol, method),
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
        _Plan.checked(n, rng, rtol, atol, method),
    )


class _Plan(NamedTuple):
    n: int
    rng: np.random.Generator
    rtol: float
    atol: float
    method: Method

    @classmethod
    def checked(cls, n: Any, rng: Seed, rtol: Any, atol: Any, method: Method) -> "_Plan":
        if method not in get_args(Method):
            raise ValueError(f"method must be one of {get_args(Method)}, not {method!r}.")
        for name, tolerance in (("rtol", rtol), ("atol", atol)):
            if tolerance is not None and not (
                isinstance(tolerance, Real) and float(tolerance) >= 0
            ):
                raise ValueError(f"{name} must be a number of at least 0, not {tolerance!r}.")
        return cls(as_count(n, "n", 2), np.random.default_rng(rng), rtol or 0, atol or 0, method)

    @property
    def has_tolerance(self) -> bool:
        return bool(self.rtol or self.atol)

    def is_final(self, integrand: Integrand, tally: Tally) -> bool:
        """Whether more points would be wasted: the result is good enough, or beyond saving."""
        return bool(integrand.n_nonfinite) or (self.is_met(tally) and not tally.doubts())

    def is_met(self, tally: Tally) -> bool:
        error, dof = tally.error()
        allowed = self.rtol * np.abs(tally.mean) + np.exp(np.log(self.atol) - tally.shift)
        return bool(np.all(stdtrit(dof, 0.975) * error <= allowed))


def _estimate(integrand: Integrand, space: Space | None, sample: _Sampler, plan: _Plan) -> Estimate:
    # Far-flung points overflow and underflow, in f too. What is not finite is counted and reported.
    with np.errstate(all="ignore"):
        if space is None or plan.method == "plain" or plan.n < _LEAST_REPLICATES * CELLS:
            stages, doubt = _independent_stages(integrand, sample, plan), ""
        else:
            choice = _choose(integrand, space, plan)
            stages, doubt = _sobol_stages(integrand, choice, plan), choice.doubt
        for tally in stages:
            if plan.has_tolerance and plan.is_final(integrand, tally):
                break
        estimate = _summarise(integrand, tally, _reason(integrand, tally, plan, doubt))
    return estimate.warn_if_unreliable()


def _choose(integrand: Integrand, space: Space, plan: _Plan) -> Choice:
    if plan.method != "auto" or plan.n < LEAST_BUDGET or space.dim > MAX_DIM:
        return Choice(space)
    pilot = _SHORT_PILOT if plan.has_tolerance else _LONG_PILOT
    return choose(integrand, space, plan.n, pilot, plan.rng)


def _batch_size(integrand: Integrand) -> int:
    """Points for one call of f: few until it is known how many outputs each one has."""
    outputs = 1024 if integrand.shape is None else math.prod(integrand.shape)
    width = max(math.prod(integrand.point_shape), outputs)
    return max(power_of_two(min(_BATCH_POINTS, _BATCH_NUMBERS / width)), CELLS)


def _sobol_stages(integrand: Integrand, choice: Choice, plan: _Plan) -> Iterator[Tally]:
    """Run independently scrambled sequences. With a tolerance, yield at each doubling."""
    proposal, budget = choice.proposal, plan.n - integrand.n
    longest = power_of_two(min(budget / _LEAST_REPLICATES, _LONGEST_REPLICATE))
    replicates = min(budget // longest, _MOST_REPLICATES)
    sequences = [Sobol(proposal.dim, longest, plan.rng) for _ in range(replicates)]
    tally = Tally(replicates, choice.constant, choice.unseen)
    done, length = 0, min(_FIRST_CHECK, longest) if plan.has_tolerance else longest
    proposals = [proposal] * replicates
    if choice.bend:
        proposals = [Bend(proposal, a) for a in plan.rng.uniform(-32, 32, replicates) / length]
    while length <= longest:
        size = min(_batch_size(integrand), length - done)
        for replicate, sequence in enumerate(sequences):
            for start in range(done, length, size):
                terms = integrand(proposals[replicate].draw(sequence.block(start, size)))
                tally.add_block(terms, replicate, start, length)
        yield tally
        done, length = length, 2 * length
        if length <= longest:
            tally.make_room()


def _independent_stages(integrand: Integrand, sample: _Sampler, plan: _Plan) -> Iterator[Tally]:
    """Draw independent points, and yield each time that their number has doubled."""
    tally, check = Tally(0), _FIRST_CHECK * _LEAST_REPLICATES
    while integrand.n < plan.n:
        size = min(_batch_size(integrand), min(check, plan.n) - integrand.n)
        tally.add(integrand(sample(size, plan.rng)))
        if integrand.n in (check, plan.n):
            yield tally
            check *= 2


def _reason(integrand: Integrand, tally: Tally, plan: _Plan, doubt: str) -> str:
    """Why the estimate is not reliable; empty if it is."""
    if integrand.n_nonfinite:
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


def _summarise(integrand: Integrand, tally: Tally, reason: str) -> Estimate:
    error, dof = tally.error()
    if integrand.log:
        value, stderr = np.log(tally.mean) + tally.shift, error / tally.mean
    else:  # in halves, since the unit may overflow where the integral does not
        half = np.exp(tally.shift / 2)
        value, stderr = tally.mean * half * half, error * half * half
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
