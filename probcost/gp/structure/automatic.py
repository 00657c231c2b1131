"""The automatic model's kernel: an interaction of all columns, and each column's own effect.

It is a smoothing-spline ANOVA (Wahba 1990) whose hyperprior shrinks the terms that the data do not
ask for, so nothing has to be switched on or off.
"""

from functools import reduce
from operator import mul

import numpy as np

from ..._data.checks import Array
from ...kernels import RBF, Categorical, Fixed, Kernel, LabelEffects, Linear, MainEffects, Matern
from ..inference.choice import QUICK_ROWS, keeps_effects
from ..inference.fit import Fit
from ..model.hyperprior import AUTOMATIC
from ..model.inputs import InputTransform
from ..model.means import reads_columns
from ..model.repeats import are_unanimous, first_equal
from ..model.settings import Settings, complete_kernel
from ..solvers.exact import Exact
from .residuals import Residuals

_ROWS_A_SITE = 3  # on average, at least, for a column's values to be taken for sites
_INTERPOLATES = 0.25  # the share of the left-out variance that is noise, in a fit that does
_FEWEST_GROUPS = 10  # with fewer labels than this, their effects are tuned whatever the classes
# The variance of the log odds between groups whose rows always share their class. The ELBO would
# set it far too low, and then count each row of a group as fresh evidence for the other terms.
_DECISIVE = 100.0


def automatic_model(
    settings: Settings, X: Array, y: Array, time: int | None = None
) -> tuple[InputTransform, Kernel]:
    """The transform of the columns, and a kernel over the transformed ones.

    A column of `time` gets no effect of its own here, since a series' terms give it one.
    """
    table = settings.inputs
    is_one_number = len(table.columns) == 1 and not table.columns[0].is_categorical
    has_effects = keeps_effects(settings.solver, len(X), is_one_number)
    inputs = InputTransform.automatic(table, X, not reads_columns(settings.mean), has_effects)
    varying = [c for c in range(len(table.columns)) if c not in inputs.constant]
    if not varying:
        return inputs, complete_kernel(None, table)

    def term(kind: type, columns: list[int], **arguments: object) -> list[Kernel]:
        keys = [inputs.schema.key(column) for column in columns]
        return [kind(columns=keys, **arguments)] if keys else []

    labels = [c for c in varying if table.columns[c].is_categorical]
    numbers = [c for c in varying if c not in labels]
    factor = term(Categorical, labels, variance=Fixed(1.0) if numbers else None)
    terms = [reduce(mul, term(Matern, numbers) + factor)]
    numbers = [c for c in numbers if c != time]
    if has_effects:
        rows = inputs(X)
        filled = np.where(np.isnan(X), rows[:, : X.shape[1]], X)
        groups = [*labels, *inputs.flags, *_sites(filled, numbers)]
        terms += term(Linear, [*numbers, *inputs.copies]) + term(MainEffects, numbers)
        terms += term(LabelEffects, groups)
        if settings.likelihood.is_categorical:
            decisive = _deciding_columns(rows, y, [*([c] for c in groups), varying])
            terms += term(Categorical, decisive, lengthscale=Fixed(0.01), variance=Fixed(_DECISIVE))
    return inputs, reduce(lambda rest, first: first + rest, reversed(terms))


def smoother_rival(fit: Fit) -> tuple[Kernel, float] | None:
    """If an automatic fit all but interpolates: starts for an RBF in its place, and the noise.

    A Matern that is too rough for the function takes the noise for its own finest detail.
    """
    first = fit.kernel.leaves()[0] if fit.preset == AUTOMATIC else None
    is_cheap = isinstance(fit.objective.solver, Exact) and 10 <= len(fit.data) <= QUICK_ROWS
    if not (isinstance(first, Matern) and is_cheap and fit.likelihood.is_conjugate):
        return None
    _, variance, noise = Residuals.of(fit.optimum)
    if np.median(noise / (noise + variance)) > _INTERPOLATES:
        return None
    smooth = RBF(lengthscale=first.lengthscale / 2, variance=first.variance, columns=first.columns)
    kernel = fit.kernel.map(lambda leaf: smooth if isinstance(leaf, Matern) else leaf)
    return kernel, float(np.median(variance + noise)) / 10


def _deciding_columns(rows: Array, y: Array, candidates: list[list[int]]) -> list[int]:
    """The first set of columns whose values group the rows so that no group has two classes."""
    for columns in candidates:
        first = first_equal(rows[:, columns])
        if len(np.unique(first)) >= _FEWEST_GROUPS and are_unanimous(first, y):
            return columns
    return []


def _sites(X: Array, numbers: list[int]) -> list[int]:
    """Numeric columns that name groups of rows, as the coordinates of wells do.

    Such a column has few values, and each of them goes with one value of some other column, or
    they lie on no grid.
    """
    codes = {c: np.unique(X[:, c], return_inverse=True)[1] for c in numbers}
    counts = {c: code.max() + 1 for c, code in codes.items()}
    few = [c for c in numbers if 2 < counts[c] <= len(X) / _ROWS_A_SITE]
    few.sort(key=counts.__getitem__)
    sites = []
    while few:
        site = few.pop()
        pairs = {c: len(np.unique(codes[site] * counts[c] + codes[c])) for c in few}
        if any(pairs[c] == counts[site] for c in few) or _is_scattered(X[:, site]):
            sites.append(site)
            few = [c for c in few if pairs[c] > counts[site]]
    return sites


def _is_scattered(x: Array) -> bool:
    """Whether many rows share each value, though rounding did not make them do so."""
    gaps = np.diff(np.unique(x))
    steps = gaps[:, None] / gaps.min() * np.arange(1, 11)  # the grid may be finer than any gap
    is_on_grid = (np.abs(steps - np.rint(steps)) < 1e-3).all(axis=0).any()
    return 4 <= len(gaps) < len(x) / 8 and not is_on_grid
