"""Bambi models: what Bambi predicts from the draws is what the fitted model says."""

import numpy as np
import pandas as pd
import pytest

import probcost as pc

bmb = pytest.importorskip("bambi")
pytestmark = [pytest.mark.pymc, pytest.mark.filterwarnings("ignore::probcost.AccuracyWarning")]

_rng = np.random.default_rng(0)
DATA = pd.DataFrame({"x": _rng.normal(10, 1, 90), "g": [*"abc"] * 30, "h": [*"uvwxy"] * 18})
DATA["y"] = DATA.x + _rng.normal(size=90)
DATA["hit"], DATA["kind"] = (DATA.y > 10).astype(int), _rng.choice([*"pqrs"], 90)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (["hit ~ x + g"], {"family": "bernoulli"}),
        (["y ~ x + (x | h)"], {}),
        (["y ~ x", "sigma ~ x"], {}),
        (["y ~ x"], {"center_predictors": False}),
        (["kind ~ x + g + (1 | h)"], {"family": "categorical"}),
    ],
)
def test_predictions_are_those_of_the_fitted_model(formula, options):
    model = bmb.Model(bmb.Formula(*formula), DATA, **options)
    if len(formula) > 1:
        model.set_alias({"mu": {"Intercept": "a", "x": "b"}})
    data = pc.fit_vi(model, refine=False).to_arviz(50)
    parent = model.family.likelihood.parent
    assert parent not in data.posterior
    inner = pc.fit_vi(model.backend.model, refine=False).to_arviz(50).posterior
    predicted = model.predict(data, inplace=False).posterior
    for name in model.backend.distributional_components:
        np.testing.assert_allclose(predicted[name], inner[name], rtol=1e-6)
