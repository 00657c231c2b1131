"""The divergences, as users call them."""

import inspect
import math
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any, TypedDict, TypeVar, Unpack

from .._data.checks import Seed
from .._data.probabilities import Axis
from ..integration.runs import Method
from ..sampling.estimate import Estimate
from . import formulas
from .dispatch import divergence

Function = TypeVar("Function", bound=Callable[..., Any])


class Options(TypedDict, total=False):
    """The keywords of `kl`, which every divergence takes."""

    axis: Axis
    logits: bool
    normalize: bool
    domain: Any
    n: int
    rng: Seed
    method: Method


def kl(
    p: Any,
    q: Any,
    *,
    axis: Axis = None,
    logits: bool = False,
    normalize: bool = False,
    domain: Any = None,
    n: int = 65536,
    rng: Seed = 0,
    method: Method = "auto",
) -> Any:
    """The Kullback-Leibler divergence, ``E_p[log p - log q]``, in nats.

    It is infinite if p has mass where q has none, and keeps its digits as q nears p.

    Parameters
    ----------
    p, q : array_like, Gaussian, SciPy distribution or callable
        Two tables of probabilities of one shape, or any two of the others. A callable maps m
        points, of shape (m,) on the line and (m, d) otherwise, to m densities.
    axis : int or tuple of int, optional
        The axes of a table that hold one distribution. By default the whole table is one.
    logits : bool
        If True, tables and callables give logs, up to a constant that is removed.
    normalize : bool
        If True, tables and callables are divided by their totals, which otherwise must be 1.
    domain : array_like of shape (2,) or (d, 2), optional
        The (lower, upper) ends, which may be infinite, outside which the callables are zero.
    n, rng, method
        The budget of evaluations, the seed and the method, as for `probcost.expectation`. They
        matter only where the result has to be sampled.

    Returns
    -------
    float, ndarray or Estimate
        An array over the other axes if `axis` leaves any. An `Estimate` in two or more dimensions
        if there is no closed form.

    Warns
    -----
    AccuracyWarning
        If quadrature cannot reach six digits, or an estimate is not reliable.

    Examples
    --------
    >>> from probcost import divergences
    >>> round(divergences.kl([0.5, 0.5, 0], [0.25, 0.75, 0]), 6)
    0.143841
    >>> from scipy import stats
    >>> round(divergences.kl(stats.norm(), stats.laplace()), 9)
    0.072093208
    """
    return divergence(formulas.KL, (p, q), axis, logits, normalize, domain, n, rng, method)


def _with_options(function: Function) -> Function:
    """Spell out the keywords of `kl` in the signature that `help` shows."""
    own, shared = (list(inspect.signature(f).parameters.values()) for f in (function, kl))
    vars(function)["__signature__"] = inspect.Signature(own[:-1] + shared[2:])
    return function


@_with_options
def entropy(p: Any, **options: Unpack[Options]) -> Any:
    """The entropy, ``-E_p[log p]``, in nats. That of a density can be negative.

    The arguments and the result are as for `kl`.

    Examples
    --------
    >>> from probcost import divergences
    >>> divergences.entropy([[1, 1], [3, 0]], axis=1, normalize=True)
    array([0.69314718, 0.        ])
    >>> round(divergences.entropy(lambda x: 2 * x, domain=(0, 1)), 6)
    -0.193147
    """
    return divergence(formulas.ENTROPY, (p,), **options)


@_with_options
def cross_entropy(p: Any, q: Any, **options: Unpack[Options]) -> Any:
    """The cross entropy, ``-E_p[log q]``, in nats: the entropy of p plus ``kl(p, q)``.

    The arguments and the result are as for `kl`. For samples in place of p, see
    `empirical_cross_entropy`.

    Examples
    --------
    >>> from probcost import divergences
    >>> round(divergences.cross_entropy([1, 0], [0.25, 0.75]), 6)
    1.386294
    """
    return divergence(formulas.CROSS_ENTROPY, (p, q), **options)


@_with_options
def l1(p: Any, q: Any, **options: Unpack[Options]) -> Any:
    """The sum or integral of ``|p - q|``, in [0, 2]: twice the total variation distance.

    The arguments and the result are as for `kl`.

    Examples
    --------
    >>> from probcost import divergences
    >>> divergences.l1([0.5, 0.5], [0.25, 0.75])
    0.5
    """
    return divergence(formulas.L1, (p, q), **options)


@_with_options
def squared_l2(p: Any, q: Any, **options: Unpack[Options]) -> Any:
    """The sum or integral of ``(p - q)^2``. Between densities it has the units of a density.

    The arguments and the result are as for `kl`.

    Examples
    --------
    >>> from probcost import divergences
    >>> divergences.squared_l2([0.5, 0.5], [0.25, 0.75])
    0.125
    """
    return divergence(formulas.SQUARED_L2, (p, q), **options)


@_with_options
def squared_hellinger(p: Any, q: Any, factor: float = 2.0, **options: Unpack[Options]) -> Any:
    """`factor` times the sum or integral of ``(sqrt p - sqrt q)^2``.

    The default lies in [0, 4] and approaches `kl` as q nears p. Many texts use ``factor=0.5``,
    which lies in [0, 1]. The other arguments and the result are as for `kl`.

    Examples
    --------
    >>> from probcost import divergences
    >>> divergences.squared_hellinger([1, 0], [0, 1], factor=0.5)
    1.0
    """
    value = divergence(formulas.HELLINGER, (p, q), **options)
    return _scaled(value, factor)


@_with_options
def jeffreys(p: Any, q: Any, factor: float = 0.5, **options: Unpack[Options]) -> Any:
    """`factor` times the sum or integral of ``(p - q) (log p - log q)``.

    The default is the mean of ``kl(p, q)`` and ``kl(q, p)``. Many texts use ``factor=1``, their
    sum. The other arguments and the result are as for `kl`.

    Examples
    --------
    >>> from probcost import divergences
    >>> import probcost as pc
    >>> divergences.jeffreys(pc.Gaussian(0, 1), pc.Gaussian(1, 1))
    0.5
    """
    value = divergence(formulas.JEFFREYS, (p, q), **options)
    return _scaled(value, factor)


@_with_options
def jensen_shannon(p: Any, q: Any, **options: Unpack[Options]) -> Any:
    """The mean of ``kl(p, m)`` and ``kl(q, m)``, with ``m = (p + q) / 2``, in [0, log 2].

    SciPy's ``jensenshannon`` is the square root of this. The arguments and the result are as for
    `kl`.

    Examples
    --------
    >>> from probcost import divergences
    >>> round(divergences.jensen_shannon([1, 0], [0, 1]), 6)
    0.693147
    """
    return divergence(formulas.JENSEN_SHANNON, (p, q), **options)


def _scaled(value: Any, factor: float) -> Any:
    if not (isinstance(factor, Real) and 0 < factor < math.inf):
        raise ValueError(f"factor must be a positive number, not {factor!r}.")
    if isinstance(value, Estimate):
        return replace(value, value=factor * value.value, stderr=factor * value.stderr)
    return float(factor) * value
