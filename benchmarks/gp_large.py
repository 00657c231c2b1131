"""GP regression on large data.

Usage: python benchmarks/gp_large.py heaton | uci | flights DATA_FOLDER [names]
       python benchmarks/gp_large.py million | compilation
"""

import multiprocessing
import os
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from _measure import duration, header, row, timed, verdict

import probcost as pc
from probcost import costs
from probcost.kernels import RBF, Matern, Periodic

SPAWN = multiprocessing.get_context("spawn")
WANG_EXACT = {"pol": 0.151, "elevators": 0.394, "kin40k": 0.099, "protein": 0.536}


def read(folder, name):
    return pd.read_csv(Path(folder, f"{name}.csv.gz"))


def split(table, share):
    shuffled = table.iloc[np.random.default_rng(2024).permutation(len(table))]
    return shuffled[: int(share * len(table))], shuffled[int(share * len(table)) :]


def scores(y, mean, std):
    return costs.mse(y, mean) ** 0.5, costs.coverage(y, mean - 1.96 * std, mean + 1.96 * std)


def ours(train, test, kernel=None):
    """The model, the seconds for fit and prediction, the RMSE and the 95% coverage."""
    gp = pc.GPRegressor(kernel, average=False if kernel else "auto")
    seconds, prediction = timed(
        lambda: gp.fit(train.iloc[:, :-1], train.iloc[:, -1]).predict(test.iloc[:, :-1], True)
    )
    return gp, seconds, *scores(test.iloc[:, -1], *prediction)


def warm_up():
    for solver in ("neighbors", "state_space"):
        gp = pc.GPRegressor(solver=solver).fit(np.arange(99), np.sin(np.arange(99) / 5))
        gp.predict([0.5], return_std=True)


def _gpboost(train, test, function, shape, channel):
    import gpboost

    center, spread = train.mean(), train.std()
    if function == "matern":  # an isotropic kernel needs the coordinates as they are
        spread.iloc[:-1] = 1.0
    known, new = (((part - center) / spread).to_numpy() for part in (train, test))
    channel.send("started")

    def run():
        options = {"gp_approx": "vecchia", "num_neighbors": 30, "cov_fct_shape": shape}
        model = gpboost.GPModel(gp_coords=known[:, :-1], cov_function=function, **options)
        model.fit(y=known[:, -1].copy())  # it misreads a strided column
        return model.predict(gp_coords_pred=new[:, :-1], predict_var=True)

    seconds, result = timed(run)
    channel.send((seconds, scores(new[:, -1], result["mu"], result["var"] ** 0.5)[0]))


def beside_gpboost(seconds, ratio, *arguments):
    """GPBoost's time over ours, and a description. It is stopped once it passes the ratio."""
    receiver, sender = SPAWN.Pipe()
    process = SPAWN.Process(target=_gpboost, args=(*arguments, sender))
    process.start()
    receiver.recv()
    finished = receiver.poll(ratio * seconds)
    theirs, error = receiver.recv() if finished else (ratio * seconds, None)
    process.kill()
    if not finished:
        return ratio, f"stopped at {duration(theirs)}", f"over {ratio}x"
    return theirs / seconds, f"{duration(theirs)}, RMSE {error:.3f} sd", f"{theirs / seconds:.1f}x"


def heaton(folder):
    train, test = read(folder, "heaton_train"), read(folder, "heaton_test")
    header("kernel", "solver", "time", "RMSE", "coverage", "GPBoost", "speed-up")
    gp, seconds, rmse, coverage = ours(train, test)
    ratio, *cells = beside_gpboost(seconds, 10, train, test, "matern", 0.5)

    def show(gp, seconds, rmse, coverage, cells=("", "")):
        figures = duration(seconds), f"{rmse:.3f}", f"{coverage:.3f}"
        row(gp.kernel or "the default", gp.solver_, *figures, *cells)

    show(gp, seconds, rmse, coverage, cells)
    show(*ours(train, test, Matern(nu=0.5)))
    verdict("in at most 20 s, or a tenth of GPBoost's time", seconds <= 20 or ratio >= 10)
    verdict("RMSE under 1.53, the best published", rmse < 1.53)
    verdict("coverage within 0.93-0.97", 0.93 <= coverage <= 0.97)


