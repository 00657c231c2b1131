"""An estimator's arguments, checked and completed for a table."""

from copy import deepcopy
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from ..._data.table import Schema
from ...kernels import Categorical, Fixed, Kernel, Matern
from ...kernels.hyperparameters import unwrap
from .likelihoods import Likelihood
from .noise import UNKNOWN, NoiseModel


class Settings(NamedTuple):
    """What the fit of every output shares. What the user stated is obeyed; the rest is chosen."""

    inputs: Schema
    likelihood: Likelihood
    kernel: Kernel | None  # None asks for the automatic one
    searches: bool  # for further structure, from that kernel
    noise: NoiseModel
    noise_form: str | None  # "constant" or "varying", if the user said
    transform_form: str | None
    is_in_units: bool  # whether the user gave a number or a function in y's units
    mean: Any
    solver: Any
    optimize: bool
    average: bool | str
    random_state: Any

    @classmethod
    def of(
        cls, estimator: Any, inputs: Schema, likelihood: Likelihood, has_y_var: bool = False
    ) -> Self:
        optimize = _choice("optimize", estimator.optimize, True, False)
        searches = isinstance(estimator.kernel, str) and estimator.kernel == "auto"
        if searches and not optimize:
            raise ValueError("kernel='auto' is a search, so it needs optimize=True.")
        given = None if searches else deepcopy(estimator.kernel)
        is_automatic = estimator.kernel is None and optimize
        kernel = None if is_automatic else complete_kernel(given, inputs)
        noise, mean = getattr(estimator, "noise", None), estimator.mean
        is_stated = has_y_var or not isinstance(noise, str | None) or not isinstance(mean, str)
        transform = _choice(
            "transform", vars(estimator).get("transform"), "auto", None, "log", "power"
        )
        form = noise if isinstance(noise, str) else None
        varies = form == "varying"
        if (transform in ("log", "power") or varies) and not likelihood.is_conjugate:
            raise ValueError("A transform of y and noise='varying' need likelihood='gaussian'.")
        if (transform == "power" or varies) and not optimize:
            raise ValueError("transform='power' and noise='varying' need optimize=True.")
        is_tuned = optimize and (not kernel or any(k.tuned for k in kernel.bind(inputs).leaves()))
        return cls(
            *(inputs, likelihood, kernel, searches, _read_noise(noise, likelihood, is_tuned)),
            *(form, transform, is_stated, mean, estimator.solver, optimize),
            _choice("average", estimator.average, "auto", True, False),
            estimator.random_state,
        )

    @property
    def transform(self) -> str | None:
        """With "auto" it is a learnt power, with any floor or ceiling that y shows."""
        return None if self.transform_form == "auto" and not self._chooses else self.transform_form

    @property
    def varies_noise(self) -> bool:
        return self.noise_form == "varying" if self.noise_form else self._chooses

    @property
    def _chooses(self) -> bool:
        """A transform would change the meaning of a kernel, or of anything else in y's units."""
        return self.kernel is None and self.likelihood.is_conjugate and not self.is_in_units


def complete_kernel(kernel: Any, schema: Schema) -> Kernel:
    """The user's kernel, or a Matern, with a factor for categorical columns that it misses."""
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


def _choice(name: str, value: Any, *options: Any) -> Any:
    if not isinstance(value, str | int | np.bool_ | None) or value not in options:
        *others, last = map(repr, options)
        raise ValueError(f"{name} must be {', '.join(others)} or {last}, not {value!r}.")
    return options[options.index(value)]


def _read_noise(noise: Any, likelihood: Likelihood, tunes_kernel: bool) -> NoiseModel:
    if noise is not None and not likelihood.takes_noise:
        raise ValueError(f"likelihood={likelihood.name!r} has no noise; leave it out.")
    if noise is None or (isinstance(noise, str) and noise in ("constant", "varying")):
        # Counts get no overdispersion in a model that is given whole.
        is_open = likelihood.is_additive or (likelihood.takes_noise and tunes_kernel)
        return UNKNOWN if is_open else NoiseModel(0.0)
    value = unwrap(noise)
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise ValueError(
            "noise must be None, 'constant', 'varying', a variance of 0 or more, or "
            f"Fixed(variance), not {noise!r}. Pass variances of single rows to fit, as y_var."
        )
    if value == 0 and likelihood.needs_noise:
        raise ValueError(f"With likelihood={likelihood.name!r}, noise must be above 0.")
    return NoiseModel(float(value), is_tuned=not isinstance(noise, Fixed))
