"""Fitting a family of distributions to samples, or to another distribution."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.checks import Array, as_finite, as_rng
from .._util.warnings import AccuracyWarning, warn_accuracy
from ..divergences import functions
from ..divergences.empirical import as_samples, empirical_cross_entropy
from ..divergences.operands import is_table
from .minimize import Cost, minimize

_DIVERGENCES: dict[str, Callable[..., Any]] = {
    "cross_entropy": functions.cross_entropy,
    "kl": functions.kl,
    "reverse_kl": lambda p, q, **options: functions.kl(q, p, **options),
    "l1": functions.l1,
    "squared_l2": functions.squared_l2,
    "squared_hellinger": functions.squared_hellinger,
    "jeffreys": functions.jeffreys,
    "jensen_shannon": functions.jensen_shannon,
}
# These level off when the two share no mass, which leaves a search with no slope to follow.
_BOUNDED = {"l1", "squared_l2", "squared_hellinger", "jensen_shannon"}


@dataclass(frozen=True, eq=False)
class DensityFit:
    """The result of `fit_density`.

    Attributes
    ----------
    params : ndarray, of the shape of `theta0`
    cost : float
        The cost there. For samples, their mean negative log likelihood.
    converged : bool
    distribution : object
        What `family` gives for `params`.
    """

    params: Array
    cost: float
    converged: bool
    distribution: Any = field(repr=False)


def fit_density(
    family: Callable[..., Any],
    target: Any,
    theta0: ArrayLike,
    cost: str | Callable[..., Any] = "cross_entropy",
    *,
    x: Any = None,
    **options: Any,
) -> DensityFit:
    """Find the member of a family that is closest to samples or to a distribution.

    For samples this is maximum likelihood: it minimises ``-mean(log q(sample))``. For a
    distribution it minimises ``cost(target, q)``. The minimum is a local one.

    Parameters
    ----------
    family : callable
        Maps theta to q: a `Gaussian`, a SciPy distribution, a table or a density callable. Where
        theta is out of range it may raise ValueError, or give a distribution that is NaN.
    target : array_like, Gaussian, SciPy distribution or callable
        Samples of shape (n,) or (n, d), or a distribution. An array is read as a table only if q
        is a table of the same shape and the array is not all whole numbers.
    theta0 : array_like
        Where to start. The cost must be finite there.
    cost : str or callable
        "cross_entropy" or "kl", which have the same minimiser. For a distribution, also
        "reverse_kl", "l1", "squared_l2", "squared_hellinger", "jeffreys" or "jensen_shannon".
        A callable is given the target and q.
    x : object, optional
        The inputs of a conditional model. ``family(theta, x)`` then gives one distribution for
        each sample, as `empirical_cross_entropy` describes.
    **options
        Passed to the cost: `domain`, `logits`, `normalize`, `n`, `rng` or `method`.

    Returns
    -------
    DensityFit
        With `params`, `cost`, `converged` and the fitted `distribution`.

    Warns
    -----
    AccuracyWarning
        If the search does not converge.

    Examples
    --------
    >>> import probcost as pc
    >>> from scipy import stats
    >>> pc.fit_density(lambda t: stats.norm(*t), [1, 1, 5, 5], [0, 1]).params.round(5)
    array([3., 2.])
    >>> fit = pc.fit_density(lambda t, x: stats.poisson(t * x), [2, 7], 1.0, x=[1, 2])
    >>> round(float(fit.params), 5)
    3.0
    """
    start = as_finite(theta0, "theta0")
    if not start.size:
        raise ValueError("theta0 is empty: there is nothing to fit.")
    if not callable(cost) and cost not in _DIVERGENCES:
        raise ValueError(f"cost must be a callable or one of {list(_DIVERGENCES)}, not {cost!r}.")
    inputs = () if x is None else (np.asarray(x) if isinstance(x, list | tuple) else x,)
    if "rng" in options:  # every evaluation must see the same draws
        options["rng"] = int(as_rng(options["rng"]).integers(2**63))

    def model(theta: Array) -> Any:
        return family(theta.reshape(start.shape).copy(), *inputs)

    if not callable(cost) and _is_samples(target, model(start)):
        measure = steady = _on_samples(cost, target, options)
    elif callable(cost):
        measure = steady = partial(cost, target, **options)
    else:
        measure = partial(_DIVERGENCES[cost], target, **options)
        # Points that adapt to each q would make a sampled cost rough.
        options = {"method": "sobol", **options}
        steady = partial(_DIVERGENCES[cost], target, **options)
    # Trial points may be absurd. Only warnings about the final one are the user's concern.
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", AccuracyWarning)
        theta = start.ravel()
        if cost in _BOUNDED:
            theta = _overlapping_start(model, target, theta, options)
        first = _first_cost(steady, model(theta))
        best = minimize(_guarded(steady, model), theta, _least_unit(cost, target, first, options))
    if best.problem:
        warn_accuracy(
            f"fit_density did not converge: {best.problem}. Try another theta0, or a family that "
            "cannot collapse onto the target."
        )
    q = model(best.theta)
    return DensityFit(
        best.theta.reshape(start.shape).copy(), float(measure(q)), not best.problem, q
    )


def _on_samples(cost: str, target: Any, options: dict[str, Any]) -> Callable[[Any], float]:
    if cost not in ("cross_entropy", "kl"):
        raise ValueError(
            f"cost={cost!r} needs the target's density, which samples do not give. Use "
            "'cross_entropy', or pass a distribution as the target."
        )
    return partial(empirical_cross_entropy, as_samples(target, "target"), **options)


def _is_samples(target: Any, q: Any) -> bool:
    if not is_table(target):
        return False
    values = as_finite(target, "target")
    return not (is_table(q) and np.shape(q) == values.shape and (values % 1).any())


def _guarded(measure: Callable[[Any], Any], model: Callable[[Array], Any]) -> Cost:
    """The cost of theta, which is infinite where the model is not defined."""

    def cost(theta: Array) -> float:
        try:
            value = float(measure(model(theta)))
        except (ValueError, ArithmeticError):
            return math.inf
        return value if math.isfinite(value) else math.inf

    return cost


def _first_cost(measure: Callable[[Any], Any], q: Any) -> float:
    """The cost at the start. It is unguarded, so that a mistake in the model shows."""
    first = float(measure(q))
    if not math.isfinite(first):
        raise ValueError(
            f"The cost is {first} at theta0. Start where the model and the target have mass in "
            "the same places."
        )
    return first


def _least_unit(cost: Any, target: Any, first: float, options: dict[str, Any]) -> float:
    """The size below which the cost is no longer judged relative to itself."""
    if callable(cost):
        return 1e-4 * min(abs(first) or 1.0, 1.0)
    if cost == "squared_l2":  # it has the units of a density, of which this is a typical one
        return 1e-4 * float(np.exp(-float(functions.entropy(target, **options))))
    return 1.0


def _overlapping_start(
    model: Callable[[Array], Any], target: Any, theta: Array, options: dict[str, Any]
) -> Array:
    """theta, or the maximum-likelihood fit if the model there barely overlaps the target."""
    if float(functions.squared_hellinger(target, model(theta), factor=0.5, **options)) < 0.9:
        return theta
    cost = _guarded(partial(functions.cross_entropy, target, **options), model)
    return minimize(cost, theta, 1.0).theta if cost(theta) < math.inf else theta
