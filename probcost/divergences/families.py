"""Closed forms between two members of one of SciPy's common families.

A family is its textbook cross entropy S(p, q). The entropy is S(p, p), and KL is their difference.
In floats that difference would lose every digit as q nears p, or when a parameter is huge, so
the formulas run in decimal arithmetic with digits to spare.
"""

import math
from collections.abc import Callable
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal, localcontext
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from .._numerics.decimals import PI, digamma, log_gamma
from ..integration.scipy_families import family_name
from . import formulas
from .formulas import Formula
from .scipy_objects import parameters

# Significant digits, beyond the parameters' own orders of magnitude. KL between neighbouring floats
# is 1e-32 of the terms that cancel in it, and 16 digits of it should be left.
_DIGITS = 50
_ZERO, _HALF, _ONE, _TWO, _INFINITY = map(Decimal, ("0", "0.5", "1", "2", "inf"))


class Member(NamedTuple):
    """A distribution. Two can be compared if they have the same `cross_entropy` and `shared`."""

    cross_entropy: Callable[[Any, Any], Decimal | None]  # of the parameters of p and of q
    parameters: Any
    shared: Any = None
    complete: bool = True  # False if the cross entropy omits a term in p alone, which KL cancels


def family_divergence(formula: Formula, p: Any, q: Any) -> float | None:
    """The divergence between SciPy distributions, or None if it has no closed form here."""
    given = [parameters(dist) if family_name(dist) in _MEMBERS else None for dist in (p, q)]
    if given[0] is None or given[1] is None:
        return None
    sizes = np.abs(np.concatenate([np.ravel(value) for value in given[0] + given[1]]))
    digits = _DIGITS + math.ceil(np.abs(np.log10(sizes[sizes > 0])).max(initial=0))
    with localcontext(Context(digits, Emin=MIN_EMIN, Emax=MAX_EMAX, traps=[])):
        first, second = _member(p, given[0]), _member(q, given[1])
        if (first.cross_entropy, first.shared) != (second.cross_entropy, second.shared):
            return None
        value = _between(formula, first, second)
    return None if value is None or value.is_nan() else float(value)


def _member(dist: Any, given: list[Any]) -> Member:
    exact = np.frompyfunc(Decimal, 1, 1)
    return _MEMBERS[family_name(dist)](*map(exact, given))


def _between(formula: Formula, p: Member, q: Member) -> Decimal | None:
    if formula in (formulas.ENTROPY, formulas.CROSS_ENTROPY):
        return p.cross_entropy(p.parameters, q.parameters) if p.complete else None
    if formula is formulas.KL:
        return _kl(p, q)
    if formula is formulas.JEFFREYS:
        forward, back = _kl(p, q), _kl(q, p)
        return None if forward is None or back is None else forward + back
    if p.cross_entropy is _dirichlet and formula is formulas.HELLINGER:
        return max(2 - 2 * _overlap(p.parameters, q.parameters, _HALF), _ZERO)
    if p.cross_entropy is _dirichlet and formula is formulas.SQUARED_L2:
        return _dirichlet_l2(p.parameters, q.parameters)
    return None


def _kl(p: Member, q: Member) -> Decimal | None:
    crossed, own = (p.cross_entropy(p.parameters, each.parameters) for each in (q, p))
    return None if crossed is None or own is None else (crossed - own).max(0)


def _stacy(p: Any, q: Any) -> Decimal:
    """The generalised gamma family (Stacy 1962): (x / scale)^power is a gamma variable."""
    (shape, power, scale), (q_shape, q_power, q_scale) = p, q
    moment = shape + q_power / power
    if moment <= 0:
        return _INFINITY
    log_ratio = (scale / q_scale).ln()
    mean_log = log_ratio + digamma(shape) / power
    mean_power = (q_power * log_ratio + log_gamma(moment) - log_gamma(shape)).exp()
    log_normalizer = log_gamma(q_shape) + (q_scale / abs(q_power)).ln()
    return log_normalizer - (q_shape * q_power - 1) * mean_log + mean_power


