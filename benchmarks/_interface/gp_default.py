"""The default call, on tables, series and several outputs, and its use as a surrogate."""

from functools import cache, partial

import numpy as np
import pymc as pm
import pytensor

import probcost as pc
from probcost import kernels

from .case import Area, seeded
from .gp_workflow import drawn
from .models import COLUMNS, data, inputs, mixed_table

area = Area("The default")


@cache
def default(n):
    return pc.GPRegressor().fit(*data(n))


def daily(n):
    days = np.arange(n)
    y = seeded().normal(0, 0.3, n).cumsum() + 2 * (days % 7 > 4) + seeded(1).normal(0, 0.5, n)
    return np.datetime64("2001-01-01") + days, y


@area.case("fit n rows of dates, labels and booleans", (40, 400), 3)
def _(n):
    X, y = mixed_table(n)
    return lambda: pc.GPRegressor().fit(X, y).predict(X[:10], return_std=True)


@area.case("quantiles and the cdf at n rows", (1, 400))
def _(n):
    X, y = mixed_table(400)
    gp = pc.GPRegressor().fit(X, y)
    return lambda: (gp.predict_quantiles(X[:n], [0.1, 0.5, 0.9]), gp.predict_cdf(X[:n], y[:n]))


@area.case("forecast four weeks from n days", (100, 30_000))
def _(n):
    days, y = daily(n + 28)
    return lambda: pc.GPRegressor().fit(days[:n], y[:n]).predict_interval(days[n:])


@area.case("plot the components of n days", (100, 1000), 2)
def _(n):
    return drawn(pc.plot.components, pc.GPRegressor().fit(*daily(n)))


@area.case("fit a dense and a sparse output", (40, 400), 3)
def _(n):
    X, y = data(n)
    Y = np.column_stack([y, np.where(np.arange(n) % 4, np.nan, 3 - y + X[:, 3] / 9)])
    return lambda: pc.GPRegressor().fit(X, Y).correlation_


@area.case("a Coregion of two outputs: n by n", (20, 1000), 2)
def _(n):
    return partial(kernels.Coregion(), np.eye(2)[np.arange(n) % 2])


@area.case("a panel's Sizes: n by n", (20, 1000), 2)
def _(n):
    return partial(kernels.Sizes(sizes=[1.0, 3.0]), np.array(["a", "b"] * (n // 2)))


@area.case("100 functions at n rows", (100, 100_000))
def _(n):
    return lambda: default(100).sample_functions(100)(inputs(n))


@area.case("suggest ten of n candidates", (200, 20_000))
def _(n):
    return partial(default(100).suggest, inputs(n), 10)


@area.case("predict_tensor and its gradient at n rows", (1, 1000))
def _(n):
    X = pytensor.tensor.matrix(shape=(n, COLUMNS))
    total = sum(default(100).predict_tensor(X)).sum()
    return partial(pm.compile([X], pytensor.grad(total, X), mode="FAST_COMPILE"), inputs(n))


@area.case("predict_tensor: building its graph")
def _(n):
    return partial(default(100).predict_tensor, pytensor.tensor.matrix(shape=(1, COLUMNS)))


for method in ("sensitivity", "summary", "loo"):
    area.case(f"{method}, from n rows", (30, 300), 3)(lambda n, m=method: getattr(default(n), m))
