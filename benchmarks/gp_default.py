"""The automatic model: published splits, classes, plain truths, its costs, and NUTS.

Usage: python benchmarks/gp_default.py uci DATA | classes | plain | costs | nuts
"""

import sys
import warnings
from pathlib import Path

import _tables
import numpy as np
import pandas as pd
from _measure import duration, geometric_mean, header, row, time_per_call, timed, verdict
from gp_exact import synthetic, traced_peak

import probcost as pc
from probcost.kernels import Matern

LEVELS = np.arange(0.05, 1, 0.1)
# Test NLL: the best of MC dropout, deep ensembles, NGBoost and Wasserstein boosting; and TabPFN.
PUBLISHED = {
    "boston": (2.40, np.nan),
    "concrete": (2.83, 2.21),
    "energy": (0.53, 0.15),
    "kin8nm": (-1.20, -1.27),
    "power": (2.60, 2.28),
    "protein": (2.70, 1.73),
    "yacht": (0.16, -0.73),
}


def plain_model():
    return pc.GPRegressor(Matern(), average=False)


def uci(folder, *names):
    header("data", "splits", "NLL", "best boosted or neural", "TabPFN", "95% cover", "a fit")
    leads = []
    for name in names or PUBLISHED:
        data, found = np.load(Path(folder, "uci", f"{name}.npz")), []
        X, y = data["X"], data["y"]
        for test in data["test"][: 5 if len(y) < 5000 else 1]:
            train = np.setdiff1d(np.arange(len(y)), test)
            seconds, gp = timed(lambda: pc.GPRegressor().fit(X[train], y[train]))  # noqa: B023
            cover = pc.costs.coverage(y[test], *gp.predict_interval(X[test]))
            found.append((-gp.log_predictive_density(X[test], y[test]).mean(), cover, seconds))
        nll, cover, seconds = np.mean(found, axis=0)
        leads.append(np.subtract(PUBLISHED[name], nll))
        row(name, len(found), f"{nll:.3f}", *PUBLISHED[name], f"{cover:.1%}", duration(seconds))
    verdict("below the boosted and neural figures on all", min(lead[0] for lead in leads) > 0)
    verdict("below TabPFN on three", sum(lead[1] > 0 for lead in leads) >= 3)


def classes():
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.linear_model import LogisticRegressionCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    header("table", "rows", "probcost", "logistic regression", "gradient boosting", "a fit")
    losses = []
    for entry in _tables.listed(_tables.CLASSES):
        (X, y), found = _tables.read(*entry), []
        Z, y = pd.get_dummies(X).to_numpy(float), np.unique(y, return_inverse=True)[1]
        for a, b in _tables.folds(X):
            seconds, gp = timed(lambda: pc.GPClassifier().fit(X.iloc[a], y[a]))  # noqa: B023
            logistic = make_pipeline(StandardScaler(), LogisticRegressionCV(scoring="neg_log_loss"))
            trees = HistGradientBoostingClassifier(learning_rate=0.05, max_iter=1000, max_depth=3)
            trees.set_params(early_stopping=True, validation_fraction=0.2, random_state=0)
            peers = [peer.fit(Z[a], y[a]).predict_proba(Z[b]) for peer in (logistic, trees)]
            found.append(
                [pc.costs.log_loss(y[b], p) for p in (gp.predict_proba(X.iloc[b]), *peers)]
            )
        losses.append(np.mean(found, axis=0))
        row(entry[1], len(X), *(f"{loss:.3f}" for loss in losses[-1]), duration(seconds))
    ours, *peers = np.array(losses).T
    ratios = [geometric_mean(ours / peer) for peer in (*peers, np.min(peers, axis=0))]
    print(
        "\nRatios to logistic regression, boosting, and each table's better:", np.round(ratios, 3)
    )
    verdict("no worse than each table's better peer, in geometric mean", ratios[-1] <= 1)


def matern_draw(rng, rows, columns, noise):
    X = rng.random((rows + 300, columns))
    lengths = 0.3 * columns**0.5 * np.exp(rng.normal(0, 0.4, columns))
    f = pc.Gaussian(np.zeros(len(X)), Matern(lengthscale=lengths)(X) + 1e-10 * np.eye(len(X)))
    return X, f.sample(1, rng)[0] + rng.normal(0, noise, len(X))


