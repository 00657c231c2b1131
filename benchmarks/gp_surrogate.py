"""Surrogates: Sobol indices, suggested runs, and function draws.

python benchmarks/gp_surrogate.py [indices] [suggest] [draws] [memory]
"""

import sys
import tracemalloc

import numpy as np
from _measure import best_time, duration, geometric_mean, header, row, timed, verdict
from _simulators import BOXES, borehole, ishigami
from scipy import stats

import probcost as pc


def hypercube(simulator, rows, seed):
    low, high = BOXES[simulator]
    return stats.qmc.scale(stats.qmc.LatinHypercube(len(low), seed=seed).random(rows), low, high)


def fitted(simulator, X):
    return pc.GPRegressor().fit(X, simulator(*X.T))


def indices():
    """Errors against SciPy's indices of the simulator itself, and how often intervals hold them."""
    header("simulator", "worst error, 256 runs", "95% intervals cover, 40 runs")
    errors, covers = [], []
    for simulator in (ishigami, borehole):
        inputs = [stats.uniform(a, b - a) for a, b in zip(*BOXES[simulator], strict=True)]
        exact = stats.sobol_indices(func=lambda X, f=simulator: f(*X), n=2**18, dists=inputs, rng=0)
        truth = np.array([exact.first_order, exact.total_order])

        def misses(rows, seed, simulator=simulator, inputs=inputs, truth=truth):
            found = fitted(simulator, hypercube(simulator, rows, seed)).sensitivity(inputs)
            return np.abs([found.main, found.total] - truth), [found.main_std, found.total_std]

        errors.append(max(misses(256, seed)[0].max() for seed in range(3)))
        gaps, stds = np.swapaxes([misses(40, seed) for seed in range(20)], 0, 1)
        covers.append(np.mean(gaps <= 1.96 * stds))
        row(simulator.__name__, f"{errors[-1]:.3f}", f"{covers[-1]:.0%}")
    verdict("indices within 0.03 from 256 runs", max(errors) <= 0.03)
    verdict("intervals cover 90% from 40 runs", min(covers) >= 0.9)


def suggest():
    """Five runs a column to start, and as many again in five batches, against one hypercube."""
    header("simulator", "runs", "RMSE over a Latin hypercube's")
    ratios = []
    for simulator, (low, _) in BOXES.items():
        test, batch, each = hypercube(simulator, 2000, 99), len(low), []
        for seed in range(5):
            X = hypercube(simulator, 5 * batch, seed)
            candidates = hypercube(simulator, 1000, 50 + seed)
            for _ in range(5):
                X = np.vstack([X, candidates[fitted(simulator, X).suggest(candidates, batch)]])
            ours, plain = (
                np.mean((fitted(simulator, design).predict(test) - simulator(*test.T)) ** 2)
                for design in (X, hypercube(simulator, len(X), seed))
            )
            each.append((ours / plain) ** 0.5)
        ratios.append(geometric_mean(each))
        row(simulator.__name__, len(X), f"{ratios[-1]:.2f}")
    mean = geometric_mean(ratios)
    verdict(f"suggest beats a Latin hypercube ({mean:.2f} in geometric mean)", mean < 1)


def draws():
    """Drawing 100 functions and calling them once, with each package's default model."""
    import torch
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.models.transforms import Normalize
    from botorch.sampling.pathwise import draw_matheron_paths
    from gpytorch.mlls import ExactMarginalLogLikelihood

    header("simulator", "runs", "rows", "probcost", "BoTorch", "ratio")
    ratios = []
    for simulator, runs in ((ishigami, 40), (borehole, 40), (borehole, 256)):
        X, new = hypercube(simulator, runs, 0), hypercube(simulator, 10240, 1)
        gp, y = fitted(simulator, X), torch.tensor(simulator(*X.T)[:, None])
        peer = SingleTaskGP(torch.tensor(X), y, input_transform=Normalize(X.shape[1]))
        fit_gpytorch_mll(ExactMarginalLogLikelihood(peer.likelihood, peer))
        ours = best_time(lambda gp=gp, new=new: gp.sample_functions(100)(new))
        with torch.no_grad():
            rows, shape = torch.tensor(new), torch.Size([100])
            theirs = best_time(lambda p=peer, x=rows, n=shape: draw_matheron_paths(p, n)(x))
        ratios.append(theirs / ours)
        row(simulator.__name__, runs, len(new), *map(duration, (ours, theirs)), f"{ratios[-1]:.1f}")
    verdict("function draws are 2x faster than BoTorch's", min(ratios) >= 2)


def memory():
    gp, new = fitted(ishigami, hypercube(ishigami, 40, 0)), hypercube(ishigami, 10**6, 1)
    tracemalloc.start()
    seconds = timed(lambda: gp.sample_functions(100)(new))[0]
    peak = tracemalloc.get_traced_memory()[1] / 1e9
    tracemalloc.stop()
    verdict(
        f"100 draws at a million rows under 2 GB ({peak:.2f} GB, {duration(seconds)})", peak < 2
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (indices, suggest, draws, memory)}
    for name in sys.argv[1:] or parts:
        parts[name]()
