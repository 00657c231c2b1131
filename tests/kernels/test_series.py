import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import dblquad

from probcost._data import calendar
from probcost.kernels import DampedTrend, Season, Sizes


def test_a_damped_trend_changes_as_the_integral_of_a_matern():
    kernel = DampedTrend(damping=2.0, memory=1e7, variance=2e7)  # the slope has variance 1
    expected = 2 * dblquad(lambda s, t: np.exp((s - t) / 2), 0, 3, 0, lambda t: t)[0]
    assert_allclose(2 * (2e7 - kernel([0], [3])), expected, rtol=1e-5)


def test_every_month_is_a_twelfth_of_a_year():
    months = pd.date_range("1967-01", periods=80, freq="MS")
    expected = Season(period=12, decay=0.3)(np.arange(80))
    assert_allclose(Season(period="year", decay=0.3)(months), expected, atol=1e-12)


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Lord_Howe", "Asia/Kolkata"])
def test_clock_times_are_those_of_pandas(zone):
    times = pd.date_range("2023-01-01", periods=12000, freq="47min", tz=zone)

    def days(times):
        return ((times.tz_localize(None) - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()

    found = calendar.on_the_clock(days(times.tz_convert("UTC")), zone)
    assert_allclose(found, days(times), rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (Season(period="year"), "for dates"),
        (Season(period=-1), "positive"),
        (Season(period=2, harmonics=0), "harmonics"),
        (Season(period=2, zone="Paris"), "zone"),
        (DampedTrend(damping=2, memory=1), "longer"),
        (Sizes(sizes=[1]), "labels"),
    ],
)
def test_wrong_arguments_are_named(kernel, message):
    with pytest.raises(ValueError, match=message):
        kernel([0.0, 1.0])
