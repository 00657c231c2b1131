"""The regressor's methods that describe new observations, and the function behind them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._data.checks import Array, as_count, as_finite, as_level, as_rng
from ..inference.fit import Fit
from ..prediction.components import Component, components
from ..prediction.draws import joint_draws
from ..prediction.left_out import left_out
from ..prediction.query import Query
from ..solvers.workers import using_jobs
from .base import GPEstimator
from .observations import read_noise, read_y


class Predicting(GPEstimator):
    """A part of the regressor. Each method asks every output's fit, and stacks the answers."""

    def predict(
        self,
        X: Any,
        return_std: bool = False,
        return_cov: bool = False,
        latent: bool = False,
        y_var: Any = None,
    ) -> Any:
        r"""The predictive mean, :math:`m(x) + k_*^T (K + \sigma^2 I)^{-1} (y - m)`.

        Parameters
        ----------
        X : table of shape (m, d) or (m,)
        return_std, return_cov : bool, default False
            Also give the standard deviation, or the covariance, of new observations.
        latent : bool, default False
            Give those of the function instead, without noise. For counts that is the log rate.
        y_var : float or array of shape (m,) or (m, outputs), optional
            Known noise variances of the new observations. The training ones never apply.

        Returns
        -------
        mean : ndarray of shape (m,) or (m, outputs)
        std : ndarray with the shape of `mean`
        cov : ndarray of shape (m, m) or (m, m, outputs)
        """
        if return_std and return_cov:
            raise ValueError("Ask for at most one of return_std and return_cov.")
        queries = self._queries(X, latent, y_var)
        if return_cov:
            return self._per_output(Query.joint, queries)
        if not return_std:
            return self._per_output(lambda query: (query.mean(),), queries)[0]
        mean, variance = self._per_output(Query.moments, queries)
        return mean, np.sqrt(variance)

    def predict_interval(
        self, X: Any, level: float = 0.95, latent: bool = False, y_var: Any = None
    ) -> tuple[Array, Array]:
        """The central interval that holds a new observation with probability `level`.

        Its ends are quantiles of the observation's own distribution; for counts, whole numbers.
        The other arguments, and the shapes of `lower` and `upper`, are as for `predict`.

        Examples
        --------
        >>> import probcost as pc
        >>> gp = pc.GPRegressor().fit([0, 1, 2, 3, 4, 5], [0.1, 0.7, 1.0, 0.8, 0.1, -0.4])
        >>> lower, upper = gp.predict_interval([2.5])
        >>> bool(lower[0] < 0.95 < upper[0])
        True
        """
        level, queries = as_level(level), self._queries(X, latent, y_var)
        lower, upper = self._per_output(lambda query: query.marginals().interval(level), queries)
        return lower, upper

    def predict_quantiles(self, X: Any, levels: Any, latent: bool = False) -> Array:
        """The values below which a new observation falls with the probabilities `levels`.

        Parameters
        ----------
        X : table of shape (m, d) or (m,)
        levels : sequence of k numbers between 0 and 1
        latent : bool, default False
            Describe the function instead, without noise.

        Returns
        -------
        ndarray of shape (m, k) or (m, k, outputs)

        Examples
        --------
        >>> import probcost as pc
        >>> gp = pc.GPRegressor().fit([0, 1, 2, 3, 4, 5], [0.1, 0.7, 1.0, 0.8, 0.1, -0.4])
        >>> gp.predict_quantiles([1.5, 2.5], [0.05, 0.5, 0.95]).shape
        (2, 3)
        """
        levels = [as_level(level) for level in np.ravel(levels).tolist()]

        def quantiles(query: Query) -> tuple[Array]:
            return (np.column_stack([*map(query.marginals().quantile, levels)]),)

        return self._per_output(quantiles, self._queries(X, latent))[0]

    def predict_cdf(self, X: Any, y: Any, latent: bool = False) -> Array:
        """P(Y <= y) for a new observation at each row, with the shape of `predict`'s mean.

        `y` has a value for each row, or is one number for all. `latent` describes the function.

        Examples
        --------
        >>> import probcost as pc
        >>> gp = pc.GPRegressor().fit([0, 1, 2, 3, 4, 5], [0.1, 0.7, 1.0, 0.8, 0.1, -0.4])
        >>> gp.predict_cdf([2.5], gp.predict_quantiles([2.5], [0.9])[:, 0]).round(6)
        array([0.9])
        """
        queries = self._queries(X, latent)
        shape = len(queries[0].X), len(queries)
        Y = self._read_y(y, shape[0]) if np.ndim(y) else np.full(shape, as_finite(y, "y"))
        return self._per_output(lambda query, y: (query.marginals().cdf(y),), queries, [*Y.T])[0]

    def log_predictive_density(
        self, X: Any, y: Any, y_var: Any = None, trials: Any = None
    ) -> Array:
        """log p(y | training data) of each new observation, with the shape of `predict`'s mean.

        Examples
        --------
        >>> import probcost as pc
        >>> gp = pc.GPRegressor().fit([0, 1, 2, 3, 4, 5], [0.1, 0.7, 1.0, 0.8, 0.1, -0.4])
        >>> likely, unlikely = gp.log_predictive_density([2.5, 2.5], [0.95, 3.0])
        >>> bool(likely > unlikely)
        True
        """
        queries = self._queries(X, y_var=y_var, trials=trials)
        Y = self._read_y(y, len(queries[0].X))
        return self._per_output(lambda query, y: (query.log_density(y),), queries, [*Y.T])[0]

    def posterior(self, X: Any) -> Any:
        """The joint distribution of the function at X: a `Gaussian`, or a list with one an output.

        Where averaging or a transform of y makes the function other than Gaussian, this has its
        means and variances.

        Examples
        --------
        >>> import probcost as pc
        >>> gp = pc.GPRegressor().fit(range(8), [0.1, 0.7, 1.0, 0.8, 0.1, -0.4, -0.9, -1.0])
        >>> rise = gp.posterior([6, 2]).affine([[-1, 1]])
        >>> bool(rise.mean[0] > 2 * rise.std[0])
        True
        """
        with using_jobs(self.n_jobs):
            gaussians = [query.gaussian() for query in self._queries(X, latent=True)]
        return gaussians[0] if self._outputs.is_vector else gaussians

    def sample_y(
        self,
        X: Any,
        n_samples: int = 1,
        random_state: Any = 0,
        latent: bool = False,
        y_var: Any = None,
    ) -> Array:
        """Joint draws of new observations, or with `latent` of the function.

        Returns
        -------
        ndarray of shape (m, n_samples) or (m, outputs, n_samples)

        Examples
        --------
        >>> import probcost as pc
        >>> pc.GPRegressor().fit([0, 1, 2, 3], [1, 3, 2, 0]).sample_y([0.5, 1.5], 100).shape
        (2, 100)
        """
        count, rng = as_count(n_samples, "n_samples"), as_rng(random_state)
        with using_jobs(self.n_jobs):
            draws = joint_draws(self._queries(X, latent, y_var), count, rng)
        return self._stack(draws, axis=1)

    def loo(self) -> tuple[Array, Array]:
        r"""Leave-one-out predictions of the training observations.

        With :math:`P = (K + \sigma^2 I)^{-1}`, row i has mean :math:`y_i - (P y)_i / P_{ii}` and
        variance :math:`1 / P_{ii}`. An estimated mean is estimated without the row. With
        other likelihoods, the row's Gaussian stand-in is left out, which is an approximation.

        The hyperparameters have seen the row. Unless ``average=False``, that is allowed for, by
        tuning them again without each fifth of the rows.

        Returns
        -------
        mean, std : ndarray of shape (n,) or (n, outputs)
            NaN where y was missing. A correlated output leaves out one value, not its whole row,
            and is not tuned again.

        Examples
        --------
        >>> import probcost as pc
        >>> mean, std = pc.GPRegressor().fit([0, 1, 2, 3], [1, 3, 2, 0]).loo()
        >>> mean.shape
        (4,)
        """

        def moments(fit: Fit, is_observed: np.ndarray) -> tuple:
            both = np.full((2, len(is_observed)), np.nan)
            both[:, is_observed] = left_out(fit).take(fit.places).moments()
            return tuple(both)

        mean, variance = self._per_output(moments, self._fitted(), [*self._is_observed.T])
        return mean, np.sqrt(variance)

    def predict_gradient(self, X: Any) -> tuple[Array, Array]:
        """The gradients in x of the predictive mean and variance.

        They are per day for dates, and 0 for categorical columns.

        Returns
        -------
        d_mean, d_var : ndarray of shape (m, d) or (m, d, outputs)

        Examples
        --------
        >>> import probcost as pc
        >>> gp = pc.GPRegressor().fit([0, 1, 2, 3, 4], [1, 3, 5, 7, 9])
        >>> gp.predict_gradient([1.5])[0].round(2)
        array([[2.]])
        """
        d_mean, d_var = self._per_output(Query.gradients, self._queries(X))
        return d_mean, d_var

    def predict_components(self, X: Any) -> dict[str, Component]:
        r"""The posterior of each term of the kernel's sum, such as a trend and a season.

        Term t has mean :math:`K_t(x, X) C^{-1} (y - m)` and variance
        :math:`k_t(x, x) - K_t(x, X) C^{-1} K_t(X, x)`, plus what estimating m adds. The means add
        up to ``predict(X, latent=True)``; the variances do not, since the terms are correlated.

        Data cannot tell which term a constant belongs to. So the prior mean m goes to the trend:
        the term of largest prior variance that is not periodic, if there is one. So does the level
        of each season, which then averages 0 over a period.

        Parameters
        ----------
        X : table of shape (m, d) or (m,)

        Returns
        -------
        dict of str to (mean, std)
            In the order of the terms, under their kernels' names as in `theta_names_`. The
            automatic model has "interaction", and an "effect of ..." each column. Each array has
            shape (m,) or (m, outputs).

        Examples
        --------
        >>> import numpy as np
        >>> import probcost as pc
        >>> from probcost.kernels import Linear, Periodic
        >>> t = np.arange(60.0)
        >>> y = np.random.default_rng(0).normal(100 + t / 2 + 3 * np.sin(np.pi * t / 6), 0.1)
        >>> gp = pc.GPRegressor(Linear() + Periodic(period=12)).fit(t, y)
        >>> parts = gp.predict_components([62, 70])
        >>> parts["Linear"].mean.round(), parts["Periodic"].mean.round()
        (array([131., 135.]), array([ 3., -3.]))
        """
        X = self._encode(X)[1]
        with using_jobs(self.n_jobs):
            outputs = [components(fit, X) for fit in self._fits]
        # A search may give each output other terms. One that an output lacks is 0 in it.
        absent = np.zeros((2, len(X)))
        names = dict.fromkeys(name for output in outputs for name in output)
        return {
            name: Component(*self._stack([output.get(name, absent) for output in outputs]))
            for name in names
        }

    def _read_y(self, y: Any, rows: int) -> Array:
        return read_y(y, rows, self._outputs)[1]

    def _per_output(self, function: Callable[..., tuple], *arguments: Sequence) -> tuple:
        """Each of a function's results, stacked over the outputs."""
        with using_jobs(self.n_jobs):
            results = list(map(function, *arguments))
        if self._outputs.is_vector:
            return results[0]
        return tuple(map(self._stack, zip(*results, strict=True)))

    def _stack(self, parts: Sequence[Array], axis: int = -1) -> Array:
        return parts[0] if self._outputs.is_vector else np.stack(parts, axis)

    def _queries(
        self, X: Any, latent: bool = False, y_var: Any = None, trials: Any = None
    ) -> list[Query]:
        """One for each output."""
        X = self._encode(X)[1]
        if y_var is None and trials is None:
            return [Query(fit, X, latent) for fit in self._fits]
        if latent:
            raise ValueError("y_var is noise, so it has no meaning with latent=True.")
        known = read_noise(y_var, trials, len(X), self._outputs, self._fits[0].likelihood).T
        return [Query(fit, X, False, v) for fit, v in zip(self._fits, known, strict=True)]
