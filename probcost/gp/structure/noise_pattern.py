"""Which features the log of the noise gets, and how large their weights are expected to be."""

from dataclasses import replace
from itertools import product

import numpy as np
from scipy.special import softmax

from ..._data.checks import Array
from ..._data.table import Schema
from ...kernels.hyperparameters import Role
from ..hyperparameters.surface import Optimum
from ..model.means import spread
from ..model.noise import Pattern
from .residuals import Residuals

_VARIANCE = 0.3  # of the log noise over all columns, under the first prior
_FACTORS = np.array([0.1, 0.25, 0.5, 1, 2, 4])  # on that prior's sds, among which the data choose
_MOST_LABELS = 12  # of a column whose labels may each have their own noise
_MOST_ORDER, _ROWS_AN_ORDER = 24, 6  # of the cosines in a curve
_CURVES = 2  # the most columns that get one
_EVIDENCE = 4.0  # nats that a curve must be expected to gain; constant noise seldom gives as many
_CAP = 9.0  # on squared standard errors, so that one outlier does not ask for a curve


def slopes(X: Array, columns: list[int], schema: Schema) -> Pattern:
    """A rise or fall along each numeric column, and a size for each label."""
    spreads, pattern = spread(X), Pattern()
    columns = [column for column in columns if spreads[column]]
    sd = (_VARIANCE / max(len(columns), 1)) ** 0.5
    for column, x in zip(columns, X.T[columns], strict=True):
        if not schema.columns[column].is_categorical:
            pattern += Pattern.of(column, 1.0, x.mean(), spreads[column], sd)
            continue
        labels, counts = np.unique(x, return_counts=True)
        if len(labels) == 2:
            pattern += Pattern.of(column, 0.0, labels[0], counts[0] / len(x), 2 * sd)
        elif len(labels) <= _MOST_LABELS:
            pattern += Pattern.of(column, 0.0, labels, counts / len(x), 2**0.5 * sd)
    return pattern


def rescaled(optimum: Optimum) -> Pattern:
    """The pattern under a prior as wide as the data ask for, by empirical Bayes."""
    values = optimum.objective.hyperparameters
    pattern, blocks = (
        values.noise.pattern,
        [b for b in values.blocks if b.role is Role.NOISE_PATTERN],
    )
    if not blocks or optimum.point.information is None:
        return pattern
    entries, sds = blocks[0].entries, pattern.prior_sds
    precision = np.linalg.pinv(np.linalg.pinv(optimum.point.information)[entries, entries])
    score, information = precision @ pattern.weights, precision - np.diag(sds**-2.0)
    chances = softmax([_log_bayes_factor(score, information, k * sds) for k in _FACTORS])
    sds = sds * np.exp(chances @ np.log(_FACTORS))
    weights = np.linalg.solve(information + np.diag(sds**-2.0), score)
    return replace(pattern, prior_sds=sds, weights=weights)


def curves(pattern: Pattern, X: Array, residuals: Residuals) -> Pattern:
    """Cosines of higher order, for the columns along which the left-out errors ask for them.

    It is the studentised score test of Koenker (1981), turned into a Bayes factor for each of some
    priors on the cosines' weights.
    """
    squares = np.fmin(residuals.standardised**2, _CAP)
    shares = residuals.noise / (residuals.noise + residuals.variance)
    dispersion, found = max(squares.var(), 2.0), []
    orders = np.arange(2.0, min(len(X) // _ROWS_AN_ORDER, _MOST_ORDER) + 1)
    priors = [size * orders**-decay for size, decay in product((0.3, 0.6, 1.2, 2.4), (0.5, 1.5))]
    for i in np.flatnonzero(pattern.orders) if len(orders) and shares.any() else ():
        curve = Pattern.of(pattern.columns[i], orders, pattern.centers[i], pattern.scales[i], 1.0)
        features = curve.features(X) * shares[:, None]
        features -= np.outer(shares, shares @ features / (shares @ shares))  # the level's part
        score, information = features.T @ (squares - 1), features.T @ features
        gains = [_log_bayes_factor(score / dispersion, information / dispersion, s) for s in priors]
        if max(gains) > _EVIDENCE:
            found.append((max(gains), replace(curve, prior_sds=priors[np.argmax(gains)])))
    found.sort(key=lambda entry: -entry[0])
    return sum((curve for _, curve in found[:_CURVES]), Pattern())


def _log_bayes_factor(score: Array, information: Array, sds: Array) -> float:
    """Of weights with these prior sds against none, for a quadratic log likelihood."""
    precision = np.eye(len(sds)) + information * np.outer(sds, sds)
    pull = score * sds
    return 0.5 * (pull @ np.linalg.solve(precision, pull) - np.linalg.slogdet(precision)[1])
