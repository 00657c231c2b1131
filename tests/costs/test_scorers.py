"""A wrapped estimator scores as it does on its own."""

import numpy as np
import pytest
from sklearn.linear_model import BayesianRidge
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

import probcost as pc
from probcost import costs


@pytest.mark.parametrize("scorer", [costs.nll_scorer, costs.crps_scorer])
@pytest.mark.parametrize("model", [BayesianRidge(), pc.GPRegressor(likelihood="poisson")])
def test_scorers_see_through_nested_pipelines_and_searches(scorer, model):
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 9, (30, 1))
    y, weights = rng.poisson(X[:, 0]), rng.uniform(size=30)
    inner = Pipeline([("idle", "passthrough"), ("log", FunctionTransformer(np.log)), ("m", model)])
    search = GridSearchCV(make_pipeline(inner), {}, scoring=scorer, cv=2)
    outer = make_pipeline(FunctionTransformer(np.sqrt), search)
    wrapped = RandomizedSearchCV(outer, {}, n_iter=1, scoring=scorer, cv=2).fit(X, y)
    seen = np.log(np.sqrt(X))
    expected = scorer(model.fit(seen, y), seen, y, weights)
    assert scorer(wrapped, X, y, weights) == pytest.approx(expected)