def borehole(rng, rows):
    """Harper and Gupta (1983)."""
    low, high = (
        [0.05, 100, 63070, 990, 63.1, 700, 1120, 9855],
        [0.15, 50000, 115600, 1110, 116, 820, 1680, 12045],
    )
    X = rng.uniform(low, high, (rows + 300, 8))
    rw, r, tu, hu, tl, hl, length, kw = X.T
    log = np.log(r / rw)
    return X, 2 * np.pi * tu * (hu - hl) / log / (
        1 + 2 * length * tu / (log * rw**2 * kw) + tu / tl
    )


def ishigami(rng, rows):
    X = rng.uniform(-np.pi, np.pi, (rows + 300, 3))
    return X, np.sin(X[:, 0]) * (1 + 0.1 * X[:, 2] ** 4) + 7 * np.sin(X[:, 1]) ** 2


def branin(rng, rows):
    a, b = (X := rng.uniform([-5, 0], [10, 15], (rows + 300, 2))).T
    bowl = (b - 5.1 * a**2 / (4 * np.pi**2) + 5 * a / np.pi - 6) ** 2
    return X, bowl + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10


def crps_and_cover(gp, X, y):
    gp.fit(X[:-300], y[:-300])
    gaps = y[-300:, None] - gp.predict_quantiles(X[-300:], LEVELS)
    crps = 2 * np.maximum(LEVELS * gaps, (LEVELS - 1) * gaps).mean()
    return crps, pc.costs.coverage(y[-300:], *gp.predict_interval(X[-300:]))


def plain(seeds=10):
    problems = {
        f"Matérn, {rows} rows of {columns}, noise {noise}": (matern_draw, rows, columns, noise)
        for rows, columns, noise in ((30, 1, 0.1), (100, 2, 0.01), (100, 3, 0.3), (300, 5, 0.1))
    }
    simulators = (borehole, 80), (borehole, 200), (ishigami, 150), (branin, 40)
    problems |= {f"{make.__name__}, {rows} rows": (make, rows) for make, rows in simulators}
    header("truth", "CRPS over the plain model's", "95% cover", "the plain model's")
    ratios = []
    for name, (make, *sizes) in problems.items():
        tables = [make(np.random.default_rng(seed), *sizes) for seed in range(seeds)]
        ours, theirs = (
            np.array([crps_and_cover(model(), *table) for table in tables]).T
            for model in (pc.GPRegressor, plain_model)
        )
        ratios.append(geometric_mean(ours[0] / theirs[0]))
        row(name, f"{ratios[-1]:.2f}", f"{ours[1].mean():.1%}", f"{theirs[1].mean():.1%}")
    verdict("at most 5% lost on each", max(ratios) <= 1.05)


def costs():
    header("rows", "plain", "default", "ratio", "Matern(), averaged", "ratio")
    ratios = []
    for rows in (20, 200, 1000, 2000, 5000):
        X, y = synthetic(rows)
        models = plain_model(), pc.GPRegressor(), pc.GPRegressor(Matern())
        peaks = [traced_peak(lambda: gp.fit(X, y).predict(X[:1], True))[0] for gp in models]  # noqa: B023
        base, *times = (time_per_call(lambda: gp.predict(X[:1], True), 0.3) for gp in models)  # noqa: B023
        ratios += [time / base for time in times]
        row(rows, duration(base), *(x for t in times for x in (duration(t), f"{t / base:.1f}")))
    verdict("one row with its std costs at most 10 plain ones", max(ratios) <= 10)
    verdict(
        f"peak memory of {peaks[1] / 8 / rows**2:.2f} n² doubles is under 4",
        peaks[1] < 32 * rows**2,
    )


def nuts():
    from _full_model import sampled_quantiles

    header("data", "largest gap ÷ predictive sd", "mean gap ÷ sd", "ratio of 95% widths")
    levels, tables = [0.025, 0.25, 0.5, 0.75, 0.975], {}
    tables["cars"] = _tables.read("datasets", "cars", "dist", [])
    tables["trees"] = _tables.read("datasets", "trees", "Volume", [])
    for name, (X, y) in tables.items():
        gp = pc.GPRegressor().fit(X, y)
        new = X.quantile(np.linspace(0.05, 0.95, 10)).to_numpy() + 0.1
        ours, theirs = gp.predict_quantiles(new, levels), sampled_quantiles(gp, new, levels)
        widths = [q[:, -1] - q[:, 0] for q in (ours, theirs)]
        gaps = np.abs(ours - theirs) / (widths[1][:, None] / 3.92)
        row(name, f"{gaps.max():.2f}", f"{gaps.mean():.2f}", f"{np.mean(np.divide(*widths)):.2f}")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="sklearn")
    globals()[sys.argv[1]](*sys.argv[2:])
