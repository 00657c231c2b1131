"""What the Gaussian process estimators share: reading tables, and their fitted attributes."""

import threading
from collections.abc import Callable
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from ..._data.checks import Array, as_finite
from ..._data.table import Schema
from ..._util.progress import Progress, progress_bar
from ..._util.text import Text
from ...kernels import Kernel
from ..fitting import Observed, fit_output
from ..inference.fit import Fit
from ..model.settings import Settings
from ..outputs.correlated import Correlated
from ..solvers.workers import using_jobs
from .bayesian import Bayesian
from .saving import Saveable
from .summary import summarise, summarise_joint

_LOCKS: WeakKeyDictionary = WeakKeyDictionary()


class GPEstimator(Bayesian, Saveable, BaseEstimator):
    """Holds one `Fit` for each output. Every fitted attribute is a read-only view of them."""

    kernel: Any
    n_jobs: int | None
    progress: Progress

    _fits: list[Fit]
    _inputs: Schema
    _outputs: Schema
    _is_observed: np.ndarray  # of a regressor's y, with shape (rows, outputs)
    _correlated: Correlated | None = None

    @property
    def _lock(self) -> Any:
        """Held while the fits change. It is kept outside the estimator, which must pickle."""
        return _LOCKS.setdefault(self, threading.Lock())

    def __sklearn_is_fitted__(self) -> bool:
        return "_fits" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.allow_nan = True
        return tags

    def set_params(self, **params: Any) -> Self:
        nested = [key for key in params if key.startswith("kernel__")]
        if nested and not isinstance(params.get("kernel", self.kernel), Kernel):
            raise ValueError(f"To set {nested[0]}, first give a kernel, as in kernel=Matern().")
        return super().set_params(**params)

    @property
    def kernel_(self) -> Any:
        """A copy of the kernel with its fitted hyperparameters, in the units of the data."""
        return self._each(lambda fit: fit.kernel, list)

    @property
    def mean_(self) -> Any:
        """The prior mean: a number, the intercept then a slope per column, or the callable."""
        return self._of_outputs(lambda fit: fit.fitted_mean)

    @property
    def theta_(self) -> Any:
        """The logs of the tunable hyperparameters, the noise last; a row for each output."""
        return self._each(lambda fit: fit.hyperparameters.theta, np.array if self._alike else list)

    @property
    def theta_names_(self) -> list:
        """A name for each entry of `theta_`; a list for each output if their kernels differ."""
        names = [fit.names for fit in self._models()]
        return names[0] if names.count(names[0]) == len(names) else names

    @property
    def solver_(self) -> str:
        """The name of the solver that was used."""
        return self._models()[0].objective.solver.name

    @property
    def converged_(self) -> bool:
        """Whether the fit can be trusted. If not, `fit` warned, and `summary` says why."""
        return not any(fit.warning for fit in self._fitted())

    @property
    def jitter_(self) -> Any:
        """The most variance that was added to any row's noise against rounding; usually 0."""
        return self._of_outputs(lambda fit: float(fit.jitter.max()))

    @property
    def log_marginal_likelihood_value_(self) -> float:
        """The log evidence at `theta_`, summed over outputs."""
        return sum(fit.optimum.evidence for fit in self._models()) + self._log_jacobian

    @property
    def n_features_in_(self) -> int:
        self._fitted()
        return len(self._inputs.columns)

    @property
    def feature_names_in_(self) -> np.ndarray:
        self._fitted()
        if not all(isinstance(name, str) for name in self._inputs.names):
            raise AttributeError("The training columns had no names.")
        return np.array(self._inputs.names, dtype=object)

    def log_marginal_likelihood(self, theta: Any = None, eval_gradient: bool = False) -> Any:
        r"""The log evidence, :math:`\log N(y; m, K + \sigma^2 I)`, summed over outputs.

        An estimated mean m is the generalised least-squares one for `theta`. With another
        likelihood than the Gaussian, this is the ELBO of the best Gaussian posterior.

        Parameters
        ----------
        theta : array with the shape of `theta_`, optional
            Log hyperparameters. By default, the fitted ones.
        eval_gradient : bool, default False

        Returns
        -------
        value : float
        gradient : ndarray with the shape of `theta_`
            Only if `eval_gradient`.

        Examples
        --------
        >>> import probcost as pc
        >>> gp = pc.GPRegressor().fit([0, 1, 2, 3, 4, 5], [0.1, 0.7, 1.0, 0.8, 0.1, -0.4])
        >>> gp.log_marginal_likelihood(gp.theta_ + 1) < gp.log_marginal_likelihood()
        True
        """
        if theta is None and not eval_gradient:
            return self.log_marginal_likelihood_value_
        if not self._alike:
            raise ValueError("The outputs have different kernels, so fit each to vary its theta.")
        fitted = self.theta_
        theta = fitted if theta is None else as_finite(theta, "theta")
        if theta.shape != fitted.shape:
            raise ValueError(
                f"theta must have shape {fitted.shape}, for {self.theta_names_}, not {theta.shape}."
            )
        with using_jobs(self.n_jobs):
            rows = zip(models := self._models(), theta.reshape(len(models), -1), strict=True)
            results = [fit.objective(row, int(eval_gradient)) for fit, row in rows]
        value = sum(result.value for result in results) + self._log_jacobian
        if not eval_gradient:
            return value
        return value, np.array([result.gradient for result in results]).reshape(fitted.shape)

    def summary(self) -> str:
        """The fit in words: what was chosen, which columns matter, and anything done to the data.

        Examples
        --------
        >>> import probcost as pc
        >>> pc.GPRegressor().fit([0, 1, 2, 3], [1, 3, 2, 0]).summary()
        rows          4
        kernel        automatic: ...
        """
        texts, names = [summarise(fit) for fit in self._fitted()], self._outputs.names
        if len(texts) > 1:
            texts = [f"Output {name!r}\n\n{text}" for name, text in zip(names, texts, strict=True)]
        if self._correlated:
            texts.insert(0, summarise_joint(self._correlated, names, self._log_jacobian))
        return Text("\n\n".join(texts))

    def _fitted(self) -> list[Fit]:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._fits

    @property
    def _alike(self) -> bool:
        """Whether all outputs have the same hyperparameters. After a kernel search they may not."""
        return not any(isinstance(name, list) for name in self.theta_names_)

    def _each(self, function: Callable[[Fit], Any], gather: Callable = np.array) -> Any:
        """One fit's attribute, or a collection of them if there are several outputs."""
        values = [function(fit) for fit in self._models()]
        return values[0] if len(values) == 1 else gather(values)

    def _of_outputs(self, function: Callable[[Fit], Any]) -> Any:
        """The same, for what each output has for itself even in a joint model."""
        values = [function(fit) for fit in self._fitted()]
        return values[0] if len(values) == 1 else np.array(values)

    def _fit(
        self,
        settings: Settings,
        outputs: Schema,
        columns: list[Observed],
        correlate: Callable | None = None,
    ) -> None:
        """Fit each output. Nothing changes unless all succeed."""
        for output, observed in zip(outputs.names, columns, strict=True):
            if not len(observed.X):
                raise ValueError(f"Output {output!r} of y is never observed. Drop it.")
            if (is_empty := np.isnan(observed.X).all(axis=0)).any():
                name = settings.inputs.names[is_empty.argmax()]
                where = f" where output {output!r} is observed" * (len(columns) > 1)
                raise ValueError(f"Every value in column {name!r} of X is missing{where}. Drop it.")
        with (
            using_jobs(self.n_jobs),
            progress_bar(self.progress, "Tuning", unit=" evaluations") as bar,
        ):
            fits = [fit_output(settings, observed, bar.update) for observed in columns]
            correlated = correlate(fits, bar.update) if correlate else None
        with self._lock:
            self._hold(fits, correlated)
            self._inputs, self._outputs = settings.inputs, outputs

    def _hold(self, alone: list[Fit], correlated: Correlated | None) -> None:
        self._fits = correlated.fits(alone) if correlated else alone
        self._correlated = correlated

    @property
    def _log_jacobian(self) -> float:
        """What a joint model's evidence lacks to be that of y."""
        return self._correlated.log_jacobian(self._alone()) if self._correlated else 0.0

    def _alone(self) -> list[Fit]:
        """The fit of each output by itself."""
        return [getattr(fit, "alone", fit) for fit in self._fitted()]

    def _models(self) -> list[Fit]:
        """The fits that have hyperparameters of their own: the joint one, or each output's."""
        return [self._correlated.joint] if self._correlated else self._fitted()

    def _encode(self, X: Any) -> tuple[Schema, Array]:
        self._fitted()
        return self._inputs.encode(X, type(self).__name__, gaps=True)
