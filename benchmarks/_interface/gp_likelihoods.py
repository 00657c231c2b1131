"""Counts, heavy tails and classes. The peers use Laplace's approximation."""

from functools import cache, partial

import GPy
import numpy as np
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process import kernels as their

import probcost as pc

from .case import Area
from .models import data, inputs, plain, tuned

area = Area("Other likelihoods")

GPY_LIKELIHOODS = {
    "poisson": GPy.likelihoods.Poisson,
    "student_t": partial(GPy.likelihoods.StudentT, deg_free=4, sigma2=0.1),
}


def gpy_laplace(X, y, kind):
    method = GPy.inference.latent_function_inference.Laplace()
    kernel = GPy.kern.Matern52(X.shape[1], ARD=True)
    model = GPy.core.GP(
        X, 1.0 * y[:, None], kernel, GPY_LIKELIHOODS[kind](), inference_method=method
    )
    if kind == "student_t":
        model.likelihood.deg_free.fix()
    model.optimize()


def scikit_learn_classifier(X, y):
    kernel = their.ConstantKernel() * their.Matern(np.ones(X.shape[1]), nu=2.5)
    return GaussianProcessClassifier(kernel).fit(X, y)


def add_observations(kind):
    @area.case(f"{kind}: fit", (20, 200), 3)
    def _(n):
        X, y = data(n, 2, kind)
        peers = {"GPy": lambda: gpy_laplace(X, y, kind)}
        return lambda: plain(likelihood=kind).fit(X, y), peers

    @area.case(f"{kind}: fit a long series", (2000, 20_000))
    def _(n):
        X, y = data(n, 1, kind)
        return lambda: plain(likelihood=kind).fit(X, y)

    for name, call in {
        "predict": lambda gp, X, y: gp.predict(X, return_std=True),
        "predict_interval": lambda gp, X, y: gp.predict_interval(X),
        "log_predictive_density": lambda gp, X, y: gp.log_predictive_density(X, y),
    }.items():
        area.case(f"{kind}: {name} at n rows", (10, 2000))(
            lambda n, call=call: partial(call, tuned(200, 2, kind), *data(n, 2, kind))
        )


def add_classes(kind):
    @area.tables(f"{kind}: fit", (20, 200), 3)
    def _(n, form):
        X, y = map(form, data(n, 2, kind))
        peers = {"scikit-learn": lambda: scikit_learn_classifier(X, y)}
        return lambda: plain(pc.GPClassifier).fit(X, y), peers

    for method in ("predict", "predict_proba"):

        @area.tables(f"{kind}: {method} at n rows", (1, 5000))
        def _(n, form, method=method):
            ours, new = tuned(200, 2, kind, form), form(inputs(n, 2))
            peers = {"scikit-learn": partial(getattr(their_classifier(kind, form), method), new)}
            return partial(getattr(ours, method), new), peers


@cache
def their_classifier(kind, form):
    return scikit_learn_classifier(*map(form, data(200, 2, kind)))


for kind in GPY_LIKELIHOODS:
    add_observations(kind)
for kind in ("two classes", "three classes"):
    add_classes(kind)


@area.case("two classes: fit many rows", (2000, 20_000))
def _(n):
    X, y = data(n, 2, "two classes")
    return lambda: plain(pc.GPClassifier).fit(X, y)


@area.case("two classes: predict_latent at n rows", (1, 5000))
def _(n):
    ours, new = tuned(200, 2, "two classes"), inputs(n, 2)
    theirs = their_classifier("two classes", np.asarray)
    peers = {"scikit-learn": lambda: theirs.latent_mean_and_variance(new)}
    return lambda: ours.predict_latent(new), peers


@area.case("two classes: log_marginal_likelihood and its gradient")
def _(n):
    ours, theirs = tuned(200, 2, "two classes"), their_classifier("two classes", np.asarray)
    peers = {"scikit-learn": partial(theirs.log_marginal_likelihood, theirs.kernel_.theta, True)}
    return partial(ours.log_marginal_likelihood, ours.theta_ + 0.1, True), peers


@area.case("two classes: score on n rows", (10, 5000), atol=0.11)
def _(n):
    ours, theirs = tuned(200, 2, "two classes"), their_classifier("two classes", np.asarray)
    X, y = data(n, 2, "two classes")
    return partial(ours.score, X, y), {"scikit-learn": partial(theirs.score, X, y)}


@area.case("set_params of both estimators")
def _(n):
    ours = pc.GPRegressor(pc.kernels.Matern()), pc.GPClassifier(pc.kernels.Matern())
    return lambda: [gp.set_params(kernel__nu=0.5) for gp in ours]
