"""A random answer together with its error and a verdict."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.special import stdtrit

from .._data.checks import as_level
from .._util.text import as_html
from .._util.warnings import warn_accuracy


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """A Monte Carlo estimate, its standard error, and whether to trust them.

    ``float(estimate)`` and ``numpy.asarray(estimate)`` give the value.

    Attributes
    ----------
    value : float or ndarray of shape (k,)
        The estimate.
    stderr : float or ndarray of shape (k,)
        Its standard error.
    n : int
        The number of evaluations spent on it.
    n_nonfinite : int
        How many of those were NaN or infinite.
    reliable : bool
        False when the value or its error may be wrong.
    reason : str
        Why it is not reliable, and what to try. Empty otherwise.
    dof : float
        The degrees of freedom of `stderr`, which is itself an estimate.

    Examples
    --------
    >>> import probcost as pc
    >>> estimate = pc.Estimate(1.23456, 0.0021, n=1000)
    >>> estimate
    Estimate(1.2346 ± 0.0021, n=1000)
    >>> [round(end, 4) for end in estimate.interval(0.95)]
    [1.2304, 1.2387]
    """

    value: Any
    stderr: Any
    n: int
    _: KW_ONLY
    n_nonfinite: int = 0
    reliable: bool = True
    reason: str = ""
    dof: float = math.inf

    def __post_init__(self) -> None:
        for name in ("value", "stderr"):
            array = np.array(getattr(self, name), dtype=float)
            object.__setattr__(self, name, array if array.ndim else float(array))
        for name, kind in (("n", int), ("n_nonfinite", int), ("reliable", bool)):
            object.__setattr__(self, name, kind(getattr(self, name)))

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """The confidence interval ``value ± t stderr``, with Student's t on `dof` degrees.

        Parameters
        ----------
        level : float
            The probability that the interval holds the truth.

        Returns
        -------
        lower, upper : float or ndarray of shape (k,)
            The whole line where the error is unknown.
        """
        reach = stdtrit(self.dof, (1 + as_level(level)) / 2) * np.asarray(self.stderr)
        known = np.isfinite(reach)
        centre, reach = np.where(known, self.value, 0.0), np.where(known, reach, np.inf)
        lower, upper = centre - reach, centre + reach
        return (lower, upper) if lower.ndim else (float(lower), float(upper))

    def warn_if_unreliable(self) -> Self:
        """Raise an `AccuracyWarning` with the reason, if there is one. Returns the estimate."""
        if not self.reliable:
            warn_accuracy(self.reason or "This estimate may be wrong.")
        return self

    def __float__(self) -> float:
        if np.size(self.value) != 1:
            raise TypeError(f"This estimate holds {np.size(self.value)} numbers; use its .value.")
        return np.asarray(self.value).item()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.value, dtype=dtype, copy=copy)

    def __format__(self, spec: str) -> str:
        return format(float(self), spec) if spec else str(self)

    def __str__(self) -> str:
        return self._numbers() + ("" if self.reliable else " (unreliable)")

    def __repr__(self) -> str:
        parts = [self._numbers(), f"n={self.n}"]
        if self.n_nonfinite:
            parts.append(f"n_nonfinite={self.n_nonfinite}")
        if not self.reliable:
            parts.append("reliable=False")
        return f"Estimate({', '.join(parts)})"

    def _repr_html_(self) -> str:
        return as_html(repr(self), self.reason)

    def _numbers(self) -> str:
        values, errors = np.broadcast_arrays(self.value, self.stderr)
        return np.array2string(
            np.arange(values.size).reshape(values.shape),
            formatter={"int": lambda i: _with_error(values.flat[i], errors.flat[i])},
            separator=", ",
            threshold=8,
            max_line_width=200,
        )


def _with_error(value: float, error: float) -> str:
    """The error to two digits, and the value to the same place."""
    if not (math.isfinite(value) and 0 < error < math.inf):
        return f"{value:.12g} ± {error:.2g}"
    size = max(abs(value), error)
    magnitude = math.floor(math.log10(size))
    digits = min(magnitude - math.floor(math.log10(error)) + 1, 15)
    if -4 <= magnitude < 6:
        places = max(digits - magnitude, 0)
        spread = f"{error:.{places}f}" if error >= 1e-4 else f"{error:.1e}"
        return f"{value:.{places}f} ± {spread}"
    return f"{value:.{digits}e} ± {error:.1e}"
