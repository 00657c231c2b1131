"""kernel="auto": what it finds, what it invents, how it forecasts and how long it takes.

Usage: python benchmarks/kernel_search.py DATA_FOLDER [--parts co2 series ...] [--draws 20]
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from _measure import duration, header, row, timed, verdict
from scipy.stats import norm
from statsmodels import datasets

import probcost as pc
from probcost.kernels import RBF, Matern, Periodic


def fit(X, y, kernel="auto"):
    return pc.GPRegressor(kernel, progress=False).fit(X, y)


def scores(gp, X, y):
    """RMSE, 95% coverage, and the mean negative log density."""
    mean, std = gp.predict(X, return_std=True)
    covered = np.abs(y - mean) < norm.ppf(0.975) * std
    return np.sqrt(np.mean((y - mean) ** 2)), covered.mean(), -norm.logpdf(y, mean, std).mean()


def leaves(gp, kind):
    return [leaf for leaf in gp.kernel_.leaves() if isinstance(leaf, kind)]


def periods(gp):
    return sorted(leaf.period for leaf in leaves(gp, Periodic))


def has_periods(gp, *true, within=0.02):
    return len(periods(gp)) == len(true) and np.allclose(periods(gp), sorted(true), rtol=within)


def has_trend(gp):
    """The term that lets a slope wander may have taken over from a Linear."""
    return "trend in column" in gp.summary()


def draw(kernel, X, rng):
    values, vectors = np.linalg.eigh(kernel(X))
    return vectors @ (np.sqrt(np.maximum(values, 0)) * rng.normal(size=len(X)))


# Each problem gives inputs, a function's values, and a test of whether a fit found its structure.


def rough(rng):
    x = rng.random(300)
    f = draw(Matern(nu=0.5, lengthscale=0.2), x, rng)
    return x, f, lambda gp: 0.5 in [leaf.nu for leaf in leaves(gp, Matern)] and not periods(gp)


def two_scales(rng):
    x = rng.random(300)
    f = draw(RBF(lengthscale=0.15, variance=25.0) + RBF(lengthscale=0.008, variance=0.5), x, rng)
    return x, f, lambda gp: "two scales" in gp.summary() and not periods(gp)


def trend(rng):
    x = rng.random(300)
    f = 10 * x + draw(Matern(lengthscale=0.03, variance=0.25), x, rng)
    return x, f, lambda gp: has_trend(gp) and not periods(gp)


def uneven_period(rng):
    x, period = rng.random(150), rng.uniform(0.02, 0.2)
    return x, draw(Periodic(period=period), x, rng), lambda gp: has_periods(gp, period)


def drifting_period(rng):
    x, period = np.arange(400.0), rng.uniform(8, 30)
    f = draw(Periodic(period=period) * Matern(nu=1.5, lengthscale=8 * period), x, rng)
    return x, f, lambda gp: has_periods(gp, period, within=0.05)


def season_under_trend(rng):
    x, period = rng.random(300), rng.uniform(0.03, 0.1)
    f = 100 * np.exp(2 * x) + draw(Matern(lengthscale=0.5, variance=100.0), x, rng)
    return x, f + 0.4 * np.sin(2 * np.pi * x / period), lambda gp: has_periods(gp, period)


def strong_overtone(rng):
    x, period = np.arange(300.0), rng.uniform(15, 50)
    angle = 2 * np.pi * x / period
    f = 0.25 * np.sin(angle + rng.uniform(0, 6)) + np.sin(2 * angle)
    return x, f, lambda gp: has_periods(gp, period)


def week_and_year(rng):
    x = np.arange(1461.0)
    f = draw(Periodic(period=7.0, variance=0.3) + Periodic(period=365.25), x, rng)
    return x, f + x / 1000, lambda gp: has_periods(gp, 7, 365.25)


def period_among_columns(rng):
    X, period = rng.random((400, 4)), rng.uniform(0.03, 0.2)
    f = draw(RBF(lengthscale=0.5), X[:, 1:3], rng) + 0.5 * np.sin(2 * np.pi * X[:, 0] / period)
    return X, f, lambda gp: has_periods(gp, period)


STRUCTURES = [
    rough,
    two_scales,
    trend,
    uneven_period,
    drifting_period,
    season_under_trend,
    strong_overtone,
    week_and_year,
    period_among_columns,
]

# Functions without a period or a trend: the kernel, the columns, and the sd of the noise.
NULLS = {
    "white noise": (None, 1, 1.0),
    "white noise, 4 columns": (None, 4, 1.0),
    "RBF": (RBF(lengthscale=0.08), 1, 0.2),
    "RBF, no noise": (RBF(lengthscale=0.08), 1, 1e-6),
    "Matern 5/2": (Matern(lengthscale=0.1), 1, 0.2),
    "Matern 1/2": (Matern(nu=0.5, lengthscale=0.1), 1, 0.2),
    "Matern 5/2, 3 columns": (Matern(lengthscale=0.4), 3, 0.2),
}


def recovery(draws, rng):
    header("structure", "found", "gain in held-out log density", "worst")
    for problem in STRUCTURES:
        found, gains = [], []
        for _ in range(draws):
            X, f, is_found = problem(rng)
            y, held = f + rng.normal(0, 0.2, len(f)), rng.random(len(f)) < 0.2
            auto, default = (fit(X[~held], y[~held], kernel) for kernel in ("auto", None))
            found.append(is_found(auto))
            gains.append(scores(default, X[held], y[held])[2] - scores(auto, X[held], y[held])[2])
        name = problem.__name__.replace("_", " ")
        row(name, f"{sum(found)} of {draws}", f"{np.mean(gains):.3f}", f"{min(gains):.3f}")


def false_discoveries(draws, rng):
    header("function, 20 to 200 rows", "fits", "with a period", "with a trend")
    for name, (kernel, columns, noise) in NULLS.items():
        fits = []
        for i in range(5 * draws):
            rows = int(20 * 10 ** rng.random())
            is_even = columns == 1 and i % 2
            X = np.linspace(0, 1, rows) if is_even else rng.random((rows, columns))
            fits.append(
                fit(X, (draw(kernel, X, rng) if kernel else 0) + rng.normal(0, noise, rows))
            )
        row(name, len(fits), sum(bool(periods(gp)) for gp in fits), sum(map(has_trend, fits)))


def forecast(name, x, y, start, end=np.inf):
    past, future = x < start, (x >= start) & (x < end)
    fits = [fit(x[past], y[past], kernel) for kernel in ("auto", None)]
    (rmse, coverage, _), (default_rmse, default_coverage, _) = (
        scores(gp, x[future], y[future]) for gp in fits
    )
    found = ", ".join(f"{period:.4f}" for period in periods(fits[0])) or "none"
    cells = f"{rmse:.3g}", f"{coverage:.0%}", f"{default_rmse:.3g}", f"{default_coverage:.0%}"
    row(name, found, *cells)
    return fits[0], rmse


FORECAST = ("periods", "RMSE", "95% coverage", "default's RMSE", "default's coverage")


def co2(folder):
    x, y = np.loadtxt(folder / "co2_monthly.csv", delimiter=",", skiprows=1).T
    header("CO2, ten years from", *FORECAST)
    for year in (1970, 1975, 1980, 1985, 1990, 1994):
        gp, rmse = forecast(year, x, y, year, year + 10)
    averaged = pc.GPRegressor("auto", average=True).fit(x[x < 1994], y[x < 1994])
    its_rmse, coverage, _ = scores(averaged, x[x >= 1994], y[x >= 1994])
    row("1994, with `average=True`", "", f"{its_rmse:.3g}", f"{coverage:.0%}", "", "")
    verdict("from 1994, a period within 1% of a year", np.isclose(periods(gp), 1, rtol=0.01).any())
    verdict("from 1994, RMSE under 6 ppm", rmse < 6)


def real_series():
    """Each as (years, values)."""
    sunspots, nile = datasets.sunspots.load_pandas().data, datasets.nile.load_pandas().data
    sea = datasets.elnino.load_pandas().data.to_numpy()[:, 1:].ravel()
    economy = datasets.macrodata.load_pandas().data
    quarters = (economy["year"] + economy["quarter"] / 4).to_numpy()
    return {
        "sunspots": sunspots.to_numpy().T,
        "Nile": nile.to_numpy().T,
        "El Nino": (1950 + np.arange(len(sea)) / 12, sea),
        **{
            f"US log {name}": (quarters, np.log(economy[name].to_numpy()))
            for name in ("realgdp", "realinv", "cpi", "m1", "pop")
        },
        "US unemployment": (quarters, economy["unemp"].to_numpy()),
    }


def series():
    header("last fifth of", *FORECAST)
    for name, (x, y) in real_series().items():
        forecast(name, x, y, np.quantile(x, 0.8))


def hourly(rows, rng):
    t = np.arange(float(rows))
    day = np.sin(2 * np.pi * t / 24) + 0.3 * np.cos(4 * np.pi * t / 24)
    return t, day + np.cumsum(rng.normal(0, 0.02, rows)) + rng.normal(0, 0.3, rows)


def table(rows, rng):
    X = rng.random((rows, 8))
    f = np.sin(4 * X[:, 0] * X[:, 1]) + 2 * X[:, 2] + X[:, 3] ** 2 + 0.3 * np.sin(90 * X[:, 4])
    return X, f + rng.normal(0, 0.2, rows)


def times(rng):
    fit(*hourly(2000, rng))  # loads the compiled loops
    header("problem", "rows", "search", "default fit", "ratio", "periods")
    for problem, sizes in ((hourly, (100, 500, 2000, 20_000, 200_000)), (table, (500, 5000))):
        for rows in sizes:
            X, y = problem(rows, rng)
            (ours, gp), (default, _) = (timed(partial(fit, X, y, k)) for k in ("auto", None))
            cells = duration(ours), duration(default), f"{ours / default:.1f}"
            row(problem.__name__, f"{rows:,}", *cells, np.round(periods(gp), 4).tolist())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="+", default=["co2", "series", "found", "false", "times"])
    parser.add_argument("--draws", type=int, default=20, help="problems of each kind")
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()
    parts = {
        "co2": lambda rng: co2(options.folder),
        "series": lambda rng: series(),
        "found": partial(recovery, options.draws),
        "false": partial(false_discoveries, options.draws),
        "times": times,
    }
    for name in options.parts:
        parts[name](np.random.default_rng(options.seed))


if __name__ == "__main__":
    main()
