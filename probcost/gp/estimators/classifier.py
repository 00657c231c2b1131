"""Gaussian process classification as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from ..._data.checks import Array
from ..._data.table import Schema
from ..._util.progress import Progress
from ..model.likelihoods import for_classes
from ..model.settings import Settings
from ..prediction.predictive import Predictive
from ..prediction.query import Query
from ..solvers.workers import using_jobs
from .base import GPEstimator
from .observations import by_output, read_labels

_FEW_CLASSES = 20  # so many are taken whatever the number of rows


class GPClassifier(ClassifierMixin, GPEstimator):
    r"""Gaussian process classification, tuned by the ELBO.

    With two classes, :math:`P(y = 1) = 1 / (1 + e^{-f(x)})` and :math:`f \sim GP(m, k)`. With
    more, each class has a function, all share the kernel, and
    :math:`P(y = c) = e^{f_c} / \sum_j e^{f_j}`. Probabilities average over the posterior of f.

    Parameters
    ----------
    kernel, mean, optimize, average, n_jobs, progress, random_state
        As for `GPRegressor`, on the scale of log odds. `mean` cannot be "linear".
    solver : {"auto", "exact", "full_scale", "inducing", "state_space"} or Solver, default "auto"

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The sorted labels, in the order of the columns of `predict_proba`.
    kernel_, mean_, theta_, theta_names_, solver_, converged_, log_marginal_likelihood_value_
        As for `GPRegressor`. The last is the ELBO.

    Examples
    --------
    >>> import numpy as np
    >>> import probcost as pc
    >>> depth = np.linspace(0, 900, 60)
    >>> rock = np.where(abs(depth - 450) < 200, "shale", "sand")
    >>> gp = pc.GPClassifier().fit(depth, rock)
    >>> gp.predict([100, 450]).tolist()
    ['sand', 'shale']
    >>> gp.predict_proba([100, 450]).round(1)
    array([[1., 0.],
           [0., 1.]])
    """

    _classes: np.ndarray

    def __init__(
        self,
        kernel: Any = None,
        *,
        mean: Any = "constant",
        solver: Any = "auto",
        optimize: bool = True,
        average: bool | str = "auto",
        n_jobs: int | None = None,
        progress: Progress = "auto",
        random_state: Any = 0,
    ) -> None:
        self.kernel = kernel
        self.mean = mean
        self.solver = solver
        self.optimize = optimize
        self.average = average
        self.n_jobs = n_jobs
        self.progress = progress
        self.random_state = random_state

    @property
    def classes_(self) -> np.ndarray:
        self._fitted()
        return self._classes.copy()

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Tune the hyperparameters and find the posterior.

        If this fails, an earlier fit stays as it was.

        Parameters
        ----------
        X : array, list or data frame of shape (n, d) or (n,)
        y : labels of shape (n,)
            Text, whole numbers, booleans, or anything else that can be sorted. There may be up to
            20 classes, or twice the square root of n if that is more.
        sample_weight : array of shape (n,), optional
            A row of weight w counts w times.
        """
        if isinstance(self.mean, str) and self.mean == "linear":
            raise ValueError(
                "With labels, the slopes of mean='linear' grow without bound wherever a plane "
                "separates classes. Add a Linear term to the kernel instead."
            )
        inputs, X = Schema.read(X, gaps=True)
        outputs, classes, codes = read_labels(y, len(X))
        _refuse_too_many(len(classes), len(X))
        settings = Settings.of(self, inputs, for_classes(len(classes)))
        self._fit(
            settings, outputs, by_output(X, codes[:, None], np.zeros((len(X), 1)), sample_weight)
        )
        self._classes = classes
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row, of shape (m,)."""
        (fit,) = self._fitted()
        if len(self._classes) > 2 or len(fit.ensemble.weights) > 1:
            return self._classes[self.predict_proba(X).argmax(axis=1)]
        with using_jobs(self.n_jobs):  # the sign of the mean decides, whatever the variance
            log_odds = Query(fit, self._encode(X)[1], latent=True).mean()
        return self._classes[(log_odds > 0).astype(int)]

    def predict_proba(self, X: Any) -> Array:
        r"""The probability of each class, :math:`E_q[P(y = c \mid f(x))]`.

        Returns
        -------
        ndarray of shape (m, classes)
        """
        return self._posterior(X).probabilities()

    def predict_latent(self, X: Any) -> tuple[Array, Array]:
        """The posterior of f, which tells a row that is unfamiliar from one that is borderline.

        Returns
        -------
        mean, std : ndarray of shape (m,) or (m, classes)
            With two classes, of the log odds of the second.

        Examples
        --------
        >>> import probcost as pc
        >>> gp = pc.GPClassifier().fit(range(20), [0] * 10 + [1] * 10)
        >>> mean, std = gp.predict_latent([9.5, 100])
        >>> bool(std[0] < std[1])
        True
        """
        mean, variance = self._posterior(X).latent_moments()
        return (mean[0], np.sqrt(variance[0])) if len(mean) == 1 else (mean.T, np.sqrt(variance.T))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose class is predicted, for labels of any type."""
        predicted, labels = self.predict(X), np.asarray(y).ravel()
        self._outputs.encode(y, "the model", "y")  # checks the name, and the labels' spelling
        if len(labels) != len(predicted):
            raise ValueError(f"X has {len(predicted)} rows, but y has {len(labels)}.")
        return float(np.average(predicted == labels, weights=sample_weight))

    def _read_y(self, y: Any, rows: int) -> Array:
        """Each label's place among the classes, of shape (rows, 1)."""
        matches = np.asarray(y).reshape(-1, 1) == self._classes
        if len(matches) != rows or not matches.any(axis=1).all():
            raise ValueError(
                f"y must hold one of {self._classes.tolist()} for each of {rows} rows."
            )
        return matches.argmax(axis=1)[:, None].astype(float)

    def _posterior(self, X: Any) -> Predictive:
        X = self._encode(X)[1]
        with using_jobs(self.n_jobs):
            return Query(self._fits[0], X).marginals()


def _refuse_too_many(classes: int, rows: int) -> None:
    """Each class costs a function of its own, and the classes of a numeric y grow with the rows."""
    if classes > (limit := max(_FEW_CLASSES, int(2 * rows**0.5))):
        raise ValueError(
            f"y has {classes:,} classes, but {rows:,} rows support at most {limit:,}. "
            "If y holds numbers, use GPRegressor; otherwise merge the rare classes."
        )
