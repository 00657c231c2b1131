"""The exact GP beside its peers.

Usage: python benchmarks/gp_exact.py evidence | fit DATA_FOLDER | memory
"""

import sys
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
from _measure import best_time, duration, geometric_mean, header, row, timed, verdict
from scipy.linalg import lapack
from threadpoolctl import threadpool_limits

import probcost as pc
from probcost.kernels import RBF, Linear, Matern, Periodic, RationalQuadratic


def synthetic(rows, columns=8):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    return X, np.sin(X @ rng.normal(0, 0.5, columns)) + rng.normal(0, 0.1, rows)


def at_best_threads(function, **options):
    """Small problems often run faster on one thread, so a peer gets the better of both."""
    with threadpool_limits(1):
        alone = best_time(function, **options)
    return min(alone, best_time(function, **options))


def lapack_floor(matrix):
    def once():
        copy = np.array(matrix, order="F")
        return timed(lambda: lapack.dpotri(lapack.dpotrf(copy, 1, 0, 1)[0], 1, 1))[0]

    return min(once() for _ in range(5))


def evidence_times(rows):
    import gp_peers

    X, y = synthetic(rows)
    ours = pc.GPRegressor(solver="exact", optimize=False).fit(X, y)
    gpy = gp_peers.gpy_model(X, y)
    point = gpy.optimizer_array.copy()
    sklearn = gp_peers.scikit_learn_model(8, optimizer=None).fit(X, y)
    model, mll = gp_peers.botorch_model(X, y)
    peers = [
        lambda: gpy._objective_grads(point),  # what GPy's optimiser calls
        lambda: sklearn.log_marginal_likelihood(sklearn.kernel_.theta, True, clone_kernel=False),
        lambda: gp_peers.botorch_evidence(model, mll).backward(),
    ]
    theta = ours.theta_
    return (
        best_time(lambda: ours.log_marginal_likelihood(theta, eval_gradient=True)),
        [at_best_threads(peer, budget=0.5, repeats=2) for peer in peers],
        lapack_floor(ours.kernel_(X) + ours.noise_ * np.eye(rows)),
    )


def evidence():
    header("rows", "probcost", "GPy", "scikit-learn", "GPyTorch", "speed-up", "÷ potrf + potri")
    ratios = []
    for rows in (50, 200, 1000, 4000):
        ours, peers, floor = evidence_times(rows)
        ratios.append(min(peers) / ours)
        row(rows, *map(duration, [ours, *peers]), f"{ratios[-1]:.1f}x", f"{ours / floor:.2f}")
    verdict("at least 2x the fastest peer at every size", min(ratios) >= 2)
    verdict("within 1.3x of potrf + potri at 4,000", ours / floor <= 1.3)


def fit_results(table):
    """Seconds and evidence of ours, then of each peer, trained on a random 90% of the rows."""
    import gp_peers

    rows = int(0.9 * len(table))
    train, test = np.split(np.random.default_rng(2024).permutation(table), [rows])

    def ours():
        gp = pc.GPRegressor(Matern(), average=False).fit(train[:, :-1], train[:, -1])
        gp.predict(test[:, :-1], return_std=True)
        return gp.log_marginal_likelihood_value_

    yield best_time(ours), ours()
    known, new = ((part - train.mean(axis=0)) / train.std(axis=0) for part in (train, test))
    arguments = known[:, :-1], known[:, -1], new[:, :-1]
    for peer in gp_peers.PEERS.values():
        peer(*(part[:30] for part in arguments))  # warm up
        with threadpool_limits(1):
            alone = timed(lambda: peer(*arguments))  # noqa: B023
        seconds, value = min(alone, timed(lambda: peer(*arguments)))  # noqa: B023
        yield seconds, value - rows * np.log(train[:, -1].std())


def fit(folder):
    import gp_peers

    header("data", "probcost", *gp_peers.PEERS, "speed-up", "evidence above the best")
    ratios, leads = [], []
    for name in ("yacht", "energy", "concrete", "airfoil"):
        results = list(
            fit_results(np.loadtxt(Path(folder, f"{name}.csv"), delimiter=",", skiprows=1))
        )
        seconds, values = np.array(results).T
        ratios.append(seconds[1:].min() / seconds[0])
        leads.append(values[0] - values[1:].max())
        cells = [f"{duration(s)} ({value:.1f})" for s, value in results]
        row(name, *cells, f"{ratios[-1]:.1f}x", f"{leads[-1]:+.1f}")
    mean = geometric_mean(ratios)
    verdict(f"at least 10x the fastest peer in geometric mean: {mean:.1f}x", mean >= 10)
    verdict("evidence never more than 1 nat below the best peer's", min(leads) >= -1)


def traced_peak(function):
    tracemalloc.start()
    result = function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak, result


def memory(rows=8000):
    X, y = synthetic(rows)
    many = Matern() + RationalQuadratic() + Linear() + RBF(columns=[0]) * Periodic(columns=[0])
    header("kernel", "hyperparameters", "peak of the fit ÷ n² doubles")
    shares = []
    for kernel in (many, Matern()):
        gp = pc.GPRegressor(kernel, solver="exact", average=False)
        shares.append(traced_peak(lambda: gp.fit(X, y))[0] / (8 * rows**2))  # noqa: B023
        row(kernel, len(gp.theta_), f"{shares[-1]:.2f}")
    verdict("at most 3 n² doubles", max(shares) <= 3)
    header("test rows", "peak of predict")
    peaks = []
    for count in (1000, 10000):
        new = synthetic(count)[0]
        peaks.append(traced_peak(lambda: gp.predict(new, return_std=True))[0])  # noqa: B023
        row(count, f"{peaks[-1] / 1e6:.1f} MB")
    verdict("prediction memory is flat", peaks[1] < 1.2 * peaks[0])


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="sklearn|GPy|paramz|gpytorch|botorch|linear_operator")
    {"evidence": evidence, "fit": fit, "memory": memory}[sys.argv[1]](*sys.argv[2:])
