"""Suggested rows, against the variance that measuring them really leaves."""

import numpy as np
import pytest

import probcost as pc
from probcost.kernels import Matern
from tests.gp.models import MODELS, fitted


def untuned(X, y):
    return pc.GPRegressor(Matern(lengthscale=0.4), noise=0.01, optimize=False).fit(X, y)


def test_each_suggestion_leaves_the_least_variance_given_the_earlier_ones():
    rng = np.random.default_rng(0)
    X, candidates = rng.random((6, 2)), rng.random((25, 2))
    kernel = untuned(X, X[:, 0]).kernel_

    def left(rows):
        more = np.vstack([X, candidates[rows]])
        gp = pc.GPRegressor(kernel, noise=0.01, optimize=False).fit(more, more[:, 0])
        return np.sum(gp.predict(candidates, return_std=True, latent=True)[1] ** 2)

    best = []
    for _ in range(4):
        best.append(min(set(range(25)) - set(best), key=lambda row: left([*best, row])))
    assert untuned(X, X[:, 0]).suggest(candidates, 4).tolist() == best


def test_many_candidates_are_spread_over_the_gap():
    x, candidates = np.r_[0:1:9j, 4:5:9j], np.linspace(0, 5, 20001)
    chosen = np.sort(candidates[untuned(x, np.sin(x)).suggest(candidates, 5)])
    assert np.diff([1, *chosen, 4]).min() > 0.25


def test_every_output_has_a_say_whatever_its_unit():
    rng = np.random.default_rng(0)
    X, candidates = rng.random((12, 2)), rng.random((100, 2))
    Y = np.sin(6 * X)
    chosen = [pc.GPRegressor().fit(X, Y * unit).suggest(candidates, 4) for unit in (1, [1e6, 1])]
    assert chosen[0].tolist() == chosen[1].tolist()


@pytest.mark.parametrize("name", MODELS)
def test_every_model_ranks_all_its_candidates(name):
    gp, new = fitted(name)
    assert sorted(gp.suggest(new, len(new))) == list(range(len(new)))
    with pytest.raises(ValueError, match="only 8 candidates"):
        gp.suggest(new, 9)
