"""The estimators' methods for the posterior of their hyperparameters."""

from collections.abc import Mapping
from typing import Any

from ..._data.checks import Seed
from ..._util.optional import require
from ..solvers.workers import using_jobs


class Bayesian:
    """A part of every estimator. It loads variational inference and PyMC only when asked."""

    def hyperposterior(self: Any, priors: Mapping[str, Any] | None = None, rng: Seed = 0) -> Any:
        r"""The posterior of the hyperparameters, by `fit_vi`.

        It is :math:`p(\theta \mid y) \propto p(y \mid \theta) p(\theta)`, with an estimated mean
        integrated out under a flat prior. With another likelihood than the Gaussian, the ELBO
        stands in for the evidence.

        Parameters
        ----------
        priors : dict, optional
            From a name in `theta_names_`, or a whole hyperparameter such as "Matern.lengthscale",
            to a frozen SciPy distribution of its value in the data's units. The others get weak
            log-normal priors that scale with the data.
        rng : int, Generator or None, default 0

        Returns
        -------
        VIResult, or a list with one for each output
            Its variables are named as in `theta_names_`, and are in the data's units. Its `q` is
            over `theta_`, except that an entry whose prior is bounded is mapped onto the line.

        Warns
        -----
        AccuracyWarning
            If the result is not `reliable`.

        Examples
        --------
        >>> import numpy as np
        >>> import probcost as pc
        >>> x = np.linspace(0, 1000, 50)
        >>> y = np.sin(x / 100) + np.random.default_rng(0).normal(0, 0.1, 50)
        >>> draws = pc.GPRegressor(pc.kernels.Matern()).fit(x, y).hyperposterior().sample(1000)
        >>> list(draws)
        ['Matern.lengthscale', 'Matern.variance', 'noise']
        >>> print(np.sqrt(draws["noise"]).mean().round(1))
        0.1
        """
        from ..hyperparameters.priors import Prior
        from ..hyperparameters.variational import fit_hyperposterior

        def posterior(fit: Any) -> Any:
            if not len(fit.hyperparameters.theta):
                raise ValueError("Every hyperparameter is fixed, so none has a posterior.")
            return fit_hyperposterior(fit, Prior.of(fit, priors), rng, self.progress)

        with using_jobs(self.n_jobs):
            return self._each(posterior, list)

    def to_pymc(self: Any, priors: Mapping[str, Any] | None = None) -> Any:
        """The same model in PyMC, to sample with NUTS or to add to.

        Gaussian noise is marginalised. Other likelihoods get a non-centred latent function "f",
        of shape (rows,) or (rows, classes). An estimated mean is "mean", with a flat prior, and
        the observations are "y". A transform of y and the pattern of the noise are held as fitted,
        and "y" is then on the transformed scale.

        Parameters
        ----------
        priors : dict, optional
            As for `hyperposterior`, from the SciPy families that PyMC has too.

        Returns
        -------
        pymc.Model, or a list with one for each output

        Raises
        ------
        ValueError
            For a user's own kernel, a prior that PyMC lacks, or more than 5,000 rows.

        Examples
        --------
        >>> import probcost as pc
        >>> gp = pc.GPRegressor(pc.kernels.Matern(), mean=0.0).fit([0, 1, 2, 3], [1, 3, 2, 0])
        >>> gp.to_pymc().free_RVs  # doctest: +SKIP
        [Matern.lengthscale, Matern.variance, noise]
        """
        self._fitted()
        require("pymc", "pymc")
        from ..io.pymc_model import build_model

        return self._each(lambda fit: build_model(fit, priors), list)
