"""The default call on raw tables, beside an earlier release and three peers.

Usage: python benchmarks/gp_census.py DATA RESULTS [CONTENDER ...]

Each contender's scores are kept in the folder RESULTS, and the table shows all that are there.
"probcost" stands for the installed version, so run it once with 0.2.0 installed: all ratios are to
that. The other contenders are catboost, ngboost and forest, which run on the census alone.
Times are CPU seconds, on one thread.
"""

import json
import sys
import time
import warnings
from pathlib import Path

import _tables
import numpy as np
import pandas as pd
from _measure import geometric_mean, header, row, verdict
from scipy.special import ndtri
from scipy.stats import binom
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import probcost as pc

PINBALL = np.arange(0.05, 1, 0.1)
LEVELS = np.r_[PINBALL, 0.025, 0.975, 0.25, 0.75]
RELEASED, TODAY = "0.2.0", "default"


def gaussian(mean, std):
    return mean, mean[:, None] + std[:, None] * ndtri(LEVELS)


def probcost(X, y, new):
    gp = pc.GPRegressor(n_jobs=1).fit(X, y)
    if not hasattr(gp, "predict_quantiles"):
        return gaussian(*gp.predict(new, return_std=True))
    return gp.predict(new), gp.predict_quantiles(new, LEVELS)


def as_dummies(X, new):
    both = pd.get_dummies(pd.concat([X, new])).to_numpy(float)
    return both[: len(X)], both[len(X) :]


def catboost(X, y, new):
    """The boosters choose their number of trees on a fifth of the rows, and are then refitted."""
    from catboost import CatBoostRegressor

    options = {
        "loss_function": "RMSEWithUncertainty",
        "verbose": 0,
        "thread_count": 1,
        "allow_writing_files": False,
    }
    X, new = as_dummies(X, new)
    X1, X2, y1, y2 = train_test_split(X, y, test_size=0.2, random_state=0)
    pilot = CatBoostRegressor(early_stopping_rounds=50, **options).fit(X1, y1, eval_set=(X2, y2))
    rate = pilot.get_all_params()["learning_rate"]
    model = CatBoostRegressor(pilot.tree_count_, rate, **options).fit(X, y)
    mean, variance = model.predict(new).T
    return gaussian(mean, np.sqrt(variance))


def ngboost(X, y, new):
    from ngboost import NGBRegressor

    X, new = as_dummies(X, new)
    X1, X2, y1, y2 = train_test_split(X, y, test_size=0.2, random_state=0)
    options = {"verbose": False, "random_state": 0}
    pilot = NGBRegressor(n_estimators=2000, **options).fit(X1, y1, X2, y2, early_stopping_rounds=50)
    found = (
        NGBRegressor(n_estimators=pilot.best_val_loss_itr + 1, **options).fit(X, y).pred_dist(new)
    )
    return gaussian(found.loc, found.scale)


def forest(X, y, new):
    from quantile_forest import RandomForestQuantileRegressor

    X, new = as_dummies(X, new)
    options = {"min_samples_leaf": 5, "max_samples_leaf": None, "random_state": 0, "n_jobs": 1}
    model = RandomForestQuantileRegressor(300, **options).fit(X, y)
    return model.predict(new, quantiles="mean"), model.predict(new, quantiles=LEVELS.tolist())


def scores(contender, X, y):
    y, splits = y.astype(float), _tables.folds(X)
    start = time.process_time()
    runs = [contender(X.iloc[a], y[a], X.iloc[b]) for a, b in splits]
    seconds = time.process_time() - start
    mean, quantiles = map(np.concatenate, zip(*runs, strict=True))
    truth = np.concatenate([y[b] for _, b in splits])
    gaps, (lower, upper, low, high) = truth[:, None] - quantiles[:, :10], quantiles[:, 10:].T
    covered = (lower <= truth) & (truth <= upper)
    return {
        "crps": 2 * np.maximum(PINBALL * gaps, (PINBALL - 1) * gaps).mean(),
        "rmse": np.sqrt(np.mean((truth - mean) ** 2)),
        "95": covered.mean(),
        "50": np.mean((low <= truth) & (truth <= high)),
        "overconfident": int(binom.cdf(covered.sum(), len(truth), 0.95) < 0.01),
        "negative": int(y.min() > 0 and np.mean(lower <= 0) > 0.02),
        "seconds": seconds,
    }


def run(name, groups, results):
    contender = globals()[name]
    scores(contender, *_tables.read("datasets", "cars", "dist", []))  # warm up
    found = {
        group: {entry[1]: scores(contender, *_tables.read(*entry)) for entry in entries}
        for group, entries in groups.items()
        if name == "probcost" or group == "census"
    }
    if name == "probcost":
        name = TODAY if hasattr(pc.GPRegressor, "predict_quantiles") else RELEASED
    (results / f"{name}.json").write_text(json.dumps(found))


def report(group, results):
    found = {path.stem: json.loads(path.read_text()) for path in sorted(results.glob("*.json"))}
    tables = {name: pd.DataFrame(each[group]).T for name, each in found.items() if group in each}
    columns = "CRPS", "worst", "RMSE", "95% cover", "50% cover", "overconfident", "negative"
    header(f"{len(tables[RELEASED])} tables", *columns, "time", "time, typical table")
    for name, table in tables.items():
        ratios, total = (
            table / tables[RELEASED],
            table.seconds.sum() / tables[RELEASED].seconds.sum(),
        )
        crps, rmse = geometric_mean(ratios.crps), geometric_mean(ratios.rmse)
        cover, counts = table[["95", "50"]].mean(), table[["overconfident", "negative"]].sum()
        cells = (
            f"{crps:.3f}",
            f"{ratios.crps.max():.2f}",
            f"{rmse:.2f}",
            *(f"{x:.1%}" for x in cover),
        )
        row(
            name,
            *cells,
            *counts.astype(int),
            f"{total:.2f}",
            f"{geometric_mean(ratios.seconds):.2f}",
        )
        if name == TODAY:
            checks = {
                "CRPS at most 0.88": crps <= 0.88,
                "no table above 1.15, and RMSE no worse": ratios.crps.max() <= 1.15 and rmse <= 1,
                "coverage 94-96.5% and 47-53%": 0.94 <= cover["95"] <= 0.965
                and 0.47 <= cover["50"] <= 0.53,
                "at most 2 overconfident and 4 negative": (counts <= [2, 4]).all(),
                "at most 1.5x the time": total <= 1.5,
            }
    for claim, met in checks.items() if TODAY in tables else ():
        verdict(claim, met)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    data, results = map(Path, sys.argv[1:3])
    results.mkdir(exist_ok=True)
    groups = {"census": _tables.census(data)}
    groups |= {"further": _tables.listed(_tables.FURTHER), "unseen": _tables.listed(_tables.UNSEEN)}
    for name in sys.argv[3:]:
        run(name, groups, results)
    for group in groups:
        report(group, results)