def uci(folder, *names):
    header("data", "solver", "time", "RMSE", "published", "coverage", "GPBoost", "speed-up")
    checks = []
    for name in names or WANG_EXACT:
        train, test = split(read(folder, name), 0.64)
        gp, seconds, rmse, coverage = ours(train, test)
        rmse /= train.iloc[:, -1].std()
        ratio, *cells = beside_gpboost(seconds, 10, train, test, "matern_ard", 2.5)
        figures = (duration(seconds), f"{rmse:.3f}", WANG_EXACT[name], f"{coverage:.3f}")
        row(name, gp.solver_, *figures, *cells)
        checks.append([rmse < WANG_EXACT[name], 0.93 <= coverage <= 0.97, ratio >= 10])
    claims = ("RMSE below the published", "coverage within 0.93-0.97", "10x faster than GPBoost")
    for claim, met in zip(claims, np.all(checks, axis=0), strict=True):
        verdict(claim, met)


def flights(folder):
    train, test = split(read(folder, "flights"), 0.9)
    gp, seconds, rmse, coverage = ours(train, test)
    header("rows", "solver", "time", "RMSE ÷ sd", "coverage")
    error = rmse / train.iloc[:, -1].std()
    row(len(train), gp.solver_, duration(seconds), f"{error:.3f}", f"{coverage:.3f}")


def _synthetic_run(rows, columns):
    """A sum of waves of many lengths, so that more rows go on revealing more."""
    warm_up()
    rng = np.random.default_rng(0)
    X = rng.random((rows + rows // 100, columns))
    y = rng.normal(0, 0.1, len(X))
    for frequency in np.geomspace(2, 1e4 ** (1 / columns) * 2, 12):
        y += np.sin(X @ rng.normal(0, frequency, columns) + rng.uniform(0, 7)) / frequency**0.5
    table = pd.DataFrame(np.column_stack([X, y]))
    gp, seconds, rmse, coverage = ours(table[:rows], table[rows:])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return seconds, peak, gp.solver_, f"{rmse:.3f}", f"{coverage:.3f}"


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, SPAWN) as pool:
        return pool.submit(function, *arguments).result()


def million():
    header("columns", "1e5 rows", "1e6 rows", "growth", "peak", "solver", "RMSE", "coverage")
    checks = []
    for columns in (1, 2, 8):
        small = in_fresh_process(_synthetic_run, 10**5, columns)[0]
        large, peak, *cells = in_fresh_process(_synthetic_run, 10**6, columns)
        growth = large / small
        row(columns, duration(small), duration(large), f"{growth:.1f}x", f"{peak:.2f} GB", *cells)
        checks.append([peak < 4, growth <= 13])
    verdict("under 4 GB", all(check[0] for check in checks))
    verdict("growth at most 13x", all(check[1] for check in checks))


def _compile_seconds():
    from numba.core import event

    x = np.linspace(0, 9, 200)
    seconds = []
    with event.install_timer("numba:compile", seconds.append):
        for solver, kernel in [
            ("neighbors", Matern()),
            ("neighbors", RBF() * Periodic(period=3.0)),
            *(("state_space", Matern(nu=nu)) for nu in (0.5, 1.5, 2.5, 3.5)),
            ("state_space", Matern() + Matern(nu=1.5) * Periodic(period=3.0)),
        ]:
            gp = pc.GPRegressor(kernel, solver=solver, optimize=False).fit(x, np.sin(x))
            gp.log_marginal_likelihood(eval_gradient=True), gp.predict(x, return_std=True)
            gp.sample_y(x), gp.loo(), gp.predict_gradient(x)
    return sum(seconds)


def compilation():
    with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
        first, second = (in_fresh_process(_compile_seconds) for _ in range(2))
    verdict(f"Numba compiles for under 5 s: {first:.1f} s", first < 5)
    verdict(f"and only once: {second:.1f} s in the next process", second == 0)


if __name__ == "__main__":
    warm_up()
    jobs = (heaton, uci, flights, million, compilation)
    {job.__name__: job for job in jobs}[sys.argv[1]](*sys.argv[2:])
