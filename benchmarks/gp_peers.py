"""Other libraries' exact GPs with an ARD Matérn 5/2 kernel, on standardised data.

Each function tunes once from that library's ordinary start, predicts means and variances, and
returns the log evidence that it reached.
"""

import gpboost
import GPy
import numpy as np
import torch
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from gpytorch import kernels, likelihoods, mlls, settings
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel


def scikit_learn_model(columns, **options):
    kernel = ConstantKernel() * Matern(np.ones(columns), nu=2.5) + WhiteKernel(0.1)
    return GaussianProcessRegressor(kernel, **options)


def gpy_model(X, y):
    return GPy.models.GPRegression(X, y[:, None], GPy.kern.Matern52(X.shape[1], ARD=True))


def botorch_model(X, y):
    """The model and its evidence, without the default priors, which would lower the evidence."""
    model = SingleTaskGP(
        torch.tensor(X),
        torch.tensor(y[:, None]),
        likelihood=likelihoods.GaussianLikelihood(),
        covar_module=kernels.ScaleKernel(kernels.MaternKernel(2.5, ard_num_dims=X.shape[1])),
        outcome_transform=None,
    )
    return model, mlls.ExactMarginalLogLikelihood(model.likelihood, model)


def botorch_evidence(model, mll):
    model.train()
    with settings.fast_computations(False, False, False):
        return mll(model(*model.train_inputs), model.train_targets) * len(model.train_targets)


def with_scikit_learn(X, y, new):
    model = scikit_learn_model(X.shape[1]).fit(X, y)
    model.predict(new, return_std=True)
    return model.log_marginal_likelihood_value_


def with_gpy(X, y, new):
    model = gpy_model(X, y)
    model.optimize()
    model.predict(new)
    return float(model.log_likelihood())


def with_botorch(X, y, new):
    model, mll = botorch_model(X, y)
    fit_gpytorch_mll(mll)
    with torch.no_grad():
        model.posterior(torch.tensor(new), observation_noise=True).variance.numpy()
        return float(botorch_evidence(model, mll))


def with_gpboost(X, y, new):
    model = gpboost.GPModel(gp_coords=X, cov_function="matern_ard", cov_fct_shape=2.5)
    model.fit(y=y.copy())  # it misreads a strided column
    model.predict(gp_coords_pred=new, predict_var=True)
    return -model.get_current_neg_log_likelihood()


PEERS = {
    "scikit-learn": with_scikit_learn,
    "GPy": with_gpy,
    "BoTorch": with_botorch,
    "GPBoost": with_gpboost,
}