def _lognormal(p: Any, q: Any) -> Decimal:
    (sigma, median), (q_sigma, q_median) = p, q
    squares = (sigma**2 + (median / q_median).ln() ** 2) / q_sigma**2
    return (median * q_sigma * (2 * PI).sqrt()).ln() + squares / 2


def _laplace(p: Any, q: Any) -> Decimal:
    (loc, scale), (q_loc, q_scale) = p, q
    distance = abs(loc - q_loc)
    return (2 * q_scale).ln() + (distance + scale * (-distance / scale).exp()) / q_scale


def _cauchy(p: Any, q: Any) -> Decimal:
    """Chyzak and Nielsen (2019)."""
    (loc, scale), (q_loc, q_scale) = p, q
    return (PI * ((scale + q_scale) ** 2 + (loc - q_loc) ** 2) / q_scale).ln()


def _gumbel(p: Any, q: Any) -> Decimal:
    (loc, scale), (q_loc, q_scale) = p, q
    shift, ratio = (loc - q_loc) / q_scale, scale / q_scale
    return q_scale.ln() + shift - ratio * digamma(_ONE) + (log_gamma(1 + ratio) - shift).exp()


def _uniform(p: Any, q: Any) -> Decimal | None:
    """None if p overhangs q. Quadrature then tells a true overhang from one of rounding."""
    (lower, width), (q_lower, q_width) = p, q
    return q_width.ln() if q_lower <= lower and lower + width <= q_lower + q_width else None


def _pareto(p: Any, q: Any) -> Decimal | None:
    (index, least), (q_index, q_least) = p, q
    mean_log = (least / q_least).ln() + 1 / index
    return (q_least / q_index).ln() + (q_index + 1) * mean_log if q_least <= least else None


def _dirichlet(p: Any, q: Any) -> Decimal:
    """The beta family too, for which the last parameter is the width of the support."""
    (alpha, width), (q_alpha, _) = p, q
    of_total = digamma(sum(alpha, _ZERO))
    mean_logs = sum((b - 1) * (digamma(a) - of_total) for a, b in zip(alpha, q_alpha, strict=True))
    return _log_beta(q_alpha) - mean_logs + width.ln()


def _overlap(p: Any, q: Any, power: Decimal) -> Decimal:
    """The integral of (p q)^power, for Dirichlet densities."""
    (alpha, width), (q_alpha, _) = p, q
    joint = [power * (a + b - 2) + 1 for a, b in zip(alpha, q_alpha, strict=True)]
    if min(joint) <= 0:
        return _INFINITY
    log_normalizers = _log_beta(alpha) + _log_beta(q_alpha)
    return (_log_beta(joint) - power * log_normalizers).exp() * width ** (1 - 2 * power)


def _dirichlet_l2(p: Any, q: Any) -> Decimal:
    if list(p[0]) == list(q[0]):
        return _ZERO
    squares = _overlap(p, p, _ONE) + _overlap(q, q, _ONE)
    return squares if squares.is_infinite() else squares - 2 * _overlap(p, q, _ONE)


def _log_beta(alpha: Any) -> Decimal:
    return sum(map(log_gamma, alpha)) - log_gamma(sum(alpha, _ZERO))


def _wishart(p: Any, q: Any) -> Decimal:
    """Less a term in p alone. The power is -1 for the inverse Wishart: inverting keeps KL."""
    (df, scale, power), (q_df, q_scale, _) = p, q
    roots = [np.linalg.cholesky(matrix.astype(float)) for matrix in (q_scale, scale)]
    stretches = linalg.svdvals(linalg.solve_triangular(*roots, lower=True))
    total = _ZERO
    for i, stretch in enumerate(stretches):
        ratio = Decimal(stretch) ** (2 * power)
        total += log_gamma((q_df - i) / 2) - q_df / 2 * (digamma((df - i) / 2) + ratio.ln())
        total += df / 2 * ratio
    return total


def _poisson(mean: Decimal, q_mean: Decimal) -> Decimal:
    """Less the mean of log(count!)."""
    return q_mean - _times_log(mean, q_mean)


