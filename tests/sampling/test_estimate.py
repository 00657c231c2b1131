import pickle

import numpy as np
import pytest
from scipy import stats

import probcost as pc


@pytest.mark.parametrize(
    ("value", "stderr", "text"),
    [
        (1.23456, 0.0021, "1.2346 ± 0.0021"),
        (-1999.458675145, 3.2e-6, "-1999.4586751 ± 3.2e-06"),
        (9.8659e-10, 2.1e-13, "9.8659e-10 ± 2.1e-13"),
        (12345.6, 230.0, "12346 ± 230"),
        (0.0, np.inf, "0 ± inf"),
        (2.5, 0.0, "2.5 ± 0"),
        ([0.5, 0.25], [0.01, 0.001], "[0.500 ± 0.010, 0.2500 ± 0.0010]"),
    ],
)
def test_shows_the_digits_that_the_error_supports(value, stderr, text):
    assert str(pc.Estimate(value, stderr, 10)) == text


def test_repr_shows_trouble():
    estimate = pc.Estimate(np.nan, np.inf, 10, n_nonfinite=3, reliable=False)
    assert repr(estimate) == "Estimate(nan ± inf, n=10, n_nonfinite=3, reliable=False)"
    assert str(estimate).endswith("(unreliable)")


@pytest.mark.parametrize(("dof", "reference"), [(6, stats.t(6)), (np.inf, stats.norm())])
def test_interval_allows_for_an_estimated_error(dof, reference):
    lower, upper = pc.Estimate(3.0, 2.0, 10, dof=dof).interval(0.9)
    assert (lower, upper) == pytest.approx(3 + 2 * np.array(reference.interval(0.9)))


def test_interval_with_an_unknown_error_is_the_whole_line():
    assert pc.Estimate(-np.inf, np.nan, 10).interval() == (-np.inf, np.inf)


def test_interval_refuses_a_percentage():
    with pytest.raises(ValueError, match="between 0 and 1"):
        pc.Estimate(1.0, 1.0, 10).interval(95)


def test_converts_to_numbers():
    assert float(pc.Estimate(1.5, 0.1, 10)) == float(pc.Estimate([1.5], [0.1], 10)) == 1.5
    assert f"{pc.Estimate(1.5, 0.1, 10):.2f}" == "1.50"
    vector = pickle.loads(pickle.dumps(pc.Estimate([1.0, 2.0], [0.1, 0.1], 10)))
    np.testing.assert_array_equal(np.asarray(vector), [1, 2])
    with pytest.raises(TypeError, match="2 numbers"):
        float(vector)
