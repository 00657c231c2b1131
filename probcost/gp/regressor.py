"""Gaussian process regression as a scikit-learn estimator."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from scipy.special import ndtri
from sklearn.base import MultiOutputMixin, RegressorMixin

from .._checks import Array, as_count, as_level
from .._runtime import Progress, progress_bar
from .._table import Schema
from .estimator import GPEstimator
from .fitting import complete_kernel, extend_model, fit_model
from .means import read_mean
from .model import Model
from .objective import Data
from .observations import read_y, read_y_var
from .solvers.workers import using_jobs


class GPRegressor(MultiOutputMixin, RegressorMixin, GPEstimator):
    r"""Gaussian process regression, tuned by marginal likelihood.

    The model is :math:`y = f(x) + \epsilon`, with :math:`f \sim GP(m, k)` and
    :math:`\epsilon \sim N(0, \sigma^2)`. Give it raw data: starts and bounds come from the data,
    and every number in or out is in the data's units.

    Each column of a 2-D `y` gets its own hyperparameters, and gives results an axis for outputs,
    after the rows, even if there is only one column.

    Parameters
    ----------
    kernel : Kernel, optional
        By default ``Matern(nu=2.5)`` with one length scale a column. Text, boolean and
        categorical columns get a `Categorical` factor.
    noise : None, float or Fixed, default None
        The noise variance: tuned from the data, tuned from this start, or fixed.
        ``Fixed(0)`` interpolates.
    mean : {"constant", "linear"}, float or callable, default "constant"
        The prior mean. The first two are estimated by generalised least squares, and predictions
        include their uncertainty. A callable gets the inputs as floats of shape (n, d).
    likelihood : {"gaussian"}, default "gaussian"
    solver : {"auto", "exact", "state_space", "inducing", "neighbors"} or Solver, default "auto"
        "auto" chooses from the rows, the columns and the kernel; `summary` says why.
    optimize : bool, default True
        If False, hyperparameters stay as given, and any that are None stay at their starts.
    n_jobs : int, optional
        The most threads to use. By default, all cores.
    progress : bool or "auto", default "auto"
        With "auto", a bar appears in terminals and notebooks once a fit proves long.
    random_state : int, Generator or None, default 0
        Seeds the search's starts and subsets.

    Attributes
    ----------
    kernel_, noise_, mean_, jitter_
        The fitted values; with several outputs, one for each.
    theta_, theta_names_
        The logs of the tunable hyperparameters, noise last, and their names.
    solver_, converged_, log_marginal_likelihood_value_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> import probcost as pc
    >>> x = np.linspace(0, 1000, 50)
    >>> y = np.sin(x / 100) + np.random.default_rng(0).normal(0, 0.1, 50)
    >>> gp = pc.GPRegressor().fit(x, y)
    >>> mean, std = gp.predict([150, 470], return_std=True)
    >>> mean.round(1), std.round(1)
    (array([ 1., -1.]), array([0.1, 0.1]))
    """

    def __init__(
        self,
        kernel: Any = None,
        noise: Any = None,
        mean: Any = "constant",
        likelihood: str = "gaussian",
        solver: Any = "auto",
        optimize: bool = True,
        *,
        n_jobs: int | None = None,
        progress: Progress = "auto",
        random_state: Any = 0,
    ) -> None:
        self.kernel = kernel
        self.noise = noise
        self.mean = mean
        self.likelihood = likelihood
        self.solver = solver
        self.optimize = optimize
        self.n_jobs = n_jobs
        self.progress = progress
        self.random_state = random_state

    @property
    def noise_(self) -> Any:
        """The noise variance, not counting `y_var`."""
        return self._each(lambda model: model.hyperparameters.noise)

    def fit(self, X: Any, y: Any, y_var: Any = None) -> Self:
        """Tune the hyperparameters and condition on the data.

        If this fails, an earlier fit stays as it was.

        Parameters
        ----------
        X : array, list or data frame of shape (n, d) or (n,)
            Numbers, dates, durations, booleans or labels.
        y : array of shape (n,) or (n, outputs)
        y_var : float or array of shape (n,) or (n, outputs), optional
            Known noise variances, which add to `noise`.
        """
        if self.likelihood != "gaussian":
            raise ValueError(f"likelihood must be 'gaussian', not {self.likelihood!r}.")
        inputs, X = Schema.read(X)
        outputs, Y = read_y(y, len(X))
        Y_var = read_y_var(y_var, *Y.shape)
        kernel = complete_kernel(self.kernel, inputs)
        models = []
        with (
            using_jobs(self.n_jobs),
            progress_bar(self.progress, "Tuning", unit=" evaluations") as bar,
        ):
            for column, variances in zip(Y.T, Y_var.T, strict=True):
                mean = read_mean(self.mean, inputs, X, column)
                data = Data(X, mean.targets(X, column), variances)
                rng = np.random.default_rng(self.random_state) if self.optimize else None
                bound = kernel.bind(inputs)
                models.append(
                    fit_model(bound, self.noise, mean, data, self.solver, rng, bar.update)
                )
        self._models, self._kernel, self._inputs, self._outputs = models, kernel, inputs, outputs
        return self

    def update(self, X: Any, y: Any, y_var: Any = None) -> Self:
        """Add rows, keeping the hyperparameters. Arguments are as for `fit`.

        The exact solver takes O(n^2) time for each; the others make one pass over all rows.

        Examples
        --------
        >>> import probcost as pc
        >>> gp = pc.GPRegressor(noise=pc.Fixed(0)).fit([0, 1, 2], [0, 1, 0])
        >>> gp.update([3], [5]).predict([3]).round(6)
        array([5.])
        """
        inputs, X = self._encode(X)
        Y = read_y(y, len(X), self._outputs)[1]
        parts = zip(self._models, Y.T, read_y_var(y_var, *Y.shape).T, strict=True)
        with using_jobs(self.n_jobs):
            models = [
                extend_model(model, X, column, variances) for model, column, variances in parts
            ]
        self._models, self._inputs = models, inputs
        return self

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
            Give those of the function instead, without noise.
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
        X = self._encode(X)[1]
        if not (return_std or return_cov):
            return self._per_output(lambda model: model.predict(X, variance=False))[0]
        noises = self._noises(len(X), latent, y_var)
        if return_cov:
            return self._per_output(lambda model, noise: model.joint(X, noise), noises)
        mean, variance = self._per_output(lambda model: model.predict(X))
        return mean, np.sqrt(variance + self._stack(noises))

    def predict_interval(
        self, X: Any, level: float = 0.95, latent: bool = False, y_var: Any = None
    ) -> tuple[Array, Array]:
        """The central interval that holds a new observation with probability `level`.

        The other arguments, and the shapes of `lower` and `upper`, are as for `predict`.

        Examples
        --------
        >>> import probcost as pc
        >>> gp = pc.GPRegressor().fit([0, 1, 2, 3, 4, 5], [0.1, 0.7, 1.0, 0.8, 0.1, -0.4])
        >>> lower, upper = gp.predict_interval([2.5])
        >>> bool(lower[0] < 0.95 < upper[0])
        True
        """
        z = -ndtri((1 - as_level(level)) / 2)
        mean, std = self.predict(X, return_std=True, latent=latent, y_var=y_var)
        return mean - z * std, mean + z * std

    def log_predictive_density(self, X: Any, y: Any, y_var: Any = None) -> Array:
        """log N(y; mean, std^2) of each new observation, with the shape of `predict`'s mean.

        Examples
        --------
        >>> import probcost as pc
        >>> gp = pc.GPRegressor().fit([0, 1, 2, 3, 4, 5], [0.1, 0.7, 1.0, 0.8, 0.1, -0.4])
        >>> likely, unlikely = gp.log_predictive_density([2.5, 2.5], [0.95, 3.0])
        >>> bool(likely > unlikely)
        True
        """
        mean, std = self.predict(X, return_std=True, y_var=y_var)
        errors = read_y(y, len(mean), self._outputs)[1].reshape(mean.shape) - mean
        std = np.maximum(std, np.finfo(float).tiny)
        with np.errstate(over="ignore"):  # a miss where there is no doubt has density 0
            return -0.5 * ((errors / std) ** 2 + np.log(2 * np.pi)) - np.log(std)

    def posterior(self, X: Any) -> Any:
        """The joint distribution of the function at X: a `Gaussian`, or a list with one an output.

        Examples
        --------
        >>> import probcost as pc
        >>> gp = pc.GPRegressor().fit([0, 1, 2, 3, 4, 5], [0.1, 0.7, 1.0, 0.8, 0.1, -0.4])
        >>> rise = gp.posterior([0.5, 1.5]).affine([[-1, 1]])
        >>> bool(rise.mean[0] > 2 * rise.std[0])
        True
        """
        X = self._encode(X)[1]
        with using_jobs(self.n_jobs):
            gaussians = [model.gaussian(X) for model in self._models]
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
        count, rng = as_count(n_samples, "n_samples"), np.random.default_rng(random_state)
        X = self._encode(X)[1]
        parts = zip(self._models, self._noises(len(X), latent, y_var), strict=True)
        with using_jobs(self.n_jobs):
            draws = [model.sample(X, noise, count, rng) for model, noise in parts]
        return self._stack(draws, axis=1)

    def loo(self) -> tuple[Array, Array]:
        r"""Leave-one-out predictions of the training observations, in closed form.

        With :math:`P = (K + \sigma^2 I)^{-1}`, row i has mean :math:`y_i - (P y)_i / P_{ii}` and
        variance :math:`1 / P_{ii}`. An estimated mean is estimated without the row.

        Returns
        -------
        mean, std : ndarray of shape (n,) or (n, outputs)

        Examples
        --------
        >>> import probcost as pc
        >>> mean, std = pc.GPRegressor().fit([0, 1, 2, 3], [1, 3, 2, 0]).loo()
        >>> mean.shape
        (4,)
        """
        mean, variance = self._per_output(Model.leave_one_out)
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
        X = self._encode(X)[1]
        d_mean, d_var = self._per_output(lambda model: model.gradients(X))
        return d_mean, d_var

    def _per_output(self, function: Callable[..., tuple], *arguments: Sequence) -> tuple:
        """Each of a function's results, stacked over the outputs."""
        with using_jobs(self.n_jobs):
            results = list(map(function, self._fitted(), *arguments))
        return tuple(map(self._stack, zip(*results, strict=True)))

    def _stack(self, parts: Sequence[Array], axis: int = -1) -> Array:
        return parts[0] if self._outputs.is_vector else np.stack(parts, axis)

    def _noises(self, rows: int, latent: bool, y_var: Any) -> list[Array]:
        """For each output, the noise variances of new observations."""
        if latent and y_var is not None:
            raise ValueError("y_var is noise, so it has no meaning with latent=True.")
        known = read_y_var(y_var, rows, len(self._models)).T
        levels = [0.0 if latent else model.hyperparameters.noise for model in self._models]
        return [level + extra for level, extra in zip(levels, known, strict=True)]
