"""All that a fitted exact GP answers. The peers have the same kernel, but a mean of zero."""

import copy
from functools import partial

import numpy as np
from scipy import stats

from probcost import costs

from .case import Area
from .models import (
    afresh,
    data,
    fitted,
    inputs,
    mixed_table,
    tuned,
    untuned,
    untuned_gpy,
    untuned_scikit_learn,
)

area = Area("GP prediction")

ROWS = 500  # in the model, where n counts new rows
MEAN_GAP = 0.15  # what estimating the mean may change


def gpy_moments(model, new):
    mean, variance = model.predict(afresh(new))
    return mean, np.sqrt(variance)


def one_row(n, form, std):
    (ours, sklearn, _), new = fitted(n, form), form(inputs(1))
    peers = {"scikit-learn": lambda: sklearn.predict(new, return_std=std)}
    return lambda: ours.predict(new, return_std=std), peers


for name, std, power in (("mean", False, 1), ("mean and std", True, 2)):
    area.tables(f"one row from n: {name}", (100, 1000), power, wanted=2, atol=MEAN_GAP)(
        partial(one_row, std=std)
    )


@area.tables("n rows: mean", (100, 10_000), atol=MEAN_GAP)
def _(n, form):
    (ours, sklearn, _), new = fitted(ROWS, form), form(inputs(n))
    return lambda: ours.predict(new), {"scikit-learn": lambda: sklearn.predict(new)}


@area.tables("n rows: mean and std", (100, 10_000), atol=MEAN_GAP)
def _(n, form):
    (ours, sklearn, gpy), new = fitted(ROWS, form), form(inputs(n))
    return lambda: ours.predict(new, return_std=True), {
        "scikit-learn": lambda: sklearn.predict(new, return_std=True),
        "GPy": lambda: gpy_moments(gpy, new),
    }


@area.case("n rows of dates, labels and booleans", (1, 10_000))
def _(n):
    gp = untuned().set_params(kernel=None).fit(*mixed_table(ROWS))
    return partial(gp.predict, mixed_table(n)[0], return_std=True)


@area.case("n rows with average=True", (1, 2000))
def _(n):
    return partial(tuned(50, 2, average=True).predict, inputs(n, 2), return_std=True)


@area.tables("n rows: covariance", (10, 1000), 2, atol=MEAN_GAP)
def _(n, form):
    (ours, sklearn, gpy), new = fitted(ROWS, form), form(inputs(n))
    return lambda: ours.predict(new, return_cov=True)[1], {
        "scikit-learn": lambda: sklearn.predict(new, return_cov=True)[1],
        "GPy": lambda: gpy.predict(afresh(new), full_cov=True)[1],
    }


@area.tables("posterior at n rows", (10, 1000), 2, atol=MEAN_GAP)
def _(n, form):
    (ours, _, gpy), new = fitted(ROWS, form), form(inputs(n))
    peers = {"GPy": lambda: gpy.predict_noiseless(afresh(new), full_cov=True)[1]}
    return lambda: ours.posterior(new).cov, peers


@area.tables("sample_y: 100 draws at n rows", (10, 500), 3)
def _(n, form):
    (ours, sklearn, gpy), new = fitted(ROWS, form), form(inputs(n))
    return lambda: ours.sample_y(new, 100), {
        "scikit-learn": lambda: sklearn.sample_y(new, 100),
        "GPy": lambda: gpy.posterior_samples_f(afresh(new), 100),
    }


@area.tables("predict_interval at n rows", (1, 5000), atol=MEAN_GAP)
def _(n, form):
    (ours, sklearn, gpy), new = fitted(ROWS, form), form(inputs(n))
    return lambda: ours.predict_interval(new), {
        "scikit-learn": lambda: stats.norm.interval(0.95, *sklearn.predict(new, return_std=True)),
        "GPy": lambda: gpy.predict_quantiles(afresh(new)),
    }


@area.tables("log_predictive_density of n rows", (1, 5000), atol=MEAN_GAP)
def _(n, form):
    (ours, _, gpy), (X, y) = fitted(ROWS, form), data(n)
    X, y = form(X), form(y)
    peers = {"GPy": lambda: gpy.log_predictive_density(afresh(X), afresh(y)[:, None])}
    return partial(ours.log_predictive_density, X, y), peers


@area.tables("predict_gradient at n rows", (1, 2000), atol=MEAN_GAP)
def _(n, form):
    (ours, _, gpy), new = fitted(ROWS, form), form(inputs(n))

    def theirs():
        of_mean, of_variance = gpy.predictive_gradients(afresh(new))
        return of_mean[..., 0], of_variance

    return lambda: ours.predict_gradient(new), {"GPy": theirs}


@area.tables("score on n rows", (10, 5000), atol=MEAN_GAP)
def _(n, form):
    (ours, sklearn, _), (X, y) = fitted(ROWS, form), map(form, data(n))
    return lambda: ours.score(X, y), {"scikit-learn": lambda: sklearn.score(X, y)}


@area.tables("nll_scorer and crps_scorer on n rows", (10, 5000))
def _(n, form):
    arguments = fitted(ROWS, form)[0], *map(form, data(n))
    return lambda: (costs.nll_scorer(*arguments), costs.crps_scorer(*arguments))


@area.case("condition on n rows, then loo", (100, 1000), 3)
def _(n):
    """Conditioning is timed too, as each library keeps a different part of the work from it."""
    X, y = data(n)
    gpy = untuned_gpy(X, y)

    def theirs():
        gpy.set_XY(X, y[:, None])
        return gpy.inference_method.LOO(gpy.kern, X, gpy.Y, gpy.likelihood, gpy.posterior)

    return lambda: untuned().fit(X, y).loo(), {"GPy": theirs}


@area.tables("update n rows with one more", (100, 1000), 2)
def _(n, form):
    gp, (X, y) = fitted(n, form)[0], map(form, data(n + 1))
    last = X[n:], y[n:]
    peers = {"scikit-learn, refitting": lambda: untuned_scikit_learn().fit(X, y)}
    return lambda: copy.copy(gp).update(*last), peers
