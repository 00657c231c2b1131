"""Gaussian process regression as a scikit-learn estimator."""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score

from ..._data.table import Schema
from ..._util.progress import Progress
from ..._util.warnings import warn_accuracy
from ..fitting import extend_fit
from ..model import likelihoods
from ..model.settings import Settings
from ..outputs.fitting import correlate, obstacle
from ..solvers.workers import using_jobs
from .observations import by_output, observed_cells, read_noise, read_y
from .predicting import Predicting
from .surrogate import Surrogate

_OUTPUTS = ("auto", "independent", "correlated")


class GPRegressor(MultiOutputMixin, RegressorMixin, Predicting, Surrogate):
    r"""Gaussian process regression, tuned by marginal likelihood.

    The model is :math:`g(y) = f(x) + \epsilon`, with :math:`f \sim GP(m, k)` and
    :math:`\epsilon \sim N(0, \sigma^2(x))`. Give it raw data: what you state is obeyed, what you
    leave out is chosen, and every number in or out is in the data's units. If you give a kernel, a
    noise variance, a known mean or `y_var`, then y is not transformed and the noise has one size,
    unless you ask otherwise.

    A 2-D `y` gives results an axis for outputs, after the rows, even if there is only one column.

    Parameters
    ----------
    kernel : Kernel or "auto", optional
        By default the automatic model: an interaction of all columns, plus each column's own
        effect, with tails as heavy as the errors show. "auto" searches over smoothness, scales,
        trends and periods.
    noise : None, "constant", "varying", float or Fixed, default None
        The noise variance: chosen from the data, with one size, varying with the inputs, tuned
        from this start, or fixed. ``Fixed(0)`` interpolates.
    mean : {"constant", "linear"}, float or callable, default "constant"
        The prior mean. The first two are estimated by generalised least squares, and predictions
        include their uncertainty. A callable gets the inputs as floats of shape (n, d).
    likelihood : {"gaussian", "student_t", "poisson", "binomial"}, default "gaussian"
        "student_t" discounts outliers: the noise is Student's t with 4 degrees of freedom, and
        `noise` is its squared scale. "poisson" is for counts, and f is the log of their rate.
        "binomial" is for successes out of `trials`; f is the log odds, and predictions are of the
        probability.
    solver : {"auto", "exact", "state_space", "full_scale", "inducing", "neighbors"} or Solver
        The default, "auto", chooses from the rows and the kernel; `summary` says why.
    optimize : bool, default True
        If False, hyperparameters stay as given, and any that are None stay at their starts.
    average : "auto" or bool, default "auto"
        How predictions allow for the hyperparameters being uncertain: by Laplace's method wherever
        that changes the intervals; over draws from their posterior, which is slower; or not at all.
    transform : {"auto", None, "log", "power"}, default "auto"
        The map g. "power" is learnt, and "auto" also finds any floor or ceiling of y. Read it back
        with `get_params`.
    outputs : {"auto", "independent", "correlated"}, default "auto"
        For a 2-D `y`. Correlated outputs share one model, so that each tells of the others; any
        that the others tell nothing of stays alone. "auto" correlates them if some are missing.
    n_jobs : int, optional
        The most threads to use. By default, all cores.
    progress : bool or "auto", default "auto"
        With "auto", a bar appears in terminals and notebooks once a fit proves long.
    random_state : int, Generator or None, default 0
        Seeds the search's starts and subsets.

    Attributes
    ----------
    kernel_, noise_, mean_, jitter_
        The fitted values; with several outputs, one for each. Correlated outputs have one `kernel_`
        and `theta_`, for values that are each over their output's spread.
    correlation_ : ndarray of shape (outputs, outputs)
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
        average: bool | str = "auto",
        *,
        transform: str | None = "auto",
        outputs: str = "auto",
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
        self.average = average
        self.transform = transform
        self.outputs = outputs
        self.n_jobs = n_jobs
        self.progress = progress
        self.random_state = random_state

    @property
    def transform(self) -> NoReturn:
        # Hidden, since scikit-learn would call an attribute of this name as a method.
        raise AttributeError("To read the argument, use get_params()['transform'].")

    @transform.setter
    def transform(self, value: str | None) -> None:
        self.__dict__["transform"] = value

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = {name: vars(self)[name] for name in self._get_param_names()}
        nested = [(k, v) for k, v in params.items() if deep and hasattr(v, "get_params")]
        return params | {
            f"{name}__{key}": value
            for name, part in nested
            if not isinstance(part, type)
            for key, value in part.get_params().items()
        }

    @property
    def noise_(self) -> Any:
        """The typical noise variance, not counting `y_var`."""
        return self._of_outputs(lambda fit: fit.hyperparameters.noise.level)

    @property
    def correlation_(self) -> np.ndarray:
        """Between the outputs' functions at one row, on their transformed scales."""
        count = len(self._fitted())
        return self._correlated.correlation(count) if self._correlated else np.eye(count)

    def fit(
        self, X: Any, y: Any, y_var: Any = None, sample_weight: Any = None, trials: Any = None
    ) -> Self:
        """Tune the hyperparameters and condition on the data.

        If this fails, an earlier fit stays as it was.

        Parameters
        ----------
        X : array, list or data frame of shape (n, d) or (n,)
            Numbers, dates, durations, booleans or labels. Values may be missing.
        y : array of shape (n,) or (n, outputs)
            With several outputs, a missing value is one that was not observed.
        y_var : float or array of shape (n,) or (n, outputs), optional
            Known noise variances, which add to `noise`.
        sample_weight : array of shape (n,), optional
            A row of weight w has the noise variance over w; with other likelihoods than the
            Gaussian it counts w times. Weight 0 drops it.
        trials : int or array of shape (n,) or (n, outputs), optional
            With ``likelihood="binomial"``, the numbers of trials; y counts their successes.
        """
        likelihood = likelihoods.named(self.likelihood)
        inputs, X = Schema.read(X, gaps=True)
        outputs, Y = read_y(y, len(X))
        Y_var = read_noise(y_var, trials, len(X), outputs, likelihood, np.isnan(Y))
        settings = Settings.of(self, inputs, likelihood, has_y_var=y_var is not None)
        joining = self._joining(settings, outputs, bool(np.isnan(Y).any()))
        self._fit(settings, outputs, by_output(X, Y, Y_var, sample_weight), joining)
        self._is_observed = observed_cells(Y, sample_weight)
        return self

    def update(
        self, X: Any, y: Any, y_var: Any = None, sample_weight: Any = None, trials: Any = None
    ) -> Self:
        """Add rows, keeping the hyperparameters. Arguments are as for `fit`.

        On average the exact solver takes O(n^2) time for each; the others make one pass over all
        rows. Other likelihoods than the Gaussian solve anew, from the present posterior. Calls from
        several threads take turns.

        Examples
        --------
        >>> import probcost as pc
        >>> gp = pc.GPRegressor(noise=pc.Fixed(0)).fit([0, 1, 2], [0, 1, 0])
        >>> gp.update([3], [5]).predict([3]).round(6)
        array([5.])
        """
        with self._lock, using_jobs(self.n_jobs):
            inputs, X = self._encode(X)
            Y, likelihood = self._read_y(y, len(X)), self._fits[0].likelihood
            Y_var = read_noise(y_var, trials, len(X), self._outputs, likelihood, np.isnan(Y))
            pairs = zip(self._alone(), by_output(X, Y, Y_var, sample_weight), strict=True)
            fits = [extend_fit(fit, new) if len(new.X) else fit for fit, new in pairs]
            self._hold(fits, self._correlated and self._correlated.extended(fits))
            self._inputs = inputs
            self._is_observed = np.vstack([self._is_observed, observed_cells(Y, sample_weight)])
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictive mean, averaged over the outputs, which are matched by name."""
        mean = self.predict(X)
        Y = self._read_y(y, len(mean))
        columns = by_output(mean.reshape(Y.shape), Y, Y, sample_weight)
        scores = [
            r2_score(y, X[:, i], sample_weight=w)
            for i, (X, y, _, w) in enumerate(columns)
            if len(y)
        ]
        return float(np.mean(scores))

    def _joining(self, settings: Settings, outputs: Schema, has_gaps: bool) -> Callable | None:
        """What makes a joint model of the outputs' fits, if one is wanted."""
        if not isinstance(self.outputs, str) or self.outputs not in _OUTPUTS:
            raise ValueError(f"outputs must be one of {_OUTPUTS}, not {self.outputs!r}.")
        is_stated, names = self.outputs == "correlated", outputs.names
        if len(names) == 1 or not (is_stated or (self.outputs == "auto" and has_gaps)):
            return None
        if not (reason := obstacle(settings, len(names))):
            return partial(correlate, settings, names)
        if is_stated:
            raise ValueError(f"The outputs cannot be correlated, since {reason}.")
        advice = "To accept that, say outputs='independent'."
        warn_accuracy(f"Each output is fitted alone, since {reason}. {advice}")
        return None
