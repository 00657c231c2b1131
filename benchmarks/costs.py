"""Each cost beside the fastest of SciPy, scikit-learn and PyTorch, validation included.

Run: python benchmarks/costs.py [--sizes 100 10000000]

Every peer's result is checked against ours first. PyTorch gets ready-made float64 tensors.
"""

import argparse

import numpy as np
import torch
from _measure import duration, header, row, speed_verdicts, time_per_call
from scipy import special, stats
from scipy.spatial import distance
from sklearn import metrics

from probcost import costs

CLASSES = 10


def regression_cases(size, rng):
    y, mean, std = rng.normal(size=size), rng.normal(size=size), rng.uniform(0.5, 2, size)
    lower, upper = mean - std, mean + std

    def crps():
        z = (y - mean) / std
        terms = z * (2 * special.ndtr(z) - 1) + np.exp(-z * z / 2) * np.sqrt(2 / np.pi)
        return np.mean(std * (terms - 1 / np.sqrt(np.pi)))

    def pinball():
        below = metrics.mean_pinball_loss(y, lower, alpha=0.05)
        return 20 * (below + metrics.mean_pinball_loss(y, upper, alpha=0.95))

    yield (
        "sup_error",
        lambda: costs.sup_error(y, mean),
        {
            "SciPy chebyshev": lambda: distance.chebyshev(y, mean),
            "scikit-learn": lambda: metrics.max_error(y, mean),
        },
    )
    yield (
        "l2_error",
        lambda: costs.l2_error(y, mean),
        {"SciPy sqeuclidean": lambda: distance.sqeuclidean(y, mean)},
    )
    yield (
        "mse",
        lambda: costs.mse(y, mean),
        {
            "SciPy sqeuclidean": lambda: distance.sqeuclidean(y, mean) / size,
            "scikit-learn": lambda: metrics.mean_squared_error(y, mean),
        },
    )
    yield (
        "nll",
        lambda: costs.nll(y, mean, std),
        {"SciPy norm": lambda: -stats.norm.logpdf(y, mean, std).mean()},
    )
    yield "crps", lambda: costs.crps(y, mean, std), {"formula on SciPy ndtr, unchecked": crps}
    yield (
        "interval_score",
        lambda: costs.interval_score(y, lower, upper, 0.9),
        {"scikit-learn pinball": pinball},
    )


def classification_cases(size, rng):
    logits = rng.normal(size=(size // CLASSES, CLASSES))
    labels, rows = rng.integers(CLASSES, size=len(logits)), np.arange(len(logits))
    chances = special.softmax(logits, axis=1)
    tensors = torch.from_numpy(logits), torch.from_numpy(labels)
    yield (
        "softmax",
        lambda: costs.softmax(logits),
        {"SciPy": lambda: special.softmax(logits, axis=1)},
    )
    yield (
        "softmax_loss",
        lambda: costs.softmax_loss(labels, logits),
        {
            "SciPy log_softmax": lambda: -special.log_softmax(logits, axis=1)[rows, labels].mean(),
            "PyTorch": lambda: torch.nn.functional.cross_entropy(*tensors).item(),
        },
    )
    yield (
        "log_loss",
        lambda: costs.log_loss(labels, chances),
        {"scikit-learn": lambda: metrics.log_loss(labels, chances, labels=range(CLASSES))},
    )


def compare(name, size, ours, peers, budget):
    """Print a row, and return our time and the speed-up over the fastest peer."""
    for peer in peers.values():
        np.testing.assert_allclose(ours(), peer(), rtol=1e-9)
    our_time = time_per_call(ours, budget)
    peer_time, peer = min((time_per_call(call, budget), peer) for peer, call in peers.items())
    speedup = peer_time / our_time
    row(name, f"{size:,}", duration(our_time), peer, duration(peer_time), f"{speedup:.2f}x")
    return our_time, speedup


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 10**7])
    parser.add_argument("--budget", type=float, default=0.5, help="seconds for each timing")
    options = parser.parse_args()
    header("Cost", "Elements", "probcost", "Fastest peer", "Its time", "Speed-up")
    timings = [
        compare(name, size, ours, peers, options.budget)
        for size in options.sizes
        for cases in (regression_cases, classification_cases)
        for name, ours, peers in cases(size, np.random.default_rng(0))
    ]
    speed_verdicts(timings)


if __name__ == "__main__":
    main()
