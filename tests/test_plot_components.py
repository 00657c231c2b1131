import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import probcost as pc

MONTHS = pd.date_range("2020-01-01", periods=30, freq="MS")


@pytest.fixture(scope="module")
def shops():
    X = pd.DataFrame({"month": np.tile(MONTHS, 8), "$shop$": np.repeat([*"abcdefgh"], 30)})
    y = np.random.default_rng(0).normal(np.arange(240) / 9 + np.sin(np.arange(240) % 30 / 2), 0.2)
    return X, pc.GPRegressor().fit(X, y)


def test_components_are_drawn_as_they_are_predicted(shops):
    X, gp = shops
    panels = pc.plot.components(gp, X[:30][::-1], Figure().subplots()).figure.axes
    parts = gp.predict_components(X[:30])
    assert [ax.get_ylabel() for ax in panels] == [*parts]
    for ax, part in zip(panels, parts.values(), strict=True):
        assert_allclose(ax.lines[0].get_ydata(), part.mean, atol=1e-9)
        assert len(ax.collections) == 1


def test_a_season_is_shown_over_its_last_two_cycles(shops):
    trend, _, yearly = pc.plot.components(shops[1], ax=Figure().subplots()).figure.axes
    assert len(trend.lines) == 6
    assert np.ptp(yearly.lines[0].get_xdata()) / np.timedelta64(1, "D") == pytest.approx(730.485)


def test_a_panel_is_drawn_as_lines_with_bands(shops):
    ax = pc.plot.fit(shops[1], Figure().subplots())
    assert len(ax.collections) == 8
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [*"abcdefgh"]


def test_an_effect_is_drawn_along_its_own_column():
    X = pd.DataFrame(np.random.default_rng(0).random((40, 2)), columns=["a", "b"])
    panels = pc.plot.components(pc.GPRegressor().fit(X, X.b**2), ax=Figure().subplots()).figure.axes
    assert {ax.get_ylabel(): ax.get_xlabel() for ax in panels}["effect of b"] == "b"
