"""Joint draws of all outputs: from the covariance where that is small, and else from functions."""

from collections.abc import Sequence

import numpy as np

from ..._data.checks import Array
from ..model.likelihoods.warped import Warped
from ..solvers.exact import Exact
from .functions import Functions, draw_functions
from .output import OutputFit
from .paths import WAVES
from .query import Query

_DENSE_ROWS = 1500  # up to here, factorising the joint covariance is as quick, and exact
_WAVES = 4 * WAVES  # the functions are called only once, so they may as well be finer


def joint_draws(queries: Sequence[Query], count: int, rng: np.random.Generator) -> list[Array]:
    """For each output, an array of shape (rows, count)."""
    fits = [query.fit for query in queries]
    # Solvers other than the exact one have their own ways for many rows.
    is_large = len(queries[0].X) > _DENSE_ROWS and isinstance(fits[0].objective.solver, Exact)
    if (is_joint := any(isinstance(fit, OutputFit) for fit in fits)) or is_large:
        try:
            outputs = draw_functions(fits, count, rng, _WAVES if is_large else WAVES)
        except NotImplementedError:  # a kernel without random features
            if is_joint:
                raise
        else:
            each = (_Pathwise(q.fit, q.X, q.latent, q.y_var) for q in queries)
            return [query.observe(f, rng) for query, f in zip(each, outputs, strict=True)]
    return [query.sample(count, rng) for query in queries]


class _Pathwise(Query):
    """Joint draws of observations at any number of rows."""

    def observe(self, functions: Functions, rng: np.random.Generator) -> Array:
        """One draw on top of each function, with the distribution of `sample`."""
        draws, rows, likelihood = (
            np.empty((len(self.X), functions.count)),
            self._rows,
            self._likelihood,
        )
        for places, member, (paths,) in functions.shares:
            (process,), noise = member.processes, self._noise(member)[:, None]
            shift, spread = rows.uncertainty(process)
            latent = rng.normal(paths(rows.X) + shift[:, None], np.sqrt(spread)[:, None])
            values = likelihood.draw(latent, noise, rng)
            if isinstance(likelihood, Warped):
                mean, variance = rows.predict(process)
                values = likelihood.reshaped(values, mean[:, None], variance[:, None], noise)
            draws[:, places] = values
        return draws
