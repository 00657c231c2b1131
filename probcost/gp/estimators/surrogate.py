"""The regressor's methods for its use as a surrogate of a simulator or an experiment."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._data.checks import Array, Seed, as_count, as_rng
from ..._data.table import Schema
from ..._util.optional import require
from ..prediction.design import most_informative
from ..prediction.functions import Functions, draw_functions
from ..prediction.sensitivity import Sensitivity, doubted_indices
from ..solvers.workers import using_jobs
from .distributions import read_quantiles


class FunctionDraws:
    """Functions drawn from a posterior. Later changes to the estimator leave them as they are."""

    def __init__(
        self, outputs: Sequence[Functions], inputs: Schema, is_vector: bool, n_jobs: int | None
    ) -> None:
        self._outputs, self._inputs = outputs, inputs
        self._is_vector, self._n_jobs = is_vector, n_jobs

    def __call__(self, X: Any) -> Array:
        """Their values at the rows of a table, of shape (m, n) or (m, outputs, n)."""
        # The schema keeps new labels, so that each has its own effect at every call.
        self._inputs, X = self._inputs.encode(X, "the model", gaps=True)
        with using_jobs(self._n_jobs):
            draws = [functions(X)[0] for functions in self._outputs]
        return draws[0] if self._is_vector else np.stack(draws, axis=1)


class Surrogate:
    """A part of the regressor."""

    def sample_functions(self: Any, n: int, random_state: Seed = 0) -> FunctionDraws:
        """Draws of the noise-free function, as functions that can be called at any rows.

        They are those of ``sample_y(latent=True)``, but stay the same from call to call, and take
        time in proportion to the rows. For counts they are log rates.

        Parameters
        ----------
        n : int
        random_state : int, Generator or None, default 0

        Returns
        -------
        callable
            From a table of m rows to an array of shape (m, n) or (m, outputs, n).

        Examples
        --------
        >>> import numpy as np
        >>> import probcost as pc
        >>> x, grid = np.linspace(0, 3, 12), np.linspace(0, 3, 301)
        >>> f = pc.GPRegressor().fit(x, np.sin(x)).sample_functions(200)
        >>> peaks = grid[f(grid).argmax(axis=0)]
        >>> print(np.median(peaks).round(2))
        1.57
        """
        count, rng = as_count(n, "n"), as_rng(random_state)
        with using_jobs(self.n_jobs):
            outputs = draw_functions(self._fitted(), count, rng)
        return FunctionDraws(outputs, self._inputs, self._outputs.is_vector, self.n_jobs)

    def sensitivity(self: Any, inputs: Any = None, random_state: Seed = 0) -> Sensitivity:
        r"""Sobol indices: each column's share of the variance of the noise-free function.

        The main index is :math:`Var\,E[f \mid x_c] / Var f`, and the total index is
        :math:`E\,Var[f \mid x_{-c}] / Var f`. The columns vary independently of each other. For
        counts f is the rate, and for successes the probability.

        Parameters
        ----------
        inputs : table, list or dict, optional
            How the columns vary: as in these rows, or by a frozen SciPy distribution each. In
            place of a distribution, give the values to choose among, or one to hold. A dict need
            not name every column. The default is the training rows.
        random_state : int, Generator or None, default 0

        Returns
        -------
        Sensitivity
            With `names`, `main`, `total`, `main_std` and `total_std`.

        Examples
        --------
        >>> import numpy as np
        >>> import probcost as pc
        >>> from scipy import stats
        >>> X = np.random.default_rng(0).uniform(-1, 1, (40, 3))
        >>> gp = pc.GPRegressor().fit(X, X[:, 0] + 3**0.5 * X[:, 0] * X[:, 1])
        >>> found = gp.sensitivity([stats.uniform(-1, 2)] * 3)
        >>> found.main.round(1), found.total.round(1)
        (array([0.5, 0. , 0. ]), array([1. , 0.5, 0. ]))
        """
        fits, rng = self._fitted(), as_rng(random_state)
        with using_jobs(self.n_jobs):
            each = [
                doubted_indices(fit, read_quantiles(inputs, self._inputs, fit.inputs.X), rng)
                for fit in fits
            ]
        return Sensitivity([*self._inputs.names], *self._stack(each))

    def suggest(self: Any, candidates: Any, n: int = 1) -> np.ndarray:
        """The candidates whose measurement, all together, would teach most about the function.

        They leave the least posterior variance, summed over all the candidates. So let those cover
        the region that you care about.

        Parameters
        ----------
        candidates : table of shape (m, d) or (m,)
        n : int, default 1

        Returns
        -------
        ndarray of n distinct positions in `candidates`
            From the most useful down.

        Examples
        --------
        >>> import numpy as np
        >>> import probcost as pc
        >>> x, candidates = np.array([0, 1, 2, 3, 7, 8, 9, 10]), np.arange(11)
        >>> candidates[pc.GPRegressor().fit(x, np.sin(x / 2)).suggest(candidates, 1)]
        array([5])
        """
        X, count = self._encode(candidates)[1], as_count(n, "n")
        if count > len(X):
            raise ValueError(f"n is {count}, but there are only {len(X)} candidates.")
        with using_jobs(self.n_jobs):
            return most_informative(self._fits, X, count)

    def predict_tensor(self: Any, X: Any, latent: bool = False) -> tuple[Any, Any]:
        """The mean and std that `predict` gives, as PyTensor variables with gradients in X.

        They can stand for the simulator in a PyMC model. A later `update` does not change them.

        Parameters
        ----------
        X : tensor of shape (m, d), or dict
            A vector is one row, unless d is 1. A dict gives each column a tensor or plain values,
            such as labels, and these broadcast. In a tensor, dates are days since 1970.
        latent : bool, default False
            Describe the function, without noise.

        Returns
        -------
        mean, std : tensors of shape (m,) or (m, outputs)

        Examples
        --------
        >>> import probcost as pc
        >>> import pymc as pm  # doctest: +SKIP
        >>> gp = pc.GPRegressor().fit([0, 1, 2, 3, 4], [0, 1, 4, 9, 16])
        >>> with pm.Model():  # doctest: +SKIP
        ...     mean, std = gp.predict_tensor(pm.Uniform("x", 0, 4))
        ...     pm.Normal("y", mean, (std**2 + 0.5**2) ** 0.5, observed=[6.2])
        """
        fits = self._fitted()
        require("pymc", "pymc")
        from ..io.tensors import Prediction, as_rows

        moments: Any = Prediction(fits, latent)(as_rows(X, self._inputs))
        moments = moments[:, :, 0] if self._outputs.is_vector else moments
        return moments[0], moments[1]
