"""An estimator's arguments, checked and completed for a table."""

from copy import deepcopy
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..._data.table import Schema
from ...kernels import Categorical, Fixed, Kernel, Matern
from ...kernels.hyperparameters import unwrap
from ..model.likelihoods import GAUSSIAN, Likelihood, Observable, Poisson, StudentT

LIKELIHOODS: dict[str, Observable] = {each.name: each for each in (GAUSSIAN, StudentT(), Poisson())}


class Settings(NamedTuple):
    """What the fit of every output shares."""

    inputs: Schema
    kernel: Kernel | None  # None asks for a search
    noise: float | None  # its start, if one was given
    tunes_noise: bool
    likelihood: Likelihood
    mean: Any
    solver: Any
    optimize: bool
    average: bool
    random_state: Any

    @classmethod
    def of(cls, estimator: Any, inputs: Schema, likelihood: Likelihood, noise: Any) -> "Settings":
        for name in ("optimize", "average"):
            if not isinstance(flag := getattr(estimator, name), int | np.bool_):
                raise ValueError(f"{name} must be True or False, not {flag!r}.")
        searches = isinstance(estimator.kernel, str) and estimator.kernel == "auto"
        if searches and not estimator.optimize:
            raise ValueError("kernel='auto' is a search, so it needs optimize=True.")
        kernel = None if searches else complete_kernel(deepcopy(estimator.kernel), inputs)
        rest = (getattr(estimator, name) for name in cls._fields[5:])
        if noise is None and isinstance(likelihood, Poisson):
            tunes = not kernel or any(leaf.tuned for leaf in kernel.bind(inputs).leaves())
            # A model that is given whole stays a plain Poisson.
            noise = None if estimator.optimize and tunes else Fixed(0.0)
        return cls(inputs, kernel, *_read_noise(noise, likelihood), likelihood, *rest)


def complete_kernel(kernel: Any, schema: Schema) -> Kernel:
    """The user's kernel, or the default, with a factor for categorical columns that it misses."""
    if kernel is None:
        labels_only = all(column.is_categorical for column in schema.columns)
        kernel = Categorical() if labels_only else Matern()
    if not isinstance(kernel, Kernel):
        raise TypeError(
            f"kernel must be None or 'auto', or come from probcost.kernels, not {kernel!r}."
        )
    bound = kernel.bind(schema)
    leaves, covered = bound.leaves(), bound.read_columns()
    missed = [i for i in range(len(schema.columns)) if i not in covered]
    # A leaf with columns=None means all columns; naming them in every leaf leaves some out.
    meant_all = any(getattr(leaf, "columns", ()) is None for leaf in leaves)
    if missed and meant_all and all(schema.columns[i].is_categorical for i in missed):
        return kernel * Categorical(variance=Fixed(1.0), columns=[schema.key(i) for i in missed])
    return kernel


def read_likelihood(name: Any) -> Observable:
    if not isinstance(name, str) or name not in LIKELIHOODS:
        raise ValueError(
            f"likelihood must be one of {[*LIKELIHOODS]}, not {name!r}. "
            "For labels, use GPClassifier."
        )
    return LIKELIHOODS[name]


def _read_noise(noise: Any, likelihood: Likelihood) -> tuple[float | None, bool]:
    """The noise variance if it is given, and whether it may be tuned."""
    if noise is None:
        return None, True
    value = unwrap(noise)
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise ValueError(
            f"noise must be None, a variance of 0 or more, or Fixed(variance), not {noise!r}. "
            "Pass variances of single rows to fit, as y_var."
        )
    if value == 0 and isinstance(likelihood, StudentT):
        raise ValueError(f"With likelihood={likelihood.name!r}, noise must be above 0.")
    return float(value), not isinstance(noise, Fixed)