def _trials(p: Any, q: Any) -> Decimal:
    """Independent trials, less the mean log number of their orders.

    The parameters are how often each outcome is expected, and its chance.
    """
    return -sum(map(_times_log, p[0], q[1]), _ZERO)


def _times_log(a: Decimal, b: Decimal) -> Decimal:
    return a * b.ln() if a else a


def _as_stacy(shape: Decimal, power: Decimal, loc: Decimal, scale: Decimal) -> Member:
    return Member(_stacy, (shape, power, scale), loc)


def _as_chi(df: Decimal, loc: Decimal, scale: Decimal) -> Member:
    return _as_stacy(df / 2, _TWO, loc, scale * _TWO.sqrt())


def _as_beta(a: Decimal, b: Decimal, loc: Decimal, scale: Decimal) -> Member:
    return Member(_dirichlet, ([a, b], scale), (loc, scale))


def _as_multinomial(n: Decimal, weights: Any, loc: Decimal | None = None) -> Member:
    chances = np.divide(weights, sum(weights))
    return Member(_trials, (n * chances, chances), ("trials", n, len(chances), loc), n == 1)


def _as_negative_binomial(n: Decimal, chance: Decimal, loc: Decimal) -> Member:
    expected = [n, n * (1 - chance) / chance]
    return Member(_trials, (expected, [chance, 1 - chance]), ("successes", n, loc), n == 1)


# From SciPy's parameters, in its order. Those that end a signature, loc and scale, are `rest`.
_MEMBERS: dict[str, Callable[..., Member]] = {
    "gengamma": _as_stacy,
    "gamma": lambda a, *rest: _as_stacy(a, _ONE, *rest),
    "erlang": lambda a, *rest: _as_stacy(a, _ONE, *rest),
    "expon": lambda *rest: _as_stacy(_ONE, _ONE, *rest),
    "invgamma": lambda a, *rest: _as_stacy(a, -_ONE, *rest),
    "weibull_min": lambda c, *rest: _as_stacy(_ONE, c, *rest),
    "invweibull": lambda c, *rest: _as_stacy(_ONE, -c, *rest),
    "chi2": lambda df, loc, scale: _as_stacy(df / 2, _ONE, loc, 2 * scale),
    "levy": lambda loc, scale: _as_stacy(_HALF, -_ONE, loc, scale / 2),
    "nakagami": lambda nu, loc, scale: _as_stacy(nu, _TWO, loc, scale / nu.sqrt()),
    "chi": _as_chi,
    "halfnorm": lambda *rest: _as_chi(_ONE, *rest),
    "rayleigh": lambda *rest: _as_chi(_TWO, *rest),
    "maxwell": lambda *rest: _as_chi(Decimal(3), *rest),
    "beta": _as_beta,
    "dirichlet": lambda alpha: Member(_dirichlet, (alpha, _ONE), len(alpha)),
    "lognorm": lambda s, loc, scale: Member(_lognormal, (s, scale), loc),
    "pareto": lambda b, loc, scale: Member(_pareto, (b, scale), loc),
    "laplace": lambda *rest: Member(_laplace, rest),
    "cauchy": lambda *rest: Member(_cauchy, rest),
    "gumbel_r": lambda *rest: Member(_gumbel, rest, "right"),
    "gumbel_l": lambda loc, scale: Member(_gumbel, (-loc, scale), "left"),
    "uniform": lambda *rest: Member(_uniform, rest),
    "wishart": lambda df, scale: Member(_wishart, (df, scale, 1), (len(scale), 1), False),
    "invwishart": lambda df, scale: Member(_wishart, (df, scale, -1), (len(scale), -1), False),
    "poisson": lambda mean, loc: Member(_poisson, mean, loc, False),
    "bernoulli": lambda p, loc: _as_multinomial(_ONE, [p, 1 - p], loc),
    "binom": lambda n, p, loc: _as_multinomial(n, [p, 1 - p], loc),
    "multinomial": _as_multinomial,
    "nbinom": _as_negative_binomial,
    "geom": lambda p, loc: _as_negative_binomial(_ONE, p, loc + 1),
}
