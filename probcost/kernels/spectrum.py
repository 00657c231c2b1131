"""The frequencies of a radial kernel, from nothing but its profile.

A profile that is a covariance in any dimension is a mixture of Gaussians (Schoenberg 1938). The
mixture is fitted by non-negative least squares, so users' kernels need no spectral density.
"""

from functools import lru_cache

import numpy as np
from scipy.optimize import nnls
from scipy.special import chdtrc

from .._data.checks import Array
from ..sampling.points import normal_points, sobol_points
from .radial import Radial

_SQUARES = np.geomspace(1e-12, 1e10, 400)  # of the distances at which the profile is matched
_RATES = 2.0 ** np.arange(-30, 42, 0.5)  # of the Gaussians exp(-rate r^2 / 2)
_RADII = np.geomspace(1e-7, 1e8, 1500)  # at which the distribution of frequencies is tabulated
_NEAR = 1e-4  # of the variance; a smaller fall from the peak is matched in absolute terms
_MISFIT = 0.02  # the relative error in that fall, beyond which the profile is no such mixture
# A tail probability is a uniform number to this power. Between close rows all that is unknown lies
# in the spectrum's far tail, which plain draws would miss, and so be far too sure.
_TAIL = 6


def frequencies(leaf: Radial, dim: int, count: int, rng: np.random.Generator) -> tuple[Array, ...]:
    """Importance draws from the spectrum, of shape (count, dim), and their weights."""
    profile = np.append(leaf.profile(np.zeros(1)), leaf.profile(_SQUARES))
    if (log_tails := _log_tails(profile.tobytes(), dim)) is None:
        raise NotImplementedError(
            f"{type(leaf).__name__} cannot be drawn as a function, since its profile is no mixture "
            "of Gaussians. Use sample_y, at up to a few thousand rows."
        )
    shares = np.sort(sobol_points(count, 1, rng)[:, 0])
    radii = np.exp(np.interp(-_TAIL * np.log(shares), -log_tails, np.log(_RADII)))
    directions = normal_points(count, dim, rng)  # in order, so that like radii point far apart
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return radii[:, None] * directions, profile[0] * _TAIL * shares ** (_TAIL - 1) / count


@lru_cache(maxsize=32)
def _log_tails(profile: bytes, dim: int) -> Array | None:
    """The log of the share of the spectrum beyond each of the radii."""
    values = np.frombuffer(profile)
    falls = 1 - values[1:] / values[0]
    sizes = np.abs(falls) + _NEAR
    basis = -np.expm1(-np.outer(_SQUARES, _RATES) / 2) / sizes[:, None]
    norms = np.linalg.norm(basis, axis=0)
    weights = nnls(basis / norms, falls / sizes, maxiter=100 * len(_RATES))[0] / norms
    if np.abs(basis @ weights - falls / sizes).max() > _MISFIT:
        return None
    rates, weights = _RATES[weights > 0], weights[weights > 0]
    return np.log(chdtrc(dim, _RADII[:, None] ** 2 / rates) @ weights + 1e-300)
