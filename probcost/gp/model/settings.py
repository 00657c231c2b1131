"""An estimator's arguments, checked and completed for a table."""

from copy import deepcopy
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from ..._data.table import Schema
from ...kernels import Categorical, Fixed, Kernel, Matern
from ...kernels.hyperparameters import unwrap
from .likelihoods import Likelihood
from .noise import NoiseModel


class Settings(NamedTuple):
    """What the fit of every output shares."""

    inputs: Schema
    kernel: Kernel | None  # None asks for a search
    noise: NoiseModel | None  # None asks for a start from the data
    likelihood: Likelihood
    mean: Any
    solver: Any
    optimize: bool
    average: bool
    random_state: Any

    @classmethod
    def of(cls, estimator: Any, inputs: Schema, likelihood: Likelihood, noise: Any = None) -> Self:
        for name in ("optimize", "average"):
            if not isinstance(flag := getattr(estimator, name), int | np.bool_):
                raise ValueError(f"{name} must be True or False, not {flag!r}.")
        searches = isinstance(estimator.kernel, str) and estimator.kernel == "auto"
        if searches and not estimator.optimize:
            raise ValueError("kernel='auto' is a search, so it needs optimize=True.")
        kernel = None if searches else complete_kernel(deepcopy(estimator.kernel), inputs)
        rest = (getattr(estimator, name) for name in cls._fields[4:])
        if noise is None and not likelihood.is_additive:
            tunes = not kernel or any(leaf.tuned for leaf in kernel.bind(inputs).leaves())
            # Counts get no overdispersion in a model that is given whole.
            noise = None if estimator.optimize and tunes and likelihood.takes_noise else Fixed(0.0)
        elif noise is not None and not likelihood.takes_noise:
            raise ValueError(f"likelihood={likelihood.name!r} has no noise; leave it out.")
        return cls(inputs, kernel, _read_noise(noise, likelihood), likelihood, *rest)

    @property
    def tunes_noise(self) -> bool:
        return self.noise is None or self.noise.is_tuned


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


def _read_noise(noise: Any, likelihood: Likelihood) -> NoiseModel | None:
    if noise is None:
        return None
    value = unwrap(noise)
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise ValueError(
            f"noise must be None, a variance of 0 or more, or Fixed(variance), not {noise!r}. "
            "Pass variances of single rows to fit, as y_var."
        )
    if value == 0 and likelihood.needs_noise:
        raise ValueError(f"With likelihood={likelihood.name!r}, noise must be above 0.")
    return NoiseModel(float(value), is_tuned=not isinstance(noise, Fixed))
