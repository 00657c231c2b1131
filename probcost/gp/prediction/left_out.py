"""Leave-one-out predictions that allow for the tuning having seen the row."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from ..hyperparameters.laplace import retuned
from ..inference.fit import Fit
from .predictive import Predictive


def left_out(fit: Fit) -> Predictive:
    """Each row of the fit's data, given the others."""
    if fit.ensemble.root is not None:
        return _cross_validated(fit)
    members = (member.left_out() for member in fit.members())
    whole = Predictive.of(fit.predictive_likelihood, fit.ensemble.weights, members)
    if len(whole.weights) == 1:
        return whole
    # Importance weights take back a row's say among the members (Gelfand, Dey and Chang 1992).
    own = np.nan_to_num(whole.member_log_densities(fit.data.y), neginf=-1e300)
    return replace(whole, weights=softmax(np.log(whole.weights) - own, axis=0))


def _cross_validated(fit: Fit) -> Predictive:
    """At hyperparameters that were tuned again without the row's fold.

    How its mean differs between the folds gives the jackknife's variance for those hyperparameters.
    """
    folds, thetas = retuned(fit)
    members = [fit.optimum.at(theta).left_out() for theta in thetas]
    means, variances, noises = map(np.array, zip(*members, strict=True))
    jackknife, rows = (len(thetas) - 1) * means.var(axis=0), np.arange(len(folds))
    own = means[folds, :, rows].T, variances[folds, :, rows].T + jackknife, noises[folds, rows]
    return Predictive.of(fit.predictive_likelihood, np.ones(1), [own])
