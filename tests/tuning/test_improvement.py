import subprocess
import sys

import mpmath
import numpy as np
import pytest

from probcost.tuning import log_expected_improvement
from probcost.tuning.improvement import log_chance, log_improvement

Z = np.array([-1e8, -1e4, -101, -99, -40, -10, -1, -1e-9, 0, 1e-9, 1, 8, 50, 1e6])


def test_the_far_tail_does_not_underflow():
    expected = [-16.74430116266, -55.55312203612, -808.2985683566]
    np.testing.assert_allclose(log_expected_improvement([5, 10, 40], 1, 0), expected, rtol=1e-11)


@pytest.mark.parametrize(
    ("function", "exact", "derivative"),
    [
        (log_improvement, lambda z: mpmath.npdf(z) + z * mpmath.ncdf(z), mpmath.ncdf),
        (log_chance, mpmath.ncdf, mpmath.npdf),
    ],
)
def test_values_and_slopes_match_high_precision(function, exact, derivative):
    with mpmath.workdps(60):
        zs = [mpmath.mpf(z) for z in Z]
        expected = [[mpmath.log(exact(z)) for z in zs], [derivative(z) / exact(z) for z in zs]]
    np.testing.assert_allclose(function(Z), np.array(expected, float), rtol=1e-10, atol=1e-100)


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_it_is_the_log_of_a_mean_shortfall_in_any_units(scale):
    shortfall = mpmath.quad(lambda f: (1 - f) * mpmath.npdf(f, 3, 2), [-mpmath.inf, 1])
    result = log_expected_improvement(3 * scale, 2 * scale, scale)
    assert isinstance(result, float)
    assert result - np.log(scale) == pytest.approx(float(mpmath.log(shortfall)))


def test_a_certain_value_improves_by_its_lead_or_not_at_all():
    result = log_expected_improvement([1, 3, 4], [[0], [1e-320]], 3)
    np.testing.assert_array_equal(result[0], [np.log(2), -np.inf, -np.inf])
    np.testing.assert_array_equal(result[1, [0, 2]], [np.log(2), -np.inf])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((0, [1, -1], 0), "std is negative at index 1"), ((np.nan, 1, 0), "mean contains NaN")],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        log_expected_improvement(*arguments)


def test_only_the_sampler_needs_optuna():
    script = (
        "import sys; sys.modules['optuna'] = None; import probcost as pc;"
        "print(pc.tuning.log_expected_improvement(0, 0, 1)); pc.tuning.GPSampler"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.strip() == "0.0"
    assert 'pip install ".[tuning]"' in result.stderr
